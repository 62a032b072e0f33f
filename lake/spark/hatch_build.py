"""Puts the segivf-lake binary in the wheel."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface):  # type: ignore[misc,type-arg,unused-ignore]
    """Compiles the binary, unless SEGIVF_LAKE names one."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        name = "segivf-lake.exe" if os.name == "nt" else "segivf-lake"
        self.scratch = tempfile.TemporaryDirectory()
        binary = os.environ.get("SEGIVF_LAKE")
        if not binary:
            binary = str(Path(self.scratch.name, name))
            subprocess.run(
                ["go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/segivf-lake"],
                cwd=Path(self.root).parent,
                env={**os.environ, "CGO_ENABLED": "0"},
                check=True,
            )
        build_data["force_include"][binary] = f"segivf_spark/bin/{name}"
        build_data["pure_python"] = False
        build_data["infer_tag"] = True

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
