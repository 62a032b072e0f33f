package segivf.spark

import java.lang.reflect.{InvocationHandler, InvocationTargetException, Proxy}

import scala.jdk.CollectionConverters._

import org.apache.commons.lang3.ClassUtils
import org.apache.spark.sql.{AnalysisException, Row, SparkSession}
import org.apache.spark.sql.catalyst.analysis.{UnresolvedRelation, UnresolvedTable}
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeReference}
import org.apache.spark.sql.catalyst.parser.{ParseException, ParserInterface}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.catalyst.util.QuotingUtils
import org.apache.spark.sql.execution.command.LeafRunnableCommand
import org.apache.spark.sql.types._

/**
 * Takes the statements on vector indexes, and leaves all others to their owners. It works on what a parser has made
 * of them, before any rule resolves it, so it doesn't matter whose parser came first.
 */
private class ClaimStatements(spark: SparkSession) extends Rule[LogicalPlan] {
  override def apply(plan: LogicalPlan): LogicalPlan = plan match {
    case create: CreateIndex if create.indexType.equalsIgnoreCase("vector") =>
      val index = named(create.table, create.indexName)
        .getOrElse(refuse("a vector index needs an Iceberg or Hudi table"))
      create.columns match {
        case Seq((column, options)) if options.isEmpty =>
          BuildIndex(index, Some(index.spelling(column.name)), create.properties, create.ignoreIfExists)
        case _ => refuse("a vector index has one column, and its OPTIONS follow the parentheses")
      }
    case drop: DropIndex =>
      claimed(drop.table, drop.indexName).fold(plan)(DropVectorIndex(_, drop.ignoreIfNotExists))
    case refresh: RefreshStatement =>
      BuildIndex(named(UnresolvedRelation(refresh.table), refresh.index).getOrElse {
        refuse("only the vector indexes of Iceberg and Hudi tables can be refreshed")
      })
    case _ if plan.getClass.getName == "org.apache.spark.sql.catalyst.plans.logical.RefreshIndex" => // Hudi's
      claimed(plan.children.head, Foreign(plan)("indexName").text).fold(plan)(BuildIndex(_))
    case _ => plan.collectFirst { case Unparsed(failure) => failure }.fold(plan)(throw _)
  }

  private def named(table: LogicalPlan, index: String): Option[NamedIndex] = Some(table).collect {
    case relation: UnresolvedRelation => relation.multipartIdentifier
    case unresolved: UnresolvedTable => unresolved.multipartIdentifier
  }.flatMap { parts =>
    val relation = bare(spark.table(parts.map(QuotingUtils.quoteIdentifier).mkString(".")).queryExecution.analyzed)
    try {
      Some(new NamedIndex(spark, LakeTable(spark, relation), relation.schema, index))
    } catch {
      case _: Unsupported => None
    }
  }

  private def bare(plan: LogicalPlan): LogicalPlan = plan match {
    case _: SubqueryAlias | _: View => bare(plan.children.head)
    // Spark pads CHAR columns as it reads them.
    case Project(_, relation: LeafNode) if plan.schema.names.sameElements(relation.schema.names) => relation
    case _ => plan
  }

  /** Iceberg has no indexes of its own. Hudi has, and they must work even where the binary doesn't. */
  private def claimed(table: LogicalPlan, index: String): Option[NamedIndex] =
    try {
      named(table, index).filter(found => found.table.isInstanceOf[IcebergTable] || found.exists)
    } catch {
      case _: AnalysisException | _: Unsupported => None
      case failure: StepFailed =>
        log.warn(s"$index is not taken for a vector index: ${failure.getMessage}")
        None
    }
}

/** What a statement calls an index, which may not exist. */
private class NamedIndex(spark: SparkSession, val table: LakeTable, schema: StructType, name: String) {
  private val columns = arrays(schema)

  def exists: Boolean = Steps(spark).ask("find-index", request()).get("found").asBoolean

  /** Returns a column's name as the table spells it. */
  def spelling(path: Seq[String]): String = {
    val typed = path.mkString(".")
    columns.find(spark.sessionState.conf.resolver(_, typed)).getOrElse(typed)
  }

  /** Returns a step's request. The columns let the binary follow one that has been renamed. */
  def request(more: (String, Any)*): Map[String, Any] =
    Map("config" -> table.config, "statement" -> (Map[String, Any]("name" -> name, "columns" -> columns) ++ more))

  override def toString: String = s"$name ON ${table.name}"

  private def arrays(struct: StructType): Seq[String] = struct.flatMap { field =>
    field.dataType match {
      case inner: StructType => arrays(inner).map(field.name + "." + _)
      case _: ArrayType => Seq(field.name)
      case _ => Nil
    }
  }
}

/** Creates an index of a column, or without one refreshes it. */
private case class BuildIndex(
    index: NamedIndex,
    column: Option[String] = None,
    options: Map[String, String] = Map.empty,
    ifNotExists: Boolean = false) extends LeafRunnableCommand {

  override val output: Seq[Attribute] = Seq("outcome", "snapshot").map(AttributeReference(_, StringType)()) ++
    Seq("rows", "shards", "files_read").map(AttributeReference(_, LongType)())

  override def run(spark: SparkSession): Seq[Row] = if (ifNotExists && index.exists) Nil else Seq(build(spark))

  private def build(spark: SparkSession): Row = {
    val steps = Steps(spark)
    val request = index.request("column" -> column, "options" -> options) ++ Map[String, Any](
      "index" -> Map("snapshot" -> index.table.prepareBuild()),
      "parallelism" -> spark.sparkContext.defaultParallelism)
    val report = steps.build(Steps.stages(steps.ask("plan-build", request)))
    report.path("warnings").asScala.foreach(warning => log.warn(warning.asText))
    Row.fromSeq(output.map { field =>
      if (field.dataType == LongType) report.get(field.name).asLong else report.get(field.name).asText
    })
  }
}

private case class DropVectorIndex(index: NamedIndex, ifExists: Boolean) extends LeafRunnableCommand {
  override def run(spark: SparkSession): Seq[Row] = {
    if (!ifExists || index.exists) {
      Steps(spark).ask("drop-index", index.request())
    }
    Nil
  }
}

private case class RefreshStatement(index: String, table: Seq[String]) extends LeafNode {
  override def output: Seq[Attribute] = Nil

  override lazy val resolved: Boolean = false
}

/** Keeps a parser's failure until analysis. A proxy would wrap one that its interface doesn't declare, as Iceberg's. */
private case class Unparsed(failure: AnalysisException) extends LeafNode {
  override def output: Seq[Attribute] = Nil
}

/** Reads REFRESH INDEX, which Spark's grammar lacks, when the parsers within can't. */
private object RefreshParser {
  private val Gap = """(?:\s|--[^\n]*+|/\*.*?\*/)"""
  private val Refresh = s"""(?is)$Gap*+REFRESH$Gap++INDEX$Gap++(`(?:[^`]|``)+`|\\w+)$Gap++ON\\b(.+?)[\\s;]*""".r

  /** Returns a proxy, because each version of Spark adds methods, and Iceberg looks for an interface of its own. */
  def around(inner: ParserInterface): ParserInterface = {
    val handler: InvocationHandler = (_, method, optional) => {
      val arguments = Option(optional).getOrElse(Array.empty[AnyRef])
      try {
        method.invoke(inner, arguments: _*)
      } catch {
        case thrown: InvocationTargetException => (thrown.getCause, arguments.headOption) match {
          case (_: ParseException, Some(text: String)) if method.getName.startsWith("parsePlan") =>
            parse(text, inner).getOrElse(throw thrown.getCause)
          case (failure: AnalysisException, _) if method.getName.startsWith("parsePlan") => Unparsed(failure)
          case (cause, _) => throw cause
        }
      }
    }
    val interfaces = ClassUtils.getAllInterfaces(inner.getClass).asScala.toArray
    val parsers = interfaces.filter(classOf[ParserInterface].isAssignableFrom)
    Proxy.newProxyInstance(inner.getClass.getClassLoader, parsers, handler).asInstanceOf[ParserInterface]
  }

  private def parse(text: String, names: ParserInterface): Option[LogicalPlan] = Some(text).collect {
    case Refresh(index, table) =>
      RefreshStatement(names.parseMultipartIdentifier(index).head, names.parseMultipartIdentifier(table))
  }
}
