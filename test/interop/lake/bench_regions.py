"""Measures the figures of docs/lake-regions.md: bench_regions.py DATA FOLDER [ROWS].

FOLDER keeps the table and its index for the next run. With ROWS=0 the table has DATA's own rows.
REGIONS_PARTS chooses among command, visits and cold.
"""

import json
import os
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import servers
from harness import Lake
from pyiceberg.catalog.sql import SqlCatalog

SHARDS = FILES = 64
QUERIES = 500
SCHEMA = pa.schema([("id", pa.int64()), ("title", pa.string()), ("emb", pa.list_(pa.float32()))])
# A row's second word is the nearest of DRAWN others, which are drawn again for each BLOCK rows.
DRAWN, BLOCK = 1024, 2048


def vectors(path):
    return np.fromfile(path, "<f4", offset=8).reshape(np.fromfile(path, "<u4", 2))


def pairs(words, count, random):
    """Returns rows that are each the sum of a random word and a related one, both of unit length."""
    first, rows = random.integers(len(words), size=count), []
    for block in np.array_split(first, -(-count // BLOCK)):
        drawn = random.integers(len(words), size=DRAWN)
        similarities = words[block] @ words[drawn].T
        similarities[block[:, None] == drawn] = -1
        rows.append(words[block] + words[drawn[similarities.argmax(axis=1)]])
    return np.concatenate(rows)


def write(folder, data, rows):
    base = vectors(data / "base.fbin")
    catalog = SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/warehouse")
    catalog.create_namespace("db")
    table, random = catalog.create_table("db.rows", SCHEMA), np.random.default_rng(0)
    if rows:
        base /= np.maximum(np.linalg.norm(base, axis=1, keepdims=True), 1e-30)
    order = random.permutation(len(base))
    for ids in np.array_split(np.arange(rows or len(base)), FILES):
        values = pairs(base, len(ids), random) if rows else base[order[ids]]
        emb = pa.FixedSizeListArray.from_arrays(values.ravel(), base.shape[1]).cast(SCHEMA.field("emb").type)
        title = pc.binary_join_element_wise("The title of row", pa.array(ids).cast(pa.string()), " ")
        table.append(pa.table([ids, title, emb], schema=SCHEMA))


def prepare(folder, data, rows, lake):
    """Writes and indexes the table, unless that has been done, and returns the index's report."""
    if not (folder / "written").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with ProcessPoolExecutor(1) as other:  # or else its memory would count as the build's
            other.submit(write, folder, data, rows).result()
        (folder / "written").touch()
    if not (folder / "index.json").exists():
        lake.ask("drop")
        rows = rows or int(np.fromfile(data / "base.fbin", "<u4", 1)[0])
        start = time.perf_counter()
        process = lake.start("index", "--metric", (data / "metric").read_text(), "--shard-rows", -(-rows // SHARDS))
        report = json.loads(process.stdout.read() or sys.exit(process.stderr.read()))
        usage = os.wait4(process.pid, 0)[2]
        report |= {"seconds": time.perf_counter() - start, "cpu": usage.ru_utime + usage.ru_stime}
        (folder / "index.json").write_text(json.dumps(report | {"memory": usage.ru_maxrss << 10}))
    return json.loads((folder / "index.json").read_text())


def visits(lake, queries, rows):
    unfiltered, tenth = [(10, 0.95), (10, 0.9), (10, 0.99), (100, 0.95)], ["--where", f"id < {rows // 10}"]
    for flags, cases in (([], unfiltered), (tenth, [(10, 0.95)])):
        truth = lake.search(queries, "--exact", *flags, k=100).hits
        for k, wanted in cases:
            answer = lake.search(queries, "--recall", wanted, "--require-index", *flags, k=k)
            found = sum(len({*got} & {*true[:k]}) for got, true in zip(answer.hits, truth, strict=True))
            shards = re.search(r"\(([\d.]+) for a query\)", answer.notes)
            recall = found / (k * len(queries))
            print(f"k = {k}, aiming at {wanted} {flags}: recall {recall:.3f}, {shards[1] if shards else 'all'} shards")


def whole_command(lake, queries):
    def cost(query, *flags):
        """Returns the seconds that a command takes on the clock, and of the processors."""
        path, start, before = lake.query_file(query), time.perf_counter(), sum(os.times()[2:4])
        lake.run("search", path, "--columns", "id,title", *flags)
        return time.perf_counter() - start, sum(os.times()[2:4]) - before

    for query in queries[:21]:  # which caches what they read
        cost(query)
    indexed = np.median([cost(query, "--require-index") for query in queries[:21]], axis=0)
    exact = np.median([cost(query, "--exact") for query in queries[:3]], axis=0)
    for clock, fast, slow in zip(("clock", "CPU"), indexed, exact, strict=True):
        print(f"a whole command, {clock}: {fast:.3f} s, and {slow:.2f} s with --exact: {slow / fast:.0f} times")


def cold(lake, queries, size):
    with tempfile.TemporaryDirectory() as folder, servers.seaweedfs(Path(folder), volume_mb=1024) as endpoint:
        client = servers.s3_client(endpoint)
        for path in lake.files():
            with path.open("rb") as body:
                client.put_object(Bucket=servers.BUCKET, Key=str(path.relative_to(lake.store)), Body=body)
        keys = {"AWS_ACCESS_KEY_ID": servers.KEY, "AWS_SECRET_ACCESS_KEY": servers.SECRET, "AWS_REGION": "us-east-1"}
        lake.store = f"s3://{servers.BUCKET}"
        lake.env = keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
        read = []
        for query in queries[:21]:
            shutil.rmtree(lake.folder / "cache", ignore_errors=True)
            notes = lake.run("search", lake.query_file(query), "--require-index")[1]
            number, unit = re.search(r"read ([\d.]+) (\w)iB", notes).groups()
            read.append(float(number) * 1024 ** ("KMG".index(unit) + 1))
    mean, most = np.mean(read), max(read)
    print(f"one cold query from S3 reads {mean / 2**20:.1f} MiB, {mean / size:.2%}; at most {most / size:.2%}")


def main():
    sys.stdout.reconfigure(line_buffering=True)
    data, folder = Path(sys.argv[1]), Path(sys.argv[2])
    rows = int(sys.argv[3]) if sys.argv[3:] else 3_000_000
    queries = vectors(data / "queries.fbin")[:QUERIES]
    with tempfile.TemporaryDirectory() as scratch:
        lake = Lake(Path(scratch), "db.rows", f"sqlite:///{folder}/catalog.db", f"{folder}/store", timeout=None)
        r = prepare(folder, data, rows, lake)
        sizes = [path.stat().st_size >> 10 for path in lake.files("shard-*")]
        print(f"{r['rows']} rows in {r['shards']} shards of {min(sizes)} to {max(sizes)} KiB, {r['bytes'] >> 20} MiB")
        print(f"built in {r['seconds']:.0f} s, CPU {r['cpu']:.0f} s, in {r['memory'] >> 20} MiB of memory")
        parts = os.environ.get("REGIONS_PARTS", "command visits cold").split()
        if "command" in parts:
            whole_command(lake, queries)
        if "visits" in parts:
            visits(lake, queries, r["rows"])
        shutil.rmtree(lake.folder / "cache", ignore_errors=True)
        if "cold" in parts:
            cold(lake, queries, r["bytes"])


if __name__ == "__main__":
    main()
