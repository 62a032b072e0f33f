package codec

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/segivf/segivf/internal/simd"
)

// cloud returns a source of vectors that are hard on an error bound: near-duplicates, lengths of very different
// sizes, one large coordinate, or zeros.
func cloud(random *rand.Rand, spec Spec) (centre []float32, next func() []float32) {
	dim, scale := spec.Dim, []float32{1, 1, 1e-16, 1e15}[random.IntN(4)]
	if spec.Precision == Float16 {
		scale = min(max(scale, 0.01), 10)
	}
	noise := []float32{1, 1, 1e-3, 1e-6}[random.IntN(4)]
	uneven, mean := random.IntN(3) == 0, normal(random, make([]float32, dim))
	mean[0] *= float32(1 + 20*random.IntN(2))
	return scaled(mean, min(scale, 0.01)), func() []float32 {
		v := scaled(normal(random, scaled(mean, 1/noise)), noise*scale)
		if uneven {
			v = scaled(v, []float32{0, 1, -1, 0.3, 9}[random.IntN(5)])
		}
		return v
	}
}

func scaled(v []float32, by float32) []float32 {
	v = slices.Clone(v)
	for i := range v {
		v[i] *= by
	}
	return v
}

func TestScorerFindsWhatSimilaritiesDoes(t *testing.T) {
	for seed := range uint64(120) {
		random := rand.New(rand.NewPCG(seed, 1))
		sets := simd.Available()
		restore := simd.Use(sets[random.IntN(len(sets))])
		spec := Spec{
			Dim: 1 + random.IntN(100), Metric: Metric(1 + seed%3), Precision: Precision(1 + seed/3%4), Coarse: RaBitQ,
		}
		centre, next := cloud(random, spec)
		if random.IntN(5) == 0 {
			centre = nil
		}
		if !scorerAgrees(random, must(New(spec, centre)), next) {
			t.Errorf("seed %d, with %v and the %v kernels", seed, spec, simd.Active())
		}
		restore()
	}
}

func scorerAgrees(random *rand.Rand, c *Codec, next func() []float32) bool {
	var (
		scratch Scratch
		records []*byte
		queries []*Query
	)
	for n := 1 + random.IntN(ScorerRecords); len(records) < n; {
		record := make([]byte, c.RecordSize)
		if c.Encode(&scratch, next(), record, make([]byte, c.CodeSize)) == nil {
			records = append(records, &record[0])
		}
	}
	for n := []int{1, 3, fewQueries, 70}[random.IntN(4)]; len(queries) < n; {
		if q := new(Query); q.Prepare(c, next()) == nil {
			queries = append(queries, q)
		}
	}
	var s Scorer
	s.Reset(queries)
	want, got := map[[2]int]float32{}, map[[2]int]float32{}
	similarities := make([]float32, len(records))
	for i, q := range queries {
		q.Similarities(similarities, records)
		s.Floors[i] = similarities[random.IntN(len(records))]
		for r, similarity := range similarities {
			if similarity >= s.Floors[i] {
				want[[2]int{i, r}] = similarity
			}
		}
	}
	s.Score(records, func(query, record int, similarity float32) { got[[2]int{query, record}] = similarity })
	return maps.Equal(got, want)
}

func TestScorerRulesOutMostRecords(t *testing.T) {
	for _, precision := range []Precision{Int8, Float32} {
		for metric := Cosine; metric <= L2; metric++ {
			random, origin := rand.New(rand.NewPCG(1, 1)), make([]float32, 96)
			c := must(New(Spec{Dim: 96, Metric: metric, Precision: precision, Coarse: RaBitQ}, origin))
			var (
				q       Query
				s       Scorer
				records []*byte
			)
			for range ScorerRecords {
				record, _, _ := encode(t, c, normal(random, origin))
				records = append(records, &record[0])
			}
			if err := q.Prepare(c, normal(random, origin)); err != nil {
				t.Fatal(err)
			}
			similarities := make([]float32, len(records))
			q.Similarities(similarities, records)
			s.Reset(slices.Repeat([]*Query{&q}, fewQueries))
			s.Floors[0] = slices.Max(similarities)
			s.Score(records, func(int, int, float32) {})
			passed := 0
			for _, lanes := range s.passed {
				passed += int(lanes & 1)
			}
			if passed < 1 || passed > 8 {
				t.Errorf("%v, %v: the bound let %d of %d records pass", precision, metric, passed, len(records))
			}
		}
	}
}
