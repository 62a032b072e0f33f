package segivf.spark

import java.util.Locale

import org.apache.spark.sql.catalyst.{FunctionIdentifier, InternalRow}
import org.apache.spark.sql.catalyst.expressions.{BinaryExpression, Cast, Expression, ExpressionInfo}
import org.apache.spark.sql.catalyst.expressions.codegen.{CodegenContext, CodegenFallback, ExprCode}
import org.apache.spark.sql.catalyst.util.ArrayData
import org.apache.spark.sql.types._

/** Checks the arguments of the two SQL functions. */
private object Functions {
  private type Builder = Seq[Expression] => Expression

  private val Metrics = Seq("cosine", "dot", "l2")

  val all: Seq[(FunctionIdentifier, ExpressionInfo, Builder)] = Seq(
    function("vector_distance", "a, b[, metric]") {
      case Seq(a, b, rest @ _*) if rest.size <= 1 => VectorDistance(vector(a), vector(b), metric(rest))
    },
    function("approx_nearest_neighbors", "column, query, k[, metric]") {
      case Seq(column, query, k, rest @ _*) if rest.size <= 1 =>
        NearestNeighbors(vector(column), vector(query), metric(rest), count(k))
    })

  /** Returns the value of a constant INT that is at least 1. */
  def positive(e: Expression): Option[Int] =
    Option.when(e.foldable && e.dataType == IntegerType)(e.eval()).collect { case n: Int if n > 0 => n }

  private def function(name: String, arguments: String)(build: PartialFunction[Seq[Expression], Expression]) = {
    val builder: Builder = given => build.lift(given).getOrElse(refuse(s"$name takes the arguments ($arguments)"))
    (FunctionIdentifier(name), new ExpressionInfo(classOf[SqlExtensions].getName, name), builder)
  }

  private def vector(e: Expression): Expression = e.dataType match {
    case ArrayType(FloatType, _) => e
    case ArrayType(_: NumericType, _) | NullType => Cast(e, ArrayType(FloatType))
    case other => refuse(s"a vector is an array of numbers, and ${e.sql} has the type ${other.sql}")
  }

  private def metric(optional: Seq[Expression]): String = optional.headOption.fold("cosine") { e =>
    Option.when(e.foldable)(String.valueOf(e.eval()).toLowerCase(Locale.ROOT)).filter(Metrics.contains)
      .getOrElse(refuse(s"the metric is one of the constants ${Metrics.mkString("'", "', '", "'")}, not ${e.sql}"))
  }

  private def count(k: Expression): Int =
    positive(k).getOrElse(refuse(s"k is a constant INT of at least 1, not ${k.sql}"))
}

/** Reports a mistake in a statement. */
private object refuse {
  def apply(message: String): Nothing = throw new IllegalArgumentException(message)
}

/** vector_distance. Less is nearer under every metric. */
private case class VectorDistance(left: Expression, right: Expression, metric: String) extends BinaryExpression {
  override def dataType: DataType = DoubleType

  override def prettyName: String = "vector_distance"

  override def sql: String = s"$prettyName(${left.sql}, ${right.sql}, '$metric')"

  override protected def nullSafeEval(a: Any, b: Any): Any =
    Distance.between(a.asInstanceOf[ArrayData], b.asInstanceOf[ArrayData], metric)

  override protected def doGenCode(context: CodegenContext, code: ExprCode): ExprCode =
    defineCodeGen(context, code, (a, b) => s"""segivf.spark.Distance.between($a, $b, "$metric")""")

  override protected def withNewChildrenInternal(a: Expression, b: Expression): Expression = copy(a, b)
}

/** approx_nearest_neighbors, which only marks a join for FindNearest. */
private case class NearestNeighbors(left: Expression, right: Expression, metric: String, k: Int)
  extends BinaryExpression with CodegenFallback {

  override def dataType: DataType = BooleanType

  override def prettyName: String = "approx_nearest_neighbors"

  override def eval(input: InternalRow): Any = misplaced()

  def misplaced(): Nothing = refuse(s"$prettyName must be the condition of an inner join, or be joined to the rest " +
    "of it by AND. Its first argument comes from one side of the join, and its second from the other")

  override protected def withNewChildrenInternal(a: Expression, b: Expression): Expression = copy(a, b)
}

private object Distance {
  /** Turns the binary's score into a distance. */
  def ofScore(score: Double, metric: String): Double = metric match {
    case "cosine" => 1 - score
    case "dot" => 0 - score
    case _ => score
  }

  def between(a: ArrayData, b: ArrayData, metric: String): Double = {
    val length = a.numElements()
    if (b.numElements() != length) {
      refuse(s"vector_distance got vectors of $length and of ${b.numElements()} values")
    }
    var product, squaresOfA, squaresOfB, squaresOfGap = 0.0
    var i = 0
    while (i < length) {
      val x = valueAt(a, i).toDouble
      val y = valueAt(b, i).toDouble
      product += x * y
      squaresOfA += x * x
      squaresOfB += y * y
      squaresOfGap += (x - y) * (x - y)
      i += 1
    }
    val score = metric match {
      case "cosine" if product != 0 => product / math.sqrt(squaresOfA * squaresOfB)
      case "l2" => math.sqrt(squaresOfGap)
      case _ => product
    }
    ofScore(score, metric)
  }

  def valueAt(vector: ArrayData, i: Int): Float =
    if (vector.isNullAt(i)) refuse(s"a vector has a null at position $i") else vector.getFloat(i)
}
