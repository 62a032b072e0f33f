# Hudi, on top of the lake module's binary, Python environment and S3 server.

HUDI_BUNDLE  := hudi-spark4.0-bundle_2.13
HUDI_VERSION := 1.2.1
HUDI_JAR     := $(CACHE)/hudi/$(HUDI_BUNDLE)-$(HUDI_VERSION).jar
# The bundle needs an older Spark than Iceberg's tests do, so this one goes first on Python's path.
HUDI_SPARK   := 4.0.5
HUDI_PYSPARK := $(CACHE)/hudi/pyspark-$(HUDI_SPARK)
HUDI_S3A     := $(CACHE)/hudi/s3a
HUDI_ENV      = $(LAKE_ENV) HUDI_JAR=$(HUDI_JAR) HUDI_S3A=$(HUDI_S3A) \
	PYTHONPATH=$(HUDI_PYSPARK):$(CURDIR)/test/interop/lake

.PHONY: interop-hudi bench-hudi freeze-lake
INTEROP_SPARK += interop-hudi

$(HUDI_JAR):
	$(call debian,mvn,maven)
	mvn -q -B org.apache.maven.plugins:maven-dependency-plugin:2.8:copy \
		-Dartifact=org.apache.hudi:$(HUDI_BUNDLE):$(HUDI_VERSION) -DoutputDirectory=$(@D)

# Spark has the other libraries that these need.
$(HUDI_S3A)/installed: test/interop/hudi/pom.xml
	$(call debian,mvn,maven)
	rm -rf $(@D) && mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && mvn -q -B org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies \
		-DoutputDirectory=. -DincludeGroupIds=org.apache.hadoop,software.amazon,org.reactivestreams
	touch $@

$(HUDI_PYSPARK)/installed:
	python3 -m venv $(CACHE)/hudi/pip
	$(CACHE)/hudi/pip/bin/pip install --quiet --no-compile --no-deps --upgrade --target $(@D) \
		pyspark==$(HUDI_SPARK) py4j==0.10.9.9
	touch $@

# This file is read before lake.mk, whose variables can't yet name a prerequisite.
interop-hudi: lake-spark $(HUDI_JAR) $(HUDI_S3A)/installed $(HUDI_PYSPARK)/installed
	$(MAKE) --no-print-directory $(SEAWEEDFS)/bin/weed
	$(HUDI_ENV) $(LAKE_PYTEST) test/interop/hudi $(PYTEST_FLAGS)

# The figures of docs/hudi.md. SINGLES is how many queries are timed one at a time, against the batch.
SINGLES ?= 1000
bench-hudi: lake-spark $(HUDI_JAR) $(HUDI_PYSPARK)/installed $(CACHE)/data/words/metric
	cd lake && go test -c -o $(CACHE)/bin/querybench .
	$(HUDI_ENV) $(LAKE_VENV)/bin/python test/interop/hudi/reach.py $(CACHE)/data/words $(CACHE)/hudi/words \
		$(CACHE)/bin/querybench -singles $(SINGLES)

# A new lake format needs a new folder, such as FROZEN=lake/testdata/frozen/v3.
freeze-lake: lake-spark
	$(MAKE) --no-print-directory $(SEAWEEDFS)/bin/weed
	$(LAKE_ENV) PYTHONPATH=test/interop/lake $(LAKE_VENV)/bin/python test/interop/hudi/freeze.py $(FROZEN)
