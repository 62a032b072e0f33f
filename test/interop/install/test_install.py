"""Each way to install segivf, from outside the checkout."""

import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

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
    assert sorted(os.listdir(unpacked)) == ["LICENSE", "NOTICES", "README.md", "segbench", "segivf", "segivf-lake"]
    assert "\n== google.golang.org/grpc: LICENSE\n" in (unpacked / "NOTICES").read_text()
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
    assert "segivf/spark/SqlExtensions.class" in zipfile.ZipFile(package / "segivf-spark.jar").namelist()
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
    # The lake's module asks for the engine by a commit, so the history comes too.
    run(f"git init -q repository && cd repository && git fetch -q '{ROOT}' HEAD && git reset -q --soft FETCH_HEAD", home)
    for name in run("git ls-files -z --cached --others --exclude-standard", ROOT).split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    (home / "gitconfig").write_text(
        f'[url "{repository.as_uri()}"]\ninsteadOf = https://{MODULE}\n'
        '[protocol "file"]\nallow = always\n'
        "[user]\nname = test\nemail = test@example.invalid\n"
    )
    # The tag must stay out of the user's module cache, so the test's cache has links to all but this project's parts.
    cache = Path(run("go env GOMODCACHE", ROOT).strip())
    own = ["", "cache", "cache/download", "cache/download/github.com", "github.com"]
    for folder in own:
        (home / "modules" / folder).mkdir()
        for entry in (cache / folder).iterdir():
            name = str(entry.relative_to(cache))
            if name not in own and entry.name not in ("segivf", "vcs"):
                (home / "modules" / name).symlink_to(entry)
    env = {
        "GIT_CONFIG_GLOBAL": str(home / "gitconfig"),
        "GIT_ALLOW_PROTOCOL": "file",
        "GOPRIVATE": MODULE,
        "GOMODCACHE": str(home / "modules"),
        "GOBIN": str(home / "bin"),
        "GOFLAGS": run("go env GOFLAGS", ROOT).strip() + " -modcacherw -ldflags=-s",
        "CGO_ENABLED": "0",
    }
    run(f"git add . && git commit -qm release --allow-empty && git tag {TAG} && git tag lake/{TAG}", repository, **env)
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


def test_go_install_of_the_lake(published, tmp_path):
    run(documented("docs/lake.md", f"go install {MODULE}"), tmp_path, **published)
    assert run(f"{published['GOBIN']}/segivf-lake version", tmp_path).startswith(f"segivf-lake {TAG},")


def test_another_module_takes_the_lake(published, tmp_path):
    (tmp_path / "main.go").write_text(
        f'package main\nimport ("fmt"; "{MODULE}/lake")\nfunc main() {{ fmt.Println(lake.ErrNoIndex) }}\n'
    )
    # First from a clone, through a workspace, and then by its path.
    run(f"go mod init example.com/user; go work init . '{ROOT}/lake'", tmp_path, **published)
    assert run("go run .", tmp_path, **published) == "no usable index\n"
    run(f"rm go.work*; {documented('docs/lake.md', 'go get')}", tmp_path, **published)
    assert f"{MODULE}/lake {TAG}" in (tmp_path / "go.mod").read_text()
    assert run("go run .", tmp_path, **published) == "no usable index\n"


def test_the_lake_asks_for_the_engine_beside_it():
    """Otherwise `go install` would build a lake that no test has run."""
    (commit,) = re.findall(rf"(?m)^\t{re.escape(MODULE)} v\S+-(\w+)$", (ROOT / "lake/go.mod").read_text())
    # Each package's sources for every platform, and the files that it embeds.
    patterns = "{{.Dir}}/*.go {{.Dir}}/*.[sh]{{range .EmbedFiles}} {{$.Dir}}/{{.}}{{end}}"
    listing = f"go list -deps -f '{patterns}' ./cmd/... | grep '^{ROOT}/' | grep -v '^{ROOT}/lake/'"
    sources = " ".join(f"':(glob){pattern}'" for pattern in run(listing, ROOT / "lake").split())
    changed = run(f"git diff --name-only {commit} -- {sources} ':!*_test.go'", ROOT)
    assert not changed, "commit these, and then run make pin-engine"
