"""Writes a table to a file, so that it is read by the same code and the same rules as any other."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._encode import REFUSALS, check_fields, records, to_json
from ._errors import InvalidError


def save(table: Any, folder: str) -> tuple[str | None, dict[str, int]]:
    """Returns the file's path, or None if there are no rows to write, and vecfile's Options.Packed."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    of_pandas = pandas is not None and isinstance(table, pandas.DataFrame)
    of_polars = polars is not None and isinstance(table, polars.DataFrame | polars.LazyFrame)
    parquet, lines = os.path.join(folder, "table.parquet"), os.path.join(folder, "table.jsonl")
    if hasattr(table, "shape") and table.shape[:1] == (0,):  # Its columns may have no types yet.
        return None, {}
    if of_pandas and table.index.name is not None and table.index.name not in table.columns:
        table = table.reset_index()  # Arrow would leave out an index that is a range.
    if (of_pandas or hasattr(table, "__arrow_c_stream__")) and _has_arrow():
        if of_polars:
            table = table.to_arrow()  # Its stream has categories in a form that pyarrow can't write.
        return parquet, _save_arrow(table, parquet, whole=of_pandas)
    if of_polars:
        table.lazy().sink_parquet(parquet, compression="uncompressed", statistics=False)
        return parquet, {}
    if of_pandas:
        if table.index.inferred_type == "string" and not {"id", "_id"} & {str(name).lower() for name in table.columns}:
            table = table.reset_index(names="id")  # as in a Parquet file
        return _save_lines(records(table), lines), {}
    if hasattr(table, "__arrow_c_stream__"):
        raise InvalidError(f"adding a {type(table).__name__} needs pyarrow")
    if isinstance(table, Iterable) and not isinstance(table, Mapping | bytes) and not hasattr(table, "ndim"):
        return _save_lines(table, lines), {}
    raise InvalidError(f"add takes a table, dicts or a file, not a {type(table).__name__}; upsert takes arrays")


def _has_arrow() -> bool:
    try:
        import pyarrow.parquet  # noqa: F401
    except ImportError:
        return False
    return True


def _save_arrow(table: Any, path: str, whole: bool) -> dict[str, int]:
    """A table that is whole in memory is packed. A stream is not, since its later rows may not suit that."""
    import pyarrow as pa
    import pyarrow.parquet

    packed = {}
    try:
        if whole or isinstance(table, pa.Table | pa.RecordBatch):
            table = pa.table(table)
            for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
                if (as_bytes := _pack(column)) is not None:
                    table, packed[name] = table.set_column(at, name, as_bytes), column.type.value_type.byte_width
                elif pa.types.is_dictionary(column.type) and isinstance(column.type.value_type, pa.ExtensionType):
                    decoded = [chunk.dictionary_decode() for chunk in column.chunks]  # as pandas.cut makes
                    table = table.set_column(at, name, pa.chunked_array(decoded))
        rows = pa.RecordBatchReader.from_stream(table)
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with pyarrow.parquet.ParquetWriter(path, rows.schema, **plain) as writer:
            for batch in rows:
                writer.write_batch(batch)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InvalidError(f"the table: {'; '.join(map(str, error.args))}") from None
    return packed


def _pack(column: Any) -> Any:
    """Views lists of floats, of one length and with no nulls, as byte arrays. It returns None for anything else."""
    import pyarrow as pa

    kind = column.type
    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) or column.null_count:
        return None
    if not pa.types.is_floating(kind.value_type) or not len(column):
        return None
    length, size, chunks = len(column[0]), kind.value_type.byte_width, []
    for chunk in filter(len, column.chunks):
        values = chunk.flatten()
        uneven = not isinstance(kind, pa.FixedSizeListType) and (np.diff(chunk.offsets.to_numpy()) != length).any()
        if not length or uneven or values.null_count:
            return None
        data = values.buffers()[1].slice(values.offset * size)
        chunks.append(pa.Array.from_buffers(pa.binary(length * size), len(chunk), [None, data]))
    return pa.chunked_array(chunks)


def _save_lines(rows: Iterable[Any], path: str) -> str | None:
    with open(path, "wb") as file:
        for row, fields in enumerate(rows):
            if not isinstance(fields, Mapping):
                raise InvalidError(f"row {row}: expected a dict, found {type(fields).__name__}")
            try:
                file.write(to_json(fields).encode() + b"\n")
            except REFUSALS:
                check_fields(row, fields)
                raise
        return path if file.tell() else None
