"""mem0's own store for Qdrant, with stand-ins for its models, and without its telemetry."""

import importlib
import logging
import sys
import types

import numpy as np
import pytest
import words


class Keywords:
    """Stands in for fastembed's BM25, which downloads its files."""

    def __init__(self, model_name):
        pass

    def embed(self, texts):
        for indices, values in map(words.sparse, texts):
            yield types.SimpleNamespace(indices=np.array(indices), values=np.array(values))


@pytest.fixture
def memory_at(monkeypatch, tmp_path, caplog, name):
    monkeypatch.setenv("MEM0_TELEMETRY", "false")
    monkeypatch.setenv("MEM0_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "fastembed", types.SimpleNamespace(SparseTextEmbedding=Keywords))
    caplog.set_level(logging.ERROR, "mem0.utils.spacy_models")  # it says that spaCy is not installed
    caplog.handler.setLevel(logging.NOTSET)
    mem0 = importlib.import_module("mem0")  # which reads those variables

    def memory_at(**location):
        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        store = {"provider": "qdrant", "config": {"collection_name": name, "embedding_model_dims": 24, **location}}
        memory = mem0.Memory.from_config(
            {"vector_store": store, "llm": unused, "embedder": unused, "history_db_path": ":memory:"}
        )
        memory.llm, memory.embedding_model = None, types.SimpleNamespace(embed=lambda text, action=None: words.dense(text))
        return memory

    return memory_at


def test_memories_are_those_of_local_mode(server, memory_at, tmp_path, no_warnings):
    def answers(memory):
        ids = [
            memory.add(text, user_id=["ann", "bo"][i % 2], metadata={"n": i}, infer=False)["results"][0]["id"]
            for i, text in enumerate(words.TEXTS[:20])
        ]
        memory.update(ids[0], "w1 w2 changed")
        memory.delete(ids[2])
        searches = [
            memory.search("changed w2", filters={"user_id": "ann"}, threshold=0),
            memory.search(words.TEXTS[7], filters={"user_id": "bo", "n": {"gte": 5}}, threshold=0),
        ]
        keywords = memory.vector_store.keyword_search("only9", filters={"user_id": "bo"})
        assert [hit.payload["data"] for hit in keywords] == [words.TEXTS[9]]
        assert memory.get(ids[0])["memory"] == searches[0]["results"][0]["memory"] == "w1 w2 changed"
        memory.delete_all(user_id="bo")
        left = [len(memory.get_all(filters={"user_id": user})["results"]) for user in ("ann", "bo")]
        assert left == [9, 0]
        return {(i, hit["memory"]): hit["score"] for i, found in enumerate(searches) for hit in found["results"]}

    host, _, port = server.url.removeprefix("http://").rpartition(":")
    want = answers(memory_at(path=str(tmp_path / "local")))
    assert answers(memory_at(host=host, port=int(port))) == pytest.approx(want, abs=1e-4)
    # A second start finds the collection, and that it can search by keywords.
    assert memory_at(host=host, port=int(port)).vector_store.keyword_search("changed")
