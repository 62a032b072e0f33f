"""A catalog in PostgreSQL, and one that vends S3 keys. test_spark.py has Spark use the second."""

import json

import deployment
import servers
from harness import SCHEMA, Lake, live_rows, rows, vectors
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog


def live(table):
    read = table.refresh().scan().to_arrow()
    return live_rows(zip(read["id"].to_pylist(), read["emb"].to_pylist(), strict=True))


def flags(properties):
    return [f"--property={key}={value}" for key, value in properties.items()]


def test_postgresql(postgres, tmp_path):
    alchemy = postgres.replace("postgresql:", "postgresql+psycopg2:")
    catalog = SqlCatalog("default", uri=alchemy, warehouse=f"file://{tmp_path}/warehouse")
    catalog.create_namespace("it's")
    table = catalog.create_table("it's.docs", SCHEMA)
    table.append(rows(range(600)))
    lake = Lake(tmp_path, "it's.docs", alchemy, str(tmp_path / "store"))

    # Builders of three indexes race each other, and no commit is lost.
    builders = [lake.start("index", "--metric", metric) for metric in ("cosine", "dot", "l2")]
    assert [json.loads(b.communicate(timeout=120)[0])["outcome"] for b in builders] == ["built"] * 3
    table.refresh().delete("id < 100")
    table.append(rows(range(600, 700)))
    assert len([key for key in table.refresh().properties if key.startswith("segivf.")]) == 3

    host = postgres.rpartition("@")[2]
    lake.catalog, lake.flags = f"jdbc:postgresql://{host}?user=ann", ["--metric", "cosine"]
    lake.env = {"PGPASSWORD": deployment.PASSWORD}
    assert lake.index()["outcome"] == "refreshed"
    assert lake.check(live(table)).method == "index"

    lake.catalog = f"postgres://ann:wrong-word@{host}"
    notes = lake.run("status", status=1)[1]
    assert "password authentication failed" in notes and "wrong-word" not in notes
    lake.catalog, lake.table = postgres, "it's.missing"
    notes = lake.run("status", status=1)[1]
    assert "not found in the catalog" in notes and "sesame" not in notes


def test_vended_keys(vending_catalog, s3, tmp_path):
    where = deployment.addressing(s3)
    catalog = RestCatalog("default", uri=vending_catalog, **where, **{"s3.region": "us-east-1"})
    catalog.create_namespace("vended")
    table = catalog.create_table("vended.docs", SCHEMA)
    table.append(rows(range(600)))

    # The user's keys reach only the store, and the catalog's only the table.
    own = where | servers.keys_for(servers.INDEXES)
    lake = Lake(tmp_path, "vended.docs", vending_catalog, f"s3://{servers.INDEXES}/vended", flags=flags(own))
    assert lake.index()["outcome"] == "built"
    table.refresh().append(rows(range(600, 700)))
    assert lake.check(live(table)).method == "index+scan"
    assert lake.ask("drop")["pointers"] == 1

    lake.store, lake.flags = f"s3://{servers.TABLES}/indexes", flags(where)
    assert lake.index()["outcome"] == "built", "a user with no keys"
    assert lake.check(live(table)).method == "index"


def test_the_users_keys_do_not_reach_the_table(vending_catalog, postgres, s3, tmp_path):
    """Java's catalog keeps its tables in PostgreSQL, where they can be found without being vended keys."""
    where = deployment.addressing(s3)
    catalog = RestCatalog("default", uri=vending_catalog, **where, **{"s3.region": "us-east-1"})
    catalog.create_namespace("direct")
    table = catalog.create_table("direct.docs", SCHEMA)
    table.append(rows(range(300)))
    lake = Lake(tmp_path, "direct.docs", postgres, str(tmp_path / "store"))

    lake.flags = flags(where | servers.keys_for(servers.INDEXES))
    assert "403" in lake.run("search", lake.query_file(vectors([1])), status=1)[1]
    lake.flags = flags(where | servers.keys_for(servers.TABLES))
    assert lake.index()["outcome"] == "built"
    assert lake.check(live(table)).method == "index"
