"""Puts the segivf-lake binary and the SQL extension's jar in the wheel."""

import importlib.util
import os
import runpy
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The build doesn't put this folder on the path.
build_jar = runpy.run_path(str(Path(__file__).with_name("build_jar.py")))


def compiles_jar() -> bool:
    return not os.environ.get("SEGIVF_JAR") and build_jar["find_java"]() is not None


class BinaryHook(BuildHookInterface):  # type: ignore[misc,type-arg,unused-ignore]
    """Compiles the binary, unless SEGIVF_LAKE names one, and the jar, unless SEGIVF_JAR does."""

    def dependencies(self) -> list[str]:
        return [build_jar["PYSPARK"]] if compiles_jar() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        name = "segivf-lake.exe" if os.name == "nt" else "segivf-lake"
        self.scratch = tempfile.TemporaryDirectory()
        binary = os.environ.get("SEGIVF_LAKE") or self.binary(name)
        build_data["force_include"][binary] = f"segivf_spark/bin/{name}"
        # A release's binary has its licences beside it, as has one that was just compiled.
        if (notices := Path(binary).with_name("NOTICES")).exists():
            build_data["force_include"][str(notices)] = "segivf_spark/bin/NOTICES"
        jar = self.jar() if compiles_jar() else os.environ.get("SEGIVF_JAR")
        if jar:
            build_data["force_include"][jar] = "segivf_spark/segivf-spark.jar"
        else:
            self.app.display_warning("There is no Java here, so segivf-spark will have its Python functions but no SQL")
        build_data["pure_python"] = False
        build_data["infer_tag"] = True

    def binary(self, name: str) -> str:
        binary = str(Path(self.scratch.name, name))
        subprocess.run(
            ["go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/segivf-lake"],
            cwd=Path(self.root).parent,
            env={**os.environ, "CGO_ENABLED": "0"},
            check=True,
        )
        notices = runpy.run_path(str(Path(self.root, "../../python/notices.py")))["notices"]
        Path(binary).with_name("NOTICES").write_bytes(notices(Path(self.root).parent / "cmd/segivf-lake"))
        return binary

    def jar(self) -> str:
        pyspark = importlib.util.find_spec("pyspark")
        if not pyspark or not pyspark.origin:
            raise SystemExit(f"segivf-spark's jar is compiled with {build_jar['PYSPARK']}, which is not installed")
        jar = Path(self.scratch.name, "segivf-spark.jar")
        build_jar["build"](Path(pyspark.origin).with_name("jars"), jar)
        return str(jar)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
