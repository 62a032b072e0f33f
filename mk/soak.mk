# Keeps a real server under mixed traffic and kills, and fails on a loss, a logged error, a stall, growth or low recall.
#
#   make soak            for 20 minutes
#   make soak SOAK=1m    under 5 minutes, growth, stalls and the audit are shown but not judged
#
# SOAK_FLAGS goes to `segbench serve`, and may name a data set.

SOAK ?= 20m
SOAK_FLAGS ?= --dim 384

INTEROP += interop-soak
.PHONY: soak interop-soak

soak:
	go build -o $(CACHE)/soak/ ./cmd/segivf ./cmd/segbench
	$(CACHE)/soak/segbench serve --workload soak --server $(CACHE)/soak/segivf --duration $(SOAK) $(SOAK_FLAGS)

interop-soak:
	$(MAKE) --no-print-directory soak SOAK=4s SOAK_FLAGS="--rows 5000"
