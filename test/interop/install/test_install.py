"""Each way to install segivf, from outside the checkout."""

import json
import os
import re
import shutil
import sys

import pytest
from shell import ROOT, documented, run

MODULE = "github.com/segivf/segivf"
TAG = "v0.999.0"

PROGRAM = """package main

import (
	"context"
	"fmt"
	"log"

	"github.com/segivf/segivf"
)

func main() {
	if err := search(context.Background(), []float32{3, 4, 767: 0}, []float32{1, 767: 0}); err != nil {
		log.Fatal(err)
	}
}

func search(ctx context.Context, v, q []float32) error {
%s
	return err
}
"""


def check_command(binary, version, cwd):
    assert re.fullmatch(
        rf"segivf {re.escape(version)}, go\S+ \w+/\w+, kernels (avx512|avx2|neon|go)\n", run(f"'{binary}' version", cwd)
    )
    (cwd / "rows.csv").write_text("id,x,y\neast,1,0\nnorth,0,1\nbetween,3,4\n")
    run(f"'{binary}' add index rows.csv", cwd)
    hits = json.loads(run(f"echo '[0, 2]' | '{binary}' search index - -k 2 --json", cwd))["hits"]
    assert [(hit["id"], hit["score"]) for hit in hits] == [("north", 1), ("between", pytest.approx(0.8))]


def test_archive(unpacked, tmp_path):
    assert sorted(os.listdir(unpacked)) == ["LICENSE", "README.md", "segbench", "segivf", "segivf-lake"]
    check_command(unpacked / "segivf", os.environ["SEGIVF_VERSION"], tmp_path)
    assert "Recall" in run(f"'{unpacked}/segbench' --rows 600 --dim 24 --timing 0", tmp_path).title()
    assert "Iceberg" in run(f"'{unpacked}/segivf-lake' --help", tmp_path)


def test_wheel(dist, unpacked, tmp_path):
    (wheel,) = dist.glob("segivf_spark-*.whl")
    assert re.fullmatch(r"segivf_spark-[^-]+-py3-none-(manylinux|macosx).*", wheel.name)
    run(f"'{sys.executable}' -m pip install -q --no-index --target site '{wheel}'", tmp_path)
    package = tmp_path / "site/segivf_spark"
    assert {p.name for p in package.glob("*.py")} == {p.name for p in (ROOT / "lake/spark/segivf_spark").glob("*.py")}
    assert (package / "bin/segivf-lake").read_bytes() == (unpacked / "segivf-lake").read_bytes()
    assert "Iceberg" in run("bin/segivf-lake --help", package)


def test_python_wheel_runs_the_readme(dist, tmp_path):
    (wheel,) = dist.glob("segivf-*.whl")
    assert re.fullmatch(r"segivf-[^-]+-py3-none-(manylinux|macosx).*", wheel.name)
    run(f"'{sys.executable}' -m venv --without-pip env", tmp_path)
    run(f"'{sys.executable}' -m pip --python env/bin/python install -q --no-compile '{wheel}'", tmp_path)
    check_command(tmp_path / "env/bin/segivf", os.environ["SEGIVF_VERSION"], tmp_path)
    (tmp_path / "docs.jsonl").write_text(
        '{"id": "tcp", "vector": [1, 0], "body": "Connection reset"}\n'
        '{"id": "dns", "vector": [1, 0], "body": "No host"}\n'
    )
    (block,) = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "README.md").read_text())
    assert len(block.splitlines()) <= 5
    (tmp_path / "readme.py").write_text("vector = [1, 0]\n" + block)
    commands = "segivf add made docs.jsonl; segivf export made docs.parquet; python readme.py"
    assert run(commands, tmp_path, path=[tmp_path / "env/bin"]).startswith("tcp ")


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """An environment in which Go finds the checkout's files, as a tagged release, at the module's address."""
    home = tmp_path_factory.mktemp("published")
    repository = home / "repository"
    for name in run("git ls-files -z --cached --others --exclude-standard", ROOT).split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    (home / "gitconfig").write_text(
        f'[url "{repository.as_uri()}"]\ninsteadOf = https://{MODULE}\n'
        '[protocol "file"]\nallow = always\n'
        "[user]\nname = test\nemail = test@example.invalid\n"
    )
    cache, proxy = run("go env GOMODCACHE GOPROXY", ROOT).split()
    env = {
        "GIT_CONFIG_GLOBAL": str(home / "gitconfig"),
        "GIT_ALLOW_PROTOCOL": "file",
        "GOPRIVATE": MODULE,
        # The tag must stay out of the user's module cache, which still saves downloading the dependencies.
        "GOMODCACHE": str(home / "modules"),
        "GOPROXY": f"file://{cache}/cache/download,{proxy}",
        "GOBIN": str(home / "bin"),
        # The dependencies are compiled again in their new place, which is quicker without optimisation.
        "GOFLAGS": "-modcacherw -ldflags=-s '-gcflags=github.com/...=-N -l' '-gcflags=google.golang.org/...=-N -l'",
        "CGO_ENABLED": "0",
    }
    run(f"git init -q . && git add . && git commit -qm release && git tag {TAG}", repository, **env)
    yield env
    shutil.rmtree(home)


def test_go_install(published, tmp_path):
    run(documented("README.md", f"go install {MODULE}"), tmp_path, **published)
    check_command(f"{published['GOBIN']}/segivf", TAG, tmp_path)


def test_another_module_runs_the_readme(published, tmp_path):
    block = re.findall(r"(?ms)^```go\n(.*?)^```", (ROOT / "README.md").read_text())[0]
    (tmp_path / "main.go").write_text(PROGRAM % block)
    run(f"go mod init example.com/user; {documented('README.md', 'go get')}", tmp_path, **published)
    assert f"{MODULE} {TAG}" in (tmp_path / "go.mod").read_text()
    name, score = run("go run .", tmp_path, **published).split()
    assert (name, float(score)) == ("a", pytest.approx(0.6))
    assert "func Open(" in run(documented("docs/library.md", "go doc"), tmp_path, **published)
