"""The peers that are whole engines. They store each row's tag, and also search within a range of tags.

None of them reports its use over the network, so there is no telemetry to turn off.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from peer import DEPTHS, FILTERED_K, PERCENTS, Peer, Setting, tags, window
from vectors import Array, Dataset

# Each k, with the share of the rows that a filter keeps.
SEARCHES = [(k, 100) for k in DEPTHS] + [(FILTERED_K, percent) for percent in PERCENTS]


def padded(found: list[list[int]], k: int) -> Array:
    return np.array([rows + [-1] * (k - len(rows)) for rows in found])


def use_one_core() -> None:
    """Puts on one core the pools of threads that an engine starts from now on."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def least_seconds(call: Callable[[], object]) -> float:
    """Times a call that does next to nothing."""
    times = []
    for _ in range(50):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


class USearch(Peer):
    """HNSW over 16-bit floats or 8-bit integers. It has no filters in Python, so it fetches more and sifts them."""

    title = "USearch"

    def version(self) -> str:
        return metadata.version("usearch")

    def variants(self) -> list[str]:
        # Its integers are for vectors of length 1.
        return ["f16", "i8"] if self.data.metric == "cosine" else ["f16"]

    def build(self, variant: str, base: Array, out: Path) -> None:
        from usearch.index import Index

        metric = {"l2": "l2sq", "cosine": "cos", "dot": "ip"}[self.data.metric]
        index = Index(ndim=self.dim, metric=metric, dtype=variant, connectivity=16, expansion_add=128)
        index.add(np.arange(self.rows), base)
        index.save(out / "index")

    def load(self, variant: str, out: Path) -> list[Setting]:
        from usearch.index import Index

        index, tag = Index.restore(out / "index"), tags(self.rows)

        def search(k: int, queries: Array, ef: int) -> Array:
            index.expansion_search = ef
            return np.asarray(index.search(queries, k, threads=1).keys)

        def sift(k: int, percent: int, queries: Array, ef: int) -> Array:
            found = np.minimum(search(ef, queries, ef), self.rows - 1).astype(np.int64)
            low, high = window(np.arange(len(queries))[:, None], percent)
            matches = (tag[found] >= low) & (tag[found] < high)
            first = np.argsort(~matches, axis=1, kind="stable")[:, :k]
            return np.take_along_axis(np.where(matches, found, -1), first, axis=1)

        k, most = FILTERED_K, min(16384, self.rows)
        sifted = [
            Setting("sifted", k, "ef", k * 100 // percent, most, self.timed(partial(sift, k, percent)), percent)
            for percent in PERCENTS
        ]
        return [Setting("", k, "ef", k, 4096, self.timed(partial(search, k))) for k in DEPTHS] + sifted


class Qdrant(Peer):
    """Qdrant's engine, in process: one segment of HNSW over 8-bit scalars, with links for the tag's ranges."""

    title = "Qdrant Edge"

    def version(self) -> str:
        return metadata.version("qdrant-edge-py")

    def variants(self) -> list[str]:
        return ["m-16"]

    def column(self) -> Any:
        import qdrant_edge as q

        return q.EdgeVectorParams(self.dim, q.Distance.Euclid if self.l2 else q.Distance.Dot, memory=q.Memory.Cached)

    def build(self, variant: str, base: Array, out: Path) -> None:
        import qdrant_edge as q

        config = q.EdgeConfig(
            vectors=self.column(),
            # Qdrant's defaults. Under the threshold, in kilobytes, it scores every match.
            hnsw_config=q.HnswIndexConfig(m=16, ef_construct=100, full_scan_threshold=10_000),
            quantization_config=q.ScalarQuantizationConfig(q.ScalarType.Int8, memory=q.Memory.Pinned),
            optimizers=q.EdgeOptimizersConfig(
                default_segment_number=1, max_segment_size=10**8, indexing_threshold=1000
            ),
            wal_enabled=False,
        )
        shard = q.EdgeShard.create(str(out), config)
        shard.update(q.UpdateOperation.create_field_index("tag", q.IntegerIndexParams(lookup=False, range=True)))
        tag = tags(len(base)).tolist()
        for batch in np.array_split(np.arange(len(base)), len(base) // 1000 + 1):
            points = [q.Point(row, base[row].tolist(), {"tag": tag[row]}) for row in batch.tolist()]
            shard.update(q.UpdateOperation.upsert_points(points))
        shard.optimize()
        shard.flush()
        shard.close()

    def load(self, variant: str, out: Path) -> list[Setting]:
        import qdrant_edge as q

        use_one_core()
        shard = q.EdgeShard.load(str(out), q.EdgeConfig(vectors=self.column(), max_search_threads=1))
        vectors = [q.Query.Nearest(vector) for vector in self.queries.tolist()]

        def among(query: int, percent: int) -> Any:
            low, high = window(query, percent)
            within = q.FieldCondition("tag", range=q.RangeFloat(gte=low, lt=high))
            return q.Filter(must=[within]) if percent < 100 else None

        def run(k: int, percent: int, options: dict[str, Any], ef: int, count: int) -> tuple[float, Array]:
            params = q.SearchParams(hnsw_ef=ef, **options)
            batch = q.QueryBatchRequest(
                [q.QueryRequest(k, query=vectors[at], filter=among(at, percent), params=params) for at in range(count)]
            )
            start = time.perf_counter()
            found = shard.query_batch(batch)
            return time.perf_counter() - start, padded([[hit.id for hit in hits] for hits in found], k)

        rescored = {"quantization": q.QuantizationSearchParams(rescore=True, oversampling=1.5)}
        ways = {"not rescored": {"quantization": q.QuantizationSearchParams(rescore=False)}, "rescored": rescored}
        filtered_ways = ways | {"rescored, ACORN": rescored | {"acorn": q.AcornSearchParams(enable=True)}}
        return [
            Setting(name, k, "ef", k, 4096, partial(run, k, percent, options), percent)
            for k, percent in SEARCHES
            for name, options in (ways if percent == 100 else filtered_ways).items()
        ]


class LanceDB(Peer):
    """A table with a vector index and a B-tree on the tag, both held in its cache. Filters apply before the search."""

    title = "LanceDB"
    most_queries = 200

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.distance = "l2" if self.l2 else "dot"
        # Without this it keeps two cores free for I/O, and builds on one.
        os.environ["LANCE_IO_CORE_RESERVATION"] = "0"
        os.environ["LANCE_LOG"] = "error"

    def version(self) -> str:
        return metadata.version("lancedb")

    def variants(self) -> list[str]:
        return ["ivf-rq", "hnsw-sq"]

    def table(self, base: Array, out: Path) -> Any:
        import lancedb
        import pyarrow

        vectors = pyarrow.FixedSizeListArray.from_arrays(base.ravel(), self.dim)
        return lancedb.connect(out).create_table("rows", pyarrow.table({"vector": vectors, "tag": tags(len(base))}))

    def build(self, variant: str, base: Array, out: Path) -> None:
        from lancedb.index import BTree, HnswSq, IvfRq

        table = self.table(base, out)
        table.create_index("tag", config=BTree())
        if variant == "ivf-rq":
            # Seven bits reach the recall with no refining, which reads the table and costs more than the search.
            table.create_index("vector", config=IvfRq(self.distance, self.cells(1) // 2, num_bits=7, sample_rate=96))
        else:
            table.create_index("vector", config=HnswSq(self.distance, num_partitions=1, m=16, ef_construction=128))

    def query(self, table: Any, at: int, k: int) -> Any:
        # The table is one fragment, so a row's id is its number, and no column need be read.
        query = table.search(self.queries[at]).distance_type(self.distance).limit(k)
        return query.select(["_distance"]).with_row_id(True)

    def load(self, variant: str, out: Path) -> list[Setting]:
        use_one_core()
        import lancedb

        table = lancedb.connect(out).open_table("rows")
        for index in table.list_indices():
            table.prewarm_index(index.name)
        cells = variant == "ivf-rq"

        def run(k: int, percent: int, effort: int, count: int) -> tuple[float, Array]:
            queries = []
            for at in range(count):
                query = self.query(table, at, k)
                query = query.nprobes(effort) if cells else query.ef(effort)
                if percent < 100:
                    query = query.where("tag >= {} AND tag < {}".format(*window(at, percent)), prefilter=True)
                queries.append(query)
            start = time.perf_counter()
            found = [query.to_arrow() for query in queries]
            return time.perf_counter() - start, padded([hits["_rowid"].to_pylist() for hits in found], k)

        knob, most = ("nprobes", self.cells(1) // 2) if cells else ("ef", 4096)
        return [
            Setting("", k, knob, 2 if cells else k, most, partial(run, k, percent), percent) for k, percent in SEARCHES
        ]

    def call_seconds(self) -> float:
        with tempfile.TemporaryDirectory() as folder:
            query = self.query(self.table(self.queries[:1], Path(folder)), 0, 1)
            return least_seconds(query.to_arrow)
