package answers_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/reader"
)

// keepToCells is a Margin that skips no cell. Like any Margin, it keeps the planner from turning exact.
const keepToCells = 1e-9

// explained returns the hits of a search and its explanation.
func (c *corpus) explained(q segivf.Query) ([]segivf.Hit, segivf.Explanation) {
	c.t.Helper()
	q.Explain = new(segivf.Explanation)
	return c.search(q), *q.Explain
}

// plans counts the plans that q gets with each vector.
func (c *corpus) plans(q segivf.Query, vectors [][]float32) map[string]int {
	c.t.Helper()
	counts := map[string]int{}
	for _, q.Vector = range vectors {
		_, e := c.explained(q)
		counts[e.Plan]++
	}
	return counts
}

// among returns a cloud with only some of the centres, or with none. It shares the random numbers.
func (c *cloud) among(from, to int, noise float64) *cloud {
	return &cloud{c.Rand, c.dim, c.centres[from:to], noise}
}

// moved adds an offset to the vectors.
func moved(vectors [][]float32, offset []float32) [][]float32 {
	for _, v := range vectors {
		for i := range v {
			v[i] += offset[i]
		}
	}
	return vectors
}

const (
	hardRows    = 20_000
	hardQueries = 300
	hardTopics  = 100 // row n belongs to topic n modulo this
)

// examFrom asks for up to 100 hits among the rows from a number on, once merges have ended. It takes the
// nearest rows from exact searches, which other tests compare with a scan in float64.
func (c *corpus) examFrom(first int, queries [][]float32) *exam {
	c.refresh()
	c.ok(hidden.Of(c.Index).AwaitIdle(c.t.Context()))
	e := &exam{corpus: c, metric: c.Columns()[""].Metric, queries: queries}
	e.keep = func(d segivf.Doc) bool { return numberOf(d) >= first }
	if first > 0 {
		e.base.Filter = segivf.Gte("n", first)
	}
	for _, v := range queries {
		var similarities []float64
		for _, h := range c.search(segivf.Query{Vector: v, K: 100, Filter: e.base.Filter, Exact: true}) {
			similarities = append(similarities, similarityOf(e.metric, trueScore(e.metric, v, c.docs[h.ID].Vector)))
		}
		e.similarities = append(e.similarities, similarities)
	}
	return e
}

func deletedTopics(c *corpus, data *cloud) [][]float32 {
	gone := data.among(0, 20, data.noise)
	c.add(gone.draw(hardRows / 5))
	ids := make([]string, c.added)
	for n := range ids {
		ids[n] = numberedID(n)
	}
	c.add(data.among(20, hardTopics, data.noise).draw(hardRows * 4 / 5))
	c.refresh()
	c.remove(ids...)
	return gone.draw(hardQueries)
}

// hardCases are those in which the queries don't resemble the rows that the cells were made for.
var hardCases = []struct {
	name  string
	build func(c *corpus, data *cloud) *exam
}{
	{"a filter away from the queries", func(c *corpus, data *cloud) *exam {
		near, far := data.among(0, 50, data.noise), data.among(50, hardTopics, data.noise)
		c.add(slices.Concat(near.draw(hardRows/2), far.draw(hardRows)))
		return c.examFrom(hardRows/2, near.draw(hardQueries))
	}},
	{"deleted topics", func(c *corpus, data *cloud) *exam { return c.examFrom(0, deletedTopics(c, data)) }},
	{"deleted topics, merged away", func(c *corpus, data *cloud) *exam {
		queries := deletedTopics(c, data)
		c.compact()
		return c.examFrom(0, queries)
	}},
	{"a second, diffuse population", func(c *corpus, data *cloud) *exam {
		diffuse := data.among(0, 0, 1)
		c.add(data.draw(hardRows * 3 / 4))
		c.refresh()
		c.add(diffuse.draw(hardRows / 4))
		return c.examFrom(0, diffuse.draw(hardQueries))
	}},
	{"a small tenant", func(c *corpus, data *cloud) *exam {
		diffuse := data.among(0, 0, 1)
		c.add(slices.Concat(data.draw(2*hardRows), diffuse.draw(hardRows/2)))
		return c.examFrom(2*hardRows, diffuse.draw(hardQueries))
	}},
	{"another tower", func(c *corpus, data *cloud) *exam {
		c.add(moved(data.draw(hardRows), data.near(nil, 1.2)))
		return c.examFrom(0, moved(data.among(0, hardTopics, 1.6).draw(hardQueries), data.near(nil, 2)))
	}},
	{"strangers to tight groups", func(c *corpus, data *cloud) *exam {
		diffuse := data.among(0, 0, 1)
		data.centres, data.noise = diffuse.draw(hardRows/50), 0.3
		c.add(data.draw(hardRows))
		return c.examFrom(0, diffuse.draw(hardQueries))
	}},
	{"another model", func(c *corpus, data *cloud) *exam {
		c.add(moved(data.draw(hardRows), data.near(nil, 3)))
		c.refresh()
		data.centres, c.added = moved(data.among(0, 0, 1).draw(hardTopics), data.near(nil, 3)), 0
		c.add(data.draw(hardRows))
		c.compact()
		return c.examFrom(0, data.draw(hardQueries))
	}},
	{"placeholders first", func(c *corpus, data *cloud) *exam {
		c.add(data.among(0, 0, 1).draw(2100))
		c.refresh()
		moved(data.centres, data.near(nil, 3))
		c.add(data.draw(hardRows))
		return c.examFrom(0, data.draw(hardQueries))
	}},
	{"ten batches", func(c *corpus, data *cloud) *exam {
		c.addSegments(data, slices.Repeat([]int{hardRows / 10}, 10)...)
		return c.examFrom(0, data.draw(hardQueries))
	}},
}

func TestRecallHoldsForQueriesUnlikeTheRows(t *testing.T) {
	skipIfShort(t)
	const dim = 32
	for i, test := range hardCases {
		metric := everyMetric[i%len(everyMetric)]
		t.Run(fmt.Sprint(test.name, "/", metric), func(t *testing.T) {
			c := newCorpus(t, segivf.Options{Dim: dim, Metric: metric, Precision: segivf.Float32})
			e := test.build(c, newCloud(t, uint64(60+i), dim, hardTopics, 0.7))
			q := segivf.Query{K: 10, Filter: e.base.Filter}
			if plans := c.plans(q, e.queries[:20]); plans[reader.PlanCells] < 12 {
				t.Errorf("the plans are %v, so the case hardly tests the stop rule", plans)
			}
			if got := e.recall(segivf.Query{K: 10, Probes: 2}); got > 0.85 {
				t.Errorf("two cells give a recall of %.3f, so the case is too easy", got)
			}
			for k, count := range map[int]int{1: hardQueries, 10: 100, 100: 30} {
				some := *e
				some.similarities = e.similarities[:count]
				for _, target := range []float64{0.9, 0.95, 0.99} {
					least := target - 0.02
					if k == 1 { // the standard error of so few hits
						least -= math.Sqrt(target * (1 - target) / hardQueries)
					}
					some.wantRecall(segivf.Query{K: k, Recall: target}, least)
				}
			}
		})
	}
}
