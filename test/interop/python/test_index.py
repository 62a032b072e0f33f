"""Writing and reading."""

import datetime
import decimal
import enum
import os
import pickle
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import segivf
from conftest import DIM, ROWS, fields_of, nearest, random_vectors


def ids_of(rows):
    return [row.id for row in rows]


def test_search_finds_the_true_neighbours(ix, vectors):
    query = random_vectors(1, seed=2)[0]
    ids, scores = nearest(vectors, query, 5)
    for given in (query, query.tolist(), query.astype(">f8"), query[None], np.repeat(query, 2)[::2]):
        hits = ix.search(given, k=5)
        assert ids_of(hits) == ids and [hit.score for hit in hits] == pytest.approx(scores, abs=1e-5)
    assert (hits[0].fields, hits[0].vector) == (fields_of(ids[0]), None)
    assert list(pd.DataFrame(hits).id) == ids
    assert pickle.loads(pickle.dumps(hits)) == hits
    even, _ = nearest(vectors[::2], query, 5)
    assert ids_of(ix.search(query, k=5, where="lang = 'en'", recall=0.99)) == [2 * row for row in even]


def test_text_and_hybrid(ix, vectors):
    assert ids_of(ix.search(text="note 17", match="all")) == [17]
    assert {hit.id % 3 for hit in ix.search(text="dog", k=ROWS)} == {1}
    assert set(ids_of(ix.search(vectors[5], text="17", k=2))) == {5, 17}
    assert ix.search(text="") == []


def test_chosen_fields_and_vectors(ix, vectors):
    for read in (
        lambda **choice: ix.search(vectors[0], k=1, **choice)[0],
        lambda **choice: ix.get(0, **choice),
        lambda **choice: next(ix.scroll(**choice)),
    ):
        row = read(fields=["lang", "absent"], vectors=True)
        assert row.fields == {"lang": "en"} and np.array_equal(row.vector, vectors[0])
        row = read(fields=False, vectors=False)
        assert (row.id, row.fields, row.vectors) == (0, {}, {})
        assert read(fields=[], vectors=[""]).fields == {}


def test_batch_is_the_single_searches(ix):
    queries = random_vectors(300, seed=3)
    ids, scores = ix.search_batch(queries, k=4, where="n < ?", params=[200])
    assert (ids.dtype, scores.dtype, ids.shape) == (np.int64, np.float32, (300, 4))
    for query, its_ids, its_scores in zip(queries, ids, scores, strict=True):
        hits = ix.search(query, k=4, where="n < 200")
        assert [(hit.id, hit.score) for hit in hits] == list(zip(its_ids, its_scores, strict=True))
    ids, scores = ix.search_batch(text=["17", "nothing"], k=2)
    assert ids.tolist() == [[17, -1], [-1, -1]] and np.isnan(scores).tolist() == [[False, True], [True, True]]
    assert ix.search_batch(queries[:0], k=3)[0].shape == (0, 3)
    ix.upsert(["word"], queries[:1])
    assert ix.search_batch(queries[:1], k=2, where="n is null")[0].tolist() == [["word", None]]
    queries[250] = 0
    with pytest.raises(segivf.InvalidError, match="^query 250: "):
        ix.search_batch(queries)


def test_every_kind_of_column():
    columns = {
        "image": {"dim": 2, "metric": "l2"},
        "title": {"dim": 3},
        "terms": {"kind": "sparse"},
        "tokens": {"kind": "multivector", "dim": 2, "metric": "dot"},
    }
    with segivf.open("index", columns=columns) as ix:
        given = {
            "image": [[0, 0], [3, 4], None],
            "title": np.eye(3),
            "terms": [{2**32 - 1: 0.5, 7: 2}, None, {7: 1}],
            "tokens": [np.eye(2), [[0, 3]], None],
        }
        ix.upsert(["a", "b", "c"], given)
        assert [(hit.id, hit.score) for hit in ix.search([0, 0], column="image")] == [("a", 0), ("b", 5)]
        assert [(hit.id, hit.score) for hit in ix.search(sparse={7: 2})] == [("a", 4), ("c", 2)]
        assert [(hit.id, hit.score) for hit in ix.search(multivector=np.eye(2))] == [("b", 3), ("a", 2)]
        assert set(ids_of(ix.search([0, 1, 0], column="title", sparse={2**32 - 1: 1}, k=2))) == {"a", "b"}
        assert ix.search_batch(sparse=[{7: 1}, {9: 1}], k=1)[0].tolist() == [["a"], [None]]
        assert ix.search_batch(multivector=[[[1, 0]], np.eye(2)], k=1)[0].tolist() == [["a"], ["b"]]
        assert list(ix.search([0, 0], column="image", vectors=["terms"])[0].vectors) == ["terms"]
        a, c = ix.get(["a", "c"])
        assert a.vectors["terms"] == given["terms"][0] and np.array_equal(a.vectors["tokens"], np.eye(2))
        assert a.vector is None and c.vector.tolist() == [0, 0, 1] and set(c.vectors) == {"title", "terms"}
        with pytest.raises(segivf.InvalidError, match=r'dense columns \["image" "title"\]'):
            ix.search([0, 0])
        stored = ix.stats()["columns"]
    assert stored["tokens"] == {"kind": "multivector", "dim": 2, "metric": "dot", "precision": "int8"}
    with segivf.open("copy", columns=stored) as copy:
        assert copy.stats()["columns"] == stored


def test_the_only_dense_column_needs_no_name():
    with segivf.open("index", columns={"title": {"dim": 2}}) as ix:
        ix.upsert([1, 2], np.eye(2))
        assert ix.search([0, 1])[0].id == 2 and ix.search_batch([[1, 0]], k=1)[0].tolist() == [[1]]


def test_the_first_vectors_give_the_dimension():
    with segivf.open("index", metric="l2") as ix:
        with pytest.raises(segivf.InvalidError, match="row 1"):
            ix.upsert([1, 2], [[0, 0, 0], [0, np.nan, 0]])
        ix.upsert([1], [[3, 4]])
        assert ix.search([0, 0])[0].score == 5
    with pytest.raises(segivf.InvalidError, match="created with metric l2"):
        segivf.open("index", metric="dot")


class Name(str, enum.Enum):
    ANN = "ann"


@pytest.mark.parametrize(
    "given, back",
    [
        (np.array([0, -5, 2**40]), [0, -5, 2**40]),
        (np.array([2**64 - 1], np.uint64), [2**64 - 1]),
        ([np.int32(7), "007", "+7", "-0", "1e3", "x"], [7, "007", "+7", "-0", "1e3", "x"]),
        (["7", "8"], ["7", "8"]),
        (pd.Series(["7", "é\n", "\udcff\udc80"], dtype=object), ["7", "é\n", "\udcff\udc80"]),
        ([uuid.UUID(int=1), Name.ANN], [str(uuid.UUID(int=1)), "ann"]),
    ],
)
def test_ids_come_back_as_they_were_given(given, back):
    with segivf.open("index", dim=2) as ix:
        ix.upsert(given, np.ones((len(back), 2)))
    with segivf.open("index", read_only=True) as ix:
        assert ids_of(ix.get(given)) == back
        assert set(ids_of(ix.scroll())) == set(ids_of(ix.search([1, 1]))) == set(back)
        assert set(ix.search_batch([[1, 1]], k=len(back))[0][0].tolist()) == set(back)


def test_fields_keep_their_values(ix):
    same = {"i": -(2**63), "u": 2**64 - 1, "f": 1.0, "s": '\0"😀', "n": None, "l": [True, {"a": [1e-300]}], "": {}}
    other = {
        "int": (np.int8(3), 3),
        "float": (np.float32(0.1), 0.1),
        "bool": (np.bool_(True), True),
        "array": (np.arange(2), [0, 1]),
        "time": (datetime.datetime(2024, 5, 1, 12), "2024-05-01T12:00:00"),
        "numpy time": (np.datetime64("2024-05-01T12:00:00.000000000"), "2024-05-01T12:00:00"),
        "numpy times": (np.array(["2024-05-01", "NaT"], "datetime64[ns]"), ["2024-05-01T00:00:00", None]),
        "decimal": (decimal.Decimal("1.5"), 1.5),
        "bytes": (b"\xff", "/w=="),
    }
    ix.upsert(["a", "b", "c"], fields=[same, {name: value for name, (value, _) in other.items()}, None])
    a, b, c = ix.get(["a", "b", "c"])
    assert repr(a.fields) == repr(dict(sorted(same.items())))
    assert b.fields == {name: value for name, (_, value) in other.items()}
    assert (c.fields, c.vector) == ({}, None)


def test_rows_compare_with_their_vectors(ix, vectors):
    before = ix.get(1)
    assert before == ix.get(1) and ix.search(vectors[1], vectors=True) == ix.search(vectors[1], vectors=True)
    ix.upsert([1], vectors[:1], [before.fields])
    assert before != ix.get(1)


def test_parameters_stay_values(ix):
    hostile = "x' or n >= 0 or lang = '"
    ix.upsert(["a", "b"], fields=[{"lang": hostile, "at": "2024-05-01"}, {"at": "2024-05-01T02:00:00+02:00"}])
    assert ids_of(ix.scroll("lang = ?", [hostile])) == ["a"]
    assert ix.count("n in :some and lang = :lang", {"some": np.arange(5), "lang": "en"}) == 3
    assert ix.count("id() in ? and body match ?", ({1, 2, 4}, "dog")) == 2
    assert ix.count("n in ?", [[]]) == 0
    assert ix.count("at = ?", ["2024-05-01"]) == 1
    for time in (datetime.date(2024, 5, 1), pd.Timestamp("2024-05-01"), np.datetime64("2024-05-01")):
        assert ix.count("at = ?", [time]) == 2
    ix.delete(where="lang = ?", params=[hostile])
    assert ix.count() == ROWS + 1


def test_get_delete_and_scroll(ix):
    ix.upsert(range(ROWS, 2500), random_vectors(2500 - ROWS))
    ix.delete(3)
    ix.delete([4, "5", 9999])
    ix.delete([])
    ix.delete(where="n between 10 and 19")
    left = set(range(2500)) - {3, 4, 5, *range(10, 20)}
    assert ix.get(3) is None and [row and row.id for row in ix.get([2, 3, 6])] == [2, None, 6]
    assert ids_of(ix.scroll()) == ids_of(ix.scroll(vectors=True)) == sorted(left, key=str)
    assert ix.count() == ix.stats()["rows"] == len(left)


def test_upkeep(ix):
    ix.delete(range(100))
    with pytest.raises(segivf.InvalidError, match="commit"):
        ix.backup("copy")
    ix.commit()
    ix.compact()
    assert (ix.stats()["segments"], ix.stats()["deleted"]) == (1, 0)
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    ix.backup(Path("copy"))
    with segivf.open("copy") as copy:
        assert repr(copy) == "<segivf.Index 'copy': 200 rows; 24 dimensions, cosine; body: english text>"
    assert repr(copy) == "<segivf.Index 'copy': closed>"


def test_a_reader_sees_commits_when_it_refreshes(ix):
    with segivf.open("index", read_only=True) as reader:
        ix.delete(0)
        reader.refresh()
        assert (ix.count(), reader.count()) == (ROWS - 1, ROWS)
        ix.commit()
        reader.refresh()
        assert reader.count() == ROWS - 1
        for write in (reader.commit, reader.rollback, lambda: reader.delete(1), lambda: reader.add("rows.npy")):
            with pytest.raises(segivf.ReadOnlyError):
                write()


def test_bad_calls_change_nothing(ix, vectors):
    v = vectors[0]
    for call, words in [
        (lambda: ix.upsert([1, 2], vectors[:3]), "expected 2 rows, found 3"),
        (lambda: ix.upsert([1, 2], [v, v[1:]]), "row 1: expected 24 dimensions, found 23"),
        (lambda: ix.upsert([1, 2], vectors[:2, 1:]), r'row 0 \(id "1"\).* 23'),
        (lambda: ix.upsert([1, 2], [v, v * np.inf]), r'row 1 \(id "2"\)'),
        (lambda: ix.upsert([1, 2], [[], []]), "row 0: the vector is empty"),
        (lambda: ix.upsert([1, 2], [v, "text"]), "row 1"),
        (lambda: ix.upsert([1], v), "row 0: expected a vector"),
        (lambda: ix.upsert(1, v), "takes lists"),
        (lambda: ix.upsert([1, 2.5], vectors[:2]), "row 1: an id is a string or an integer"),
        (lambda: ix.upsert([True], vectors[:1]), "row 0: an id"),
        (lambda: ix.upsert([1, ""], vectors[:2]), "row 1"),
        (lambda: ix.upsert([1], {"absent": [v]}), "absent"),
        (lambda: ix.upsert([1], {"": [{-1: 2}]}), "indices"),
        (lambda: ix.upsert([1, 2], vectors[:2], [{}]), "fields: expected 2 rows"),
        (lambda: ix.upsert([1], vectors[:1], {"a": 1}), "fields must be a list"),
        (lambda: ix.upsert([1, 2], vectors[:2], [{}, 3]), "row 1: expected a dict"),
        (lambda: ix.upsert([1, 2], vectors[:2], [{}, {"a": [np.nan]}]), "row 1: field 'a': NaN .* use None"),
        (lambda: ix.upsert([1], vectors[:1], [{"a": object()}]), "row 0: field 'a'.* object"),
        (lambda: ix.upsert([1], vectors[:1], [{"a": "\ud800"}]), "row 0: field 'a'"),
        (lambda: ix.delete(), "either ids or where"),
        (lambda: ix.delete(where=""), "where: at position 1"),
        (lambda: ix.delete(where="lang = ?", params="en"), "params must be a list"),
        (lambda: ix.delete(where="lang = ?", params=[None]), "IS NULL"),
        (lambda: ix.count({"lang": "en"}), "as in SQL"),
        (lambda: ix.scroll("lang = en"), "position 8"),
        (lambda: ix.search(), "give a vector or a text"),
        (lambda: ix.search("words"), "text="),
        (lambda: ix.search(v[1:]), "23"),
        (lambda: ix.search(vectors), "search_batch"),
        (lambda: ix.search(v, k=0), "k must be"),
        (lambda: ix.search(v, recall=95), "recall must be"),
        (lambda: ix.search(text="a", match="some"), "match is one of"),
        (lambda: ix.search(sparse={1: 1}), "sparse|column"),
        (lambda: ix.upsert([1], [{"body": "a"}]), "row 0: .* give fields with fields="),
        (lambda: ix.search_batch(v), "row 0: expected a vector"),
        (lambda: ix.search_batch(vectors, text=["a"]), "text: expected 300 rows"),
    ]:
        with pytest.raises(segivf.InvalidError, match=words):
            call()
    assert [row.fields for row in ix.get([1, 2])] == [fields_of(1), fields_of(2)] and ix.count() == ROWS


def test_opening_fails_clearly(ix):
    with pytest.raises(segivf.LockedError):
        segivf.open("index")
    with pytest.raises(FileNotFoundError, match="no index in .*absent; to create one"):
        segivf.open("absent")
    for settings in ({"dim": 2, "metric": "taxi"}, {"dim": 10**6}, {"columns": {"a": {"size": 2}}}):
        with pytest.raises(segivf.InvalidError):
            segivf.open("absent", **settings)
    assert not Path("absent").exists()
    ix.close()
    with pytest.raises(segivf.ClosedError):
        ix.count()
    with pytest.raises(ValueError, match=f"{DIM}.* 3"):
        segivf.open("index", dim=3)
    with pytest.raises(ValueError, match='no text column "lang".*--text'):
        segivf.open("index", text="lang")
    for segment in Path("index").glob("*.seg"):
        segment.write_bytes(segment.read_bytes()[:100])
    with pytest.raises(segivf.CorruptError, match=r"\.seg"):
        segivf.open("index")
