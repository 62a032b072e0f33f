"""Tables that Spark writes, and the package segivf-spark."""

import json
import os
import shlex
import time
from pathlib import Path

import deployment
import pages
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import segivf_spark
import servers
import spark_session
from harness import SCHEMA, Lake, assert_right, live_rows, rows, vectors
from pyiceberg.catalog.sql import SqlCatalog
from segivf_spark import binary, jobs
from sql_checks import SqlChecks, add_queries, check_join, settings, sql_store, wide  # noqa: F401 (fixtures)

QUERIES = vectors(range(10**6, 10**6 + 20))
S3_FILES = "org.apache.iceberg.aws.s3.S3FileIO"


class SparkTable:
    def __init__(self, spark, folder, name, version, partitioned=""):
        self.spark, self.folder, self.name = spark, folder, f"lake.db.{name}"
        modes = ", ".join(f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update"))
        self.sql(
            f"create table TABLE (id bigint, lang string, emb array<float>) using iceberg {partitioned} "
            f"tblproperties ('format-version' = '{version}', {modes})"
        )
        uri, store = f"sqlite:///{folder}/catalog.db", str(folder / "store" / name)
        self.lake = Lake(folder, f"db.{name}", uri, store, flags=["--catalog-name", "lake"])

    def sql(self, statement):
        return self.spark.sql(statement.replace("TABLE", self.name)).collect()

    def insert(self, ids, verb="into"):
        path = self.folder / f"rows-{time.monotonic_ns()}.parquet"
        pq.write_table(rows(ids), path)
        self.sql(f"insert {verb} TABLE select * from parquet.`{path}`")

    def live(self, clause=""):
        return live_rows(self.sql(f"select id, emb from TABLE {clause}"))

    def java(self):
        iceberg = self.spark._jvm.org.apache.iceberg
        return iceberg, iceberg.spark.Spark3Util.loadIcebergTable(self.spark._jsparkSession, self.name)

    def snapshot(self):
        return self.java()[1].currentSnapshot().snapshotId()

    def delete_equal(self, keys):
        """Commits an equality delete through Iceberg's Java API, since Spark's SQL writes none."""
        fields = [field.with_metadata({"PARQUET:field_id": str(i + 1)}) for i, field in enumerate(SCHEMA)]
        fields = [field for field in fields if field.name in keys]
        path = self.folder / f"equality-{time.monotonic_ns()}.parquet"
        data = pa.table(keys, schema=pa.schema(fields))
        pq.write_table(data, path)
        iceberg, table = self.java()
        ids = self.spark.sparkContext._gateway.new_array(self.spark._jvm.int, len(fields))
        for i, field in enumerate(fields):
            ids[i] = SCHEMA.get_field_index(field.name) + 1
        file = iceberg.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(ids).withPath(f"file://{path}")
        file = file.withFileSizeInBytes(path.stat().st_size).withRecordCount(len(data))
        table.newRowDelta().addDeletes(file.build()).commit()


def options(lake):
    where = {"catalog": lake.catalog, "catalog_name": "lake", "store": lake.store}
    return {**where, "column": "emb", "cache_dir": str(lake.folder / "cache")}


def search(spark, lake, **more):
    """Returns each query's hits, and the methods that found them."""
    queries = [(f"q{i}", vector.tolist()) for i, vector in enumerate(QUERIES)] + [("null", None)]
    frame = spark.createDataFrame(queries, "name string, vector array<double>")
    found = segivf_spark.search(spark, lake.table, frame, id_column="id", **options(lake), **more).collect()
    hits = [[] for _ in QUERIES]
    for row in sorted(found, key=lambda row: row.rank):
        hits[int(row.query_id[1:])].append((row.id, row.score))
    return hits, {row.method for row in found}


def add_catalog(spark, name, options):
    spark.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
    for key, value in (options | {"cache-enabled": "false"}).items():
        spark.conf.set(f"spark.sql.catalog.{name}.{key}", value)


def create_docs(spark, namespace, folder):
    spark.sql(f"create namespace {namespace}")
    pq.write_table(rows(range(600)), folder / "rows.parquet")
    spark.sql(
        f"create table {namespace}.docs using iceberg tblproperties ('write.delete.mode' = 'merge-on-read') "
        f"as select * from parquet.`{folder}/rows.parquet`"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="class")
def spark(folder):
    with spark_session.start("local[2]", folder) as spark:
        yield spark


class TestLocal(SqlChecks):
    @pytest.mark.parametrize(("version", "deletes"), [(2, "PARQUET"), (3, "PUFFIN")])
    def test_every_change_with_and_without_a_refresh(self, spark, folder, version, deletes):
        table = SparkTable(spark, folder, f"v{version}", version)
        lake, history = table.lake, {}

        def check():
            now = history[table.snapshot()] = table.live()
            stale = lake.check(now)
            report = lake.index()
            assert report["rows"] == len(now)
            assert lake.check(now).method == "index"
            return stale, report

        table.insert(range(2000))
        check()
        table.sql("delete from TABLE where id % 10 = 0")
        assert table.sql("select distinct file_format from TABLE.delete_files") == [(deletes,)]
        stale, report = check()
        assert (stale.method, report["files_read"], report["tombstones"]) == ("index", 0, 200)
        table.sql("update TABLE set emb = reverse(emb) where id % 10 < 3")
        assert check()[1]["tombstones"] == 0, "over a fifth is dead, so the shard is rebuilt"

        table.delete_equal({"id": [3, 4, 11, 77]})
        table.delete_equal({"id": [5, 6], "lang": ["fr", "fr"]})
        table.insert([3])
        now = table.live()
        assert {"3", "6"} <= set(now) and not {"4", "5", "11"} & set(now)
        check()
        table.sql("call lake.system.rewrite_data_files(table => 'TABLE', options => map('rewrite-all', 'true'))")
        assert check()[0].method == "scan"
        table.insert(range(5000, 5300), "overwrite")
        check()
        for snapshot, then in history.items():
            assert lake.check(then, "--snapshot", snapshot).method == "index"

    def test_both_engines_go_on_with_an_indexed_table(self, spark, folder):
        table = SparkTable(spark, folder, "upkeep", 2, "partitioned by (lang)")
        lake = table.lake
        table.insert(range(1500))
        lake.index()
        theirs = SqlCatalog("lake", uri=lake.catalog).load_table(lake.table)
        theirs.append(rows(range(1500, 1600)))
        lake.index()
        table.insert(range(1600, 1700))

        iceberg, java = table.java()
        orphan = Path(java.location().removeprefix("file://"), "data", "orphan.parquet")
        orphan.touch()
        for path in [*(folder / "warehouse").rglob("*"), *lake.files()]:
            os.utime(path, (0, 0))
        table.sql("call lake.system.remove_orphan_files(table => 'TABLE')")
        table.sql("call lake.system.expire_snapshots(table => 'TABLE', older_than => timestamp '2999-01-01 00:00:00')")
        assert not orphan.exists()
        assert lake.ask("gc")["pointers"] == 1
        assert theirs.refresh().scan().count() == 1700
        assert lake.check(table.live()).method == "index+scan"
        assert lake.check(table.live("where lang = 'en'"), "--where", "lang = 'en'").pruned >= 6

        kinds = set()
        for path in lake.files():
            reader = iceberg.puffin.Puffin.read(iceberg.Files.localInput(str(path))).build()
            for pair in reader.readAll(reader.fileMetadata().blobs()).iterator():
                blob, data = pair.first(), pair.second()
                assert (data.remaining(), list(blob.inputFields())) == (blob.length(), [3])
                kinds.add(blob.type())
                if blob.type() == "segivf-routing-v2":
                    assert json.loads(bytes(iceberg.util.ByteBuffers.toByteArray(data)))["column"] == "emb"
            reader.close()
        assert kinds == {f"segivf-{kind}" for kind in ("shard-v2", "routing-v2", "centroids-v1", "file-centroids-v1")}

    def test_build_and_search(self, spark, folder):
        table = SparkTable(spark, folder, "jobs", 2, "partitioned by (lang)")
        lake = table.lake
        assert search(spark, lake)[0] == [[] for _ in QUERIES]
        table.insert(range(6000))
        first = table.snapshot(), table.live()
        report = segivf_spark.build_index(spark, lake.table, precision="int8", metric="l2", **options(lake))
        assert (report["outcome"], report["shards"], report["rows"]) == ("built", 2, 5880)

        table.sql("delete from TABLE where id % 4 = 0")
        table.insert(range(6000, 6300))
        hits, methods = search(spark, lake, k=20, batch_size=6, where="lang != 'de' and id > 50")
        assert_right(hits, table.live("where lang != 'de' and id > 50"), QUERIES, 20, "l2")
        assert methods == {"index+scan"}
        report = segivf_spark.build_index(spark, lake.table, **options(lake))
        assert (report["files_read"], report["shards_merged"]) == (3, 2)
        assert lake.check(table.live(), metric="l2").method == "index"
        assert_right(search(spark, lake, snapshot=first[0])[0], first[1], QUERIES, 10, "l2")

        with pytest.raises(segivf_spark.SegivfError, match='no column "nope"'):
            segivf_spark.build_index(spark, lake.table, **{**options(lake), "column": "nope"})

    def test_batches_do_not_depend_on_the_order_of_the_queries(self, spark):
        queries = [(i % 7, [float(i % 5)]) for i in range(30)]
        frames = [spark.createDataFrame(some, "n int, v array<float>").coalesce(1) for some in (queries, queries[::-1])]
        first, second = ([tuple(row[:2]) for row in jobs._queries(f, "n", "v", None, None)[0].collect()] for f in frames)
        assert first == second and sorted(first) == sorted(queries)

    def test_regions_come_from_a_shuffle(self, spark, folder):
        table = SparkTable(spark, folder, "regions", 2)
        table.insert(range(3000))
        report = segivf_spark.build_index(spark, table.lake.table, shard_rows=500, **options(table.lake))
        assert (report["rows"], report["shards"]) == (len(table.live()), 6)
        assert "for a query" in table.lake.search(QUERIES).notes
        table.sql("delete from TABLE where id % 7 = 0")
        hits, methods = search(spark, table.lake, where="lang != 'de'")
        assert_right(hits, table.live("where lang != 'de'"), QUERIES, 10)
        assert methods == {"index"}

    def test_columns_filters_and_words(self, spark, folder):
        table = SparkTable(spark, folder, "wide_hits", 2)
        more = {
            "body string": "concat('row number ', id, if(id % 2 = 0, ' evenly', ''))",
            "money decimal(20, 2)": "id + 123456789012345678.25",
            "at timestamp": "timestamp'2024-02-29 01:02:03.45'",
            "local timestamp_ntz": "timestamp_ntz'1969-01-01 00:00:00'",
            "nested struct<day: date, blob: binary, odd: array<float>>": "struct(date'2024-02-29', x'00ff', null)",
            "counts map<int, double>": "if(id < 2, null, map(7, double('inf')))",
        }
        table.sql(f"alter table TABLE add columns ({', '.join(more)})")
        emb = "array(1f, float(id), if(id = 9, float('nan'), 0f))"
        table.sql(f"insert into TABLE select id, 'en', {emb}, {', '.join(more.values())} from range(0, 10, 1, 1)")
        where = options(table.lake) | {"column": "body"}
        assert segivf_spark.build_index(spark, table.lake.table, kind="text", **where)["rows"] == 10

        unit = [1.0, 0.0, 0.0]
        queries = [(0, unit, "id < 3", None), (1, unit, "id > 2", "+evenly"), (2, None, None, "7")]
        frame = spark.createDataFrame(queries, "n int, v array<float>, only string, words string").coalesce(1)
        stored = spark.table(table.name)
        asked = {"text": "words", "text_column": "body", "match": "syntax", "where_column": "only"}
        asked |= {"columns": stored.columns, "skip_bad_vectors": True}
        found = segivf_spark.search(spark, table.lake.table, frame, **options(table.lake), **asked)
        assert found.schema["fields"].dataType.simpleString() == stored.schema.simpleString()
        hits, wanted = sorted(found.collect(), key=lambda row: row[:2]), {row.id: row for row in stored.collect()}
        ids = [(hit.query_id, hit.fields.id) for hit in hits]
        assert ids == [(0, 0), (0, 1), (0, 2), (1, 4), (1, 6), (1, 8), (2, 7)]
        assert [hit.fields for hit in hits] == [wanted[i] for _, i in ids]
        alone = segivf_spark.search(spark, table.lake.table, frame, **where | {"column": None}, **asked).collect()
        assert sorted(hit.fields.id for hit in alone) == [4, 6, 7, 8]

    def test_graphs_are_built_and_added_to(self, spark, folder):
        table = SparkTable(spark, folder, "graphs", 2, "partitioned by (lang)")
        lake = table.lake
        table.insert(range(6000))
        report = segivf_spark.build_index(spark, lake.table, kind="graph", **options(lake))
        assert (report["kind"], report["shards"]) == ("graph", 2)
        table.sql("delete from TABLE where id % 10 = 0")
        table.insert(range(6000, 6300))
        report = segivf_spark.build_index(spark, lake.table, **options(lake))
        assert (report["shards"], report["shards_merged"], report["tombstones"]) == (2, 0, 600)
        hits, methods = search(spark, lake, where="id > 50")
        assert_right(hits, table.live("where id > 50"), QUERIES, 10)
        assert methods == {"index"}

    def test_tasks_reach_s3_where_the_catalog_says(self, spark, tmp_path, s3):
        root = f"s3://{servers.BUCKET}/addressed"
        keys = {"s3.access-key-id": servers.KEY, "s3.secret-access-key": servers.SECRET}
        where = {"s3.endpoint": s3, "s3.region": "us-east-1"}
        catalog = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"{root}/tables", **where, **keys)
        catalog.create_namespace("db")
        catalog.create_table("db.docs", SCHEMA).append(data := rows(range(300)))
        with (
            servers.rest_catalog(catalog, "token", lambda: None, overrides=where) as address,
            servers.faulty_s3(s3, lambda method, path: 403) as wrong,
        ):
            lake = Lake(tmp_path, "db.docs", address, f"{root}/store")
            properties = {"token": "token", "s3.endpoint": wrong, **keys}
            segivf_spark.build_index(spark, lake.table, properties=properties, **options(lake))
            hits, methods = search(spark, lake, properties=properties)
        assert methods == {"index"}
        assert_right(hits, live_rows(zip(data["id"].to_pylist(), data["emb"].to_pylist(), strict=True)), QUERIES, 10)

    def test_spark_over_s3_with_vended_keys(self, spark, tmp_path, s3, vending_catalog):
        where = deployment.addressing(s3)
        add_catalog(spark, "cloud", {"type": "rest", "uri": vending_catalog, "io-impl": S3_FILES, **where})
        create_docs(spark, "cloud.spark", tmp_path)
        lake = Lake(tmp_path, "spark.docs", vending_catalog, f"s3a://{servers.INDEXES}/spark")
        properties = where | servers.keys_for(servers.INDEXES)
        segivf_spark.build_index(spark, lake.table, properties=properties, **options(lake))
        spark.sql("delete from cloud.spark.docs where id % 3 = 0")
        hits, methods = search(spark, lake, properties=properties)
        assert methods == {"index"}
        live = live_rows(spark.sql("select id, emb from cloud.spark.docs").collect())
        assert_right(hits, live, QUERIES, 10)

        # SQL takes the addresses from Spark's catalog.
        add_queries(spark)
        keys = {f"property.{key}": value for key, value in servers.keys_for(servers.INDEXES).items()}
        with settings(spark, store=lake.store, cache_dir=tmp_path / "cache", **keys):
            assert spark.sql("create index near on cloud.spark.docs using vector (emb)").first().outcome == "refreshed"
            check_join(spark, "cloud.spark.docs", live, "by index,")

    def test_sql_with_a_catalog_in_postgresql(self, spark, tmp_path, postgres):
        login = {"jdbc.user": "ann", "jdbc.password": deployment.PASSWORD}
        address = "jdbc:postgresql://" + postgres.rpartition("@")[2]
        add_catalog(spark, "pg", {"type": "jdbc", "uri": address, "warehouse": f"file://{tmp_path}/tables", **login})
        create_docs(spark, "pg.db", tmp_path)
        add_queries(spark)
        with settings(spark, store=tmp_path / "store", cache_dir=tmp_path / "cache"):
            spark.sql("create index near on pg.db.docs using vector (emb)")
            spark.sql("delete from pg.db.docs where id % 3 = 0")
            live = live_rows(spark.sql("select id, emb from pg.db.docs").collect())
            assert "sesame" not in check_join(spark, "pg.db.docs", live, "by index,")

    def test_the_example_of_the_page(self, spark, lake, catalog, monkeypatch):
        table = catalog.create_table("db.docs", SCHEMA)
        table.append(data := rows(range(300)))
        monkeypatch.chdir(lake.folder)
        hits = pages.run_python(pages.SPARK["python"], spark, QUERIES, {"XDG_CACHE_HOME": str(lake.folder)})
        assert_right(hits, live_rows(zip(data["id"].to_pylist(), data["emb"].to_pylist(), strict=True)), QUERIES, 10)


def test_a_cluster_that_loses_tasks(tmp_path, monkeypatch):
    # The first call of each executor step does all its work, and then dies with its Python worker.
    wrapper = tmp_path / "segivf-lake"
    wrapper.write_text(f"""#!/bin/sh
cd {shlex.quote(str(tmp_path))}
{shlex.quote(binary.find())} "$@" || exit
case $2 in build-shard | probe | finish)
    echo "$0" >>copies
    if mkdir "killed-$2" 2>/dev/null; then kill -9 $PPID; fi
esac
""")
    wrapper.chmod(0o755)
    catalog = SqlCatalog("lake", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}/warehouse")
    catalog.create_namespace("db")
    table = catalog.create_table("db.docs", SCHEMA)
    for start in range(0, 6000, 1500):
        table.append(rows(range(start, start + 1500)))
    lake = Lake(tmp_path, "db.docs", catalog.properties["uri"], str(tmp_path / "store"), flags=["--catalog-name", "lake"])
    data = rows(range(6000))
    live = live_rows(zip(data["id"].to_pylist(), data["emb"].to_pylist(), strict=True))

    with spark_session.start("local-cluster[2,1,1024]", tmp_path) as spark, monkeypatch.context() as patch:
        patch.setenv("SEGIVF_LAKE", str(wrapper))
        assert segivf_spark.build_index(spark, lake.table, **options(lake))["shards"] == 2
        hits, methods = search(spark, lake)
        add_queries(spark)
        with settings(spark, store=lake.store, cache_dir=tmp_path / "cache"):
            check_join(spark, "lake.db.docs", live, "by index,")
    assert_right(hits, live, QUERIES, 10)
    assert methods == {"index"}
    assert len(list(tmp_path.glob("killed-*"))) == 3
    copies = set((tmp_path / "copies").read_text().splitlines())
    assert len(copies) == 2 and str(wrapper) not in copies, "each executor runs its own copy"
    assert lake.ask("gc", "--grace", "0")["files"] == 1, "the shard of the killed task"
    assert lake.check(live).method == "index"
