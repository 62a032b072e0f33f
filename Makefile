# Downloads, tools and virtual environments go under CACHE, never in the checkout.
CACHE ?= $(or $(SEGIVF_CACHE),$(HOME)/.cache/segivf)
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
MODULES := $(dir $(wildcard go.mod */go.mod))
# The files in mk add their checks to these.
INTEROP :=
INTEROP_SPARK :=
LINT :=
# One setting for every step, so that they share their compiled packages.
export CGO_ENABLED := 0

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# $(call debian,PROGRAM,PACKAGES) installs the packages if the program is missing. Checks that run at once take turns,
# since apt-get would fail.
debian = command -v $(1) >/dev/null || { mkdir -p $(CACHE) && flock -o $(CACHE)/apt.lock $(SUDO) sh -c \
	'apt-get update -qq && apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends $(2)'; }

.PHONY: test race-core race-rest test-interop interop-spark interop-others lint lint-go lint-python cross
.DEFAULT_GOAL := test

include $(wildcard mk/*.mk)

# Most of a first run goes on compiling, so the checks compile as cheaply as they can:
# - Other projects' large packages are not optimised, and their pointers are not checked under the race detector.
# - There is no debugging information.
# - Each of Go's tools keeps to one core, since several run at once, and seldom collects garbage.
# - With -trimpath, checks that build from another folder or module cache share what has been compiled.
UNOPTIMISED := github.com/apache github.com/aws github.com/goccy github.com/qdrant github.com/substrait-io \
	github.com/uptrace go.opentelemetry.io google.golang.org gonum.org modernc.org
SELDOM_COLLECT := GOGC=400 GOMEMLIMIT=3GiB
ifneq ($(filter test cross lint test-interop,$(or $(MAKECMDGOALS),test)),)
export GOFLAGS := $(shell go env GOFLAGS) -trimpath '-toolexec=env GOMAXPROCS=1 $(SELDOM_COLLECT)' \
	-gcflags=all=-dwarf=false $(UNOPTIMISED:%='-gcflags=%/...=-N -l -dwarf=false -d=checkptr=0')
endif

# Vetting is left to lint. The last two share no compiled package, so they run at once.
test:
	go test -vet=off ./...
	$(MAKE) --no-print-directory -j2 race-core test-lake

# The race detector slows the recall tests' arithmetic tenfold, so -short leaves those out.
RACE := CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -vet=off -race -short
# These hold the engine's locks and goroutines.
CORE := . ./audit ./internal/parallel ./iopath ./merge ./reader ./remote ./test/buckets ./test/engine ./writer

race-core:
	$(RACE) $(CORE)

# Compiling the others' dependencies for the race detector takes minutes, so they wait for the longer checks.
INTEROP_SPARK += race-rest
race-rest:
	$(RACE) $$(go list ./... | grep -vxF "$$(go list $(CORE))")

# Nearly all code for one system or processor is in the library. The commands' dependencies take
# a minute for each platform, so here they are built only for the least similar; make dist builds all.
cross:
	@set -e; for platform in $(PLATFORMS); do \
		echo "building for $$platform"; \
		case $$platform in \
			$$(go env GOHOSTOS)/$$(go env GOHOSTARCH)) continue;; \
			windows/arm64) packages=./...;; \
			*) packages=.;; \
		esac; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -gcflags=all='-N -l -dwarf=false' $$packages; \
	done

# Two series at once. The checks within one share what they install, so they take turns.
test-interop:
	$(MAKE) --no-print-directory -j2 interop-spark interop-others

interop-spark:
	$(MAKE) -j1 $(INTEROP_SPARK)

interop-others:
	$(MAKE) -j1 $(INTEROP)

GOLANGCI := $(CACHE)/golangci/bin/golangci-lint
$(GOLANGCI):
	micromamba create --quiet --yes --prefix $(CACHE)/golangci --channel conda-forge golangci-lint=2.12.2

LINT_ENV := $(CACHE)/lint
$(LINT_ENV)/ready:
	python3 -m venv $(LINT_ENV)
	$(LINT_ENV)/bin/pip install -q ruff==0.14.0 mypy==1.18.2 numpy==2.3.3
	touch $@

PYTHON_SOURCE = $(shell git ls-files '*.py' | grep -vE '(^|/)tests?/|(^|/)(test_[^/]*|conftest)\.py$$')

lint:
	$(MAKE) --no-print-directory -j2 lint-go lint-python $(LINT)

# A cached finding names the checkout that it was made in, and its nolint comment is looked for there.
lint-go: export GOLANGCI_LINT_CACHE := $(CACHE)/golangci-cache/$(shell pwd | cksum | cut -d' ' -f1)
# golangci-lint runs vet's checks too, but not on assembly.
lint-go: $(GOLANGCI)
	@set -e; for module in $(MODULES); do \
		echo "linting $$module"; \
		(cd $$module && $(SELDOM_COLLECT) $(GOLANGCI) run ./...); \
	done
	GOARCH=amd64 go vet ./internal/simd
	GOARCH=arm64 go vet ./internal/simd

lint-python: $(LINT_ENV)/ready
	$(LINT_ENV)/bin/ruff check .
	$(LINT_ENV)/bin/mypy $(PYTHON_SOURCE)
