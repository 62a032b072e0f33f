"""The command's gRPC listener."""

import asyncio
import os
import socket
import subprocess

import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, QdrantClient
from qdrant_client import models as m

DOT2 = m.VectorParams(size=2, distance=m.Distance.DOT)


@pytest.fixture
def neighbours():
    """A free port, and a socket that holds the one after it."""
    for _ in range(100):
        with socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            try:
                second = socket.create_server(("127.0.0.1", port + 1))
            except OSError:
                continue
        with second:
            yield port, second
        return


def test_the_default_is_the_next_port_if_that_is_free(start, neighbours, tmp_path):
    port, holder = neighbours
    alone = start("--listen", f"127.0.0.1:{port}")
    assert QdrantClient(url=alone.url, check_compatibility=False).get_collections().collections == []
    assert alone.grpc == "off" and alone.terminate() == 0
    first, second, *_ = alone.events()
    assert first["msg"] == "listening"
    assert second["level"] == "WARN" and "serving REST alone" in second["msg"]

    def refusal(*flags):
        command = [os.environ["SEGIVF"], "serve", tmp_path / "other", *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert done.returncode == 1
        return done.stderr

    assert "in use" in refusal("--listen", "127.0.0.1:0", "--grpc-listen", f"127.0.0.1:{port + 1}")
    assert "other machines could reach" in refusal("--listen", "127.0.0.1:0", "--grpc-listen", "0.0.0.0:0")
    holder.close()
    assert start("--listen", f"127.0.0.1:{port}").grpc == f"127.0.0.1:{port + 1}"
    assert "--grpc-listen" in refusal("--listen", f"127.0.0.1:{port + 1}")


def test_it_can_be_turned_off(start):
    server = start("--grpc-listen", "off")
    assert server.grpc == "off" and server.terminate() == 0
    assert [e for e in server.events() if e["level"] != "INFO"] == []


def test_both_protocols_describe_the_same(server, client, name, no_warnings):
    rpc = QdrantClient(**server.location(grpc=True))
    rpc.create_collection(name, {"a": DOT2}, {"s": m.SparseVectorParams(modifier="idf")}, metadata={"k": [1, 1.0]})
    rpc.create_payload_index(name, "t", m.TextIndexParams(type="text", tokenizer="prefix", stopwords="english"))
    rpc.upload_collection(name, {"a": np.eye(2)}, payload=[{"t": "fox"}, {}], ids=[1, 2], wait=True)
    rpc.create_vector_name(name, "b", m.DenseVectorNameConfig(dense=m.DenseVectorConfig(size=3, distance="Cosine")))
    alias = m.CreateAlias(alias_name=f"{name}live", collection_name=name)
    rpc.update_collection_aliases([m.CreateAliasOperation(create_alias=alias)])
    snapshot = rpc.create_snapshot(name)

    got, want = rpc.get_collection(name), client.get_collection(name)
    assert (got.points_count, got.config.metadata) == (2, want.config.metadata)
    assert got.config.params.vectors == want.config.params.vectors and set(got.config.params.vectors) == {"a", "b"}
    assert got.config.params.sparse_vectors == want.config.params.sparse_vectors
    assert (got.payload_schema["t"].points, got.payload_schema["t"].params.tokenizer) == (1, "prefix")
    assert rpc.get_collection_aliases(name) == client.get_collection_aliases(name)
    assert [s.name for s in client.list_snapshots(name)] == [s.name for s in rpc.list_snapshots(name)] == [snapshot.name]
    assert rpc.collection_cluster_info(name).local_shards == client.collection_cluster_info(name).local_shards
    assert rpc.delete_snapshot(name, snapshot.name)
    rpc.close()


@pytest.mark.filterwarnings("ignore:Api key is used")
def test_a_key_and_a_drain(start):
    server = start(env={"SEGIVF_API_KEY": "key"})

    async def use():
        client = AsyncQdrantClient(**server.location(grpc=True), api_key="key")
        await client.create_collection("c", DOT2)
        await asyncio.gather(*(client.upsert("c", [m.PointStruct(id=i, vector=[i, 0])]) for i in range(300)))
        await client.close()

    asyncio.run(use())
    with pytest.raises(Exception, match="UNAUTHENTICATED"):
        server.client(prefer_grpc=True).count("c")
    idle = server.client(prefer_grpc=True, api_key="key")
    assert idle.count("c").count == 300
    assert server.terminate() == 0
    assert [e for e in server.events() if e["level"] != "INFO"] == []
    idle.close()
