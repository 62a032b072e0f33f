"""An index in Hudi's metadata table, and the two things that Hudi doesn't let such a partition do."""

import json
import shutil
from pathlib import Path

import pytest
import segivf_spark
from py4j.protocol import Py4JJavaError
from segivf_spark.hudi_metadata import Partition
from segivf_spark.metadata_index import MetadataIndex
from stories import ARCHIVE, CLEAN, frame
from test_spark import join, live, where_is

from writer import Table

WITH_METADATA = {"hoodie.metadata.enable": "true", "hoodie.metadata.derive.from.datatable.clean.policy": "false"}
COMPACT_METADATA = {"hoodie.metadata.compact.max.delta.commits": "1"}
LOCK = {
    "hoodie.write.concurrency.mode": "OPTIMISTIC_CONCURRENCY_CONTROL",
    "hoodie.write.lock.provider": "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider",
    "hoodie.write.lock.wait_time_ms": "1",
    "hoodie.write.lock.client.wait_time_ms_between_retry": "1",
    "hoodie.write.lock.client.num_retries": "1",
}


def rows(spark, ids, edition=0):
    return frame(spark, "VECTOR(24)", ids, edition)


def build(spark, lake, **options):
    return segivf_spark.build_index(spark, lake.table, **where_is(lake) | {"metadata_index": "emb"} | options)


def lose_the_store(lake):
    shutil.rmtree(lake.store)
    shutil.rmtree(lake.folder / "cache", ignore_errors=True)


def test_an_index_outlives_writes_compaction_cleaning_and_archiving(spark, lake, monkeypatch):
    table = Table(spark, lake.table, 9, **WITH_METADATA, **CLEAN | ARCHIVE)
    folder = table.path / ".hoodie/metadata/vector_index_emb"
    table.write("insert", rows(spark, range(3000)))
    partition = Partition(spark, lake.table, "emb")
    # The shard takes several pieces, scans and batches.
    monkeypatch.setattr("segivf_spark.metadata_index._PIECE_BYTES", 1024)
    monkeypatch.setattr("segivf_spark.metadata_index._SCAN_DIGITS", 4)

    for key, value in LOCK.items():
        spark.conf.set(key, value)
    try:
        with partition.locked(), pytest.raises(Py4JJavaError, match="HoodieLockException"):
            build(spark, lake)
        assert not folder.exists()
        assert build(spark, lake)["outcome"] == "up to date"
    finally:
        for key in LOCK:
            spark.conf.unset(key)
    first_logs = list(folder.glob(".vector*.log.*[0-9]"))
    assert first_logs and len(partition.scan("P|")) > 64

    table.write("insert", rows(spark, range(3000, 3100)), **COMPACT_METADATA)
    lose_the_store(lake)
    report = build(spark, lake)
    assert (report["outcome"], report["files_read"]) == ("refreshed", 1)
    assert len({key.split("|")[1] for key, _ in partition.scan("M|")}) == 1, "the old generation is deleted"

    table.write("upsert", rows(spark, range(3000, 3050), edition=1), **COMPACT_METADATA)
    for edition in 2, 3, 4:
        table.write("upsert", rows(spark, range(3000, 3050), edition))
    assert list(folder.glob("*.hfile")) and not all(log.exists() for log in first_logs), "compacted and cleaned"
    first_commit = first_logs[0].name.split("_")[1][:17]
    assert not list(table.path.glob(f".hoodie/metadata/.hoodie/timeline/{first_commit}*")), "archived"

    now = table.rows()
    assert len(now) == 3100
    assert spark.read.format("hudi").load(lake.table).where("id = 3099").count() == 1, "through the column statistics"
    lose_the_store(lake)
    assert join(spark, lake, live(now), metadata_index="emb", require_index=True) == "index+scan"
    assert lake.check(live(now)).scanned == 1

    partition.commit([(partition.scan("P|")[1][0], None)])
    lose_the_store(lake)
    with pytest.warns(UserWarning, match="vector_index_emb wasn't loaded: it has .* bytes of shard-"):
        assert join(spark, lake, live(now), metadata_index="emb") == "scan"

    def keep(manifest):
        partition.commit([("__manifest__", spark._jvm.java.nio.ByteBuffer.wrap(json.dumps(manifest).encode()))])

    keep({"version": 1, "pointer": {"index": "emb-cosine", "snapshot": "1"}, "files": {"../stray": 0}})
    with pytest.warns(UserWarning, match="wasn't loaded: .*stray"):
        MetadataIndex(spark, {"format": "hudi", "table": lake.table, "store": lake.store}, "emb").load()
    keep({"version": 2})
    with pytest.warns(UserWarning, match="version 2"), pytest.raises(segivf_spark.SegivfError, match="newer release"):
        build(spark, lake)

    shutil.rmtree(folder)
    table.write("insert", rows(spark, [4000]), **COMPACT_METADATA)
    assert len(table.rows()) == 3101 and partition.scan("__manifest__") == []


def test_version_8_through_a_failed_build_a_restore_and_the_loss_of_the_metadata_table(spark, lake, monkeypatch):
    table = Table(spark, lake.table, 8, **WITH_METADATA, **{"hoodie.metadata.index.column.stats.enable": "false"})

    def add(ids, **options):
        table.write("insert", frame(spark, "float", ids, 0), **options)

    def kept():
        return [key for key, _ in Partition(spark, lake.table, "emb").scan("M|")]

    add(range(100))
    build(spark, lake)
    first = kept()
    shown = spark.sql(f"select key, BloomFilterMetadata from hudi_metadata('{lake.table}') where key like 'M|%'").collect()
    assert first and sorted(row.key for row in shown if row.BloomFilterMetadata) == first

    add(range(100, 200))
    with table.client() as client:
        client.savepoint(savepoint := table.instant(), "test", "")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Partition, "_record", lambda *_: 1 / 0)
        build(spark, lake)
    add(range(200, 300))
    assert kept() == first
    build(spark, lake)
    assert kept() != first

    with table.client() as client:
        client.restoreToSavepoint(savepoint)
    assert kept() in (first, []) and len(table.rows()) == 200

    add([300], **{"hoodie.metadata.enable": "false"})
    assert kept() == []
    add([301])
    build(spark, lake)
    lose_the_store(lake)
    assert join(spark, lake, live(table.rows()), metadata_index="emb", require_index=True) == "index"


def test_errors_come_before_the_build(spark, story, lake):
    story("v9")["insert"].restore(lake.table)
    cases = {"no metadata table": {}, "'a/b'": {"metadata_index": "a/b"}, "for Hudi tables": {"format": "iceberg"}}
    for message, options in cases.items():
        with pytest.raises(segivf_spark.SegivfError, match=message):
            build(spark, lake, **options)
    story("v6")["insert"].restore(lake.table)
    with pytest.raises(segivf_spark.SegivfError, match="version 6"):
        build(spark, lake)
    assert not Path(lake.store).exists()


class OwnRecordType(Partition):
    """Writes rows of a new type, whose bytes are in a new field."""

    TYPE = 100

    def schema(self):
        schema = json.loads(self.hudi.avro.model.HoodieMetadataRecord.getClassSchema().toString())
        schema["fields"].append({"name": "Posting", "type": ["null", "bytes"], "default": None})
        return json.dumps(schema)

    def _metadata_config(self):
        config = super()._metadata_config()
        config.setValue("hoodie.avro.schema", self.schema())
        return config

    def _record(self, instant, key, value):
        avro, model, usual = self.jvm.org.apache.avro, self.hudi.common.model, super()._record(instant, key, value)
        row = avro.generic.GenericData.Record(avro.Schema.Parser().parse(self.schema()))
        for field, content in {"key": key, "type": self.TYPE, "Posting": value}.items():
            row.put(field, content)
        record = model.HoodieAvroRecord(usual.getKey(), model.HoodieAvroPayload(self.hudi.common.util.Option.of(row)))
        record.setCurrentLocation(usual.getCurrentLocation())
        return record


def test_hudi_takes_no_new_record_type_and_no_declared_partition(spark, lake):
    """When this fails, Hudi may have a vector index of its own."""
    table = Table(spark, lake.table, 9, **WITH_METADATA, **{"hoodie.metadata.index.column.stats.enable": "false"})
    table.write("insert", rows(spark, range(10)))
    partition, folder = OwnRecordType(spark, lake.table, "own"), table.path / ".hoodie/metadata/vector_index_own"
    keys = ["__manifest__", "__centroids__", "__quantizer__", "M|1", "C|1|0", "P|1|0|0|7"]
    partition.commit((key, spark._jvm.java.nio.ByteBuffer.wrap(b"code")) for key in keys)
    with pytest.raises(Exception, match=f"No MetadataPartitionType for record type: {partition.TYPE}"):
        partition.scan("P|")

    # Compaction takes the schema of the last commit.
    table.write("insert", rows(spark, [10]))
    table.write("insert", rows(spark, [11]), **COMPACT_METADATA)
    assert any(b'"Posting"' in log.read_bytes() for log in folder.glob(".vector*"))
    hudi, compacted = partition.hudi, 0
    readers = hudi.io.storage.HoodieIOFactory.getIOFactory(partition.table.getStorage())
    readers = readers.getReaderFactory(hudi.common.model.HoodieRecord.HoodieRecordType.AVRO)
    for file in folder.glob("*.hfile"):
        reader = readers.getFileReader(hudi.common.config.HoodieConfig(), hudi.storage.StoragePath(str(file)))
        assert "Posting" not in reader.getSchema().toString()
        compacted += reader.getTotalRecords()
        reader.close()
    assert compacted == len(keys)

    partition.table.getTableConfig().setMetadataPartitionState(partition.table, partition.name, True)
    table.write("insert", rows(spark, [12]))
    with table.client() as client:
        client.savepoint(savepoint := table.instant(), "test", "")
        with pytest.raises(Py4JJavaError, match="No MetadataPartitionType for partition path: vector_index_own"):
            client.restoreToSavepoint(savepoint)
