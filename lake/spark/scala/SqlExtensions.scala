package segivf.spark

import org.apache.spark.sql.SparkSessionExtensions

/**
 * Adds vector search to Spark's SQL. It is the jar's only public name.
 *
 * A query is recognised once it is analysed (FindNearest), optimised by Spark like any other (with
 * ReuseDistance), and then given to the binary or to Spark's own operators (PlanNearest).
 */
class SqlExtensions extends (SparkSessionExtensions => Unit) {
  override def apply(extensions: SparkSessionExtensions): Unit = {
    Functions.all.foreach(extensions.injectFunction)
    extensions.injectParser((_, inner) => RefreshParser.around(inner))
    extensions.injectHintResolutionRule(new ClaimStatements(_))
    extensions.injectPostHocResolutionRule(_ => FindNearest)
    extensions.injectCheckRule(_ => FindNearest.check)
    extensions.injectOptimizerRule(_ => ReuseDistance)
    extensions.injectPreCBORule(new PlanNearest(_))
    extensions.injectPlannerStrategy(_ => SearchStrategy)
  }
}
