"""The Dockerfile and the systemd unit, as far as they can be run without a container engine or a service manager."""

import json
import os
import re
import shlex
import shutil
import subprocess
import urllib.request

from shell import ROOT

LOOPBACK = {"SEGIVF_LISTEN": "127.0.0.1:0"}


def serves(command, env):
    """Starts a server with a key, makes a collection and a snapshot of it, and stops it as a supervisor does."""
    env = env | LOOPBACK | {"SEGIVF_API_KEY": "key"}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE) as server:
        try:
            url = next(event for event in map(json.loads, server.stderr) if event["msg"] == "listening")["url"]
            for method, path, body in [
                ("PUT", "", {"vectors": {"size": 2, "distance": "Dot"}}),
                ("PUT", "/points", {"points": [{"id": 1, "vector": [1, 2]}]}),
                ("POST", "/snapshots", {}),
            ]:
                request = urllib.request.Request(
                    f"{url}/collections/docs{path}", json.dumps(body).encode(), {"api-key": "key"}, method=method
                )
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
                    assert json.load(reply)["status"] == "ok"
        finally:
            server.terminate()
            server.communicate(timeout=60)
    assert server.returncode == 0


def test_image(unpacked, tmp_path):
    assert os.geteuid() == 0, "only root can enter another root"
    stage = (ROOT / "Dockerfile").read_text().split("FROM scratch")[1]
    steps = dict(re.findall(r"(?m)^([A-Z]+) (.*)", stage))
    root = tmp_path / "root"
    for owner, source, target in re.findall(r"(?m)^COPY --from=build (?:--chown=(\S+) )?(/out/\S+) /(\S+)", stage):
        if source == "/out/segivf":
            root.mkdir(exist_ok=True)
            shutil.copy(unpacked / "segivf", root / target)
        else:
            (root / target).mkdir(parents=True)
            os.chown(root / target, *map(int, owner.split(":")))
    enter = [shutil.which("chroot") or "/usr/sbin/chroot", f"--userspec={steps['USER']}", root]
    command = enter + json.loads(steps["ENTRYPOINT"]) + json.loads(steps["CMD"])
    env = dict([steps["ENV"].split("=")])

    refused = subprocess.run(command, env=env, stderr=subprocess.PIPE, text=True, timeout=60, check=False)
    assert refused.returncode == 1 and "SEGIVF_API_KEY" in refused.stderr
    serves(command, env)
    assert (root / steps["VOLUME"][1:] / "docs").stat().st_uid == 65532


def test_unit(unpacked, tmp_path):
    text = (ROOT / "deploy/segivf.service").read_text()
    (state,) = re.findall(r"(?m)^StateDirectory=(.*)", text)
    text = text.replace("/usr/local/bin", str(unpacked)).replace(f"/var/lib/{state}", str(tmp_path / "state"))
    (command,) = re.findall(r"(?m)^ExecStart=(.*)", text)
    serves(shlex.split(command), {})
    assert (tmp_path / "state/docs").is_dir()

    (tmp_path / "segivf.service").write_text(text)
    # A setting that it doesn't know gets only a line of output.
    verify = ["systemd-analyze", "verify", "./segivf.service"]
    checked = subprocess.run(verify, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "segivf.service" not in checked.stdout + checked.stderr
