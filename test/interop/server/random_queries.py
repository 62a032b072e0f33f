"""Seeded random calls of every kind of query, on vectors of every kind."""

import datetime

from qdrant_client import models as m
from random_calls import Requests

START = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
# Scores in these columns never tie, so a prefetch from them brings the same points in the same order everywhere.
SIMILARITIES, DISTANCES = ["cos", "dot", "many"], ["l2", "l1"]
UNTIED = SIMILARITIES + DISTANCES


class Queries(Requests):
    def __init__(self, seed, other):
        super().__init__(seed, grpc=True)
        self.other, self.ids = other, self.ids[::2] + list(range(200, 220))
        # These have every vector and are never changed, so any query can name them.
        self.examples, self.changing = self.ids[::3], [i for n, i in enumerate(self.ids) if n % 3]
        many = m.MultiVectorConfig(comparator="max_sim")
        self.dense = {
            "cos": m.VectorParams(size=6, distance="Cosine"),
            "dot": m.VectorParams(size=5, distance="Dot"),
            "l2": m.VectorParams(size=4, distance="Euclid"),
            "l1": m.VectorParams(size=7, distance="Manhattan"),
            "half": m.VectorParams(size=4, distance="Dot", datatype="float16"),
            "bytes": m.VectorParams(size=4, distance="Euclid", datatype="uint8"),
            "many": m.VectorParams(size=3, distance=["Cosine", "Dot"][seed % 2], multivector_config=many),
        }
        self.sparse = {"words": m.SparseVectorParams(), "rare": m.SparseVectorParams(modifier="idf")}
        self.columns = self.dense | self.sparse
        self.indexes = {"price": "float", "n": "integer", "at": "datetime", "place": "geo", "tags": "keyword"}

    def vector(self, name):
        rng = self.rng
        if name in self.sparse:
            indices = sorted(self.some([*range(12), 2**31], 1, 6))
            return m.SparseVector(indices=indices, values=[rng.uniform(0.1, 2) for _ in indices])
        size = self.dense[name].size
        if name == "many":
            return [[rng.gauss(0, 1) for _ in range(size)] for _ in range(rng.randint(1, 3))]
        # Local mode keeps all as float32, so these are values that the narrower types hold exactly.
        number = {"half": lambda: rng.randint(-500, 500) / 64, "bytes": lambda: float(rng.randrange(256))}
        return [number.get(name, lambda: rng.gauss(0, 1))() for _ in range(size)]

    def place(self):
        return {"lat": self.rng.uniform(40, 50), "lon": self.rng.uniform(-5, 5)}

    def moment(self):
        return START + datetime.timedelta(seconds=self.rng.randrange(10**7))

    def point(self, id):
        names = [name for name in self.columns if id in self.examples or self.rng.random() < 0.8]
        payload = {"price": self.rng.uniform(1, 9), "at": self.moment().isoformat(), "place": self.place()}
        payload |= {"tags": self.some(list("abcde")), "owner": self.pick(0, 2, 4, 999), "sold": self.pick(True, False)}
        payload |= self.pick({}, *[{"n": self.rng.randrange(6)}] * 3)
        return m.PointStruct(id=id, vector={name: self.vector(name) for name in names}, payload=payload)

    def change(self):
        ids, name = self.some(self.changing, 1, 5), self.pick(*self.columns)
        chosen = m.Filter(must=m.HasIdCondition(has_id=ids))
        return self.pick(
            ("upsert", {"points": [self.point(i) for i in ids]}),
            ("delete", {"points_selector": ids[:1]}),
            ("delete_vectors", {"vectors": [name], "points": chosen}),
            ("set_payload", {"payload": {"place": self.place()}, "points": chosen}),
        )

    def condition(self, depth=0, nested=False):
        corners = [{"lat": 49.0, "lon": -4.0}, {"lat": 48.0, "lon": 4.5}, {"lat": 40.5, "lon": self.rng.uniform(-5, 5)}]
        hole = [{"lat": 47.0, "lon": -1.0}, {"lat": 47.0, "lon": 1.0}, {"lat": 46.0, "lon": 0.0}]
        polygon = {"exterior": {"points": corners + corners[:1]}, "interiors": self.pick(None, [{"points": hole + hole[:1]}])}
        box = {"top_left": corners[0], "bottom_right": {"lat": self.rng.uniform(40, 45), "lon": self.rng.uniform(0, 5)}}
        return self.pick(
            m.FieldCondition(key="place", geo_radius={"center": self.place(), "radius": self.pick(3e5, 6e5)}),
            m.FieldCondition(key="place", geo_bounding_box=box),
            m.FieldCondition(key="place", geo_polygon=polygon),
            m.FieldCondition(key="price", range=m.Range(gt=self.rng.uniform(1, 5))),
            m.FieldCondition(key="at", range=m.DatetimeRange(lt=self.moment())),
            m.FieldCondition(key="tags", match=m.MatchAny(any=self.some(list("abcde"), 2))),
            m.HasVectorCondition(has_vector=self.pick(*self.columns)),
            m.SliceCondition(slice=m.Slice(total=2, index=self.pick(0, 1))),
        )

    def filter(self):
        return self.maybe(lambda: m.Filter(**{self.pick("must", "must_not"): self.condition()}))

    def example(self, using):
        return self.pick(self.vector(using), self.pick(*self.examples))

    def pairs(self, using):
        """No point is on both sides of a pair."""
        sides = [[self.example(using), self.vector(using)][:: self.pick(1, -1)] for _ in range(self.rng.randint(1, 3))]
        return [m.ContextPair(positive=positive, negative=negative) for positive, negative in sides]

    def recommend(self):
        strategy = self.pick(*m.RecommendStrategy)
        using = self.pick("cos", "dot", "l2", "l1", "words", *([] if strategy == "average_vector" else ["many"]))
        positive = [self.example(using) for _ in range(self.rng.randint(1, 3))]
        negative = [self.vector(using) for _ in range(self.rng.randint(0, 2))]
        return using, m.RecommendQuery(recommend=m.RecommendInput(positive=positive, negative=negative, strategy=strategy))

    def feedback(self, using):
        items = [m.FeedbackItem(example=self.vector(using), score=self.rng.random()) for _ in range(3)]
        strategy = m.NaiveFeedbackStrategy(naive=m.NaiveFeedbackStrategyParams(a=0.5, b=self.pick(1, 2), c=0.75))
        feedback = m.RelevanceFeedbackInput(target=self.example(using), feedback=items, strategy=strategy)
        return m.RelevanceFeedbackQuery(relevance_feedback=feedback)

    def prefetch(self, columns=UNTIED, depth=1):
        using = self.pick(*columns)
        inner = self.maybe(lambda: self.prefetch(depth=0), 0.3) if depth else None
        limit = self.pick(None, 5, 30)
        return m.Prefetch(query=self.vector(using), using=using, limit=limit, filter=self.filter(), prefetch=inner)

    def expression(self, depth):
        if not depth:
            distance = m.GeoDistance(geo_distance=m.GeoDistanceParams(origin=self.place(), to="place"))
            when = {"x": m.DatetimeKeyExpression(datetime_key="at"), "scale": 2e6}
            when["target"] = m.DatetimeExpression(datetime=self.moment().isoformat())
            return self.pick(
                *[0.5, "$score", "$score[1]", "price", "n", self.condition()],
                m.GaussDecayExpression(gauss_decay=m.DecayParamsExpression(x=distance, scale=3e5)),
                m.ExpDecayExpression(exp_decay=m.DecayParamsExpression(**when)),
            )
        x, y = self.expression(depth - 1), self.expression(depth - 1)
        positive = m.SumExpression(sum=[m.AbsExpression(abs=x), 1.0])
        return self.pick(
            m.SumExpression(sum=[x, m.NegExpression(neg=y)]),
            m.MultExpression(mult=[x, y]),
            m.DivExpression(div=m.DivParams(left=y, right=positive)),
            m.DivExpression(div=m.DivParams(left="price", right="n", by_zero_default=2)),
            m.PowExpression(pow=m.PowParams(base=positive, exponent=0.25)),
            m.ExpExpression(exp=m.NegExpression(neg=positive)),
            self.pick(m.SqrtExpression(sqrt=positive), m.LnExpression(ln=positive), m.Log10Expression(log10=positive)),
            m.LinDecayExpression(lin_decay=m.DecayParamsExpression(x=x, target=y, scale=4, midpoint=0.25)),
        )

    def order(self):
        key = self.pick("price", "n", "at")
        start = self.maybe(lambda: {"price": 4.5, "n": 3, "at": self.moment()}[key])
        return self.pick(key, m.OrderBy(key=key, direction=self.pick("asc", "desc"), start_from=start))

    def ranking(self):
        """Returns a kind of query, and the arguments that make one."""
        using, untied, two = self.pick(*self.columns), self.pick(*UNTIED), [self.prefetch(), self.prefetch()]
        single = self.pick("cos", "dot", "l2", "l1")
        recommend_using, recommend = self.recommend()
        discover = m.DiscoverQuery(discover=m.DiscoverInput(target=self.example(untied), context=self.pairs(untied)))
        rrf = m.RrfQuery(rrf=m.Rrf(k=self.pick(None, 60), weights=self.pick(None, [1, 3])))
        formula = m.FormulaQuery(formula=self.expression(self.pick(0, 1, 2)), defaults={"n": 1})
        mmr = m.NearestQuery(nearest=self.vector(single), mmr=m.Mmr(diversity=self.rng.random(), candidates_limit=20))
        lookup = m.LookupLocation(collection=self.other, vector=self.pick(None, using))
        threshold = self.pick(None, None, 0.1, 2.1)
        # Local mode's DBSF takes a greater distance for a better one.
        similar = [self.prefetch(SIMILARITIES), self.prefetch(SIMILARITIES)]
        return self.pick(
            ("nearest", {"query": self.example(using), "using": using, "score_threshold": threshold}),
            ("mmr", {"query": mmr, "using": single}),
            ("lookup_from", {"query": self.pick(*self.examples), "using": using, "lookup_from": lookup}),
            ("recommend", {"query": recommend, "using": recommend_using}),
            ("discover", {"query": discover, "using": untied}),
            ("context", {"query": m.ContextQuery(context=self.pairs(untied)), "using": untied}),
            ("feedback", {"query": self.feedback(single), "using": single}),
            ("rescore", {"query": self.vector(using), "using": using, "prefetch": two}),
            ("rrf", {"query": self.pick(rrf, m.FusionQuery(fusion="rrf")), "prefetch": two}),
            ("dbsf", {"query": m.FusionQuery(fusion="dbsf"), "prefetch": similar, "score_threshold": threshold}),
            ("formula", {"query": formula, "prefetch": two}),
            ("order_by", {"query": m.OrderByQuery(order_by=self.order()), "prefetch": self.pick(None, two)}),
            ("sample", {"query": m.SampleQuery(sample="random"), "offset": 0}),
        )

    def read(self):
        """Returns a kind of read, a method's name and its arguments."""
        limit, using = self.pick(1, 5, 100), self.pick(*UNTIED)
        view = {"with_payload": self.pick(True, False, ["n"]), "with_vectors": self.pick(True, False, ["many", "rare"])}
        if self.rng.random() < 0.75:
            kind, arguments = self.ranking()
            page = {"limit": limit, "offset": self.pick(0, 0, 3), "query_filter": self.filter()}
            return kind, "query_points", view | page | arguments
        lookup = self.pick(None, self.other, m.WithLookup(collection=self.other, with_payload=["n"], with_vectors=["l1"]))
        groups = {"query": self.example(using), "using": using, "group_by": "owner", "limit": limit, "with_lookup": lookup}
        # A sample of every point is the same everywhere.
        matrix = {"sample": 1000, "limit": 2, "using": using, "query_filter": self.filter()}
        return self.pick(
            ("groups", "query_points_groups", view | groups),
            ("scroll in order", "scroll", view | {"order_by": self.order(), "limit": limit, "scroll_filter": self.filter()}),
            ("facet", "facet", {"key": self.pick("tags", "n", "sold"), "limit": limit, "facet_filter": self.filter()}),
            ("pairs", "search_matrix_pairs", matrix),
            ("offsets", "search_matrix_offsets", matrix),
        )
