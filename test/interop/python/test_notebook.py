"""A real kernel."""

import os

import pytest
from conftest import engines, has_ended, wait_for
from jupyter_client.manager import start_new_kernel
from test_process import ENDLESS, stored


@pytest.fixture
def kernel(tmp_path):
    own = {name: str(tmp_path / "home") for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    manager, client = start_new_kernel(startup_timeout=300, env=os.environ | own)
    yield manager, client
    client.stop_channels()
    if manager.is_alive():
        manager.shutdown_kernel(now=True)


def test_notebook(kernel):
    manager, client = kernel

    def cell(code, on_stderr=lambda text: None):
        """Returns what the cell shows, or the name of its exception."""
        shown = []

        def hear(message):
            content = message["content"]
            if message["msg_type"] == "execute_result":
                shown.append(content["data"]["text/plain"])
            elif message["msg_type"] == "error":
                shown.append(content["ename"])
            elif content.get("name") == "stderr":
                on_stderr(content["text"])

        client.execute_interactive(code, output_hook=hear, stop_on_error=False, timeout=300)
        return "".join(shown)

    opening = "import segivf; ix = segivf.open('index', dim=2); ix"
    assert cell(opening) == "<segivf.Index 'index': 0 rows; 2 dimensions, cosine>"
    assert cell("ix.upsert([1], [[1, 0]], [{'a': 2}]); ix.search([1, 0])") == "[Hit(id=1, score=1.0, fields={'a': 2})]"
    assert cell(opening) == "<segivf.Index 'index': 1 row; 2 dimensions, cosine>"
    (child,) = engines(manager.provisioner.pid)

    drawn = []

    def interrupt_once(text):
        if "segivf: add" in text and not drawn:
            drawn.append(text)
            manager.interrupt_kernel()

    assert cell(ENDLESS + "ix.add(endless('rows.jsonl'))", interrupt_once) == "KeyboardInterrupt"
    assert cell("ix.upsert([2], [[0, 1]]); ix.count()") == "2"
    assert cell("for _ in range(2): url = segivf.serve('served')") == ""

    client.shutdown()
    wait_for(lambda: has_ended(child))
    assert stored() == {1, 2}
