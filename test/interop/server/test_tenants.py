"""Tenants within a collection, expiry, and a collection for each tenant."""

import datetime
import json
import os
import subprocess
import time

import numpy as np
import pytest
from qdrant_client import models as m
from qdrant_client.http.exceptions import UnexpectedResponse
from test_process import DOT2, eventually


def stats(folder):
    command = [os.environ["SEGIVF"], "stats", str(folder), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, timeout=60, check=True).stdout)


def test_is_tenant_marks_the_field_and_changes_no_answer(start, tmp_path):
    client = start().client()
    client.create_collection("c", m.VectorParams(size=8, distance=m.Distance.DOT))
    params = m.KeywordIndexParams(type=m.KeywordIndexType.KEYWORD, is_tenant=True)
    client.create_payload_index("c", "metadata.customer", params)
    assert client.get_collection("c").payload_schema["metadata.customer"].params == params
    assert stats(tmp_path / "data" / "c")["tenant"] == "$.metadata.customer"

    vectors = np.random.default_rng(1).standard_normal((3000, 8), dtype=np.float32)
    payloads = [{"metadata": {"customer": f"t{i % 30}"}} for i in range(len(vectors))]
    client.upload_collection("c", vectors, payloads, ids=range(len(vectors)), batch_size=500, wait=True)
    for tenant in range(0, 30, 7):
        own = np.arange(tenant, len(vectors), 30)
        best = own[np.argsort(-(vectors[own] @ vectors[0]))[:5]]
        where = m.Filter(must=[m.FieldCondition(key="metadata.customer", match=m.MatchValue(value=f"t{tenant}"))])
        assert [p.id for p in client.query_points("c", vectors[0], query_filter=where, limit=5).points] == list(best)

    client.delete_payload_index("c", "metadata.customer")
    assert not stats(tmp_path / "data" / "c").get("tenant")


def test_points_expire_by_a_field_that_the_metadata_names(client, name):
    def ids():
        return sorted(p.id for p in client.query_points(name, [1, 0]).points)

    def upsert(first, times):
        client.upsert(name, [m.PointStruct(id=i, vector=[1, 2], payload={"t": t}) for i, t in enumerate(times, first)])

    client.create_collection(name, DOT2, metadata={"segivf_expiry": "t"})
    now, hour = datetime.datetime.now(datetime.UTC), datetime.timedelta(hours=1)
    upsert(0, [now - hour, time.time() + 0.5, now + hour, None])
    assert 0 not in ids()
    eventually(lambda: ids() == [2, 3])

    client.update_collection(name, metadata={"segivf_expiry": None})
    upsert(4, [now - hour])
    assert ids() == [2, 3, 4]
    client.update_collection(name, metadata={"segivf_expiry": "t"})
    assert ids() == [2, 3] and client.get_collection(name).points_count == 2


def test_a_damaged_collection_fails_alone(start, tmp_path):
    server = start("--max-open", "2", "--memory", "64")
    client, names = server.client(), [f"t{i}" for i in range(5)]
    for i, name in enumerate(names):
        client.create_collection(name, DOT2)
        client.upsert(name, [m.PointStruct(id=i, vector=[1, 2])])
    assert server.terminate() == 0
    (manifest,) = (tmp_path / "data" / "t0").glob("*.manifest")
    manifest.write_bytes(manifest.read_bytes()[:-1])

    server = start("--max-open", "2")
    client = server.client()
    assert [c.name for c in client.get_collections().collections] == names
    with pytest.raises(UnexpectedResponse, match="`t0` is damaged"):
        client.count("t0")
    assert [client.scroll(name)[0][0].id for name in names[1:]] == [1, 2, 3, 4]
    assert [e["collection"] for e in server.events() if e["msg"] == "collection failed"] == ["t0"]
    assert client.delete_collection("t0") and client.create_collection("t0", DOT2)
