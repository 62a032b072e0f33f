"""Runs `segivf serve` as a child."""

import atexit
import json
import subprocess
import threading
from typing import IO, Any

from ._child import Child
from ._encode import location
from ._errors import Error
from ._progress import in_session
from ._types import Path

_running: dict[Child, str] = {}  # with each one's directory


class Server(str):
    """The URL of a running server. It runs until close, the end of a with block, or the end of this process."""

    __module__ = "segivf"
    _child: Child

    def close(self) -> None:
        """Finishes the requests in flight, and stops the server. Later calls do nothing."""
        _stop(self._child)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # A copy is only the URL.


def serve(dir: Path, *, port: int = 0, read_only: bool = False) -> Server:
    """Serves the indexes in a directory to Qdrant's clients on this machine, and returns the URL.

    The port is a free one by default. The server's warnings and errors go to the logger "segivf".
    """
    where = location(dir)
    if in_session() and not read_only:  # A cell that runs again would find its earlier server in the way.
        for earlier in [child for child, served in _running.items() if served == where]:
            _stop(earlier)
    flags = ["--listen", f"127.0.0.1:{port}", "--grpc-listen", "off", *(["--read-only"] if read_only else [])]
    child = Child("serve", *flags, "--", where, stderr=subprocess.PIPE)
    log = child.process.stderr
    assert log
    try:
        server = Server(_await_url(log))
    except BaseException:
        child.stop()
        log.close()
        raise
    server._child, _running[child] = child, "" if read_only else where
    threading.Thread(target=_pass_on, args=(log,), name="segivf serve", daemon=True).start()
    return server


def _stop(child: Child) -> None:
    _running.pop(child, None)
    child.stop()


@atexit.register
def _stop_all() -> None:
    for child in list(_running):
        _stop(child)


def _await_url(log: IO[bytes]) -> str:
    said = []
    for line in log:
        entry = _parse(line)
        if entry["msg"] == "listening":
            return str(entry["url"])
        if entry["level"] != "INFO":
            said.append(entry["msg"].removeprefix("segivf: "))
    raise Error("; ".join(said) or "the server ended as it started")


def _parse(line: bytes) -> Any:
    text = line.decode(errors="replace").strip()
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        return {"level": "ERROR", "msg": text}


def _pass_on(log: IO[bytes]) -> None:
    import logging

    levels = {"WARN": logging.WARNING, "ERROR": logging.ERROR}
    with log:
        for line in log:
            level = levels.get(_parse(line)["level"], logging.INFO)
            logging.getLogger("segivf").log(level, "%s", line.decode(errors="replace").strip())
