"""This build and the first release take turns on one table and its store."""

import dataclasses
import os
from pathlib import Path

import pytest
from harness import SCHEMA, live_rows, rows, vectors


@pytest.fixture
def old(lake):
    return dataclasses.replace(lake, program=os.environ["SEGIVF_LAKE_RELEASE1"])


def live(table):
    read = table.refresh().scan().to_arrow()
    return live_rows(zip(read["id"].to_pylist(), read["emb"].to_pylist(), strict=True))


def everything(lake, table):
    """Returns the table's metadata file, and the contents of the store."""
    files = {path: path.read_bytes() for path in Path(lake.store).rglob("*") if path.is_file()}
    return table.refresh().metadata_location, files


def shard_versions(lake):
    return sorted(1 if b"segivf-shard-v1" in path.read_bytes() else 2 for path in lake.files("shard-*"))


@pytest.mark.parametrize("flags", [[], ["--precision", "int8", "--coarse", "rabitq"]])
def test_an_old_index_serves_and_is_upgraded(catalog, lake, old, flags):
    table = catalog.create_table("db.docs", SCHEMA)
    table.append(rows(range(3000)))
    table.append(rows(range(3000, 6000)))
    old.index("--shard-rows", 3000, *flags)
    before = everything(lake, table)
    answer = lake.check(live(table), "--require-index")
    assert answer.method == "index" and "warning" not in answer.notes
    assert lake.index("--verify")["outcome"] == "up to date"
    assert lake.ask("gc", "--grace", "0")["files"] == 0
    assert everything(lake, table) == before

    table.append(rows(range(6000, 9000)))
    report = lake.index()
    assert (report["outcome"], report["files_read"], report["shards"]) == ("refreshed", 1, 3)
    assert shard_versions(lake) == [1, 1, 2]
    assert lake.check(live(table), "--require-index").method == "index"

    table.refresh().delete("id < 3000")
    table.append(rows(range(9000, 9100)))
    lake.index()
    assert lake.check(live(table), "--require-index").method == "index"


def test_a_merge_upgrades_old_shards(catalog, lake, old):
    table = catalog.create_table("db.docs", SCHEMA)
    for start in range(0, 1200, 300):
        table.refresh().append(rows(range(start, start + 300)))
        old.index()
    table.refresh().append(rows(range(1200, 1210)))
    report = lake.index()
    assert (report["files_read"], report["shards_merged"]) == (1, 4)
    table.refresh().maintenance.expire_snapshots().by_ids([s.snapshot_id for s in table.snapshots()[:-1]]).commit()
    lake.ask("gc", "--grace", "0")
    assert shard_versions(lake) == [2, 2]
    assert lake.check(live(table), "--require-index").method == "index"


@pytest.mark.parametrize(("first", "kind"), [("old", "shards"), ("new", "shards"), ("new", "graph")])
def test_the_first_release_refuses_a_new_index_and_leaves_it_whole(catalog, lake, old, first, kind):
    table = catalog.create_table("db.docs", SCHEMA)
    table.append(rows(range(1000)))
    (old if first == "old" else lake).index("--kind", kind)
    table.refresh().append(rows(range(1000, 2000)))
    lake.index()
    table.refresh().append(rows(range(2000, 2100)))
    before, queries = everything(lake, table), lake.query_file(vectors([1]))

    for command in (
        ["index"],
        ["index", "--verify"],
        ["gc", "--grace", "0"],
        ["status"],
        ["search", queries, "--require-index"],
    ):
        _, notes = old.run(*command, status=1)
        assert 'has the format "segivf-routing-v2"' in notes and "damaged" not in notes
    answer = old.check(live(table))
    assert answer.method == "scan" and "segivf-routing-v2" in answer.notes
    assert everything(lake, table) == before
    assert lake.check(live(table), "--require-index").method == "index+scan"

    # A user who goes back builds again, and may then come forward once more.
    assert old.index("--rebuild")["outcome"] == "built"
    assert old.check(live(table), "--require-index").method == "index"
    assert lake.check(live(table), "--require-index").method == "index"
