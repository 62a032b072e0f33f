package answers_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/segivf/segivf"
)

// maxSim returns the true similarity of each document that has a multivector.
func (c *corpus) maxSim(metric segivf.Metric, query [][]float32) map[string]float64 {
	scores := map[string]float64{}
	for id, d := range c.docs {
		for i := 0; i < len(query) && len(d.Multivectors[""]) > 0; i++ {
			best := math.Inf(-1)
			for _, v := range d.Multivectors[""] {
				best = max(best, similarityOf(metric, trueScore(metric, query[i], v)))
			}
			if metric == segivf.L2 {
				scores[id] = -math.Hypot(scores[id], best)
			} else {
				scores[id] += best
			}
		}
	}
	return scores
}

// tokens draws up to so many vectors, each from any cluster.
func (c *cloud) tokens(most int) [][]float32 {
	vectors := make([][]float32, 1+c.IntN(most))
	for i := range vectors {
		vectors[i] = c.near(c.centres[c.IntN(len(c.centres))], c.noise)
	}
	return vectors
}

func TestMaxSimScores(t *testing.T) {
	perMetric(t, func(t *testing.T, metric segivf.Metric) {
		scale := map[segivf.Metric]float64{segivf.Cosine: 1, segivf.L2: 5, segivf.Dot: 25}[metric] // of one score
		tolerances := map[segivf.Precision]float64{
			segivf.Float32: 1e-6, segivf.Float16: 1e-3, segivf.Int8: 0.01, segivf.Int6: 0.04,
		}
		for precision, tolerance := range tolerances {
			data := newCloud(t, 19, 20, 30, 0.3)
			c := newCorpus(t, withColumns(map[string]segivf.Column{
				"": {Kind: segivf.MultivectorColumn, Dim: 20, Metric: metric, Precision: precision},
			}))
			c.churn(data.Rand, 60, func(id string) segivf.Doc {
				vectors := append(data.tokens(70), make([]float32, 20))
				return segivf.Doc{ID: id, Multivectors: map[string][][]float32{"": vectors[:data.IntN(len(vectors)+1)]}}
			})
			queries := [][][]float32{data.tokens(1), data.tokens(20), data.draw(70)}
			c.inEveryState(func() {
				for _, query := range queries {
					scores := c.maxSim(metric, query)
					hits := must(c.Search(t.Context(), segivf.Query{Multivector: query, K: math.MaxInt}))
					for i, h := range hits {
						got, want := similarityOf(metric, float64(h.Score)), scores[h.ID]
						if math.Abs(got-want) > tolerance*scale*float64(len(query)) ||
							i > 0 && got > similarityOf(metric, float64(hits[i-1].Score)) {
							c.errorf("%v: %s has %v at rank %d, want %v", precision, h.ID, got, i, want)
						}
					}
					if len(hits) != len(scores) {
						c.errorf("%v: %d hits of %d", precision, len(hits), len(scores))
					}
				}
			})
		}
	})
}

func TestMaxSimThroughTheCells(t *testing.T) {
	perMetricIfLong(t, func(t *testing.T, metric segivf.Metric) {
		data := newCloud(t, 20, 48, 300, 0.5)
		c := newCorpus(t, withColumns(map[string]segivf.Column{
			"": {Kind: segivf.MultivectorColumn, Dim: 48, Metric: metric},
		}))
		c.churn(data.Rand, 2500, func(id string) segivf.Doc {
			vectors := map[string][][]float32{"": data.tokens(10)}
			return segivf.Doc{ID: id, Multivectors: vectors, Fields: map[string]any{"n": data.IntN(100)}}
		})
		check := func(mostRecords float64) {
			for _, f := range []segivf.Filter{{}, segivf.Lt("n", 50), segivf.Eq("n", 0)} {
				var exact, through segivf.Explanation
				found, all, records, every := 0, 0, 0, 0
				for range 30 {
					q := segivf.Query{Multivector: data.tokens(6), K: 10, Filter: f, Explain: &through}
					hits := must(c.Search(t.Context(), q))
					q.Exact, q.Explain = true, &exact
					truth := map[string]float32{}
					for _, h := range must(c.Search(t.Context(), q)) {
						truth[h.ID] = h.Score
					}
					for _, h := range hits {
						if _, live := c.docs[h.ID]; !live || len(hits) != len(truth) {
							t.Fatalf("found %v, want %v", hits, slices.Collect(maps.Keys(truth)))
						}
						if truth[h.ID] == h.Score {
							found++
						}
					}
					all, records, every = all+len(truth), records+through.Records, every+exact.Records
				}
				if float64(found) < 0.93*float64(all) || f.IsZero() && float64(records) > mostRecords*float64(every) {
					c.errorf("found %d of %d, and read %d of %d records", found, all, records, every)
				}
			}
		}
		check(1)
		c.compact()
		check(0.15)
	})
}
