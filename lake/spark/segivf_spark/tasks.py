"""What runs on executors: each task is one call of the Go binary.

Spark receives this module by value, so executors need nothing installed, and it imports nothing
from the rest of the package.
"""

import base64
import hashlib
import itertools
import json
import os
import struct
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pyspark import SparkFiles, TaskContext

Message = dict[str, Any]


class SegivfError(RuntimeError):
    """A step failed. The message is the binary's own."""


def step(binary: str, name: str, request: Message, threads: int | None = None) -> Any:
    """Runs one step of the binary, and returns its reply."""
    env = {**os.environ, "GOMAXPROCS": str(threads)} if threads else None
    done = subprocess.run(
        [binary, "step", name], input=json.dumps(request).encode(), capture_output=True, env=env, check=False
    )
    if done.returncode != 0:
        message = done.stderr.decode(errors="replace").strip()
        raise SegivfError(message or f"step {name} ended with the status {done.returncode}")
    return json.loads(done.stdout)


@dataclass(frozen=True)
class Batch:
    """Queries that are probed and reranked together."""

    # Where the batch came from and what it holds, so that a batch which comes out differently
    # when Spark computes it again can't be taken for the same one.
    key: tuple[int, int, str]
    ids: list[Any]
    vectors: list[str]


def batches(partition: int, rows: Iterable[tuple[Any, Any]], size: int) -> Iterator[Batch]:
    """Packs (id, vector) rows. A null vector has no neighbours."""
    present = (row for row in rows if row[1] is not None)
    for number in itertools.count():
        chunk = list(itertools.islice(present, size))
        if not chunk:
            return
        vectors = [_pack(*row) for row in chunk]
        digest = hashlib.sha256(",".join(vectors).encode()).hexdigest()
        yield Batch((partition, number, digest), [row[0] for row in chunk], vectors)


def _pack(query_id: Any, vector: list[float]) -> str:
    try:
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    except (struct.error, OverflowError) as error:
        raise SegivfError(f"query {query_id!r} holds a null, or a number too large for float32") from error


@dataclass(frozen=True)
class Worker:
    """Runs steps with the binary that was shipped under a name."""

    shipped: str
    # The fields that every request of the job has.
    common: Message

    def run(self, name: str, **fields: Any) -> Any:
        task = TaskContext.get()
        return step(SparkFiles.get(self.shipped), name, {**self.common, **fields}, task.cpus() if task else None)

    def build_shards(self, shared: Message, tasks: Iterable[Message]) -> Iterator[Message]:
        for task in tasks:
            yield self.run("build-shard", shared=shared, task=task)

    def probe(
        self, parts: list[Message], work: Iterable[tuple[int, Batch]]
    ) -> Iterator[tuple[tuple[int, int, str], tuple[Batch | None, Message]]]:
        """Probes a part for each (part, batch). The batch itself travels on with the first part's candidates."""
        for part, batch in work:
            probed = self.run("probe", plan=parts[part], queries=batch.vectors)
            yield batch.key, (batch if part == 0 else None, probed)

    def finish(
        self, planned: Message, parts: int, groups: Iterable[Iterable[tuple[Batch | None, Message]]]
    ) -> Iterator[tuple[Any, ...]]:
        """Merges and reranks each batch's candidates, and yields a row for each hit."""
        for group in groups:
            found = list(group)
            batch = next((batch for batch, _ in found if batch), None)
            if batch is None or len(found) != parts:
                raise SegivfError("the queries changed when Spark computed them again: persist their DataFrame")
            answer = self.run("finish", **planned, queries=batch.vectors, probes=[probed for _, probed in found])
            for query_id, hits in zip(batch.ids, answer["hits"], strict=True):
                for rank, hit in enumerate(hits, 1):
                    yield query_id, rank, hit["id"], float(hit["score"]), hit["file"], hit["position"], answer["method"]
