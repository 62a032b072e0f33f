# Indexes in a bucket, on SeaweedFS behind a proxy that spoils requests.

WEED := $(CACHE)/seaweedfs/bin/weed

INTEROP += interop-bucket
.PHONY: interop-bucket bench-bucket-writes

# Both series need SeaweedFS, so it is installed before either starts. The rule is in lake.mk.
test-interop: $(WEED)

interop-bucket: $(WEED) python-wheel
	SEAWEEDFS=$(WEED) SEGIVF_PYTHON=$(python_env)/bin/python go test -vet=off -count=1 ./test/interop/bucket

# The figures for writes in docs/buckets.md.
bench-bucket-writes: $(WEED)
	SEAWEEDFS=$(WEED) go test -vet=off -run '^$$' -bench 'AcknowledgedWrite' -benchtime 200x ./test/interop/bucket
	SEAWEEDFS=$(WEED) go test -vet=off -run '^$$' -bench 'WayToAReplica|ServedWrite' -benchtime 50x ./test/interop/bucket

# Reads by range on a million rows. The first run builds the index in $(RANGES_INDEX), which takes a few minutes.
RANGES_INDEX ?= $(CACHE)/ranges-index
.PHONY: bench-ranges

bench-ranges: $(WEED)
	go build -o $(CACHE)/bin/segbench ./cmd/segbench
	SEAWEEDFS=$(WEED) go run ./test/s3test/with $(CACHE)/bin/segbench ranges --rows 1000000 --dim 768 \
		--index $(RANGES_INDEX) --bucket s3://indexes/ranges
