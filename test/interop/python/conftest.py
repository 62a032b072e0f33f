"""The package is the installed one. SEGIVF_LIBRARY names the program in library/, built."""

import subprocess
import sys
import textwrap
import time

import numpy as np
import psutil
import pytest
import segivf

DIM, ROWS = 24, 300


def random_vectors(rows, dim=DIM, seed=1):
    return np.random.default_rng(seed).standard_normal((rows, dim), np.float32)


def fields_of(row):
    return {"body": f"note {row} on {('cats', 'dogs', 'birds')[row % 3]}", "lang": ("en", "de")[row % 2], "n": row}


def nearest(vectors, query, k):
    """Returns the true best rows by cosine, and their scores."""
    scores = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
    best = np.argsort(-scores)[:k]
    return best.tolist(), scores[best].tolist()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def engines(pid=None):
    """Returns a process's children that are segivf."""
    return [child for child in psutil.Process(pid).children() if child.name() == "segivf"]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def python(code, **options):
    """Starts a script, whose lines are then read from stdout."""
    command = [sys.executable, "-u", "-W", "error", "-c", "import segivf\n" + textwrap.dedent(code)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def vectors():
    return random_vectors(ROWS)


@pytest.fixture
def ix(in_own_folder, vectors):
    with segivf.open("index", dim=DIM, precision="float32", text="body") as index:
        index.upsert(np.arange(ROWS), vectors, map(fields_of, range(ROWS)))
        index.commit()
        yield index
