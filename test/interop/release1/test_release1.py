"""Have this build, named by SEGIVF, and the first release, named by SEGIVF_RELEASE1, open each other's indexes."""

import json
import os
import pathlib
import shutil
import subprocess

import numpy as np
import pytest

NEW, OLD = os.environ["SEGIVF"], os.environ["SEGIVF_RELEASE1"]
REFUSAL = "has format version 2, and this release of segivf reads version 1"
FROZEN = pathlib.Path(__file__).parents[3] / "testdata/frozen/v1"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(1)
    np.save("queries.npy", random.normal(size=(20, 24)).astype("f4"))
    for name, ids in {"many": range(5000), "few": range(4990, 5040), "more": range(6000, 6100)}.items():
        rows = [{"id": str(n), "vector": random.normal(size=24).tolist(), "n": n} for n in ids]
        pathlib.Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def attempt(binary, command):
    return subprocess.run([binary, *command.split()], capture_output=True, text=True, timeout=60, env={})


def run(binary, command):
    done = attempt(binary, command)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files(folder):
    """The contents of all but the locks, which are empty."""
    return {path: path.read_bytes() for path in pathlib.Path(folder).rglob("*") if path.is_file() and path.name != "LOCK"}


def versions(folder):
    return {data[8] for data in files(folder).values()}


def fill(binary, index):
    run(binary, f"add {index} many.jsonl")
    run(binary, f"add {index} few.jsonl")
    run(binary, f"delete {index} 7 8")


def rows(binary, index):
    return [json.loads(line) for line in run(binary, f"export {index} -").splitlines()]


def hits(binary, index, flags=""):
    lines = run(binary, f"search {index} queries.npy --json --exact {flags}").splitlines()
    return [json.loads(line)["hits"] for line in lines]


def test_an_old_index_reads_the_same_and_stays_as_it_is():
    fill(OLD, "index")
    before = files("index")
    assert rows(NEW, "index") == rows(OLD, "index")
    for flags in ["", "--where n<2500"]:
        assert hits(NEW, "index", flags) == hits(OLD, "index", flags)
    for command in ["check index", "stats index", "inspect index", "backup index copy", "check index --salvage rescued"]:
        run(NEW, command)
    assert files("index") == before
    assert rows(NEW, "copy") == rows(NEW, "rescued") == rows(OLD, "index")


def test_an_old_index_takes_writes_and_is_upgraded_by_merges():
    fill(OLD, "index")
    shutil.copytree("index", "twin")
    for binary, index in [(NEW, "index"), (OLD, "twin")]:
        run(binary, f"add {index} more.jsonl")
        run(binary, f"delete {index} 9 5001")
    assert versions("index") == {1, 2}
    assert rows(NEW, "index") == rows(OLD, "twin")
    run(NEW, "compact index")
    run(NEW, "check index")
    assert versions("index") == {2}
    assert rows(NEW, "index") == rows(OLD, "twin")
    assert hits(NEW, "index") == hits(OLD, "twin")


def test_compact_upgrades_a_lone_segment():
    run(OLD, "add index many.jsonl")
    before = rows(OLD, "index")
    run(NEW, "compact index")
    assert versions("index") == {2}
    assert rows(NEW, "index") == before


@pytest.mark.parametrize(("shift", "flags"), [(5, ""), (0.6, "--recentre")])
def test_an_old_index_whose_rows_have_left_its_centre_gets_a_new_one(shift, flags):
    def drift():
        return json.loads(run(NEW, "stats index --json"))["columns"][""]["drift"]

    vectors = np.random.default_rng(2).normal(size=(5000, 24)) + shift
    lines = [json.dumps({"id": str(n), "vector": vector.tolist()}) for n, vector in enumerate(vectors)]
    pathlib.Path("moved.jsonl").write_text("\n".join(lines))
    run(OLD, "add index many.jsonl")
    run(OLD, "add index moved.jsonl")
    before = np.array([row["vector"] for row in rows(OLD, "index")])
    assert drift() > 0.3
    run(NEW, f"compact index {flags}")
    assert drift() < 0.1
    assert np.abs(before - [row["vector"] for row in rows(NEW, "index")]).max() < before.std() / 10


def test_an_old_backup_is_brought_up_to_date():
    fill(OLD, "index")
    run(OLD, "backup index copy")
    run(NEW, "add index more.jsonl")
    run(NEW, "backup index copy")
    assert rows(NEW, "copy") == rows(NEW, "index")


def made_new():
    fill(NEW, "index")


def written_to():
    fill(OLD, "index")
    run(NEW, "add index more.jsonl")


def killed_before_it_tidied():
    """The old commit is still whole beside the new one, so a release could fall back to it and lose the new rows."""
    fill(OLD, "index")
    before = files("index")
    run(NEW, "add index more.jsonl")
    for path, data in before.items():
        path.write_bytes(data)


@pytest.mark.parametrize("history", [made_new, written_to, killed_before_it_tidied])
def test_the_first_release_refuses_a_newer_index_and_leaves_it_alone(history):
    history()
    before, stored = files("index"), rows(NEW, "index")
    for command in [
        "add index more.jsonl",
        "delete index 10",
        "compact index",
        "search index queries.npy",
        "get index 10",
        "export index -",
        "stats index",
        "inspect index",
        "check index",
        "check index --salvage rescued",
        "backup index copy",
    ]:
        done = attempt(OLD, command)
        assert done.returncode != 0 and REFUSAL in done.stderr, command
        assert files("index") == before, command
    assert not files("rescued") and not files("copy")
    assert rows(NEW, "index") == stored


def test_the_first_release_does_not_back_up_over_a_newer_backup():
    fill(OLD, "index")
    run(NEW, "backup index copy")
    before = files("copy")
    done = attempt(OLD, "backup index copy")
    assert done.returncode != 0 and REFUSAL in done.stderr
    assert files("copy") == before


def test_the_first_release_goes_on_after_a_writer_that_never_committed():
    fill(OLD, "index")
    before, stored = files("index"), rows(OLD, "index")
    run(NEW, "add index more.jsonl")
    for manifest in pathlib.Path("index").glob("*.manifest"):
        manifest.unlink()
    for path, data in before.items():
        path.write_bytes(data)
    assert rows(OLD, "index") == stored
    run(OLD, "compact index")
    assert versions("index") == {1}
    assert rows(NEW, "index") == stored


def test_the_first_release_does_not_serve_a_newer_collection():
    shutil.copytree(FROZEN / "server", "data")
    run(NEW, "compact data/films")
    before = files("data/films")
    done = attempt(OLD, "serve data --listen 127.0.0.1:0")
    assert done.returncode != 0 and REFUSAL in done.stderr
    assert files("data/films") == before


def test_rows_go_back_through_an_export():
    fill(NEW, "index")
    run(NEW, "export index rows.jsonl")
    run(OLD, "add back rows.jsonl")
    stored, back = rows(NEW, "index"), rows(OLD, "back")
    np.testing.assert_allclose([row.pop("vector") for row in back], [row.pop("vector") for row in stored], atol=0.02)
    assert back == stored
