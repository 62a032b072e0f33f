package segivf.spark

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.InnerLike
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.types.DoubleType

/**
 * Pairs each row of `left` with the k rows of `right` that are nearest to its query, among those that meet the
 * condition. Spark's optimiser moves no filter across a node that it doesn't know, so which conditions come
 * before the choice of k is fixed when the node is made.
 *
 * @param sorted whether an ORDER BY and a LIMIT follow, which make further rows harmless
 * @param distance an extra column, once something above has asked for it
 */
private case class Nearest(
    left: LogicalPlan,
    right: LogicalPlan,
    column: Expression,
    query: Expression,
    metric: String,
    k: Int,
    conditions: Seq[Expression] = Nil,
    sorted: Boolean = false,
    distance: Option[Attribute] = None) extends BinaryNode {

  override def output: Seq[Attribute] = left.output ++ right.output ++ distance

  override def producedAttributes: AttributeSet = AttributeSet(distance)

  /** Reports whether d is the distance that the rows are chosen by. */
  def ranksBy(d: VectorDistance): Boolean =
    Seq(VectorDistance(column, query, metric), VectorDistance(query, column, metric)).exists(d.semanticEquals)

  def withDistance: Nearest = copy(distance = distance.orElse(Some(AttributeReference("distance", DoubleType)())))

  override protected def withNewChildrenInternal(queries: LogicalPlan, rows: LogicalPlan): Nearest = copy(queries, rows)
}

/** Takes the distances that a query computes from its search, so that the hits' vectors needn't be read. */
private object ReuseDistance extends Rule[LogicalPlan] {
  override def apply(plan: LogicalPlan): LogicalPlan = plan.transformUp {
    case node @ (_: Project | _: Filter | _: Sort | _: Aggregate | _: Window) =>
      val distances = node.expressions.flatMap(_.collect { case d: VectorDistance => d })
      val reused = distances.foldLeft(node) { (user, wanted) =>
        expose(user.children.head, wanted).fold(user) { case (child, distance) =>
          user.withNewChildren(Seq(child)).transformExpressions { case `wanted` => distance }
        }
      }
      if (reused.output.size == node.output.size) reused else Project(node.output, reused)
  }

  /** Returns the plan with a column for the distance, if a search within it has that. */
  private def expose(plan: LogicalPlan, wanted: VectorDistance): Option[(LogicalPlan, Attribute)] = plan match {
    case nearest: Nearest if nearest.ranksBy(wanted) =>
      val exposed = nearest.withDistance
      exposed.distance.map(exposed -> _)
    case Project(list, child) =>
      expose(child, wanted).map { case (exposed, distance) =>
        Project(if (plan.outputSet.contains(distance)) list else list :+ distance, exposed) -> distance
      }
    case _: Filter | _: Sort | _: GlobalLimit | _: LocalLimit | Join(_, _, _: InnerLike, _, _) =>
      plan.children.zipWithIndex.view.flatMap { case (child, i) =>
        expose(child, wanted).map { case (exposed, distance) =>
          plan.withNewChildren(plan.children.updated(i, exposed)) -> distance
        }
      }.headOption
    case _ => None
  }
}

private object Expressions {
  def conjuncts(e: Expression): Seq[Expression] = e match {
    case And(a, b) => conjuncts(a) ++ conjuncts(b)
    case _ => Seq(e)
  }

  def filtered(plan: LogicalPlan, conditions: Seq[Expression]): LogicalPlan =
    conditions.reduceOption(And).fold(plan)(Filter(_, plan))

  /** Replaces the names that a SELECT list gives by what they stand for. */
  def expanded(e: Expression, list: Seq[NamedExpression]): Expression = {
    val meanings = list.collect { case alias: Alias => alias.exprId -> alias.child }.toMap
    e.transformUp { case name: Attribute => meanings.getOrElse(name.exprId, name) }
  }
}
