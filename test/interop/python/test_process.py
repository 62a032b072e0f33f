"""The child's life, threads, forks and interruptions."""

import gc
import multiprocessing
import os
import pickle
import pty
import signal
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import segivf
from conftest import ROWS, engines, has_ended, python, random_vectors, wait_for

# Rows keep coming through a named pipe, so an add of it lasts until it is stopped.
ENDLESS = """
import itertools, os, threading
def endless(name):
    def feed():
        try:
            with open(name, "wb", 0) as pipe:
                for row in itertools.count(1000):
                    pipe.write(b'{"id": %d, "vector": [1, 2]}\\n' % row)
        except BrokenPipeError:
            pass
    os.mkfifo(name)
    threading.Thread(target=feed, daemon=True).start()
    return name
"""


def stored(path="index"):
    with segivf.open(path) as ix:
        return {row.id for row in ix.scroll()}


@pytest.mark.parametrize(
    "ending, kept",
    [
        ("ix.close()", True),
        ("pass", True),
        ("del ix; os._exit(0)", True),
        ("with ix: pass", True),
        ("with ix: sys.exit()", True),
        ("with ix: sys.exit(3)", False),
        ("with ix: 1 / 0", False),
        ("1 / 0", False),
        ("ix.rollback()", False),
        ("os._exit(0)", False),
    ],
)
def test_what_becomes_of_uncommitted_writes(ending, kept):
    start = "import os, sys; ix = segivf.open('index', dim=2); ix.upsert([1]); ix.commit(); ix.upsert([2])\n"
    with python(start + ending, stderr=subprocess.PIPE) as script:
        _, errors = script.communicate()  # The child shares stderr, so this waits for it too.
    assert ("ZeroDivisionError" in errors) if "1 / 0" in ending else errors == ""
    assert stored() == ({1, 2} if kept else {1})


def test_children_end_with_a_killed_parent_whose_fork_lives_on():
    code = """
        import os, sys
        ix, url = segivf.open("index", dim=2), segivf.serve("served")
        if os.fork():
            print("ready")
        sys.stdin.read()
    """
    with python(code) as script:
        assert script.stdout.readline() == "ready\n"
        children = engines(script.pid)
        assert len(children) == 2
        script.kill()
        wait_for(lambda: all(map(has_ended, children)))
    assert stored() == set()


def test_the_child_is_private(ix):
    (child,) = engines()
    assert child.net_connections("inet") == []
    assert [each for each in child.net_connections("unix") if each.laddr] == []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        child.send_signal(number)
    ix.upsert(["a"])
    ix.close()
    assert has_ended(child) and "a" in stored()


def test_a_killed_child_gives_an_error():
    ix = segivf.open("index", dim=2)
    (child,) = engines()
    child.kill()
    for call in (ix.count, ix.commit, ix.close):
        with pytest.raises(segivf.ClosedError, match="process has ended"):
            call()
    ix.close()
    assert engines() == [] and stored() == set()


def test_nothing_leaks():
    gc.collect()
    before = psutil.Process().num_fds()
    for _ in range(3):
        with segivf.open("index", dim=2), pytest.raises(segivf.LockedError):
            segivf.open("index")
    assert (psutil.Process().num_fds(), engines()) == (before, [])


def test_threads(ix, vectors):
    def work(thread):
        for row in range(thread, ROWS, 8):
            assert ix.search(vectors[row], k=1, where="n >= 0")[0].id == row
            ix.upsert([f"copy {row}"], [-vectors[row]], [{"by": thread}])
            assert ix.get(f"copy {row}").fields == {"by": thread}
        ix.commit()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert ix.count() == 2 * ROWS


def test_a_long_call_holds_no_other_thread_up():
    code = """
        ix = segivf.open("index", dim=2, progress=lambda *_: adding.set())
        ix.upsert([1], [[1, 0]]); ix.commit()
        adding = threading.Event()
        threading.Thread(target=ix.add, args=[endless("rows.jsonl")], daemon=True).start()
        adding.wait()
        print(ix.search([1, 0], k=1)[0].id)
    """
    with python(f"exec({ENDLESS!r})\nadding = threading.Event()\nif True:{code}") as script:
        assert script.stdout.readline() == "1\n"
        script.wait(120)  # Nor does it hold up the exit.
    assert stored() == {1}


def test_forked_processes_share_the_index(ix, vectors):
    def work(first):
        for row in range(first, ROWS, 3):
            assert ix.search(vectors[row], k=1)[0].id == row
        assert ix.get("uncommitted")
        ix.upsert([f"from {first}"])
        ix.close()  # which must not close the parent's

    ix.upsert(["uncommitted"])
    forks = [multiprocessing.get_context("fork").Process(target=work, args=[first]) for first in range(3)]
    for fork in forks:
        fork.start()
    while any(fork.is_alive() for fork in forks):
        assert ix.search(vectors[9], k=1)[0].id == 9
    assert [fork.exitcode for fork in forks] == [0, 0, 0]
    assert ix.count() == ROWS + 4
    with pytest.raises(TypeError, match="read_only=True"):
        pickle.dumps(ix)


def test_a_fork_that_ends_or_outlives_the_index():
    code = """
        import os, sys
        ix = segivf.open("index", dim=2)
        ix.upsert([1])
        if not os.fork():
            sys.exit()
        os.wait()
        print(ix.count())
        closed, closing = os.pipe()
        if not os.fork():
            os.read(closed, 1)
            try:
                ix.count()
            except segivf.ClosedError as error:
                print("forked from" in str(error), segivf.open("index").count())
            sys.exit()
        ix.close()
        os.write(closing, b".")
        os.wait()
    """
    with python(code, stderr=subprocess.STDOUT) as script:
        assert script.communicate()[0] == "1\nTrue 1\n"


def test_ctrl_c_cancels_a_call():
    code = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        told = set()
        def progress(name, done):
            if name == "add" and not told:
                told.add(name)
                print("adding")
        ix = segivf.open("index", dim=2, progress=progress)
        ix.upsert([1], [[1, 0]]); ix.commit()
        try:
            ix.add(endless("rows.jsonl"))
        except KeyboardInterrupt:
            ix.upsert([2], [[0, 1]])
            print(ix.count())
    """
    with python(f"exec({ENDLESS!r})\nif True:{code}", start_new_session=True) as script:
        assert script.stdout.readline() == "adding\n"
        os.killpg(script.pid, signal.SIGINT)  # as a terminal does
        assert script.communicate()[0] == "2\n"
    assert stored() == {1, 2}


class Interrupt(BaseException):
    pass


def test_interruptions_at_any_point_leave_no_stale_answer(ix, vectors):
    def interrupt(*_):
        fired.append(True)
        raise Interrupt

    fired = []
    delays, large = np.random.default_rng(1).uniform(1e-6, 2e-3, 150), random_vectors(3000)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for row, delay in enumerate(delays):
            with suppress(Interrupt):  # Python drops one that comes while it is collecting garbage.
                signal.setitimer(signal.ITIMER_REAL, delay)
                while len(fired) == row:
                    ix.search(vectors[-1]) if row % 2 else ix.search_batch(large)
            assert ix.search(vectors[row], k=1)[0].id == row
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_progress_grows_and_its_exception_cancels():
    heard = []

    def progress(name, done):
        if name == "search_batch" and done:
            heard.append(done)
            if heard[0] < done:
                raise Interrupt

    with segivf.open("index", dim=4, progress=progress) as ix:
        ix.upsert(range(2000), random_vectors(2000, 4))
        with pytest.raises(Interrupt):
            ix.search_batch(random_vectors(400_000, 4), k=1, exact=True)
        assert 0 < heard[0] < heard[-1] <= 1 and ix.count() == 2000


def test_progress_is_drawn_on_a_terminal():
    ours, theirs = pty.openpty()
    code = "segivf.open('index', dim=2).add(endless('rows.jsonl'))"
    with python(ENDLESS + code, stderr=theirs) as script, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        drawn = terminal.read(100)
        script.kill()
    assert drawn.startswith(b"\rsegivf: add ")


def test_serve():
    with segivf.open("served/docs", dim=2) as ix:
        ix.upsert([1], [[1, 0]])
    with segivf.serve(Path("served")) as url:
        assert url.startswith("http://127.0.0.1:") and pickle.loads(pickle.dumps(url)) == url
        with urllib.request.urlopen(f"{url}/collections") as answer:
            assert b'"docs"' in answer.read()
        with pytest.raises(segivf.Error, match="locked"):
            segivf.serve("served")
        with segivf.serve("served", read_only=True) as follower:
            assert follower != url
    assert engines() == []
