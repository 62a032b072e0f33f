"""Puts the segivf binary in a wheel, and its Go source in an sdist."""

import os
import runpy
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

HERE = Path(__file__).resolve().parent
# The Go module is the repository, or a folder of an sdist.
MODULE = HERE / "go" if (HERE / "go").is_dir() else HERE.parent


class BinaryHook(BuildHookInterface):  # type: ignore[misc,type-arg,unused-ignore]
    """Compiles the binary, unless SEGIVF_BINARY names one."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise RuntimeError("building segivf from source needs Go; install that, or one of segivf's wheels")
        self.scratch = tempfile.TemporaryDirectory()
        included = build_data["force_include"]
        if self.target_name == "sdist":
            included.update({str(file): f"go/{file.relative_to(MODULE).as_posix()}" for file in go_source()})
            return
        binary = os.environ.get("SEGIVF_BINARY") or self.compile()
        included[binary] = f"segivf/bin/segivf{'.exe' if binary.endswith('.exe') else ''}"
        included[self.notices(Path(binary))] = "segivf/bin/NOTICES"
        build_data["pure_python"] = False
        # The binary suits any Python. sysconfig's platform may be one that no installer takes, as macosx_14_4 is.
        platform = next(tag for tag in platform_tags() if not tag.startswith(("manylinux", "musllinux")))
        build_data["tag"] = f"py3-none-{platform}"

    def compile(self) -> str:
        binary = str(Path(self.scratch.name, "segivf.exe" if os.name == "nt" else "segivf"))
        command = ["go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/segivf"]
        subprocess.run(command, cwd=MODULE, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
        return binary

    def notices(self, binary: Path) -> str:
        """Returns the file of the binary's licences. One for another platform brings its own."""
        file = binary.with_name("NOTICES")
        if not file.exists():
            file = Path(self.scratch.name, "NOTICES")
            file.write_bytes(runpy.run_path(str(HERE / "notices.py"))["notices"](MODULE / "cmd/segivf"))
        return str(file)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()


def go_source() -> Iterator[Path]:
    """Yields the files that the command is built from, on any platform."""
    yield from (MODULE / "go.mod", MODULE / "go.sum")
    template = '{{if and .Module .Module.Main}}{{.Dir}}{{range .EmbedFiles}}{{"\\t"}}{{.}}{{end}}{{end}}'
    command = ["go", "list", "-buildvcs=false", "-deps", "-f", template, "./cmd/segivf"]
    for line in subprocess.check_output(command, cwd=MODULE, encoding="utf-8").splitlines():
        folder, *embedded = line.split("\t")
        yield from (Path(folder, name) for name in embedded)
        for file in Path(folder).iterdir():
            if file.suffix in (".go", ".s", ".h") and not file.name.endswith("_test.go"):
                yield file
