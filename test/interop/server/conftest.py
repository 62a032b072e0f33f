"""Starts the built binary, named by SEGIVF, on loopback."""

import json
import logging
import os
import subprocess
import threading
import time
import uuid

import httpx
import pytest
from qdrant_client import QdrantClient


class Server:
    def __init__(self, directory, log, flags=(), env=None):
        self.log = log
        with open(log, "w") as out:
            self.process = subprocess.Popen(
                [os.environ["SEGIVF"], "serve", str(directory), "--listen", "127.0.0.1:0", *flags],
                stderr=out,
                env=env or {},
            )
        deadline = time.monotonic() + 60
        while not (started := [e for e in self.events() if e["msg"] == "listening"]):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"the server did not start: {log.read_text()}")
            time.sleep(0.02)
        self.url, self.grpc = started[0]["url"], started[0]["grpc"]

    def location(self, grpc):
        """The options by which a client, or a library that makes one, reaches the server."""
        return {"url": self.url, "timeout": 60, "prefer_grpc": grpc, "grpc_port": int(self.grpc.rpartition(":")[2])}

    def events(self):
        lines = self.log.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def client(self, prefer_grpc=False, **options):
        # The client turns keep-alive off for localhost, unless it is given limits.
        limits = httpx.Limits(max_keepalive_connections=4)
        return QdrantClient(**self.location(prefer_grpc), limits=limits, check_compatibility=False, **options)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(60)


@pytest.fixture
def start(tmp_path):
    """Starts servers on one directory."""
    servers = []

    def start(*flags, env=None):
        servers.append(Server(tmp_path / "data", tmp_path / f"log{len(servers)}", flags, env))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    server = Server(directory / "data", directory / "log")
    yield server
    assert server.terminate() == 0
    assert [e for e in server.events() if e["level"] == "ERROR"] == []


@pytest.fixture(scope="session")
def client(server):
    return server.client()


@pytest.fixture(params=[False, True], ids=["rest", "grpc"])
def grpc(request):
    return request.param


@pytest.fixture
def either(server, grpc):
    """A client by each protocol."""
    client = server.client(prefer_grpc=grpc)
    yield client
    client.close()


@pytest.fixture
def no_warnings(recwarn, caplog):
    """Fails a test in which anything warns, the clients' checks of the version included. Those run on threads."""
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        if "compatibility" in thread.name:
            thread.join()
    assert [str(w.message) for w in recwarn] == []
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING] == []


@pytest.fixture
def name(client):
    """The name of a collection that doesn't exist yet."""
    name = f"c{uuid.uuid4().hex}"
    yield name
    client.delete_collection(name)
