"""Lucene, which runs and keeps its own time in LucenePeer.java.

The environment names the Java 21 or newer to use in JAVA_HOME, and lucene-core's jar in LUCENE_JAR.
"""

import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
from peer import DEPTHS, Peer, Setting
from vectors import Array


class Lucene(Peer):
    title = "Lucene HNSW 7-bit"
    options: tuple[str, ...] = ()

    def version(self) -> str:
        return Path(os.environ["LUCENE_JAR"]).stem.removeprefix("lucene-core-")

    def variants(self) -> list[str]:
        return ["m-16"]

    def hold_to_avx2(self) -> bool:
        self.options = ("-XX:UseAVX=2",)
        return True

    def java(self, action: str, out: Path) -> list[str]:
        return [
            str(Path(os.environ["JAVA_HOME"]) / "bin" / "java"),
            *("--add-modules=jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED", "-XX:+UseParallelGC"),
            *self.options,
            *("-cp", os.environ["LUCENE_JAR"], str(Path(__file__).with_name("LucenePeer.java"))),
            *(action, str(self.data.folder), self.data.metric, str(out)),
        ]

    def build(self, variant: str, base: Array, out: Path) -> None:
        subprocess.run(self.java("build", out), check=True)

    def load(self, variant: str, out: Path) -> list[Setting]:
        # The process ends when this one does, and its input closes.
        java = subprocess.Popen(self.java("search", out), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

        def run(k: int, depth: int, ef: int, count: int) -> tuple[float, Array]:
            assert java.stdin and java.stdout
            print(k, depth, ef, count, file=java.stdin, flush=True)
            reply = java.stdout.readline().split()
            if not reply:
                raise RuntimeError(f"Lucene ended with status {java.wait()}")
            return float(reply[0]), np.array(reply[1:], np.int64).reshape(-1, k)

        return [
            Setting(f"rescore {depth}" if depth else "not rescored", k, "ef", k, 4096, partial(run, k, depth))
            for k in DEPTHS
            for depth in (0, k * 3 // 2)
        ]
