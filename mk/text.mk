# Benchmarks of text, sparse and hybrid search. Their variables are those of bench.mk, and `make compare` runs them.
#
#   make compare-text                all of the below, into $(REPORTS)/NAME.{json,md}
#   make compare-gcide               text queries, beside Lucene and Tantivy
#   make compare-bm25                sparse vectors with short queries, beside Qdrant Edge
#   make compare-learned             sparse vectors with long queries, likewise
#   make compare-glosses             hybrid queries, beside LanceDB
#   make relevance JUDGED=FOLDER     nDCG@10 on a folder in BEIR's style, which it embeds once
#
# TEXT_SETS chooses among the four, and TEXT_FLAGS goes to segbench.

TEXT_SETS ?= gcide bm25 learned glosses

.PHONY: compare-text compare-gcide compare-bm25 compare-learned compare-glosses relevance

bench_pin_tantivy := tantivy==0.27.0
text_data := $(CACHE)/data

$(text_data)/gcide/done: | $(CACHE)/bench-env/.numpy
$(text_data)/bm25/done: | $(text_data)/gcide/done bench-install-qdrant
$(text_data)/learned/done $(text_data)/glosses/done: | $(text_data)/gloss/metric

$(text_data)/%/done:
	$(call bench_debian,dict-gcide) && $(call bench_debian,wordnet-base)
	$(bench_python) bench/peers/textrecipes.py $* $(@D)
	touch $@

# $(call text_race,COMMAND,SET,PEERS)
text_race = mkdir -p $(REPORTS) && $(bench_env) go run ./cmd/segbench $(1) $(text_data)/$(2) $(3:%=--peer %) \
	--python $(bench_python) --save $(REPORTS)/$(2).json --markdown $(REPORTS)/$(2).md $(TEXT_FLAGS)

compare: compare-text
compare-text: $(TEXT_SETS:%=compare-%)

compare-gcide: $(text_data)/gcide/done bench-install-lucene bench-install-tantivy
	$(call text_race,text,gcide,lucene tantivy)

compare-bm25 compare-learned: compare-%: $(text_data)/%/done bench-install-qdrant
	$(call text_race,sparse,$*,qdrant)

# LanceDB takes milliseconds for a query, so there are few beside it. A second run, with no peer, has them all.
compare-glosses: $(text_data)/glosses/done bench-install-lancedb
	$(call text_race,hybrid,glosses,lancedb) --max-queries 100
	go run ./cmd/segbench hybrid $(text_data)/glosses --markdown $(REPORTS)/glosses-alone.md $(TEXT_FLAGS)

text_judged = $(text_data)/$(notdir $(abspath $(or $(JUDGED),$(error set JUDGED to a folder in BEIR's style))))

relevance: | $(CACHE)/bench-env/.numpy
	test -f $(text_judged)/queries.fbin || { $(bench_needs_gloss) && \
		$(bench_python) bench/peers/textrecipes.py judged $(text_judged) --source $(JUDGED); }
	go run ./cmd/segbench relevance $(text_judged)
