"""What the methods take and give."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict
from uuid import UUID

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float32]]
ID: TypeAlias = str | int | np.integer[Any] | UUID
Path: TypeAlias = str | os.PathLike[str]
Params: TypeAlias = Sequence[Any] | Mapping[str, Any] | None
Choice: TypeAlias = bool | Iterable[str]
Metric: TypeAlias = Literal["cosine", "dot", "l2", "l1"]
Precision: TypeAlias = Literal["int8", "float32", "float16", "int6", "uint8"]
Match: TypeAlias = Literal["any", "all", "phrase", "syntax"]
Progress: TypeAlias = Callable[[str, float | None], object]


class Column(TypedDict, total=False):
    """A column's settings. Those that are left out take the stored value, or else the default."""

    kind: Literal["dense", "text", "sparse", "multivector"]
    dim: int
    metric: Metric
    precision: Precision
    field: str
    language: str
    idf: bool


class Stats(TypedDict):
    """An index's size and settings."""

    rows: int
    deleted: int
    segments: int
    bytes: int
    generation: int
    columns: dict[str, Column]


class _WithVectors:
    __slots__ = ()
    vectors: dict[str, Any]

    @property
    def vector(self) -> Floats | None:
        """The dense vector that has no name, or else the only one."""
        dense = [v for v in self.vectors.values() if getattr(v, "ndim", 0) == 1]
        found: Floats | None = self.vectors.get("", dense[0] if len(dense) == 1 else None)
        return found

    def __eq__(self, other: object) -> bool:
        """A dataclass's own would fail on arrays."""
        return self._comparable() == other._comparable() if isinstance(other, type(self)) else NotImplemented

    def _comparable(self) -> list[Any]:
        vectors = {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in self.vectors.items()}
        return [getattr(self, part, None) for part in ("id", "score", "fields")] + [vectors]

    def _show(self, *parts: str) -> str:
        shown = [f"{part}={getattr(self, part)!r}" for part in parts]
        if self.vectors:
            shown.append(f"vectors=<of {list(self.vectors)}>")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(slots=True, repr=False, eq=False)
class Row(_WithVectors):
    """A stored row. Its vectors go by their columns' names: arrays, or for a sparse one a dict."""

    id: int | str
    fields: dict[str, Any]
    vectors: dict[str, Any]

    def __repr__(self) -> str:
        return self._show("id", "fields")


@dataclass(slots=True, repr=False, eq=False)
class Hit(_WithVectors):
    """A row that a search found."""

    id: int | str
    score: float
    fields: dict[str, Any]
    vectors: dict[str, Any]

    def __repr__(self) -> str:
        return self._show("id", "score", "fields")
