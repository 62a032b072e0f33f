# Indexes in a bucket, on SeaweedFS behind a proxy that spoils requests.

WEED := $(CACHE)/seaweedfs/bin/weed

INTEROP += interop-bucket
.PHONY: interop-bucket

# Both series need SeaweedFS, so it is installed before either starts. The rule is in lake.mk.
test-interop: $(WEED)

interop-bucket: $(WEED)
	SEAWEEDFS=$(WEED) go test -vet=off -count=1 ./test/interop/bucket
