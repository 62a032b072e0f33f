"""Seeded random calls of the Python client: writes, filters, views and plain searches."""

import datetime
import random
import uuid

from qdrant_client import models as m

WORDS = ["", "red", "Red fox", "the quick, RED fox", "fox-red", "1", "né"]
DATES = [
    "2024-03-01 12:00:00 UTC",
    "2024-03-01 12:00:00 -0100",
    "2024-03-01",
    "2024-03-01T12:00:00Z",
    "2024-03-01 13:00:00+0100",
    "2024-03-02T08:30",
    "2025-01-01 00:00:00.5",
]
NUMBERS = [0, 1, 2, -3, 1.0, 2.5, 2**40]
NAMES = ["a", "b", "x.y"]
KEYS = ["a", "b", "a", "b", '"x.y"', "a.b", "a[]", "a[].b", "a[0]", "b[1].a", "a[][]", 'b."x.y"', "o[].a", "g", "none"]


class Requests:
    """Makes random calls, as a method's name and its arguments."""

    def __init__(self, seed, grpc):
        self.grpc = grpc
        self.rng = rng = random.Random(seed)
        self.ids = [*range(40), 100, 2**63, *(str(uuid.UUID(int=rng.getrandbits(bits))) for bits in [8, 128] * 6)]
        distances = [m.Distance.COSINE, m.Distance.DOT, m.Distance.EUCLID]
        names = [""] if seed % 2 else ["text", "image"]
        self.columns = {
            name: m.VectorParams(size=rng.choice([3, 20]), distance=distances[(seed + i) % 3]) for i, name in enumerate(names)
        }

    def pick(self, *choices):
        return self.rng.choice(choices)

    def maybe(self, make, chance=0.5):
        return make() if self.rng.random() < chance else None

    def some(self, items, least=0, most=3):
        return self.rng.sample(items, self.rng.randint(least, min(most, len(items))))

    def value(self, depth):
        kind = self.rng.randrange(8 if depth else 5)
        if kind < 5:
            return self.rng.choice([WORDS, DATES, NUMBERS, NUMBERS, [None, True, False]][kind])
        if kind < 7:
            return [self.value(depth - 1) for _ in range(self.rng.randrange(4))]
        return self.object(depth - 1)

    def object(self, depth):
        return {name: self.value(depth) for name in self.some(NAMES, least=1)}

    def payload(self):
        group = self.pick(1, 2, 3, "1", "k", [1, "k"], [2, 2], [], None, 1.0, True, [3, 2.5], [3, None])
        return self.object(2) | {"g": group, "o": [self.object(1) for _ in range(self.rng.randrange(3))]}

    def vector(self, name):
        return [self.rng.gauss(0, 1) for _ in range(self.columns[name].size)]

    def vectors(self):
        if "" in self.columns:
            return self.pick(self.vector(""), {"": self.vector("")})
        return {name: self.vector(name) for name in self.some(list(self.columns), least=1)}

    def bounds(self, values):
        return {bound: self.rng.choice(values) for bound in self.some(["gt", "gte", "lt", "lte"], 1, 2)}

    def match(self):
        """Qdrant 1.19's protos have no substring."""
        listed = self.some(self.pick(WORDS, [0, 1, 2, -3]))
        text = self.pick("red", "RED fox", "fox red", "re", "", "né")
        return self.pick(
            m.MatchValue(value=self.pick(0, 1, 2, 2**40)),
            m.MatchValue(value=self.pick(*WORDS, True, False)),
            m.MatchAny(any=listed),
            m.MatchExcept(**{"except": listed}),
            self.pick(m.MatchText(text=text), m.MatchTextAny(text_any=text), m.MatchPhrase(phrase=text)),
            m.MatchPrefix(prefix=text) if self.grpc or self.pick(True, False) else m.MatchSubstring(substring=text),
        )

    def condition(self, depth, nested):
        key = self.rng.choice(KEYS)
        noon = datetime.datetime.fromisoformat("2024-03-01T12:00:00")
        times = [noon, noon.replace(tzinfo=datetime.UTC), noon.date(), noon + datetime.timedelta(days=9)]
        makers = [lambda: m.FieldCondition(key=key, match=self.match())] * 5 + [
            lambda: m.FieldCondition(key=key, range=m.Range(**self.bounds(NUMBERS))),
            lambda: m.FieldCondition(key=key, range=m.DatetimeRange(**self.bounds(times))),
            lambda: m.FieldCondition(key=key, values_count=m.ValuesCount(**self.bounds(range(4)))),
            lambda: m.FieldCondition(key=key, **{self.pick("is_empty", "is_null"): self.pick(True, False)}),
            lambda: m.IsEmptyCondition(is_empty=m.PayloadField(key=key)),
            lambda: m.IsNullCondition(is_null=m.PayloadField(key=key)),
        ]
        if not nested:
            makers += [
                lambda: m.HasIdCondition(has_id=self.some(self.ids, most=30)),
                lambda: m.HasVectorCondition(has_vector=self.pick(*self.columns, "none")),
            ]
        if depth:
            makers += [
                lambda: self.filter(depth - 1, nested),
                lambda: m.NestedCondition(
                    nested=m.Nested(key=self.pick("o", "o[]", "a", "a.b"), filter=self.filter(depth - 1, True))
                ),
            ] * 2
        return self.rng.choice(makers)()

    def filter(self, depth=2, nested=False):
        clauses = {}
        for clause in self.some(["must", "should", "must_not", "min_should"], 1, self.pick(1, 1, 2)):
            conditions = [self.condition(depth, nested) for _ in range(self.pick(0, 1, 1, 1, 2, 3))]
            if clause == "min_should":
                clauses[clause] = m.MinShould(conditions=conditions, min_count=self.pick(1, 2))
            else:
                clauses[clause] = self.pick(conditions, *conditions[:1])
        return m.Filter(**clauses)

    def selector(self, live):
        if live and self.rng.random() < 0.5:
            return {"points": self.some(live, least=1)}
        return {"filter": m.Filter(must=[self.filter(), m.HasIdCondition(has_id=self.some(self.ids, 5, 15))])}

    def operation(self, live):
        """Only stored ids are edited: for a missing one Qdrant edits the others, and segivf edits none."""
        ids, chosen = self.some(self.ids, 1, 12), self.selector(live)
        selector = m.PointIdsList(**chosen) if "points" in chosen else m.FilterSelector(**chosen)
        only = {"update_filter": self.maybe(self.filter, 0.2)}
        mode = only | {"update_mode": self.maybe(lambda: self.pick(*m.UpdateMode), 0.3)}
        points = [m.PointStruct(id=i, vector=self.vectors(), payload=self.maybe(self.payload, 0.9)) for i in ids]
        columns = {name: [self.vector(name) for _ in ids] for name in self.columns}
        batch = m.Batch(ids=ids, vectors=columns.get("", columns), payloads=[self.payload() for _ in ids])
        key = self.maybe(lambda: self.rng.choice(KEYS))
        choices = [m.UpsertOperation(upsert=m.PointsList(points=points, **mode))] * 2 + [
            m.UpsertOperation(upsert=m.PointsBatch(batch=batch, **mode)),
            m.DeleteOperation(delete=selector),
            m.SetPayloadOperation(set_payload=m.SetPayload(payload=self.object(1), key=key, **chosen)),
            m.OverwritePayloadOperation(overwrite_payload=m.SetPayload(payload=self.payload(), **chosen)),
            m.DeletePayloadOperation(delete_payload=m.DeletePayload(keys=self.some(KEYS, 1), **chosen)),
            m.ClearPayloadOperation(clear_payload=selector),
            m.DeleteVectorsOperation(delete_vectors=m.DeleteVectors(vector=[self.pick(*self.columns)], **chosen)),
        ]
        if live:
            vectors = [m.PointVectors(id=i, vector=self.vectors()) for i in self.some(live, least=1)]
            choices.append(m.UpdateVectorsOperation(update_vectors=m.UpdateVectors(points=vectors, **only)))
        return self.rng.choice(choices)

    def write(self, live):
        operation = self.operation(live)
        if self.rng.random() < 0.3:
            return "batch_update_points", {"update_operations": [operation, self.operation([])]}
        ((method, request),) = operation
        fields = {name: value for name, value in request if value is not None}
        if method in ("delete", "clear_payload"):
            return method, {"points_selector": request}
        if method == "delete_vectors":
            fields["vectors"] = fields.pop("vector")
        for other in ("filter", "batch"):
            if other in fields:
                fields["points"] = fields.pop(other)
        return method, fields

    def view(self):
        keys = self.some(KEYS)
        selectors = keys, m.PayloadSelectorInclude(include=keys), m.PayloadSelectorExclude(exclude=keys)
        return {
            "with_payload": self.pick(True, False, *selectors),
            "with_vectors": self.pick(True, False, self.some(list(self.columns), least=1)),
        }

    def query(self, mmr=True):
        using = self.pick(*self.columns)
        vector = self.vector(using)
        options = m.Mmr(diversity=self.maybe(self.rng.random), candidates_limit=self.pick(None, 4, 30))
        query = self.pick(
            vector, vector, self.pick(*self.ids), None, m.NearestQuery(nearest=vector, mmr=options if mmr else None)
        )
        return self.view() | {
            "query": query,
            "using": using,
            "query_filter": self.maybe(self.filter),
            "limit": self.pick(1, 3, 10, 100),
            "score_threshold": None if query is None else self.pick(None, None, 0, 0.3, 2, 6),
            "search_params": self.pick(None, m.SearchParams(exact=True), m.SearchParams(hnsw_ef=8)),
        }

    def query_request(self):
        renamed = {"query_filter": "filter", "search_params": "params", "with_vectors": "with_vector"}
        return m.QueryRequest(**{renamed.get(name, name): value for name, value in self.query().items()})

    def read(self):
        page = {"limit": self.pick(1, 7, 100), "offset": self.maybe(lambda: self.pick(*self.ids))}
        group = {"group_by": self.pick("g", "g", "a", "o[].a", '"x.y"'), "group_size": self.pick(1, 3)}
        return self.pick(
            lambda: ("count", {"count_filter": self.filter()}),
            lambda: ("scroll", {"scroll_filter": self.filter(), "limit": 100}),
            lambda: ("scroll", {"scroll_filter": self.maybe(self.filter)} | page | self.view()),
            lambda: ("retrieve", {"ids": self.rng.choices(self.ids, k=6)} | self.view()),
            lambda: ("query_points", self.query() | {"offset": self.pick(None, 0, 2)}),
            lambda: ("query_batch_points", {"requests": [self.query_request() for _ in range(3)]}),
            lambda: ("query_points_groups", self.query(mmr=False) | group),
        )()
