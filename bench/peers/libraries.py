"""The peers that come from PyPI. Each imports its library on use, so that one can be left out."""

import os
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

from peer import DEPTHS, Peer, Setting
from vectors import Array, Dataset


class Faiss(Peer):
    """IVF with 4-bit product codes in the FastScan layout, refined against 8-bit scalars."""

    title = "FAISS IVF-PQ FastScan"

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        # The OpenBLAS in FAISS's wheel doesn't know newer processors, and falls back on kernels five times as slow.
        flags = Path("/proc/cpuinfo").read_text().split()
        if "avx2" in flags:
            os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512bw" in flags else "Haswell"

    def version(self) -> str:
        return metadata.version("faiss-cpu")

    def variants(self) -> list[str]:
        # Residual codes need a look-up table for each cell under L2, but only one for each query under dot.
        return ["2-dims", "4-dims"] if self.l2 else ["2-dims-residual", "4-dims-residual", "2-dims"]

    def build(self, variant: str, base: Array, out: Path) -> None:
        import faiss

        codes = f"PQ{self.dim // int(variant[0])}x4fs{'r' if variant.endswith('residual') else ''}"
        metric = faiss.METRIC_L2 if self.l2 else faiss.METRIC_INNER_PRODUCT
        index = faiss.index_factory(self.dim, f"IVF{self.cells()},{codes},Refine(SQ8)", metric)
        clustering = faiss.extract_index_ivf(index).cp
        clustering.max_points_per_centroid, clustering.min_points_per_centroid = 96, 1
        index.train(base)
        index.add(base)
        faiss.write_index(index, str(out / "index"))

    def load(self, variant: str, out: Path) -> list[Setting]:
        import faiss

        faiss.omp_set_num_threads(1)
        index = faiss.read_index(str(out / "index"))
        assert isinstance(index, faiss.IndexRefine)

        def search(k: int, depth: int, queries: Array, probes: int) -> Array:
            faiss.extract_index_ivf(index).nprobe = probes
            index.k_factor = depth / k
            found: Array = index.search(queries, k)[1]
            return found

        return [
            Setting(f"refine {depth}", k, "nprobe", 1, self.cells(), self.timed(partial(search, k, depth)))
            for k, depths in DEPTHS.items()
            for depth in depths
        ]

    def exact(self) -> list[Setting]:
        import faiss

        faiss.omp_set_num_threads(1)

        @cache
        def flat() -> Any:
            index = faiss.IndexFlat(self.dim, faiss.METRIC_L2 if self.l2 else faiss.METRIC_INNER_PRODUCT)
            index.add(self.data.vectors("base"))
            return index

        def run(_effort: int, count: int) -> tuple[float, Array]:
            index = flat()
            return self.timed(lambda queries, _: index.search(queries, 10)[1])(0, count)

        return [Setting("FAISS flat", 10, "", 0, 0, run)]

    def hold_to_avx2(self) -> bool:
        os.environ["FAISS_SIMD_LEVEL"] = "AVX2"
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"
        return True


class SymphonyQG(Peer):
    """A graph that keeps 1-bit codes of each node's neighbours beside the node."""

    title = "SymphonyQG"

    def version(self) -> str:
        return metadata.version("rabitqlib")

    def variants(self) -> list[str]:
        return ["degree-32-bits-8", "degree-32-bits-32", "degree-64-bits-8"]

    def build(self, variant: str, base: Array, out: Path) -> None:
        from rabitqlib import SymqgIndex

        _, degree, _, bits = variant.split("-")
        index = SymqgIndex(self.dim, nbits=int(bits), max_degree=int(degree), metric=euclidean_or_dot(self), seed=1)
        index.add(base)
        index.save(out / "index")

    def load(self, variant: str, out: Path) -> list[Setting]:
        from rabitqlib import SymqgIndex

        index = SymqgIndex.load(out / "index")

        def search(k: int, queries: Array, ef: int) -> Array:
            found: Array = index.search(queries, k, ef, num_threads=1)[0]
            return found

        return [Setting("", k, "ef", k // 4, 4096, self.timed(partial(search, k))) for k in DEPTHS]


class RaBitQ(Peer):
    """IVF with 7-bit RaBitQ codes, of which the scan reads the first bit."""

    title = "IVF-RaBitQ"

    def version(self) -> str:
        return metadata.version("rabitqlib")

    def variants(self) -> list[str]:
        return [f"{self.cells(factor)}-cells" for factor in (2, 4)]

    def build(self, variant: str, base: Array, out: Path) -> None:
        from rabitqlib import IvfIndex

        index = IvfIndex(self.dim, int(variant.partition("-")[0]), nbits=7, metric=euclidean_or_dot(self), seed=1)
        index.cp.spherical = not self.l2
        index.add(base, fast_quantization=True)
        index.save(out / "index")

    def load(self, variant: str, out: Path) -> list[Setting]:
        from rabitqlib import IvfIndex

        index = IvfIndex.load(out / "index")

        def search(k: int, precise: bool, queries: Array, probes: int) -> Array:
            found: Array = index.search(queries, k, probes, high_accuracy=precise, num_threads=1)[0]
            return found

        return [
            Setting(name, k, "nprobe", 1, index.num_clusters, self.timed(partial(search, k, precise)))
            for k in DEPTHS
            for name, precise in (("fast tables", False), ("precise tables", True))
        ]


def euclidean_or_dot(peer: Peer) -> str:
    """Under cosine the rows have length 1, and RaBitQ's papers search those by L2."""
    return "ip" if peer.data.metric == "dot" else "l2"


class Scann(Peer):
    """A tree of cells with anisotropic 4-bit codes, reordered against 8-bit scalars."""

    title = "ScaNN"

    def version(self) -> str:
        return metadata.version("scann")

    def variants(self) -> list[str]:
        # ScaNN has SOAR for dot products alone.
        return ["2-dims", "4-dims"] if self.l2 else ["2-dims-soar", "4-dims-soar"]

    def build(self, variant: str, base: Array, out: Path) -> None:
        import scann

        builder = scann.scann_ops_pybind.builder(base, 10, "squared_l2" if self.l2 else "dot_product")
        builder.tree(
            self.cells(),
            1,
            training_sample_size=96 * self.cells(),
            min_partition_size=5,
            spherical=not self.l2,
            # A batch is routed twice as fast through float centroids as through 8-bit ones.
            quantize_centroids=False,
            soar_lambda=1.5 if variant.endswith("soar") else None,
        )
        builder.score_ah(int(variant[0]), anisotropic_quantization_threshold=float("nan") if self.l2 else 0.2)
        builder.reorder(100, quantize=True)
        builder.set_n_training_threads(os.cpu_count())
        builder.build().serialize(str(out), relative_path=True)

    def load(self, variant: str, out: Path) -> list[Setting]:
        import scann

        index = scann.scann_ops_pybind.load_searcher(str(out))

        def search(k: int, depth: int, queries: Array, leaves: int) -> Array:
            found: Array = index.search_batched(queries, k, depth, leaves)[0]
            return found

        return [
            Setting(f"reorder {depth}", k, "leaves", 1, self.cells(), self.timed(partial(search, k, depth)))
            for k, depths in DEPTHS.items()
            for depth in depths
        ]


class Hnswlib(Peer):
    """HNSW over float32, compiled for this CPU."""

    title = "hnswlib"

    def version(self) -> str:
        return metadata.version("hnswlib")

    def variants(self) -> list[str]:
        return ["m-16"]

    def build(self, variant: str, base: Array, out: Path) -> None:
        import hnswlib

        index = hnswlib.Index("l2" if self.l2 else "ip", self.dim)
        index.init_index(self.rows, M=16, ef_construction=200)
        index.add_items(base)
        index.save_index(str(out / "index"))

    def load(self, variant: str, out: Path) -> list[Setting]:
        import hnswlib

        index = hnswlib.Index("l2" if self.l2 else "ip", self.dim)
        index.load_index(str(out / "index"))

        def search(k: int, queries: Array, ef: int) -> Array:
            index.set_ef(ef)
            found: Array = index.knn_query(queries, k, num_threads=1)[0]
            return found

        return [Setting("", k, "ef", k, 4096, self.timed(partial(search, k))) for k in DEPTHS]

    def hold_to_avx2(self) -> bool:
        return False  # it is compiled for this CPU
