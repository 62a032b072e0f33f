package segivf.spark

import java.io._
import java.nio.file.{Files, Path, Paths}
import java.util.concurrent.TimeUnit

import scala.collection.mutable
import scala.jdk.CollectionConverters._
import scala.util.{Try, Using}

import com.fasterxml.jackson.core.{JsonFactoryBuilder, StreamReadConstraints}
import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import com.fasterxml.jackson.module.scala.DefaultScalaModule
import org.apache.spark.{Partitioner, SparkContext, SparkFiles, TaskContext, TaskKilledException}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.SparkSession

/** A step failed. The message is the binary's own. */
private class StepFailed(message: String) extends RuntimeException(message)

/** One of the stages that a plan lists, as docs/formats/lake.md describes them. */
private case class Stage(step: String, shared: Array[Byte], tasks: Seq[Array[Byte]])

/** Runs the binary's steps. Which there are, and in what order, is for the binary to say. */
private class Steps(context: SparkContext, binary: String) {
  /** Runs a step on the driver, and returns its reply. */
  def ask(step: String, request: Map[String, Any]): JsonNode =
    here(Stage(step, Steps.json.writeValueAsBytes(request), Nil), Iterator.empty)

  /** Pipes records through stages on the executors. */
  def run(stages: Seq[Stage], first: RDD[Steps.Record]): RDD[Steps.Record] = {
    val program = Shipped(context, binary)
    stages.foldLeft(first) { case (records, Stage(step, shared, tasks)) =>
      val common = context.broadcast(shared)
      if (tasks.isEmpty) {
        records.mapPartitions(Steps.pipe(program.path(), step, common.value, Steps.NoTask, _))
      } else {
        val shuffled = records.repartitionAndSortWithinPartitions(ByTask(tasks.size))
        context.parallelize(tasks, tasks.size).zipPartitions(shuffled) { (task, some) =>
          Steps.pipe(program.path(), step, common.value, task.next(), some)
        }
      }
    }
  }

  /** Runs a build's stages, the last of them on the driver, and returns that one's report. */
  def build(stages: Seq[Stage]): JsonNode =
    here(stages.last, run(stages.init, context.emptyRDD[Steps.Record]).collect().sortBy(_._1).iterator)

  private def here(stage: Stage, records: Iterator[Steps.Record]): JsonNode =
    Steps.json.readTree(Steps.pipe(binary, stage.step, stage.shared, Steps.NoTask, records).toSeq.head._2)
}

private case class ByTask(numPartitions: Int) extends Partitioner {
  override def getPartition(address: Any): Int = address.asInstanceOf[(Int, Long)]._1
}

private object Steps {
  /** The next stage's task that is to get some bytes, their place among its others, and the bytes. */
  type Record = ((Int, Long), Array[Byte])

  private val NoTask = "{}".getBytes("UTF-8")
  private val PollMillis = 100L

  val json: ObjectMapper = {
    val anyLength = StreamReadConstraints.builder.maxStringLength(Int.MaxValue).build
    val factory = new JsonFactoryBuilder().streamReadConstraints(anyLength).build
    new ObjectMapper(factory).registerModule(DefaultScalaModule)
  }

  def apply(spark: SparkSession): Steps = {
    val jar = Paths.get(classOf[SqlExtensions].getProtectionDomain.getCodeSource.getLocation.toURI)
    val named = new Settings(spark).get("binary").orElse(sys.env.get("SEGIVF_LAKE").filter(_.nonEmpty))
    val binary = named.fold(jar.resolveSibling("bin/segivf-lake"))(Paths.get(_))
    if (!Files.isExecutable(binary)) {
      throw new StepFailed(s"there is no program at $binary: set spark.segivf.binary to the path of segivf-lake")
    }
    new Steps(spark.sparkContext, binary.toAbsolutePath.toString)
  }

  def stages(plan: JsonNode): Seq[Stage] = plan.get("stages").asScala.toSeq.map { stage =>
    val tasks = stage.get("tasks").asScala.toSeq.map(_.binaryValue)
    Stage(stage.get("step").asText, stage.get("shared").binaryValue, tasks)
  }

  private def pipe(binary: String, step: String, shared: Array[Byte], task: Array[Byte], records: Iterator[Record]) = {
    val reply = call(binary, step) { in =>
      for (((to, order), data) <- Iterator(shared, task).map((0, 0L) -> _) ++ records) {
        in.writeInt(to)
        in.writeLong(order)
        in.writeInt(data.length)
        in.write(data)
      }
    }
    Option(TaskContext.get()).foreach(_.addTaskCompletionListener[Unit](_ => reply.close()))
    Iterator.unfold[Record, DataInputStream](reply) { out =>
      if (out.available() > 0) {
        Some((out.readInt(), out.readLong()) -> out.readNBytes(out.readInt()) -> out)
      } else {
        out.close()
        None
      }
    }
  }

  /** Runs a step to its end, and opens what it wrote. That goes to a file, so feeding it takes no second thread. */
  private def call(binary: String, step: String)(feed: DataOutputStream => Unit): DataInputStream = {
    val (reply, notes) = (Files.createTempFile("segivf-", ".out"), Files.createTempFile("segivf-", ".err"))
    try {
      val command = new ProcessBuilder(binary, "step", step).redirectOutput(reply.toFile).redirectError(notes.toFile)
      Option(TaskContext.get()).foreach(task => command.environment.put("GOMAXPROCS", task.cpus().toString))
      val process = command.start()
      try {
        val fed = Try(Using.resource(new DataOutputStream(process.getOutputStream))(feed))
        // A step that fails breaks the pipe, and its own message says more.
        fed.failed.filter(!_.isInstanceOf[IOException]).foreach(throw _)
        await(process, step, notes)
        fed.get
      } finally {
        process.destroyForcibly()
      }
      new DataInputStream(new BufferedInputStream(new FileInputStream(reply.toFile)))
    } finally {
      Seq(reply, notes).foreach(Files.delete)
    }
  }

  private def await(process: Process, step: String, notes: Path): Unit = {
    while (!process.waitFor(PollMillis, TimeUnit.MILLISECONDS)) {
      if (Option(TaskContext.get()).exists(_.isInterrupted())) {
        throw new TaskKilledException
      }
    }
    if (process.exitValue != 0) {
      val message = new String(Files.readAllBytes(notes), "UTF-8").trim
      throw new StepFailed(if (message.nonEmpty) message else s"step $step ended with the status ${process.exitValue}")
    }
  }
}

/**
 * The binary, as a task finds it. It travels as a broadcast, since the files that are added to a context are hidden
 * from a session that has files of its own.
 */
private case class Shipped(onDriver: String, contents: Option[Broadcast[Array[Byte]]]) {
  def path(): String = contents.fold(onDriver)(Shipped.unpack)
}

private object Shipped {
  private val sent = mutable.Map.empty[(String, String), Broadcast[Array[Byte]]]
  private val unpacked = mutable.Map.empty[Long, String]

  def apply(context: SparkContext, binary: String): Shipped = synchronized {
    def send() = context.broadcast(Files.readAllBytes(Paths.get(binary)))
    Shipped(binary, Option.unless(context.isLocal)(sent.getOrElseUpdate((context.applicationId, binary), send())))
  }

  private def unpack(contents: Broadcast[Array[Byte]]): String = synchronized {
    unpacked.getOrElseUpdate(contents.id, {
      val file = Files.createTempFile(Paths.get(SparkFiles.getRootDirectory()), "segivf-lake-", "")
      Files.write(file, contents.value).toFile.setExecutable(true)
      file.toAbsolutePath.toString
    })
  }
}
