// Package ranges_test holds indexes that are read by range to the answers of the same files on a disk.
package ranges_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	. "github.com/segivf/segivf"
)

const (
	dim, packedDim, multiDim = 128, 64, 32

	rows       = 16_000 // the first firstRows in one segment, and the rest in two more
	firstRows  = 12_000
	vocabulary = 20_000
	tenants    = 12
)

var bg = context.Background()

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// idOf gives ids of uneven length, in another order than their numbers.
func idOf(n int) string {
	return fmt.Sprintf("%08x-%s", uint32(n)*2654435761, strings.Repeat("x", n%40))
}

// near returns a vector in one of 50 loose clusters.
func near(random *rand.Rand, dim int) []float32 {
	centre, v := rand.New(rand.NewPCG(uint64(random.IntN(50)), 0)), make([]float32, dim)
	for i := range v {
		v[i] = centre.Float32() + random.Float32() - 1
	}
	return v
}

// term returns a number below vocabulary, mostly a small one.
func term(random *rand.Rand) int {
	x := random.Float64()
	return int(x * x * x * vocabulary)
}

// words share their first eight bytes in hundreds, as look-ups in a dictionary must allow for.
func words(random *rand.Rand, n int) string {
	var all []string
	for range n {
		all = append(all, fmt.Sprintf("word%06d", term(random)))
	}
	return strings.Join(all, " ")
}

func sparse(random *rand.Rand, n int) (v SparseVector) {
	for i := range n {
		v.Indices = append(v.Indices, uint32(term(random)/n*n+i))
		v.Values = append(v.Values, 0.1+random.Float32())
	}
	return v
}

func docOf(n int) Doc {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	d := Doc{ID: idOf(n), Vector: near(random, dim), Vectors: map[string][]float32{"packed": near(random, packedDim)}}
	d.Fields = map[string]any{"n": n, "tenant": n % tenants, "tag": n % 100, "body": words(random, 3+n%12)}
	if n%300 == 0 {
		d.Fields["tenant"] = "small"
	}
	d.Sparse = map[string]SparseVector{"sparse": sparse(random, 6)}
	if n%3 == 0 {
		d.Multivectors = map[string][][]float32{"multi": {near(random, multiDim), near(random, multiDim)}}
	}
	return d
}

func docs(from, to int) (all []Doc) {
	for n := from; n < to; n++ {
		all = append(all, docOf(n))
	}
	return all
}

func ids(from, to, step int) (all []string) {
	for n := from; n < to; n += step {
		all = append(all, idOf(n))
	}
	return all
}

var corpusDir string

func TestMain(m *testing.M) {
	var err error
	corpusDir, err = os.MkdirTemp("", "segivf-ranges")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(corpusDir)
	m.Run()
}

var buildCorpus = sync.OnceValue(func() error {
	ix, err := Open(corpusDir, Options{Dim: dim, Tenant: "tenant", Columns: map[string]Column{
		"packed": {Dim: packedDim, Precision: Int6, Metric: L2},
		"sparse": {Kind: SparseColumn},
		"multi":  {Kind: MultivectorColumn, Dim: multiDim},
		"body":   {Kind: TextColumn, Language: "neutral"},
	}})
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return ix.Upsert(bg, docs(0, firstRows)...) },
		func() error { return ix.Compact(bg, 1) },
		func() error { return ix.Upsert(bg, docs(firstRows, rows-50)...) },
		func() error { return ix.Delete(bg, ids(5, firstRows, 11)...) },
		func() error { return ix.Upsert(bg, docs(rows-50, rows)...) },
	} {
		if err := step(); err != nil {
			return err
		}
		if err := ix.Commit(bg); err != nil {
			return err
		}
	}
	return ix.Close()
})

// corpus returns the directory of an index with every kind of column, which tests must leave as it is.
func corpus(t *testing.T) string {
	ok(t, buildCorpus())
	return corpusDir
}

// A read is one call of an index, whose answer can be compared.
type read struct {
	name string
	run  func(context.Context, *Index) (any, error)
}

func first[T any](n int, all iter.Seq2[T, error]) (some []T, err error) {
	for one, err := range all {
		if err != nil || len(some) == n {
			return some, err
		}
		some = append(some, one)
	}
	return some, nil
}

// reads returns one of every kind, with arguments that follow from a seed.
func reads(seed uint64) (all []read) {
	random := rand.New(rand.NewPCG(seed, 2))
	add := func(name string, run func(context.Context, *Index) (any, error)) { all = append(all, read{name, run}) }
	vector := func() []float32 { return near(random, dim) }
	id := func() string { return idOf(11 * random.IntN(rows/11)) } // which is never deleted
	multi := [][]float32{near(random, multiDim), near(random, multiDim), near(random, multiDim)}
	tenant, tag := Eq("tenant", random.IntN(tenants)), Eq("tag", random.IntN(100))
	scattered, twin := ids(random.IntN(400), rows, 400), docOf(11*random.IntN(1000))

	for _, search := range []struct {
		name string
		Query
	}{
		{"dense", Query{Vector: vector()}},
		{"dense with documents", Query{Vector: vector(), WithFields: true, WithVectors: true}},
		{"a stored vector", Query{Vector: twin.Vector, Probes: 1, K: 1}},
		{"many rounds", Query{Vector: vector(), K: 100, Recall: 0.999, Threads: 2}},
		{"fixed effort", Query{Vector: vector(), Probes: 30, Rerank: 40}},
		{"exact", Query{Vector: vector(), Exact: true}},
		{"packed", Query{Vector: near(random, packedDim), Column: "packed", Probes: 5}},
		{"packed and filtered", Query{Vector: near(random, packedDim), Column: "packed", Filter: tag}},
		{"most match", Query{Vector: vector(), Filter: Gte("tag", 30), Probes: 8}},
		{"few match", Query{Vector: vector(), Filter: Lt("tag", 4), Probes: 20}},
		{"ids", Query{Vector: vector(), Filter: IDs(scattered...)}},
		{"tenant", Query{Vector: vector(), Filter: tenant, Probes: 3}},
		{"tenant and more", Query{Vector: vector(), Filter: And(tenant, Gte("tag", 30)), Probes: 3}},
		{"tenant, exact", Query{Vector: vector(), Filter: tenant, Exact: true}},
		{"small tenant", Query{Vector: vector(), Filter: And(Eq("tenant", "small"), Gte("n", 3000))}},
		{"text", Query{Text: words(random, 4), WithHighlights: true}},
		{"text of a tenant", Query{Text: words(random, 8), Filter: tenant, TenantStatistics: true}},
		{"sparse", Query{Sparse: sparse(random, 5), Column: "sparse"}},
		{"multivector", Query{Multivector: multi, Column: "multi", Probes: 2, Rerank: 10}},
		{"multivector, exact", Query{Multivector: multi, Column: "multi", Exact: true}},
		{"hybrid", Query{Vector: vector(), Text: words(random, 3)}},
		{"rescored", Query{Vector: vector(), From: []Query{{Text: words(random, 3)}}}},
		{"examples", Query{Examples: &Examples{Positive: []Example{{ID: id()}}, Negative: []Example{{ID: id()}}}}},
		{"pairs", Query{Examples: &Examples{
			Strategy: Pairs, Positive: []Example{{ID: id()}}, Negative: []Example{{ID: id()}},
			Target: &Example{ID: id()},
		}}},
		{"diverse", Query{Vector: vector(), K: 3, MMR: &MMR{Diversity: 0.5}}},
	} {
		if search.K == 0 {
			search.K = 10
		}
		add(search.name, func(ctx context.Context, ix *Index) (any, error) { return ix.Search(ctx, search.Query) })
	}

	batch := []Query{{Vector: vector(), K: 5, Exact: true}, {Vector: vector(), K: 5, Exact: true}}
	for range 3 {
		batch = append(batch, Query{Vector: vector(), K: 300, Recall: 1, Probes: 800})
	}
	grouped, wanted, from := Query{Vector: vector(), K: 3}, id(), id()
	scroll := func(s Scroll) func(context.Context, *Index) (any, error) {
		return func(ctx context.Context, ix *Index) (any, error) { return first(6, ix.Scroll(ctx, s)) }
	}
	count := func(f Filter) func(context.Context, *Index) (any, error) {
		return func(ctx context.Context, ix *Index) (any, error) { return ix.Count(ctx, f) }
	}
	add("batch", func(ctx context.Context, ix *Index) (any, error) { return ix.SearchBatch(ctx, batch) })
	add("groups", func(ctx context.Context, ix *Index) (any, error) { return ix.SearchGroups(ctx, grouped, "tag", 2) })
	add("get", func(ctx context.Context, ix *Index) (any, error) { return ix.Get(ctx, wanted) })
	add("scroll", scroll(Scroll{From: from, WithFields: true, WithVectors: true}))
	add("scroll with a filter", scroll(Scroll{From: from, Filter: tag, WithFields: true}))
	add("scroll through ids", scroll(Scroll{Filter: IDs(scattered...), WithVectors: true}))
	add("scroll by a field", func(ctx context.Context, ix *Index) (any, error) {
		return first(3, ix.ScrollBy(ctx, Order{Path: "n", From: 7000}, Scroll{WithFields: true}))
	})
	add("facet", func(ctx context.Context, ix *Index) (any, error) {
		return ix.Facet(ctx, Facet{Path: "tag", Limit: 5})
	})
	add("count", count(Gte("n", random.IntN(rows))))
	add("count by the fields", count(And(tag, Contains("body", "01"))))
	add("count by a phrase", count(HasPhrase("body", words(random, 1))))
	add("check", func(ctx context.Context, ix *Index) (any, error) {
		snapshot, err := ix.Snapshot()
		if err != nil {
			return nil, err
		}
		return nil, errors.Join(snapshot.Check(ctx), snapshot.Close())
	})
	return all
}
