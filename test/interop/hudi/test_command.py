"""The command, against what Hudi's own reader returns for copy-on-write tables that Hudi wrote."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import servers
from command import Hudi
from harness import assert_right, vectors
from stories import LANGS

VERSIONS = ["v6", "v8", "v9"]
QUERIES = vectors(range(10**6, 10**6 + 5))


def contents(folder, pattern="*"):
    return {file: file.stat().st_mtime_ns for file in Path(folder).rglob(pattern)}


@pytest.mark.parametrize("version", VERSIONS)
def test_each_change_with_a_stale_index_and_a_fresh_one(story, lake, version):
    seen = set()
    for change, stage in story(version).items():
        print(change)
        stage.restore(lake.table)
        before = contents(lake.table)
        written = 9 if change == "upgrade" else version[1:]
        assert f"hoodie.table.version={written}\n" in (stage.copy / ".hoodie/hoodie.properties").read_text()
        live_files = {row["_hoodie_file_name"] for row in stage.rows.values()}

        stale = lake.check(stage.live())
        assert f'"{stage.instant}"' in stale.notes
        report = lake.index()
        assert (report["snapshot"], report["rows"]) == (stage.instant, len(stage.live()))
        assert (report["precision"], report["coarse"]) == ("int8", "rabitq")
        assert report["files_read"] == len(live_files - seen), "a refresh reads only new files"
        assert lake.check(stage.live(), "--require-index").method == "index"
        assert contents(lake.table) == before
        seen |= live_files


@pytest.mark.parametrize("version", VERSIONS)
def test_the_stories_do_what_they_say(story, version):
    stages = story(version)
    files = {name: {file.name for file in stage.copy.rglob("[!.]*.parquet")} for name, stage in stages.items()}
    assert stages["update"].rows["1"]["emb"] != stages["append"].rows["1"]["emb"]
    moved, was = stages["move"].rows["300"], stages["update"].rows["300"]
    assert moved["emb"] == was["emb"] and moved["_hoodie_partition_path"] != was["_hoodie_partition_path"]
    assert list(stages["delete and cluster"].copy.rglob(stages["delete and cluster"].instant + "*.replacecommit"))
    assert stages["doomed"].rows != stages["overwrite"].rows == stages["rollback"].rows == stages["uncommitted"].rows
    assert files["uncommitted"] > files["rollback"]
    assert not files["insert"] & files["clean"]
    oldest_live = min(row["_hoodie_file_name"][-25:-8] for row in stages["archive"].rows.values())
    timeline = [*stages["archive"].copy.glob(".hoodie/*commit"), *stages["archive"].copy.glob(".hoodie/timeline/*")]
    assert not [file for file in timeline if file.name.startswith(oldest_live)]


@pytest.mark.parametrize("version", VERSIONS)
def test_old_instants_keep_their_generations_until_cleaned(story, lake, version):
    stages = story(version)
    early = ["insert", "update", "move", "delete and cluster"]
    for change in early:
        stages[change].restore(lake.table)
        lake.index("--precision", "float32")
    stages["uncommitted"].restore(lake.table)
    assert lake.ask("gc", "--grace", "0s")["pointers"] == 0
    for change in early:
        assert lake.check(stages[change].live(), "--snapshot", stages[change].instant).method == "index"
    assert lake.check(stages["append"].live(), "--snapshot", stages["append"].instant).method == "index+scan"
    assert stages["doomed"].instant in lake.refusal("index", "--snapshot", stages["doomed"].instant)

    stages["clean"].restore(lake.table)
    lake.index()
    first = stages["insert"].instant
    assert first in lake.refusal("search", lake.query_file(QUERIES), "--snapshot", first)
    removed = lake.ask("gc", "--grace", "0s")
    assert removed["pointers"] >= 3 and removed["files"] > 0
    assert lake.check(stages["clean"].live()).method == "index"
    lake.check(stages["overwrite"].live(), "--snapshot", stages["overwrite"].instant)
    lake.ask("drop")
    assert not [file for file in contents(lake.store) if file.is_file()]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_partition_filter_opens_no_other_partition(story, lake, version):
    stage = story(version)["move"]
    stage.restore(lake.table)
    lake.index()
    lake.check(stage.live(keep=lambda row: row["lang"] != "en" and row["id"] < 700), "--where", "lang != 'en' and id < 700")
    for row in stage.rows.values():
        if row["lang"] != LANGS[2]:
            Path(lake.table, row["_hoodie_partition_path"], row["_hoodie_file_name"]).write_bytes(b"unreadable")
    wanted = stage.live(keep=lambda row: row["lang"] == LANGS[2])
    assert lake.check(wanted, "--where", f"lang = '{LANGS[2]}'").pruned > 0
    assert lake.check(wanted, "--where", f"_hoodie_partition_path = '{stage.rows['2']['_hoodie_partition_path']}'").pruned > 0


def test_partition_columns_that_files_leave_out(story, lake):
    """Hudi forgets their types, and reads them as strings."""
    stage = story("dated")["insert"]
    stage.restore(lake.table)
    lake.index()
    wanted = stage.live(keep=lambda row: row["shelf"] == "1" and row["day"] >= "2024-02-29" and row["about"]["size"] < 5)
    assert lake.check(wanted, "--where", "shelf = '1' and day >= '2024-02-29' and about.size < 5").pruned == 4


def test_hits_bring_columns_and_words_are_searched(story, lake):
    stage = story("dated")["insert"]
    stage.restore(lake.table)
    lake.index()
    # The files leave day out, so its words come from the partitions.
    lake.column = None
    assert lake.index("--text", "day")["rows"] == 300
    lake.column = "emb"
    query = {"vector": QUERIES[0].tolist(), "day": "2024-02-29", "only": "about.size = 3"}
    (lake.folder / "query.jsonl").write_text(json.dumps(query))
    names = ["id", "about", "day", "shelf", "emb"]
    asked = ["--text", "day", "--match", "all", "--where-column", "only", "--columns", ",".join(names)]
    hits = lake.ask("search", lake.folder / "query.jsonl", *asked)["hits"]
    assert (len(hits), hits[0]["fields"]["day"]) == (10, "2024-02-29")
    for hit in hits:
        row = {name: stage.rows[hit["id"]][name] for name in names}
        assert hit["fields"] == row | {"about": {"size": 3}, "emb": pytest.approx(row["emb"])}


def test_a_renamed_column_keeps_its_index(story, lake):
    before, after = story("renamed").values()
    before.restore(lake.table)
    lake.index()
    after.restore(lake.table)
    lake.check(before.live(), "--snapshot", before.instant)
    assert '"emb"' in lake.refusal("index")
    lake.column = "embedding"
    assert lake.check(after.live("embedding")).method == "index+scan"
    assert lake.index()["files_read"] == 1


def test_a_changed_dimension_asks_for_a_rebuild(story, lake):
    before, after = story("resized").values()
    assert list(before.copy.glob(".hoodie/metadata/files/*"))
    before.restore(lake.table)
    lake.index()
    lake.check(before.live())
    after.restore(lake.table)
    queries = QUERIES[:, :20].copy()
    for message in lake.refusal("index"), lake.refusal("search", lake.query_file(queries), "--require-index"):
        assert all(word in message for word in ('"emb"', "24", "20", "--rebuild"))
    scan = lake.search(queries)
    assert scan.method == "scan" and "--rebuild" in scan.notes
    assert_right(scan.hits, after.live(), queries, 10, recall=1)
    assert lake.index("--rebuild")["dim"] == 20
    assert_right(lake.search(queries, "--require-index").hits, after.live(), queries, 10)


def test_both_failure_modes(story, lake):
    stage = story("v9")["insert"]
    stage.restore(lake.table)

    def unusable():
        assert lake.check(stage.live()).method == "scan"
        assert lake.refusal("search", lake.query_file(QUERIES), "--require-index")

    unusable()
    for pattern in "*.json", "*.puffin":
        lake.index()
        assert lake.check(stage.live()).method == "index"
        for file in Path(lake.store).rglob(pattern):
            file.write_bytes(file.read_bytes()[:40])
        unusable()
    lake.index()
    assert lake.check(stage.live(), "--require-index").method == "index"


@pytest.mark.parametrize(("metric", "coarse", "refine"), [("l2", "rabitq", 1), ("dot", "nitrox2", 8)])
def test_options(story, lake, metric, coarse, refine):
    stage = story("v8")["update"]
    stage.restore(lake.table)
    assert lake.index("--metric", metric, "--coarse", coarse)["coarse"] == coarse
    lake.check(stage.live(), "--refine", refine, metric=metric)
    assert {name for hits in lake.search(QUERIES, "--id-column", "lang").hits for name, _ in hits} <= set(LANGS)


def test_a_graph_follows_each_change(story, lake):
    for stage in story("v8").values():
        stage.restore(lake.table)
        report = lake.index("--kind", "graph")
        assert (report["kind"], report["shards"], report["rows"]) == ("graph", 1, len(stage.live()))
        assert lake.check(stage.live(), "--require-index").method == "index"


def test_errors_name_what_is_wrong(story, lake):
    assert lake.table in lake.refusal("index")
    story("v9")["insert"].restore(lake.table)
    assert '"nothing"' in lake.refusal("index", "--column", "nothing")
    assert all(word in lake.refusal("index", "--column", "lang") for word in ('"lang"', "string"))
    assert "catalog" in lake.refusal("index", "--catalog", "sqlite:///catalog.db")
    assert "inside" in lake.refusal("index", "--store", lake.table + "/indexes")


def test_table_and_store_on_s3(story, s3, tmp_path):
    lake = Hudi(tmp_path, f"s3a://{servers.BUCKET}/table", f"s3://{servers.BUCKET}/store")
    lake.env = {"AWS_ENDPOINT_URL": s3, "AWS_ACCESS_KEY_ID": servers.KEY, "AWS_SECRET_ACCESS_KEY": servers.SECRET}
    client, there = servers.s3_client(s3), set()
    for version, change in ("v6", "move"), ("v6", "uncommitted"), ("v6", "upgrade"):
        stage = story(version)[change]
        files = {f"table/{file.relative_to(stage.copy)}": file for file in stage.copy.rglob("*") if file.is_file()}
        for key in there - set(files):
            client.delete_object(Bucket=servers.BUCKET, Key=key)
        for key, file in files.items():
            client.put_object(Bucket=servers.BUCKET, Key=key, Body=file.read_bytes())
        there = set(files)

        lake.check(stage.live())
        with ThreadPoolExecutor(2) as builders:
            outcomes = [report["outcome"] for report in builders.map(lambda _: lake.index(), range(2))]
        assert sum(outcome in ("built", "refreshed") for outcome in outcomes) == 1, outcomes
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        assert lake.check(stage.live()).method == "index"
    assert lake.ask("gc", "--grace", "0s")["files"] > 0
    assert lake.check(stage.live()).method == "index"
