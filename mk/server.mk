# Drives `segivf serve` with Qdrant's Python, Go and JavaScript clients, LangChain, LlamaIndex and mem0.

CACHE ?= $(or $(SEGIVF_CACHE),$(HOME)/.cache/segivf)

INTEROP += interop-server
.PHONY: interop-server

$(CACHE)/server/installed: test/interop/server/requirements.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install -q --no-compile --no-deps -r $<
	touch $@

# The client's one peer is TypeScript, which it doesn't need to run.
$(CACHE)/server-js/installed: test/interop/server/js/package.json test/interop/server/js/package-lock.json
	mkdir -p $(@D)
	cp $^ $(@D)
	cd $(@D) && npm ci --legacy-peer-deps --ignore-scripts --no-audit --no-fund --loglevel=error
	touch $@

interop-server: $(CACHE)/server/installed $(CACHE)/server-js/installed
	go build -o $(CACHE)/server/bin/ ./cmd/segivf ./test/interop/server/goclient
	cp test/interop/server/js/client.mjs $(CACHE)/server-js
	SEGIVF=$(CACHE)/server/bin/segivf GO_CLIENT=$(CACHE)/server/bin/goclient JS_CLIENT=$(CACHE)/server-js/client.mjs \
		PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(CACHE)/server/bin/pytest -q -p no:cacheprovider test/interop/server
