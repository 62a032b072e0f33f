"""Qdrant's Go and JavaScript clients, named by GO_CLIENT and JS_CLIENT. Both warn on standard error, as of a version."""

import os
import subprocess

ANSWERS = """\
nearest 1 4 Oslo
nearest 3 2 Oslo
nearest 4 1 Oslo
hybrid 3
hybrid 1
facet Oslo 3
facet Lima 1
scroll 2 3 0.5 next 3
points 3
snapshots 1
exists false
"""


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    return done.returncode, done.stderr, done.stdout


def test_go(server, name):
    assert output(os.environ["GO_CLIENT"], server.grpc.rpartition(":")[2], name) == (0, "", ANSWERS)


def test_javascript(server, name):
    assert output("node", os.environ["JS_CLIENT"], server.url, name) == (0, "", ANSWERS)
