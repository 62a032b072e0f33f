"""The yardstick: a bare C version of segivf's design, kept outside this project.

YARDSTICK in the environment is the path of its Python module.
"""

import ctypes
import importlib
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from peer import Peer, Setting
from vectors import Array, Dataset


class Yardstick(Peer):
    title = "C yardstick"

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        if data.metric == "dot":
            raise ValueError("the yardstick covers cosine and l2")
        path = Path(os.environ["YARDSTICK"])
        sys.path.append(str(path.parent))
        self.module = importlib.import_module(path.stem)

    def version(self) -> str:
        return ""

    def variants(self) -> list[str]:
        return ["plain"]

    def hold_to_avx2(self) -> bool:
        return False  # it is compiled for this CPU

    def build(self, variant: str, base: Array, out: Path) -> None:
        index, queries = self.module.build(base, self.queries, self.data.metric)
        np.savez(out / "index.npz", *index.arrays, sizes=[index.size0, index.size1, index.size2], queries=queries)

    def load(self, variant: str, out: Path) -> list[Setting]:
        kernel, saved = self.module.kernel(), np.load(out / "index.npz")
        arrays = [self.module.aligned(saved[name]) for name in (f"arr_{i}" for i in range(len(saved.files) - 2))]
        index = self.module.Index(*saved["sizes"].tolist(), *(array.ctypes.data for array in arrays))
        index.arrays = arrays
        # Its queries are saved centred and rotated: the yardstick leaves that step out of its time.
        queries = self.module.aligned(saved["queries"])

        def run(k: int, shortlist: int, probes: int, count: int) -> tuple[float, Array]:
            found = np.empty((count, k), np.int32)
            start = time.perf_counter()
            kernel.search(ctypes.byref(index), queries.ctypes, count, k, probes, shortlist, found.ctypes)
            return time.perf_counter() - start, found

        return [
            Setting(f"shortlist {shortlist}", k, "probes", 1, index.size2, partial(run, k, shortlist))
            for k, shortlists in self.module.SHORTLISTS.items()
            for shortlist in shortlists
        ]
