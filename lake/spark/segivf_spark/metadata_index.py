"""Keeps an index in Hudi's metadata table, and fills a store from there. docs/formats/lake.md describes the rows."""

import contextlib
import json
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from . import binary, tasks
from .hudi_metadata import Partition, Row
from .tasks import Message, SegivfError

_MANIFEST = "__manifest__"
_VERSION = 1
_PIECE_BYTES = 256 << 10
# A scan reads the pieces whose offsets differ only in this many hexadecimal digits: 16 MiB.
_SCAN_DIGITS = 6


class MetadataIndex:
    """The index that a table keeps under a name."""

    def __init__(self, spark: SparkSession, config: Message, name: str) -> None:
        if config["format"].lower() != "hudi":
            raise SegivfError(f"metadata_index is for Hudi tables, and the format is {config['format']!r}")
        if not re.fullmatch(r"\w{1,64}", name, re.ASCII):
            raise SegivfError(f"metadata_index must be 1 to 64 letters, digits and underscores, not {name!r}")
        table = config["table"]
        self.config = config
        is_uri = "://" in table or table.startswith("file:")
        self.partition = Partition(spark, table if is_uri else f"file://{Path(table).absolute()}", name)
        self.nio = self.partition.jvm.java.nio

    def load(self) -> None:
        """Gives the store the kept generation, unless it has one as new. Damage is only warned of."""
        try:
            kept = self._manifest()
            missing = self._step("plan-import", kept) if kept else None
            if kept is None or missing is None:
                return
            with tempfile.TemporaryDirectory() as folder:
                for name in missing:
                    self._fetch(Path(folder, name), kept["files"][name])
                self._step("import-index", kept, folder)
        except (SegivfError, Py4JJavaError, PySparkException) as error:
            warnings.warn(f"{self.partition} wasn't loaded: {error}", stacklevel=3)

    def save(self, index: str) -> None:
        """Keeps the index's generation for the current snapshot, in place of what was kept."""
        with self.partition.locked(), tempfile.TemporaryDirectory() as folder:
            old = self._manifest() or {"files": {}}
            new = self._step("export-index", {"pointer": {"index": index}, "files": old["files"]}, folder)
            if new and new != old:
                self.partition.commit(self._changes(old, new, Path(folder)))

    def _step(self, name: str, copy: Message, folder: str = "") -> Any:
        return tasks.step(binary.find(), name, {"config": self.config, "copy": copy, "folder": folder})

    def _manifest(self) -> Message | None:
        rows = self.partition.scan(_MANIFEST)
        if not rows:
            return None
        manifest = json.loads(self.partition.hudi.common.util.BinaryUtil.toBytes(rows[0][1]))
        if manifest["version"] != _VERSION:
            raise SegivfError(f"{self.partition} has version {manifest['version']}, which takes a newer release")
        return {"pointer": manifest["pointer"], "files": manifest["files"]}

    def _changes(self, old: Message, new: Message, folder: Path) -> Iterator[Row]:
        for name in new["files"].keys() - old["files"].keys():
            size = new["files"][name]
            with self._channel(folder / name, "r") as channel:
                for offset in range(0, size, _PIECE_BYTES):
                    piece = self.nio.ByteBuffer.allocate(min(_PIECE_BYTES, size - offset))
                    self.partition.jvm.org.apache.commons.io.IOUtils.readFully(channel, piece)
                    yield _key(name, offset), piece.flip()
        for name in old["files"].keys() - new["files"].keys():
            for offset in range(0, old["files"][name], _PIECE_BYTES):
                yield _key(name, offset), None
        yield _MANIFEST, self.nio.ByteBuffer.wrap(json.dumps({"version": _VERSION, **new}).encode())

    def _fetch(self, path: Path, size: int) -> None:
        with self._channel(path, "rw") as channel:
            for offset in range(0, size, 16**_SCAN_DIGITS):
                for _, piece in self.partition.scan(_key(path.name, offset)[:-_SCAN_DIGITS]):
                    while piece.hasRemaining():
                        channel.write(piece)
        if path.stat().st_size != size:
            raise SegivfError(f"it has {path.stat().st_size} of the {size} bytes of {path.name}")

    def _channel(self, path: Path, mode: str) -> contextlib.closing[Any]:
        """Opens a file in the JVM, so that its bytes needn't pass through Python."""
        return contextlib.closing(self.partition.jvm.java.io.RandomAccessFile(str(path), mode).getChannel())


def _key(name: str, offset: int) -> str:
    return f"{'M' if name.startswith('generation-') else 'P'}|{name}|{offset:012X}"
