"""Qdrant's own client against `segivf-lake serve`, while PyIceberg writes the table."""

import contextlib
import json
import os
import re
import subprocess
import threading
import time
import uuid
from dataclasses import replace
from datetime import date

import grpc
import httpx
import numpy as np
import pages
import pyarrow as pa
import pytest
import servers
from harness import SCHEMA, assert_right, live_rows, rows, vectors
from qdrant_client import QdrantClient
from qdrant_client import models as m
from qdrant_client.http.exceptions import UnexpectedResponse
from segivf_spark import binary

C = "db.docs"
PAGE = pages.examples("lake-serve.md", command="sh", client="python")
QUERIES = vectors(range(10**6, 10**6 + 5))


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Server:
    """A running command, whose first line gives its addresses."""

    def __init__(self, process):
        self.process, self.events = process, []
        first = process.stderr.readline()
        assert '"listening"' in first, first
        self.url, self.grpc = (json.loads(first)[key] for key in ("url", "grpc"))
        self.reader = threading.Thread(target=lambda: [self.events.append(json.loads(e)) for e in process.stderr])
        self.reader.start()

    def client(self, **options):
        port = int(self.grpc.rpartition(":")[2])
        return QdrantClient(url=self.url, grpc_port=port, timeout=60, check_compatibility=False, **options)

    def logged(self, level):
        return [event["msg"] for event in self.events if event["level"] == level]


@contextlib.contextmanager
def served(process):
    with process:
        try:
            server = Server(process)
            yield server
            process.terminate()
            assert process.wait(60) == 0
            server.reader.join()
        finally:
            process.kill()


def serve(lake, *flags):
    return served(lake.start("serve", "--listen", "127.0.0.1:0", "--poll", "50ms", "--index-every", "0", *flags))


def await_snapshot(client, table, key="index_snapshot"):
    """Waits until the table's snapshot is served or indexed. The server's commits are then over."""
    until(lambda: client.get_collection(C).config.metadata[key] == str(table.current_snapshot().snapshot_id))
    table.refresh()


def check(client, table):
    """Holds the read routes against what PyIceberg reads."""
    truth = {row["id"]: row for row in table.scan().to_arrow().to_pylist()}
    live = live_rows((i, row["emb"]) for i, row in truth.items())
    german = m.Filter(must=m.FieldCondition(key="lang", match=m.MatchValue(value="de")))
    assert client.get_collection(C).points_count == client.count(C).count == len(truth)
    assert client.count(C, german).count == sum(row["lang"] == "de" for row in truth.values())

    for within, rows_within in (None, live), (german, {i: v for i, v in live.items() if int(i) % 3 == 0}):
        asked = [m.QueryRequest(query=q.tolist(), filter=within, limit=10) for q in QUERIES]
        hits = [[(str(p.id), p.score) for p in answer.points] for answer in client.query_batch_points(C, asked)]
        assert_right(hits, rows_within, QUERIES, 10)

    scrolled, offset = [], None
    while offset is not None or not scrolled:
        page, offset = client.scroll(C, limit=400, offset=offset)
        scrolled += [(p.id, p.payload) for p in page]
    assert scrolled == [(i, {"lang": truth[i]["lang"]}) for i in sorted(truth)]

    exact = {"query": QUERIES[0], "search_params": m.SearchParams(exact=True)}
    best = client.query_points(C, **exact, with_vectors=True).points
    np.testing.assert_allclose([p.vector for p in best], [truth[p.id]["emb"] for p in best], rtol=1e-6)
    later = client.query_points(C, **exact, offset=2, score_threshold=(best[5].score + best[6].score) / 2).points
    assert [p.id for p in later] == [p.id for p in best[2:6]]
    assert [p.id for p in client.retrieve(C, [best[1].id, 10**9, best[0].id])] == [best[1].id, best[0].id]
    like = client.query_points(C, m.RecommendQuery(recommend=m.RecommendInput(positive=[best[0].id]))).points
    others = {i: v for i, v in live.items() if int(i) != best[0].id}
    assert_right([[(str(p.id), p.score) for p in like]], others, np.array([best[0].vector]), 10, recall=0.7)
    groups = client.query_points_groups(C, "lang", QUERIES[0], group_size=2).groups
    assert sorted((g.id, len(g.hits)) for g in groups) == [("de", 2), ("en", 2), ("fr", 2)]
    assert sum(hit.count for hit in client.facet(C, "lang").hits) == len(truth)


def test_a_table_is_served_while_it_changes(catalog, lake):
    table = catalog.create_table(C, SCHEMA)
    table.append(rows(range(1000)))
    with serve(replace(lake, env={"SEGIVF_API_KEY": "secret"}), "--id-column", "id") as server:
        with pytest.warns(UserWarning, match="insecure"):
            rest, rpc = server.client(api_key="secret"), server.client(api_key="secret", prefer_grpc=True)
        assert [c.name for c in rest.get_collections().collections] == [C] and not rest.collection_exists("other")
        params = rpc.get_collection(C).config.params.vectors
        assert (params.size, params.distance) == (QUERIES.shape[1], m.Distance.COSINE)
        await_snapshot(rest, table)
        check(rest, table)
        table.append(rows(range(1000, 1300)))
        await_snapshot(rest, table)
        table.delete("id >= 200 and id < 500")
        await_snapshot(rest, table)
        check(rpc, table)

        with pytest.raises(UnexpectedResponse, match="403"):
            rest.delete(C, [1])
        with pytest.raises(grpc.RpcError, match="write to the table"):
            rpc.delete_collection(C)
        assert httpx.get(f"{server.url}/collections").status_code == 401
        assert httpx.get(f"{server.url}/readyz").status_code == 200
    assert server.logged("ERROR") == server.logged("WARN") == []
    assert lake.index()["outcome"] == "up to date"


def test_a_reader_commits_nothing_and_outlasts_the_catalog(catalog, lake):
    table = catalog.create_table(C, SCHEMA)
    table.append(rows(range(600)))
    lake.index()
    away, commits = threading.Event(), []
    with (
        servers.rest_catalog(catalog, "token", lambda: commits.append(1)) as address,
        servers.faulty_s3(address, lambda *_: 403 if away.is_set() else None) as proxy,
    ):
        reader = replace(lake, catalog=proxy, flags=["--property", "token=token"])
        with serve(reader, "--id-column", "id", "--no-index") as server:
            client = server.client()
            away.set()
            table.refresh().append(rows(range(600, 700)))
            until(lambda: server.logged("ERROR"))
            assert client.count(C).count == 600 and len(client.query_points(C, QUERIES[0]).points) == 10
            with pytest.raises(UnexpectedResponse, match="503"):
                client.retrieve(C, [600], consistency="all")
            away.clear()
            assert len(client.retrieve(C, [600], consistency="all")) == 1
            check(client, table)
            with table.update_schema() as update:
                update.rename_column("lang", "language")
            assert client.retrieve(C, [0], consistency="all")[0].payload == {"language": "de"}
    assert commits == []


def test_the_page_serves_texts_and_other_types(catalog, lake):
    titles = ["red foxes", "a lazy dog", "the fox and the dog"]
    data = {"id": ["a", "7", str(uuid.UUID(int=5))], "title": titles, "lang": ["en", "en", "de"]}
    data |= {"day": [date(2026, 1, n) for n in (3, 2, 1)], "by": [{"name": "x", "tags": ["p", "q"]}] * 3}
    data = pa.table(data | {"emb": pa.array([[1, 0], [0, 1], [1, 1]], pa.list_(pa.float32()))})
    catalog.create_table(C, data.schema).append(data)
    env = os.environ | {"SEGIVF_LISTEN": "127.0.0.1:0", "XDG_CACHE_HOME": str(lake.folder)}
    line = re.sub("^segivf-lake", f"exec {binary.find()}", PAGE["command"])
    with served(subprocess.Popen(line, shell=True, cwd=lake.folder, env=env, stderr=subprocess.PIPE, text=True)) as s:
        names = {}
        exec(PAGE["client"].replace('"http://localhost:6333"', f"{s.url!r}, check_compatibility=False"), names)
        first, second = names["hits"]
        assert (first.id, second.id) == (str(uuid.uuid5(uuid.NAMESPACE_URL, "segivf:a")), 7)
        by = {"name": "x", "tags": ["p", "q"]}
        assert first.payload == {"segivf_id": "a", "title": "red foxes", "lang": "en", "day": "2026-01-03", "by": by}
        early = m.Filter(must=m.FieldCondition(key="day", range=m.DatetimeRange(lt="2026-01-02")))
        assert [p.id for p in names["client"].scroll(C, early)[0]] == [str(uuid.UUID(int=5))]


@pytest.mark.parametrize(
    "flag, value, status, message",
    [
        ("--listen", "0.0.0.0:0", 1, "other machines could reach"),
        ("--columns", "lung", 1, 'the nearest is "lang"'),
        ("--text", "id", 1, "texts are strings"),
        ("--collection", "a/b", 1, "can't name a collection"),
        ("--poll", "0", 2, "--poll must be at least"),
    ],
)
def test_bad_flags(catalog, lake, flag, value, status, message):
    catalog.create_table(C, SCHEMA)
    assert message in lake.run("serve", "--listen", "127.0.0.1:0", flag, value, status=status)[1]
