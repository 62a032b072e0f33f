"""Compiles the SQL extension by the Scala compiler that Spark includes: build_jar.py SPARK_JARS JAR [FLAG...]."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# The oldest Spark that the jar serves, and so the one to compile against.
PYSPARK = "pyspark==4.0.5"


def find_java() -> str | None:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=Path(home, "bin") if home else None)


def build(spark_jars: Path, jar: Path, *flags: str) -> None:
    java = find_java()
    if not java:
        raise SystemExit("segivf-spark's jar is compiled with Java 17 or later: install it, or set JAVA_HOME")
    sources = sorted((Path(__file__).parent / "scala").glob("*.scala"))
    # The run is over before the optimising compiler pays.
    machine = [java, "-Xmx1g", "-Xss8m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", str(spark_jars / "*")]
    partial = jar.with_suffix(f".{os.getpid()}.jar")
    compiler = ["scala.tools.nsc.Main", "-usejavacp", "-release", "17", "-d", str(partial), *flags]
    if subprocess.run([*machine, *compiler, *sources], check=False).returncode != 0:
        partial.unlink(missing_ok=True)
        raise SystemExit(f"{java} could not compile segivf-spark's jar, which takes Java 17 or later")
    partial.replace(jar)


if __name__ == "__main__":
    build(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
