package segivf.spark

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.planning.PhysicalOperation
import org.apache.spark.sql.catalyst.plans.Cross
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.types.{ArrayType, FloatType}

import segivf.spark.Expressions.{expanded, filtered}

/** Says why the binary can't answer a query, which Spark then answers exactly. */
private class Unsupported(reason: String) extends RuntimeException(reason)

/**
 * Replaces each Nearest by a Search, or by Spark's own operators. It runs when constants have been folded and
 * columns pruned, and before Spark turns tables into scans.
 */
private class PlanNearest(spark: SparkSession) extends Rule[LogicalPlan] {
  override def apply(plan: LogicalPlan): LogicalPlan = plan.transformDown {
    case project @ Project(list, nearest: Nearest) => Project(list, replace(nearest, project.references))
    case project @ Project(list, filter @ Filter(condition, nearest: Nearest)) =>
      Project(list, Filter(condition, replace(nearest, project.references ++ filter.references)))
    case nearest: Nearest => replace(nearest, nearest.outputSet)
  }

  private def replace(nearest: Nearest, needed: AttributeSet): LogicalPlan = {
    val (scored, output) = (nearest.withDistance, nearest.output.filter(needed.contains))
    try {
      Project(output, byBinary(scored, scored.distance.get, needed))
    } catch {
      case reason @ (_: Unsupported | _: StepFailed) =>
        if (reason.isInstanceOf[StepFailed]) {
          log.warn(s"Spark answers a vector search by itself: ${reason.getMessage}")
        }
        BySpark(reason.getMessage, Project(output, bySpark(scored, scored.distance.get, output)))
    }
  }

  private def byBinary(nearest: Nearest, distance: Attribute, needed: AttributeSet): LogicalPlan = {
    if (new Settings(spark).isOn("exact")) {
      throw new Unsupported("spark.segivf.exact is set")
    }
    val (list, filters, relation) = PhysicalOperation.unapply(nearest.right).get
    val table = LakeTable(spark, relation)
    val column = expanded(nearest.column, list)
    def overTable(e: Expression): Expression = expanded(e, list).transform {
      case d: VectorDistance if nearest.copy(column = column).ranksBy(d) => distance
    }

    // A bound on the distance keeps the same rows, whether it comes before the choice of k or after.
    val (bounds, conditions) = (filters ++ nearest.conditions).map(overTable).partition {
      case LessThan(`distance`, _: Literal) | LessThanOrEqual(`distance`, _: Literal) => true
      case GreaterThan(_: Literal, `distance`) | GreaterThanOrEqual(_: Literal, `distance`) => true
      case _ => false
    }
    val selected = list.filter(needed.contains).map {
      case alias: Alias => alias.withNewChildren(Seq(overTable(alias.toAttribute))).asInstanceOf[Alias]
      case plain => plain
    }
    // Such a value, as of rand() or input_file_name(), belongs to the scan. Each hit would get one of its own.
    selected.find(!_.deterministic).foreach(e => throw new Unsupported(s"${e.name} is not deterministic"))
    val fetched = relation.output.filter(AttributeSet(selected.flatMap(_.references)).contains)
    fetched.foreach(Values.reader)

    val where = new Conditions(relation.output)
    val vector = column match {
      case Cast(stored, ArrayType(FloatType, _), _, _) => stored
      case _ => column
    }
    val name = where.path(vector).getOrElse(throw new Unsupported(s"${vector.sql} is not a column")).mkString(".")
    val (varying, constant) = conditions.partitionMap(e => where.ofEachQuery(e, nearest.left.outputSet).toLeft(e))
    val (filter, values) = varying.unzip
    val request = SearchRequest(table, name, nearest.metric, nearest.k, where.translate(constant, vector),
      filter.mkString(" AND "), fetched)
    val job = request.plan(spark, conditions.map(_.sql).mkString(", "))

    val kept = nearest.left.output.filter(needed.contains)
    val queries = Project(kept :+ Alias(CreateStruct(nearest.query +: values), "query")(), nearest.left)
    Project(kept ++ selected :+ distance, filtered(Search(queries, fetched, distance, job), bounds))
  }

  private def bySpark(nearest: Nearest, distance: Attribute, output: Seq[Attribute]): LogicalPlan = {
    val rows = Filter(IsNotNull(nearest.column), nearest.right)
    val measured = Alias(VectorDistance(nearest.column, nearest.query, nearest.metric), distance.name)(distance.exprId)
    val kept = output.filterNot(_.semanticEquals(distance)) :+ measured
    if (nearest.sorted) {
      Project(kept, Filter(IsNotNull(nearest.query), rows))
    } else {
      // A broadcast numbers the queries just once.
      val number = Alias(MonotonicallyIncreasingID(), "query")()
      val queries = Project(nearest.left.output :+ number, Filter(IsNotNull(nearest.query), nearest.left))
      val broadcast = JoinHint(Some(HintInfo(Some(BROADCAST))), None)
      val pairs = Join(queries, rows, Cross, nearest.conditions.reduceOption(And), broadcast)

      val (byQuery, byDistance) = (Seq(number.toAttribute), Seq(SortOrder(distance, Ascending)))
      val window = WindowSpecDefinition(byQuery, byDistance, RowNumber().frame)
      val rank = Alias(WindowExpression(RowNumber(), window), "rank")()
      val ranked = Window(Seq(rank), byQuery, byDistance, Project(kept ++ byQuery, pairs))
      Filter(LessThanOrEqual(rank.toAttribute, Literal(nearest.k)), ranked)
    }
  }
}
