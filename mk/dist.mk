# Releases, and the tests of every way to install one.
#
#   make dist                          an archive and segivf's wheel for each platform, and segivf-spark's but for Windows
#   make dist PLATFORMS=linux/arm64    the same for one

DIST ?= dist
VERSION ?= $(shell git describe --tags --always --dirty)
DIST_COMMANDS := cmd/segivf cmd/segbench lake/cmd/segivf-lake

dist_env := $(CACHE)/dist-env
dist_names = $(subst /,_,$(PLATFORMS))
dist_unix = $(filter-out windows_%,$(dist_names))
dist_windows = $(filter windows_%,$(dist_names))

# The binary is static, so one wheel serves every Python and C library. Go needs macOS 12.
dist_tag_linux_amd64 := manylinux2014_x86_64.musllinux_1_1_x86_64
dist_tag_linux_arm64 := manylinux2014_aarch64.musllinux_1_1_aarch64
dist_tag_darwin_amd64 := macosx_12_0_x86_64
dist_tag_darwin_arm64 := macosx_12_0_arm64
dist_tag_windows_amd64 := win_amd64
dist_tag_windows_arm64 := win_arm64

INTEROP += interop-install
.PHONY: dist dist-always interop-install

dist: $(dist_unix:%=$(DIST)/segivf_%.tar.gz) $(dist_windows:%=$(DIST)/segivf_%.zip)
dist: $(dist_names:%=dist-python-%) $(dist_unix:%=dist-wheel-%)

# An archive's contents. Only go knows whether they are up to date.
.PRECIOUS: $(DIST)/unpacked/segivf_%
$(DIST)/unpacked/segivf_%: dist-always
	rm -rf $@ && mkdir -p $@
	set -e; for command in $(DIST_COMMANDS); do \
		CGO_ENABLED=0 GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) go build -C $$command -trimpath \
			-ldflags='-s -w -X github.com/segivf/segivf/cmd/report.stamp=$(VERSION)' -o $(abspath $@)/; \
	done
	cp LICENSE README.md $@
	GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) python3 -B python/notices.py $(DIST_COMMANDS) >$@/NOTICES

$(DIST)/%.tar.gz: $(DIST)/unpacked/%
	tar -czf $@ -C $(<D) $*

$(DIST)/%.zip: $(DIST)/unpacked/%
	python3 -m zipfile --create $@ $<

$(dist_env)/installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install -q --no-compile hatchling==1.33.0 wheel==0.48.0
	touch $@

# Takes a package's folder, and the variable that names its binary. The build tags a wheel for the machine that ran
# it, which the binary may not be for.
define dist_wheel
rm -rf $<.$@
cd $(1) && $(2) $(dist_env)/bin/python -B -m hatchling build -t wheel -d $(abspath $<).$@
$(dist_env)/bin/wheel tags --remove --python-tag py3 --abi-tag none --platform-tag $(dist_tag_$*) $<.$@/*.whl
mv $<.$@/*.whl $(DIST) && rmdir $<.$@
endef

dist-python-%: $(DIST)/unpacked/segivf_% $(dist_env)/installed
	$(call dist_wheel,python,SEGIVF_BINARY=$(abspath $<)/segivf$(if $(filter windows_%,$*),.exe))

dist-wheel-%: $(DIST)/unpacked/segivf_% $(dist_env)/installed
	$(call dist_wheel,lake/spark,SEGIVF_LAKE=$(abspath $<)/segivf-lake SEGIVF_JAR=$(SQL_JAR))

# The text example needs most of what the server's tests do, so it shares their environment.
$(CACHE)/server/installed-example: examples/text/requirements.txt $(CACHE)/server/installed
	$(@D)/bin/pip install -q --no-compile -r $< -c test/interop/server/requirements.txt
	touch $@

dist_pytest = env SEGIVF_DIST=$(CACHE)/dist SEGIVF_VERSION=$(VERSION) PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
	$(CACHE)/server/bin/python -B -m pytest -q -p no:cacheprovider --durations=5 $(PYTEST_FLAGS)
# Only root can enter the image's files.
dist_as_root := test/interop/install/test_deploy.py

# Only this machine's archive.
interop-install: $(CACHE)/server/installed-example
	$(call debian,systemd-analyze,systemd)
	$(call debian,curl,curl)
	rm -rf $(CACHE)/dist
	$(MAKE) --no-print-directory dist DIST=$(CACHE)/dist PLATFORMS=$$(go env GOHOSTOS)/$$(go env GOHOSTARCH)
	$(dist_pytest) test/interop/install --ignore $(dist_as_root)
	$(SUDO) $(dist_pytest) $(dist_as_root)
