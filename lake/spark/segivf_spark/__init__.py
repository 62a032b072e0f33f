"""Build and search segivf indexes of Iceberg and Hudi tables on Spark."""

from .binary import jar_path
from .jobs import build_index, search
from .tasks import SegivfError

__all__ = ["SegivfError", "build_index", "jar_path", "search"]
