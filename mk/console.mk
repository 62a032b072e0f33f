# Checks the console's JavaScript, and drives it in Chromium. CHROMIUM names another browser than the one on the path.

CACHE ?= $(or $(SEGIVF_CACHE),$(HOME)/.cache/segivf)
CONSOLE_TOOLS := $(CACHE)/console
CHROMIUM ?= chromium

INTEROP += interop-console
.PHONY: interop-console lint-console

$(CONSOLE_TOOLS)/installed: mk/console.mk
	mkdir -p $(@D)
	npm install --silent --no-audit --no-fund --ignore-scripts --save-exact --prefix $(@D) \
		typescript@5.9.3 @biomejs/biome@2.6.12 playwright-core@1.64.1
	touch $@

LINT += lint-console
lint-console: $(CONSOLE_TOOLS)/installed
	$(CONSOLE_TOOLS)/node_modules/.bin/tsc --project server/internal/console
	$(CONSOLE_TOOLS)/node_modules/.bin/biome ci --error-on-warnings

interop-console: $(CONSOLE_TOOLS)/installed
	$(call debian,$(CHROMIUM),chromium fonts-liberation)
	go build -o $(CONSOLE_TOOLS)/segivf ./cmd/segivf
	SEGIVF=$(CONSOLE_TOOLS)/segivf CHROMIUM=$$(command -v $(CHROMIUM)) NODE_PATH=$(CONSOLE_TOOLS)/node_modules \
		node --test --test-timeout=600000 test/interop/console/console.test.mjs
