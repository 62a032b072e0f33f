"""Sends the same random requests to segivf, by REST and by gRPC, and to the client's local mode, and compares the answers.

SEEDS=100 runs more of them. A failure's name holds its seed.
"""

import copy
import math
import os

import pytest
from grpc import RpcError
from pydantic import BaseModel
from qdrant_client import QdrantClient
from qdrant_client.http.exceptions import UnexpectedResponse
from random_calls import Requests
from random_queries import Queries

STEPS, QUERIES = 400, 250
SEEDS = int(os.environ.get("SEEDS", "6"))
pytestmark = pytest.mark.filterwarnings("ignore:Local mode performs exact", "ignore:Payload indexes have no effect")


def difference(got, want, grpc, at=""):
    """Says where two answers differ, or returns None. Scores and vectors may differ by rounding, but not payloads."""
    if at.endswith((".version", ".operation_id")):
        return None
    if at.endswith(".payload"):
        same = typed(got) == typed(want) or grpc and not got and not want  # a message can't tell none from an empty one
    elif isinstance(want, float):
        same = isinstance(got, float) and math.isclose(got, want, rel_tol=1e-5, abs_tol=1e-4)
    elif (wanted := parts(want)) and (given := parts(got)).keys() == wanted.keys():
        return next(filter(None, (difference(given[key], part, grpc, f"{at}.{key}") for key, part in wanted.items())), None)
    else:
        same = got == want
    return None if same else f"{at} is {got!r:.500}, not {want!r:.500}"


def parts(answer):
    if isinstance(answer, (list, tuple)):
        return dict(enumerate(answer))
    return answer if isinstance(answer, dict) else vars(answer) if isinstance(answer, BaseModel) else {}


def typed(value):
    if isinstance(value, dict):
        return {name: typed(member) for name, member in value.items()}
    return [typed(element) for element in value] if isinstance(value, list) else repr(value)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_same_answers_as_local_mode(either, grpc, name, seed):
    requests, local = Requests(seed, grpc), QdrantClient(":memory:")
    for c in (either, local):
        c.create_collection(name, requests.columns.get("", requests.columns))
    everything = ("scroll", {"limit": 1000, "with_vectors": True})
    live, compared = [], 0
    for step in range(STEPS):
        calls = [requests.write(live), everything] if step < 10 or step % 4 == 0 else [requests.read()]
        for method, arguments in calls:
            context = f"step {step}: {calls[0]}"
            try:
                want = getattr(local, method)(name, **copy.deepcopy(arguments))
            except ValueError as error:
                # The only mistake that these requests make is to search by a point or vector that is absent.
                assert "not found" in str(error), context
                with pytest.raises((UnexpectedResponse, RpcError), match="404|NOT_FOUND"):
                    getattr(either, method)(name, **arguments)
                continue
            found = difference(getattr(either, method)(name, **arguments), want, grpc)
            assert not found, f"{found}\nat {context}"
            compared += 1
        if len(calls) == 2:
            live = [record.id for record in want[0]]
    assert compared > STEPS and len(live) > 10


def points_of(answer):
    return answer[0] if isinstance(answer, tuple) else answer.points


def ranking_difference(got, want, whole, grpc):
    """Points that tie may come in any order. So the ranks must agree, and each point must be as in the whole ranking."""
    got_ranks, want_ranks = ([(getattr(p, "score", None), p.order_value) for p in points] for points in (got, want))
    unseen = {p.id: p for p in whole}
    return difference(got_ranks, want_ranks, grpc, "ranks") or difference(got, [unseen.pop(p.id, None) for p in got], grpc)


@pytest.mark.parametrize("seed", range(max(SEEDS // 3, 1)))
def test_every_kind_of_query(server, client, name, seed):
    queries, local, rpc = Queries(seed, f"{name}other"), QdrantClient(":memory:"), server.client(prefer_grpc=True)

    def ask(c, method, arguments):
        return getattr(c, method)(name, **(copy.deepcopy(arguments) if c is local else arguments))

    def change(method, collection, *arguments, **options):
        """Changes go by REST and by gRPC in turn, and both read them."""
        for c in (local, queries.pick(client, rpc)):
            getattr(c, method)(collection, *copy.deepcopy(arguments), **copy.deepcopy(options))

    for collection in (name, queries.other):
        change("create_collection", collection, queries.dense, queries.sparse)
        change("upsert", collection, [queries.point(i) for i in queries.ids])
    for field, schema in queries.indexes.items():
        change("create_payload_index", name, field, schema)

    kinds, filled = set(), 0
    for step in range(QUERIES):
        if step % 20 == 19:
            method, arguments = queries.change()
            change(method, name, **arguments)
        kind, method, arguments = queries.read()
        want = ask(local, method, arguments)
        ranked = method == "query_points" and kind != "mmr" or kind == "scroll in order"
        if ranked:
            whole = points_of(ask(local, method, arguments | {"limit": 1000, "offset": None}))
        for remote in (client, rpc):
            got = ask(remote, method, arguments)
            if ranked:
                found = ranking_difference(points_of(got), points_of(want), whole, remote is rpc)
            else:
                found = difference(got, want, remote is rpc)
            assert not found, f"{found}\nat step {step}, by {'gRPC' if remote is rpc else 'REST'}: {method} {arguments}"
        kinds.add(kind)
        filled += bool(want[0] if method == "scroll" else next(iter(dict(want).values())))
    assert len(kinds) == 18 and filled > QUERIES * 3 // 4, kinds
    rpc.delete_collection(queries.other)
    rpc.close()
