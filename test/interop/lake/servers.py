"""The servers that the lake tests start, all on loopback."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import botocore.config
import botocore.exceptions
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError
from pyiceberg.table import CommitTableRequest

KEY, SECRET, BUCKET = "test-key", "test-secret", "lake"
# Each of these buckets also has keys of its own, which reach no other.
TABLES, INDEXES = "tables", "indexes"


def keys_for(bucket):
    return {"s3.access-key-id": f"{bucket}-key", "s3.secret-access-key": f"{bucket}-secret"}


def free_ports(n):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(n)]


def s3_client(endpoint):
    config = botocore.config.Config(retries={"max_attempts": 0}, read_timeout=20)
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    return boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", config=config, **keys)


@contextlib.contextmanager
def seaweedfs(folder, volume_mb=64):
    """Yields the endpoint of an S3 server that has the buckets BUCKET, TABLES and INDEXES."""
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identities = [{"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}]
    for bucket in TABLES, INDEXES:
        credentials = [dict(zip(("accessKey", "secretKey"), keys_for(bucket).values(), strict=True))]
        actions = [f"{action}:{bucket}" for action in ("Read", "Write", "List")]
        identities.append({"name": bucket, "credentials": credentials, "actions": actions})
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [os.environ["SEAWEEDFS"], "server", "-s3", "-ip=127.0.0.1", f"-dir={folder}", "-s3.config=s3.json"]
    command += ["-master.telemetry=false", f"-master.volumeSizeLimitMB={volume_mb}"]
    command += ["-volume.max=32", "-volume.minFreeSpace=0"]
    command += ["-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            client, deadline = s3_client(endpoint), time.monotonic() + 120
            while True:
                try:
                    for bucket in {BUCKET, TABLES, INDEXES} - {b["Name"] for b in client.list_buckets()["Buckets"]}:
                        client.create_bucket(Bucket=bucket)
                    client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
                    break
                except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError((folder / "log").read_text()[-2000:]) from None
                    time.sleep(0.25)
            yield endpoint
        finally:
            server.kill()


@contextlib.contextmanager
def serve(answer):
    """Yields the address of an HTTP server that calls answer(handler, body) for each request."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            with contextlib.suppress(ConnectionError):  # Tests kill clients.
                answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

        def reply(self, status, body=b"", headers=None):
            self.send_response_only(status)
            for name, value in headers or [("Content-Length", len(body)), ("Content-Type", "application/json")]:
                self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def faulty_s3(endpoint, fault):
    """Forwards to an S3 server, unless fault(method, path) returns a status.

    For "cut" it sends half a body, and for "stall" it then waits for the client to hang up.
    """

    def answer(handler, body):
        what = fault(handler.command, handler.path)
        if isinstance(what, int):
            return handler.reply(what)
        with contextlib.closing(http.client.HTTPConnection(endpoint.removeprefix("http://"), timeout=30)) as upstream:
            upstream.request(handler.command, handler.path, body, dict(handler.headers))
            response = upstream.getresponse()
            data = response.read()
        headers = [(name, value) for name, value in response.getheaders() if name.lower() != "transfer-encoding"]
        handler.reply(response.status, data[: len(data) // 2] if what in ("cut", "stall") else data, headers)
        return handler.rfile.read() if what == "stall" else None

    return serve(answer)


def rest_catalog(catalog, token, before_commit, overrides=None):
    """Serves the loads and commits of a PyIceberg catalog by Iceberg's REST protocol."""

    def answer(handler, body):
        def refuse(status, kind):
            handler.reply(status, json.dumps({"error": {"message": kind, "type": kind, "code": status}}).encode())

        path = handler.path.partition("?")[0].split("/")
        if handler.headers.get("Authorization") != f"Bearer {token}":
            return refuse(401, "NotAuthorizedException")
        if path[-1] == "config":
            return handler.reply(200, json.dumps({"defaults": {}, "overrides": overrides or {}}).encode())
        try:
            table = catalog.load_table((path[3], path[5]))
            if handler.command == "POST":
                before_commit()
                request = CommitTableRequest.model_validate_json(body)
                table = catalog.commit_table(table, request.requirements, request.updates)
        except NoSuchTableError:
            return refuse(404, "NoSuchTableException")
        except CommitFailedException:
            return refuse(409, "CommitFailedException")
        loaded = {
            "metadata-location": table.metadata_location,
            "metadata": json.loads(table.metadata.model_dump_json()),
        }
        return handler.reply(200, json.dumps(loaded).encode())

    return serve(answer)
