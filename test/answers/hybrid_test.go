package answers_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

// mixed is a corpus with a column of each kind, and a way to draw queries for them.
type mixed struct {
	*corpus
	random *rand.Rand
	data   *cloud
}

func newMixed(t *testing.T, metric segivf.Metric) mixed {
	m := mixed{random: rand.New(rand.NewPCG(17, 6)), data: newCloud(t, 18, 8, 5, 0.5)}
	m.corpus = newCorpus(t, withColumns(map[string]segivf.Column{
		"": {Dim: 8, Metric: metric}, "body": neutralColumn, "s": {Kind: segivf.SparseColumn},
		"m": {Kind: segivf.MultivectorColumn, Dim: 8},
	}))
	m.churn(m.random, 300, func(id string) segivf.Doc {
		q := m.draw()
		d := segivf.Doc{
			ID: id, Fields: map[string]any{"body": q.Text, "n": m.random.IntN(40)},
			Sparse:       map[string]segivf.SparseVector{"s": q.Sparse},
			Multivectors: map[string][][]float32{"m": q.Multivector},
		}
		if m.random.IntN(10) > 0 {
			d.Vector = q.Vector
		}
		return d
	})
	return m
}

// draw returns a query with something of each kind.
func (m mixed) draw() segivf.Query {
	return segivf.Query{
		Vector: m.data.draw(5)[m.random.IntN(5)], Text: sentence(m.random, 6),
		Multivector: m.data.draw(1 + m.random.IntN(3)),
		Sparse:      segivf.SparseVector{Indices: []uint32{m.random.Uint32N(9)}, Values: []float32{m.random.Float32()}},
	}
}

// apart returns a query for each kind.
func apart(q segivf.Query, k int) []segivf.Query {
	return []segivf.Query{
		{Vector: q.Vector, K: k}, {Multivector: q.Multivector, K: k}, {Sparse: q.Sparse, K: k}, {Text: q.Text, K: k},
	}
}

func (m mixed) hits(q segivf.Query) []segivf.Hit { return must(m.Search(m.t.Context(), q)) }

// similarities returns the scores of some hits of a part, on which more is better.
func (m mixed) similarities(part segivf.Query, hits []segivf.Hit) (all []float64) {
	for _, h := range hits {
		if part.Vector != nil {
			all = append(all, similarityOf(m.Columns()[""].Metric, float64(h.Score)))
		} else {
			all = append(all, float64(h.Score))
		}
	}
	return all
}

func TestFusionsFollowTheirDefinitions(t *testing.T) {
	definitions := map[segivf.Fusion]func(scores []float64, at int, weight float64) float64{
		segivf.RRF: func(_ []float64, at int, weight float64) float64 {
			return 1 / (float64(at+1)/weight + 2 - 1)
		},
		segivf.WeightedSum: func(scores []float64, at int, weight float64) float64 { return weight * scores[at] },
		segivf.DBSF: func(scores []float64, at int, weight float64) float64 {
			var mean, variance float64
			for _, s := range scores {
				mean += s / float64(len(scores))
			}
			for _, s := range scores {
				variance += (s - mean) * (s - mean) / float64(len(scores)-1)
			}
			if scores[0] == scores[len(scores)-1] {
				return weight / 2
			}
			return weight * (scores[at] - (mean - 3*math.Sqrt(variance))) / (6 * math.Sqrt(variance))
		},
	}
	m := newMixed(t, segivf.L2)
	for fusion, share := range definitions {
		for range 10 {
			q := segivf.Query{From: apart(m.draw(), 20), Fusion: fusion, RankConstant: 2, K: 30}
			q.Filter = segivf.Lt("n", 30)
			q.From[1].K, q.From[3].Filter = 1, segivf.Gt("n", 5)
			scores := map[string]float64{}
			for i, part := range q.From {
				q.From[i].Weight = 0.5 * float32(i+1)
				part.Filter = segivf.And(part.Filter, q.Filter)
				hits := m.hits(part)
				for at, h := range hits {
					scores[h.ID] += share(m.similarities(part, hits), at, float64(q.From[i].Weight))
				}
			}
			m.wantScores(q, scores, 1e-5)
		}
	}
}

func TestRescoring(t *testing.T) {
	perMetric(t, func(t *testing.T, metric segivf.Metric) {
		m := newMixed(t, metric)
		for range 5 {
			drawn := m.draw()
			inner := segivf.Query{From: apart(drawn, 5), Fusion: segivf.RRF, K: 12}
			from := []segivf.Query{inner, {Text: drawn.Text, K: 15, Offset: 3}}
			var candidates []string
			for _, part := range from {
				for _, h := range m.hits(part) {
					candidates = append(candidates, h.ID)
				}
			}
			for _, q := range apart(m.draw(), 10) {
				alone := q
				alone.Filter = segivf.IDs(candidates...)
				want := m.hits(alone)
				if len(want) > 4 && want[3].Score != want[4].Score {
					q.Threshold, want = &want[4].Score, want[:4]
				}
				q.From = from
				if got := m.hits(q); !reflect.DeepEqual(got, want) {
					t.Fatalf("%+v gave %v, want %v", q, got, want)
				}
			}
		}
	})
}

// sumOf adds up shares, and checks that the shares of each add up to its own score.
func sumOf(t *testing.T, shares []segivf.Share) (sum float64) {
	for _, s := range shares {
		if inner := sumOf(t, s.Shares); s.Shares != nil && math.Abs(inner-float64(s.Own)) > 1e-4 {
			t.Errorf("the shares of %+v add up to %v", s, inner)
		}
		sum += float64(s.Score)
	}
	return sum
}

func TestPagesGroupsBatchesAndSharesOfEveryKindOfQuery(t *testing.T) {
	m := newMixed(t, segivf.Cosine)
	drawn := m.draw()
	drawn.Text += " w1"
	queries := apart(drawn, 0)
	for fusion := range segivf.WeightedSum + 1 {
		hybrid := drawn
		hybrid.Fusion = fusion
		queries = append(queries, hybrid)
	}
	queries = append(queries, segivf.Query{Vector: drawn.Vector, From: []segivf.Query{{From: apart(drawn, 0)}}})
	for i := range queries {
		queries[i].K = 7
	}
	for i, first := range must(m.SearchBatch(t.Context(), queries)) {
		q := queries[i]
		if alone := m.hits(q); len(first) != q.K || !reflect.DeepEqual(alone, first) {
			t.Errorf("query %d gives %v in a batch, and %v alone", i, first, alone)
		}

		everything, seen := q, map[string]bool{}
		everything.K = math.MaxInt
		q.Explain = new(segivf.Explanation)
		for ; q.Offset == len(seen); q.Offset += q.K {
			for _, h := range m.hits(q) {
				if sum := sumOf(t, h.Shares); seen[h.ID] || i > 1 && math.Abs(sum-float64(h.Score)) > 1e-4 {
					t.Fatalf("query %d at offset %d repeats %+v, or its shares add up to %v", i, q.Offset, h, sum)
				}
				seen[h.ID] = true
			}
		}
		if all := m.hits(everything); len(seen) != len(all) {
			t.Errorf("the pages of query %d have %d of %d hits", i, len(seen), len(all))
		}

		groups := must(m.SearchGroups(t.Context(), queries[i], "n", 2))
		hasFirst := func(g segivf.Group) bool { return g.Key == int64(m.docs[first[0].ID].Fields["n"].(int)) }
		if len(groups) != q.K || !slices.ContainsFunc(groups[:3], hasFirst) {
			t.Errorf("query %d has the groups %s, and the hits %s", i, describeGroups(groups), hitIDs(first))
		}
		tops := map[float32]bool{}
		for _, g := range groups {
			tops[g.Hits[0].Score] = true
			for _, h := range g.Hits {
				if fmt.Sprint(m.docs[h.ID].Fields["n"]) != fmt.Sprint(g.Key) {
					t.Errorf("query %d has %s in the group %v", i, h.ID, g.Key)
				}
			}
		}
		if len(tops) < 3 {
			t.Errorf("the best scores of the groups of query %d are just %v", i, slices.Collect(maps.Keys(tops)))
		}
	}
}

func TestTheDefaultFusionFollowsItsDefinition(t *testing.T) {
	m := newMixed(t, segivf.L2)
	for i := range 20 {
		drawn := m.draw()
		parts := []segivf.Query{{Vector: drawn.Vector, K: 10}, {Text: fmt.Sprint("w2 w", m.random.IntN(100)), K: 10}}
		q := segivf.Query{Vector: drawn.Vector, Text: parts[1].Text, K: 10}
		if i%2 == 1 {
			parts[0].K = 2
			q = segivf.Query{From: parts, K: 10}
		}
		var candidates []string
		for _, part := range parts {
			candidates = append(candidates, strings.Fields(hitIDs(m.hits(part)))...)
		}
		candidates = slices.Compact(slices.Sorted(slices.Values(candidates)))
		scores := map[string]float64{}
		for _, part := range parts {
			part.K, part.Filter = len(candidates), segivf.IDs(candidates...)
			hits := m.hits(part)
			all := m.similarities(part, hits)
			low, mean := slices.Min(all), 0.0
			if part.Text != "" && len(hits) < len(candidates) {
				low = 0
			}
			for _, score := range append(all, slices.Repeat([]float64{low}, 10)...)[:10] {
				mean += score / 10
			}
			for i, h := range hits {
				scores[h.ID] += (all[i] - low) / (mean - low)
			}
		}
		m.wantScores(q, scores, 1e-4)
	}
}

// The first page's candidates all have the word, so its scale starts above the scores of weaker matches.
func TestAWeakMatchBeatsNoneOnALaterPage(t *testing.T) {
	c := newCorpus(t, segivf.Options{Dim: 2, Columns: map[string]segivf.Column{"body": textColumn}})
	put := func(id, body string, slope float32) {
		c.put(segivf.Doc{ID: id, Vector: []float32{1, slope}, Fields: map[string]any{"body": body}})
	}
	for i := range 10 {
		put(numberedID(i), "plum"+strings.Repeat(" filler", i), float32(i)/10)
	}
	put("none", "pear", 2)
	put("weak", "plum"+strings.Repeat(" filler", 50), 2)
	c.refresh()
	q := segivf.Query{Vector: []float32{1, 0}, Text: "plum", K: 10, Offset: 10, Explain: new(segivf.Explanation)}
	hits := must(c.Search(t.Context(), q))
	if hitIDs(hits) != "weak none" {
		t.Errorf("the second page is %+v", hits)
	}
	for _, h := range hits {
		if sum := sumOf(t, h.Shares); math.Abs(sum-float64(h.Score)) > 1e-4 {
			t.Errorf("the shares of %+v add up to %v", h, sum)
		}
	}
}

func TestIdentifiersWinHybridQueries(t *testing.T) {
	random, data := rand.New(rand.NewPCG(17, 7)), newCloud(t, 21, 8, 0, 1)
	c := newCorpus(t, segivf.Options{Dim: 8, Columns: map[string]segivf.Column{"body": textColumn}})
	padding, question := strings.Repeat(" filler", 200), "why does the payment service keep failing"
	c.addWith(data.draw(300), func(n int) map[string]any {
		ending := []string{" the payment service failed", " on ipv6", ""}[min(n%10, 2)]
		return map[string]any{"body": sentence(random, 8) + ending}
	})
	near := c.docs[numberedID(0)].Vector
	far := stretched([][]float32{slices.Clone(near)}, -1, 0)[0]
	identifiers := strings.Fields("ERR_CONN_RESET v1.2.3 a3f9c2d1 10.0.0.17 INV-2024-00123 48151623 os.path.join")
	for _, id := range append(identifiers, "well-known", "2024") {
		c.put(segivf.Doc{ID: id, Vector: far, Fields: map[string]any{"body": id + padding}})
	}
	c.refresh()
	first := func(text string) string {
		return must(c.Search(t.Context(), segivf.Query{Vector: near, Text: text, K: 10}))[0].ID
	}
	for _, id := range identifiers {
		for _, text := range []string{id, question + " with " + strings.ToLower(id) + "?"} {
			if got := first(text); got != id {
				t.Errorf("%q finds %s first", text, got)
			}
		}
	}
	for _, text := range []string{question + " well-known", question + " in 2024", "the", ""} {
		if got := first(text); got != numberedID(0) {
			t.Errorf("%q finds %s first", text, got)
		}
	}
	common := segivf.Query{Vector: near, Text: "ipv6", K: 10, Explain: new(segivf.Explanation)}
	for _, h := range must(c.Search(t.Context(), common)) {
		if slices.ContainsFunc(h.Shares, func(s segivf.Share) bool { return s.Name == "Identifiers" }) {
			t.Errorf("an identifier that 30 documents have gives %+v", h)
		}
	}
}
