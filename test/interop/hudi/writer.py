"""Writes and reads tables with Hudi itself."""

import contextlib
import os
import sys
from pathlib import Path

import spark_session
from pyspark.sql import SparkSession, types

JOBS = [
    *(f"{write}.shuffle" for write in ("insert", "upsert", "delete", "bulkinsert")),
    *("simple.index", "global.simple.index", "global.index.reconcile", "file.listing", "finalize.write"),
    *("markers.delete", "rollback", "cleaner", "archive.delete", "clustering.max"),
]
# Hudi's defaults suit a cluster. These make a write of a few hundred rows take a second or two.
SMALL = {
    "hoodie.metadata.enable": "false",
    "hoodie.embed.timeline.server": "false",
    "hoodie.write.markers.type": "direct",
    "hoodie.write.auto.upgrade": "false",
    "hoodie.clean.automatic": "false",
    "hoodie.archive.automatic": "false",
    "hoodie.parquet.small.file.limit": "0",
    **{f"hoodie.{job}.parallelism": "1" for job in JOBS},
}


def start_spark(folder, memory="2g"):
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", LC_ALL="C.UTF-8")
    settings = spark_session.common_settings(os.environ["HUDI_JAR"], os.environ["HUDI_S3A"] + "/*") | {
        "spark.driver.memory": memory,
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.kryo.registrator": "org.apache.spark.HoodieSparkKryoRegistrar",
        "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension," + spark_session.SQL,
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def vector_field(kind):
    """Returns the column emb, as "float", "double" or a type such as "VECTOR(24)"."""
    element = types.DoubleType() if "double" in kind.lower() else types.FloatType()
    element = types.ByteType() if "INT8" in kind else element
    metadata = {"hudi_type": kind} if kind.startswith("VECTOR") else None
    return types.StructField("emb", types.ArrayType(element, containsNull=False), metadata=metadata)


class Table:
    """A Hudi table whose record key is the column id."""

    def __init__(self, spark, path, version, **options):
        self.spark, self.path = spark, Path(path)
        self.options = {
            **SMALL,
            "hoodie.table.name": self.path.name,
            "hoodie.write.table.version": str(version),
            "hoodie.datasource.write.recordkey.field": "id",
            "hoodie.datasource.write.table.type": "COPY_ON_WRITE",
            **options,
        }

    def write(self, operation, df, mode="append", **options):
        options = {**self.options, "hoodie.datasource.write.operation": operation, **options}
        df.write.format("hudi").options(**options).mode(mode).save(str(self.path))

    def client(self):
        context = self.spark.sparkContext
        create = context._jvm.org.apache.hudi.DataSourceUtils.createHoodieClient
        return contextlib.closing(create(context._jsc, None, str(self.path), self.path.name, self.options))

    def roll_back(self):
        """Undoes the last write."""
        with self.client() as client:
            assert client.rollback(self.instant())

    def alter(self, change):
        """Changes the schema, which takes SQL."""
        switches = ["hoodie.schema.on.read.enable", "hoodie.datasource.write.schema.allow.auto.evolution.column.drop"]
        settings = SMALL | dict.fromkeys(switches, "true")
        for key, value in settings.items():
            self.spark.conf.set(key, value)
        try:
            self.spark.sql(f"create table {self.path.name} using hudi location '{self.path}'")
            self.spark.sql(f"alter table {self.path.name} {change}")
            self.spark.sql(f"drop table {self.path.name}")
        finally:
            for key in settings:
                self.spark.conf.unset(key)

    def commits(self):
        """Returns the timeline's files of completed writes, oldest first."""
        timeline = [*self.path.glob(".hoodie/[0-9]*commit"), *self.path.glob(".hoodie/timeline/[0-9]*commit")]
        return sorted(timeline, key=lambda file: file.name)

    def instant(self):
        return self.commits()[-1].name[:17]

    def rows(self, **options):
        """Returns what Hudi's reader does, by record key."""
        options = {"hoodie.metadata.enable": self.options["hoodie.metadata.enable"], **options}
        rows = self.spark.read.format("hudi").options(**options).load(str(self.path)).collect()
        by_key = {row["_hoodie_record_key"]: row.asDict(recursive=True) for row in rows}
        assert len(by_key) == len(rows)
        return by_key
