"""Prints the licences of all that some Go commands are built from, which must go wherever their binaries do."""

import os
import re
import subprocess
import sys
from pathlib import Path


def go(folder: Path, *arguments: str) -> list[str]:
    env = os.environ | {"CGO_ENABLED": "0"}
    return subprocess.check_output(["go", *arguments], cwd=folder, env=env, encoding="utf-8").splitlines()


def notices(*commands: Path) -> bytes:
    folders = {"Go": Path(go(commands[0], "env", "GOROOT")[0])}
    for command in commands:
        template = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}"
        for line in go(command, "list", "-buildvcs=false", "-deps", "-f", template):
            module, folder = line.split(" ", 1)
            folders[module] = Path(folder)
    parts = [b"The programs beside this file hold the work of other projects, under these terms.\n"]
    for module, path in sorted(folders.items()):
        for file in sorted(path.iterdir()):
            if file.is_file() and re.fullmatch(r"(?i)(licen[cs]e|copying|notice)[\w-]*(\.txt|\.md)?", file.name):
                parts.append(f"\n== {module}: {file.name}\n\n".encode() + file.read_bytes())
    return b"".join(parts)


if __name__ == "__main__":
    sys.stdout.buffer.write(notices(*map(Path, sys.argv[1:])))
