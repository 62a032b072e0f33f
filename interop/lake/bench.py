"""Measures the figures of docs/lake.md: bench.py DATA QUERYBENCH [queries] [refresh] [spark]."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import segivf_spark
import spark_session
from harness import Lake
from pyiceberg.catalog.sql import SqlCatalog

FILES = 50
SCHEMA = pa.schema([("id", pa.int64()), ("emb", pa.list_(pa.float32()))])


def timed(call, *args, **options):
    start = time.perf_counter()
    result = call(*args, **options)
    return time.perf_counter() - start, result


def append(table, base, ids, noise=0.0):
    values = base[ids % len(base)] + np.float32(noise) * np.random.default_rng(0).standard_normal(base.shape[1], "f")
    emb = pa.FixedSizeListArray.from_arrays(values.ravel(), base.shape[1]).cast(SCHEMA.field("emb").type)
    table.refresh().append(pa.table([ids, emb], schema=SCHEMA))


def queries(lake, data, dim, querybench):
    one = lake.query_file(np.fromfile(data / "queries.fbin", "<f4", count=dim, offset=8))
    for precision in ("int8", "float32"):
        took, report = timed(lake.index, "--rebuild", "--precision", precision)
        print(f"{precision}: built in {took:.2f} s, {report['bytes'] >> 20} MiB")
        subprocess.run([querybench, lake.catalog, lake.store, data], check=True)
    for flags in ([], ["--exact"]):
        times = [timed(lake.run, "search", one, "-k", 100, "--id-column", "id", *flags)[0] for _ in range(5)]
        print(f"the whole command {flags}: {statistics.median(times):.2f} s")


def refresh(lake, table, base):
    full = statistics.median(timed(lake.index, "--rebuild")[0] for _ in range(3))
    times = []
    for i in range(3):
        append(table, base, np.arange(len(base) // 100) * 100 + len(base) + i, noise=0.01)
        took, report = timed(lake.index)
        assert report["files_read"] == 1
        times.append(took)
    took = statistics.median(times)
    print(f"full build {full:.2f} s; refresh after a 1% append {took:.2f} s, {took / full:.1%}")


def spark(lake, table, base):
    for copy in range(1, 4):
        for ids in np.array_split(np.arange(len(base)) + (copy + 1) * len(base), 10):
            append(table, base, ids, noise=0.02 * copy)
    options = {"catalog": lake.catalog, "store": lake.store, "column": "emb", "rebuild": True, "parallelism": 4}
    times = {}
    for executors in (1, 2):
        with spark_session.start(f"local-cluster[{executors},1,1024]") as session:
            # Start the executors and their Python workers.
            session.sparkContext.parallelize(range(8), 8).map(lambda _: time.sleep(1)).collect()
            times[executors], report = timed(segivf_spark.build_index, session, lake.table, **options)
        print(f"{executors} executors: {report['rows']} rows in {report['shards']} shards, {times[executors]:.1f} s")
        lake.ask("gc", "--grace", "0")
    print(f"speed-up {times[1] / times[2]:.2f}")


def main():
    sys.stdout.reconfigure(line_buffering=True)
    data, querybench, parts = Path(sys.argv[1]), sys.argv[2], sys.argv[3:] or ["queries", "refresh", "spark"]
    base = np.memmap(data / "base.fbin", "<f4", "r", 8, tuple(np.fromfile(data / "base.fbin", "<u4", 2)))
    with tempfile.TemporaryDirectory() as folder:
        catalog = SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/warehouse")
        catalog.create_namespace("db")
        table = catalog.create_table("db.words", SCHEMA)
        for ids in np.array_split(np.arange(len(base)), FILES):
            append(table, base, ids)
        size = int(table.current_snapshot().summary["total-files-size"])
        print(f"{len(base)} rows of {base.shape[1]} values in {FILES} files, {size >> 20} MiB")
        lake = Lake(Path(folder), "db.words", catalog.properties["uri"], f"{folder}/store")
        run = {
            "queries": lambda: queries(lake, data, base.shape[1], querybench),
            "refresh": lambda: refresh(lake, table, base),
            "spark": lambda: spark(lake, table, base),
        }
        for part in parts:
            print(f"== {part}, at a load average of {os.getloadavg()[0]:.1f}")
            run[part]()


if __name__ == "__main__":
    main()
