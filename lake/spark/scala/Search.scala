package segivf.spark

import java.nio.{ByteBuffer, ByteOrder}

import scala.jdk.CollectionConverters._
import scala.reflect.classTag

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, Statistics, UnaryNode}
import org.apache.spark.sql.catalyst.util.ArrayData
import org.apache.spark.sql.execution.{SparkPlan, SparkStrategy, UnaryExecNode}
import org.apache.spark.sql.types.{LongType, StructType}

/**
 * Has a row for each hit: the child's columns but the last, the table's, and the distance. The child's last is a
 * struct of the query's vector and its filter's values.
 */
private case class Search(child: LogicalPlan, fetched: Seq[Attribute], distance: Attribute, job: SearchJob)
  extends UnaryNode {

  override def output: Seq[Attribute] = child.output.init ++ fetched :+ distance

  override def producedAttributes: AttributeSet = AttributeSet(fetched :+ distance)

  // Otherwise Spark would prune the child's columns.
  @transient override lazy val references: AttributeSet = child.outputSet

  override def stats: Statistics = Statistics(sizeInBytes = child.stats.sizeInBytes * job.k)

  override protected def withNewChildInternal(newChild: LogicalPlan): Search = copy(newChild)
}

/** Only tells EXPLAIN why the binary isn't used. */
private case class BySpark(reason: String, child: LogicalPlan) extends UnaryNode {
  override def output: Seq[Attribute] = child.output

  override protected def withNewChildInternal(newChild: LogicalPlan): BySpark = copy(child = newChild)
}

private object SearchStrategy extends SparkStrategy {
  override def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    case Search(child, fetched, distance, job) => Seq(VectorSearchExec(planLater(child), fetched, distance, job))
    case BySpark(reason, child) => Seq(BySparkExec(s"by Spark: $reason", planLater(child)))
    case _ => Nil
  }
}

private case class BySparkExec(description: String, child: SparkPlan) extends UnaryExecNode {
  override def nodeName: String = "VectorSearch"

  override def output: Seq[Attribute] = child.output

  override protected def doExecute(): RDD[InternalRow] = child.execute()

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(child = newChild)
}

private case class VectorSearchExec(child: SparkPlan, fetched: Seq[Attribute], distance: Attribute, job: SearchJob)
  extends UnaryExecNode {

  override def output: Seq[Attribute] = child.output.init ++ fetched :+ distance

  override def producedAttributes: AttributeSet = AttributeSet(fetched :+ distance)

  override protected def stringArgs: Iterator[Any] = Iterator(job)

  override protected def doExecute(): RDD[InternalRow] = {
    val batches = new Batches(child.output, fetched, output, job)
    Steps(session).run(job.stages, inOrder(child.execute(), batches.pack)).mapPartitions(batches.unpack)
  }

  /**
   * Tells Spark that the batches depend on the order of the rows, which a shuffle doesn't keep. Otherwise it might
   * compute some again, and mix them with those of the first time. Spark has no public way to say so.
   */
  private def inOrder(rows: RDD[InternalRow], pack: (Int, Iterator[InternalRow]) => Iterator[Steps.Record]) = {
    val (keepsPartitioning, orderSensitive) = (Boolean.box(false), Boolean.box(true))
    Foreign(rows)("mapPartitionsWithIndexInternal", pack, keepsPartitioning, orderSensitive, classTag[Steps.Record])
      .value.asInstanceOf[RDD[Steps.Record]]
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(newChild)
}

/** Turns queries into a search's first records, and its last ones into rows. */
private class Batches(input: Seq[Attribute], fetched: Seq[Attribute], output: Seq[Attribute], job: SearchJob)
  extends Serializable {

  // A larger batch shares more reads of the table, and a smaller one spreads over more tasks.
  private val size = 1024
  private val carried = input.init

  def pack(partition: Int, rows: Iterator[InternalRow]): Iterator[Steps.Record] = {
    val carry = UnsafeProjection.create(carried, input)
    val kinds = input.last.dataType.asInstanceOf[StructType].map(_.dataType)
    val queries = for {
      row <- rows
      query = row.getStruct(carried.size, kinds.size)
      if !kinds.indices.exists(query.isNullAt)
    } yield {
      val values = kinds.indices.tail.map[Any](i => if (kinds(i) == LongType) query.getLong(i) else query.getString(i))
      (bytesOf(query.getArray(0)), values, carry(row).getBytes.clone())
    }
    queries.grouped(size).zipWithIndex.map { case (batch, number) =>
      val (vectors, values, kept) = batch.unzip3
      val filters = batch.map(_ => job.filter)
      val fields = Map[String, Any]("vectors" -> vectors, "filters" -> filters, "values" -> values, "carried" -> kept)
      (partition, number.toLong) -> Steps.json.writeValueAsBytes(fields)
    }
  }

  def unpack(records: Iterator[Steps.Record]): Iterator[InternalRow] = {
    val project = UnsafeProjection.create(output.map(_.dataType).toArray)
    val readers = fetched.map(column => column.name -> Values.reader(column))
    val query = new UnsafeRow(carried.size)
    for {
      (_, data) <- records
      answer = Steps.json.readTree(data)
      (hits, q) <- answer.path("hits").elements.asScala.zipWithIndex
      bytes = answer.get("carried").get(q).binaryValue
      (hit, rank) <- hits.elements.asScala.zipWithIndex
    } yield {
      val fields = answer.path("fields").path(q).path(rank)
      val values = readers.map { case (name, read) => read(fields.path(name)) }
      query.pointTo(bytes, bytes.length)
      val distance = Distance.ofScore(hit.get("score").floatValue.toDouble, job.metric)
      project(new JoinedRow(query, InternalRow.fromSeq(values :+ distance)))
    }
  }

  private def bytesOf(vector: ArrayData): Array[Byte] = {
    val bytes = ByteBuffer.allocate(vector.numElements() * java.lang.Float.BYTES).order(ByteOrder.LITTLE_ENDIAN)
    for (i <- 0 until vector.numElements()) {
      bytes.putFloat(Distance.valueAt(vector, i))
    }
    bytes.array
  }
}
