"""The manual's commands that need Python or a checkout. The Go tests of cmd/segivf and examples run the others."""

import json
import re
import subprocess
import sys
from pathlib import Path

from shell import ROOT, documented, run


def test_text_example(unpacked, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    command = documented("README.md", "pip install -r") + " -q --no-index\n" + documented("README.md", "mkdir demo")
    printed = run(command, tmp_path, path=[unpacked, Path(sys.executable).parent])
    steps = dict(re.findall(r"(?ms)^# (.*?)\n(.*?)(?=^# |\Z)", printed))
    ids = {step: re.findall(r"(?m)^(?:0 +\d +)?(\d+) ", text) for step, text in steps.items()}
    # Tip 4 is about a rusty pan, and 20 about a rusty chain. Neither has a word of the question.
    assert ids["Search"] == ["4", "20"]
    assert ids["Filter"] == ["20"]
    assert ids["Update"][0] == "20" and "4" not in ids["Update"] and "steel frame" in steps["Update"]
    assert steps["Back up and restore"].startswith("ok: 35 rows") and steps["Back up and restore"].endswith(steps["Update"])
    assert ids["Serve"] == ["20"]
    assert steps["Back up the running server, and serve the copy"] == steps["Serve"]


def blocks(page, language):
    return "".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text()))


def follow_the_snapshot_commands(url, folder):
    """The first makes the snapshot that the others call NAME."""
    make, download, upload = blocks("docs/qdrant.md", "sh").replace("localhost:6333", url).splitlines()
    name = json.loads(run(make, folder, no_proxy="*"))["result"]["name"]
    assert json.loads(run(f"{download}\n{upload}".replace("NAME", name), folder, no_proxy="*"))["result"] is True


def test_server_pages(unpacked, tmp_path):
    block = blocks("docs/server.md", "python") + blocks("docs/qdrant.md", "python")
    block += 'assert client.count("live").count == 1'
    assert block.count("http://localhost:6333") == 1
    command = [unpacked / "segivf", "serve", "data", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stderr.readline())["url"]
            (tmp_path / "page.py").write_text(block.replace("http://localhost:6333", url))
            assert re.search(r"id=1,.* score=0\.995.* payload={'lang': 'en'}", run(f"'{sys.executable}' page.py", tmp_path))
            run(documented("docs/server.md", "segivf backup data data-copy"), tmp_path, path=[unpacked])
            follow_the_snapshot_commands(url, tmp_path)
        finally:
            server.terminate()
    assert run("segivf check data-copy", tmp_path, path=[unpacked]) == "ok: docs, 1 row\n"
    assert run("segivf check data/copy", tmp_path, path=[unpacked]).startswith("ok: 1 row")


def test_the_readmes_first_two_commands(tmp_path):
    commands, output = re.findall(r"(?ms)^```\w+\n(.*?)^```", (ROOT / "README.md").read_text())[:2]
    assert len(commands.splitlines()) == 2
    assert run(commands.replace("tips.index", f"'{tmp_path}/tips.index'"), ROOT, CGO_ENABLED="0") == output


def test_first_run_in_a_checkout():
    printed = run(documented("README.md", "go run ./cmd/segbench"), ROOT, CGO_ENABLED="0")
    assert "recall" in printed.lower() and "synthetic" in printed.lower()


def test_install_from_a_checkout(tmp_path):
    run(documented("README.md", "go install ./cmd"), ROOT, CGO_ENABLED="0", GOBIN=str(tmp_path))
    assert "kernels" in run("./segivf version", tmp_path)


def test_field_index_benchmarks():
    printed = run(documented("docs/filters.md", "go test") + " -run '^$' -benchtime 1x", ROOT)
    assert "ns/op" in printed
