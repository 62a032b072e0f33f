"""An open index."""

import atexit
import itertools
import os
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn, overload

import numpy as np

from . import _encode, _queries
from ._encode import DENSE, MULTIVECTOR, SPARSE, Buffer, Request
from ._engine import SIZES, Engine
from ._errors import ClosedError, Error, InvalidError, NotFoundError
from ._progress import in_session
from ._types import ID, Choice, Column, Floats, Hit, Match, Metric, Params, Path, Precision, Progress, Row, Stats

_open: "weakref.WeakSet[Index]" = weakref.WeakSet()


def open(
    path: Path,
    *,
    dim: int | None = None,
    metric: Metric | None = None,
    precision: Precision | None = None,
    text: str | Sequence[str] | None = None,
    columns: Mapping[str, Column] | None = None,
    read_only: bool = False,
    progress: bool | Progress = True,
    take_over: bool = False,
    cache_dir: Path | None = None,
    cache_size: int | None = None,
) -> "Index":
    """Opens the index at a path or an s3:// URL. With any setting, it creates one if there is none.

    dim, metric and precision describe the vectors; without dim, the first ones give it. text names the fields to
    search by their words, and columns describes any others. Settings that contradict the index are refused.

    One Index at a time may write; any number may be read_only. A call that takes over a second draws its progress on
    a terminal or in a notebook, unless progress is False, or is a function to call with the method's name and the
    share that is done, or None.

    In a bucket, take_over replaces a writer that has not closed the index. What is read is kept in cache_dir, or else
    in temporary files, up to cache_size MiB.
    """
    bucket = {
        "takeOver": bool(take_over),
        "cacheDir": "" if cache_dir is None else _encode.location(cache_dir),
        "cacheSize": 0 if cache_size is None else _encode.positive(cache_size, "cache_size"),
    }
    wanted: dict[str, Any] = {name: {"kind": "text"} for name in ([text] if isinstance(text, str) else text or ())}
    for name, column in (columns or {}).items():
        if not isinstance(column, Mapping) or not set(column) <= set(Column.__annotations__):
            raise InvalidError(f"column {name!r}: expected a dict with any of {list(Column.__annotations__)}")
        wanted[name] = wanted.get(name, {}) | dict(column)
    dense = {"dim": None if dim is None else _encode.positive(dim, "dim"), "metric": metric, "precision": precision}
    for setting, value in dense.items():
        if value is not None:
            wanted.setdefault("", {})[setting] = value
    where = _encode.location(path)
    if in_session() and not read_only:  # A cell that runs again would find its earlier Index in the way.
        for earlier in list(_open):
            if earlier._writes == where and earlier._engine.child.owned:
                gone = "://" not in where and not os.path.exists(where)
                _close(earlier._engine, discard=gone, why="the index was closed when it was opened again")
    engine = Engine(progress)
    try:
        engine.call({"op": "open", "path": where, "columns": wanted, "readOnly": bool(read_only)} | bucket)
    except BaseException as error:
        engine.stop("the index was never opened")
        if isinstance(error, NotFoundError) and not wanted and not read_only:
            raise NotFoundError(f"{error}; to create one, give a setting such as dim or text") from None
        raise
    return Index._of(engine, os.fsdecode(path), None if read_only else where)


def _close(engine: Engine, discard: bool = False, why: str = "the index is closed") -> None:
    """After Ctrl-C the index is still open."""
    try:
        if engine.child.owned and not engine.ended:
            engine.call({"op": "close", "discard": discard})
    except Error:
        engine.stop(why)
        if not discard:
            raise
    engine.stop(why)


@atexit.register
def _close_all() -> None:
    crashed = hasattr(sys, "last_value") and not in_session()
    for index in list(_open):
        try:
            _close(index._engine, discard=crashed)
        except Error as error:
            print(f"segivf: {index._name}: {error}", file=sys.stderr)


class Index:
    """An index that segivf.open has opened. Threads and forked processes may share it.

    Reads see all earlier writes, which are durable after commit or close. Ctrl-C cancels any call.
    """

    __module__ = "segivf"
    _engine: Engine
    _name: str
    _writes: str | None  # its location, unless it is read-only

    def __init__(self) -> None:
        raise TypeError("an Index comes from segivf.open")

    @classmethod
    def _of(cls, engine: Engine, name: str, writes: str | None) -> "Index":
        index = cls.__new__(cls)
        index._engine, index._name, index._writes = engine, name, writes
        weakref.finalize(index, _close, engine).atexit = False  # type: ignore[misc,unused-ignore]
        _open.add(index)
        return index

    # Writing

    def upsert(
        self,
        ids: ID | Iterable[ID],
        vectors: Any = None,
        fields: Iterable[Any] | None = None,
    ) -> None:
        """Adds rows, or wholly replaces those with the same ids: all of them, or after an error none.

        vectors has a vector for each id, or is a dict of such lists by column. A sparse vector is a dict from indices
        to values, a multivector is a matrix, and None is no vector. fields has a dict for each id, or is a table.
        """
        if isinstance(ids, _encode.ONE_ID):
            raise InvalidError("upsert takes lists, also for one row: upsert([id], [vector], [fields])")
        request: Request = {"op": "upsert"}
        encoded_ids = _encode.put_ids(request, ids)
        data: list[Buffer] = []
        if isinstance(vectors, Mapping):
            for column, values in vectors.items():
                data += _encode.put_vectors(request, column, values)
        elif vectors is not None:
            data = _encode.put_vectors(request, None, vectors)
        if fields is not None:
            rows = request["values"] = _encode.as_fields(fields)
            if len(rows) != request["rows"]:
                raise InvalidError(f"fields: expected {request['rows']} rows, found {len(rows)}")
            for row, each in enumerate(rows):
                if not isinstance(each, (dict, type(None), Mapping)):
                    raise InvalidError(f"fields: row {row}: expected a dict, found {type(each).__name__}")
        if request["rows"]:
            self._engine.call(request, [*data, encoded_ids])

    def add(
        self,
        table: Any,
        *,
        id_column: str | None = None,
        vector_column: str | None = None,
        column: str | None = None,
        format: str | None = None,
    ) -> int:
        """Adds the rows of a table, a file or a list of files, as `segivf add` does, and returns their number.

        A table is one of Arrow, pandas or polars, or a list of dicts. Its columns other than the id and the vector
        become fields, and rows without ids are numbered. column names the index's dense column, if it has several.
        After an error none of the rows stay.
        """
        request: Request = {"op": "add", "idColumn": id_column, "vectorColumn": vector_column, "column": column}
        paths = table if isinstance(table, list | tuple) and table else [table]
        if all(isinstance(path, str | os.PathLike) for path in paths):
            request |= {"paths": list(map(_encode.location, paths)), "format": format}
            return int(self._engine.call(request)[0])

        import tempfile  # Most programs never need these two.

        from . import _tables

        with tempfile.TemporaryDirectory(prefix="segivf-", ignore_cleanup_errors=True) as folder:
            path, packed = _tables.save(table, folder)
            request |= {"paths": [path], "packed": packed, "name": "the table"}
            return int(self._engine.call(request)[0]) if path else 0

    def delete(self, ids: ID | Iterable[ID] | None = None, *, where: str | None = None, params: Params = None) -> None:
        """Deletes rows by id, or those that match a condition. An id that is absent is no error."""
        if (ids is None) == (where is None):
            raise InvalidError("give either ids or where")
        request: Request = {"op": "delete"}
        _encode.put_where(request, where, params)
        self._engine.call(request, [] if ids is None else [_encode.put_ids(request, ids)])

    def commit(self) -> None:
        """Makes all earlier writes durable, and visible to other processes."""
        self._engine.call({"op": "commit"})

    def rollback(self) -> None:
        """Discards every write since the last commit, whichever thread made it."""
        self._engine.call({"op": "rollback"})

    # Reading

    def search(
        self,
        vector: Any = None,
        *,
        text: str | None = None,
        sparse: Mapping[int, float] | None = None,
        multivector: Any = None,
        k: int = 10,
        where: str | None = None,
        params: Params = None,
        column: str | None = None,
        match: Match = "any",
        recall: float | None = None,
        exact: bool = False,
        fields: Choice = True,
        vectors: Choice = False,
    ) -> list[Hit]:
        """Returns the k best rows, best first. With several of vector, text, sparse and multivector it is hybrid.

        where is a condition as in SQL, whose ? or :name take their values from params. recall is the share of the
        true neighbours to aim for, 0.95 by default. fields and vectors are True, False or the names to return.
        """
        dense = b"" if vector is None else _queries.one_vector(vector)
        words = b"" if text is None else _queries.one_text(text)
        settings = len(dense), k, column, match, recall, exact, fields, vectors
        if not dense and text is None and sparse is None and multivector is None:
            raise InvalidError("give a vector or a text to search by; scroll lists rows without one")
        if sparse is None and multivector is None and params is None and (usual := _queries.usual(settings, where)):
            sizes = SIZES.pack(len(usual), len(dense) + len(words))
            found = self._engine.exchange("search", [sizes + usual + dense + words])
        else:
            request = _queries.request(where, params, *settings)
            data: list[Buffer] = [dense]
            if multivector is not None:
                data += _encode.put_vectors(request, None, [multivector], MULTIVECTOR)
            if sparse is not None:
                data += _encode.put_vectors(request, None, sparse if hasattr(sparse, "tocsr") else [sparse], SPARSE)
            found = self._engine.call(request, [*data, words])
        hits = list(itertools.starmap(Hit, found))
        if vectors is not False:
            for hit in hits:
                _encode.decode_vectors(hit.vectors)
        return hits

    def search_batch(
        self,
        matrix: Any = None,
        *,
        text: Iterable[str] | None = None,
        sparse: Any = None,
        multivector: Any = None,
        k: int = 10,
        where: str | None = None,
        params: Params = None,
        column: str | None = None,
        match: Match = "any",
        recall: float | None = None,
        exact: bool = False,
    ) -> tuple[np.ndarray[Any, Any], Floats]:
        """Runs many searches on all the cores, and returns ids and scores, as arrays with k columns.

        The ids are int64 if all are integers, and otherwise objects. Where a query has fewer than k hits, the score
        is NaN, and the id is -1 or None.
        """
        request: Request = {"op": "search_batch", "noFields": True}
        data: list[Buffer] = []
        for kind, values in ((DENSE, matrix), (MULTIVECTOR, multivector), (SPARSE, sparse)):
            if values is not None:
                data += _encode.put_vectors(request, None, values, kind)
        if text is not None:
            texts = request["texts"] = _encode.as_list(text, "text")
            for each in texts:
                _queries.one_text(each)
            if request.setdefault("rows", len(texts)) != len(texts):
                raise InvalidError(f"text: expected {request['rows']} rows, found {len(texts)}")
        if "rows" not in request:
            raise InvalidError("give vectors or texts to search by")
        _queries.put_settings(request, k, column, match, recall, exact)
        _encode.put_where(request, where, params)
        counts, found_scores, found_ids = self._engine.call(request, data)
        filled = np.arange(k) < np.frombuffer(counts, np.int64)[:, None]
        scores = np.full(filled.shape, np.nan, np.float32)
        scores[filled] = np.frombuffer(found_scores, np.float32)
        ids: np.ndarray[Any, Any]
        if isinstance(found_ids, list):
            ids = np.full(filled.shape, None, object)
            ids[filled] = np.array(found_ids, object)
        else:
            ids = np.full(filled.shape, -1, np.int64)
            ids[filled] = np.frombuffer(found_ids, np.int64)
        return ids, scores

    @overload
    def get(  # type: ignore[overload-overlap]  # a str is iterable too
        self, ids: ID, *, fields: Choice = True, vectors: Choice = True
    ) -> Row | None: ...

    @overload
    def get(self, ids: Iterable[ID], *, fields: Choice = True, vectors: Choice = True) -> list[Row | None]: ...

    def get(
        self, ids: ID | Iterable[ID], *, fields: Choice = True, vectors: Choice = True
    ) -> Row | None | list[Row | None]:
        """Returns the row with an id, or None. For several ids it returns a list of those, in their order."""
        request: Request = {"op": "get"}
        _encode.put_choices(request, fields, vectors)
        rows = [found and _row(found) for found in self._engine.call(request, [_encode.put_ids(request, ids)])]
        return rows[0] if isinstance(ids, _encode.ONE_ID) else rows

    def count(self, where: str | None = None, params: Params = None) -> int:
        """Returns the number of rows, or of those that match a condition."""
        request: Request = {"op": "count"}
        _encode.put_where(request, where, params)
        return int(self._engine.call(request)[0])

    def scroll(
        self, where: str | None = None, params: Params = None, *, fields: Choice = True, vectors: Choice = False
    ) -> Iterator[Row]:
        """Yields all rows, or those that match, in the order of their stored ids. It fetches a page at a time."""
        request: Request = {"op": "scroll"}
        _encode.put_where(request, where, params)
        _encode.put_choices(request, fields, vectors)

        def rows(page: tuple[Any, ...]) -> Iterator[Row]:
            while True:
                yield from map(_row, page[:-1])
                if page[-1] is None:
                    return
                page = self._engine.call(request, [page[-1].encode("utf-8", "surrogateescape")])

        return rows(self._engine.call(request))

    def stats(self) -> Stats:
        """Returns the index's size and its columns."""
        stats: Stats = self._engine.call({"op": "stats"})[0]
        return stats

    def refresh(self) -> None:
        """Moves a read-only index to the latest commit."""
        self._engine.call({"op": "refresh"})

    # Upkeep

    def compact(self) -> None:
        """Merges all segments into one, for the last bit of speed in an index at rest."""
        self._engine.call({"op": "compact"})

    def backup(self, path: Path, *, keep: int | None = None, take_over: bool = False) -> None:
        """Copies the index, which must have no uncommitted writes, or brings an earlier copy up to date.

        The copy keeps so many generations, or as many as it has. take_over is as for open, where path is an s3:// URL.
        """
        kept = 0 if keep is None else _encode.positive(keep, "keep")
        self._engine.call({"op": "backup", "path": _encode.location(path), "keep": kept, "takeOver": bool(take_over)})

    def close(self) -> None:
        """Commits, and ends the index's process. In a forked process it only lets go. Later calls do nothing."""
        _close(self._engine)

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        """Closes the index. After an exception, it first discards what wasn't committed."""
        fine = error is None or isinstance(error, GeneratorExit) or isinstance(error, SystemExit) and not error.code
        _close(self._engine, discard=not fine)

    def __repr__(self) -> str:
        about = "closed"
        with suppress(ClosedError):
            stats = self.stats()
            parts = [f"{stats['rows']:,} row{'' if stats['rows'] == 1 else 's'}"]
            parts += itertools.starmap(_describe, stats["columns"].items())
            about = "; ".join(parts if self._writes else [*parts, "read-only"])
        return f"<segivf.Index {self._name!r}: {about}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Index can't be pickled; in the other process, use segivf.open(path, read_only=True)")


def _describe(name: str, column: Column) -> str:
    words = [f"{name}:"] if name else []
    if "language" in column:
        words.append(column["language"])
    if column["kind"] != "dense":
        words.append(column["kind"])
    if "dim" in column:
        words.append(f"{column['dim']} dimensions, {column['metric']}")
    return " ".join(words)


def _row(found: tuple[Any, ...]) -> Row:
    row = Row(*found)
    _encode.decode_vectors(row.vectors)
    return row
