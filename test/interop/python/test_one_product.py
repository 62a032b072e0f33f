"""An index that any of Go, Python, the command and a Qdrant client has made gives the same answers through all four."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import segivf
from conftest import fields_of, nearest, random_vectors
from qdrant_client import QdrantClient, models

# Enough rows to be clustered. At this dimension every precision is exact.
DIM, K, WHERE, INDEX = 16, 5, "lang = 'de' and n >= 100", "served/docs"
IDS = [str(uuid.UUID(int=1)), 2**63 + 1, *range(2, 2500)]
VECTORS = random_vectors(len(IDS), DIM)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
FIELDS = [fields_of(row) for row in range(len(IDS))]
QUERIES = np.vstack([VECTORS[:2], random_vectors(3, DIM, seed=2)])
WANTED = [IDS[0], IDS[1], 42]

COMMAND, LIBRARY = Path(sys.executable).with_name("segivf"), os.environ["SEGIVF_LIBRARY"]


def run(*command):
    printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, timeout=300).stdout
    return [json.loads(line) for line in printed.splitlines()]


def lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def rows_file():
    rows = zip(IDS, VECTORS.tolist(), FIELDS, strict=True)
    return lines("rows.jsonl", ({"id": id, "vector": vector, **fields} for id, vector, fields in rows))


@contextmanager
def client():
    with segivf.serve("served") as url, closing(QdrantClient(url, timeout=300, check_compatibility=False)) as qdrant:
        yield qdrant


def made_by_go():
    run(LIBRARY, "make", INDEX, rows_file())


def made_by_python():
    with segivf.open(INDEX, dim=DIM) as ix:
        ix.upsert(IDS, VECTORS, FIELDS)


def made_by_the_command():
    run(COMMAND, "add", INDEX, rows_file())


def made_by_a_client():
    with client() as qdrant:
        qdrant.create_collection("docs", models.VectorParams(size=DIM, distance=models.Distance.COSINE))
        qdrant.upsert("docs", models.Batch(ids=IDS, vectors=VECTORS.tolist(), payloads=FIELDS))


# Each of these gives the hits of all the queries, without the filter and with it, and then the wanted rows.


def through_program(search, get):
    queries = lines("queries.jsonl", QUERIES.tolist())
    found = search(queries, "n >= 0") + search(queries, WHERE)
    hits = [[(hit["id"], hit["score"], hit["fields"]) for hit in query["hits"]] for query in found]
    return hits, [(row["id"], row["vector"], row["fields"]) for row in get(*WANTED)]


def through_go():
    return through_program(
        lambda queries, where: run(LIBRARY, "search", INDEX, queries, K, where),
        lambda *ids: run(LIBRARY, "get", INDEX, *ids),
    )


def through_the_command():
    flags = ["-k", K, "--exact", "--fields", "--json"]
    return through_program(
        lambda queries, where: run(COMMAND, "search", INDEX, queries, *flags, "--where", where),
        lambda *ids: run(COMMAND, "get", INDEX, *ids),
    )


def through_python():
    with segivf.open(INDEX) as ix:
        found = [ix.search(query, k=K, exact=True, where=where) for where in (None, WHERE) for query in QUERIES]
        rows = ix.get(WANTED)
    hits = [[(str(hit.id), hit.score, hit.fields) for hit in each] for each in found]
    return hits, [(str(row.id), row.vector.tolist(), row.fields) for row in rows]


def through_a_client():
    german = models.FieldCondition(key="lang", match=models.MatchValue(value="de"))
    where = models.Filter(must=[german, models.FieldCondition(key="n", range=models.Range(gte=100))])
    exact = models.SearchParams(exact=True)
    with client() as qdrant:
        found = [
            qdrant.query_points("docs", query.tolist(), limit=K, query_filter=its_filter, search_params=exact).points
            for its_filter in (None, where)
            for query in QUERIES
        ]
        points = {point.id: point for point in qdrant.retrieve("docs", WANTED, with_vectors=True)}
    hits = [[(str(point.id), point.score, point.payload) for point in each] for each in found]
    return hits, [(str(id), points[id].vector, points[id].payload) for id in WANTED]


def true_answers():
    hits = []
    for rows in (np.arange(len(IDS)), np.arange(101, len(IDS), 2)):
        for query in QUERIES:
            best, scores = nearest(VECTORS[rows], query, K)
            pairs = zip(rows[best], scores, strict=True)
            hits.append([(str(IDS[row]), pytest.approx(score, abs=1e-5), FIELDS[row]) for row, score in pairs])
    rows = map(IDS.index, WANTED)
    return hits, [(str(IDS[row]), pytest.approx(VECTORS[row].tolist(), abs=1e-6), FIELDS[row]) for row in rows]


@pytest.mark.parametrize("make", [made_by_go, made_by_python, made_by_the_command, made_by_a_client])
def test_the_same_answers(make):
    make()
    for ask in (through_go, through_python, through_the_command, through_a_client):
        assert ask() == true_answers(), ask.__name__
    with segivf.open(INDEX) as ix:
        assert {row.id for row in ix.scroll(fields=False)} == set(IDS)
