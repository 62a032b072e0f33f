package answers_test

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/segivf/segivf"
)

// ranked is a search whose scores need not be those of the index's metric.
func (c *corpus) ranked(q segivf.Query) []segivf.Hit { return must(c.Search(c.t.Context(), q)) }

func (c *corpus) wantRanked(q segivf.Query, want string) {
	c.t.Helper()
	if got := hitIDs(c.ranked(q)); got != want || want == "" {
		c.errorf("got %s, want %s", got, want)
	}
}

// similarityFunc gives a document's similarity to an example, by the textbook, if it has a vector of that kind.
type similarityFunc func(segivf.Doc, segivf.Example) (float64, bool)

func denseSimilarity(metric segivf.Metric) similarityFunc {
	return func(d segivf.Doc, e segivf.Example) (float64, bool) {
		if d.Vector == nil {
			return 0, false
		}
		if metric == segivf.L1 {
			sum := 0.0
			for i, x := range d.Vector {
				sum -= math.Abs(float64(x - e.Vector[i]))
			}
			return sum, true
		}
		score := trueScore(metric, e.Vector, d.Vector)
		if metric == segivf.L2 {
			score *= score
		}
		return similarityOf(metric, score), true
	}
}

func sparseSimilarity(d segivf.Doc, e segivf.Example) (sum float64, ok bool) {
	v, ok := d.Sparse["s"]
	for i, index := range v.Indices {
		if at := slices.Index(e.Sparse.Indices, index); at >= 0 {
			sum += float64(v.Values[i]) * float64(e.Sparse.Values[at])
		}
	}
	return sum, ok
}

func multiSimilarity(d segivf.Doc, e segivf.Example) (sum float64, ok bool) {
	for _, token := range e.Multivector {
		best := math.Inf(-1)
		for _, own := range d.Multivectors["m"] {
			best = max(best, trueScore(segivf.Dot, token, own))
		}
		sum += best
	}
	return sum, d.Multivectors["m"] != nil
}

// scoresBy gives each document its score as the documentation of Strategy defines it.
func (c *corpus) scoresBy(e segivf.Examples, similarity similarityFunc) map[string]float64 {
	s := func(x float64) float64 { return (x/(1+math.Abs(x)) + 1) / 2 }
	scores := map[string]float64{}
	for id, d := range c.docs {
		if _, ok := similarity(d, slices.Concat(e.Positive, e.Negative)[0]); !ok {
			continue
		}
		to := func(example segivf.Example) float64 {
			x, _ := similarity(d, example)
			return x
		}
		sum, closest := 0.0, [2]float64{math.Inf(-1), math.Inf(-1)}
		for side, examples := range [2][]segivf.Example{e.Positive, e.Negative} {
			for _, example := range examples {
				sum += float64(1-2*side) * float64(cmp.Or(example.Weight, 1)) * to(example)
				closest[side] = max(closest[side], to(example))
			}
		}
		switch {
		case e.Strategy == segivf.SumScores:
			scores[id] = sum
		case e.Strategy == segivf.BestScore && closest[0] > closest[1]:
			scores[id] = s(closest[0])
		case e.Strategy == segivf.BestScore:
			scores[id] = -s(closest[1])
		case e.Target != nil:
			scores[id] = s(to(*e.Target))
			for i := range e.Positive {
				scores[id] += float64(cmp.Compare(to(e.Positive[i]), to(e.Negative[i])))
			}
		default:
			for i := range e.Positive {
				loss := max(to(e.Negative[i])-to(e.Positive[i]), 0)
				scores[id] -= loss / (1 + loss)
			}
		}
	}
	return scores
}

// everyStrategy returns queries of each shape that takes a way of its own through the index.
func everyStrategy(draw func() segivf.Example) map[string]segivf.Examples {
	some := func(n int) (all []segivf.Example) {
		for range n {
			all = append(all, draw())
		}
		return all
	}
	weighted := some(2)
	weighted[0].Weight = 2.5
	return map[string]segivf.Examples{
		"best":             {Strategy: segivf.BestScore, Positive: some(3), Negative: some(2)},
		"best of negative": {Strategy: segivf.BestScore, Negative: some(2)},
		"sum":              {Strategy: segivf.SumScores, Positive: weighted, Negative: some(1)},
		"balanced sum":     {Strategy: segivf.SumScores, Positive: some(1), Negative: some(1)},
		"negative sum":     {Strategy: segivf.SumScores, Positive: some(1), Negative: some(2)},
		"target":           {Strategy: segivf.Pairs, Positive: some(2), Negative: some(2), Target: new(draw())},
		"context":          {Strategy: segivf.Pairs, Positive: some(3), Negative: some(3)},
	}
}

func (c *cloud) sparse() (v segivf.SparseVector) {
	for _, index := range c.Perm(12)[:1+c.IntN(4)] {
		v.Indices, v.Values = append(v.Indices, uint32(index)), append(v.Values, float32(c.NormFloat64()))
	}
	return v
}

// withEveryKind returns an index of several segments, with deletes, whose documents each lack one kind of vector.
func withEveryKind(t *testing.T, data *cloud, metric segivf.Metric) *corpus {
	c := newCorpus(t, withColumns(map[string]segivf.Column{
		"":  {Dim: data.dim, Metric: metric, Precision: segivf.Float32},
		"s": {Kind: segivf.SparseColumn},
		"m": {Kind: segivf.MultivectorColumn, Dim: data.dim, Metric: segivf.Dot, Precision: segivf.Float32},
	}))
	for n := range 120 {
		d := segivf.Doc{ID: numberedID(n), Fields: map[string]any{"n": n}}
		if n%7 != 0 {
			d.Vector = data.near(nil, 1)
		}
		if n%7 != 1 {
			d.Sparse = map[string]segivf.SparseVector{"s": data.sparse()}
		}
		if n%7 != 2 {
			d.Multivectors = map[string][][]float32{"m": data.draw(1 + n%3)}
		}
		c.put(d)
		if n%50 == 49 {
			c.remove(numberedID(n - 5))
			c.refresh()
		}
	}
	c.remove(numberedID(3))
	c.refresh()
	return c
}

func TestExamplesScoreAsDefined(t *testing.T) {
	for _, metric := range []segivf.Metric{segivf.Cosine, segivf.Dot, segivf.L2, segivf.L1} {
		data := newCloud(t, 1, 6, 0, 1)
		c := withEveryKind(t, data, metric)
		for column, kind := range map[string]struct {
			similarity similarityFunc
			draw       func() segivf.Example
		}{
			"":  {denseSimilarity(metric), func() segivf.Example { return segivf.Example{Vector: data.near(nil, 1)} }},
			"s": {sparseSimilarity, func() segivf.Example { return segivf.Example{Sparse: data.sparse()} }},
			"m": {multiSimilarity, func() segivf.Example { return segivf.Example{Multivector: data.draw(2)} }},
		} {
			data.Rand = newCloud(t, 2, 6, 0, 1).Rand // whatever the order of the kinds
			for name, e := range everyStrategy(kind.draw) {
				c.state = metric.String() + " " + column + " " + name
				scores, q := c.scoresBy(e, kind.similarity), segivf.Query{Column: column, Examples: &e, K: 200}
				c.wantScores(q, scores, 1e-4)
				q.K, q.From = 5, []segivf.Query{{Order: &segivf.Order{}, K: 200}}
				c.wantScores(q, scores, 1e-4)
			}
		}
	}
}

func TestAnAverageIsAPlainSearch(t *testing.T) {
	data := newCloud(t, 3, 6, 0, 1)
	c := withEveryKind(t, data, segivf.L2)
	a, b, x := c.docs["000004"].Vector, c.docs["000005"].Vector, data.near(nil, 1)
	mean := make([]float32, len(a))
	for i := range mean {
		mean[i] = a[i] + b[i] - x[i]
	}
	type some = []segivf.Example
	e := segivf.Examples{Positive: some{{ID: "000004"}, {ID: "000005"}}, Negative: some{{Vector: x}}}
	want := c.ranked(segivf.Query{Vector: mean, K: 200, Filter: segivf.Not(segivf.IDs("000004", "000005"))})
	c.wantRanked(segivf.Query{Examples: &e, K: 200}, hitIDs(want))

	sparse := func(index uint32, value float32) segivf.Example {
		return segivf.Example{Sparse: segivf.SparseVector{Indices: []uint32{index}, Values: []float32{value}}}
	}
	e = segivf.Examples{Positive: some{sparse(1, 2), sparse(2, 4)}, Negative: some{sparse(1, 5)}}
	sum := segivf.SparseVector{Indices: []uint32{1, 2}, Values: []float32{-3, 4}}
	want = c.ranked(segivf.Query{Sparse: sum, K: 200})
	c.wantRanked(segivf.Query{Examples: &e, Column: "s", K: 200}, hitIDs(want))
}

// recallByExamples checks the recall of each strategy in a column, and returns how many queries scored every row.
func (c *corpus) recallByExamples(column string, queries int, draw func() segivf.Example) (scans map[string]int) {
	const k = 5
	found, scans := map[string]float64{}, map[string]int{}
	for range queries {
		for name, e := range everyStrategy(draw) {
			var work segivf.Explanation
			q := segivf.Query{Column: column, Examples: &e, K: k, Filter: segivf.Gte("n", 100), Explain: &work}
			hits := c.ranked(q)
			if work.Records >= len(c.docs)-200 {
				scans[name]++
			}
			q.Exact = true
			least := c.ranked(q)[k-1].Score
			found[name] += float64(len(slices.DeleteFunc(hits, func(h segivf.Hit) bool { return h.Score < least })))
		}
	}
	for name, n := range found {
		if recall := n / float64(k*queries); recall < 0.95 {
			c.errorf("%s in column %q has the recall %v", name, column, recall)
		}
	}
	return scans
}

func TestExamplesUseTheIndexAndKeepTheirRecall(t *testing.T) {
	skipIfShort(t)
	for _, metric := range []segivf.Metric{segivf.Cosine, segivf.L2} {
		const rows, topics, queries = 20_000, 100, 8
		data := newCloud(t, 4, 48, topics, 0.4)
		c := newCorpus(t, segivf.Options{Dim: data.dim, Metric: metric})
		c.add(data.draw(rows))
		c.refresh()
		c.state = metric.String() + ", examples from anywhere"
		c.recallByExamples("", queries, func() segivf.Example {
			return segivf.Example{ID: numberedID(data.IntN(rows))}
		})
		c.state = metric.String() + ", examples of one topic"
		scans := c.recallByExamples("", queries, func() segivf.Example {
			return segivf.Example{ID: numberedID(topics * data.IntN(rows/topics))}
		})
		for name, n := range scans {
			// The best rows of these are the farthest from something, and lie in no one place.
			anywhere := name == "best of negative" || name == "negative sum" && metric == segivf.L2
			if !anywhere && n > queries/2 {
				c.errorf("%s scored every row in %d of %d queries", name, n, queries)
			}
		}
	}
}

func TestSparseAndMultivectorExamplesKeepTheirRecall(t *testing.T) {
	skipIfShort(t)
	data := newCloud(t, 9, 8, 0, 1)
	c := newCorpus(t, withColumns(map[string]segivf.Column{
		"s": {Kind: segivf.SparseColumn}, "m": {Kind: segivf.MultivectorColumn, Dim: data.dim},
	}))
	docs := make([]segivf.Doc, 4000)
	for n := range docs {
		docs[n] = segivf.Doc{
			ID: numberedID(n), Fields: map[string]any{"n": n},
			Sparse:       map[string]segivf.SparseVector{"s": data.sparse()},
			Multivectors: map[string][][]float32{"m": data.draw(2)},
		}
	}
	c.put(docs...)
	c.refresh()
	for _, column := range []string{"s", "m"} {
		c.recallByExamples(column, 5, func() segivf.Example {
			return segivf.Example{ID: numberedID(data.IntN(len(docs)))}
		})
	}
}

func TestMMRTakesHitsAsDefined(t *testing.T) {
	data := newCloud(t, 5, 6, 0, 1)
	c := withEveryKind(t, data, segivf.L2)
	for name, kind := range map[string]struct {
		similarity similarityFunc
		q          segivf.Query
	}{
		"dense":  {denseSimilarity(segivf.L2), segivf.Query{Vector: data.near(nil, 1)}},
		"sparse": {sparseSimilarity, segivf.Query{Sparse: data.sparse()}},
		"multi":  {multiSimilarity, segivf.Query{Multivector: data.draw(2)}},
	} {
		const diversity = 0.75
		q := kind.q
		q.K, c.state = 20, name
		rest := c.ranked(q)
		plain, want := hitIDs(rest[:8]), []segivf.Hit{rest[0]}
		gain := func(h segivf.Hit) float64 {
			asked := segivf.Example{Vector: q.Vector, Sparse: q.Sparse, Multivector: q.Multivector}
			relevance, _ := kind.similarity(c.docs[h.ID], asked)
			closest := math.Inf(-1)
			for _, taken := range want {
				d := c.docs[taken.ID]
				other := segivf.Example{Vector: d.Vector, Sparse: d.Sparse["s"], Multivector: d.Multivectors["m"]}
				x, _ := kind.similarity(c.docs[h.ID], other)
				closest = max(closest, x)
			}
			return (1-diversity)*relevance - diversity*closest
		}
		for len(want) < 8 {
			rest = slices.DeleteFunc(rest, func(h segivf.Hit) bool { return h.ID == want[len(want)-1].ID })
			next := slices.MaxFunc(rest, func(a, b segivf.Hit) int { return cmp.Compare(gain(a), gain(b)) })
			want = append(want, next)
		}
		if hitIDs(want) == plain {
			c.errorf("diversity changes nothing")
		}
		q.K, q.Offset, q.MMR = 5, 3, &segivf.MMR{Diversity: diversity}
		c.wantRanked(q, hitIDs(want[3:]))
	}
}

func TestADocumentsLengthHasNoWeightUnderCosine(t *testing.T) {
	c := newCorpus(t, segivf.Options{Dim: 2, Precision: segivf.Float32})
	c.addWith([][]float32{{100, 0}, {0, 1}, {9, 1}, {1, 1}}, func(int) map[string]any { return nil })
	c.refresh()
	e := segivf.Examples{Positive: []segivf.Example{{ID: "000000"}, {ID: "000001"}}}
	c.wantRanked(segivf.Query{Examples: &e, K: 1}, "000003")
}
