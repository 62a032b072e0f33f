"""The two search applications of examples, with a real model, on the installed wheel."""

import json
import os
import runpy
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from shell import ROOT, run

NOTES = ROOT / "examples/hybrid-python/notes.py"


@pytest.fixture(scope="module")
def notes(dist, tmp_path_factory):
    """The Python application's functions. They run in this process, which then loads the model only once."""
    site = tmp_path_factory.mktemp("site")
    (wheel,) = dist.glob("segivf-*.whl")
    pip = f"'{sys.executable}' -m pip install -q --no-index"
    run(f"{pip} --no-deps --target . '{wheel}'; {pip} -r '{NOTES.with_name('requirements.txt')}'", site)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        yield runpy.run_path(str(NOTES))


@pytest.fixture
def python(notes, tmp_path, monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["notes.py", *arguments])
        notes["main"]()
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return call


@pytest.fixture
def go(notes, tmp_path):
    class Embeddings(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            data = [{"embedding": notes["embed"](text).tolist()} for text in request["input"]]
            self.wfile.write(json.dumps({"data": data}).encode())

    run(f"go build -o '{tmp_path}' ./examples/hybrid-go", ROOT)
    with HTTPServer(("127.0.0.1", 0), Embeddings) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/v1/embeddings"
        yield lambda *arguments: run(shlex.join(["./hybrid-go", *arguments]), tmp_path, EMBEDDINGS_URL=url)
        server.shutdown()


@pytest.mark.parametrize("language", ["python", "go"])
def test_notes(language, request, tmp_path):
    application = request.getfixturevalue(language)

    def search(question, *flags):
        return [line.split()[1] for line in application(*flags, "search", question).splitlines()]

    folder = tmp_path / "notes"
    (folder / "work").mkdir(parents=True)
    (folder / "kitchen.md").write_text("Rinse rice before cooking.\n\nOil a cast iron pan, or it will rust.\n")
    (folder / "bicycle.txt").write_bytes(b"Pump the tyres weekly.\r\n\r\nA wet chain gets rusty, so dry it.\r\n")
    (folder / "work/ci.md").write_text("The network drops connections.\n\nTicket ERR_4417 is about the printer.\n")
    (folder / "empty.md").touch()
    (folder / "photo.jpg").write_bytes(b"\xff\xd8")
    os.utime(folder / "bicycle.txt", (0, 0))
    assert application("sync", "notes") == "indexing bicycle.txt\nindexing kitchen.md\nindexing work/ci.md\n"
    assert application("sync", "notes") == ""

    corrosion = "How do I stop metal from corroding?"  # No note has any of its words.
    assert set(search(corrosion, "-k", "2")) == {"kitchen.md#2", "bicycle.txt#2"}
    assert search("network trouble ERR_4417")[:2] == ["work/ci.md#2", "work/ci.md#1"]
    assert search(corrosion, "--where", "modified < '2000-01-01'") == ["bicycle.txt#2", "bicycle.txt#1"]

    (folder / "kitchen.md").write_text("Paint steel to keep it from corrosion.\n")
    (folder / "bicycle.txt").unlink()
    assert application("sync", "notes") == "indexing kitchen.md\nremoving bicycle.txt\n"
    best, *rest = search(corrosion)
    assert (best, sorted(rest)) == ("kitchen.md#1", ["work/ci.md#1", "work/ci.md#2"])
