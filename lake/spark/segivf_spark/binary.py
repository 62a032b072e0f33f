"""Finds the Go binary and the jar, and ships the binary to the executors."""

import os
import shutil
import weakref
from pathlib import Path

from pyspark import SparkContext, cloudpickle

from . import tasks

cloudpickle.register_pickle_by_value(tasks)  # type: ignore[no-untyped-call,unused-ignore]

_shipped: weakref.WeakSet[SparkContext] = weakref.WeakSet()


def find() -> str:
    """Returns the binary that SEGIVF_LAKE names, or else the package's own."""
    found = os.environ.get("SEGIVF_LAKE") or shutil.which("segivf-lake", path=Path(__file__).parent / "bin")
    if not found:
        raise tasks.SegivfError("this copy of segivf-spark has no binary: set SEGIVF_LAKE to the path of segivf-lake")
    return found


def jar_path() -> str:
    """Returns the path of the SQL extension's jar, for spark.jars."""
    jar = Path(__file__).with_name("segivf-spark.jar")
    if not jar.exists():
        raise tasks.SegivfError(
            "this copy of segivf-spark has no jar, since it was built without Java: "
            "install Java 17 or later and build it again, or install a release's wheel"
        )
    return str(jar)


def ship(context: SparkContext) -> str:
    """Gives the context's executors the binary, once. Returns its name there."""
    if context not in _shipped:
        context.addFile(find())
        _shipped.add(context)
    return Path(find()).name
