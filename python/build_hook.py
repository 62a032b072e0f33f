"""Puts the segivf binary in the wheel."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface):  # type: ignore[misc,type-arg,unused-ignore]
    """Compiles the binary, unless SEGIVF_BINARY names one."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        binary = os.environ.get("SEGIVF_BINARY") or self.compile()
        build_data["force_include"][binary] = f"segivf/bin/segivf{'.exe' if binary.endswith('.exe') else ''}"
        build_data["pure_python"] = False
        # The binary suits any Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{platform}"

    def compile(self) -> str:
        if not shutil.which("go"):
            raise RuntimeError("building segivf from source needs Go; install that, or one of segivf's wheels")
        binary = str(Path(self.scratch.name, "segivf.exe" if os.name == "nt" else "segivf"))
        command = ["go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/segivf"]
        subprocess.run(command, cwd=Path(self.root).parent, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
        return binary

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
