"""Aliases, snapshots, keys and the cluster's routes, through the real client."""

import httpx
import pytest
from qdrant_client import models as m

DOT2 = m.VectorParams(size=2, distance=m.Distance.DOT)


def test_a_snapshot_comes_back_under_an_alias(server, client, name, tmp_path):
    client.create_collection(name, DOT2)
    client.upsert(name, [m.PointStruct(id=1, vector=[1, 2], payload={"a": 1})])
    made = client.create_snapshot(name)
    assert client.list_snapshots(name) == [made]
    url = f"{server.url}/collections/{name}/snapshots/{made.name}"
    with pytest.raises(Exception, match="403"):
        client.recover_snapshot(name, url)

    (tmp_path / made.name).write_bytes(httpx.get(url).content)
    with open(tmp_path / made.name, "rb") as archive:
        client.http.snapshots_api.recover_from_uploaded_snapshot(
            f"{name}2", wait=True, priority=m.SnapshotPriority.SNAPSHOT, checksum=made.checksum, snapshot=archive
        )
    alias = m.CreateAlias(alias_name=f"{name}live", collection_name=f"{name}2")
    client.update_collection_aliases([m.CreateAliasOperation(create_alias=alias)])
    assert [a.alias_name for a in client.get_collection_aliases(f"{name}2").aliases] == [alias.alias_name]
    assert client.retrieve(alias.alias_name, [1])[0].payload == {"a": 1}
    assert client.http.distributed_api.collection_cluster_info(alias.alias_name).result.local_shards[0].points_count == 1
    assert client.http.distributed_api.cluster_status().result.status == "disabled"

    assert client.delete_snapshot(name, made.name) and client.list_snapshots(name) == []
    assert client.delete_collection(f"{name}2") and not client.collection_exists(alias.alias_name)


@pytest.mark.filterwarnings("ignore:Api key is used")
def test_a_replica_restores_nothing_and_a_read_only_key_changes_nothing(start):
    server = start(env={"SEGIVF_API_KEY": "all", "SEGIVF_READ_ONLY_API_KEY": "read"})
    server.client(api_key="all").create_collection("c", DOT2)
    made = server.client(api_key="all").create_full_snapshot()
    for reader in server.client(api_key="read"), start("--read-only").client():
        assert reader.count("c").count == 0 and reader.list_full_snapshots() == [made]
        with pytest.raises(Exception, match="read-only"):
            reader.recover_snapshot("c", made.name)
