# The jar of SQL on Spark.

sql_sources := $(sort $(wildcard lake/spark/scala/*.scala))
# Checkouts share the cache, so the jar is named after what it is made from.
SQL_JAR := $(CACHE)/sql/$(shell cat lake/spark/build_jar.py $(sql_sources) | cksum | cut -d' ' -f1)/segivf-spark.jar

SCALASTYLE := $(CACHE)/scalastyle

.PHONY: lint-scala bench-sql
LINT += lint-scala
# Both of its series need the jar.
test-interop lake-spark: $(SQL_JAR)
$(dist_unix:%=dist-wheel-%): $(SQL_JAR)

# Hudi's Spark is the oldest that the jar serves.
$(SQL_JAR): | $(HUDI_PYSPARK)/installed
	mkdir -p $(@D)
	python3 -B lake/spark/build_jar.py $(HUDI_PYSPARK)/pyspark/jars $@ -Xlint -deprecation -feature -Werror

$(SCALASTYLE)/installed: lake/spark/lint/pom.xml
	$(call debian,mvn,maven)
	rm -rf $(@D) && mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && mvn -q -B org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies -DoutputDirectory=.
	touch $@

# The compiler's own warnings fail the jar.
lint-scala: $(SQL_JAR) $(SCALASTYLE)/installed
	java -XX:TieredStopAtLevel=1 -cp '$(SCALASTYLE)/*' org.scalastyle.Main \
		--config lake/spark/lint/scalastyle.xml lake/spark/scala

# The figures of docs/lake-spark.md. EXACT is how many of the queries Spark also answers by itself.
EXACT ?= 100
bench-sql: lake-spark $(CACHE)/data/words/metric
	$(LAKE_ENV) $(LAKE_VENV)/bin/python test/interop/lake/bench_sql.py $(CACHE)/data/words $(CACHE)/sql/words $(EXACT)
