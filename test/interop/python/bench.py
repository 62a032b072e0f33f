"""Times the Python package: bench.py LIBRARY SET INDEXES [query] [load] [peers] [start]

LIBRARY is the program in library/, SET a folder of `make data` under cosine, and INDEXES keeps what is built.
Contenders take turns, and each figure is the least of its passes, since a shared machine only ever adds time.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import segivf

os.environ |= {"ANONYMIZED_TELEMETRY": "False", "LANCE_LOG": "error", "LANCE_IO_CORE_RESERVATION": "0"}

LIBRARY, SET, INDEXES = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
K, RECALL = 10, 0.95


def read(name, dtype=np.float32):
    rows, dim = np.fromfile(SET / name, np.int32, 2)
    return np.fromfile(SET / name, dtype, offset=8).reshape(rows, dim)


BASE, QUERIES, TRUTH = read("base.fbin"), read("queries.fbin"), read("truth.ibin", np.int32)[:, :K]
IDS = np.arange(len(BASE))


def all_fields():
    return [{"tag": row % 100, "lang": "en"} for row in range(len(BASE))]


def table():
    return pa.table({"id": IDS, "vector": pa.FixedSizeListArray.from_arrays(BASE.ravel(), BASE.shape[1])})


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def least(passes, contenders):
    """Each contender returns the seconds of some calls. This gives the mean of each call's least."""
    taken = [[run() for run in contenders.values()] for _ in range(passes)]
    return {name: np.min([each[i] for each in taken], axis=0).mean() for i, name in enumerate(contenders)}


def kept(name, build):
    path = INDEXES / name
    if not (done := INDEXES / f"{name}.done").exists():
        shutil.rmtree(path, ignore_errors=True)
        INDEXES.mkdir(parents=True, exist_ok=True)
        build(path)
        done.touch()
    return path


def build_segivf(path):
    with segivf.open(path, dim=BASE.shape[1]) as ix:
        ix.upsert(IDS, BASE, all_fields())
        ix.compact()


def query():
    path = kept(f"segivf-{SET.name}", build_segivf)
    command = [LIBRARY, "time", path, SET / "queries.fbin", str(K), str(RECALL)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as go, segivf.open(path, read_only=True) as ix:

        def in_go(how):
            print(how, file=go.stdin, flush=True)
            return json.loads(go.stdout.readline())

        one = least(12, {"go": lambda: in_go("singly"), "python": lambda: [timed(ix.search, q) for q in QUERIES]})
        many = least(20, {"go": lambda: in_go("batch"), "python": lambda: [timed(ix.search_batch, QUERIES)]})
    in_go, in_python = one["go"] * 1e6, one["python"] * 1e6
    print(f"one query: Go {in_go:.0f} us, Python {in_python:.0f} us: {in_python - in_go:+.0f} us")
    in_go, in_python = many["go"] * 1e3, many["python"] * 1e3
    print(f"{len(QUERIES)} in a batch: Go {in_go:.1f} ms, Python {in_python:.1f} ms: {in_python / in_go - 1:+.0%}")


def load():
    with tempfile.TemporaryDirectory() as folder:
        file, index, fields = Path(folder, "rows.parquet"), Path(folder, "index"), all_fields()
        rows = table().append_column("tag", [IDS % 100]).append_column("lang", [["en"] * len(IDS)])
        pq.write_table(rows, file, use_dictionary=False)

        def in_go():
            shutil.rmtree(index, ignore_errors=True)
            return [float(subprocess.check_output([LIBRARY, "make", index, file]))]

        def in_python(write):
            shutil.rmtree(index, ignore_errors=True)
            with segivf.open(index, dim=BASE.shape[1], progress=False) as ix:
                return [timed(write, ix) + timed(ix.commit)]

        contenders = {
            "Go": in_go,
            "upsert of an array": lambda: in_python(lambda ix: ix.upsert(IDS, BASE, fields)),
            "add of an Arrow table": lambda: in_python(lambda ix: ix.add(rows)),
            "add of a Parquet file": lambda: in_python(lambda ix: ix.add(file)),
        }
        seconds = least(2, contenders)
    for name, taken in seconds.items():
        print(f"load of {len(BASE):,} rows, {name}: {taken:.2f} s: {taken / seconds['Go'] - 1:+.0%}")


# Each engine is a function from an effort to a search, which gives ids, and a list of efforts that grow.


def segivf_engine():
    ix = segivf.open(kept(f"segivf-{SET.name}", build_segivf), read_only=True)
    efforts = np.arange(0.5, 1, 0.01).round(2).tolist()
    return lambda recall: lambda q: [hit.id for hit in ix.search(q, k=K, recall=recall, fields=False)], efforts


EFFORTS = sorted({round(K * 1.08**step) for step in range(60)})


def lancedb_engine(variant):
    import lancedb
    from lancedb.index import HnswSq, IvfRq

    def build(path):
        cells = IvfRq("cosine", round(len(BASE) ** 0.5) // 2, num_bits=7, sample_rate=96)
        graph = HnswSq("cosine", num_partitions=1, m=16, ef_construction=128)
        rows = lancedb.connect(path).create_table("rows", table())
        rows.create_index("vector", config=cells if variant == "ivf-rq" else graph)

    rows = lancedb.connect(kept(f"lancedb-{variant}-{SET.name}", build)).open_table("rows")
    for index in rows.list_indices():
        rows.prewarm_index(index.name)

    def search(effort, q):  # The table is one fragment, so a row's id is its number, and no column need be read.
        asked = rows.search(q).distance_type("cosine").limit(K).select(["_distance"]).with_row_id(True)
        return (asked.nprobes(effort) if variant == "ivf-rq" else asked.ef(effort)).to_arrow()["_rowid"].to_pylist()

    return lambda effort: lambda q: search(effort, q), [*range(1, K)] * (variant == "ivf-rq") + EFFORTS


def chroma_engine():
    import chromadb

    def connect(path):
        return chromadb.PersistentClient(path, chromadb.Settings(anonymized_telemetry=False))

    def build(path):
        cosine = {"hnsw": {"space": "cosine"}}
        rows = connect(path).create_collection("rows", configuration=cosine, embedding_function=None)
        for start in range(0, len(BASE), 5000):
            rows.add(list(map(str, IDS[start : start + 5000])), BASE[start : start + 5000])

    path = kept(f"chroma-{SET.name}", build)

    def with_effort(effort):  # It reads the setting only when it loads the index.
        connect(path).get_collection("rows").modify(configuration={"hnsw": {"ef_search": effort}})
        connect(path).clear_system_cache()
        rows = connect(path).get_collection("rows", embedding_function=None)
        return lambda q: list(map(int, rows.query(q, n_results=K, include=["distances"])["ids"][0]))

    return with_effort, EFFORTS


def peers():
    queries, truth = QUERIES[:200], TRUTH[:200]

    def recall_of(search):
        return np.mean([len(set(search(q)) & set(true)) for q, true in zip(queries, truth, strict=True)]) / K

    def least_effort(with_effort, efforts):
        while len(efforts) > 1:
            half = (len(efforts) + 1) // 2
            efforts = efforts[:half] if recall_of(with_effort(efforts[half - 1])) >= RECALL else efforts[half:]
        return with_effort(efforts[0])

    searches = {
        "segivf": least_effort(*segivf_engine()),
        "LanceDB, IVF_RQ": least_effort(*lancedb_engine("ivf-rq")),
        "LanceDB, HNSW_SQ": least_effort(*lancedb_engine("hnsw-sq")),
        "Chroma": least_effort(*chroma_engine()),
    }
    seconds = least(5, {name: lambda s=s: [timed(s, q) for q in queries] for name, s in searches.items()})
    for name, taken in seconds.items():
        print(f"{name}: recall {recall_of(searches[name]):.3f}, {taken * 1e6:.0f} us: {taken / seconds['segivf']:.1f}x")


START = """
import sys, time, numpy
query = numpy.ones(64)
start = time.perf_counter()
import segivf
ix = segivf.open(sys.argv[1])
assert len(ix.search(query)) == 10
print(time.perf_counter() - start)
"""


def start():
    def build(path):
        random, rows, step = np.random.default_rng(1), 1_000_000, 50_000
        with segivf.open(path, dim=64) as ix:
            for first in range(0, rows, step):
                vectors = BASE[random.integers(len(BASE), size=step), :64] + random.normal(0, 0.02, (step, 64))
                ix.upsert(range(first, first + step), vectors, [{"tag": row % 100} for row in range(step)])

    command = [sys.executable, "-c", START, kept("million", build)]
    seconds = sorted(float(subprocess.check_output(command)) for _ in range(7))
    print(f"import, open and a query on a million rows: {seconds[0] * 1e3:.0f} ms; median {seconds[3] * 1e3:.0f} ms")


if __name__ == "__main__":
    for part in sys.argv[4:] or ["query", "load", "peers", "start"]:
        {"query": query, "load": load, "peers": peers, "start": start}[part]()
