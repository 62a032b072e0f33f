"""Columns, filters for each query, words and bad vectors, in tables that PyIceberg writes."""

import dataclasses
import datetime
import decimal
import json
import re
import uuid

import numpy as np
import pyarrow as pa
from harness import DIM, SCHEMA, assert_right, live_rows, rows, vectors
from pyiceberg.types import LongType

PLACE = pa.struct([("city", pa.string()), ("zip", pa.int32())])
# Each column's type, a value, and that value in the command's JSON.
COLUMNS = {
    "flag": (pa.bool_(), True, True),
    "big": (pa.int64(), 2**53 + 1, 2**53 + 1),
    "single": (pa.float32(), 0.1, 0.1),
    "huge": (pa.float64(), float("-inf"), "-Infinity"),
    "money": (pa.decimal128(20, 2), decimal.Decimal("-12.50"), -12.5),
    "day": (pa.date32(), datetime.date(1969, 2, 3), "1969-02-03"),
    "at": (pa.timestamp("us"), datetime.datetime(2024, 2, 29, 1, 2, 3, 450000), "2024-02-29T01:02:03.45Z"),
    "key": (pa.uuid(), uuid.UUID(int=7).bytes, str(uuid.UUID(int=7))),
    "blob": (pa.binary(), b"\x00\xff", "00ff"),
    "tags": (pa.list_(pa.string()), ["é", None], ["é", None]),
    "place": (PLACE, {"city": "Oslo", "zip": None}, {"city": "Oslo", "zip": None}),
    "stops": (pa.list_(PLACE), [{"city": "Rome", "zip": 1}, None], [{"city": "Rome", "zip": 1}, None]),
    "counts": (pa.map_(pa.string(), pa.list_(pa.int64())), [("a", [1, 2]), ("b", None)], {"a": [1, 2], "b": None}),
}


def answers(lake, *args):
    out, notes = lake.run("search", *args, "--id-column", "id")
    return [json.loads(line)["hits"] for line in out.splitlines()], notes


def query_rows(lake, queries):
    (lake.folder / "queries.jsonl").write_text("".join(json.dumps(query) + "\n" for query in queries))
    return lake.folder / "queries.jsonl"


def test_columns_of_every_type_follow_the_schema(lake, catalog):
    data = rows([0, 1])
    for name, (kind, value, _) in COLUMNS.items():
        data = data.append_column(name, pa.array([value, None], kind))
    table = catalog.create_table("db.docs", data.schema)
    table.append(data)
    query = lake.query_file(vectors([0]))
    ((first, second),), _ = answers(lake, query, "--columns", ",".join([*COLUMNS, "emb", "place.city"]))
    np.testing.assert_array_equal(np.float32(first["fields"].pop("emb")), vectors([0])[0])
    assert first["fields"] == {name: shown for name, (_, _, shown) in COLUMNS.items()} | {"place.city": "Oslo"}
    # PyIceberg writes a null list of structs as an empty one.
    assert {name for name, value in second["fields"].items() if value not in (None, [])} == {"emb"}

    with table.update_schema() as schema:
        schema.rename_column(("stops", "element", "city"), "town").add_column(("place", "floor"), LongType())
        schema.delete_column(("place", "zip"))
    where = "stops.town = 'Rome' and counts.a = 2 and place is not null"
    ((only,),), _ = answers(lake, query, "--columns", "place,stops", "--where", where)
    assert only["fields"] == {"place": {"city": "Oslo", "floor": None}, "stops": [{"town": "Rome", "zip": 1}, None]}
    assert 'no column "stops.city"' in lake.run("search", query, "--where", "stops.city = 'Rome'", status=1)[1]


def test_columns_cost_only_the_pages_of_the_hits(lake, catalog):
    random, count = np.random.default_rng(0), 20_000
    values = random.normal(size=(count, DIM)).astype("f")
    notes = [random.bytes(200).hex() for _ in range(count)]
    data = pa.table([np.arange(count), notes, list(values)], schema=SCHEMA)
    limits = {"page-size-bytes": 8192, "page-row-limit": 500, "dict-size-bytes": 700_000}
    small_pages = {f"write.parquet.{name}": str(limit) for name, limit in limits.items()}
    catalog.create_table("db.docs", SCHEMA, properties=small_pages).append(data)
    lake.index()
    ((early,),), _ = answers(lake, lake.query_file(values[:1]), "-k", 1, "--columns", "lang")
    assert early["fields"]["lang"] == notes[0]
    # Both columns outgrow their dictionaries, so a late row needs none.
    asked = [lake.query_file(values[-1:]), "-k", 1, "--columns", "lang,emb"]
    answers(lake, *asked)  # which caches the shard
    ((hit,),), said = answers(lake, *asked)
    assert hit["fields"]["lang"] == notes[-1]
    assert float(re.search(r"read ([\d.]+) KiB", said)[1]) < 400, "the two columns take 6 MiB"


def test_each_query_has_its_own_filter(lake, catalog):
    data = rows(range(900))
    table = catalog.create_table("db.docs", SCHEMA)
    table.append(data[:600])
    lake.index()
    table.append(data[600:])
    filters = {None: lambda i: True, "lang = 'en'": lambda i: i % 3 == 1, "id() in (5, 700)": lambda i: i in (5, 700)}
    query = vectors([10**6])
    path = query_rows(lake, [{"vector": query[0].tolist(), "only": text} for text in filters])
    found, _ = answers(lake, path, "--where-column", "only", "--where", "id > 3", "-k", 1000)
    for hits, keep in zip(found, filters.values(), strict=True):
        live = live_rows((row["id"], row["emb"]) for row in data.to_pylist() if row["id"] > 3 and keep(row["id"]))
        assert_right([[(hit["id"], hit["score"]) for hit in hits]], live, query, 1000, recall=1)


def test_bad_vectors_are_skipped_on_request(lake, catalog):
    good = rows(range(10, 40))
    bad = [[1.0], [], [None] * DIM, [float("nan")] * DIM]
    data = pa.concat_tables([pa.table([[0, 1, 2, 3], ["en"] * 4, bad], schema=SCHEMA), good])
    catalog.create_table("db.docs", SCHEMA).append(data)
    live = live_rows(zip(good["id"].to_pylist(), good["emb"].to_pylist(), strict=True))
    assert re.search(r'\.parquet: row \d of column "emb"', lake.run("index", status=1)[1])
    assert "skipped 4 bad vectors" in lake.check(live, "--skip-bad-vectors").notes
    assert lake.index("--skip-bad-vectors")["bad_vectors"] == 4
    assert lake.check(live).method == "index"


def test_words_score_alike_with_any_index(lake, catalog):
    words = np.array(["connection", "resets", "peer", "disk", "the", "running"])
    bodies = [" ".join(np.random.default_rng(i).choice(words, 1 + i % 5)) for i in range(300)]
    data = rows(range(300)).append_column("body", pa.array(bodies))
    table = catalog.create_table("db.docs", data.schema)
    table.append(data[:200])
    texts = dataclasses.replace(lake, column=None)
    assert texts.index("--text", "body")["rows"] == 200
    table.append(data[200:])
    path = query_rows(lake, [{"body": "peer reset"}, {"body": "runs", "vector": vectors([7])[0].tolist()}])
    asked = [path, "--text", "body", "--columns", "body", "--recall", 1]
    scanned, stale = answers(lake, *asked, "--exact"), answers(lake, *asked)
    assert texts.index("--text", "body")["files_read"] == lake.index()["files_read"] - 1 == 1
    fresh = answers(lake, *asked)
    assert [re.search(r" by (\S+):", said)[1] for _, said in (scanned, stale, fresh)] == ["scan", "index+scan", "index"]
    assert scanned[0] == stale[0] == fresh[0]
    assert {"peer", "resets"} <= {*fresh[0][0][0]["fields"]["body"].split()}
