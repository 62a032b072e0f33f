// Drives a server with Qdrant's JavaScript client, and prints what it is answered, as ../goclient does.
import { QdrantClient } from "@qdrant/js-client-rest";

const [url, name] = process.argv.slice(2);
const client = new QdrantClient({ url });

await client.createCollection(name, { vectors: { dense: { size: 2, distance: "Dot" } }, sparse_vectors: { words: {} } });
await client.createPayloadIndex(name, { field_name: "city", field_schema: "keyword" });
const points = ["Oslo", "Lima", "Oslo", "Oslo"].map((city, i) => ({
  id: i + 1,
  payload: { city },
  vector: { dense: [4 - i, 0.5], words: { indices: [i + 1], values: [1] } },
}));
await client.upsert(name, { wait: true, points });

const near = { query: [1, 0], using: "dense" };
const filter = { must: [{ key: "city", match: { value: "Oslo" } }] };
for (const hit of (await client.query(name, { ...near, filter, with_payload: true })).points) {
  console.log(`nearest ${hit.id} ${hit.score} ${hit.payload.city}`);
}
const prefetch = [near, { query: { indices: [3], values: [1] }, using: "words" }];
for (const hit of (await client.query(name, { prefetch, query: { fusion: "rrf" }, limit: 2 })).points) {
  console.log(`hybrid ${hit.id}`);
}
for (const hit of (await client.facet(name, { key: "city" })).hits) {
  console.log(`facet ${hit.value} ${hit.count}`);
}
await client.delete(name, { wait: true, points: [1] });
await client.updateCollectionAliases({ actions: [{ create_alias: { collection_name: name, alias_name: `${name}live` } }] });
const page = await client.scroll(`${name}live`, { limit: 1, with_vector: ["dense"] });
console.log(`scroll ${page.points[0].id} ${page.points[0].vector.dense.join(" ")} next ${page.next_page_offset}`);
console.log(`points ${(await client.getCollection(name)).points_count}`);
const snapshot = await client.createSnapshot(name);
console.log(`snapshots ${(await client.listSnapshots(name)).length}`);
await client.deleteSnapshot(name, snapshot.name);
await client.deleteCollection(name);
console.log(`exists ${(await client.collectionExists(name)).exists}`);
