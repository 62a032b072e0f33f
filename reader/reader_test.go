package reader

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/segivf/segivf/centroidgraph"
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func seeded(t *testing.T, seed uint64) *rand.Rand {
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

const dim = 8

func normal(random *rand.Rand) (v []float32) {
	for range dim {
		v = append(v, float32(random.NormFloat64()))
	}
	return v
}

// build returns a segment in memory.
func build(t *testing.T, metric codec.Metric, rows int, draw func() []float32) (segment.Schema, *segment.Segment) {
	spec := codec.Spec{Dim: dim, Metric: metric, Precision: codec.Float32, Coarse: codec.Nitrox2}
	return buildWith(t, spec, nil, rows, draw)
}

// buildWith gives every row the same stored fields.
func buildWith(
	t *testing.T, spec codec.Spec, fields []byte, rows int, draw func() []float32,
) (segment.Schema, *segment.Segment) {
	code := must(codec.New(spec, make([]float32, dim)))
	column := segment.DenseColumn("", code)
	schema := segment.Schema{Index: 1, Columns: []segment.SchemaColumn{column}}
	job := segbuild.Job{Schema: schema, Name: 2, Workers: 1, Memory: 1 << 30}
	var (
		scratch codec.Scratch
		out     bytes.Buffer
	)
	for n := range rows {
		encoded := make([]byte, segbuild.EncodedSize(code))
		if err := segbuild.Encode(code, &scratch, draw(), encoded); err != nil {
			t.Fatal(err)
		}
		values := []segbuild.Value{{Column: column.ID, Codec: code, Bytes: encoded}}
		job.Buffer = append(job.Buffer, &segbuild.Row{ID: fmt.Sprint(n), Fields: fields, Values: values})
	}
	must(segbuild.Build(t.Context(), &out, job))
	s := must(segment.FromBytes(job.Schema, job.Name, out.Bytes()))
	t.Cleanup(s.Release)
	return job.Schema, s
}

func TestChoicesAgreeWithSorting(t *testing.T) {
	random := seeded(t, 1)
	for name, draw := range map[string]func() float32{
		"normal":     func() float32 { return float32(random.NormFloat64()) },
		"tied":       func() float32 { return float32(random.IntN(5) - 2) },
		"any size":   func() float32 { return float32(random.NormFloat64() * math.Pow(10, 80*random.Float64()-44)) },
		"neighbours": func() float32 { return math.Float32frombits(0x3f800000 + random.Uint32N(6)) },
		"extreme": func() float32 {
			return []float32{lowest, -highest, -1e-45, 0, 1e-45, highest, -lowest}[random.IntN(7)]
		},
	} {
		for range 200 {
			scores := make([]float32, 1+random.IntN(100))
			for i := range scores {
				scores[i] = draw()
			}
			n := 1 + random.IntN(len(scores))
			if got, want := nth(scores, n), slices.Sorted(slices.Values(scores))[len(scores)-n]; got != want {
				t.Fatalf("%s: number %d is %v, want %v, in %v", name, n, got, want, scores)
			}
			scores = slices.Repeat(scores, 1+random.IntN(5)) // on both sides of fewScores
			var ranked []float32
			for _, key := range ranking(nil, scores) {
				ranked = append(ranked, scores[uint32(key)])
			}
			if slices.Reverse(ranked); !slices.Equal(ranked, slices.Sorted(slices.Values(scores))) {
				t.Fatalf("%s: ranked %v as %v, worst first", name, scores, ranked)
			}
		}
	}
}

func TestGuessesComeBestFirstAndOnce(t *testing.T) {
	random := seeded(t, 1)
	for _, cells := range []int{1, 3, 49, 700, 5000} {
		for _, sorted := range []bool{false, true} { // which misleads the sample
			var g guesses
			scores := g.reset(cells)[:cells]
			for i := range scores {
				scores[i] = float32(random.IntN(2 * cells))
			}
			if sorted {
				slices.Sort(scores)
			}
			scores = slices.Clone(scores)
			want, taken := slices.Sorted(slices.Values(scores)), map[uint32]bool{}
			for len(want) > 0 {
				n, level := 1+random.IntN(60), want[random.IntN(len(want))]
				if first, _ := slices.BinarySearch(want, level+0.5); g.above(level) != len(want)-first {
					t.Fatalf("%d are above %v, want %d", g.above(level), level, len(want)-first)
				}
				var got []float32
				for _, cell := range g.take(nil, n) {
					if !taken[cell] {
						got, taken[cell] = append(got, scores[cell]), true
					}
				}
				if slices.Sort(got); len(got) < min(n, len(want)) || !slices.Equal(got, want[len(want)-len(got):]) {
					t.Fatalf("of %d cells, the best %d of those left were given as %v", cells, n, got)
				}
				want = want[:len(want)-len(got)]
			}
		}
	}
}

func TestRoutingThroughTheGraph(t *testing.T) {
	metrics := []codec.Metric{codec.L2, codec.Dot}
	if testing.Short() {
		metrics = metrics[:1]
	}
	for _, metric := range metrics {
		t.Run(metric.String(), func(t *testing.T) {
			random := seeded(t, 2)
			draw := func() []float32 { return normal(random) }
			schema, s := build(t, metric, 16_000, draw)
			code := schema.Columns[0].Codec

			// A segment this small has no graph of its own.
			centroids, walks := s.Dense(schema.Columns[0].ID).Coarse().Centroids, 0
			built := must(centroidgraph.Build(t.Context(), code.Width, centroids, 1))
			graph := must(centroidgraph.Open(built, code.Width, centroids))
			open := func() (*centroidgraph.Graph, error) { walks++; return graph, nil }

			r := Reader{State: &segment.State{Schema: schema, Members: []segment.Member{{Segment: s}}}}
			find := func(q Query) (found []Hit) {
				keep := func(_ int, hits []Hit) error { found = slices.Clone(hits); return nil }
				if err := r.Search(t.Context(), []Query{q}, keep); err != nil {
					t.Fatal(err)
				}
				return found
			}
			const queries = 30
			var shared [2]int // with a scan of the centroids, and with a walk
			for range queries {
				v := draw()
				want := find(Query{Vector: v, K: 10, Exact: true})
				for i, graph := range []func() (*centroidgraph.Graph, error){nil, open} {
					s.Dense(schema.Columns[0].ID).Graph = graph
					for _, h := range find(Query{Vector: v, K: 10, Probes: 8}) {
						if slices.Contains(want, h) {
							shared[i]++
						}
					}
				}
				if got := find(Query{Vector: v, K: 10, Recall: 1}); !slices.Equal(got, want) {
					t.Errorf("a search of every cell found %v, want %v", got, want)
				}
			}
			if walks < queries || shared[1] < max(7*queries, shared[0]*97/100) {
				t.Errorf("%d walks found %d of %d neighbours, and scans found %d",
					walks, shared[1], 10*queries, shared[0])
			}
		})
	}
}
