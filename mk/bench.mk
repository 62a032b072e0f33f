# Benchmarks. Data, peers and reports all go under $(CACHE).
#
#   make data            writes the data sets
#   make compare-build   installs the peers and builds their indexes, once; this takes many minutes
#   make compare         times segivf beside them, and writes $(REPORTS)/compare.{json,html,md,svg}
#   make compare-time    the same, with whichever peers' indexes are built already
#   make multivector     measures MaxSim on the token vectors of WordNet's definitions
#
# SETS and PEERS choose among data sets and peers. YARDSTICK=path/to/yardstick.py adds the C yardstick.
# COMPARE_FLAGS goes to `segbench compare`.

CACHE ?= $(or $(SEGIVF_CACHE),$(HOME)/.cache/segivf)
SETS ?= words fashion gloss terms joined
PEERS ?= symphonyqg rabitq faiss scann hnswlib lucene usearch qdrant lancedb
REPORTS ?= $(CACHE)/reports

INTEROP += interop-compare interop-fashion
.PHONY: data compare-build compare compare-time interop-compare interop-fashion

bench_debian = dpkg -s $(1) >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qqy $(1); }
bench_python := $(CACHE)/bench-env/bin/python
bench_pip := $(bench_python) -m pip install -q
bench_peers = $(if $(YARDSTICK),yardstick) $(PEERS)
bench_folders = $(SETS:%=$(CACHE)/data/%)

$(CACHE)/bench-env/.numpy:
	python3 -m venv $(@D)
	$(bench_pip) numpy==2.4.6
	touch $@

# Data

data: $(bench_folders:%=%/metric)

bench_needs_fashion = $(call bench_debian,dataset-fashion-mnist)
bench_needs_small = $(bench_needs_fashion)
bench_needs_gloss = $(call bench_debian,wordnet-base) && \
	$(bench_pip) onnx==1.24.0 onnxruntime==1.32.0 safetensors==0.8.0 tokenizers==0.23.3 huggingface_hub==2.8.0
bench_needs_terms = $(bench_needs_gloss)
bench_needs_joined = $(bench_needs_gloss)

$(CACHE)/data/joined/metric: | $(CACHE)/data/terms/metric

$(CACHE)/data/%/metric: | $(CACHE)/bench-env/.numpy
	$(bench_needs_$*)
	$(bench_python) bench/peers/recipes.py $(CACHE) $*

$(CACHE)/data/tokens/queries.ibin: | $(CACHE)/bench-env/.numpy
	$(bench_needs_gloss)
	$(bench_python) bench/peers/multivectors.py $(@D)

.PHONY: multivector
multivector: $(CACHE)/data/tokens/queries.ibin
	go run ./cmd/segbench multivector $(<D)

# Peers

bench_pin_symphonyqg := rabitqlib==0.9.0
bench_pin_rabitq := $(bench_pin_symphonyqg)
bench_pin_faiss := faiss-cpu==1.16.1
bench_pin_yardstick := $(bench_pin_faiss)
bench_pin_scann := scann==1.4.2
bench_pin_usearch := usearch==2.26.6
bench_pin_qdrant := qdrant-edge-py==0.9.0
bench_pin_lancedb := lancedb==0.42.1
# From source, so that it is compiled for this CPU.
bench_pin_hnswlib := --no-cache-dir --no-binary hnswlib hnswlib==0.8.0

bench_lucene := 10.6.0
bench_jar := $(CACHE)/lucene/lucene-core-$(bench_lucene).jar
# Lucene 10 needs JDK 21 or newer: JAVA_HOME if it is one, else one of the system's, else conda-forge's.
bench_own_jdk := $(CACHE)/jdk/lib/jvm
bench_jdk = $(or $(shell for home in $(JAVA_HOME) /usr/lib/jvm/*; do \
	test -x $$home/bin/javac && grep -qsE '^JAVA_VERSION="(2[1-9]|[3-9][0-9])' $$home/release && echo $$home && break; \
	done),$(bench_own_jdk))
bench_env = JAVA_HOME=$(bench_jdk) LUCENE_JAR=$(bench_jar) YARDSTICK=$(abspath $(YARDSTICK))

$(bench_jar):
	command -v mvn >/dev/null || { $(call bench_debian,maven); }
	mvn -q -B org.apache.maven.plugins:maven-dependency-plugin:2.8:copy \
		-Dartifact=org.apache.lucene:lucene-core:$(bench_lucene) -DoutputDirectory=$(@D)

bench-install-lucene: $(bench_jar) | $(CACHE)/bench-env/.numpy
	test -x $(bench_jdk)/bin/javac || micromamba create -qy -c conda-forge -p $(CACHE)/jdk openjdk=25.0.2

bench-install-%: | $(CACHE)/bench-env/.numpy
	$(bench_pip) $(or $(bench_pin_$*),$(error there is no peer named $*)) || \
		{ echo "cannot install $*; to compare without it, leave it out of PEERS" >&2; exit 1; }

compare-build: data $(bench_peers:%=bench-install-%)
	set -e; for set in $(SETS); do for peer in $(bench_peers); do \
		$(bench_env) $(bench_python) bench/peers/peers.py build $$peer $(CACHE)/data/$$set $(CACHE)/peers/$$set; \
	done; done

compare: compare-build
	$(MAKE) compare-time

compare-time:
	mkdir -p $(REPORTS)
	$(bench_env) go run ./cmd/segbench compare $(bench_folders) $(bench_peers:%=--peer %) \
		--python $(bench_python) --script bench/peers/peers.py --indexes $(CACHE)/peers \
		--report $(REPORTS)/compare.html --markdown $(REPORTS)/compare.md --plot $(REPORTS)/compare.svg \
		--save $(REPORTS)/compare.json $(COMPARE_FLAGS)

# Checks

interop-compare:
	$(MAKE) compare SETS=small TEXT_SETS= REPORTS=$(CACHE)/reports/small COMPARE_FLAGS="--timing 1s --max-queries 50"
	SEGBENCH_COMPARISON=$(CACHE)/reports/small/compare.json go test -count=1 -tags interop -run TestEveryPeer ./bench

interop-fashion: $(CACHE)/data/fashion/metric
	SEGBENCH_FASHION=$(CACHE)/data/fashion go test -count=1 -tags interop -run TestFashionRecall -v ./bench

# Real memory pressure, in an emulated machine with no network. It needs Debian on x86-64, and is no part of CI.

.PHONY: bench-pressure
guest := $(CACHE)/pressure
# In the order of loading. One that is built into the kernel has no file.
guest_modules := virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci virtio_blk \
	crc16 crc32c_generic mbcache jbd2 ext4
guest_index = go run ./cmd/segbench --dim 768 --precision float32 --max-queries 1 --timing 0 >/dev/null

# The kernel is unpacked, not installed.
$(guest)/vmlinuz:
	mkdir -p $(guest)/kernel
	apt-get update -qq
	cd $(guest)/kernel && \
		apt-get download $$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ {print $$2}') && \
		dpkg -x linux-image-*.deb . && rm linux-image-*.deb
	cp $(guest)/kernel/boot/vmlinuz-* $@

bench-pressure: $(guest)/vmlinuz
	for package in qemu-system-x86 cpio e2fsprogs; do \
		dpkg -s $$package >/dev/null 2>&1 || apt-get install -qqy --no-install-recommends $$package; \
	done
	rm -rf $(guest)/root $(guest)/disk.img && mkdir -p $(guest)/root/modules
	go build -ldflags=-s -o $(guest)/root/init ./bench/pressure
	n=10; for name in $(guest_modules); do n=$$((n + 1)); \
		for file in $$(find $(guest)/kernel -name "$$name.ko*"); do \
			cp $$file $(guest)/root/modules/$$n-$${file##*/}; \
		done; \
	done
	cd $(guest)/root && find . | cpio --quiet -o -H newc >../initramfs
	test -d $(guest)/disk || { $(guest_index) --rows 8000 --index $(guest)/new/small && \
		$(guest_index) --rows 68000 --index $(guest)/new/large && mv $(guest)/new $(guest)/disk; }
	mke2fs -q -t ext4 -O ^has_journal -b 4096 -d $(guest)/disk $(guest)/disk.img 320M
	timeout 600 qemu-system-x86_64 -accel tcg -cpu max -m 160 -smp 1 -nodefaults -nic none -display none -no-reboot \
		-serial stdio -kernel $(guest)/vmlinuz -initrd $(guest)/initramfs \
		-drive file=$(guest)/disk.img,format=raw,if=virtio,readonly=on \
		-append "console=ttyS0 quiet panic=-1 psi=1 SEGIVF_GUEST=1" </dev/null | tee $(guest)/console.txt
	grep -q '^pressure: passed' $(guest)/console.txt
