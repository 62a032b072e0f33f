"""Finds the Go binary, and ships it to the executors."""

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


def worker(context: SparkContext, common: tasks.Message) -> tasks.Worker:
    """Returns a worker for the context's executors, which get the binary once."""
    if context not in _shipped:
        context.addFile(find())
        _shipped.add(context)
    return tasks.Worker(Path(find()).name, common)
