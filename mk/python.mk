# The Python package, installed from its wheel and from a git URL.
#
#   make bench-python   times it beside the library, LanceDB and Chroma, on PYTHON_SET. The first run also builds
#                       their indexes, and one of a million rows, in PYTHON_INDEXES.
#                       PYTHON_PARTS chooses among query, load, peers and start.

PYTHON_SET ?= $(CACHE)/data/gloss
PYTHON_INDEXES ?= $(CACHE)/python-indexes
python_env := $(CACHE)/python
python_peers := $(CACHE)/python-peers
python_packages = import sysconfig; print(sysconfig.get_path("purelib"))

INTEROP += interop-python
.PHONY: interop-python bench-python python-wheel

# It borrows numpy, pandas, pyarrow, pytest and qdrant-client from the environments of other checks.
$(python_env)/installed: test/interop/python/requirements.txt $(CACHE)/files/installed $(CACHE)/server/installed
	python3 -m venv --clear $(@D)
	for other in files server; do $(CACHE)/$$other/bin/python -c '$(python_packages)'; done \
		>$$($(@D)/bin/python -c '$(python_packages)')/borrowed.pth
	$(@D)/bin/pip install -q --no-compile --no-deps -r $<
	touch $@

python-wheel: $(python_env)/installed
	rm -rf $(python_env)/wheel
	go build -o $(python_env)/built/ ./cmd/segivf ./test/interop/python/library
	cd python && SEGIVF_BINARY=$(python_env)/built/segivf \
		$(python_env)/bin/python -B -m hatchling build -t wheel -d $(python_env)/wheel
	$(python_env)/bin/pip install -q --no-index --no-deps --force-reinstall $(python_env)/wheel/*.whl

interop-python: python-wheel
	SEGIVF_LIBRARY=$(python_env)/built/library PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(python_env)/bin/python -B -m pytest -q -p no:cacheprovider --durations=5 test/interop/python $(PYTEST_FLAGS)

$(python_peers)/installed:
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install -q --no-compile $(bench_pin_lancedb) chromadb==1.5.9 numpy==2.4.6
	touch $@

bench-python: python-wheel $(python_peers)/installed $(PYTHON_SET)/metric
	$(python_peers)/bin/pip install -q --no-index --no-deps --force-reinstall $(python_env)/wheel/*.whl
	$(python_peers)/bin/python -B test/interop/python/bench.py $(python_env)/built/library $(PYTHON_SET) \
		$(PYTHON_INDEXES) $(PYTHON_PARTS)
