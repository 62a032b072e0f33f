"""Tables and files."""

import datetime
import logging
import os
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import segivf
from conftest import DIM, ROWS, fields_of, random_vectors


def records(vectors, first=0):
    return [{"id": row, "embedding": vector.tolist(), **fields_of(row)} for row, vector in enumerate(vectors, first)]


def arrow(rows):
    table = pa.Table.from_pylist(rows)
    return table.set_column(1, "embedding", table["embedding"].cast(pa.list_(pa.float32(), DIM)))


def frame(rows):
    return pd.DataFrame(rows).assign(embedding=lambda all: [np.float32(each) for each in all.embedding])


def in_files(rows):
    pq.write_table(arrow(rows[:100]), "a.parquet")
    pd.DataFrame(rows[100:]).to_json("b.jsonl", orient="records", lines=True, double_precision=15)
    return ["a.parquet", "b.jsonl"]


TABLES = {
    "arrow": arrow,
    "arrow lists": pa.Table.from_pylist,
    "arrow chunks": lambda rows: pa.concat_tables([arrow(rows).slice(0, 7), arrow(rows).slice(7)]),
    "arrow batch": lambda rows: arrow(rows).to_batches()[0],
    "arrow reader": lambda rows: arrow(rows).to_reader(50),
    "pandas": frame,
    "pandas with ids as its index": lambda rows: frame(rows).set_index("id"),
    "pandas shuffled": lambda rows: frame(rows).sample(frac=1, random_state=1),
    "polars": lambda rows: pl.from_arrow(arrow(rows)),
    "polars lists": pl.DataFrame,
    "polars lazy": lambda rows: pl.LazyFrame(rows),
    "dicts": list,
    "files": in_files,
}


def check(table, vectors):
    with segivf.open("index", precision="float32", text="body") as ix:
        assert ix.add(table) == ROWS
        rows = ix.get(range(ROWS))
        assert [(row.id, row.fields) for row in rows] == [(row, fields_of(row)) for row in range(ROWS)]
        assert np.array_equal([row.vector for row in rows], vectors)
        assert ix.search(vectors[7], text="dogs")[0].id == 7


@pytest.mark.parametrize("kind", TABLES)
def test_each_kind_of_table(kind, vectors, monkeypatch):
    os.mkdir("temporary")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    check(TABLES[kind](records(vectors)), vectors)
    assert os.listdir("temporary") == []


@pytest.mark.parametrize("make", [lambda rows: frame(rows).assign(missing=np.nan).set_index("id"), pl.DataFrame])
def test_frames_need_no_pyarrow(make, vectors, monkeypatch):
    table = make(records(vectors))
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    check(table, vectors)


def test_a_table_is_read_as_its_file_is():
    """Only the table's lists of floats are packed."""
    floats = np.float32([[9, 9], [0.1, 2], [3, np.nan]])
    lists = {str(kind): list(floats.astype(kind)) for kind in ("f2", "f4", "f8")}
    lists |= {"uneven": [[], [1.0], [2.0, 3.0, 4.0]], "null": [[1.0], [1.0], None], "nulls": [[1.0], [1.0], [None]]}
    table = pa.table({"id": [0, 1, 2], "vector": list(np.eye(3, dtype="f2")), "empty": [floats[0, :0]] * 3, **lists})
    pq.write_table(table.slice(1), "table.parquet")
    read = []
    for name, given in {"from table": table.slice(1), "from file": "table.parquet"}.items():
        with segivf.open(name, dim=3) as ix:
            ix.add(given)
            read.append([(row.id, row.vector.tolist(), row.fields) for row in ix.scroll(vectors=True)])
    assert read[0] == read[1] and read[0][0][2]["f4"] == [0.1, 2]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, list])
def test_ids_that_are_strings_stay_strings(table):
    with segivf.open("index", dim=2) as ix:
        ix.add(table([{"id": "7", "vector": [1.0, 0.0], "at": datetime.datetime(2024, 5, 1)}]))
        assert [row.id for row in ix.scroll("at = ?", [datetime.date(2024, 5, 1)])] == ["7"]


@pytest.mark.parametrize("index", [pd.RangeIndex(10, 14, 2, name="id"), pd.Index([10, 12], name="id")])
def test_a_frames_index_gives_the_ids(index):
    with segivf.open("index", dim=2) as ix:
        ix.add(pd.DataFrame({"vector": list(np.eye(2))}, index=index))
        assert [row.id for row in ix.scroll()] == [10, 12]


def test_categories():
    given = {"id": [1, 2], "vector": np.eye(2).tolist(), "kind": ["a", None]}
    with segivf.open("index", dim=2) as ix:
        for table in (
            pl.DataFrame(given).cast({"kind": pl.Categorical}),
            pl.DataFrame(given).cast({"kind": pl.Enum(["a"])}),
            pd.DataFrame(given).astype({"kind": "category"}),
        ):
            ix.add(table)
            assert [row.fields for row in ix.scroll()] == [{"kind": "a"}, {}]
        ix.add(pd.DataFrame(given).assign(kind=pd.cut([1, 7], [0, 5, 10])))
        assert ix.get(2).fields == {"kind": {"left": 5, "right": 10}}


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_table_adds_nothing(table):
    with segivf.open("index", dim=2) as ix:
        assert ix.add(table({"id": [], "vector": []})) == 0


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_fields_may_be_a_frame(table):
    with segivf.open("index", dim=2) as ix:
        ix.upsert([1, 2], np.eye(2), table({"lang": ["en", "de"], "price": [1.5, np.nan]}))
        assert [(row.fields["lang"], row.fields.get("price")) for row in ix.scroll()] == [("en", 1.5), ("de", None)]


def test_rows_without_ids_are_numbered(ix):
    np.save("more.npy", random_vectors(2, seed=5))
    ix.upsert([ROWS], random_vectors(1))
    assert ix.add("more.npy") == 2 and ix.add([]) == 0
    assert ix.search(np.load("more.npy")[1])[0].id == ROWS + 2
    ix.add(records(random_vectors(1), ROWS + 3))
    ix.add("more.npy")
    assert ix.count() == ROWS + 6


def test_choosing_columns(caplog):
    table = pa.table({"key": ["a"], "id": [5], "x": [[1.0, 0.0]], "y": [[0.0, 1.0]]})
    with segivf.open("index", dim=2, text="bdy") as ix:
        with pytest.raises(segivf.InvalidError, match="^the table: .*vector_column"):
            ix.add(table)
        with caplog.at_level(logging.INFO, "segivf"):
            ix.add(table, id_column="key", vector_column="y")
        assert caplog.messages[0].startswith("the table: parquet, 1 rows, 2 dimensions")
        assert caplog.messages[1].startswith("no row has a string in bdy")
        assert (ix.get("a").vector.tolist(), ix.get("a").fields) == ([0, 1], {"id": 5, "x": [1, 0]})
        ix.add([{"id": "b", "bdy": "only words"}], vector_column="none")
        assert ix.search(text="word")[0].id == "b"


def test_what_is_no_table(ix, vectors):
    for table, words in [
        (vectors, "upsert takes arrays"),
        ({"id": [1]}, "not a dict"),
        ([{"vector": [1]}, 3], "row 1: expected a dict"),
        (pd.DataFrame({"a": [1, "x"]}), "column a"),
        ([{"vector": [1, 2]}], "the table: row 0: expected 24 dimensions"),
    ]:
        with pytest.raises(segivf.InvalidError, match=words):
            ix.add(table)
    with pytest.raises(segivf.NotFoundError, match="absent.parquet"):
        ix.add("absent.parquet")


@pytest.fixture
def long_rows():
    """Enough that some are written before the last is read."""
    return records(random_vectors(5000), ROWS)


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_bad_row_takes_back_only_its_table(ix, long_rows, earlier):
    ix.upsert(["earlier"] * earlier)
    long_rows[-1]["embedding"][3] = np.nan
    with pytest.raises(segivf.InvalidError, match="^the table: row 4999: position 3"):
        ix.add(arrow(long_rows))
    ix.commit()
    assert ix.count() == ROWS + earlier


def test_earlier_writes_are_never_lost_in_silence(ix, long_rows):
    ix.upsert(["earlier"])
    long_rows[-1]["id"] = "x" * 2000  # which only the index refuses
    with pytest.raises(segivf.InvalidError, match=r"(?s)row 4999.*rollback\(\)"):
        ix.add(long_rows)
    assert ix.count() == ROWS
    with pytest.raises(segivf.Error, match=r"rollback\(\)"):
        ix.commit()
    ix.rollback()
    ix.upsert(["later"])
    ix.commit()
    assert ix.count() == ROWS + 1
