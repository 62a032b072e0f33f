package graph

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
)

const testDim = 32

// around returns vectors that lie about some centres, which are taken in turn.
func around(random *rand.Rand, n int, spread float64, centres ...[]float32) [][]float32 {
	vectors := make([][]float32, n)
	for i := range vectors {
		vectors[i] = slices.Clone(centres[i%len(centres)])
		for j := range vectors[i] {
			vectors[i][j] += float32(spread * random.NormFloat64())
		}
	}
	return vectors
}

func topics(random *rand.Rand, n, dim int) [][]float32 {
	return around(random, n, 1, slices.Repeat([]float32{0.5}, dim))
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("a walk needs thousands of rows")
	}
}

func specOf(metric codec.Metric, dim int) codec.Spec {
	return codec.Spec{Dim: dim, Metric: metric, Precision: codec.Float32, Coarse: codec.Nitrox2}
}

// trial is some searches of the stored graph, whose rows are base.
type trial struct {
	base, queries [][]float32
	k             int
	recall        float64
	dead          func(row int) bool
}

// check holds the searches to their recall, against the scores of all live rows. It returns how many ended as walks.
func (f *fixture) check(tr trial) (walks int) {
	f.Helper()
	r := Request{Query: new(codec.Query), K: tr.k, Recall: tr.recall, Floor: float32(math.Inf(-1)),
		Dead: make(bitset.Set, bitset.Words(len(tr.base)))}
	var records []*byte
	for row, encoded := range f.encode(tr.base) {
		records = append(records, &encoded[0])
		if tr.dead != nil && tr.dead(row) {
			r.Dead.Add(row)
		}
	}
	r.Live = len(records) - r.Dead.Count()
	shard, s, found := f.open(), NewSearcher(f.codec), 0
	exact := make([]float32, len(records))
	for _, query := range tr.queries {
		must(f, r.Query.Prepare(f.codec, query))
		r.Query.Similarities(exact, records)
		hits, err := s.Search(f.Context(), nil, shard, r)
		must(f, err)
		if len(hits) != tr.k || !slices.IsSortedFunc(hits, func(a, b Hit) int {
			return cmp.Or(cmp.Compare(b.Similarity, a.Similarity), cmp.Compare(a.Row, b.Row))
		}) || len(slices.Compact(slices.Clone(hits))) != tr.k {
			f.Fatalf("for k = %d, the hits are %v", tr.k, hits)
		}
		var better []float32
		for row, similarity := range exact {
			if !r.Dead.Has(row) && similarity >= hits[tr.k-1].Similarity {
				better = append(better, similarity)
			}
		}
		slices.Sort(better)
		for _, hit := range hits {
			if r.Dead.Has(int(hit.Row)) || hit.Similarity != exact[hit.Row] {
				f.Fatalf("%+v is dead, or should score %v", hit, exact[hit.Row])
			}
			if hit.Similarity >= better[len(better)-tr.k] {
				found++
			}
		}
		if s.following {
			walks++
		}
	}
	recall := float64(found) / float64(tr.k*len(tr.queries))
	f.Logf("k %d: recall %.3f for %v, with %d walks of %d", tr.k, recall, tr.recall, walks, len(tr.queries))
	if recall < tr.recall {
		f.Errorf("the recall is too low")
	}
	return walks
}

func TestAWalkHasTheRecallThatItIsAskedFor(t *testing.T) {
	skipIfShort(t)
	for seed, spec := range []codec.Spec{
		specOf(codec.Cosine, testDim), specOf(codec.Dot, testDim), specOf(codec.L2, 8),
		{Dim: testDim, Metric: codec.L2, Precision: codec.Int8, Coarse: codec.RaBitQ},
	} {
		t.Run(fmt.Sprint(spec.Metric, seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			all := around(random, 9030, 0.5, topics(random, 40, spec.Dim)...)
			for _, v := range all { // of unlike lengths
				stretch := float32(1 + random.Float64())
				for i := range v {
					v[i] *= stretch
				}
			}
			tr := trial{base: all[30:], queries: all[:30], k: 10}
			f := newFixture(t, spec, tr.base)
			f.insert(tr.base[:8000], 0)
			f.insert(tr.base[8000:], 1)
			walks := 0
			for _, tr.recall = range []float64{0.8, 0.95} {
				walks += f.check(tr)
			}
			if walks < len(tr.queries) {
				t.Errorf("only %d searches were walks", walks)
			}
			// Tombstones, a filter that leaves few rows, and one that leaves only other topics.
			for _, tr.dead = range []func(int) bool{
				func(row int) bool { return row%7 == 0 },
				func(row int) bool { return row%101 != 0 },
				func(row int) bool { return (row+30)%40 < 30 },
			} {
				f.check(tr)
			}
			tr.dead, tr.k, tr.recall = nil, 100, 1
			f.check(tr)
		})
	}
}

func TestRowsThatCodesCannotTellApartAreFound(t *testing.T) {
	skipIfShort(t)
	random := rand.New(rand.NewPCG(1, 0))
	centres := around(random, 44, 1, slices.Repeat([]float32{1.5}, testDim))
	base := around(random, 9000, 0.5, centres[4:]...)
	f := newFixture(t, specOf(codec.Cosine, testDim), base)
	f.insert(base, 0)
	// New topics, of which two are tight and one is a single vector; and rows with no direction.
	added := slices.Concat(around(random, 300, 0.5, centres[0]), around(random, 300, 0.03, centres[1:3]...),
		around(random, 200, 0, centres[3]), around(random, 20, 0, make([]float32, testDim)))
	f.insert(added, 1)
	base = append(base, added...)
	for i, centre := range centres[:4] {
		walks := f.check(trial{base: base, queries: around(random, 10, 0.03, centre), k: 20, recall: 0.95})
		if walks == 0 && i < 3 {
			t.Error("no search was a walk")
		}
	}
	// Every other row has a negative cosine with these.
	away := around(random, 10, 0.3, slices.Repeat([]float32{-1}, testDim))
	f.check(trial{base: base, queries: away, k: 10, recall: 0.8})
}

func TestEveryRowIsReachedAndThreadsChangeNoByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	base := slices.Concat(topics(random, 700, testDim), around(random, 300, 0, topics(random, 2, testDim)...))
	f := newFixture(t, specOf(codec.L2, testDim), base)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var links [2][]uint32
	for i, threads := range []int{1, 3} {
		runtime.GOMAXPROCS(threads)
		b := NewBuilder(f.codec, len(base))
		must(t, b.Add(t.Context(), f.encode(base)))
		must(t, b.Link(t.Context()))
		links[i] = b.links
	}
	if !slices.Equal(links[0], links[1]) {
		t.Error("the links differ")
	}
	reached := []uint32{0}
	for at := 0; at < len(reached); at++ {
		for _, to := range links[0][reached[at]*Degree:][:Degree] {
			if to != math.MaxUint32 && !slices.Contains(reached, to) {
				reached = append(reached, to)
			}
		}
	}
	if len(reached) != len(base) {
		t.Errorf("%d of %d rows are reached", len(reached), len(base))
	}
}

func TestDamageInAnyBlockIsAnError(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	base := topics(random, 100, testDim)
	f := newFixture(t, specOf(codec.L2, testDim), base)
	f.insert(base, 0)
	for _, blob := range []*Blob{&f.links, &f.vectors[0]} {
		sound := *blob
		data, err := os.ReadFile(sound.Path)
		must(t, err)
		damaged := []Blob{f.blob(data[:len(data)-8], sound.Rows, sound.Sums), f.blob(data, 1000, sound.Sums)}
		for at := 0; at < len(data); at += 16 << 10 {
			data[at] ^= 1
			damaged = append(damaged, f.blob(data, sound.Rows, sound.Sums))
			data[at] ^= 1
		}
		for i := range damaged {
			*blob = damaged[i]
			_, opening := Open(t.Context(), f.codec, f.links, f.vectors) // which reads a small blob whole
			loading := NewBuilder(f.codec, 0).Load(f.links, f.vectors, 0)
			if !errors.Is(opening, errs.ErrCorrupt) || !errors.Is(loading, errs.ErrCorrupt) {
				t.Errorf("damage %d: %v; %v", i, opening, loading)
			}
		}
		*blob = sound
	}
}
