"""A table and its store on SeaweedFS, seen through a proxy that can fail requests."""

import threading
import uuid
from collections import Counter

import pytest
import servers
from harness import SCHEMA, Lake, live_rows, rows, vectors
from pyiceberg.catalog.sql import SqlCatalog


class Cloud:
    def __init__(self, folder, endpoint):
        root = f"s3://{servers.BUCKET}/{uuid.uuid4()}"
        keys = {"s3.access-key-id": servers.KEY, "s3.secret-access-key": servers.SECRET}
        settings = {"s3.endpoint": endpoint, "s3.region": "us-east-1", **keys}
        catalog = SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"{root}/warehouse", **settings)
        catalog.create_namespace("db")
        self.table = catalog.create_table("db.docs", SCHEMA)
        self.table.append(rows(range(1500)))
        self.table.append(rows(range(1500, 3000)))
        self.lake = Lake(folder, "db.docs", catalog.properties["uri"], f"{root}/store")
        self.lake.env = {"AWS_ACCESS_KEY_ID": servers.KEY, "AWS_SECRET_ACCESS_KEY": servers.SECRET}
        self.requests = []
        self.fault = lambda method, path: None

    def see(self, method, path):
        self.requests.append((method, path))
        return self.fault(method, path)

    def check(self, *args):
        read = self.table.refresh().scan().to_arrow()
        return self.lake.check(live_rows(zip(read["id"].to_pylist(), read["emb"].to_pylist(), strict=True)), *args)

    def shard_reads(self):
        reads, self.requests = [r for r in self.requests if r[0] == "GET" and "/shard-" in r[1]], []
        return len(reads)


@pytest.fixture
def cloud(tmp_path, s3):
    cloud = Cloud(tmp_path, s3)
    with servers.faulty_s3(s3, cloud.see) as cloud.lake.env["AWS_ENDPOINT_URL"]:
        yield cloud


def test_the_life_of_an_index(cloud):
    cloud.lake.index("--precision", "int8")
    cloud.table.refresh().append(rows(range(3000, 3100)))
    assert cloud.check().method == "index+scan"
    cloud.lake.index()
    cloud.shard_reads()
    assert cloud.check().method == "index"
    assert cloud.shard_reads() == 1, "only the new shard, and only once"
    cloud.check("--cache-size", "0")
    reads = Counter(path for method, path in cloud.requests if method == "GET" and "/shard-" in path)
    small, large = sorted(reads.values())
    assert small == 2 and large >= 2, "each command reads both again, and the large one by range"
    assert cloud.lake.ask("drop")["files"] == 4


def test_passing_errors_are_retried(cloud):
    seen = set()

    def first_try(method, path):
        if "/store/" in path and (method, path) not in seen:
            seen.add((method, path))
            return "cut" if method == "GET" and "/shard-" in path else 503
        return None

    cloud.fault = first_try
    cloud.lake.index()
    seen.clear()
    assert cloud.check().method == "index"


@pytest.mark.parametrize("name", ["/shard-", ".parquet"])
def test_a_body_that_stalls_is_asked_for_again(cloud, name):
    cloud.lake.index()
    stalls = ["stall"]
    cloud.fault = lambda method, path: stalls.pop() if stalls and method == "GET" and name in path else None
    assert cloud.check("--property", "s3.request-timeout=2").method == "index"
    assert not stalls


def test_a_rest_catalog_says_where_s3_is(cloud, s3):
    addressing = {"s3.endpoint": s3, "s3.region": "eu-north-1"}
    with servers.rest_catalog(cloud.table.catalog, "sesame", lambda: None, addressing) as cloud.lake.catalog:
        cloud.lake.flags = ["--property", "token=sesame"]
        cloud.lake.index()
        assert cloud.check().method == "index"
    assert cloud.requests == [], "the endpoint of the environment was used"


def test_virtual_hosted_addressing(cloud):
    asked = []

    def refuse(handler, body):
        asked.append(handler.path)
        handler.reply(403)

    # The proxy sees the whole address, so no name is looked up.
    with servers.serve(refuse) as proxy:
        properties = [f"s3.proxy-uri={proxy}", "s3.endpoint=http://localhost", "s3.force-virtual-addressing=true"]
        cloud.lake.run("status", *(f"--property={p}" for p in properties), status=1)
    assert asked[0].startswith(f"http://{servers.BUCKET}.localhost/")


def test_lasting_errors_never_give_a_wrong_answer(cloud):
    for name in ("/shard-", "/generation-", ".metadata.json"):
        cloud.fault = lambda method, path, name=name: 403 if method == "PUT" and name in path else None
        cloud.lake.run("index", status=1)
        assert cloud.check().method == "scan"
    cloud.fault = lambda method, path: None
    cloud.lake.index()

    for name in ("/shard-", "/generation-"):
        cloud.fault = lambda method, path, name=name: 403 if name in path else None
        answer = cloud.check()
        assert answer.method == "scan" and "403" in answer.notes
    assert "nothing was removed" in cloud.lake.run("gc", "--grace", "0", status=1)[1]

    cloud.fault = lambda method, path: 403 if ".parquet" in path else None
    out, notes = cloud.lake.run("search", cloud.lake.query_file(vectors([1])), "--exact", status=1)
    assert out == "" and ".parquet" in notes


@pytest.mark.parametrize("at", ["/generation-", ".metadata.json"])
def test_a_killed_builder(cloud, at):
    cloud.lake.index()
    cloud.table.refresh().append(rows(range(3000, 3100)))
    arrived, killed = threading.Event(), threading.Event()

    def hold(method, path):
        if method == "PUT" and at in path and not killed.is_set():
            arrived.set()
            killed.wait(60)

    cloud.fault = hold
    builder = cloud.lake.start("index")
    assert arrived.wait(60)
    builder.kill()
    builder.communicate()
    killed.set()
    assert cloud.check().method == "index+scan"
    assert cloud.lake.ask("gc")["spared"] == 2
    assert cloud.lake.ask("gc", "--grace", "0")["files"] == 2
    assert cloud.lake.index()["outcome"] == "refreshed"
    assert cloud.check().method == "index"


def test_the_slower_of_two_builders_yields(cloud):
    arrived, overtaken = threading.Event(), threading.Event()

    def hold(method, path):
        if method == "PUT" and not arrived.is_set():
            arrived.set()
            overtaken.wait(60)

    cloud.fault = hold
    slow = cloud.lake.start("index")
    assert arrived.wait(60)
    assert cloud.lake.index()["outcome"] == "built"
    overtaken.set()
    assert '"superseded"' in slow.communicate(timeout=60)[0]
    assert cloud.lake.ask("gc", "--grace", "0")["files"] == 2
    assert cloud.check().method == "index"
