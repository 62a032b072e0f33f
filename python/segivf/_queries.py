"""The requests of searches.

A search pushes the interpreter out of the CPU's caches, so each line that runs for one costs several times what it
seems to. Most searches therefore reuse the encoded request of an earlier one.
"""

import functools
from typing import Any

import numpy as np

from . import _encode
from ._encode import Request
from ._errors import InvalidError
from ._types import Choice, Match, Params

_FLOAT32 = np.dtype(np.float32)
_REMEMBERED = 256  # requests, each of which holds on to its condition
_LONGEST_WHERE = 4096  # of those


def one_vector(vector: Any) -> bytes:
    if type(vector) is np.ndarray and vector.dtype is _FLOAT32 and vector.ndim == 1 and (data := vector.tobytes()):
        return data
    if isinstance(vector, str):
        raise InvalidError("the first argument is a vector; search by words with text=")
    array = _encode.floats(vector, "vector")
    if array.size != array.shape[-1] or not array.size:
        raise InvalidError(f"expected one vector, found the shape {array.shape}; search_batch takes several")
    return array.tobytes()


def one_text(text: Any) -> bytes:
    if not isinstance(text, str):
        raise InvalidError(f"a text is a string, not {text!r:.40}")
    return text.encode(errors="replace")


def put_settings(request: Request, k: int, column: str | None, match: Match, recall: float | None, exact: bool) -> None:
    request["k"] = _encode.positive(k, "k")
    if column is not None:
        request["column"] = column
    if match != "any":
        request["match"] = match
    if recall is not None:
        if not 0 < recall <= 1:
            raise InvalidError(f"recall must be above 0 and at most 1, not {recall}")
        request["recall"] = recall
    if exact:
        request["exact"] = True


def request(
    where: str | None,
    params: Params,
    vector_bytes: int,
    k: int,
    column: str | None,
    match: Match,
    recall: float | None,
    exact: bool,
    fields: Choice,
    vectors: Choice,
) -> Request:
    """Returns that of a single search, whose words come after its vectors in the call's data."""
    made: Request = {"op": "search", "rows": 1}
    if vector_bytes:
        made["blocks"] = [{"dim": vector_bytes // _FLOAT32.itemsize}]
    put_settings(made, k, column, match, recall, exact)
    _encode.put_where(made, where, params)
    _encode.put_choices(made, fields, vectors)
    return made


@functools.lru_cache(_REMEMBERED, typed=True)
def _remembered(where: str | None, *settings: Any) -> bytes:
    return _encode.encode(request(where, None, *settings))


def usual(settings: tuple[Any, ...], where: str | None) -> bytes | None:
    """Returns the encoded request, if it is one that can be remembered."""
    try:
        return None if where and len(where) > _LONGEST_WHERE else _remembered(where, *settings)
    except TypeError:  # as for a list of fields
        return None
