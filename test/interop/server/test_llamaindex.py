import asyncio
import random
import uuid
import warnings

import pytest
import words
from llama_index.core import MockEmbedding, StorageContext, VectorStoreIndex
from llama_index.core.schema import NodeRelationship, QueryBundle, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.vector_stores.qdrant import QdrantVectorStore
from qdrant_client import AsyncQdrantClient, QdrantClient
from qdrant_client.http.exceptions import UnexpectedResponse

rng = random.Random(1)
NODES = [
    TextNode(
        id_=str(uuid.UUID(int=rng.getrandbits(128))),
        text=f"chunk {i}",
        embedding=[rng.gauss(0, 1) for _ in range(20)],
        metadata={"year": 2000 + i % 20, "price": i / 4, "author": ["Ann Lee", "Bo", "Cy"][i % 3]}
        | ({"tag": "x"} if i % 5 else {}),
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=f"doc{i // 10}")},
    )
    for i in range(100)
]


def only(key, operator, value):
    return MetadataFilters(filters=[MetadataFilter(key=key, operator=operator, value=value)])


@pytest.mark.filterwarnings("ignore:Payload indexes have no effect")
def test_filters_are_those_of_local_mode(client, name):
    stores = [QdrantVectorStore(name, client=c) for c in (client, QdrantClient(":memory:"))]
    for store in stores:
        store.add(NODES)
    either = MetadataFilters(filters=[only("year", "<", 2003), only("author", "==", "Bo")], condition="or")
    for filters in [
        None,
        either,
        only("year", "==", 2004),
        only("price", "==", 2.5),
        only("year", ">=", 2015),
        only("author", "!=", "Bo"),
        only("author", "in", ["Bo", "Cy"]),
        only("author", "nin", ["Bo", "Cy"]),
        only("author", "text_match", "Lee"),
        only("tag", "is_empty", None),
    ]:
        query = VectorStoreQuery(NODES[0].embedding, similarity_top_k=8, filters=filters)
        got, want = (store.query(query) for store in stores)
        assert got.ids == want.ids != [], filters
        assert got.similarities == pytest.approx(want.similarities, abs=1e-5)
        assert [n.metadata for n in got.nodes] == [n.metadata for n in want.nodes]


def test_index_retrieve_delete(client, name):
    embedding = MockEmbedding(embed_dim=20)
    storage = StorageContext.from_defaults(vector_store=QdrantVectorStore(name, client=client))
    VectorStoreIndex(NODES, storage_context=storage, embed_model=embedding)

    store = QdrantVectorStore(name, client=client)
    index = VectorStoreIndex.from_vector_store(store, embed_model=embedding)
    best = index.as_retriever().retrieve(QueryBundle("", embedding=NODES[42].embedding))[0]
    assert (best.text, best.score) == ("chunk 42", pytest.approx(1))

    index.delete_ref_doc("doc4")
    store.delete_nodes([NODES[0].node_id])
    store.delete_nodes([])
    with pytest.raises(UnexpectedResponse, match="would delete every point"):
        store.delete_nodes()
    assert {n.text for n in store.get_nodes()} == {n.text for n in NODES[1:40] + NODES[50:]}
    store.clear()
    assert not client.collection_exists(name)


def test_async(server, name):
    async def use():
        client = AsyncQdrantClient(url=server.url, timeout=60)
        store = QdrantVectorStore(name, aclient=client)
        await store.async_add(NODES)
        await store.adelete("doc0")
        result = await store.aquery(VectorStoreQuery(NODES[50].embedding, similarity_top_k=200))
        await client.close()
        return result.ids

    ids = asyncio.run(use())
    assert (ids[0], len(ids)) == (NODES[50].node_id, 90)


def test_hybrid_answers_are_those_of_local_mode(server, name, grpc, no_warnings):
    nodes = [node.model_copy(update={"text": text}) for node, text in zip(NODES, words.TEXTS, strict=False)]

    def sparse(texts):
        indices, values = zip(*map(words.sparse, texts), strict=True)
        return list(indices), list(values)

    def scores(client, **options):
        options |= {"enable_hybrid": True, "sparse_doc_fn": sparse, "sparse_query_fn": sparse}
        QdrantVectorStore(name, client=client, **options).add(nodes)
        store, found = QdrantVectorStore(name, client=client, **options), {}
        for mode in ("hybrid", "sparse"):
            for filters in (None, only("year", ">=", 2005)):
                asked = {"query_str": "only7 w3", "mode": mode, "similarity_top_k": 6, "sparse_top_k": 6, "hybrid_top_k": 12}
                result = store.query(VectorStoreQuery(NODES[7].embedding, filters=filters, **asked))
                assert NODES[7].node_id in result.ids
                found |= {(mode, bool(filters), id): score for id, score in zip(result.ids, result.similarities, strict=True)}
        client.close()
        return found

    with warnings.catch_warnings(action="ignore"):  # local mode has no payload indexes
        want = scores(QdrantClient(":memory:"))
    assert scores(QdrantClient(**server.location(grpc))) == pytest.approx(want, abs=1e-4)
