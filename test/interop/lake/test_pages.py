"""What docs/lake.md tells a user to type, and what later releases keep. test_spark.py runs the page's Python."""

import inspect
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import segivf_spark
import spark_session
from harness import SCHEMA, rows, vectors
from pages import LAKE, ROOT, SPARK, run_shell
from pyiceberg.catalog.sql import SqlCatalog
from segivf_spark import binary

PROGRAM = """package main

import ("context"; "fmt"; "log"; "github.com/segivf/segivf"; "github.com/segivf/segivf/lake")

func run(ctx context.Context, queries [][]float32) error {
%s
return nil
}

func main() {
    if err := run(context.Background(), [][]float32{{%s}}); err != nil {
        log.Fatal(err)
    }
}
"""


@pytest.fixture
def folder(lake, catalog):
    catalog.create_table("db.docs", SCHEMA).append(rows(range(300)))
    lake.query_file(vectors([7]))
    return lake.folder


def test_the_commands(folder):
    run_shell(LAKE["install"], ROOT, folder, GOBIN=str(folder / "bin"))
    done = run_shell(LAKE["commands"], folder, folder / "bin", XDG_CACHE_HOME=str(folder))
    printed = [
        "built the index",
        r"^0\s+1\s+7\s",
        "1 generation: up to date",
        "removed 0 pointers",
        "removed 1 pointer and 2 files",
        "^segivf-lake .* kernels ",
    ]
    assert re.search(".*".join(printed), done.stdout, re.MULTILINE | re.DOTALL)
    assert " by index:" in done.stderr


def test_the_go_example(folder):
    (folder / "main.go").write_text(PROGRAM % (LAKE["go"], ", ".join(map(str, vectors([7])[0]))))
    workspace = f"go work init . '{ROOT}/lake'; go work edit -replace 'github.com/segivf/segivf={ROOT}'"
    run_shell(f"go mod init example; {workspace}; go build -ldflags='-s -w'", folder, folder, CGO_ENABLED="0")
    assert run_shell("example", folder, folder, XDG_CACHE_HOME=str(folder)).stdout == "index 7\nde\n"


def test_pip_compiles_the_binary_and_the_jar_into_the_package(tmp_path):
    run_shell(f"{SPARK['pip'].strip()} --target '{tmp_path}'", ROOT, Path(sys.executable).parent, SEGIVF_LAKE="")
    version = subprocess.check_output([tmp_path / "segivf_spark/bin/segivf-lake", "version"], text=True)
    assert version.startswith("segivf-lake ")
    assert "segivf/spark/SqlExtensions.class" in zipfile.ZipFile(tmp_path / "segivf_spark/segivf-spark.jar").namelist()


def test_without_java_the_package_says_why_it_has_no_sql(tmp_path):
    python, env = Path(sys.executable).parent, {"SEGIVF_LAKE": binary.find(), "JAVA_HOME": str(tmp_path)}
    run_shell(f"{SPARK['pip'].strip()} --target '{tmp_path}'", ROOT, python, **env)
    with pytest.raises(AssertionError, match="built without Java"):
        run_shell("python -c 'import segivf_spark; segivf_spark.jar_path()'", tmp_path, python)


def test_the_sql_example_in_spark_sql(tmp_path):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}/warehouse")
    catalog.create_namespace("db")
    catalog.create_table("db.docs", SCHEMA).append(rows(range(300)))
    catalog.create_table("db.queries", SCHEMA).append(rows(range(10)))
    (tmp_path / "search.sql").write_text(SPARK["sql"])
    # The page takes Spark and its catalog as given.
    given = spark_session.settings_for(tmp_path) | {"spark.master": "local[1]", "spark.sql.catalogImplementation": "in-memory"}
    del given["spark.jars"], given["spark.sql.extensions"]
    (tmp_path / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in given.items()))
    env = {"SPARK_CONF_DIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    printed = run_shell(SPARK["shell"], tmp_path, Path(sys.executable).parent, **env).stdout
    assert re.search(r"^built\t.*^7\ten\n(\d+\ten\n){2}.*VectorSearch by index,.*^up to date\t", printed, re.M | re.S)
    assert (tmp_path / "indexes").exists() and not list((tmp_path / "indexes").rglob("*.*"))


def test_the_pages_name_every_flag_and_no_other():
    def flags(*names):
        return {flag for name in names for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]+", (ROOT / name).read_text())}

    assert flags("docs/lake.md", "docs/lake-serve.md", "docs/hudi.md") == flags("lake/testdata/flags.txt") - {"--version"}


def test_the_python_signatures_are_those_recorded():
    """A line of spark.txt must last: only keyword arguments with defaults may be added."""
    lines = []
    for name in segivf_spark.__all__:
        public = getattr(segivf_spark, name)
        if inspect.isclass(public):
            lines.append(f"class {name}({public.__base__.__name__})")
            continue
        for p in inspect.signature(public).parameters.values():
            default = "" if p.default is p.empty else f" = {p.default!r}"
            lines.append(f"{name} {p.kind.description} {p.name}{default}")
    assert lines == (ROOT / "lake/testdata/spark.txt").read_text().splitlines()
