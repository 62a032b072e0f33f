"""Searches the server's collection "tips" for embedded rows, through Qdrant's own client."""

import json
import sys

from qdrant_client import QdrantClient


def main(url: str) -> None:
    client = QdrantClient(url=url)
    for line in sys.stdin:
        for point in client.query_points("tips", query=json.loads(line)["vector"], limit=1).points:
            print(point.id, f"{point.score:.2f}", json.dumps(point.payload))


if __name__ == "__main__":
    main(sys.argv[1])
