"""Spark sessions whose catalog "lake" is a SQLite file, which PyIceberg and the command can open too."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pyspark
import segivf_spark
from pyspark.sql import SparkSession

PACKAGES = [
    "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.11.0",
    "org.apache.iceberg:iceberg-aws-bundle:1.11.0",
    "org.postgresql:postgresql:42.7.15",
    "org.xerial:sqlite-jdbc:3.50.3.0",
]
SQL = "segivf.spark.SqlExtensions"
JAVA = [
    # Short runs are over before the optimising compiler pays. Without it the code cache would be 48 MB, and fill.
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    # With room from the start, loading classes causes no full collections.
    "-XX:+UseSerialGC -Xmn400m -XX:MetaspaceSize=512m",
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
    "-Djol.skipHotspotSAAttach=true",
]
# Each task copies Hadoop's whole configuration. These files replace the defaults of MapReduce and YARN, which no
# test runs, with none.
NO_DEFAULTS = ["mapred-default.xml", "yarn-default.xml"]


def common_settings(*jars):
    """Returns the settings that make a session cheap for small tables, with jars first on its class path."""
    folder = Path(tempfile.mkdtemp(prefix="hadoop-"))
    atexit.register(shutil.rmtree, folder)
    for name in NO_DEFAULTS:
        (folder / name).write_text("<configuration/>")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.jars": segivf_spark.jar_path(),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.shuffle.partitions": "1",
        "spark.log.level": "ERROR",
    }
    for role in "driver", "executor":
        settings[f"spark.{role}.extraJavaOptions"] = " ".join(JAVA)
        settings[f"spark.{role}.extraClassPath"] = os.pathsep.join([str(folder), *jars])
    return settings


def settings_for(folder):
    """Readies the environment, and returns a session's settings. Its catalog is in folder, unless that is None."""
    # Executors get a Python that has nothing installed, and find no binary in their environment.
    os.environ.update(PYSPARK_PYTHON=os.path.realpath(sys.executable), SPARK_LOCAL_IP="127.0.0.1")
    os.environ.update(SPARK_HOME=str(Path(pyspark.__file__).parent), SPARK_SCALA_VERSION="2.13")
    settings = common_settings() | {"spark.default.parallelism": "2"}
    if folder:
        settings |= {
            "spark.jars.packages": ",".join(PACKAGES),
            "spark.jars.ivy": str(Path(os.environ["SEGIVF_CACHE"], "ivy")),
            "spark.sql.warehouse.dir": str(folder / "unused"),
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions," + SQL,
            "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.lake.type": "jdbc",
            "spark.sql.catalog.lake.uri": f"jdbc:sqlite:{folder}/catalog.db",
            "spark.sql.catalog.lake.warehouse": f"file://{folder}/warehouse",
            "spark.sql.catalog.lake.cache-enabled": "false",
            "spark.sql.catalog.lake.clients": "1",
        }
    return settings


def start(master, folder=None, more=None):
    return SparkSession.builder.master(master).config(map=settings_for(folder) | (more or {})).getOrCreate()
