"""Measures the figures of docs/lake-spark.md: bench_sql.py DATA FOLDER EXACT_QUERIES. The table is kept in the folder."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import spark_session
from pyiceberg.catalog.sql import SqlCatalog

from bench import FILES, SCHEMA, append, timed

QUERIES = 10_000
K = 10
# Spark sorts every pair of a query and a row. This many queries at a time keep that in memory.
PIECE = 100
JOIN = f"""select q.n, t.id, vector_distance(q.v, t.emb) distance from parquet.`{{}}` q
    join lake.db.words t on approx_nearest_neighbors(t.emb, q.v, {K}) where q.n >= {{}} and q.n < {{}}"""


def read(path):
    return np.memmap(path, "<f4", "r", 8, tuple(np.fromfile(path, "<u4", 2)))


def write_table(folder, base, queries):
    """Also writes the queries, and their true neighbours by NumPy."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/warehouse")
    catalog.create_namespace("db")
    table = catalog.create_table("db.words", SCHEMA)
    for ids in np.array_split(np.arange(len(base)), FILES):
        append(table, base, ids)
    vectors = pa.FixedSizeListArray.from_arrays(queries.ravel(), base.shape[1]).cast(SCHEMA.field("emb").type)
    pq.write_table(pa.table({"n": np.arange(len(queries)), "v": vectors}), folder / "queries.parquet")
    unit = base / np.linalg.norm(base, axis=1, keepdims=True).clip(1e-30)
    truth = [np.argpartition(some @ unit.T, -K)[:, -K:].copy() for some in np.array_split(queries, 100)]
    np.save(folder / "truth.npy", np.concatenate(truth))


def join(spark, folder, start, end):
    """Returns the seconds from the statement's text to its rows in Python, and their recall."""
    took, rows = timed(lambda: spark.sql(JOIN.format(folder / "queries.parquet", start, end)).collect())
    truth = np.load(folder / "truth.npy").tolist()
    return took, sum(row.id in truth[row.n] for row in rows) / (K * (end - start))


def main():
    sys.stdout.reconfigure(line_buffering=True)
    data, folder, exact = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    if not (folder / "truth.npy").exists():
        base, queries = read(data / "base.fbin"), read(data / "queries.fbin")
        # The data set has too few queries, so some rows leave the table to join them.
        taken = np.random.default_rng(0).choice(len(base), QUERIES - len(queries), replace=False)
        write_table(folder, np.delete(base, taken, axis=0), np.concatenate([queries, base[taken]]))
    print(f"{QUERIES} queries, at a load average of {os.getloadavg()[0]:.1f}")
    # The tests' settings would deny Spark's exact answer the optimising compiler.
    tuned = {"spark.driver.extraJavaOptions": "-XX:+UseParallelGC", "spark.driver.memory": "3g"}
    tuned |= {"spark.sql.shuffle.partitions": "2", "spark.segivf.store": str(folder / "store")}
    with spark_session.start("local[2]", folder, tuned | {"spark.segivf.cache_dir": str(folder / "cache")}) as spark:
        spark.sql("drop index if exists near on lake.db.words")
        took, _ = timed(spark.sql, "create index near on lake.db.words using vector (emb)")
        print(f"CREATE INDEX: {took:.1f} s")
        runs = [join(spark, folder, 0, QUERIES) for _ in range(3)]
        indexed, recall = sorted(runs)[1]
        print(f"by the index: {indexed:.1f} s as a median, and {runs[0][0]:.1f} s the first time, at recall {recall:.3f}")

        spark.conf.set("spark.segivf.exact", "true")
        join(spark, folder, 0, 1)
        fixed, _ = join(spark, folder, 0, 1)
        pieces = [join(spark, folder, start, min(start + PIECE, exact)) for start in range(0, exact, PIECE)]
        took = sum(seconds for seconds, _ in pieces)
        # One statement would plan, and read the table, only once.
        whole = fixed + (took - fixed * len(pieces)) * QUERIES / exact
        print(f"by Spark: {took:.1f} s for {exact} queries, at recall {min(share for _, share in pieces):.3f}")
        print(f"that is {fixed:.1f} s for a statement, and {whole:.0f} s for all: {whole / indexed:.0f} times the index's")


if __name__ == "__main__":
    main()
