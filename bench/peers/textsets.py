"""Reads and writes folders of texts (corpus.jsonl, queries.jsonl) and of sparse vectors (base.csr, queries.csr)."""

import gzip
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
from vectors import Array

# Each vector's terms and weights.
SparseRows = list[tuple[Array, Array]]


def read_texts(folder: Path, name: str) -> list[str]:
    """Reads "corpus" or "queries", which may be compressed. A title goes before its text."""
    path = folder / f"{name}.jsonl"
    lines = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".jsonl.gz").read_bytes())
    return [f"{row.get('title', '')} {row['text']}".strip() for row in map(json.loads, lines.splitlines())]


def write_texts(path: Path, groups: dict[str, list[str]]) -> None:
    rows = ({"text": text} | ({"group": group} if group else {}) for group, texts in groups.items() for text in texts)
    path.write_text("".join(json.dumps({"id": str(i)} | row) + "\n" for i, row in enumerate(rows)))


def read_sparse(path: Path) -> SparseRows:
    """Reads the format of big-ann-benchmarks: the counts of rows, columns and entries, and then three arrays."""
    with path.open("rb") as file:
        rows, _, entries = np.fromfile(file, "<i8", 3)
        ends = np.fromfile(file, "<i8", rows + 1)
        terms, weights = np.fromfile(file, "<u4", entries), np.fromfile(file, "<f4", entries)
    return [(terms[start:end], weights[start:end]) for start, end in pairwise(ends)]


def write_sparse(path: Path, vectors: SparseRows) -> None:
    terms, weights = (np.concatenate(part) for part in zip(*vectors, strict=True))
    ends = np.cumsum([0] + [len(vector[0]) for vector in vectors])
    with path.open("wb") as file:
        np.array([len(vectors), terms.max() + 1, len(terms), *ends], "<i8").tofile(file)
        terms.astype("<u4").tofile(file)
        weights.astype("<f4").tofile(file)
