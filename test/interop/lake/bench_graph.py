"""Measures the graph kind beside the default: bench_graph.py DATA FOLDER QUERYBENCH INSERTBENCH.

FOLDER keeps the table between runs.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import Lake
from pyiceberg.catalog.sql import SqlCatalog

from bench import SCHEMA, append, cost

FILES = 20
APPENDS = 3


def load_table(folder, base):
    """Returns a table of all rows, whose last snapshots each add a hundredth of them."""
    if not (folder / "written").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    catalog = SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/warehouse")
    if not (folder / "written").exists():
        catalog.create_namespace("db")
        table = catalog.create_table("db.words", SCHEMA)
        first, last = np.split(np.arange(len(base)), [len(base) - APPENDS * (len(base) // 100)])
        for ids in np.array_split(first, FILES) + np.split(last, APPENDS):
            append(table, base, ids)
        (folder / "written").touch()
    return catalog.load_table("db.words")


def go_bench(program, pattern, *flags):
    command = [program, "-test.run=^$", f"-test.bench={pattern}", "-test.benchtime=1x", *flags]
    out = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    for line in out.splitlines():
        if "ns/op" in line:
            print(" ", *line.split())


def main():
    sys.stdout.reconfigure(line_buffering=True)
    data, folder, querybench, insertbench = map(Path, sys.argv[1:])
    base = np.memmap(data / "base.fbin", "<f4", "r", 8, tuple(np.fromfile(data / "base.fbin", "<u4", 2)))
    snapshots = [s.snapshot_id for s in load_table(folder, base).snapshots()][-APPENDS - 1 :]
    lake = Lake(folder, "db.words", f"sqlite:///{folder}/catalog.db", f"{folder}/store", timeout=None)
    lake.ask("drop")
    for kind in ("shards", "graph"):
        build, *refreshes = [cost(lake.index, "--kind", kind, "--snapshot", snapshot) for snapshot in snapshots]
        print(f"{kind}: {lake.index()['bytes'] >> 20} MiB")
        for clock, whole, part in zip(("clock", "CPU"), build, np.median(refreshes, axis=0), strict=True):
            print(f"  {clock}: build {whole:.2f} s; refresh after a 1% append {part:.2f} s, {part / whole:.1%}")
        where = ["-catalog", lake.catalog, "-store", lake.store, "-data", data]
        go_bench(querybench, "Search/batch|WarmQuery|FirstQuery", *where)
        lake.ask("drop")
    go_bench(insertbench, "Insert", "-base", data / "base.fbin")


if __name__ == "__main__":
    main()
