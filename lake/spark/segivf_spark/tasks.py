"""What runs on executors: each task is one call of the Go binary, which turns records into records.

Spark receives this module by value, so executors need nothing installed, and it imports nothing
from the rest of the package.
"""

import base64
import contextlib
import itertools
import json
import os
import pickle
import re
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Any

from pyspark import SparkFiles, TaskContext

Message = dict[str, Any]
# The next stage's task that is to get some bytes, their place among its others, and the bytes.
Record = tuple[tuple[int, int], bytes]

NO_TASK = b"{}"
_HEADER = ">iqI"


class SegivfError(RuntimeError):
    """A step failed. The message is the binary's own."""


def step(binary: str, name: str, request: Message | bytes, records: Iterable[Record] = ()) -> Any:
    """Runs one step of the binary on the driver, and returns its reply."""
    shared = request if isinstance(request, bytes) else json.dumps(request).encode()
    ((_, reply),) = _pipe(binary, name, shared, NO_TASK, records, None)
    return json.loads(reply)


def run(shipped: str, name: str, shared: bytes, task: bytes, records: Iterable[Record]) -> Iterator[Record]:
    """Runs a task of a stage, with the binary that was shipped under a name."""
    context = TaskContext.get()
    env = {**os.environ, "GOMAXPROCS": str(context.cpus())} if context else None
    return _pipe(SparkFiles.get(shipped), name, shared, task, records, env)


def _pipe(
    binary: str, name: str, shared: bytes, task: bytes, records: Iterable[Record], env: dict[str, str] | None
) -> Iterator[Record]:
    # The output goes to a file, so that feeding the step takes no second thread.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as notes:
        with subprocess.Popen([binary, "step", name], stdin=subprocess.PIPE, stdout=out, stderr=notes, env=env) as process:
            assert process.stdin
            try:
                with contextlib.suppress(BrokenPipeError), process.stdin:  # A step that has failed says why.
                    for address, data in itertools.chain([((0, 0), shared), ((0, 0), task)], records):
                        process.stdin.writelines([struct.pack(_HEADER, *address, len(data)), data])
            except BaseException:
                process.kill()
                raise
        out.seek(0)
        notes.seek(0)
        if process.returncode != 0:
            message = notes.read().decode(errors="replace").strip()
            raise SegivfError(message or f"step {name} ended with the status {process.returncode}")
        while header := out.read(struct.calcsize(_HEADER)):
            to, order, length = struct.unpack(_HEADER, header)
            yield (to, order), out.read(length)


def batches(partition: int, rows: Iterable[tuple[Any, ...]], size: int) -> Iterator[Record]:
    """Packs (id, vector, filter, text) rows as a search's first records. One with no vector or text has no hits."""
    present = (row for row in rows if row[1] is not None or row[3])
    for number in itertools.count():
        chunk = list(itertools.islice(present, size))
        if not chunk:
            return
        ids, vectors, filters, texts = zip(*chunk, strict=True)
        batch: Message = {
            "vectors": [_pack(query_id, vector or []) for query_id, vector in zip(ids, vectors, strict=True)],
            "filters": filters if any(filters) else None,
            "texts": texts if any(texts) else None,
            "carried": base64.b64encode(pickle.dumps(ids)).decode(),
        }
        yield (partition, number), json.dumps(batch).encode()


def _pack(query_id: Any, vector: list[float]) -> str:
    try:
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    except (struct.error, OverflowError) as error:
        raise SegivfError(f"query {query_id!r} holds a null, or a number too large for float32") from error


def hits(record: Record, columns: list[Message], count_bad: bool) -> Iterator[tuple[Any, ...]]:
    """Yields a row for each hit in one of a search's last records."""
    answer = json.loads(record[1])
    ids, fields = pickle.loads(base64.b64decode(answer["carried"])), {"shape": "struct", "parts": columns}
    bad = [answer.get("bad_vectors", 0)] if count_bad else []
    for query, (query_id, found) in enumerate(zip(ids, answer["hits"], strict=True)):
        for i, hit in enumerate(found):
            row = query_id, i + 1, hit["id"], float(hit["score"]), hit["file"], hit["position"], answer["method"]
            values = [typed(fields, answer["fields"][query][i])] if columns else []
            yield (*row, *values, *bad)


def shape_of(column: Message) -> str:
    """Returns the name of a column's type, without a size, a precision or a unit."""
    return re.split(r"[^a-z]", column.get("shape", ""))[0]


def _timestamp(text: str) -> datetime:
    whole, _, fraction = text.removesuffix("Z").partition(".")
    return datetime.fromisoformat(whole).replace(microsecond=int(fraction[:6].ljust(6, "0")))


# A map's keys come as text, so these take that too.
_SCALARS: dict[str, Callable[[Any], Any]] = {
    "boolean": lambda value: value in (True, "true"),
    "int": int,
    "long": int,
    "time": int,
    "float": float,
    "double": float,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "timestamp": _timestamp,
    "timestamptz": lambda text: _timestamp(text).replace(tzinfo=timezone.utc),
    "binary": bytes.fromhex,
    "fixed": bytes.fromhex,
}


def typed(column: Message, value: Any) -> Any:
    """Returns a column's value, which has come as JSON, as Spark takes it."""
    shape, parts = shape_of(column), column.get("parts", [])
    if value is None:
        return None
    if "packed" in column:
        return [float(element) for element in value]
    if shape == "struct":
        return tuple(typed(part, value[part["name"]]) for part in parts)
    if shape == "list":
        return [typed(parts[0], element) for element in value]
    if shape == "map":
        return {typed(parts[0], key): typed(parts[1], entry) for key, entry in value.items()}
    return _SCALARS.get(shape, str)(value)
