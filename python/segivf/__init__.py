"""Embedded vector, text and hybrid search.

    with segivf.open("docs.index", text="body") as ix:
        ix.add("docs.parquet")
        hits = ix.search(vector, text="connection reset", k=10, where="lang = ?", params=["en"])

An index is a directory, the same that the segivf command, its server and the Go library open.
"""

from ._errors import ClosedError, CorruptError, Error, InvalidError, LockedError, NotFoundError, ReadOnlyError
from ._index import Index, open
from ._server import Server, serve
from ._types import Column, Hit, Row, Stats

__all__ = [
    "ClosedError",
    "Column",
    "CorruptError",
    "Error",
    "Hit",
    "Index",
    "InvalidError",
    "LockedError",
    "NotFoundError",
    "ReadOnlyError",
    "Row",
    "Server",
    "Stats",
    "open",
    "serve",
]
