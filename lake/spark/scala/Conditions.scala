package segivf.spark

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical.ConstraintHelper
import org.apache.spark.sql.catalyst.util.DateTimeUtils
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.types.UTF8String

/** A filter of the binary. Its text has a ? for each of the values, so that none is ever read as syntax. */
private case class Condition(text: String, values: Seq[Any] = Nil)

private object Condition {
  def joined(parts: Seq[Condition], separator: String): Condition =
    Condition(parts.map(_.text).mkString("(", separator, ")"), parts.flatMap(_.values))
}

/** Translates those of Spark's conditions on a table's columns that the binary can judge exactly as Spark does. */
private class Conditions(columns: Seq[Attribute]) extends ConstraintHelper {
  // The binary compares decimals as doubles, which keep this many digits apart.
  private val exactDigits = 15
  private val longestPattern = 1000
  private val years = 1 to 9999
  private val opposites = Map("=" -> "!=", "<" -> ">=", "<=" -> ">", ">" -> "<=", ">=" -> "<")
  private val mirrored = Map("=" -> "=", "<" -> ">", "<=" -> ">=", ">" -> "<", ">=" -> "<=")

  /** Returns the names that lead to a column through structs. The binary takes every dot for a step. */
  def path(e: Expression): Option[Seq[String]] = {
    val names = e match {
      case name: Attribute => columns.find(_.exprId == name.exprId).map(column => Seq(column.name))
      case field: GetStructField => path(field.child).map(_ :+ field.childSchema(field.ordinal).name)
      case _ => None
    }
    names.filterNot(_.exists(_.contains(".")))
  }

  /** Translates all of the conditions, less those that the others or a search of `vector` imply. */
  def translate(conditions: Seq[Expression], vector: Expression): Condition = {
    val tests = conditions.filterNot(_.isInstanceOf[IsNotNull])
    val inner = conditions.collect { case test @ IsNotNull(_: GetStructField) => test }
    val implied = constructIsNotNullConstraints(ExpressionSet(tests ++ inner :+ IsNotNull(vector)), Nil)
    val needed = conditions.filterNot(e => implied.contains(e) || e.semanticEquals(IsNotNull(vector)))
    val parts = needed.map(e => when(e, truth = true).getOrElse(throw new Unsupported(s"${e.sql} can't be pushed")))
    Condition(parts.map(_.text).mkString(" AND "), parts.flatMap(_.values))
  }

  /** Translates an = or a != between a column and a value of each query, which it returns for the text's one ?. */
  def ofEachQuery(e: Expression, queries: AttributeSet): Option[(String, Expression)] = {
    val equality = Some(e).collect {
      case EqualTo(a, b) => (a, "=", b)
      case Not(EqualTo(a, b)) => (a, "!=", b)
    }
    val translated = for {
      (a, operator, b) <- equality.toSeq if e.deterministic && (whole(a) || a.dataType == StringType)
      (column, value) <- Seq(a -> b, b -> a) if value.references.nonEmpty && value.references.subsetOf(queries)
      path <- name(unwidened(column))
    } yield s"$path $operator ?" -> (if (whole(value)) Cast(value, LongType) else value)
    translated.headOption
  }

  private def whole(e: Expression): Boolean = Seq(ByteType, ShortType, IntegerType, LongType).contains(e.dataType)

  private def unwidened(e: Expression): Expression = e match {
    case Cast(narrow, wide, _, _) if whole(e) && whole(narrow) && Cast.canUpCast(narrow.dataType, wide) => narrow
    case _ => e
  }

  /** Matches the rows for which e has a truth value. Those for which it is NULL have neither. */
  private def when(e: Expression, truth: Boolean): Option[Condition] = e match {
    case Not(inner) => when(inner, !truth)
    case And(a, b) => when(a, truth).zip(when(b, truth)).map(both(_, if (truth) " AND " else " OR "))
    case Or(a, b) => when(a, truth).zip(when(b, truth)).map(both(_, if (truth) " OR " else " AND "))
    case IsNull(column) => test(column, if (truth) "IS NULL" else "IS NOT NULL")
    case IsNotNull(column) => when(IsNull(column), !truth)
    // Spark turns LIKE 'a%b' into tests of the start, the end and the length.
    case GreaterThanOrEqual(Length(column), Literal(least: Int, _)) if column.dataType == StringType =>
      Option.when(least <= longestPattern)(Like(column, Literal("_" * least + "%"), '\\')).flatMap(when(_, truth))
    case comparison: BinaryComparison => compared(comparison, truth)
    case In(column, list) if list.forall(_.isInstanceOf[Literal]) => among(column, list.map(_.eval()), truth)
    case InSet(column, set) => among(column, set.toSeq, truth)
    case ArrayContains(list, Literal(value, kind)) if truth =>
      name(list).zip(operand(value, kind)).map { case (path, item) => item.copy(text = s"$path = ${item.text}") }
    case _ if path(e).isDefined => when(EqualTo(e, Literal(true)), truth)
    case _ => matched(e).flatMap { case (column, pattern) =>
      operand(pattern, column.dataType).flatMap(test(column, if (truth) "LIKE" else "NOT LIKE", _))
    }
  }

  private def both(pair: (Condition, Condition), separator: String) = Condition.joined(Seq(pair._1, pair._2), separator)

  private def compared(e: BinaryComparison, truth: Boolean): Option[Condition] = (e.left, e.right) match {
    case (a, b) if e.isInstanceOf[EqualNullSafe] =>
      // The binary's leading NOT is the complement, nulls included.
      when(EqualTo(a, b), truth = true).map(equal => if (truth) equal else equal.copy(text = s"NOT ${equal.text}"))
    case (column, constant: Literal) => compared(column, e.symbol, constant, truth)
    case (constant: Literal, column) => compared(column, mirrored(e.symbol), constant, truth)
    case _ => None
  }

  private def compared(column: Expression, symbol: String, constant: Literal, truth: Boolean): Option[Condition] =
    operand(constant.value, constant.dataType).filter(_ => symbol == "=" || column.dataType != BooleanType)
      .flatMap(test(column, if (truth) symbol else opposites(symbol), _))

  private def among(column: Expression, list: Seq[Any], truth: Boolean): Option[Condition] = {
    // A null in the list never makes IN true, and always keeps it from being false.
    val items = (if (truth) list.flatMap(Option(_)) else list).map(operand(_, column.dataType))
    Option.when(items.nonEmpty && items.forall(_.isDefined))(Condition.joined(items.flatten, ", "))
      .flatMap(test(column, if (truth) "IN" else "NOT IN", _))
  }

  /** Returns the column and the pattern of a LIKE, or of what Spark has simplified one to. */
  private def matched(e: Expression): Option[(Expression, UTF8String)] = {
    def pattern(before: String, text: UTF8String, after: String) =
      UTF8String.fromString(before + text.toString.replaceAll("""[\\%_]""", """\\$0""") + after)
    Some(e).collect {
      case Like(column, Literal(text: UTF8String, _), '\\') => column -> text
      case StartsWith(column, Literal(text: UTF8String, _)) if text.isValid => column -> pattern("", text, "%")
      case EndsWith(column, Literal(text: UTF8String, _)) if text.isValid => column -> pattern("%", text, "")
      case Contains(column, Literal(text: UTF8String, _)) if text.isValid => column -> pattern("%", text, "%")
    }
  }

  private def name(column: Expression): Option[String] =
    path(column).map(_.map(step => "\"" + step.replace("\"", "\"\"") + "\"").mkString("."))

  private def test(column: Expression, operator: String, operand: Condition = Condition("")): Option[Condition] =
    column.dataType match {
      case _: ArrayType | _: MapType | _: StructType => None // To the binary, an empty list is null.
      case _ => name(column).map(path => operand.copy(text = s"$path $operator ${operand.text}"))
    }

  private def operand(value: Any, kind: DataType): Option[Condition] = {
    def bound(plain: Any) = Condition("?", Seq(plain))
    Some(value -> kind).collect {
      case (text: UTF8String, StringType) if text.isValid => bound(text.toString)
      case (_: Boolean | _: Byte | _: Short | _: Int | _: Long, BooleanType | ByteType | ShortType) => bound(value)
      case (_: Int | _: Long, IntegerType | LongType) => bound(value)
      case (number: Number, FloatType | DoubleType) if number.doubleValue.abs < Double.MaxValue =>
        bound(number.doubleValue)
      case (number: Decimal, decimal: DecimalType) if decimal.precision <= exactDigits => bound(number.toDouble)
    }.orElse(time(value, kind))
  }

  private def time(value: Any, kind: DataType): Option[Condition] = Some(value -> kind).collect {
    case (days: Int, DateType) => DateTimeUtils.daysToLocalDate(days).atStartOfDay
    case (micros: Long, TimestampType | TimestampNTZType) => DateTimeUtils.microsToLocalDateTime(micros)
  }.filter(at => years.contains(at.getYear)).map(at => Condition(s"TIMESTAMP '$at'"))
}
