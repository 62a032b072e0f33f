package segivf.spark

import scala.jdk.CollectionConverters._

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.{broadcast, col, regexp_extract}

/** Has Hudi's own reader merge log files, which the binary can't. */
private class HudiLogs(spark: SparkSession, config: Map[String, Any]) {
  private val steps = Steps(spark)
  // A write that completes out of order, or a rollback, can change a slice while it is copied.
  private val rounds = 4

  /** Copies each file slice that has log files and no copy yet. Returns the instant that is then readable. */
  def merge(snapshot: String, always: Boolean, round: Int = 1): String = {
    val job = steps.ask("plan-merge", Map("config" -> config, "merge" -> Map("snapshot" -> snapshot)))
    if (job.get("slices").isEmpty) {
      job.get("snapshot").asText
    } else if (round == rounds) {
      throw new StepFailed(s"table ${config("table")} changed each time that its log files were merged: try again")
    } else if (!always && !indexed) {
      throw new Unsupported("the table has log files, and no index")
    } else {
      copy(job)
      steps.ask("commit-merge", Map("config" -> config, "merge" -> job))
      merge(if (snapshot.isEmpty) job.get("as_of").asText else snapshot, always, round + 1)
    }
  }

  private def indexed: Boolean =
    steps.ask("find-index", Map("config" -> config, "statement" -> Map())).get("any").asBoolean

  private def copy(job: JsonNode): Unit = {
    val asOf = Some(job.get("as_of").asText).filter(_.nonEmpty).map("as.of.instant" -> _)
    val stored = spark.read.format("hudi").options(asOf.toMap)
      .option("hoodie.datasource.query.type", "snapshot")
      .option("hoodie.schema.on.read.enable", job.get("evolving").asBoolean)
      .load(config("table").toString)

    // VECTOR(D, INT8) comes as a list of bytes, and the binary reads lists of floats.
    val bytes = stored.schema.filter(f => f.metadata.contains("hudi_type") && f.dataType.sql == "ARRAY<TINYINT>")
    val rows = stored.withColumns(bytes.map(f => f.name -> stored(f.name).cast("array<float>")).toMap)

    // A row names its base file, its log file or just its file group.
    val fileId = regexp_extract(col("_hoodie_file_name"), """^\.?([^_]+)""", 1)
    val names = job.get("slices").asScala.toSeq.map { slice =>
      (slice.get("partition").asText, slice.get("file_id").asText, slice.get("name").asText)
    }
    val wanted = spark.createDataFrame(names).toDF("_segivf_partition", "_segivf_file", "_segivf_slice")
    val inSlice = col("_hoodie_partition_path") === col("_segivf_partition") && fileId === col("_segivf_file")
    rows.join(broadcast(wanted), inSlice).drop("_segivf_partition", "_segivf_file")
      .write.option("mapreduce.fileoutputcommitter.marksuccessfuljobs", true).partitionBy("_segivf_slice")
      .parquet(forHadoop(job.get("folder").asText))
  }

  /** Gives a URI in the store the scheme that the user's has, which Spark has been set up for. */
  private def forHadoop(canonical: String): String = canonical match {
    case s"s3://$rest" => s"${config("store").toString.takeWhile(_ != ':')}://$rest"
    case _ => "file:///" + canonical.stripPrefix("/")
  }
}
