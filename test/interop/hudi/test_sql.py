"""SQL on Hudi tables."""

import pytest
from pyspark.sql import DataFrame
from sql_checks import ALL, QUERIES, add_queries, ask, check_join, literal, settings
from stories import PARTITIONED, frame

from writer import Table

CREATE = """create index near on docs using vector (emb) options (
    'vector.dimension' = '24', 'vector.metric' = 'cosine', 'vector.quantizer' = 'IVF_RABITQ', 'vector.num_clusters' = '4096')"""


def live(rows, keep=lambda row: True):
    return {str(row["id"]): row["emb"] for row in rows.values() if row["emb"] is not None and keep(row)}


@pytest.fixture
def table(spark, lake):
    """Returns a merge-on-read table that SQL knows as docs."""
    table = Table(spark, lake.table, 9, **PARTITIONED, **{"hoodie.datasource.write.table.type": "MERGE_ON_READ"})
    table.write("insert", frame(spark, "VECTOR(24)", range(300)))
    spark.sql(f"create table docs using hudi location '{lake.table}'")
    add_queries(spark)
    with settings(spark, store=lake.store, cache_dir=lake.folder / "cache"):
        yield table
    spark.sql("drop table docs")


def with_extensions_reversed(spark, lake):
    """Returns another session, as Java has it."""
    context = spark.sparkContext._jsc.sc()
    extensions = context.conf().get("spark.sql.extensions")
    context.conf().set("spark.sql.extensions", ",".join(reversed(extensions.split(","))))
    other = spark._jvm.org.apache.spark.sql.classic.SparkSession(context)
    context.conf().set("spark.sql.extensions", extensions)
    other.conf().set("spark.segivf.store", lake.store)
    other.sql(f"create table docs using hudi location '{lake.table}'")
    return other


def command(session, statement):
    """Returns the class of the command that would run a statement."""
    state = session.sessionState()
    return state.analyzer().execute(state.sqlParser().parsePlan(statement)).getClass().getName()


def test_searches_and_statements(spark, lake, table):
    first, instant = table.rows(), table.instant()
    assert spark.sql(CREATE).first().rows == len(live(first))
    check_join(spark, "docs", live(first, lambda row: row["lang"] == "en"), "by index,", where="t.lang = 'en'")

    table.write("upsert", frame(spark, "VECTOR(24)", range(0, 90, 3), edition=1))
    spark.sql("refresh table docs")
    now = table.rows()
    check_join(spark, "docs", live(now), "by index+scan,", k=ALL)
    assert spark.sql("refresh index near on docs").first().outcome == "refreshed"
    assert f" snapshot={instant}," in check_join(spark, f"docs timestamp as of '{instant}'", live(first), "by index,")

    found, plan = ask(spark, f"select * from docs order by vector_distance(emb, {literal(QUERIES[0])}) limit 5")
    assert plan.startswith("by index,") and len(found) == 5
    for row in found:
        assert row.asDict(recursive=True) == now[row["_hoodie_record_key"]]

    optimized = spark.read.format("hudi").option("hoodie.datasource.query.type", "read_optimized").load(lake.table)
    optimized.createOrReplaceTempView("optimized")
    check_join(spark, "optimized", live(first), "by Spark: the query reads something other")
    assert lake.ask("drop", "--column", "")["pointers"] == 2
    check_join(spark, "docs", live(now), "by Spark: the table has log files, and no index")

    # Whichever parser comes first, each statement finds its owner.
    other = with_extensions_reversed(spark, lake)
    assert DataFrame(other.sql(CREATE), spark).first().outcome == "built"
    for session in spark._jsparkSession, other:
        for verb, statement in [
            ("Create", "create index by_lang on docs using column_stats (lang) options (expr = 'lower')"),
            ("Refresh", "refresh index by_lang on docs"),
            ("Drop", "drop index by_lang on docs"),
        ]:
            assert command(session, statement) == f"org.apache.spark.sql.hudi.command.{verb}IndexCommand"
            if verb != "Create":
                assert command(session, statement.replace("by_lang", "near")).startswith("segivf.")
    assert lake.files()
    other.sql("drop index near on docs")
    assert not lake.files()
