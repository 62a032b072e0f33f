"""Runs the command, and holds its answers against an exact scan of what a table's own engine reads."""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from segivf_spark import binary

DIM = 24
SEED = 8
SCHEMA = pa.schema([("id", pa.int64()), ("lang", pa.string()), ("emb", pa.list_(pa.float32()))])
LANGS = ["de", "en", "fr"]


def vectors(ids):
    """Returns the vector of each id: the same in every run, and in 20 clusters."""
    centres = np.random.default_rng(SEED).normal(size=(20, DIM))
    rows = [centres[i % 20] + np.random.default_rng([SEED, i]).normal(size=DIM) * 0.6 for i in ids]
    return np.array(rows, dtype=np.float32)


def rows(ids, column="emb"):
    """Returns rows of SCHEMA, one in 50 with a null vector."""
    ids = list(ids)
    emb = [None if i % 50 == 49 else v for i, v in zip(ids, vectors(ids), strict=True)]
    table = pa.table([ids, [LANGS[i % 3] for i in ids], emb], schema=SCHEMA)
    return table.rename_columns(["id", "lang", column])


def exact(live, queries, metric):
    """Returns the score of every live vector for each query, in float64."""
    base, queries = np.array(list(live.values()), dtype=np.float64), queries.astype(np.float64)
    if metric == "l2":
        return np.linalg.norm(queries[:, None] - base[None], axis=2)
    scores = queries @ base.T
    if metric == "cosine":
        scores /= np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(base, axis=1))
    return scores


def assert_right(hits, live, queries, k, metric="cosine", recall=0.9):
    """Checks lists of (id, score) against live, which maps ids as text to vectors."""
    assert len(hits) == len(queries)
    sign, found = (1 if metric == "l2" else -1), 0
    for answer, scores in zip(hits, exact(live, queries, metric), strict=True):
        truth = dict(zip(live, scores, strict=True))
        ids, got = [hit[0] for hit in answer], [hit[1] for hit in answer]
        assert len(set(ids)) == len(ids) == min(k, len(live))
        assert set(ids) <= set(truth), "a dead row"
        np.testing.assert_allclose(got, [truth[i] for i in ids], rtol=1e-5, atol=1e-5)
        assert got == sorted(got, key=lambda score: sign * score)
        found += len(set(ids) & set(sorted(truth, key=lambda i: sign * truth[i])[:k]))
    assert found >= recall * len(queries) * min(k, len(live))


def live_rows(pairs):
    return {str(i): vector for i, vector in pairs if vector is not None}


@dataclass
class Answer:
    hits: list
    notes: str

    @property
    def method(self):
        return re.search(r" by ([a-z+]+):", self.notes)[1]

    @property
    def scanned(self):
        return int(re.search(r"(\d+) data files? scanned", self.notes)[1])

    @property
    def pruned(self):
        return int(re.search(r"(\d+) pruned", self.notes)[1])


@dataclass
class Lake:
    """The command, aimed at one table."""

    folder: Path
    table: str
    catalog: str
    store: str
    column: str | None = "emb"
    flags: list = field(default_factory=list)
    env: dict = field(default_factory=dict)
    timeout: float | None = 120
    # By default, the binary in the installed package.
    program: str | None = None

    def start(self, command, *args):
        line = [self.program or binary.find(), command, self.table, "--catalog", self.catalog, "--store", self.store]
        line += [] if command == "serve" else ["--json"]
        line += ["--column", self.column] if self.column else []
        line += ["--cache-dir", self.folder / "cache", *self.flags, *args]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([str(word) for word in line], env={**os.environ, **self.env}, **pipes)

    def run(self, command, *args, status=0):
        process = self.start(command, *args)
        try:
            out, notes = process.communicate(timeout=self.timeout)
        finally:
            process.kill()
        assert process.returncode == status, notes
        return out, notes

    def ask(self, command, *args):
        return json.loads(self.run(command, *args)[0])

    def index(self, *args):
        return self.ask("index", *args)

    def query_file(self, queries):
        np.save(self.folder / "queries.npy", queries)
        return self.folder / "queries.npy"

    def search(self, queries, *args, k=10):
        out, notes = self.run("search", self.query_file(queries), "-k", k, "--id-column", "id", *args)
        lines = [json.loads(line) for line in out.splitlines()]
        return Answer([[(hit["id"], hit["score"]) for hit in line["hits"]] for line in lines], notes)

    def check(self, live, *args, metric="cosine"):
        """Asks for the nearest rows, and then for all rows, which shows any that is dead or missed."""
        queries = vectors(range(10**6, 10**6 + 20))
        answer = self.search(queries, *args)
        assert_right(answer.hits, live, queries, 10, metric)
        assert_right(self.search(queries[:1], *args, k=10**9).hits, live, queries[:1], 10**9, metric, recall=1)
        return answer

    def files(self, pattern="*"):
        """Returns the index files of a local store."""
        return sorted(Path(self.store).rglob(pattern + ".puffin"))
