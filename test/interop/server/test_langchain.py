import pytest
import words
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_qdrant import QdrantVectorStore, RetrievalMode, SparseEmbeddings, SparseVector
from qdrant_client import models as m

EMBEDDING = DeterministicFakeEmbedding(size=24)
TEXTS = [f"text {i}" for i in range(150)]
METADATA = [{"page": i, "book": {"lang": "en" if i % 3 else "fr"}} for i in range(150)]


@pytest.mark.parametrize("vector_name", ["", "dense"])
@pytest.mark.parametrize("distance", [m.Distance.COSINE, m.Distance.DOT, m.Distance.EUCLID])
def test_answers_are_those_of_local_mode(server, name, vector_name, distance):
    options = {"collection_name": name, "vector_name": vector_name, "distance": distance}
    french = m.Filter(must=[m.FieldCondition(key="metadata.book.lang", match=m.MatchValue(value="fr"))])

    def answers(**location):
        store = QdrantVectorStore.from_texts(TEXTS, EMBEDDING, METADATA, list(range(150)), **options, **location)
        scored = store.similarity_search_with_score("text 7", k=5)
        return [score for _, score in scored], [
            [document for document, _ in scored],
            store.similarity_search("text 8", k=7, filter=french, offset=2),
            store.similarity_search_by_vector(EMBEDDING.embed_query("text 9")),
            store.max_marginal_relevance_search("other", k=5, fetch_k=30, lambda_mult=0.3),
            store.as_retriever(search_kwargs={"k": 2}).invoke("text 10"),
        ]

    scores, documents = answers(url=server.url, timeout=60)
    want_scores, want_documents = answers(location=":memory:")
    assert documents == want_documents
    assert scores == pytest.approx(want_scores, abs=1e-4)


def test_add_reopen_delete_recreate(server, name):
    options = {"collection_name": name, "url": server.url, "timeout": 60}
    store = QdrantVectorStore.from_documents([Document("first")], EMBEDDING, **options)
    ids = store.add_texts(["second", "third"])
    store = QdrantVectorStore.from_existing_collection(embedding=EMBEDDING, **options)
    assert [d.page_content for d in store.get_by_ids(ids)] == ["second", "third"]
    assert store.delete(ids[:1]) is True
    assert {d.page_content for d in store.similarity_search("second")} == {"first", "third"}
    store = QdrantVectorStore.from_texts(["only"], EMBEDDING, force_recreate=True, **options)
    assert [d.page_content for d in store.similarity_search("first")] == ["only"]


class Sparse(SparseEmbeddings):
    def embed_query(self, text):
        indices, values = words.sparse(text)
        return SparseVector(indices=indices, values=values)

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


@pytest.mark.parametrize("mode", [RetrievalMode.HYBRID, RetrievalMode.SPARSE])
def test_hybrid_answers_are_those_of_local_mode(server, name, grpc, mode, no_warnings):
    options = {"collection_name": name, "embedding": EMBEDDING, "retrieval_mode": mode, "sparse_embedding": Sparse()}
    english = m.Filter(must=[m.FieldCondition(key="metadata.book.lang", match=m.MatchValue(value="en"))])

    def scores(store):
        """Fused scores tie, so this takes all that the two searches bring."""
        searches = [
            store.similarity_search_with_score(query, k=80, filter=filter)
            for query in ("w1 w2 only7", words.TEXTS[9])
            for filter in (None, english)
        ]
        assert searches[2][0][0].page_content == words.TEXTS[9]
        return {(i, document.page_content): score for i, found in enumerate(searches) for document, score in found}

    texts = {"texts": words.TEXTS, "metadatas": METADATA[:80], "ids": list(range(80))}
    want = scores(QdrantVectorStore.from_texts(**texts, **options, location=":memory:"))
    QdrantVectorStore.from_texts(**texts, **options, **server.location(grpc)).client.close()
    store = QdrantVectorStore.from_existing_collection(**options, **server.location(grpc))
    assert scores(store) == pytest.approx(want, abs=1e-4)
    store.client.close()
