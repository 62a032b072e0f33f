"""What runs on the driver: it plans, hands tasks to Spark, and commits."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession, functions, types

from . import binary, hudi, stages, tasks
from .metadata_index import MetadataIndex
from .tasks import Message

# In the order of segivf.Match.
_MATCHES = ["any", "all", "phrase", "syntax"]
_TYPES = {
    "boolean": types.BooleanType(),
    "int": types.IntegerType(),
    "long": types.LongType(),
    "time": types.LongType(),
    "float": types.FloatType(),
    "double": types.DoubleType(),
    "date": types.DateType(),
    "timestamp": types.TimestampNTZType(),
    "timestamptz": types.TimestampType(),
    "binary": types.BinaryType(),
    "fixed": types.BinaryType(),
}


def build_index(
    spark: SparkSession,
    table: str,
    *,
    column: str,
    store: str,
    catalog: str | None = None,
    catalog_name: str = "default",
    format: str = "iceberg",
    properties: Mapping[str, str] | None = None,
    metric: str | None = None,
    precision: str | None = None,
    coarse: str | None = None,
    kind: str | None = None,
    snapshot: int | str | None = None,
    rebuild: bool = False,
    verify: bool = False,
    shard_rows: int | None = None,
    cache_dir: str | None = None,
    cache_bytes: int | None = None,
    parallelism: int | None = None,
    metadata_index: str | None = None,
    regions: str | None = None,
    language: str | None = None,
    skip_bad_vectors: bool = False,
) -> dict[str, Any]:
    """Builds or refreshes an index, and returns what `segivf-lake index --json` prints.

    The arguments are that command's flags. New files are spread over at least `parallelism`
    shards, by default Spark's own, if they have enough rows. With `metadata_index`, a Hudi table's
    metadata table keeps the index under that name, and the store is only a working copy.
    `kind="text"` indexes the words of a column of strings.
    """
    context = spark.sparkContext
    config = _config(table, store, catalog, catalog_name, format, properties, cache_dir, cache_bytes)
    kept = None if metadata_index is None else MetadataIndex(spark, config, metadata_index)
    if kept:
        kept.partition.check_writable()
        kept.load()
    index = {
        "column": column,
        "metric": metric,
        "precision": precision,
        "coarse": coarse,
        "kind": kind,
        "snapshot": _prepare(spark, config, snapshot),
        "rebuild": rebuild,
        "verify": verify,
        "shard_rows": shard_rows,
        "regions": regions,
        "language": language,
        "skip_bad_vectors": skip_bad_vectors,
    }
    request = {"config": config, "index": index, "parallelism": parallelism or context.defaultParallelism}
    planned = tasks.step(binary.find(), "plan-build", request)
    report: dict[str, Any] = stages.build(context, planned["stages"])
    if kept:
        kept.save(planned["index"])
    return report


def search(
    spark: SparkSession,
    table: str,
    queries_df: DataFrame,
    *,
    column: str | None,
    store: str,
    catalog: str | None = None,
    catalog_name: str = "default",
    format: str = "iceberg",
    properties: Mapping[str, str] | None = None,
    k: int = 10,
    query_column: str | None = None,
    query_id_column: str | None = None,
    id_column: str | None = None,
    metric: str | None = None,
    snapshot: int | str | None = None,
    where: str | None = None,
    recall: float | None = None,
    refine: int | None = None,
    max_files: int | None = None,
    exact: bool = False,
    require_index: bool = False,
    cache_dir: str | None = None,
    cache_bytes: int | None = None,
    batch_size: int = 1024,
    metadata_index: str | None = None,
    columns: Sequence[str] = (),
    where_column: str | None = None,
    text: str | None = None,
    text_column: str | None = None,
    match: str = "any",
    language: str | None = None,
    skip_bad_vectors: bool = False,
) -> DataFrame:
    """Joins each query to its k nearest rows, at the snapshot that is current now or the one given.

    The result has the columns query_id, rank (from 1), id (as text), score, file, position and
    method. The vectors are in `query_column`, by default the only array column. query_id is the
    value of `query_id_column`, by default the first other column, or else the row's number. The
    other arguments are the flags of `segivf-lake search`, and `metadata_index` is `build_index`'s.

    `columns` adds the struct `fields`, which has those columns of the table. `where_column` and
    `text` are the queries' columns of filters and of words. The words are searched in the table's
    `text_column`, by default the one named as `text` is, and `column` may then be None.
    `skip_bad_vectors` adds `bad_vectors`: how many the scans for the query's batch passed over.
    """
    if k < 1 or batch_size < 1:
        raise ValueError(f"k and batch_size must be at least 1, not {k} and {batch_size}")
    if match not in _MATCHES:
        raise ValueError(f"match must be one of {_MATCHES}, not {match!r}")
    if text is None and (column is None or text_column or language or match != "any"):
        raise ValueError("column=None, text_column, language and match need text, the queries' column of words")
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names, not {columns!r}")
    context = spark.sparkContext
    vector = None if column is None else _vector_column(queries_df, query_column)
    rows, id_type = _queries(queries_df, query_id_column, vector, where_column, text)
    config = _config(table, store, catalog, catalog_name, format, properties, cache_dir, cache_bytes)
    if metadata_index is not None:
        MetadataIndex(spark, config, metadata_index).load()
    common: Message = {"config": config, "query": {"k": k, "recall": recall, "refine": refine, "max_files": max_files}}
    options = {
        "column": column,
        "metric": metric,
        "snapshot": _prepare(spark, config, snapshot),
        "id_column": id_column,
        "where": where,
        "exact": exact,
        "require_index": require_index,
        "text_column": text_column or text,
        "language": language,
        "skip_bad_vectors": skip_bad_vectors,
    }
    common |= {"columns": list(columns), "filtered": where_column is not None, "match": _MATCHES.index(match)}
    parallelism = context.defaultParallelism
    planned = tasks.step(binary.find(), "plan-search", {**common, "search": options, "parallelism": parallelism})
    for warning in planned["report"]["warnings"] or []:
        warnings.warn(warning, stacklevel=2)

    schema = types.StructType().add("query_id", id_type).add("rank", "integer").add("id", "string")
    schema = schema.add("score", "float").add("file", "string").add("position", "long").add("method", "string")
    fields = planned["columns"] or []
    if fields:
        schema = schema.add("fields", _spark_type({"shape": "struct", "parts": fields}))
    if skip_bad_vectors:
        schema = schema.add("bad_vectors", "long")
    batches = rows.mapPartitionsWithIndex(lambda number, some: tasks.batches(number, some, batch_size))
    hits = stages.run(planned["stages"], batches).flatMap(lambda record: tasks.hits(record, fields, skip_bad_vectors))
    return spark.createDataFrame(hits, schema, verifySchema=False)


def _config(
    table: str,
    store: str,
    catalog: str | None,
    catalog_name: str,
    format: str,
    properties: Mapping[str, str] | None,
    cache_dir: str | None,
    cache_bytes: int | None,
) -> Message:
    return {
        "format": format,
        "table": table,
        "catalog": catalog,
        "catalog_name": catalog_name,
        "store": store,
        "properties": dict(properties or {}),
        "cache_dir": cache_dir,
        "cache_bytes": -1 if cache_bytes == 0 else cache_bytes,
    }


def _prepare(spark: SparkSession, config: Message, snapshot: int | str | None) -> str:
    """Returns the snapshot to work on, or "" for the current one, once the binary can read it."""
    wanted = "" if snapshot is None else str(snapshot)
    return hudi.prepare(spark, config, wanted) if config["format"].lower() == "hudi" else wanted


def _vector_column(df: DataFrame, name: str | None) -> str:
    arrays = [f.name for f in df.schema.fields if isinstance(f.dataType, types.ArrayType)]
    if name is None and len(arrays) == 1:
        name = arrays[0]
    if name is None or name not in arrays:
        raise ValueError(f"query_column must name one of the queries' array columns, {arrays}, not {name!r}")
    return name


def _queries(
    df: DataFrame, query_id: str | None, vector: str | None, where: str | None, text: str | None
) -> tuple["RDD[Any]", types.DataType]:
    """Returns (id, vector, filter, text) rows, and the type of the ids."""
    kinds = [(vector, "array<float>"), (where, "string"), (text, "string")]
    parts = [(functions.lit(None) if name is None else _column(name)).cast(kind) for name, kind in kinds]
    query_id = query_id or next((name for name in df.columns if name not in (vector, where, text)), None)
    if query_id is None:
        return df.select(*parts).rdd.zipWithIndex().map(lambda pair: (pair[1], *pair[0])), types.LongType()
    selected = df.select(_column(query_id), *parts)
    id_type = selected.schema[0].dataType
    # A shuffle's rows come in another order when Spark computes them again, and the batches must not change.
    digest = functions.xxhash64(functions.col("id").cast("string"), "vector", "filter", "text")
    return selected.toDF("id", "vector", "filter", "text").sortWithinPartitions(digest).rdd, id_type


def _spark_type(column: Message) -> types.DataType:
    """Returns the type of what tasks.typed gives for one of the table's columns."""
    shape, parts = tasks.shape_of(column), column.get("parts", [])
    if "packed" in column:
        return types.ArrayType(types.DoubleType() if column["packed"] == "float64" else types.FloatType())
    if shape == "struct":
        return types.StructType([types.StructField(part["name"], _spark_type(part)) for part in parts])
    if shape == "list":
        return types.ArrayType(_spark_type(parts[0]))
    if shape == "map":
        return types.MapType(_spark_type(parts[0]), _spark_type(parts[1]))
    if shape == "decimal":
        return types.DecimalType(*map(int, re.findall(r"\d+", column["shape"])))
    return _TYPES.get(shape, types.StringType())


def _column(name: str) -> Any:
    return functions.col("`" + name.replace("`", "``") + "`")
