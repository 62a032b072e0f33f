package segivf.spark

import java.net.URLEncoder

import scala.jdk.CollectionConverters._

import org.apache.commons.lang3.reflect.{FieldUtils, MethodUtils}
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.connector.catalog.SupportsRead
import org.apache.spark.sql.execution.datasources.{FileIndex, HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation

/** The session's settings, which docs/lake-spark.md lists. */
private class Settings(spark: SparkSession) {
  def get(name: String): Option[String] = spark.conf.getOption(s"spark.segivf.$name")

  def withPrefix(prefix: String): Map[String, String] =
    spark.conf.getAll.collect { case (key, value) if key.startsWith(prefix) => key.stripPrefix(prefix) -> value }

  def isOn(name: String): Boolean = parsed(name, "true or false")(_.toBooleanOption).contains(true)

  def recall: Option[Double] =
    parsed("recall", "a share between 0 and 1")(_.toDoubleOption.filter(share => share > 0 && share <= 1))

  def refine: Option[Int] = parsed("refine", "a whole number of at least 1")(_.toIntOption.filter(_ > 0))

  /** Returns the binary's config, less what names the table. */
  def config(properties: Map[String, String]): Map[String, Any] = Map(
    "store" -> get("store").getOrElse(throw new Unsupported("spark.segivf.store is not set")),
    "properties" -> (properties ++ withPrefix("spark.segivf.property.")),
    "cache_dir" -> get("cache_dir"),
    "cache_bytes" -> parsed("cache_bytes", "a number")(_.toLongOption).map(bytes => if (bytes == 0) -1L else bytes))

  private def parsed[T](name: String, wanted: String)(parse: String => Option[T]): Option[T] =
    get(name).map(text => parse(text.trim).getOrElse(refuse(s"spark.segivf.$name must be $wanted, not '$text'")))
}

/** A table that a statement reads, as the binary knows it. */
private trait LakeTable {
  def name: String

  def config: Map[String, Any]

  /** Returns the snapshot that Spark would read, once the binary can read it. */
  def prepareSearch(): String

  /** Returns the snapshot to index, or "" for the current one, once the binary can read it. */
  def prepareBuild(): String
}

private object LakeTable {
  def apply(spark: SparkSession, relation: LogicalPlan): LakeTable = {
    val found = relation match {
      case v2: DataSourceV2Relation if v2.table.getClass.getName == "org.apache.iceberg.spark.source.SparkTable" =>
        Some(new IcebergTable(spark, v2))
      case v1: LogicalRelation => Some(v1.relation).collect {
        case files: HadoopFsRelation if files.location.getClass.getName == "org.apache.hudi.HoodieFileIndex" =>
          new HudiTable(spark, files.location)
      }
      case _ => None
    }
    found.getOrElse(throw new Unsupported("the rows don't come straight from a snapshot of an Iceberg or Hudi table"))
  }
}

/** Calls methods by name, so that the jar needs neither Iceberg nor Hudi and suits many of their versions. */
private case class Foreign(value: AnyRef) {
  def maybe(method: String, arguments: AnyRef*): Option[Foreign] =
    Option(MethodUtils.invokeMethod(value, true, method, arguments: _*)).map(Foreign)

  def apply(method: String, arguments: AnyRef*): Foreign = maybe(method, arguments: _*).get

  /** Unwraps one of Hudi's own Options. */
  def present: Option[Foreign] = Option.when(apply("isPresent").value == java.lang.Boolean.TRUE)(apply("get"))

  def text: String = value.toString
}

private class IcebergTable(spark: SparkSession, relation: DataSourceV2Relation) extends LakeTable {
  private val settings = new Settings(spark)
  private val loaded = Foreign(relation.table)
  private val table = loaded("table")
  private val catalog = relation.catalog.fold("")(_.name)
  private val otherRows =
    Seq("start-snapshot-id", "end-snapshot-id", "snapshot-id", "as-of-timestamp", "branch", "tag", "spark.wap.branch")

  override def name: String = table("name").text

  override def config: Map[String, Any] = {
    val options = settings.withPrefix(s"spark.sql.catalog.$catalog.")
    val common = settings.config(options.filterNot { case (key, _) => key.matches("type|uri|.*-impl|jdbc\\..*") })
    val address = settings.get(s"catalog.$catalog").orElse(options.get("uri").collect {
      case uri if uri.matches("https?://.*") => uri
      case uri if uri.startsWith("jdbc:postgresql://") => withLogin(uri, options)
      case s"jdbc:sqlite:$file" => "sqlite:///" + file.stripPrefix("file:").takeWhile(_ != '?')
    })
    common ++ Map(
      "catalog" -> address.getOrElse(throw new Unsupported(s"spark.segivf.catalog.$catalog is not set")),
      "catalog_name" -> catalog,
      "table" -> name.stripPrefix(s"$catalog."))
  }

  private def withLogin(uri: String, options: Map[String, String]): String =
    Seq("user", "password").foldLeft(uri) { (address, key) =>
      options.get(s"jdbc.$key").fold(address) { value =>
        val escaped = URLEncoder.encode(value, "UTF-8").replace("+", "%20") // PostgreSQL reads a plus as itself
        s"$address${if (address.contains('?')) '&' else '?'}$key=$escaped"
      }
    }

  override def prepareBuild(): String = ""

  override def prepareSearch(): String = {
    for (option <- otherRows if relation.options.containsKey(option) || spark.conf.getOption(option).isDefined) {
      throw new Unsupported(s"the option $option chooses the rows")
    }
    // In Spark 4.0, this is when a catalog without a cache loads what has been written since the table was named.
    relation.table.asInstanceOf[SupportsRead].newScanBuilder(relation.options)
    val chosen = loaded.maybe("snapshotId").orElse(loaded.maybe("branch"))
    val snapshot = chosen.fold(table.maybe("currentSnapshot"))(which => table.maybe("snapshot", which.value))
      .getOrElse(throw new Unsupported("the table is empty"))
    snapshot.maybe("schemaId").foreach(id => checkNames(table("schemas")("get", id.value)))
    snapshot("snapshotId").text
  }

  /** The binary looks for a name in the snapshot's schema first, where Spark may mean today's column. */
  private def checkNames(schema: Foreign): Unit =
    for {
      (id, column) <- schema("idToName").value.asInstanceOf[java.util.Map[Integer, String]].asScala
      today <- table("schema").maybe("findField", column)
      if today("fieldId").value != id
    } throw new Unsupported(s"the name $column has gone to another column since the snapshot")
}

private class HudiTable(spark: SparkSession, files: FileIndex) extends LakeTable {
  private val index = Foreign(files)

  override def name: String = index("getBasePath").text

  override def config: Map[String, Any] =
    new Settings(spark).config(Map.empty) ++ Map("format" -> "hudi", "table" -> name)

  override def prepareBuild(): String = new HudiLogs(spark, config).merge("", always = true)

  override def prepareSearch(): String = {
    val base = new org.apache.hadoop.fs.Path(name).toUri.getPath
    if (index("getQueryType").text != "SNAPSHOT" || files.rootPaths.map(_.toUri.getPath) != Seq(base)) {
      throw new Unsupported("the query reads something other than a whole snapshot")
    }
    // Hudi has put the time to travel to in the form of an instant, though it needn't be a write's.
    val asOf = FieldUtils.readField(files, "specifiedQueryInstant", true).asInstanceOf[Option[String]]
    val writes = index("metaClient")("getCommitsTimeline")("filterCompletedInstants")
    val last = asOf.fold(writes)(writes("findInstantsBeforeOrEquals", _))("lastInstant").present
      .getOrElse(throw new Unsupported("the active timeline has no write by that time"))
    new HudiLogs(spark, config).merge(last("requestedTime").text, always = false)
  }
}
