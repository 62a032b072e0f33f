"""Loads embedded rows into the server's collection "tips", or searches it, through Qdrant's own client."""

import json
import sys

from qdrant_client import QdrantClient, models


def main(action: str, url: str) -> None:
    client = QdrantClient(url=url)
    rows = [json.loads(line) for line in sys.stdin]
    if action == "load":
        client.create_collection("tips", models.VectorParams(size=len(rows[0]["vector"]), distance=models.Distance.COSINE))
        client.upsert("tips", [models.PointStruct(id=row.pop("id"), vector=row.pop("vector"), payload=row) for row in rows])
        return
    for row in rows:
        for point in client.query_points("tips", query=row["vector"], limit=1).points:
            print(point.id, f"{point.score:.2f}", json.dumps(point.payload))


if __name__ == "__main__":
    main(*sys.argv[1:])
