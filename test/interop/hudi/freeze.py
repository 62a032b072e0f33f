"""Writes an Iceberg table, indexes of every form and their answers to a new folder. `make freeze-lake` runs it.

The files name one another by s3://frozen, so lake/frozen_test.go serves them from a bucket of that name. The Hudi
table is that of the first frozen folder, and only its indexes are new. No answer comes from segivf.
"""

import base64
import json
import math
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import servers
from command import Hudi
from harness import SCHEMA, Lake, exact, live_rows, vectors
from pyiceberg.catalog.sql import SqlCatalog
from segivf_spark import binary, tasks

BUCKET, STORE = "frozen", "s3://frozen/store"
FIRST = Path(__file__).parents[3] / "lake/testdata/frozen/v1"
# Each commit replaces the partitions that it has, in both tables. An index is built at the first, refreshed at the
# second, which leaves tombstones and adds a file, and stale at the third. Each has a filter to search under.
COMMITS = [
    {"de": range(60), "en": range(60, 360), "fr": range(360, 660)},
    {"de": range(700, 740)},
    {"en": range(800, 1000)},
]
METHODS = ["index", "index", "index+scan"]
WHERES = [[""], ["", "lang != 'fr'"], ["lang != 'fr'"]]
REGIONS = ["--regions", "table", "--shard-rows", 100]
# A column, a metric or None for words, and the flags of the build.
INDEXES = {
    "iceberg": [
        ("emb", "cosine", []),
        ("emb", "l2", REGIONS),
        ("emb", "dot", ["--kind", "graph"]),
        ("flawed", "cosine", ["--kind", "graph", "--precision", "int8", "--coarse", "rabitq", "--skip-bad-vectors"]),
        ("body", None, []),
    ],
    "hudi": [("emb", "cosine", REGIONS), ("emb", "l2", [])],
}
BAD_VECTORS = {400: [1.0, 2.0], 401: [math.nan] * 24, 710: [math.inf] * 24, 900: [1.0] * 25}
# Words and their English terms. A stop word has none.
TERMS = {"Connections": "connect", "reset": "reset", "the": None, "disks": "disk", "running": "run", "peer": "peer"}
QUERY_TEXT, QUERY_TERMS = "connected disk", ["connect", "disk"]
HITS = 5


def row(i, lang):
    vector, random = vectors([i])[0].tolist(), np.random.default_rng(i)
    body = None if i % 11 == 0 else " ".join(random.choice(list(TERMS), size=random.integers(1, 30)))
    return {"id": i, "lang": lang, "emb": vector, "flawed": BAD_VECTORS.get(i, vector), "body": body}


def rows_of(commit):
    return [row(i, lang) for lang, ids in commit.items() for i in ids]


def iceberg_commits(out, endpoint):
    """Yields each snapshot with the rows that PyIceberg reads from it."""
    keys = {"s3.access-key-id": servers.KEY, "s3.secret-access-key": servers.SECRET}
    settings = {"warehouse": f"s3://{BUCKET}/iceberg", "s3.endpoint": endpoint, "s3.region": "us-east-1", **keys}
    catalog = SqlCatalog("default", uri=f"sqlite:///{out}/catalog.db", **settings)
    catalog.create_namespace("db")
    schema = pa.schema([*SCHEMA, ("flawed", pa.list_(pa.float32())), ("body", pa.string())])
    table = catalog.create_table("db.docs", schema)
    with table.update_spec() as spec:
        spec.add_identity("lang")
    for commit in COMMITS:
        write = table.dynamic_partition_overwrite if table.refresh().current_snapshot() else table.append
        write(pa.Table.from_pylist(rows_of(commit), schema))
        yield str(table.current_snapshot().snapshot_id), table.scan().to_arrow().to_pylist()


def hudi_commits(client):
    """Yields each instant with the rows that were written, once they give the answer that Hudi's own reader did."""
    for file in (FIRST / "bucket/hudi").rglob("*"):
        if file.is_file():
            client.put_object(Bucket=BUCKET, Key=str(file.relative_to(FIRST / "bucket")), Body=file.read_bytes())
    cases = [c for c in json.loads((FIRST / "answers.json").read_text()) if c["Format"] == "hudi" and not c["Where"]]
    partitions = {}
    for commit, case in zip(COMMITS, cases, strict=True):
        partitions |= commit
        rows = rows_of(partitions)
        answer = best(vector_scores(rows, "emb", case["Query"], "cosine"), "cosine")
        assert (answer["Rows"], answer["IDs"]) == (case["Rows"], case["IDs"])
        yield case["Snapshot"], rows


def vector_scores(rows, column, query, metric):
    live = live_rows((r["id"], r[column]) for r in rows if column == "emb" or r["id"] not in BAD_VECTORS)
    return dict(zip(live, exact(live, np.array([query]), metric)[0].tolist(), strict=True))


def text_scores(rows):
    """Returns the BM25 of the rows that have a term of the query."""
    texts = {str(r["id"]): Counter(filter(None, map(TERMS.get, (r["body"] or "").split()))) for r in rows}
    texts = {i: counts for i, counts in texts.items() if counts}
    mean, scores = np.mean([counts.total() for counts in texts.values()]), Counter()
    for term in QUERY_TERMS:
        found = {i: counts for i, counts in texts.items() if term in counts}
        idf = math.log(1 + (len(texts) - len(found) + 0.5) / (len(found) + 0.5))
        for i, counts in found.items():
            scores[i] += idf * 2.2 * counts[term] / (counts[term] + 1.2 * (0.25 + 0.75 * counts.total() / mean))
    return scores


def best(scores, metric):
    """Returns the first hits, up to any that nearly ties with the next."""
    ids = sorted(scores, key=scores.get, reverse=metric != "l2")
    n = next((i for i in range(HITS) if math.isclose(scores[ids[i]], scores[ids[i + 1]], rel_tol=1e-5)), HITS)
    assert n > 0
    return {"Rows": len(ids), "IDs": ids[:n], "Scores": [scores[i] for i in ids[:n]]}


def answer(rows, column, metric, where):
    if metric:
        query = vectors([10**6 + bool(where)])[0].tolist()
        asked, scores = {"Metric": metric, "Query": query}, vector_scores(rows, column, query, metric)
    else:
        asked, scores = {"Text": QUERY_TEXT}, text_scores(rows)
    rejected = {str(r["id"]) for r in rows if where and r["lang"] == "fr"}
    passing = {i: score for i, score in scores.items() if i not in rejected}
    return {"Column": column, "SkipBad": column == "flawed", "Where": where} | asked | best(passing, metric)


def answers(name, lake, commits):
    lake.column = None
    for (snapshot, rows), method, wheres in zip(commits, METHODS, WHERES, strict=True):
        for column, metric, flags in INDEXES[name]:
            if method == "index":
                which = ["--column", column, "--metric", metric] if metric else ["--text", column]
                lake.index("--snapshot", snapshot, *which, *flags)
            for where in wheres:
                yield {"Format": name, "Snapshot": snapshot, "Method": method} | answer(rows, column, metric, where)


def name_index(lake, snapshot):
    """Does what CREATE INDEX does on Spark's driver, for an index that is up to date."""
    config = {"table": lake.table, "catalog": lake.catalog, "store": lake.store}
    statement = {"name": "by_distance", "column": "emb", "options": {"vector.metric": "l2"}}
    request = {"config": config, "statement": statement, "index": {"snapshot": snapshot}}
    (commit,) = tasks.step(binary.find(), "plan-build", request)["stages"]
    tasks.step(binary.find(), "commit", base64.b64decode(commit["shared"]))


def freeze(out, scratch, endpoint):
    os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_ACCESS_KEY_ID=servers.KEY, AWS_SECRET_ACCESS_KEY=servers.SECRET)
    client = servers.s3_client(endpoint)
    client.create_bucket(Bucket=BUCKET)
    iceberg = Lake(scratch, "db.docs", f"sqlite:///{out}/catalog.db", STORE)
    cases = list(answers("iceberg", iceberg, iceberg_commits(out, endpoint)))
    name_index(iceberg, cases[0]["Snapshot"])
    cases += answers("hudi", Hudi(scratch, f"s3://{BUCKET}/hudi", STORE), hudi_commits(client))
    (out / "answers.json").write_text(json.dumps(cases) + "\n")
    for entry in client.list_objects_v2(Bucket=BUCKET)["Contents"]:
        if not entry["Key"].startswith("hudi/"):
            file = out / "bucket" / entry["Key"]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(client.get_object(Bucket=BUCKET, Key=entry["Key"])["Body"].read())


if __name__ == "__main__":
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    target = Path(sys.argv[1]).resolve()
    target.mkdir(parents=True)  # A released folder is never written again.
    with tempfile.TemporaryDirectory() as folder, servers.seaweedfs(Path(folder)) as address:
        freeze(target, Path(folder), address)
