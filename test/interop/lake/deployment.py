"""PostgreSQL, and Apache Iceberg's reference REST catalog in front of it, on loopback."""

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import psycopg2
import servers

PASSWORD = "open sesame@1"


@contextlib.contextmanager
def postgres():
    """Yields the address of a database that asks for PASSWORD."""
    programs = Path(max(glob.glob("/usr/lib/postgresql/*/bin")))
    # PostgreSQL refuses to run as root, and pytest's folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        where = {"cwd": folder, "user": user}
        create = ["-D", "data", "-U", "ann", "--pwfile", "password", "--auth", "scram-sha-256", "--no-sync"]
        subprocess.run([programs / "initdb", *create], check=True, stdout=subprocess.DEVNULL, **where)
        (port,) = servers.free_ports(1)
        address = f"postgresql://ann:{quote(PASSWORD)}@127.0.0.1:{port}/postgres"
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with subprocess.Popen(command, **where) as server:
            try:
                deadline = time.monotonic() + 120
                while True:
                    try:
                        psycopg2.connect(address).close()
                        break
                    except psycopg2.OperationalError:
                        if server.poll() is not None or time.monotonic() > deadline:
                            raise
                        time.sleep(0.1)
                yield address
            finally:
                server.send_signal(signal.SIGINT)


@contextlib.contextmanager
def vending_catalog(database, s3):
    """Yields the address of a REST catalog whose tables lie in servers.TABLES, and which vends that bucket's keys."""
    properties = {
        "type": "jdbc",
        "uri": "jdbc:postgresql://" + database.rpartition("@")[2],
        "jdbc.user": "ann",
        "jdbc.password": PASSWORD,
        "warehouse": f"s3://{servers.TABLES}",
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "include-credentials": "true",
        **addressing(s3),
        **servers.keys_for(servers.TABLES),
    }
    command = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-cp", os.environ["REST_CATALOG"]]
    command += ["org.apache.iceberg.rest.LoopbackCatalog", *(f"{key}={value}" for key, value in properties.items())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def addressing(s3):
    return {"s3.endpoint": s3, "s3.path-style-access": "true", "client.region": "us-east-1"}
