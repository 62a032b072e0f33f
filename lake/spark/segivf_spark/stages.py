"""Runs the stages that a plan lists. Which there are, and in what order, is for the binary to say."""

import base64
from typing import Any

from pyspark import RDD, SparkContext

from . import binary, tasks
from .tasks import Message, Record


def run(stages: list[Message], records: "RDD[Record]") -> "RDD[Record]":
    """Pipes records through stages on the executors."""
    for stage in stages:
        records = _through(stage, records)
    return records


def build(context: SparkContext, stages: list[Message]) -> Any:
    """Runs a build's stages, the last of them on the driver, and returns that one's report."""
    *spread, last = stages
    results = sorted(run(spread, context.emptyRDD()).collect()) if spread else []
    return tasks.step(binary.find(), last["step"], base64.b64decode(last["shared"]), results)


def _through(stage: Message, records: "RDD[Record]") -> "RDD[Record]":
    context, name = records.context, stage["step"]
    shipped = binary.ship(context)
    shared = context.broadcast(base64.b64decode(stage["shared"]))
    if not stage["tasks"]:
        return records.mapPartitions(lambda some: tasks.run(shipped, name, shared.value, tasks.NO_TASK, some))
    own = context.broadcast([base64.b64decode(task) for task in stage["tasks"]])
    by_task = records.repartitionAndSortWithinPartitions(len(stage["tasks"]), lambda address: address[0])
    return by_task.mapPartitionsWithIndex(lambda i, some: tasks.run(shipped, name, shared.value, own.value[i], some))
