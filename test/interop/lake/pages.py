"""The examples of the lake's pages, as they are written there."""

import os
import re
import subprocess
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[3]


def examples(page, **languages):
    """Names a page's code blocks, in order. A block that no test knows of is an error."""
    text, fenced = (ROOT / "docs" / page).read_text(), re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    blocks = fenced.findall(text)
    assert [language for language, _ in blocks] == list(languages.values())
    assert "\n\n    " not in fenced.sub("", text), "an indented block"
    return {name: code for name, (_, code) in zip(languages, blocks, strict=True)}


LAKE = examples("lake.md", install="sh", commands="sh", go="go")
SPARK = examples("lake-spark.md", pip="sh", python="python", shell="sh", sql="sql")
HUDI = examples("hudi.md", commands="sh", spark="python")


def run_shell(code, folder, programs, **env):
    """Runs a block in a folder, with programs first on the path."""
    env = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", **env}
    done = subprocess.run(["sh", "-ec", code], cwd=folder, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done


def run_python(code, spark, queries, executor_env):
    """Runs a block that searches for queries_df, and returns each query's hits, which an index must have found."""
    names = {
        "spark": spark,
        "queries_df": spark.createDataFrame(list(enumerate(queries.tolist())), "n long, v array<float>"),
    }
    with mock.patch.dict(spark.sparkContext.environment, executor_env):
        exec(code, names)
        found = sorted(names["hits"].collect())
    assert {row.method for row in found} == {"index"}
    return [[(row.id, row.score) for row in found if row.query_id == n] for n in range(len(queries))]
