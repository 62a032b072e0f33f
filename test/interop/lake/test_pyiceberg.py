"""Tables that PyIceberg writes, on the local disk."""

import datetime
import decimal
import json
import shutil
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from harness import DIM, SCHEMA, assert_right, live_rows, rows, vectors
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.transforms import BucketTransform, DayTransform, TruncateTransform
from pyiceberg.types import LongType

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


def live(table, column="emb", **scan):
    read = table.refresh().scan(**scan).to_arrow()
    return live_rows(zip(read["id"].to_pylist(), read[column].to_pylist(), strict=True))


@pytest.fixture
def table(catalog):
    table = catalog.create_table("db.docs", SCHEMA)
    for start in range(0, 3000, 1000):
        table.append(rows(range(start, start + 1000)))
    return table


@pytest.mark.parametrize(
    ("metric", "precision", "kind"),
    [("cosine", "float32", "shards"), ("l2", "int8", "shards"), ("dot", "float32", "graph")],
)
def test_every_change_with_and_without_a_refresh(lake, table, metric, precision, kind):
    assert lake.check(live(table), "--metric", metric, metric=metric).method == "scan"
    assert lake.index("--metric", metric, "--precision", precision, "--kind", kind)["outcome"] == "built"
    assert lake.index()["outcome"] == "up to date"
    changes = [
        lambda: table.append(rows(range(3000, 3200))),
        lambda: table.delete("id >= 100 and id < 400"),
        lambda: table.overwrite(rows(range(5000, 5300)), "id >= 1000 and id < 2000"),
        lambda: table.overwrite(table.scan().to_arrow()),
    ]
    history = {table.current_snapshot().snapshot_id: live(table)}
    for change in changes:
        table.refresh()
        change()
        now = history[table.current_snapshot().snapshot_id] = live(table)
        assert "scan" in lake.check(now, metric=metric).method
        assert lake.index()["rows"] == len(now)
        assert lake.check(now, metric=metric).method == "index"
    for snapshot, then in history.items():
        assert lake.check(then, "--snapshot", snapshot, metric=metric).method == "index"


def test_a_refresh_reads_no_old_file_and_rebuilds_a_worn_shard_from_itself(lake, table):
    lake.index()
    table.refresh().append(rows(range(3000, 3030)))
    table.delete("id < 1000")
    now = live(table)
    old = [
        Path(task.file.file_path.removeprefix("file://")) for task in table.scan(row_filter="id < 3000").plan_files()
    ]
    for path in old:
        path.rename(path.with_suffix(".hidden"))
    report = lake.index()
    for path in old:
        path.with_suffix(".hidden").rename(path)
    assert (report["files_read"], report["shards_merged"], report["tombstones"]) == (1, 1, 0)
    lake.check(now)


def test_a_rollback_takes_the_ancestor_and_not_the_newest(lake, table):
    lake.index()
    first = table.refresh().current_snapshot().snapshot_id
    table.overwrite(rows(range(7000, 7100)))
    lake.index()
    table.refresh().manage_snapshots().rollback_to_snapshot(first).commit()
    table.append(rows(range(8000, 8100)))
    answer = lake.check(live(table))
    assert f"index of snapshot {first}" in answer.notes
    assert answer.scanned == 1


def test_expiry_gc_and_drop(lake, table):
    lake.index()
    table.refresh().overwrite(rows(range(7000, 8500)))
    lake.index()
    table.refresh().append(rows(range(9000, 9010)))
    table.append(rows(range(9010, 9020)))
    stranger = lake.files()[0].with_name("notes.txt")
    stranger.write_text("mine")
    assert lake.ask("gc", "--grace", "0")["files"] == 0

    table.maintenance.expire_snapshots().older_than(datetime.datetime.now(datetime.UTC)).commit()
    assert len(table.snapshots()) == 1
    assert lake.ask("gc") == {"pointers": 1, "files": 0, "bytes": 0, "spared": 2}
    assert lake.ask("gc", "--grace", "0")["files"] == 2
    assert lake.check(live(table)).method == "index+scan"
    [status] = lake.ask("status")
    assert (status["generations"], status["files_uncovered"]) == (1, 2)
    assert lake.index()["files_read"] == 2

    lake.ask("drop")
    assert (lake.files(), stranger.read_text(), lake.ask("status")) == ([], "mine", [])
    assert not [key for key in table.refresh().properties if "segivf" in key]
    assert lake.check(live(table)).method == "scan"


def test_renamed_and_added_columns(lake, table):
    lake.index()
    before = table.refresh().current_snapshot().snapshot_id, live(table)
    table.update_schema().rename_column("emb", "vector").commit()
    table.append(rows(range(3000, 3100), "vector"))
    lake.column = "vector"
    assert lake.check(live(table, "vector")).method == "index+scan"
    assert lake.index()["files_read"] == 1
    lake.column = "emb"
    assert lake.check(before[1], "--snapshot", before[0]).method == "index"

    # The old name now belongs to another column, which old files lack.
    table.refresh().update_schema().union_by_name(SCHEMA).add_column("year", LongType()).commit()
    table.append(rows(range(4000, 4050)))
    assert len(live(table)) == 49
    assert lake.check(live(table), "--where", "year is null").method == "scan"
    assert lake.index()["rows"] == 49


@pytest.mark.parametrize("kind", [pa.large_list(pa.float64()), pa.list_(pa.float32())])
def test_imported_files_without_field_ids(lake, catalog, tmp_path, kind):
    data = rows(i for i in range(4000) if i % 50 != 49)
    data = data.set_column(2, "emb", data["emb"].cast(kind))
    table = catalog.create_table("db.docs", data.schema)
    layouts = [
        {"data_page_size": 2000, "use_dictionary": False},
        {"data_page_size": 2000, "write_page_index": True, "row_group_size": 300, "compression": "gzip"},
        {"data_page_size": 2000, "data_page_version": "2.0", "write_page_checksum": True},
    ]
    for i, layout in enumerate(layouts):
        pq.write_table(data.slice(i * 1300, 1300), tmp_path / f"{i}.parquet", write_batch_size=100, **layout)
        table.add_files([f"file://{tmp_path}/{i}.parquet"])
    table.update_schema().rename_column("emb", "vector").commit()
    lake.column = "vector"
    lake.index("--precision", "int8")
    assert lake.check(live(table, "vector")).method == "index"


@pytest.mark.parametrize(
    ("declared", "stored", "second"),
    [
        (pa.uuid(), pa.array([b"a" * 16, b"b" * 16], pa.binary(16)), str(uuid.UUID(bytes=b"b" * 16))),
        (pa.string(), pa.array([b"ant", b"bee"]), "bee"),
        (pa.binary(), pa.array(["ant", "bee"]), "626565"),
    ],
)
def test_the_schema_and_not_the_file_gives_the_type(lake, catalog, tmp_path, declared, stored, second):
    embeddings = rows([0, 1])["emb"]
    schema = pa.schema({"id": declared, "emb": embeddings.type})
    # PyIceberg can't take bounds from such a file.
    table = catalog.create_table("db.docs", schema, properties={"write.metadata.metrics.default": "counts"})
    pq.write_table(pa.table({"id": stored, "emb": embeddings}), tmp_path / "a.parquet", store_schema=False)
    table.add_files([f"file://{tmp_path}/a.parquet"])
    [hits] = lake.search(vectors([0]), "--where", f"id = '{second}'").hits
    assert [hit[0] for hit in hits] == [second]


def test_filters_prune_partitions(lake, catalog):
    days = [datetime.datetime(2024, 5, 1 + i % 4, i % 24) for i in range(3000)]
    data = rows(range(3000)).append_column("at", pa.array(days))
    data = data.append_column("meta", pa.array([{"n": i % 7} for i in range(3000)]))
    table = catalog.create_table("db.docs", data.schema)
    table.update_spec().add_identity("lang").add_field("at", DayTransform(), "day").commit()
    table.append(data)
    cases = [
        ("lang = 'en'", "lang = 'en'", 8),
        ("at >= '2024-05-04'", "at >= '2024-05-04T00:00:00'", 9),
        ("lang in ('de', 'fr') and id < 9", "lang in ('de', 'fr') and id < 9", 4),
        ("not lang = 'en' or id = 1", "lang != 'en' or id = 1", 0),
        ("meta.n = 3", "meta.n = 3", 0),
    ]
    for indexed in (False, True):
        for where, theirs, pruned in cases:
            answer = lake.check(live(table, row_filter=theirs), "--where", where)
            assert answer.pruned >= pruned, where
            assert answer.method == ("index" if indexed else "scan")
        lake.index("--shard-rows", 1100)
    assert "1 shard " in lake.search(vectors([1]), "--where", "lang = 'en'").notes
    assert lake.search(vectors([1]), "--where", "lang = 'xx'").hits == [[]]


def test_equality_prunes_buckets_and_truncated_strings(lake, catalog):
    names = [f"{'éñü'[i % 3]}{'ab'[i % 2]}-{i}" for i in range(48)]
    data = rows(range(48)).append_column("name", pa.array(names))
    data = data.append_column("n", pa.array([i * 7 % 48 - 20 for i in range(48)], pa.int32()))
    table = catalog.create_table("db.docs", data.schema)
    with table.update_spec() as spec:
        spec.add_field("n", BucketTransform(3), "a")
        spec.add_field("lang", BucketTransform(5), "b")
        spec.add_field("name", TruncateTransform(2), "c")
    table.append(data)
    lake.index()
    for where in "n = -6", "n in (0, 1)", "lang = 'en'", f"name = '{names[7]}'":
        assert lake.check(live(table, row_filter=where), "--where", where).pruned > 0, where
    for where in "n > 3", "n != 3", "name > 'ñ'":
        lake.check(live(table, row_filter=where), "--where", where)


def test_partition_values_of_every_type_in_a_version_1_table(lake, catalog):
    parts = {
        "text": (["a/b c%20#?é", None], "text = 'a/b c%20#?é'"),
        "n": (pa.array([7, -1], pa.int32()), "n = 7"),
        "flag": ([True, False], "flag = true"),
        "born": ([datetime.date(1969, 2, 3), datetime.date(2024, 1, 1)], "born < '1970-01-01'"),
        "at": ([datetime.datetime(2024, 5, 1, 1, 2, 3, 4), datetime.datetime(2024, 5, 1)], "at > '2024-05-01'"),
        "money": ([decimal.Decimal("12.50"), decimal.Decimal("-1.00")], "money = 12.5"),
    }
    docs = [{"emb": vector.tolist()} for vector in vectors([0, 1])]
    data = pa.table({"id": [0, 1], "doc": docs, **{name: values for name, (values, _) in parts.items()}})
    table = catalog.create_table("db.docs", data.schema, properties={"format-version": "1"})
    with table.update_spec() as spec:
        for name in parts:
            spec.add_identity(name)
    table.append(data)
    lake.column = "doc.emb"
    assert lake.index()["rows"] == 2
    for _, where in parts.values():
        answer = lake.search(vectors([1]), "--where", where)
        assert ([hit[0] for hit in answer.hits[0]], answer.pruned) == (["0"], 1), where
    assert [hit[0] for hit in lake.search(vectors([0]), "--where", "text is null").hits[0]] == ["1"]


def test_ids_of_every_type(lake, catalog):
    ids = {
        "big": (pa.int64(), 2**53 + 1, "9007199254740993"),
        "text": (pa.string(), "doc/1#2 é", "doc/1#2 é"),
        "day": (pa.date32(), datetime.date(1969, 2, 3), "1969-02-03"),
        "money": (pa.decimal128(20, 2), decimal.Decimal("-12.50"), "-12.50"),
        "key": (pa.uuid(), uuid.UUID(int=7).bytes, str(uuid.UUID(int=7))),
    }
    data = pa.table({name: pa.array([value], kind) for name, (kind, value, _) in ids.items()})
    data = data.append_column("emb", rows([0])["emb"])
    catalog.create_table("db.docs", data.schema).append(data)
    for name, (_, _, text) in ids.items():
        assert lake.search(vectors([0]), "--id-column", name).hits[0][0][0] == text
    assert lake.ask("search", lake.query_file(vectors([0])))["hits"][0]["id"].endswith(".parquet#0")


def test_file_centroids_prune_a_scan(lake, catalog):
    table = catalog.create_table("db.docs", SCHEMA)
    for cluster in range(8):
        table.append(rows(range(cluster, 2000, 20)))
    assert lake.index("--kind", "files", "--metric", "l2")["shards"] == 0
    now, query = live(table), vectors([3])
    itself = lake.search(query, k=1)
    assert itself.hits == [[("3", 0)]]
    assert itself.scanned < 8
    assert_right(lake.search(query, k=300).hits, now, query, 300, "l2", recall=1)
    nearest = lake.search(query, "--max-files", 1)
    assert nearest.scanned == 1
    assert_right(nearest.hits, now, query, 10, "l2")


def test_errors_name_what_is_wrong(lake, table):
    def error(*args):
        return lake.run(*args, status=1)[1]

    queries = lake.query_file(vectors([1]))
    assert '"nope"' in error("index", "--column", "nope")
    assert '"lang"' in (text := error("index", "--column", "lang")) and "string" in text
    assert '"nope"' in error("search", queries, "--id-column", "nope")
    assert '"nope"' in error("search", queries, "--where", "nope = 1")
    assert "12345" in error("search", queries, "--snapshot", 12345)
    assert "no usable index" in error("search", queries, "--require-index")
    assert "inside table" in error("index", "--store", table.location() + "/indexes")
    assert '"other"' in error("index", "--catalog-name", "other")
    assert "missing.db" in error("index", "--catalog", f"sqlite:///{lake.folder}/missing.db")

    lake.index()
    assert "--rebuild" in error("index", "--precision", "int8")
    assert f'has 3 values, but the vectors of column "emb" have {DIM}' in error(
        "search", lake.query_file(np.ones((1, 3), "f"))
    )
    table.refresh().append(pa.table([[9000, 9001], ["en", "en"], [[1.0] * DIM, [1.0] * 5]], schema=SCHEMA))
    for command in (["index"], ["index", "--rebuild"], ["search", lake.query_file(vectors([1]))]):
        assert f'.parquet: row 1 of column "emb" has 5 values, not {DIM}' in error(*command)
    lake.table = "db.nope"
    assert "db.nope" in error("index")


def test_a_page_that_claims_gigabytes(lake, table):
    path = Path(next(iter(table.scan().plan_files())).file.file_path.removeprefix("file://"))
    chunk = pq.read_metadata(path).row_group(0).column(2)
    huge = b"\x15\xfe\xff\xff\xff\x0f"  # Thrift for the next field, as 2^31 - 1
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\x15\x00" + 2 * huge + b"\x00")
    for command in ["index"], ["search", lake.query_file(vectors([1]))]:
        _, notes = lake.run(*command, status=1)
        assert path.name in notes and "a page claims more than its column holds" in notes


def test_an_empty_table(lake, catalog):
    table = catalog.create_table("db.docs", SCHEMA)
    for _ in ("no snapshot", "only nulls"):
        assert lake.index()["outcome"] == "no vectors"
        assert lake.search(vectors([1])).hits == [[]]
        table.append(rows([49]))


@pytest.mark.parametrize("pattern", ["shard-*", "generation-*"])
@pytest.mark.parametrize("harm", ["flip", "truncate", "remove"])
def test_damage_leaves_a_correct_search(lake, table, pattern, harm):
    lake.index("--shard-rows", 1000)
    path = lake.files(pattern)[0]
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.unlink()
    if harm != "remove":
        path.write_bytes(data if harm == "flip" else data[:100])
    now = live(table)
    answer = lake.check(now)
    assert "scan" in answer.method and path.name in answer.notes
    assert path.name in lake.run("search", lake.query_file(vectors([1])), "--require-index", status=1)[1]
    assert lake.index("--verify")["files_read"] == (1 if pattern == "shard-*" else 3)
    shutil.rmtree(lake.folder / "cache", ignore_errors=True)
    assert lake.check(now).method == "index"


def test_builders_and_a_writer_at_once(lake, table):
    builders = [lake.start("index") for _ in range(3)]
    for start in range(3000, 3050, 10):
        for _ in range(20):
            try:
                table.refresh().append(rows(range(start, start + 10)))
                break
            except CommitFailedException:
                continue
    for builder in builders:
        out, notes = builder.communicate(timeout=120)
        assert builder.returncode == 0, notes
        assert json.loads(out)["rows"] >= 2940
    lake.ask("gc", "--grace", "0")
    now = live(table)
    assert len(now) == 2989
    assert "index" in lake.check(now).method


def test_a_rest_catalog(lake, catalog, table):
    conflicts = [CommitFailedException(), CommitFailedException()]

    def before_commit():
        if conflicts:
            raise conflicts.pop()

    with servers.rest_catalog(catalog, "sesame", before_commit) as lake.catalog:
        assert lake.catalog in lake.run("index", status=1)[1]
        lake.flags = ["--property", "token=sesame"]
        assert lake.index()["outcome"] == "built"
        assert not conflicts
        assert lake.check(live(table)).method == "index"
        assert lake.ask("drop")["pointers"] == 1
        lake.table = "db.nope"
        assert "db.nope: not found" in lake.run("index", status=1)[1]


@pytest.mark.parametrize("default", [2**63 - 1, 2**53 + 1])
def test_commits_keep_a_large_default_and_all_else(catalog, lake, default):
    table = catalog.create_table("db.docs", SCHEMA)
    table.append(rows(range(40)))
    with table.update_schema() as update:
        update.add_column("quota", LongType(), default_value=default)

    def metadata():
        found = json.loads(Path(table.refresh().metadata_location.removeprefix("file://")).read_text())
        return {key: value for key, value in found.items() if key not in ("last-updated-ms", "metadata-log")}

    before = metadata()
    lake.index()
    assert {**metadata(), "properties": before["properties"]} == before
    for wanted, count in (default, 40), (default - 1, 0):
        assert len(lake.search(vectors([0]), "--where", f"quota = {wanted}", k=100).hits[0]) == count
    lake.ask("drop")
    assert metadata() == before
    assert table.scan().to_arrow()["quota"][0].as_py() == default
