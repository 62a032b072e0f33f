package service

import (
	"cmp"
	"math"
	"slices"

	"github.com/segivf/segivf"
)

// planner translates the stages of one search into the engine's queries, and spends for them.
type planner struct {
	*Call
	perGroup int      // how many times its limit a stage brings, so that groups can be filled
	named    []string // the collection's own points that examples name
}

// stage translates a stage, whose hits also pass the filter of those around it.
func (p *planner) stage(s *Stage, around segivf.Filter) (q segivf.Query, err error) {
	filter, err := p.compile(s.Filter)
	if err != nil {
		return q, err
	}
	around = both(around, filter)
	from := make([]segivf.Query, len(s.Prefetch))
	for i := range from {
		from[i], err = p.stage(&s.Prefetch[i], around)
		if err != nil {
			return q, err
		}
	}
	limit, err := p.reachable(product(s.Limit, p.perGroup), around)
	if err := cmp.Or(err, s.checkShape()); err != nil {
		return q, err
	}
	q, err = p.ranking(s, from, limit)
	if err != nil {
		return q, err
	}
	q.K, q.From, q.Filter = limit, from, both(filter, q.Filter)
	q.Recall, q.Exact = s.Target.over(p.settings.recall()), s.Exact || p.settings.Unindexed
	q.Corpus, err = p.corpus(s)
	return q, cmp.Or(err, p.spend(searchCost+limit*hitCost))
}

// both is And, but adds no level to a filter that stands alone, since segments remember matches by a filter's form.
func both(a, b segivf.Filter) segivf.Filter {
	switch {
	case a.IsZero():
		return b
	case b.IsZero():
		return a
	}
	return segivf.And(a, b)
}

// product multiplies two positive numbers, up to the largest int.
func product(a, b int) int {
	if a > math.MaxInt/b {
		return math.MaxInt
	}
	return a * b
}

// A limit above manyHits is cut to the number of points, and if it is then above countedHits, to the number of those
// that match. Smaller ones take less memory than is worth the count.
const manyHits, countedHits = 100, 10_000

// reachable cuts a limit to about the number of hits that there can be, and to no less than 1.
func (c *Call) reachable(limit int, filter segivf.Filter) (int, error) {
	if limit <= manyHits {
		return limit, nil
	}
	points, err := c.snapshot.Count(c.ctx, segivf.Filter{})
	if err == nil && min(limit, points) > countedHits && !filter.IsZero() {
		err = c.inTurn(func() (err error) {
			points, err = c.snapshot.Count(c.ctx, filter)
			return err
		})
	}
	return max(min(limit, points), 1), err
}

// ranking returns what a stage's query ranks by. It may set the weights of the prefetches.
func (p *planner) ranking(s *Stage, from []segivf.Query, limit int) (q segivf.Query, err error) {
	switch query := s.Query.(type) {
	case nil:
		q.Order = new(segivf.Order)
	case Order:
		q.Order, err = new(p.engineOrder(query)), p.spendOnWalk(query.Key)
	case Sample:
		q.Random = true
	case Fusion:
		q.Fusion, q.Threshold = segivf.RRF, orEqual(s.Threshold)
		q.RankConstant = *cmp.Or(query.RankConstant, new(DefaultRankConstant))
		if query.DBSF {
			q.Fusion = segivf.DBSF
		}
		// A prefetch with no weight still brings its points, and the engine takes 0 for the default.
		for i, weight := range query.Weights {
			from[i].Weight = min(max(weight, math.SmallestNonzeroFloat32), maxWeight)
		}
	case Formula:
		q.Threshold = orEqual(s.Threshold)
		q.Rescore, err = p.formula(query, s.Prefetch)
	default:
		q, err = p.byVectors(s, limit)
		q.Column, q.Threshold = s.Using, s.Threshold
	}
	return q, err
}

// maxWeight is the largest weight that the engine takes.
const maxWeight = 1e15

// orEqual returns the strict threshold that lets a score equal to t pass, as those of fusions and formulas do.
func orEqual(t *float32) *float32 {
	if t == nil {
		return nil
	}
	return new(math.Nextafter32(*t, float32(math.Inf(-1))))
}

// scores reports whether a stage gives its points scores. Those of the others all have unscored, as in Qdrant.
func (s *Stage) scores() bool {
	switch s.Query.(type) {
	case nil, Order, Sample:
		return false
	}
	return true
}

const unscored = 1

// corpus returns the filter of the points that count in a stage's IDF.
func (p *planner) corpus(s *Stage) (segivf.Filter, error) {
	if s.IDF == nil {
		return segivf.Filter{}, nil
	}
	if column := p.columns[s.Using]; column.IDF || column.Kind == segivf.TextColumn {
		return p.compile(s.IDF.Corpus)
	}
	// Where there are no sparse vectors at all, it is one more parameter that has no effect.
	for _, column := range p.columns {
		if column.Kind == segivf.SparseColumn && s.Query != nil && len(s.Query.examples()) > 0 {
			const format = "Wrong input: params.idf needs a sparse vector with the modifier idf, and %.100q is not one"
			return segivf.Filter{}, Invalid.Errorf(format, s.Using)
		}
	}
	return segivf.Filter{}, nil
}

// byVectors returns the ranking of a query that compares points with examples.
func (p *planner) byVectors(s *Stage, limit int) (q segivf.Query, err error) {
	recommend, recommends := s.Query.(Recommend)
	averages := recommends && cmp.Or(recommend.Strategy, averageVector) == averageVector
	var vectors []Vector
	for _, e := range s.Query.examples() {
		v, err := p.vectorOf(e, s)
		if err != nil {
			return q, err
		}
		if v.Dense != nil && len(v.Dense) == 0 {
			return q, Invalid.Errorf("Wrong input: Vector dimension error: an example has no dimensions")
		}
		given := v.Dense
		if averages {
			given = slices.Clone(given)
		}
		v, err = p.conformQuery(s.Using, v)
		if err != nil {
			return q, err
		}
		if v.Dense != nil && averages && p.columns[s.Using].Metric == segivf.Cosine {
			v.Dense = given // a longer example weighs more in an average
		}
		vectors = append(vectors, v)
	}
	if nearest, ok := s.Query.(Nearest); ok {
		if err := p.hasVectors(s.Using); err != nil && nearest.MMR != nil {
			return q, err
		}
		return p.nearest(vectors[0], s.Using, nearest.MMR, limit)
	}
	q.Examples, err = examplesOf(s.Query, vectors)
	cost := comparedCost
	if averages {
		cost = averagedCost
	}
	return q, cmp.Or(err, p.hasVectors(s.Using), p.spend(len(vectors)*(cost+numberCost*p.columns[s.Using].Dim)))
}

// These are about the memory of one more example, besides its numbers: if it goes into an average, and if it brings
// candidates and is compared with them all.
const averagedCost, comparedCost = 4 << 10, 16 << 10

// nearest returns the engine's query for a vector that conforms to its column.
func (c *Call) nearest(v Vector, column string, mmr *MMR, limit int) (segivf.Query, error) {
	q := v.query(column)
	isZero := func(v []float32) bool {
		return v != nil && !slices.ContainsFunc(v, func(x float32) bool { return x != 0 })
	}
	switch {
	case v.Document != nil && v.Document.Text == "", v.Sparse != nil && len(v.Sparse.Indices) == 0:
		return segivf.Query{Text: q.Text, Sparse: q.Sparse, Filter: segivf.Or()}, nil
	case mmr != nil:
		candidates, err := c.reachable(*cmp.Or(mmr.Candidates, new(min(limit, MaxCandidates))), segivf.Filter{})
		q.MMR = &segivf.MMR{Diversity: mmr.Diversity, Candidates: max(candidates, 1)}
		if candidates == 0 {
			q.Filter = segivf.Or()
		}
		return q, cmp.Or(err, c.spend(candidates*hitCost))
	case c.columns[column].Metric == segivf.Cosine && (isZero(v.Dense) || slices.ContainsFunc(v.Multi, isZero)):
		// The engine refuses a zero vector as a query under cosine. As an example it scores 0, as it does in Qdrant.
		q = segivf.Query{Column: column, Examples: &segivf.Examples{Positive: []segivf.Example{v.example()}}}
	}
	return q, nil
}

// vectorOf returns an example's vector, which is a point's if it names one.
func (p *planner) vectorOf(e Example, s *Stage) (Vector, error) {
	if e.ID == "" {
		return e.Vector, nil
	}
	source, name := p.Call, s.Using
	if from := s.LookupFrom; from != nil {
		source, name = p.lookup(from.Collection), *cmp.Or(from.Vector, &name)
	}
	if source == p.Call {
		p.named = append(p.named, string(e.ID))
	}
	v, err := source.storedVector(e.ID, name)
	if err != nil && source != p.Call {
		err = source.Describe(err)
	}
	return v, cmp.Or(err, p.spend(v.cost()))
}

// storedVector returns one vector of a point, as a client would have stored it.
func (c *Call) storedVector(id ID, name string) (Vector, error) {
	point, err := c.get(id, View{Vectors: VectorView{On: true}})
	if err := cmp.Or(err, c.hasVectors(name)); err != nil {
		return Vector{}, err
	}
	v, ok := point.Vectors[name]
	if !ok {
		return v, NotFound.Errorf("Not found: point %s has no vector named %.100q", id, name)
	}
	if v.Dense != nil { // a program may have given a vector under cosine any length
		err = conformDense(c.columns[name], v.Dense)
	}
	return v, err
}

// cost is about the memory of keeping a vector.
func (v Vector) cost() int {
	const besideNumbers = 256
	numbers := len(v.Dense)
	for _, part := range v.Multi {
		numbers += len(part)
	}
	if v.Sparse != nil {
		numbers = 2 * len(v.Sparse.Indices)
	}
	return besideNumbers + numberCost*numbers + valueCost*len(v.Multi)
}
