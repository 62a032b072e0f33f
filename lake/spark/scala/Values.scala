package segivf.spark

import java.time.{Instant, LocalDate}
import java.util.HexFormat

import scala.jdk.CollectionConverters._

import com.fasterxml.jackson.databind.JsonNode
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.catalyst.util.{ArrayBasedMapData, DateTimeUtils, GenericArrayData}
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.types.UTF8String

/** Reads the values that the binary gives for a hit's columns. */
private object Values {
  private type Reader = JsonNode => Any

  /** Returns a reader of a column's values. If there is none, Spark must answer the query. */
  def reader(column: Attribute): Reader = of(column.dataType).getOrElse {
    throw new Unsupported(s"a search can't return ${column.name}, which has the type ${column.dataType.sql}")
  }

  /** Reports whether a column that the binary has planned to read, by its snapshot's schema, gives values of a type. */
  def suits(kind: DataType, column: JsonNode): Boolean = {
    val parts = column.path("parts")
    kind match {
      case DoubleType => column.path("shape").asText != "float" // A float's digits stand for another double.
      case ArrayType(element, _) => suits(element, parts.path(0))
      case MapType(_, value, _) => suits(value, parts.path(1))
      case StructType(fields) => fields.forall { field =>
        parts.asScala.exists(part => part.path("name").asText == field.name && suits(field.dataType, part))
      }
      case _ => true
    }
  }

  private def of(kind: DataType): Option[Reader] =
    scalar.lift(kind).orElse(nested(kind)).map(read => node => Option.unless(absent(node))(read(node)).orNull)

  private def absent(node: JsonNode): Boolean = node.isNull || node.isMissingNode

  // NaN, the infinities and decimals come as text. Parsing all values from text also refuses one of another type.
  private def scalar: PartialFunction[DataType, Reader] = {
    case BooleanType => _.asText.toBoolean
    case ByteType => _.asText.toByte
    case ShortType => _.asText.toShort
    case IntegerType => _.asText.toInt
    case LongType => _.asText.toLong
    case FloatType => _.asText.toFloat
    case DoubleType => _.asText.toDouble
    case kind: DecimalType => node => Decimal(new java.math.BigDecimal(node.asText), kind.precision, kind.scale)
    case StringType => node => UTF8String.fromString(node.asText)
    case BinaryType => node => HexFormat.of.parseHex(node.asText)
    case DateType => node => DateTimeUtils.localDateToDays(LocalDate.parse(signed(node.asText)))
    case TimestampType | TimestampNTZType => node => DateTimeUtils.instantToMicros(Instant.parse(signed(node.asText)))
  }

  /** Java wants a sign before a year of over four digits. */
  private def signed(time: String): String = if (time.indexOf('-') > "yyyy".length) "+" + time else time

  private def nested(kind: DataType): Option[Reader] = kind match {
    case ArrayType(element, _) => of(element).map(read => node => new GenericArrayData(node.asScala.map(read).toArray))
    case MapType(StringType, value, _) =>
      of(value).map { read => node =>
        val keys = node.fieldNames.asScala.toArray
        ArrayBasedMapData(keys.map(UTF8String.fromString), keys.map(key => read(node.get(key))))
      }
    case StructType(fields) =>
      val members = fields.toSeq.flatMap(field => of(field.dataType).map(field.name -> _))
      Option.when(members.size == fields.length) { node =>
        InternalRow.fromSeq(members.map { case (name, read) => read(node.path(name)) })
      }
    case _ => None
  }
}
