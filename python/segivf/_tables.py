"""Writes a table to a file, so that it is read by the same code and the same rules as any other."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from ._encode import REFUSALS, check_fields, to_json
from ._errors import InvalidError


def save(table: Any, folder: str) -> str | None:
    """Returns the file's path, or None if there are no rows to write."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    parquet, lines = os.path.join(folder, "table.parquet"), os.path.join(folder, "table.jsonl")
    if polars and isinstance(table, polars.DataFrame | polars.LazyFrame):
        table.lazy().sink_parquet(parquet, compression="uncompressed", statistics=False)
    elif pandas and isinstance(table, pandas.DataFrame) and not _has_arrow():
        return _save_lines(_records(table), lines)
    elif hasattr(table, "__arrow_c_stream__") or pandas and isinstance(table, pandas.DataFrame):
        _save_arrow(table, parquet)
    elif isinstance(table, Iterable) and not isinstance(table, Mapping | bytes) and not hasattr(table, "ndim"):
        return _save_lines(table, lines)
    else:
        raise InvalidError(
            f"add takes a table, a list of dicts or a file, not a {type(table).__name__}; upsert takes arrays"
        )
    return parquet


def _has_arrow() -> bool:
    try:
        import pyarrow.parquet  # noqa: F401
    except ImportError:
        return False
    return True


def _save_arrow(table: Any, path: str) -> None:
    if not _has_arrow():
        raise InvalidError(f"adding a {type(table).__name__} needs pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        rows = pyarrow.RecordBatchReader.from_stream(table)
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with pyarrow.parquet.ParquetWriter(path, rows.schema, **plain) as writer:
            for batch in rows:
                writer.write_batch(batch)
    except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError, pyarrow.ArrowNotImplementedError) as error:
        raise InvalidError(f"the table: {'; '.join(map(str, error.args))}") from None


def _records(frame: Any) -> Iterable[dict[str, Any]]:
    """Takes pandas' index and its missing values as a Parquet file's would be."""
    if frame.index.name is not None:
        frame = frame.reset_index()
    elif frame.index.inferred_type == "string" and not {"id", "_id"} & {str(name).lower() for name in frame.columns}:
        frame = frame.reset_index(names="id")
    for row, missing in zip(frame.to_dict("records"), frame.isna().to_numpy(), strict=True):
        yield {name: value for (name, value), lacks in zip(row.items(), missing, strict=True) if not lacks}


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
