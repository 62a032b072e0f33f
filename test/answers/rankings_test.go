package answers_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/segivf/segivf"
)

func TestRescoreSeesEachCandidateOnce(t *testing.T) {
	data := newCloud(t, 6, 6, 0, 1)
	c := withEveryKind(t, data, segivf.L2)
	from := []segivf.Query{{Vector: data.near(nil, 1), K: 30}, {Sparse: data.sparse(), K: 30}}
	want := map[string]float64{}
	for i, part := range from {
		part.Filter = segivf.Gte("n", 10)
		for _, h := range c.ranked(part) {
			want[h.ID] += float64(i+1) * float64(h.Score)
		}
	}
	for id := range want {
		if c.docs[id].Multivectors != nil {
			want[id] += float64(numberOf(c.docs[id]))
		}
	}
	calls := 0
	rescore := func(candidate segivf.Candidate) (sum float32, err error) {
		calls++
		for i, score := range candidate.Scores {
			if !math.IsNaN(float64(score)) {
				sum += float32(i+1) * score
			}
		}
		has, err := candidate.Matches(segivf.And(segivf.HasVector("m"), segivf.IDs(candidate.ID)))
		if has {
			sum += float32(candidate.Fields["n"].(int64))
		}
		return sum, err
	}
	c.wantScores(segivf.Query{From: from, Rescore: rescore, K: 100, Filter: segivf.Gte("n", 10)}, want, 1e-5)
	if calls != len(want) {
		t.Errorf("%d calls for %d candidates", calls, len(want))
	}
	own := errors.New("the caller's own")
	failing := func(segivf.Candidate) (float32, error) { return 0, own }
	if _, err := c.Search(t.Context(), segivf.Query{From: from, Rescore: failing, K: 1}); !errors.Is(err, own) {
		t.Error(err)
	}
}

func TestRescoringUnpacksRecordsInLittleMemory(t *testing.T) {
	const rows = 600
	for _, precision := range everyPrecision {
		data := newCloud(t, 9, 64, 0, 1)
		c := newCorpus(t, segivf.Options{Dim: data.dim, Precision: precision})
		for range 2 {
			c.addWith(data.draw(rows/2), func(int) map[string]any { return nil })
			c.refresh()
		}
		q := segivf.Query{Vector: data.near(nil, 1), K: rows, Exact: true}
		want := hitIDs(c.ranked(q))
		q.From = []segivf.Query{{Order: &segivf.Order{}, K: rows}}
		c.wantRanked(q, want)
		if n := testing.AllocsPerRun(1, func() { c.ranked(q) }); n >= rows {
			t.Errorf("%v: %v allocations", precision, n)
		}
	}
}

func TestACandidateIsTestedAlone(t *testing.T) {
	c := withEveryKind(t, newCloud(t, 6, 6, 0, 1), segivf.L2)
	var tested []string
	counted := segivf.And(segivf.HasVector("m"), segivf.MatchID("counted", func(id string) bool {
		tested = append(tested, id)
		return true
	}))
	rescore := func(candidate segivf.Candidate) (float32, error) {
		_, err := candidate.Matches(counted)
		return 0, err
	}
	c.ranked(segivf.Query{From: []segivf.Query{{Order: &segivf.Order{}, K: 3}}, Rescore: rescore, K: 1})
	if !slices.Equal(tested, []string{"000000", "000001"}) { // the third has no such vector
		t.Error(tested)
	}
}

func TestRandomHitsAreUniform(t *testing.T) {
	c := withEveryKind(t, newCloud(t, 7, 6, 0, 1), segivf.L2)
	for _, least := range []int{0, 40} {
		const draws, k = 3000, 10
		var filter segivf.Filter
		if least > 0 {
			filter = segivf.Gte("n", least)
		}
		seen, first := map[string]float64{}, map[string]bool{}
		for range draws {
			hits := must(c.Search(t.Context(), segivf.Query{Random: true, K: k, Filter: filter}))
			first[hits[0].ID] = true
			for _, h := range hits {
				seen[h.ID]++
			}
		}
		matches := must(c.Count(t.Context(), filter))
		mean := float64(draws*k) / float64(matches)
		for id, n := range seen {
			// By chance a count lies eight deviations out in fewer than one run in a billion.
			if d, live := c.docs[id]; !live || numberOf(d) < least || math.Abs(n-mean) > 8*math.Sqrt(mean) {
				t.Errorf("%s came %v times, and the mean is %v", id, n, mean)
			}
		}
		if len(seen) != matches || len(first) < matches/2 {
			t.Errorf("of %d matches, %d came, and %d came first", matches, len(seen), len(first))
		}
	}
}

func TestAnOrderListsOnlyTheCandidates(t *testing.T) {
	c := newCorpus(t, segivf.Options{Dim: 1, Metric: segivf.Dot})
	c.addWith([][]float32{{1}, {2}, {3}, {4}, {5}}, func(n int) map[string]any {
		return map[string]any{"at": []any{1<<40 + n, 1<<40 + 9 - n}, "odd": n % 2}
	})
	c.refresh()
	q := segivf.Query{Order: &segivf.Order{Path: "at", Descending: true}, K: 9, Offset: 1}
	if hits := c.ranked(q); hitIDs(hits) != "000001 000002 000003 000004" || hits[0].OrderValue != int64(1<<40+8) {
		t.Error(hits)
	}
	q.Offset, q.From = 0, []segivf.Query{{Vector: []float32{1}, K: 2}}
	if hits := c.ranked(q); hitIDs(hits) != "000003 000004" || hits[1].OrderValue != int64(1<<40+5) {
		t.Error(hits)
	}
	q = segivf.Query{Order: &segivf.Order{Path: "at", Descending: true, From: 1<<40 + 3}, K: 2}
	groups := must(c.SearchGroups(t.Context(), q, "odd", 2))
	if len(groups) != 2 || hitIDs(groups[0].Hits) != "000003 000001" || hitIDs(groups[1].Hits) != "000002 000000" {
		t.Error(groups)
	}
}

func TestACorpusSetsTheStatisticsAndNotTheHits(t *testing.T) {
	c := newCorpus(t, withColumns(map[string]segivf.Column{"s": {Kind: segivf.SparseColumn, IDF: true}}))
	for n, indices := range [][]uint32{{0, 1}, {0}, {0}, {0, 2}, {1}} {
		v := segivf.SparseVector{Indices: indices, Values: slices.Repeat([]float32{1}, len(indices))}
		c.put(segivf.Doc{
			ID: numberedID(n), Sparse: map[string]segivf.SparseVector{"s": v}, Fields: map[string]any{"n": n},
		})
		c.refresh()
	}
	c.remove("000002")
	c.refresh()
	all := segivf.SparseVector{Indices: []uint32{0, 1, 2}, Values: []float32{1, 1, 1}}
	want := map[string]float64{
		"000000": idf(2, 2) + idf(2, 1), "000001": idf(2, 2), "000003": idf(2, 2) + idf(2, 0), "000004": idf(2, 1),
	}
	c.wantScores(segivf.Query{Sparse: all, K: 9, Corpus: segivf.Lt("n", 3)}, want, 1e-6)
	half := segivf.Example{Sparse: all, Weight: 0.5}
	sum := segivf.Examples{Strategy: segivf.SumScores, Positive: []segivf.Example{half, half}}
	c.wantScores(segivf.Query{Examples: &sum, K: 9, Corpus: segivf.Lt("n", 3)}, want, 1e-6)
}

func TestQueriesThatMakeNoSenseAreRefused(t *testing.T) {
	data := newCloud(t, 8, 6, 0, 1)
	c := withEveryKind(t, data, segivf.Cosine)
	v := data.near(nil, 1)
	one, from := []segivf.Example{{Vector: v}}, []segivf.Query{{Vector: v}}
	like := func(e segivf.Examples) segivf.Query { return segivf.Query{Examples: &e} }
	infinite := func(segivf.Candidate) (float32, error) { return float32(math.Inf(1)), nil }
	for cause, q := range map[string]segivf.Query{
		"needs a positive":    like(segivf.Examples{Negative: one}),
		"no example":          like(segivf.Examples{Strategy: segivf.BestScore}),
		"as many":             like(segivf.Examples{Strategy: segivf.Pairs, Positive: one}),
		"only Pairs":          like(segivf.Examples{Positive: one, Target: &one[0]}),
		"Strategy (9)":        like(segivf.Examples{Positive: one, Strategy: 9}),
		"the limit is 1024":   like(segivf.Examples{Positive: slices.Repeat(one, 1025)}),
		"example 1":           like(segivf.Examples{Positive: one, Negative: []segivf.Example{{Vector: v[1:]}}}),
		"of its own kind":     like(segivf.Examples{Positive: []segivf.Example{{Sparse: data.sparse()}}}),
		"Weight is -1":        like(segivf.Examples{Positive: []segivf.Example{{Vector: v, Weight: -1}}}),
		"Vector or Examples":  {Vector: v, Examples: &segivf.Examples{Positive: one}},
		"MMR needs a query":   {From: from, MMR: &segivf.MMR{}},
		"Diversity (2)":       {Vector: v, MMR: &segivf.MMR{Diversity: 2}},
		"nothing else":        {Vector: v, Random: true},
		"no Threshold":        {Random: true, Threshold: new(float32(1))},
		"needs a Path":        {Order: &segivf.Order{Descending: true}},
		"needs a From":        {Rescore: infinite},
		"which is not finite": {Rescore: infinite, From: from},
	} {
		q.K = 3
		_, err := c.Search(t.Context(), q)
		wantInvalid(t, err, cause)
	}
	for _, id := range []string{"000003", "000007"} { // one is deleted, and the other has no such vector
		q := segivf.Query{Examples: &segivf.Examples{Positive: []segivf.Example{{ID: id}}}, K: 1}
		if _, err := c.Search(t.Context(), q); !errors.Is(err, segivf.ErrNotFound) {
			t.Error(id, err)
		}
	}
}
