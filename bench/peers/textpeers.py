"""Builds a peer's index of a folder of texts or sparse vectors, and serves searches of it to segbench.

It prints one line of JSON about the build. It then answers each line of its input, {"mode", "from", "to"}, with
{"seconds", "call_seconds", "rows"} for that range of the queries. Call_seconds is what as many calls take that have
next to nothing to search, which is Python's share of the seconds at most.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from engines import use_one_core
from textsets import read_sparse, read_texts
from vectors import read

K = 10
ABSENT = "zzzzabsent"

Reply = dict[str, Any]


def size(folder: Path, *suffixes: str) -> int:
    """Adds up the files with some suffixes, or all. A file that is mostly holes counts as what it takes."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file() and (not suffixes or path.suffix in suffixes))
    return sum(min(file.st_size, 512 * file.st_blocks) for file in files)


def timed(search: Callable[[Any], Any], queries: Sequence[Any], idle: Any, rows: Callable[[Any], list[int]]) -> Reply:
    start = time.perf_counter()
    found = [search(query) for query in queries]
    middle = time.perf_counter()
    for _ in queries:
        search(idle)
    return {"seconds": middle - start, "call_seconds": time.perf_counter() - middle, "rows": [rows(f) for f in found]}


class TextPeer(ABC):
    build: Reply

    @abstractmethod
    def __init__(self, folder: Path, out: Path) -> None:
        """Builds an index in out, and describes it in build."""

    @abstractmethod
    def search(self, mode: str, chosen: slice) -> Reply: ...


class Tantivy(TextPeer):
    def __init__(self, folder: Path, out: Path) -> None:
        import tantivy

        self.schema = tantivy.SchemaBuilder().add_text_field("text", stored=True).build()
        self.queries = read_texts(folder, "queries")
        documents = [tantivy.Document(text=text) for text in read_texts(folder, "corpus")]
        index = tantivy.Index(self.schema, str(out))
        wall, cpu, own = time.perf_counter(), time.process_time(), time.thread_time()
        writer = index.writer(1 << 30, 1)
        for document in documents:
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        self.build = {
            "name": "Tantivy",
            "version": version("tantivy"),
            "seconds": time.perf_counter() - wall,
            # This thread only hands documents from Python to Tantivy's.
            "cpu_seconds": time.process_time() - cpu - (time.thread_time() - own),
            "bytes": size(out),
            "postings_bytes": size(out, ".term", ".idx", ".pos", ".fieldnorm"),
        }
        index.reload()
        self.searcher = index.searcher()
        assert self.searcher.num_segments == 1

    def query(self, mode: str, text: str) -> Any:
        from tantivy import Occur, Query

        words: list[Any] = text.split()
        if mode == "phrase" and len(words) > 1:
            return Query.phrase_query(self.schema, "text", words)
        occur = Occur.Should if mode == "any" else Occur.Must
        return Query.boolean_query([(occur, Query.term_query(self.schema, "text", word, "freq")) for word in words])

    def search(self, mode: str, chosen: slice) -> Reply:
        from tantivy import Query

        return timed(
            lambda query: self.searcher.search(query, K, False),
            [self.query(mode, text) for text in self.queries[chosen]],
            Query.empty_query(),
            lambda found: [address.doc for _, address in found.hits],
        )


class Lucene(TextPeer):
    """Runs and keeps its own time in LuceneText.java. The environment is as for lucene.py."""

    def __init__(self, folder: Path, out: Path) -> None:
        for name in ("corpus", "queries"):
            (out / name).write_text("".join(" ".join(text.split()) + "\n" for text in read_texts(folder, name)))
        command = [
            str(Path(os.environ["JAVA_HOME"]) / "bin" / "java"),
            *("--add-modules=jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED", "-XX:+UseParallelGC"),
            *("-Xmx1g", "-cp", os.environ["LUCENE_JAR"], str(Path(__file__).with_name("LuceneText.java")), str(out)),
        ]
        # The process ends when this one does, and its input closes.
        self.java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.build = self.reply() | {
            "name": "Lucene",
            "bytes": size(out / "index"),
            "postings_bytes": size(out / "index", ".tim", ".tip", ".tmd", ".doc", ".pos", ".psm", ".nvd", ".nvm"),
        }

    def reply(self) -> Reply:
        assert self.java.stdout
        line = self.java.stdout.readline()
        if not line:
            raise RuntimeError(f"Lucene ended with status {self.java.wait()}")
        return dict(json.loads(line))

    def search(self, mode: str, chosen: slice) -> Reply:
        print(mode, chosen.start, chosen.stop, file=self.java.stdin, flush=True)
        return self.reply()


class Qdrant(TextPeer):
    """One optimised segment, with its sparse index in memory."""

    def __init__(self, folder: Path, out: Path) -> None:
        import qdrant_edge as q

        def vectors(name: str) -> list[Any]:
            return [q.SparseVector(terms.tolist(), weights.tolist()) for terms, weights in read_sparse(folder / name)]

        def request(vector: Any) -> Any:
            return q.SearchRequest(q.Query.Nearest(vector, "sparse"), K, with_vector=False, with_payload=False)

        points = [q.Point(row, {"sparse": vector}) for row, vector in enumerate(vectors("base.csr"))]
        self.requests, self.idle = [request(v) for v in vectors("queries.csr")], request(q.SparseVector([], []))
        modifier = q.Modifier.Idf if (folder / "idf").exists() else None
        config = q.EdgeConfig(
            sparse_vectors={"sparse": q.EdgeSparseVectorParams(on_disk=False, modifier=modifier)},
            optimizers=q.EdgeOptimizersConfig(default_segment_number=1, indexing_threshold=1),
            max_search_threads=1,
        )
        wall, cpu = time.perf_counter(), time.process_time()
        self.shard = q.EdgeShard.create(str(out), config)
        for start in range(0, len(points), 1000):
            self.shard.update(q.UpdateOperation.upsert_points(points[start : start + 1000]))
        self.shard.optimize()
        self.shard.flush()
        self.build = {
            "name": "Qdrant Edge",
            "version": version("qdrant-edge-py"),
            "seconds": time.perf_counter() - wall,
            "cpu_seconds": time.process_time() - cpu,
            "bytes": size(out),
        }

    def search(self, mode: str, chosen: slice) -> Reply:
        return timed(self.shard.search, self.requests[chosen], self.idle, lambda found: [hit.id for hit in found])


class LanceDB(TextPeer):
    """Its own full-text index and IVF_SQ, fused by its default, RRF."""

    def __init__(self, folder: Path, out: Path) -> None:
        os.environ["LANCE_IO_CORE_RESERVATION"], os.environ["LANCE_LOG"] = "0", "error"
        use_one_core()
        import lancedb
        import pyarrow as pa
        from lancedb.index import FTS, IvfSq

        base, texts = read(folder / "base.fbin"), read_texts(folder, "corpus")
        vectors = pa.FixedSizeListArray.from_arrays(pa.array(np.ravel(base)), base.shape[1])
        rows = pa.table({"text": texts, "vector": vectors})
        self.queries = list(zip(read_texts(folder, "queries"), np.array(read(folder / "queries.fbin")), strict=True))
        database = lancedb.connect(out)
        wall, cpu = time.perf_counter(), time.process_time()
        self.table = database.create_table("rows", rows)
        self.table.create_index("vector", config=IvfSq("cosine"))
        self.table.create_index("text", config=FTS())
        self.build = {
            "name": "LanceDB",
            "version": version("lancedb"),
            "seconds": time.perf_counter() - wall,
            "cpu_seconds": time.process_time() - cpu,
            "bytes": size(out),
        }
        for index in self.table.list_indices():
            self.table.prewarm_index(index.name)
        # A hybrid query goes through much Python, which a table of one row measures.
        self.tiny = database.create_table("tiny", rows.slice(0, 1))
        self.tiny.create_index("text", config=FTS())

    def search(self, mode: str, chosen: slice) -> Reply:
        def search(ask: tuple[Any, str, Any]) -> Any:
            table, text, vector = ask
            if mode == "hybrid":
                query = table.search(query_type="hybrid").vector(vector).text(text).distance_type("cosine")
            elif mode == "dense":
                query = table.search(vector).distance_type("cosine")
            else:
                query = table.search(text, query_type="fts")
            # The table is one fragment, so a row's id is its number, and no column need be read.
            return query.select([]).with_row_id(True).limit(K).to_arrow()

        asks = [(self.table, *query) for query in self.queries[chosen]]
        return timed(search, asks, (self.tiny, ABSENT, self.queries[0][1]), lambda found: found["_rowid"].to_pylist())


PEERS: dict[str, type[TextPeer]] = {"tantivy": Tantivy, "lucene": Lucene, "qdrant": Qdrant, "lancedb": LanceDB}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    # Libraries print to standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory() as out:
        peer = PEERS[args.peer](args.folder, Path(out))
        print(json.dumps(peer.build), file=replies, flush=True)
        for ask in map(json.loads, sys.stdin):
            print(json.dumps(peer.search(ask["mode"], slice(ask["from"], ask["to"]))), file=replies, flush=True)
        del peer  # before its files go


if __name__ == "__main__":
    main()
