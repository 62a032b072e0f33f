# Downloads, tools and virtual environments go under CACHE, never in the checkout.
CACHE ?= $(or $(SEGIVF_CACHE),$(HOME)/.cache/segivf)
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
MODULES := $(dir $(wildcard go.mod */go.mod))
# The files in mk add their checks to these.
INTEROP :=
INTEROP_SPARK :=
# One setting for every step, so that they share their compiled packages.
export CGO_ENABLED := 0

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# $(call debian,PROGRAM,PACKAGES) installs the packages if the program is missing. Checks that run at once take turns,
# since apt-get would fail.
debian = command -v $(1) >/dev/null || { mkdir -p $(CACHE) && flock -o $(CACHE)/apt.lock $(SUDO) sh -c \
	'apt-get update -qq && apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends $(2)'; }

.PHONY: test test-engine race-ways-in test-interop interop-spark interop-others lint cross

test: test-engine

include $(wildcard mk/*.mk)

# Much of a first run goes on compiling other projects' large packages, which is quicker unoptimised.
# With -trimpath, checks that build from another folder or module cache share what has been compiled.
UNOPTIMISED := github.com/apache github.com/aws github.com/goccy github.com/qdrant github.com/substrait-io \
	github.com/uptrace go.opentelemetry.io google.golang.org gonum.org modernc.org
ifneq ($(filter test cross lint test-interop,$(or $(MAKECMDGOALS),test)),)
export GOFLAGS := $(shell go env GOFLAGS) -trimpath $(UNOPTIMISED:%='-gcflags=%/...=-N -l -dwarf=false')
endif

RACE := CGO_ENABLED=1 go test -vet=off -race -short
WAYS_IN := /segivf/(bench|bucket|cmd|examples|s3store|server|vecfile|test/(answers|freeze|interop|ranges|s3test))(/|$$)

# The race detector slows the recall tests' arithmetic tenfold, so those run without it.
# Vetting is left to lint.
test-engine:
	go test -vet=off ./...
	$(RACE) $$(go list ./... | grep -vE '$(WAYS_IN)')

# Compiling the others' dependencies for the race detector takes minutes, and so do the tests of answers under it.
# They wait for the longer checks, and join the shorter series of those.
INTEROP_SPARK += race-ways-in
race-ways-in:
	$(RACE) $$(go list ./... | grep -E '$(WAYS_IN)')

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
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -gcflags=all='-N -l' $$packages; \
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

# A cached finding names the checkout that it was made in, and its nolint comment is looked for there.
lint: export GOLANGCI_LINT_CACHE := $(CACHE)/golangci-cache/$(shell pwd | cksum | cut -d' ' -f1)
lint: $(GOLANGCI) $(LINT_ENV)/ready
	@set -e; for module in $(MODULES); do \
		echo "linting $$module"; \
		(cd $$module && go vet ./... && $(GOLANGCI) run ./...); \
	done
	GOARCH=arm64 go vet ./internal/simd
	$(LINT_ENV)/bin/ruff check .
	$(LINT_ENV)/bin/mypy $(PYTHON_SOURCE)
