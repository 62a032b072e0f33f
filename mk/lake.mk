# The lake module: Iceberg, Hudi and Spark.

LAKE_BIN  := $(CACHE)/bin/segivf-lake
LAKE_VENV := $(CACHE)/lake
SEAWEEDFS := $(CACHE)/seaweedfs
LAKE_ENV  := SEGIVF_CACHE=$(CACHE) SEAWEEDFS=$(SEAWEEDFS)/bin/weed PYTHONDONTWRITEBYTECODE=1

.PHONY: test-lake race-lake interop-lake bench-lake lake-spark $(LAKE_BIN)
INTEROP_SPARK += interop-lake
test: test-lake

test-lake:
	cd lake && go test -vet=off ./...

# GOFLAGS also reaches the go command that the API's test runs, so the module's large dependencies are compiled once.
INTEROP += race-lake
race-lake:
	cd lake && CGO_ENABLED=1 GOFLAGS="$$GOFLAGS -race" go test -vet=off ./...

$(LAKE_BIN):
	cd lake && go build -ldflags='-s -w' -o $@ ./cmd/segivf-lake

$(LAKE_VENV)/installed: test/interop/lake/requirements.txt
	python3 -m venv $(LAKE_VENV)
	$(LAKE_VENV)/bin/pip install --quiet --no-compile -r $<
	touch $@

$(SEAWEEDFS)/bin/weed:
	micromamba create --quiet --yes --prefix $(SEAWEEDFS) --channel conda-forge seaweedfs=4.18

# Installs segivf-spark as a user would, with the binary inside it.
lake-spark: $(LAKE_BIN) $(LAKE_VENV)/installed
	SEGIVF_LAKE=$(LAKE_BIN) PYTHONDONTWRITEBYTECODE=1 $(LAKE_VENV)/bin/pip install --quiet --force-reinstall --no-deps ./lake/spark

interop-lake: lake-spark $(SEAWEEDFS)/bin/weed $(CACHE)/release1/segivf-lake
	$(LAKE_ENV) SEGIVF_LAKE_RELEASE1=$(CACHE)/release1/segivf-lake \
		$(LAKE_VENV)/bin/pytest -p no:cacheprovider --durations=5 test/interop/lake $(PYTEST_FLAGS)

# The figures of docs/lake.md. PARTS chooses among queries, refresh and spark.
bench-lake: lake-spark $(CACHE)/data/words/metric
	cd lake && go test -c -o $(CACHE)/bin/querybench .
	$(LAKE_ENV) $(LAKE_VENV)/bin/python test/interop/lake/bench.py $(CACHE)/data/words $(CACHE)/bin/querybench $(PARTS)
