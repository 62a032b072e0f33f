"""The Spark package, and the command beside a running writer."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import numpy as np
import pages
import pytest
import segivf_spark
import servers
from harness import assert_right, vectors
from segivf_spark import binary
from stories import ARCHIVE, CLEAN, PARTITIONED, frame

from writer import Table

QUERIES = vectors(range(10**6, 10**6 + 3))
ALL = 10**6
COMPACT = {"hoodie.compact.inline": "true", "hoodie.compact.inline.max.delta.commits": "1"}


def live(rows):
    return {key: row["emb"] for key, row in rows.items() if row["emb"] is not None}


def where_is(lake):
    return {"format": "hudi", "column": "emb", "store": lake.store, "cache_dir": str(lake.folder / "cache")}


def upload(s3, folder, prefix):
    client = servers.s3_client(s3)
    for file in folder.rglob("*"):
        if file.is_file():
            key = f"{prefix}/{file.relative_to(folder)}"
            client.put_object(Bucket=servers.BUCKET, Key=key, Body=file.read_bytes())


def join(spark, lake, wanted, k=ALL, **options):
    """Checks a join of the queries to their nearest rows, and returns its method."""
    queries = spark.createDataFrame(list(enumerate(QUERIES.tolist())), "number long, vector array<float>")
    rows = sorted(segivf_spark.search(spark, lake.table, queries, k=k, **where_is(lake), **options).collect())
    hits = [[(row.id, row.score) for row in rows if row.query_id == number] for number in range(len(QUERIES))]
    assert_right(hits, wanted, QUERIES, k, recall=1 if k == ALL else 0.9)
    return rows[0].method


def test_copy_on_write(spark, story, lake):
    stages = story("v9")
    stages["append"].restore(lake.table)
    report = segivf_spark.build_index(spark, lake.table, **where_is(lake))
    assert (report["outcome"], report["coarse"], report["precision"]) == ("built", "rabitq", "int8")
    assert lake.check(stages["append"].live()).method == "index"
    stages["update"].restore(lake.table)
    assert join(spark, lake, stages["update"].live(), k=10) == "index+scan"
    wanted = stages["append"].live(keep=lambda row: row["lang"] == "en")
    assert join(spark, lake, wanted, snapshot=stages["append"].instant, where="lang = 'en'") == "index"


@pytest.mark.parametrize(("version", "kind"), [(6, "float"), (9, "VECTOR(24)")])
def test_merge_on_read(spark, lake, version, kind):
    table = Table(spark, lake.table, version, **PARTITIONED, **{"hoodie.datasource.write.table.type": "MERGE_ON_READ"})
    rows, build = partial(frame, spark, kind), partial(segivf_spark.build_index, spark, lake.table, **where_is(lake))
    table.write("insert", rows(range(300)))
    lake.index()  # There is no log file yet.

    table.write("upsert", rows(range(0, 90, 3), edition=1))
    updated, instant = live(table.rows()), table.instant()
    for message in lake.refusal("index"), lake.refusal("search", lake.query_file(QUERIES)):
        assert all(word in message for word in (lake.table, "merge-on-read", ".log.", "segivf-spark"))
    assert build()["files_read"] == 1

    table.write("delete", rows([*range(1, 300, 3), 2]))  # All of one file group, and a row of another.
    assert join(spark, lake, live(table.rows())) == "index+scan"
    assert build()["files_read"] == 1
    assert lake.ask("gc", "--grace", "0s", "--column", "")["pointers"] == 0
    assert join(spark, lake, updated, snapshot=instant) == "index"

    for edition in 2, 3:
        table.write("upsert", rows(range(0, 30, 3), edition=edition))
    table.write("upsert", rows(range(0, 30, 3), edition=4), **COMPACT | ARCHIVE)
    lake.check(live(table.rows()))
    lake.ask("drop", "--column", "")
    assert not list(Path(lake.store).rglob("*.parquet"))


def test_refreshing_beside_a_writer_that_cleans_and_archives(spark, lake):
    table = Table(spark, lake.table, 9, **PARTITIONED, **CLEAN | ARCHIVE)
    truth, answers = {}, []

    def write(edition):
        table.write("upsert", frame(spark, "VECTOR(24)", range(0, 150, max(edition, 1)), edition=edition))
        truth[table.instant()] = live(table.rows())

    write(0)
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(lambda: [write(edition) for edition in (3, 2, 6, 9)])
        while not writer.done():
            lake.index()
            answers.append(lake.search(QUERIES, k=ALL))
            wait([writer], timeout=0.3)
        writer.result()
    instants = [next(instant for instant in truth if f'snapshot "{instant}"' in answer.notes) for answer in answers]
    assert len(set(instants)) > 1
    for instant, answer in zip(instants, answers, strict=True):
        assert_right(answer.hits, truth[instant], QUERIES, ALL, recall=1)


def test_file_groups_of_logs_alone_behind_a_write_that_never_completes(spark, lake):
    options = {"hoodie.datasource.write.table.type": "MERGE_ON_READ", "hoodie.index.type": "INMEMORY"}
    table = Table(spark, lake.table, 8, **options)
    for ids in range(100), range(100, 150):
        table.write("insert", frame(spark, "VECTOR(24, INT8)", ids))
    assert not list(table.path.glob("*.parquet"))
    table.commits()[-1].with_name(f"{int(table.instant()) - 1}.deltacommit.requested").touch()
    assert join(spark, lake, live(table.rows())) == "scan"


def test_merge_on_read_with_everything_on_s3(spark, s3, lake):
    options = {"hoodie.datasource.write.table.type": "MERGE_ON_READ", "hoodie.metadata.enable": "true"}
    options["hoodie.metadata.index.column.stats.enable"] = "false"
    table = Table(spark, lake.table, 8, **PARTITIONED, **options)
    table.write("insert", frame(spark, "VECTOR(24)", range(300)))
    table.write("upsert", frame(spark, "VECTOR(24)", range(0, 90, 3), edition=1))
    upload(s3, table.path, "merged")
    s3a = {"endpoint": s3, "endpoint.region": "us-east-1", "path.style.access": "true", "attempts.maximum": "1"}
    s3a |= {"access.key": servers.KEY, "secret.key": servers.SECRET, "buffer.dir": str(lake.folder)}
    s3a["aws.credentials.provider"] = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
    for key, value in s3a.items():
        spark.sparkContext._jsc.hadoopConfiguration().set(f"fs.s3a.{key}", value)
    properties = {"s3.endpoint": s3, "s3.access-key-id": servers.KEY, "s3.secret-access-key": servers.SECRET}
    more = {"properties": properties, "metadata_index": "emb"}
    lake.table, lake.store = f"s3a://{servers.BUCKET}/merged", f"s3a://{servers.BUCKET}/first"

    assert segivf_spark.build_index(spark, lake.table, **where_is(lake), **more)["files_read"] == 3
    assert join(spark, lake, wanted := live(table.rows()), **more) == "index"
    # Another store gets the index from the metadata table, and a copy of its own of the slice that has a log.
    lake.store = f"s3a://{servers.BUCKET}/second"
    assert join(spark, lake, wanted, **more) == "index+scan"


def test_the_examples_of_the_page(spark, story, s3, tmp_path, monkeypatch):
    stage = story("v9")["insert"]
    upload(s3, stage.copy, "docs")
    env = {"AWS_ENDPOINT_URL": s3, "AWS_ACCESS_KEY_ID": servers.KEY, "AWS_SECRET_ACCESS_KEY": servers.SECRET}
    env["XDG_CACHE_HOME"] = str(tmp_path)
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    assert_right(pages.run_python(pages.HUDI["spark"], spark, QUERIES, env), stage.live(), QUERIES, 10)
    np.save(tmp_path / "queries.npy", vectors([1]))
    done = pages.run_shell(pages.HUDI["commands"], tmp_path, Path(binary.find()).parent)
    assert "is up to date" in done.stdout and " by index:" in done.stderr
    assert re.search(r"^0\s+1\s+1\s", done.stdout, re.MULTILINE), "row 1 is in English, and nearest to itself"
