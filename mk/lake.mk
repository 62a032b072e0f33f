# The lake module: Iceberg, Hudi and Spark.

LAKE_BIN  := $(CACHE)/bin/segivf-lake
LAKE_VENV := $(CACHE)/lake
SEAWEEDFS := $(CACHE)/seaweedfs
LAKE_ENV  := SEGIVF_CACHE=$(CACHE) SEAWEEDFS=$(SEAWEEDFS)/bin/weed PYTHONPYCACHEPREFIX=$(CACHE)/pycache
LAKE_PYTEST := $(LAKE_VENV)/bin/pytest -p no:cacheprovider --durations=5

.PHONY: pin-engine test-lake race-lake interop-lake bench-lake lake-spark $(LAKE_BIN)
INTEROP_SPARK += interop-lake

test-lake:
	cd lake && go test -vet=off ./...

# GOFLAGS also reaches the go command that the API's test runs, so the module's large dependencies are compiled once.
INTEROP += race-lake
race-lake:
	cd lake && GOFLAGS="$$GOFLAGS -race" $(RACE) ./...

# Outside a checkout, the lake gets the engine that its go.mod names. This makes that the last commit.
pin-engine:
	cd lake && go mod edit -require github.com/segivf/segivf@v0.0.0-$$(TZ=UTC git log -1 --abbrev=12 \
		--date=format-local:%Y%m%d%H%M%S --format=%cd-%h)

$(LAKE_BIN):
	cd lake && go build -ldflags='-s -w' -o $@ ./cmd/segivf-lake

$(LAKE_VENV)/installed: test/interop/lake/requirements.txt
	python3 -m venv $(LAKE_VENV)
	$(LAKE_VENV)/bin/pip install --quiet --no-compile -r $<
	touch $@

$(SEAWEEDFS)/bin/weed:
	micromamba create --quiet --yes --prefix $(SEAWEEDFS) --channel conda-forge seaweedfs=4.18

# Installs segivf-spark as a user would, with the binary and the jar inside it.
lake-spark: $(LAKE_BIN) $(LAKE_VENV)/installed
	SEGIVF_LAKE=$(LAKE_BIN) SEGIVF_JAR=$(SQL_JAR) PYTHONDONTWRITEBYTECODE=1 \
		$(LAKE_VENV)/bin/pip install --quiet --force-reinstall --no-deps ./lake/spark

REST_CATALOG := $(CACHE)/rest-catalog
$(REST_CATALOG)/built: $(wildcard test/interop/lake/rest/*)
	$(call debian,mvn,maven)
	rm -rf $(@D) && mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && mvn -q -B org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies -DoutputDirectory=jars
	cd $(@D) && javac -Xlint:all,-classfile -Werror -proc:none -cp 'jars/*' -d . LoopbackCatalog.java
	touch $@

interop-lake: lake-spark $(SEAWEEDFS)/bin/weed $(CACHE)/release1/segivf-lake $(REST_CATALOG)/built
	$(call debian,/usr/lib/postgresql/*/bin/initdb,postgresql)
	$(LAKE_ENV) SEGIVF_LAKE_RELEASE1=$(CACHE)/release1/segivf-lake REST_CATALOG='$(REST_CATALOG):$(REST_CATALOG)/jars/*' \
		$(LAKE_PYTEST) test/interop/lake $(PYTEST_FLAGS)

# The figures of docs/lake.md. PARTS chooses among queries, refresh and spark (a build on one executor and on two),
# or is graph or regions.
ifeq ($(PARTS),graph)
bench-lake: lake-spark $(CACHE)/data/terms/metric
	cd lake && go test -c -o $(CACHE)/bin/querybench . && go test -c -o $(CACHE)/bin/insertbench ./internal/graph
	$(LAKE_ENV) $(LAKE_VENV)/bin/python test/interop/lake/bench_graph.py $(CACHE)/data/terms $(CACHE)/lake-bench-graph \
		$(CACHE)/bin/querybench $(CACHE)/bin/insertbench
else ifeq ($(PARTS),regions)
bench-lake: lake-spark $(CACHE)/data/words/metric $(SEAWEEDFS)/bin/weed
	$(LAKE_ENV) $(LAKE_VENV)/bin/python test/interop/lake/bench_regions.py $(CACHE)/data/words $(CACHE)/regions
else
bench-lake: lake-spark $(CACHE)/data/words/metric
	cd lake && go test -c -o $(CACHE)/bin/querybench .
	$(LAKE_ENV) $(LAKE_VENV)/bin/python test/interop/lake/bench.py $(CACHE)/data/words $(CACHE)/bin/querybench $(PARTS)
endif
