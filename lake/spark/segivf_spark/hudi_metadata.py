"""A partition of Hudi's metadata table, as keys with bytes, written and read by Hudi's own classes.

Hudi knows no vector index. Its compaction drops any field that its schema lacks, so each row has the record type of a
Bloom filter, which holds bytes. And a restore fails if hoodie.properties lists a partition that Hudi doesn't know, so
this one isn't listed.
"""

import contextlib
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from pyspark.sql import SparkSession

from .tasks import SegivfError

# A key, and a Java ByteBuffer or None to delete the key.
Row = tuple[str, Any]

# Keys stay in their file groups, so this can't change. Compaction rewrites each group that has changed.
_FILE_GROUPS = 8
# The driver holds this many rows at a time, and an executor this many bytes.
_BATCH_ROWS = 64
_LOG_BLOCK_BYTES = 32 << 20
# From this version on, a commit to the metadata table needs no commit of the table to go with it.
_OLDEST_VERSION = 8


class Partition:
    """The partition vector_index_NAME of a table, which Hadoop knows by path."""

    def __init__(self, spark: SparkSession, path: str, name: str) -> None:
        self.spark, self.path, self.name = spark, path, f"vector_index_{name}"
        self.context: Any = spark.sparkContext
        self.jvm = self.context._jvm
        self.hudi = self.jvm.org.apache.hudi
        self.engine = self.hudi.client.common.HoodieSparkEngineContext(self.context._jsc)
        self.table = self._open(path)
        self.none = self.hudi.common.util.Option.empty()

    def __str__(self) -> str:
        return f"{self.path}/.hoodie/metadata/{self.name}"

    def check_writable(self) -> None:
        config = self.table.getTableConfig()
        version = config.getTableVersion().versionCode()
        if version < _OLDEST_VERSION:
            raise SegivfError(f"table {self.path} has version {version}, and metadata_index needs {_OLDEST_VERSION}")
        if not config.isMetadataTableAvailable():
            raise SegivfError(f"table {self.path} has no metadata table: write it with hoodie.metadata.enable=true")

    def scan(self, prefix: str) -> list[Row]:
        """Returns the rows whose keys start with prefix, in order. Hudi refuses to look up whole keys here."""
        if not self.table.getTableConfig().isMetadataTableAvailable():
            return []
        config = self.hudi.common.config.HoodieMetadataConfig.newBuilder().enable(True).build()
        reader = self.hudi.metadata.HoodieBackedTableMetadata(self.engine, self.table.getStorage(), config, self.path)
        with contextlib.closing(reader):
            slices = self.hudi.metadata.HoodieTableMetadataUtil.getPartitionLatestMergedFileSlices(
                reader.getMetadataMetaClient(), reader.getMetadataFileSystemView(), self.name
            )
            if not slices:
                return []
            keys = self.hudi.common.data.HoodieListData.eager([self.hudi.metadata.RecordIndexRawKey(prefix)])
            records = reader.getRecordsByKeyPrefixes(keys, self.name, True).collectAsList()
        found = {record.getRecordKey(): record.getData().getBloomFilterMetadata().get() for record in records}
        return [(key, found[key].getBloomFilter()) for key in sorted(found)]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the lock of the table's writers, if the session names one, and sees the table as it is then."""
        manager = self.hudi.client.transaction.TransactionManager(self._table_config(), self.table.getStorage())
        with contextlib.closing(manager):
            manager.beginStateChange(self.none, self.none)
            try:
                self.table = self._open(self.path)
                self.check_writable()
                yield
            finally:
                manager.endStateChange(self.none)

    def commit(self, rows: Iterable[Row]) -> None:
        """Writes all of the rows or none. Hudi's writers roll back a commit that fails."""
        config = self._metadata_config()
        with contextlib.closing(self.hudi.client.SparkRDDMetadataWriteClient(self.engine, config)) as client:
            instant = client.createNewInstantTime(False)
            client.startCommitForMetadataTable(self._open(config.getBasePath()), instant, "deltacommit")
            with self._on_executors(self._record(instant, *row) for row in rows) as records:
                written = client.upsertPreppedRecords(records, instant)
                if not client.commit(instant, written, self.none, "deltacommit", {}):
                    raise SegivfError(f"Hudi didn't commit to {self}")

    def _open(self, path: str) -> Any:
        builder = self.hudi.common.table.HoodieTableMetaClient.builder()
        return builder.setConf(self.engine.getStorageConf()).setBasePath(path).build()

    def _table_config(self) -> Any:
        """Returns the configuration of a writer of the table, from hudi-defaults.conf and the session."""
        table = self.table.getTableConfig()
        session = {key.removeprefix("spark."): value for key, value in self.spark.conf.getAll.items()}
        settings = {key: value for key, value in session.items() if key.startswith("hoodie.")} | {
            "hoodie.table.name": table.getTableName(),
            "hoodie.table.type": table.getTableType().name(),
            "hoodie.write.table.version": str(table.getTableVersion().versionCode()),
            "hoodie.write.auto.upgrade": "false",
            "hoodie.embed.timeline.server": "false",
            # The table's lock is held already.
            "hoodie.metadata.write.concurrency.mode": "SINGLE_WRITER",
        }
        defaults = self.hudi.common.config.DFSPropertiesConfiguration.getGlobalProps()
        builder = self.hudi.config.HoodieWriteConfig.newBuilder()
        return builder.withProps(defaults).withProps(settings).withPath(self.path).build()

    def _metadata_config(self) -> Any:
        # An eager client would roll back the commits that other writers have under way.
        lazy = self.hudi.common.model.HoodieFailedWritesCleaningPolicy.LAZY
        config = self.hudi.metadata.HoodieMetadataWriteUtils.createMetadataWriteConfig(
            self._table_config(), lazy, self.table.getTableConfig().getTableVersion()
        )
        config.setValue("hoodie.logfile.data.block.max.size", str(_LOG_BLOCK_BYTES))
        return config

    def _record(self, instant: str, key: str, value: Any) -> Any:
        model, avro, content = self.hudi.common.model, self.hudi.avro.model, self.none
        if value is not None:
            row = avro.HoodieMetadataRecord()
            row.setKey(key)
            row.setType(self.hudi.metadata.MetadataPartitionType.BLOOM_FILTERS.getRecordType())
            row.setBloomFilterMetadata(avro.HoodieMetadataBloomFilter("segivf", instant, value, False))
            content = self.hudi.common.util.Option.of(row)
        payload = self.hudi.metadata.HoodieMetadataPayload(content)
        record = model.HoodieAvroRecord(model.HoodieKey(key, self.name), payload)
        # Keys that differ only in their last part share a group.
        group = zlib.crc32(key.rpartition("|")[0].encode()) % _FILE_GROUPS
        record.setCurrentLocation(model.HoodieRecordLocation(instant, f"{self.name.replace('_', '-')}-{group:04}-0"))
        return record

    @contextlib.contextmanager
    def _on_executors(self, records: Iterator[Any]) -> Iterator[Any]:
        """Makes an RDD of more records than the driver can hold."""
        batches = []
        try:
            while some := list(itertools.islice(records, _BATCH_ROWS)):
                # The checkpoint lets go of the parent, which has the records.
                batches.append(self.context._jsc.parallelize(some, 1).coalesce(1))
                batches[-1].rdd().localCheckpoint().count()
            array = self.context._gateway.new_array(self.jvm.org.apache.spark.api.java.JavaRDD, len(batches))
            array[:] = batches
            yield self.context._jsc.union(array)
        finally:
            for batch in batches:
                batch.unpersist()
