"""Builds a peer's indexes, or serves searches of them to `segbench compare`.

build  saves each index under INDEXES/PEER, with its time and size. An index that is already there is kept.
serve  prints one line of JSON that lists the builds and settings, and then answers each line of its input,
       {"setting", "effort", "queries", "rows"}, with {"seconds", "rows"}.
"""

import argparse
import json
import os
import shutil
import sys
import time
from pathlib import Path

from engines import LanceDB, Qdrant, USearch
from libraries import Faiss, Hnswlib, RaBitQ, Scann, SymphonyQG
from lucene import Lucene
from peer import Peer
from reference import Yardstick
from vectors import Dataset

PEERS: dict[str, type[Peer]] = {
    "yardstick": Yardstick,
    "symphonyqg": SymphonyQG,
    "rabitq": RaBitQ,
    "faiss": Faiss,
    "scann": Scann,
    "hnswlib": Hnswlib,
    "lucene": Lucene,
    "usearch": USearch,
    "qdrant": Qdrant,
    "lancedb": LanceDB,
}


def clocks() -> tuple[float, float, float]:
    """Reads wall seconds, the CPU seconds of this process and its children, and those of the whole machine."""
    user, nice, system, _idle, _wait, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    busy = (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK")
    return time.perf_counter(), sum(os.times()[:4]), busy


def current(peer: Peer, record: Path) -> bool:
    """Tells whether a saved index was built by this version of the peer, from this data."""
    return (
        record.exists()
        and record.stat().st_mtime >= (peer.data.folder / "base.fbin").stat().st_mtime
        and json.loads(record.read_text())["version"] == peer.version()
    )


def stored_bytes(path: Path) -> int:
    """Leaves out the holes of a file that was made longer than what it holds."""
    info = path.stat()
    return min(info.st_size, info.st_blocks * 512)


def build(peer: Peer, home: Path) -> None:
    for variant in peer.variants():
        out, record = home / variant, home / f"{variant}.json"
        if current(peer, record):
            continue
        for stale in (record, home / "sweeps.json"):
            stale.unlink(missing_ok=True)
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        base = peer.data.vectors("base")
        before = clocks()
        peer.build(variant, base, out)
        wall, own, busy = (end - start for start, end in zip(before, clocks(), strict=True))
        figures = {
            "variant": variant,
            "version": peer.version(),
            "seconds": wall,
            "cpu_seconds": own,
            "other_cpu_seconds": max(busy - own, 0),
            "bytes": sum(stored_bytes(path) for path in out.rglob("*") if path.is_file()),
        }
        record.write_text(json.dumps(figures))
        print(f"{peer.data.folder.name}: built {peer.title}, {variant}, in {wall:.0f} s", file=sys.stderr)


def serve(peer: Peer, home: Path, avx2: bool) -> None:
    # Libraries print to standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    held = avx2 and peer.hold_to_avx2()
    variants = [variant for variant in peer.variants() if current(peer, home / f"{variant}.json")]
    settings = [(variant, setting) for variant in variants for setting in peer.load(variant, home / variant)]
    settings += [("", setting) for setting in peer.exact()]
    hello = {
        "name": peer.title,
        "version": peer.version(),
        "held": held,
        "queries": peer.most_queries,
        "call_seconds": peer.call_seconds() if variants else 0,
        "builds": [json.loads((home / f"{variant}.json").read_text()) for variant in variants],
        "settings": [vars(s) | {"name": f"{variant}, {s.name}".strip(", "), "run": None} for variant, s in settings],
    }
    print(json.dumps(hello), file=replies, flush=True)
    for line in sys.stdin:
        ask = json.loads(line)
        seconds, found = settings[ask["setting"]][1].run(ask["effort"], ask["queries"])
        rows = found.astype("i4").tolist() if ask["rows"] else None
        print(json.dumps({"seconds": seconds, "rows": rows}), file=replies, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("build", "serve"))
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("indexes", type=Path)
    parser.add_argument("--avx2", action="store_true", help="search without AVX-512")
    args = parser.parse_args()
    # Read when a library loads. A waiting thread that spins would count as work in a build's CPU seconds.
    os.environ["OMP_WAIT_POLICY"] = "passive"
    peer, home = PEERS[args.peer](Dataset(args.folder)), args.indexes.resolve() / args.peer
    if args.action == "build":
        build(peer, home)
    else:
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
        serve(peer, home, args.avx2)


if __name__ == "__main__":
    main()
