"""Turns arguments into the text and the data of a call. cmd/segivf/pythonrequest.go reads them."""

import base64
import datetime
import json
import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from ._errors import InvalidError
from ._types import ID, Choice, Floats, Params, Path

Buffer: TypeAlias = bytes | memoryview
Request: TypeAlias = dict[str, Any]

DENSE, SPARSE, MULTIVECTOR = 0, 2, 3  # as Go's segivf.Kind
ONE_ID = (str, int, np.integer, UUID)


def _plain(value: Any) -> Any:
    """Returns what stands for a value that JSON lacks."""
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, datetime.date):
        return value.isoformat() if value == value else None  # pandas' NaT is a missing value
    if isinstance(value, np.floating):
        return float(str(value))  # as a file's float32 is read, so that 0.1 equals 0.1
    if isinstance(value, np.ndarray) and value.dtype.kind == "M":  # whose tolist may give bare nanoseconds
        return value.astype("datetime64[us]").tolist()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset | range):
        return list(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        return float(value)  # type: ignore[arg-type]
    raise TypeError(f"a value of type {type(value).__name__} can't be stored")


to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain).encode
REFUSALS = (TypeError, ValueError, RecursionError)


def encode(request: Request) -> bytes:
    try:
        return to_json(request).encode()
    except REFUSALS as error:
        for row, fields in enumerate(request.get("values", ())):
            check_fields(row, fields or {})
        raise InvalidError(str(error)) from None


def check_fields(row: int, fields: Mapping[str, Any]) -> None:
    for name, value in fields.items():
        try:
            to_json({name: value}).encode()
        except REFUSALS as error:
            why = "NaN and infinity can't be stored; use None" if "Out of range float" in str(error) else error
            raise InvalidError(f"row {row}: field {name!r}: {why}") from None


def location(path: Path) -> str:
    """Returns a URL as it is, and a path in a form that outlasts a change of directory."""
    text = os.fsdecode(path)
    return text if "://" in text or not text else os.path.abspath(os.path.expanduser(text))


def as_list(values: Any, what: str) -> list[Any]:
    """Takes any sequence: those of numpy, pandas, polars and Arrow too."""
    for method in ("tolist", "to_pylist"):
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidError(f"{what} must be a list, not {type(values).__name__}")
    return list(values)


def records(frame: Any) -> Iterable[dict[str, Any]]:
    """Leaves out a pandas frame's missing values."""
    for row, missing in zip(frame.to_dict("records"), frame.isna().to_numpy(), strict=True):
        yield {name: value for (name, value), lacks in zip(row.items(), missing, strict=True) if not lacks}


def as_fields(given: Any) -> list[Any]:
    """Takes a dict for each row, or a table."""
    if hasattr(given, "to_dicts"):  # polars
        given = given.fill_nan(None).to_dicts()
    elif hasattr(given, "isna") and given.ndim == 2:
        given = records(given)
    return as_list(given, "fields")


def put_ids(request: Request, given: ID | Iterable[ID]) -> bytes:
    """Returns the data of one id or several, which comes last in a call."""
    ids = [given] if isinstance(given, ONE_ID) else as_list(given, "ids")
    kinds = set(map(type, ids))
    for kind in kinds:
        if kind is bool or not issubclass(kind, ONE_ID):
            row = list(map(type, ids)).index(kind)
            raise InvalidError(f"row {row}: an id is a string or an integer, not {ids[row]!r:.60}")
    if not kinds <= {int, str}:
        ids = [_plain_id(each) for each in ids]
    try:
        encoded = [str(each).encode("utf-8", "surrogateescape") for each in ids]
    except UnicodeError as error:
        raise InvalidError(f"an id can't be stored: {error}") from None
    request["rows"], request["idSizes"] = len(ids), list(map(len, encoded))
    request["textIDs"] = all(issubclass(kind, str | UUID) for kind in kinds)
    return b"".join(encoded)


def _plain_id(given: ID) -> object:
    """An enum's str() is its name, so this returns its value."""
    if isinstance(given, str):
        return str.__str__(given)
    return given if isinstance(given, UUID) else int(given)


def floats(values: Any, what: str) -> Floats:
    try:
        return np.ascontiguousarray(values, np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidError(f"{what}: {error}") from None


def raw(array: np.ndarray[Any, Any]) -> Buffer:
    return array.data.cast("B") if array.size else b""


def put_vectors(request: Request, column: str | None, values: Any, kind: int | None = None) -> list[Buffer]:
    """Describes each row's value in one column, and returns their data. The first sets the number of rows."""
    what = f"column {column!r}" if column else "vectors"
    block: Request = {"column": column}
    matrix = None if kind in (SPARSE, MULTIVECTOR) else _as_matrix(values)
    if matrix is not None:
        rows, data = len(matrix), [raw(matrix)]
        block |= {"kind": DENSE, "dim": matrix.shape[1]}
    else:
        each = _rows_of(values, what)
        rows, data = len(each), _put_each(block, each, kind, what)
    if request.setdefault("rows", rows) != rows:
        raise InvalidError(f"{what}: expected {request['rows']} rows, found {rows}")
    if "kind" in block:
        request.setdefault("blocks", []).append(block)
    return data


def _as_matrix(values: Any) -> Floats | None:
    try:
        matrix = np.ascontiguousarray(values, np.float32)
    except (TypeError, ValueError, OverflowError):
        return None  # Taking them row by row copes, or names the fault.
    return matrix if matrix.ndim == 2 and matrix.size else None


def _rows_of(values: Any, what: str) -> list[Any]:
    if hasattr(values, "tocsr"):  # scipy
        matrix = values.tocsr()
        ends = zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)
        return [dict(zip(matrix.indices[a:b].tolist(), matrix.data[a:b].tolist(), strict=True)) for a, b in ends]
    return list(values) if isinstance(values, np.ndarray) and values.ndim else as_list(values, what)


def _put_each(block: Request, rows: list[Any], kind: int | None, what: str) -> list[Buffer]:
    """A row is None, a vector, a matrix, or a dict from indices to values. The first that isn't None says which."""
    data: list[Buffer] = []
    counts = block["counts"] = [0] * len(rows)
    for row, value in enumerate(rows):
        if value is None:
            continue
        where = f"{what}: row {row}"
        if isinstance(value, Mapping):
            if isinstance(next(iter(value), None), str):
                raise InvalidError(f"{where}: a sparse vector's indices are integers; give fields with fields=")
            array, its_kind = floats(list(value.values()), where), SPARSE
            data.append(raw(_indices(value, where)))
        else:
            array = floats(value, where)
            its_kind = MULTIVECTOR if array.ndim == 2 else DENSE
        if its_kind != SPARSE and not array.size:
            raise InvalidError(f"{where}: the vector is empty; a row that has none takes None")
        if np.isscalar(value) or array.ndim > (1 if its_kind == SPARSE else 2):
            raise InvalidError(f"{where}: expected a vector, found {value!r:.40}; give a list with one for each row")
        if block.setdefault("kind", its_kind if kind is None else kind) != its_kind:
            raise InvalidError(f"{where}: expected {_SHAPES[block['kind']]}, found {_SHAPES[its_kind]}")
        if its_kind != SPARSE and block.setdefault("dim", array.shape[-1]) != array.shape[-1]:
            raise InvalidError(f"{where}: expected {block['dim']} dimensions, found {array.shape[-1]}")
        counts[row] = 1 if its_kind == DENSE else len(array)
        data.append(raw(array))
    return data


_SHAPES = {DENSE: "a vector", SPARSE: "a dict from indices to values", MULTIVECTOR: "a matrix"}


def _indices(sparse: Mapping[Any, Any], where: str) -> np.ndarray[Any, Any]:
    indices = np.array(list(sparse))
    if sparse and (indices.dtype.kind not in "iu" or indices.ndim > 1 or indices.min() < 0 or indices.max() >= 2**32):
        raise InvalidError(f"{where}: a sparse vector's indices are integers from 0 to 2**32 - 1")
    return indices.astype(np.uint32)


def put_where(request: Request, where: str | None, params: Params) -> None:
    if where is None:
        if params:
            raise InvalidError("params goes with where")
        return
    if not isinstance(where, str):
        raise InvalidError(f"where is a condition as in SQL, such as \"lang = 'en'\", not a {type(where).__name__}")
    request["where"] = where
    if isinstance(params, Mapping):
        request["params"] = {name: _parameter(value) for name, value in params.items()}
    elif params is not None:
        request["params"] = [_parameter(value) for value in as_list(params, "params")]


def _parameter(value: Any) -> Any:
    """A time goes as an object, since a string must stay a string."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.datetime64):
        value = _plain(value)
    if isinstance(value, datetime.datetime):
        return {"time": (value if value.tzinfo else value.replace(tzinfo=datetime.timezone.utc)).isoformat()}
    if isinstance(value, datetime.date):
        return {"time": f"{value.isoformat()}T00:00:00Z"}
    if isinstance(value, Mapping):
        raise InvalidError("a parameter is a value or a list of values, not a dict")
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_parameter(element) for element in as_list(value, "a parameter")]
    return value


def put_choices(request: Request, fields: Choice, vectors: Choice) -> None:
    if fields is False:
        request["noFields"] = True
    elif fields is not True:
        request["onlyFields"] = _names(fields, "fields")
    if vectors is True:
        request["vectors"] = True
    elif vectors is not False:
        request["onlyVectors"] = _names(vectors, "vectors")


def _names(names: Iterable[str], what: str) -> list[str]:
    listed = [names] if isinstance(names, str) else as_list(names, what)
    if not all(isinstance(name, str) for name in listed):
        raise InvalidError(f"{what} is True, False or a list of names")
    return listed


def positive(value: Any, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = 0
    if not 0 < number < 2**31:
        raise InvalidError(f"{what} must be a whole number from 1 to 2**31 - 1, not {value!r:.40}")
    return number


def decode_vectors(vectors: dict[str, Any]) -> None:
    """Turns the bytes in an answer into arrays."""
    for column, value in vectors.items():
        if isinstance(value, bytearray):
            vectors[column] = np.frombuffer(value, np.float32)
        elif isinstance(value, list):
            vectors[column] = np.frombuffer(bytearray().join(value), np.float32).reshape(len(value), -1)
