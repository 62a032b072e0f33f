"""Has Hudi's own reader merge log files, which the binary can't."""

from pyspark.sql import SparkSession, functions, types

from . import binary, tasks
from .tasks import Message

_SLICE = "_segivf_slice"
# A write that completes out of order, or a rollback, can change a slice while it is copied.
_ROUNDS = 4


def prepare(spark: SparkSession, config: Message, snapshot: str) -> str:
    """Copies each file slice that has log files and no copy yet. Returns the instant that is then readable."""
    for _ in range(_ROUNDS):
        merge = tasks.step(binary.find(), "plan-merge", {"config": config, "merge": {"snapshot": snapshot}})
        if not merge["slices"]:
            return str(merge["snapshot"])
        _copy(spark, config, merge)
        tasks.step(binary.find(), "commit-merge", {"config": config, "merge": merge})
        snapshot = snapshot or merge["as_of"]
    raise tasks.SegivfError(f"table {config['table']} changed each time that its log files were merged: try again")


def _copy(spark: SparkSession, config: Message, merge: Message) -> None:
    options = {"hoodie.datasource.query.type": "snapshot", "hoodie.schema.on.read.enable": merge["evolving"]}
    if merge["as_of"]:
        options["as.of.instant"] = merge["as_of"]
    rows = spark.read.format("hudi").options(**options).load(_for_hadoop(merge["table"], config["table"]))

    # VECTOR(D, INT8) comes as a list of bytes, and the binary reads lists of floats.
    for field in rows.schema.fields:
        if "VECTOR" in field.metadata.get("hudi_type", "") and field.dataType.simpleString() == "array<tinyint>":
            rows = rows.withColumn(field.name, rows[field.name].cast(types.ArrayType(types.FloatType())))

    # A row names its base file, its log file or just its file group.
    file_id = functions.regexp_extract("_hoodie_file_name", r"^\.?([^_]+)", 1)
    group = functions.concat("_hoodie_partition_path", functions.lit("/"), file_id)
    names = [(f"{s['partition']}/{s['file_id']}", s["name"]) for s in merge["slices"]]
    wanted = spark.createDataFrame(names, f"_segivf_group string, {_SLICE} string")
    rows = rows.join(functions.broadcast(wanted), group == wanted["_segivf_group"]).drop("_segivf_group")
    folder = _for_hadoop(merge["folder"], config["store"])
    rows.write.option("mapreduce.fileoutputcommitter.marksuccessfuljobs", True).partitionBy(_SLICE).parquet(folder)


def _for_hadoop(canonical: str, given: str) -> str:
    """Gives a URI the scheme that the user's has, which Spark has been set up for."""
    if canonical.startswith("s3://"):
        return given.partition("://")[0] + canonical.removeprefix("s3")
    return "file:///" + canonical.removeprefix("/")
