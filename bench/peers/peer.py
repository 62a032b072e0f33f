"""What the comparison needs from a peer library."""

import ctypes
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from vectors import Array, Dataset, read

# Given an effort and a number of queries, returns the seconds that the library took and the rows that it found.
Run = Callable[[int, int], tuple[float, Array]]

# Rerank depths to try for each k.
DEPTHS = {10: (20, 40, 80, 160), 100: (150, 250, 400, 800)}

# Filters, as bench/peerfilters.go has them too. Each row has a tag, and each query keeps its own range of tags.
TAGS = 10_000
PERCENTS = (1, 10, 50)
FILTERED_K = 10


def tags(rows: int) -> Array:
    return np.arange(rows) * 7919 % TAGS


def window(query: Any, percent: int) -> tuple[Any, Any]:
    """Returns the first tag that a query keeps, and the one after its last. Query may be an array."""
    width = TAGS * percent // 100
    low = query * 613 % (TAGS - width + 1)
    return low, low + width


@dataclass(frozen=True)
class Setting:
    """One way to search an index, with one knob left free that buys recall with time."""

    name: str
    k: int
    knob: str
    least: int
    most: int
    run: Run
    percent: int = 100  # of the rows, that each query's filter keeps


class Peer(ABC):
    title: str
    most_queries = 0  # if it is too slow to be given them all

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.l2 = data.metric == "l2"
        self.rows, self.dim = read(data.folder / "base.fbin").shape
        self.queries = data.vectors("queries")

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def variants(self) -> list[str]:
        """Names the indexes to build. The comparison takes the fastest for each k and recall."""

    @abstractmethod
    def build(self, variant: str, base: Array, out: Path) -> None:
        """Builds on every core and saves the index in the folder out."""

    @abstractmethod
    def load(self, variant: str, out: Path) -> list[Setting]:
        """Opens a saved index for search on one thread."""

    def exact(self) -> list[Setting]:
        """Returns the ways to score every row. They have no knob."""
        return []

    def call_seconds(self) -> float:
        """Measures a search of one row, if each query needs a call of its own from Python."""
        return 0

    def hold_to_avx2(self) -> bool:
        """Keeps the library, which is not yet imported, from using AVX-512. It tells whether it could."""
        with tempfile.TemporaryDirectory() as folder:
            built = Path(folder) / "avx2.so"
            subprocess.run(["cc", "-shared", "-fPIC", "-o", built, Path(__file__).with_name("avx2.c")], check=True)
            return bool(ctypes.CDLL(str(built)).hide_avx512())

    def cells(self, factor: int = 4) -> int:
        return int(factor * self.rows**0.5)

    def timed(self, search: Callable[[Array, int], Array]) -> Run:
        """Times one call for all the queries, so that Python's cost per call is spread over them."""

        def run(effort: int, count: int) -> tuple[float, Array]:
            start = time.perf_counter()
            found = search(self.queries[:count], effort)
            return time.perf_counter() - start, found

        return run
