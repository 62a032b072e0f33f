package segivf.spark

import scala.jdk.CollectionConverters._

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.slf4j.LoggerFactory

/**
 * A search in the binary's terms.
 *
 * @param filter is for each query to fill in with values of its own, or is empty
 * @param columns are those that hits bring
 */
private case class SearchRequest(
    table: LakeTable,
    column: String,
    metric: String,
    k: Int,
    where: Condition,
    filter: String,
    columns: Seq[Attribute]) {

  /** Has the binary plan it. `conditions` is only for EXPLAIN. */
  def plan(spark: SparkSession, conditions: String): SearchJob = {
    val settings = new Settings(spark)
    val planned = Steps(spark).ask("plan-search", Map(
      "config" -> table.config,
      "search" -> Map[String, Any]("column" -> column, "metric" -> metric, "where" -> where.text,
        "snapshot" -> table.prepareSearch(), "skip_bad_vectors" -> settings.isOn("skip_bad_vectors")),
      "query" -> Map[String, Any]("k" -> k, "recall" -> settings.recall, "refine" -> settings.refine),
      "sql" -> Map("values" -> where.values),
      "filtered" -> filter.nonEmpty,
      "columns" -> columns.map(_.name),
      "parallelism" -> spark.sparkContext.defaultParallelism))
    for ((wanted, i) <- columns.zipWithIndex if !Values.suits(wanted.dataType, planned.path("columns").path(i))) {
      throw new Unsupported(s"the type of ${wanted.name} has changed since the snapshot")
    }
    val report = planned.get("report")
    report.path("warnings").asScala.foreach(warning => LoggerFactory.getLogger(getClass).warn(warning.asText))
    val facts = Seq(
      s"by ${planned.get("method").asText}",
      s"table=${table.name}",
      s"column=$column",
      s"metric=$metric",
      s"k=$k",
      s"snapshot=${report.get("snapshot").asText}",
      s"index_snapshot=${Some(report.get("index_snapshot").asText).filter(_.nonEmpty).getOrElse("none")}",
      s"pushed=[$conditions]")
    new SearchJob(Steps.stages(planned), metric, k, filter, facts.mkString(", "))
  }
}

/** A search that the binary has planned. Its stages may hold keys, so only the description is ever printed. */
private class SearchJob(
    @transient val stages: Seq[Stage],
    val metric: String,
    val k: Int,
    val filter: String,
    description: String) extends Serializable {

  override def toString: String = description
}
