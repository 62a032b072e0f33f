package answers_test

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

// Each limit of the manual can be reached, and one more is refused in words that give it.
func TestLimitsAreWhereTheManualSays(t *testing.T) {
	ctx, v := t.Context(), []float32{1, 2}
	c := newCorpus(t, segivf.Options{Dim: 2, Columns: map[string]segivf.Column{
		"body":   {Kind: segivf.TextColumn},
		"sparse": {Kind: segivf.SparseColumn},
		"tokens": {Kind: segivf.MultivectorColumn, Dim: 2},
	}})
	put := func(doc segivf.Doc) error {
		if err := cmp.Or(c.Upsert(ctx, doc), c.Commit(ctx)); err != nil {
			return err
		}
		got, err := c.Get(ctx, doc.ID)
		if !slices.Equal(got.Sparse["sparse"].Indices, doc.Sparse["sparse"].Indices) ||
			len(got.Multivectors["tokens"]) != len(doc.Multivectors["tokens"]) {
			t.Errorf("%.20s is not read back whole", doc.ID)
		}
		return err
	}
	search := func(q segivf.Query) error {
		q.K = 1
		hits, err := c.Search(ctx, q)
		if err == nil && len(hits) != 1 {
			t.Errorf("%d hits", len(hits))
		}
		return err
	}
	create := func(columns map[string]segivf.Column) error {
		ix, err := segivf.Open(t.TempDir(), segivf.Options{Columns: columns})
		if err != nil {
			return err
		}
		return ix.Close()
	}
	sparse := func(n int) (s segivf.SparseVector) {
		for i := range n {
			s.Indices, s.Values = append(s.Indices, uint32(i)), append(s.Values, 1)
		}
		return s
	}
	first := segivf.Doc{
		ID: "a", Vector: v, Fields: map[string]any{"body": "word", "n": 0},
		Sparse: map[string]segivf.SparseVector{"sparse": sparse(1)},
	}
	if err := put(first); err != nil {
		t.Fatal(err)
	}
	for _, limit := range []struct {
		name string
		most int
		try  func(n int) error
	}{
		{"dimensions", 16_384, func(n int) error { return create(map[string]segivf.Column{"a": {Dim: n}}) }},
		{"a column's name", 255, func(n int) error {
			return create(map[string]segivf.Column{strings.Repeat("a", n): {Dim: 2}})
		}},
		{"columns", 64, func(n int) error {
			columns := map[string]segivf.Column{}
			for i := range n {
				columns[strconv.Itoa(i)] = segivf.Column{Dim: 2}
			}
			return create(columns)
		}},
		{"an id", 1024, func(n int) error { return put(segivf.Doc{ID: strings.Repeat("a", n), Vector: v}) }},
		{"a checkpoint", 1 << 20, func(n int) error {
			var b segivf.Batch
			b.SetCheckpoint(make([]byte, n))
			err := cmp.Or(c.Write(ctx, &b), c.Commit(ctx))
			if kept := len(c.Checkpoint()); err == nil && kept != n {
				t.Errorf("the checkpoint has %d of its %d bytes", kept, n)
			}
			return err
		}},
		{"a sparse vector", 65_535, func(n int) error {
			return put(segivf.Doc{ID: "b", Sparse: map[string]segivf.SparseVector{"sparse": sparse(n)}})
		}},
		{"a multivector", 8192, func(n int) error {
			tokens := slices.Repeat([][]float32{v}, n)
			return put(segivf.Doc{ID: "c", Multivectors: map[string][][]float32{"tokens": tokens}})
		}},
		{"a sparse query", 4096, func(n int) error { return search(segivf.Query{Sparse: sparse(n)}) }},
		{"a query's terms", 4096, func(n int) error { return search(segivf.Query{Text: strings.Repeat("word ", n)}) }},
		{"a query's bytes", 1 << 20, func(n int) error {
			return search(segivf.Query{Text: "word" + strings.Repeat(" ", n-len("word"))})
		}},
		{"examples", 1024, func(n int) error {
			examples := slices.Repeat([]segivf.Example{{Vector: v}}, n)
			return search(segivf.Query{Examples: &segivf.Examples{Positive: examples}})
		}},
		{"queries within one", 256, func(n int) error {
			return search(segivf.Query{From: slices.Repeat([]segivf.Query{{Vector: v}}, n-1)})
		}},
		{"conditions", 100_000, func(n int) error {
			f := segivf.Or()
			for i := range n {
				f = segivf.Or(f, segivf.IDs(strconv.FormatInt(int64(i), 36)))
			}
			return search(segivf.Query{Vector: v, Filter: f})
		}},
	} {
		t.Run(limit.name, func(t *testing.T) {
			if testing.Short() && limit.name == "conditions" {
				t.Skip("it takes seconds under the race detector")
			}
			if err := limit.try(limit.most); err != nil {
				t.Error(err)
			}
			wantInvalid(t, limit.try(limit.most+1), strconv.Itoa(limit.most))
		})
	}
}
