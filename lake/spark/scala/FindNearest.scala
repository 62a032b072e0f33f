package segivf.spark

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.{InnerLike, LeftOuter}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.rules.Rule

import segivf.spark.Expressions.{conjuncts, expanded, filtered}

/** Puts a Nearest in each join by approx_nearest_neighbors, and under each ORDER BY vector_distance LIMIT k. */
private object FindNearest extends Rule[LogicalPlan] {
  // Joins go first, or they would take for their own the conditions that an ORDER BY moves down to them.
  override def apply(plan: LogicalPlan): LogicalPlan = limits(joins(plan))

  private def joins(plan: LogicalPlan): LogicalPlan = plan.resolveOperatorsDown {
    case filter @ Filter(condition, join: Join) if filter.resolved && filter.exists(mark(_).isDefined) =>
      val (placed, others) = inJoins(join, conjuncts(condition))
      filtered(placed, others)
    case join: Join if join.resolved && mark(join).isDefined => inJoins(join, Nil)._1
  }

  private def limits(plan: LogicalPlan): LogicalPlan = plan.resolveOperatorsDown {
    case limit @ GlobalLimit(count, local: LocalLimit) if limit.resolved =>
      Functions.positive(count).flatMap(k => under(local)(underLimit(_, k))).fold[LogicalPlan](limit) { child =>
        limit.withNewChildren(Seq(child))
      }
  }

  /** Refuses an approx_nearest_neighbors that is left over. */
  def check(plan: LogicalPlan): Unit = plan.foreach(mark(_).foreach(_.misplaced()))

  private def mark(node: LogicalPlan): Option[NearestNeighbors] =
    node.expressions.flatMap(_.collectFirst { case found: NearestNeighbors => found }).headOption

  /** Rewrites the joins of one FROM clause. Returns them, and those of WHERE's conditions that no search took. */
  private def inJoins(plan: LogicalPlan, where: Seq[Expression]): (LogicalPlan, Seq[Expression]) = plan match {
    case join @ Join(left, right, _: InnerLike, on, _) =>
      val (mine, others) = where.partition(within(join))
      nearest(join, on.toSeq.flatMap(conjuncts) ++ mine).map(_ -> others).getOrElse {
        val (newLeft, afterLeft) = inJoins(left, where)
        val (newRight, afterRight) = inJoins(right, afterLeft)
        join.withNewChildren(Seq(newLeft, newRight)) -> afterRight
      }
    case Join(left, right, LeftOuter, _, _) =>
      val (newLeft, others) = inJoins(left, where)
      plan.withNewChildren(Seq(newLeft, right)) -> others
    case _ => plan -> where
  }

  private def nearest(join: Join, conditions: Seq[Expression]): Option[LogicalPlan] = {
    val found = for {
      mark <- conditions.collect { case mark: NearestNeighbors => mark }
      (queries, rows) <- Seq(join.left -> join.right, join.right -> join.left)
      if mark.left.references.nonEmpty && within(rows)(mark.left) && within(queries)(mark.right)
    } yield {
      val (ofRows, others) = conditions.filterNot(_ eq mark).partition(within(rows))
      val (ofQueries, ofPairs) = others.partition(within(queries))
      val (left, right) = (filtered(queries, ofQueries), filtered(rows, ofRows))
      Project(join.output, Nearest(left, right, mark.left, mark.right, mark.metric, mark.k, ofPairs))
    }
    found.headOption
  }

  private def within(plan: LogicalPlan)(e: Expression): Boolean = e.references.subsetOf(plan.outputSet)

  private def under(node: LogicalPlan)(rewrite: LogicalPlan => Option[LogicalPlan]): Option[LogicalPlan] =
    rewrite(node.children.head).map(child => node.withNewChildren(Seq(child)))

  private def underLimit(plan: LogicalPlan, k: Int): Option[LogicalPlan] = plan match {
    case _: Project | _: SubqueryAlias => under(plan)(underLimit(_, k))
    case Offset(count, _) =>
      val skipped = Functions.positive(count).getOrElse(0)
      under(plan)(underLimit(_, k + skipped.min(Int.MaxValue - k)))
    case sort: Sort if sort.global && sort.order.head.isAscending =>
      under(sort)(underSort(_, sort.order.head.child, k, Nil))
    case _ => None
  }

  /** Follows the sort key down to its vector_distance, and takes along the conditions that lie between. */
  private def underSort(plan: LogicalPlan, key: Expression, k: Int, where: Seq[Expression]): Option[LogicalPlan] =
    (key, plan) match {
      case (_, done: Nearest) if done.sorted => None
      case (VectorDistance(a, b, metric), _) =>
        Seq(a -> b, b -> a).collectFirst {
          case (column, query) if column.references.nonEmpty && query.references.isEmpty && query.deterministic =>
            val rows = filtered(plan, where)
            // Spark can rewrite a correlated subquery only if it knows every node.
            if (correlated(query) || rows.exists(_.expressions.exists(correlated))) {
              Filter(IsNotNull(column), rows)
            } else {
              Nearest(OneRowRelation(), rows, column, query, metric, k, sorted = true)
            }
        }
      case (_: Attribute, Project(list, _)) if where.forall(expanded(_, list).deterministic) =>
        under(plan)(underSort(_, expanded(key, list), k, where.map(expanded(_, list))))
      case (_: Attribute, _: SubqueryAlias) => under(plan)(underSort(_, key, k, where))
      case (_: Attribute, Filter(condition, child)) if !SubqueryExpression.hasCorrelatedSubquery(condition) =>
        underSort(child, key, k, condition +: where) // An inner one may keep an outer one from failing.
      case _ => None
    }

  private def correlated(e: Expression): Boolean = e.exists(_.isInstanceOf[OuterReference])
}
