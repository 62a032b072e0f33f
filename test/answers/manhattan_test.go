package answers_test

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/segivf/segivf"
)

func TestManhattanKeepsItsRecall(t *testing.T) {
	for name, spikes := range map[string]int{"even": 0, "spiky": 2} {
		t.Run(name, func(t *testing.T) {
			data := newCloud(t, 94, 32, 150, 0.3)
			// Rows that differ much in a few coordinates rank quite otherwise under L2.
			draw := func(n int) [][]float32 {
				vectors := data.draw(n)
				for _, v := range vectors {
					for range data.IntN(spikes + 1) {
						v[data.IntN(len(v))] += float32(3 * data.NormFloat64())
					}
				}
				return vectors
			}
			c := newCorpus(t, segivf.Options{Dim: 32, Metric: segivf.L1})
			c.add(draw(20_000))
			c.compact()
			c.add(draw(100))
			c.refresh()
			e := c.exam(draw(24))
			var explained segivf.Explanation
			e.wantRecall(segivf.Query{K: 10, Explain: &explained}, 0.95)
			if explained.Records > 10_000 {
				c.errorf("a search scored %d rows", explained.Records)
			}
			e.wantRecall(segivf.Query{K: 1, Recall: 0.99}, 0.96)
			e.wantRecall(segivf.Query{K: 10, Recall: 1}, 1)

			queries := make([]segivf.Query, len(e.queries))
			for i, v := range e.queries {
				queries[i] = segivf.Query{Vector: v, K: 5, Exact: i >= 15, Threads: 1 + i%2}
			}
			for i, hits := range must(c.SearchBatch(t.Context(), queries)) {
				q := queries[i]
				q.Threads = 0
				if alone := c.search(q); !reflect.DeepEqual(hits, alone) {
					c.errorf("query %d finds %v in a batch, and %v alone", i, hits, alone)
				}
				if want := -e.similarities[i][0]; q.Exact && math.Abs(float64(hits[0].Score)-want) > 1e-4 {
					c.errorf("query %d scores %v, want %v", i, hits[0].Score, want)
				}
				q.Threshold, q.Exact = &hits[2].Score, true
				if q.K = 100; i >= 15 {
					c.wantHits(q, hitIDs(hits[:2]))
				}
			}
		})
	}
}

func TestManhattanNeedsUnrotatedRecords(t *testing.T) {
	_, err := segivf.Open(t.TempDir(), segivf.Options{Dim: 20, Metric: segivf.L1, Precision: segivf.Int8})
	wantInvalid(t, err, "int8", "l1", "float32")
}

func TestManhattanMultivectors(t *testing.T) {
	c := newCorpus(t, withColumns(map[string]segivf.Column{
		"": {Kind: segivf.MultivectorColumn, Dim: 2, Metric: segivf.L1},
	}))
	c.put(segivf.Doc{ID: "a", Multivectors: map[string][][]float32{"": {{0, 0}, {5, 5}}}})
	c.inEveryState(func() {
		if hits := c.search(segivf.Query{Multivector: [][]float32{{1, -1}, {5, 8}}, K: 1}); hits[0].Score != 2+3 {
			c.errorf("found %v", hits)
		}
	})
}

func TestUint8IsExactAndSmall(t *testing.T) {
	const dim, rows = 40, 2100
	for _, metric := range []segivf.Metric{segivf.Cosine, segivf.Dot, segivf.L2, segivf.L1} {
		data := newCloud(t, 95, dim, 10, 0.3)
		vectors := data.draw(rows)
		for _, v := range vectors {
			for i, x := range v {
				v[i] = float32(uint8(min(max(128+60*x, 0), 255)))
			}
		}
		c := newCorpus(t, segivf.Options{Dim: dim, Metric: metric, Precision: segivf.Uint8})
		for _, x := range []float32{-1, 0.5, 256, float32(math.NaN())} {
			bad := segivf.Doc{ID: "bad", Vector: append(make([]float32, dim-1), x)}
			wantInvalid(t, c.Upsert(t.Context(), bad), "position 39", "0 to 255")
		}
		c.add(vectors)
		e := c.exam(stretched(data.draw(5), 60, 128))
		c.inEveryState(func() {
			e.wantRecall(segivf.Query{K: 10, Exact: true}, 1)
			e.wantRecall(segivf.Query{K: 10, Probes: 100}, 0.9)
			if got := must(c.Get(t.Context(), numberedID(7))).Vector; !slices.Equal(got, vectors[7]) {
				c.errorf("%v comes back as %v", vectors[7], got)
			}
		})
		if got := c.Stats().Segments[0].Columns[""].FineBytes; got != rows*48 {
			c.errorf("the records take %d bytes", got)
		}
	}
}
