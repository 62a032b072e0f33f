"""The manual, the record of the API, and installing from source."""

import importlib.metadata
import inspect
import os
import re
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import segivf
from conftest import random_vectors

ROOT = Path(__file__).resolve().parents[3]


def embed(text):
    if isinstance(text, str):
        return random_vectors(1, 384, zlib.crc32(text.encode()))[0]
    return np.stack([embed(each) for each in text])


def test_the_manual():
    bodies = ["Disk full", "Too many open files", "Permission denied"]
    pq.write_table(pa.table({"id": ["a", "b", "c"], "body": bodies, "embedding": list(embed(bodies))}), "docs.parquet")
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text())
    assert len(blocks) >= 5
    exec("\n".join(blocks), {"embed": embed})


def describe_function(name, function):
    """A line for each parameter, so that a new one changes no other."""
    yield f"def {name}"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            place = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else position
            yield f"def {name} takes {parameter.replace(annotation=parameter.empty)} as {place}"


def describe_class(name, kind):
    yield f"class {name}"
    for base in kind.__mro__[1:-1]:
        if not base.__name__.startswith("_"):
            yield f"class {name} is a {base.__name__}"
    for owner in [each for each in kind.__mro__ if each.__module__.startswith("segivf")]:
        for member in {*vars(owner), *inspect.get_annotations(owner)}:
            value = vars(owner).get(member)
            if member in ("__enter__", "__exit__") or not member.startswith("_") and not inspect.isfunction(value):
                yield f"class {name} has {member}"
            elif not member.startswith("_"):
                yield from describe_function(f"{name}.{member}", value)


def test_the_api_is_kept():
    """As in test/apicheck, SEGIVF_RECORD=1 adds new lines to the record, and no run removes one."""
    assert segivf.__all__ == [name for name in dir(segivf) if not name.startswith("_")]
    now = set()
    for name in segivf.__all__:
        value = getattr(segivf, name)
        now.update((describe_class if inspect.isclass(value) else describe_function)(name, value))
    record = ROOT / "testdata/python-api.txt"
    recorded = set(record.read_text().splitlines())
    assert recorded - now == set(), "these are gone or changed"
    if os.environ.get("SEGIVF_RECORD"):
        record.write_text("".join(f"{line}\n" for line in sorted(now)))
    else:
        assert now - recorded == set(), "to keep these for good, run with SEGIVF_RECORD=1"
    assert Path(segivf.__file__).with_name("py.typed").exists()


def test_the_wheel_has_its_licences():
    installed = importlib.metadata.distribution("segivf")
    assert installed.read_text("licenses/LICENSE") == (ROOT / "LICENSE").read_text()
    notices = Path(segivf.__file__).with_name("bin").joinpath("NOTICES").read_text()
    assert "\n== github.com/spf13/pflag: LICENSE\n" in notices and "The Go Authors" in notices


def test_the_sdist_has_all_that_go_needs(tmp_path):
    build = [sys.executable, "-B", "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT / "python", check=True)
    (sdist,) = tmp_path.glob("segivf-*.tar.gz")
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path, filter="data")
    (source,) = tmp_path.glob("segivf-*/go")
    assert source.with_name("build_hook.py").exists() and source.with_name("notices.py").exists()
    files = "{{.ImportPath}} {{.GoFiles}} {{.SFiles}} {{.HFiles}} {{.EmbedFiles}}"
    for system, machine in [("linux", "amd64"), ("darwin", "arm64"), ("windows", "amd64")]:
        command = ["go", "list", "-buildvcs=false", "-deps", "-f", files, "./cmd/segivf"]
        env = os.environ | {"GOOS": system, "GOARCH": machine, "CGO_ENABLED": "0"}
        assert subprocess.check_output(command, cwd=source, env=env) == subprocess.check_output(command, cwd=ROOT, env=env)


def test_install_from_a_git_url():
    def run(*command):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=900).stdout

    (url,) = set(re.findall(r'pip install "(git\+.*?)"', (ROOT / "README.md").read_text()))
    assert url in (ROOT / "docs/python.md").read_text()
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    url = url.replace("https://github.com/segivf/segivf", f"{ROOT.as_uri()}@{commit}")
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "-q", "--no-compile", url)
    code = "import segivf; ix = segivf.open('index', dim=2); ix.upsert([7], [[1, 0]]); print(ix.search([1, 0])[0].id)"
    assert run("env/bin/python", "-c", code) == "7\n"
    assert run("env/bin/segivf", "get", "index", "7") == '{"id":"7","vector":[1,0]}\n'
