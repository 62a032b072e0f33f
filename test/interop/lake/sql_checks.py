"""SQL on Iceberg tables. test_spark.py runs these in its session."""

import contextlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import assert_right, live_rows, rows, vectors
from pyspark.errors import AnalysisException

QUERIES = vectors(range(10**6, 10**6 + 20))
ALL = 10**6
# Texts that a filter's syntax, or its notion of a time, could spoil.
NOTES = ["it's", "x' OR 'a' = 'a", "2024-05-01", "2024-05-01 00:00", "50%_\\", "50ab\\", "?", "né\n", ""]
PUSHED = [
    "lang = 'en' and id between 100 and 900",
    "not (n > 3 and lang = 'de')",
    "not (n <= 1 or flag)",
    "n not in (1, 2) or id in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, null)",
    "not n <=> 3 and note is not null",
    "note in ('it\\'s', '2024-05-01', '?', '') or note = 'x\\' OR \\'a\\' = \\'a'",
    "note > '2024-05-01' and note not like 'n_%'",
    "contains(note, '%_\\\\') or note like '%\\n' or note is null or note like '2%1'",
    "price > 2.5",
    "not price >= 0.1f or cost = 1.25",
    "day < date '2024-01-04' or at >= timestamp '2024-01-01 00:00:05.000005'",
    "array_contains(tags, 't1') and about.`the \"rank` > 1",
]
NOT_PUSHED = ["id % 7 = 0", "(n in (1, null)) is null", "tags is null", "id in (select id * 2 from range(9))"]


def literal(vector):
    return f"array({', '.join(f'{x!r}f' for x in vector.tolist())})"


def distance(score, metric):
    """Turns a score into a distance, or back."""
    return {"cosine": 1 - score, "dot": -score, "l2": score}[metric]


@contextlib.contextmanager
def settings(spark, **values):
    for name, value in values.items():
        spark.conf.set(f"spark.segivf.{name}", str(value))
    try:
        yield
    finally:
        for name in values:
            spark.conf.unset(f"spark.segivf.{name}")


def ask(spark, statement):
    """Returns a query's rows, and what its plan says of each search."""
    frame = spark.sql(statement)
    plan = frame._jdf.queryExecution().executedPlan().toString()
    return frame.collect(), "; ".join(re.findall("VectorSearch (.*)", plan))


def add_queries(spark):
    values = [f"({n}, {literal(vector)})" for n, vector in enumerate(QUERIES)]
    spark.sql(f"create or replace temporary view queries as select * from values {', '.join(values)}, (99, null) as (n, v)")


def check_join(spark, table, live, way, metric="cosine", k=10, where="true", key="id"):
    """Joins the queries to a table, and holds the hits and the plan against what they should be."""
    found, plan = ask(
        spark,
        f"select q.n, t.{key}, vector_distance(q.v, t.emb, '{metric}') d from queries q "
        f"join (select * from {table}) t on approx_nearest_neighbors(t.emb, q.v, {k}, '{metric}') where {where}",
    )
    assert plan.startswith(way), plan
    hits = [[] for _ in QUERIES]
    for n, key, d in sorted(found, key=lambda row: row.d):
        hits[n].append((str(key), distance(d, metric)))
    assert_right(hits, live, QUERIES, k, metric, recall=0.9 if way.startswith("by index") and k < ALL else 1)
    return plan


def insert(spark, folder, table, ids):
    pq.write_table(rows(ids), path := folder / f"{table}-{ids[0]}.parquet")
    spark.sql(f"insert into {table} select * from parquet.`{path}`")


@pytest.fixture(scope="class")
def sql_store(spark, folder):
    add_queries(spark)
    with settings(spark, store=folder / "sql-store", cache_dir=folder / "sql-cache"):
        yield folder / "sql-store"


@pytest.fixture(scope="class")
def wide(spark, folder, sql_store):
    """Returns an indexed table with columns of many types, which all have nulls."""
    data = rows(range(1200))
    pq.write_table(data.append_column("note", pa.array([[*NOTES, None][i % 10] for i in range(1200)])), folder / "wide")
    spark.sql(f"""create table lake.db.wide using iceberg as select *,
        int(nullif(id % 7, 6)) n, nullif(id % 11, 0) > 5 flag,
        array(0.1f, float('nan'), float('inf'), -1f, null, 3f, 0f)[id % 7] price, nullif(id % 13, 0) / 3 share,
        cast(nullif(id % 9, 0) / 4 as decimal(9, 2)) cost, date_add(date '2024-01-01', int(nullif(id % 8, 0))) day,
        timestamp '2024-01-01 00:00:00' + make_dt_interval(0, 0, 0, nullif(id % 12, 0) * 1.000001) at,
        timestamp_ntz '1969-12-31 23:59:59.5' wall, binary(note) bytes,
        array(array('t1', null), array(), null, array('t2'))[id % 4] tags,
        if(id % 5 = 0, null, named_struct('the "rank', nullif(id % 6, 3))) about, map('k', n) counts
        from parquet.`{folder}/wide`""")
    spark.sql("create index wide on lake.db.wide using vector (emb)")
    return "lake.db.wide"


class SqlChecks:
    def test_an_index_from_create_to_drop(self, spark, folder, sql_store):
        table = "lake.db.life"
        spark.sql(
            f"create table {table} (id bigint, lang string, emb array<float>) using iceberg "
            "tblproperties ('write.delete.mode' = 'merge-on-read')"
        )
        create = f"index Near on {table} using vector (EMB) options ('vector.metric' = 'l2', 'vector.dimension' = '24')"
        assert spark.sql(f"create {create}").first().outcome == "no vectors"
        insert(spark, folder, table, range(3000))
        then = live_rows(spark.sql(f"select id, emb from {table}").collect())
        check_join(spark, table, then, "by scan", "l2")
        report = spark.sql(f"refresh index near on {table}").first()
        assert (report.outcome, report.rows) == ("built", len(then))

        spark.sql(f"alter table {table} create branch old")
        spark.sql(f"delete from {table} where id % 3 = 0")
        insert(spark, folder, table, range(3000, 3300))
        now = live_rows(spark.sql(f"select id, emb from {table}").collect())
        check_join(spark, table, now, "by index+scan,", "l2")
        for past in f"{table} version as of {report.snapshot}", f"{table}.branch_old":
            assert f" snapshot={report.snapshot}," in check_join(spark, past, then, "by index,", "l2")

        assert spark.sql(f"create {create.replace('Near', 'if not exists near')}").collect() == []
        for statement, message in [
            (f"create {create}", 'already has an index "Near"'),
            (f"create {create.replace('Near', 'other')}", 'already has the index "Near"'),
            (f"create index i on {table} using vector (emb) options ('vector.dimension' = '7')", "has 24 values, not 7"),
            (f"create index i on {table} using vector (emb) options ('vector.metrc' = 'dot')", '"vector.metrc"'),
            (f"refresh index i on {table}", 'has no index "i"'),
            (f"create index i on {table} using btree (id)", "not supported"),
        ]:
            with pytest.raises(Exception, match=message):
                spark.sql(statement)

        spark.sql(f"alter table {table} rename column emb to renamed")
        assert spark.sql(f"refresh index `near` on {table};").first().rows == len(now)
        before = set(sql_store.rglob("*.*"))
        spark.sql(f"drop index near on {table}")
        spark.sql(f"drop index if exists near on {table}")
        (gone,) = {path.parent for path in before - set(sql_store.rglob("*.*"))}
        assert not list(gone.glob("*"))

        spark.sql(f"alter table {table} rename column lang to emb")
        spark.sql(f"alter table {table} rename column renamed to lang")
        check_join(spark, f"(select id, lang emb from {table})", now, "by Spark: the name", "dot")

    def test_where_keeps_the_rows_that_spark_does(self, spark, wide):
        conditions = PUSHED + NOT_PUSHED
        truth = spark.sql(f"select id, {', '.join(conditions)} from {wide} where emb is not null").collect()
        for i, condition in enumerate(conditions, 1):
            query = f"select id from {wide} where {condition} order by vector_distance(emb, {literal(QUERIES[0])}) limit {ALL}"
            found, plan = ask(spark, query)
            assert plan.startswith("by index," if condition in PUSHED else "by Spark:"), (condition, plan)
            assert found and sorted(row.id for row in found) == sorted(row.id for row in truth if row[i]), condition

    def test_hits_have_the_values_that_spark_reads(self, spark, wide):
        query = f"select * from {wide} where id < 100 order by vector_distance(emb, {literal(QUERIES[0])}) limit {ALL}"
        found, plan = ask(spark, query)
        with settings(spark, exact=True):
            wanted, reason = ask(spark, query)
        assert plan.startswith("by index,") and reason == "by Spark: spark.segivf.exact is set"
        assert len(found) == 98 and repr(found) == repr(wanted)

    def test_shapes_of_order_by(self, spark, wide):
        live = live_rows(spark.sql(f"select id, emb from {wide} where lang = 'en'").collect())
        base = np.array(list(live.values()))
        distances = 1 - base @ live["7"] / np.linalg.norm(base, axis=1) / np.linalg.norm(live["7"])
        nearest = [int(key) for _, key in sorted(zip(distances, live, strict=True))]
        d = f"vector_distance((select emb from {wide} where id = 7), emb)"
        for query, wanted, way in [
            (f"select id, {d} d from {wide} where lang = 'en' order by d, id limit 3 offset 2", nearest[2:5], "by index"),
            (
                f"select id from (select *, {d} d from {wide}) where lang = 'en' and d < 0.001 order by d limit 3",
                [7],
                "by index",
            ),
            (f"select id from {wide} where lang = 'en' and {d} > 0.001 order by {d} limit 3", nearest[1:4], "by Spark"),
            (f"select * from (select id from {wide} order by {d} limit 1) where id != 7", [], "by index"),
        ]:
            with settings(spark, recall=1):
                found, plan = ask(spark, query)
            assert [row.id for row in found] == wanted and plan.startswith(way), (query, plan)

    def test_conditions_of_a_join_come_before_k(self, spark, wide):
        def live(where):
            return live_rows(spark.sql(f"select id, emb from {wide} where {where}").collect())

        assert "'fr'" in check_join(spark, wide, live("lang = 'fr'"), "by index,", where="t.lang = 'fr' and q.n < 50")
        check_join(spark, wide, live("id % 20 > 3"), "by Spark: ", where="t.id % 20 > 3 + q.n div 100")
        found, plan = ask(
            spark,
            f"select q.v, t.lang from {wide} t, queries q, range(2) r "
            "where approx_nearest_neighbors(t.emb, q.v, 4) and t.lang = 'de' and r.id = q.n",
        )
        assert plan.startswith("by index,")
        assert sorted(map(tuple, found)) == sorted([(v, "de") for v in QUERIES[:2].tolist()] * 4)

    def test_each_query_brings_its_own_conditions(self, spark, wide):
        pairs = f"select q.n, t.id from queries q join {wide} t on t.note = array('?', '2024-05-01', null)[q.n % 3] and "
        found, plan = ask(spark, f"{pairs} t.n != bigint(q.n) and approx_nearest_neighbors(t.emb, q.v, {ALL})")
        wanted = spark.sql(f"{pairs} t.n != q.n where t.emb is not null and q.v is not null").collect()
        assert plan.startswith("by index,") and found and sorted(found) == sorted(wanted)

    def test_an_outer_query_filters_the_hits(self, spark, wide):
        pairs = f"from queries q join {wide} t on approx_nearest_neighbors(t.emb, q.v, 3)"
        hits = f"(select t.id, t.lang, vector_distance(t.emb, {literal(QUERIES[0])}) d {pairs}) where lang = 'en'"
        wanted = spark.sql(f"select id from {hits}").collect()
        assert wanted and sorted(spark.sql(f"select id from {hits} order by d limit {ALL}").collect()) == sorted(wanted)

    def test_a_row_keeps_what_its_scan_gave_it(self, spark, wide):
        numbered = f"(select id, emb, monotonically_increasing_id() number from {wide} where id < 5)"
        found, plan = ask(spark, f"select id, number from queries join {numbered} on approx_nearest_neighbors(emb, v, 9)")
        assert plan.startswith("by Spark: number") and len(set(found)) == len({row.id for row in found}) > 1

    def test_types_that_have_changed_since_the_last_write(self, spark, sql_store):
        table = "lake.db.changed"
        spark.sql(f"create table {table} using iceberg as select array(1f, 2f) emb, 0.1f price, named_struct('a', 7) about")
        spark.sql(f"alter table {table} rename column about.a to b")
        spark.sql(f"alter table {table} alter column price type double")
        for column, value in ("about.b", 7), ("price", float(np.float32(0.1))):
            found, plan = ask(spark, f"select {column} from {table} order by vector_distance(emb, array(1, 1)) limit 1")
            assert found == [(value,)] and plan.startswith("by Spark: the type"), plan

    def test_spark_knows_that_batches_of_shuffled_queries_may_change(self, spark, wide):
        for queries, level in ("queries", "UNORDERED"), ("(select /*+ repartition(2, n) */ * from queries)", "INDETERMINATE"):
            frame = spark.sql(f"select id from {queries} join {wide} on approx_nearest_neighbors(emb, v, 1)")
            assert frame._jdf.queryExecution().toRdd().outputDeterministicLevel().toString() == level

    def test_a_query_may_be_a_parameter(self, spark, wide):
        legacy = "spark.sql.legacy.parameterSubstitution.constantsOnly"
        query = f"select id from {wide} order by vector_distance(emb, {{}}) limit 3"
        spark.conf.set(legacy, "true")
        try:
            found = spark.sql(query.format(":q"), {"q": QUERIES[0].tolist()}).collect()
        finally:
            spark.conf.unset(legacy)
        assert found == spark.sql(query.format(literal(QUERIES[0]))).collect()

    def test_icebergs_parser_reports_its_own_errors(self, spark, wide):
        with pytest.raises(AnalysisException, match="no viable alternative"):
            spark.sql(f"alter table {wide} add partition field (")

    def test_mistakes_in_a_query(self, spark, wide):
        for query, message in [
            (f"select * from queries q left join {wide} t on approx_nearest_neighbors(t.emb, q.v, 3)", "an inner join"),
            (f"select * from queries q join {wide} t on approx_nearest_neighbors(t.emb, q.v, q.n)", "k is a constant"),
            ("select vector_distance(v, v, 'l1') from queries", "'cosine', 'dot', 'l2'"),
            ("select vector_distance(v, n) from queries", "an array of numbers"),
            ("select vector_distance(v, array(1, 2)) from queries", "vectors of 24 and of 2 values"),
            (f"select id from {wide} order by vector_distance(emb, array(1, 2)) limit 1", "has 2 values"),
        ]:
            with pytest.raises(Exception, match=message):
                spark.sql(query).collect()
