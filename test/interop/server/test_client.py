"""What a user of qdrant-client does, other than what the differential test covers."""

import asyncio
import importlib.metadata
import uuid

import httpx
import numpy as np
import pytest
from qdrant_client import AsyncQdrantClient, QdrantClient
from qdrant_client import models as m
from qdrant_client.common.version_check import is_compatible
from qdrant_client.http.exceptions import UnexpectedResponse

DOT2 = m.VectorParams(size=2, distance=m.Distance.DOT)


def where(key, **condition):
    return m.Filter(must=[m.FieldCondition(key=key, **condition)])


def refusal(call, *args, **kwargs):
    with pytest.raises(UnexpectedResponse) as caught:
        call(*args, **kwargs)
    return caught.value.status_code, caught.value.structured()["status"]["error"]


def test_version_suits_the_client(client):
    assert is_compatible(importlib.metadata.version("qdrant-client"), client.info().version)


@pytest.mark.parametrize("name", ["plain", "My Docs.v2", "données", "a%2Fb#c", "con", "x" * 255])
def test_collection_life(client, name):
    assert not client.collection_exists(name)
    assert client.create_collection(name, DOT2, hnsw_config=m.HnswConfigDiff(m=8), metadata={"a": 1})
    assert name in [c.name for c in client.get_collections().collections]
    status, text = refusal(client.create_collection, name, DOT2)
    assert status == 409 and "already exists" in text

    client.upsert(name, [m.PointStruct(id=i, vector=[i, 1], payload={"n": i} if i else {}) for i in range(3)])
    client.create_payload_index(name, "n", m.PayloadSchemaType.INTEGER)
    client.update_collection(name, optimizers_config=m.OptimizersConfigDiff(indexing_threshold=0), metadata={"b": 2})
    info = client.get_collection(name)
    assert (info.status, info.points_count, info.config.params.vectors) == ("green", 3, DOT2)
    assert info.config.metadata == {"a": 1, "b": 2}
    assert info.payload_schema == {"n": m.PayloadIndexInfo(data_type="integer", points=2)}
    client.delete_payload_index(name, "n")
    assert client.get_collection(name).payload_schema == {}

    assert client.delete_collection(name)
    assert not client.delete_collection(name)
    assert refusal(client.count, name)[0] == 404


@pytest.mark.parametrize("quantised", [False, True])
def test_upload_and_approximate_search(client, name, quantised):
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(40, 48))
    base = (centres[rng.integers(40, size=12_000)] + 0.5 * rng.normal(size=(12_000, 48))).astype(np.float32)
    int8 = m.ScalarQuantization(scalar=m.ScalarQuantizationConfig(type=m.ScalarType.INT8))
    client.create_collection(
        name, m.VectorParams(size=48, distance=m.Distance.EUCLID), quantization_config=int8 if quantised else None
    )
    client.upload_collection(name, base, ({"odd": i % 2 == 1} for i in range(len(base))), range(len(base)), 1000)
    assert client.count(name).count == len(base)
    assert (client.get_collection(name).config.quantization_config is not None) == quantised

    stored = np.float32(client.retrieve(name, [11_777], with_vectors=True)[0].vector)
    assert np.array_equal(stored, base[11_777]) != quantised
    assert np.allclose(stored, base[11_777], atol=0.1)

    found = 0
    for query in base[:30] + 0.1:
        hits = client.query_points(name, query, query_filter=where("odd", match=m.MatchValue(value=True))).points
        truth = 2 * np.argsort(np.linalg.norm(base[1::2] - query, axis=1))[:10] + 1
        found += len({h.id for h in hits} & set(truth))
    assert found >= 270


def test_a_larger_ef_construct_raises_the_recall_target(server, client, name):
    def target():
        return httpx.get(f"{server.url}/collections/{name}").json()["result"]["config"]["recall"]

    client.create_collection(name, DOT2, hnsw_config=m.HnswConfigDiff(m=8, ef_construct=500))
    assert (client.get_collection(name).config.hnsw_config.ef_construct, target()) == (500, 0.99)
    client.update_collection(name, hnsw_config=m.HnswConfigDiff(ef_construct=16))
    assert (client.get_collection(name).config.hnsw_config.ef_construct, target()) == (16, 0.95)


def test_values_come_back_as_sent(client, name):
    client.create_collection(name, DOT2)
    payload = {"f": 1.0, "i": 1, "big": 2**64 - 1, "low": -(2**63), "nil": None, "é\n": [[], {"a": "<\0>"}]}
    point = uuid.uuid4()
    client.upsert(name, [m.PointStruct(id=i, vector=[1, 2], payload=payload) for i in (point.hex, 2**64 - 1)])
    records = client.retrieve(name, [str(point).upper(), point.urn, 2**64 - 1, 5])
    assert [r.id for r in records] == [str(point), 2**64 - 1]
    assert repr(sorted(records[0].payload.items())) == repr(sorted(payload.items()))


def test_a_bad_point_spoils_its_whole_upsert(client, name):
    client.create_collection(name, {"a": DOT2, "b": DOT2})
    good = m.PointStruct(id=1, vector={"a": [1, 2], "b": [3, 4]})
    bad = [({"b": [1, 2, 3]}, "got 3"), ({"b": [1, float("nan")]}, "position 1"), ({"c": [1, 2]}, "name error: c")]
    for vector, cause in bad:
        status, text = refusal(client.upsert, name, [good, m.PointStruct(id=2, vector={"a": [1, 2], **vector})])
        assert status == 400 and cause in text
    assert client.count(name).count == 0


@pytest.mark.parametrize(
    ("rules", "text", "ids"),
    [
        ({}, "QUICK fox", [0, 1]),
        ({"lowercase": False}, "Quick", [0]),
        ({"tokenizer": "whitespace"}, "quick-fox", [1]),
        ({"tokenizer": "prefix", "min_token_len": 2, "max_token_len": 4}, "quiet", [2]),
        ({"tokenizer": "prefix"}, "qui", [0, 1, 2]),
        ({"min_token_len": 4}, "quick ox", [0, 1]),
    ],
)
def test_text_index_rules(client, name, rules, text, ids):
    client.create_collection(name, DOT2)
    texts = ["Quick brown fox", "a quick-fox", "quiescent"]
    client.upsert(name, m.Batch(ids=[0, 1, 2], vectors=[[1, 1]] * 3, payloads=[{"t": t} for t in texts]))
    client.create_payload_index(name, "t", m.TextIndexParams(type="text", **rules))
    assert [r.id for r in client.scroll(name, where("t", match=m.MatchText(text=text)))[0]] == ids


def test_missing_features_are_named(client, name):
    client.create_collection(name, DOT2)
    for feature, call in {
        "shard_key": lambda: client.count(name, shard_key_selector="s"),
        "custom sharding": lambda: client.create_collection("x", DOT2, sharding_method="custom"),
    }.items():
        status, text = refusal(call)
        assert status == 400 and "not supported" in text and feature in text, feature


def test_grpc_is_named(server):
    port = httpx.URL(server.url).port
    client = QdrantClient(url=server.url, grpc_port=port, prefer_grpc=True, check_compatibility=False)
    with pytest.raises(Exception, match="gRPC on the REST port"):
        client.get_collections()
    client.close()


def test_async_client(server, name):
    async def use():
        client = AsyncQdrantClient(url=server.url, timeout=60)
        await client.create_collection(name, DOT2)
        await asyncio.gather(*(client.upsert(name, [m.PointStruct(id=i, vector=[i, 0])]) for i in range(40)))
        hits = (await client.query_points(name, [1, 0], limit=100)).points
        await client.close()
        return [h.id for h in hits]

    assert asyncio.run(use()) == list(range(39, -1, -1))
