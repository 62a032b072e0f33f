package answers_test

import (
	"math"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

// A copy of an open index is what a kill would leave: its last commits are only in the log.
func TestOddValuesOfAllKindsAreTheSameInEveryCopy(t *testing.T) {
	ctx := t.Context()
	c := newCorpus(t, withColumns(map[string]segivf.Column{
		"body": textColumn, "s": {Kind: segivf.SparseColumn, IDF: true}, "m": {Kind: segivf.MultivectorColumn, Dim: 1},
	}))
	doc := func(id, body string, v segivf.SparseVector, tokens ...[]float32) segivf.Doc {
		return segivf.Doc{
			ID: id, Fields: map[string]any{"body": body}, Sparse: map[string]segivf.SparseVector{"s": v},
			Multivectors: map[string][][]float32{"m": tokens},
		}
	}
	ends := segivf.SparseVector{Indices: []uint32{0, math.MaxUint32}, Values: []float32{0, -1e15}}
	long := strings.Repeat("x", 300)
	c.put(doc("first", "old words", ends, []float32{1}), doc("gone", "plum", ends))
	c.ok(c.Commit(ctx))
	follower := must(segivf.Open(c.dir, segivf.Options{ReadOnly: true}))
	defer follower.Close()

	var b segivf.Batch
	b.Upsert(doc("empty", "", segivf.SparseVector{}), doc("bytes", "\xffplum\x00"+long, ends, []float32{0}),
		doc("long", strings.Repeat("ab ", 70_000)+"plum", segivf.SparseVector{}, []float32{-1}))
	b.Edit("first", func(fields map[string]any) error { fields["body"] = []any{"a plum", "plums"}; return nil })
	b.Delete("gone")
	c.ok(c.Write(ctx, &b))
	c.ok(c.Commit(ctx))
	c.ok(follower.Refresh(ctx))

	answers := func(ix *segivf.Index) (all [][]segivf.Hit) {
		c.ok(ix.Check(ctx))
		for _, q := range []segivf.Query{
			{Text: "plum"}, {Text: "old"}, {Text: long}, {Sparse: ends}, {Multivector: [][]float32{{1}}},
			{Text: "plum", Sparse: ends, Multivector: [][]float32{{1}}},
		} {
			q.K, q.WithVectors, q.WithHighlights = 10, true, true
			all = append(all, must(ix.Search(ctx, q)))
		}
		return all
	}
	want := answers(c.Index)
	all := "first bytes long"
	for i, ids := range []string{all, "", "bytes", "bytes first", all, all} {
		if got := hitIDs(want[i]); got != ids {
			t.Errorf("query %d finds %q, want %q", i, got, ids)
		}
	}
	killed, backup := t.TempDir(), t.TempDir()
	c.ok(os.CopyFS(killed, os.DirFS(c.dir)))
	c.ok(c.Backup(ctx, backup))
	c.compact()
	for name, ix := range map[string]*segivf.Index{
		"follower": follower, "merged": c.Index,
		"killed": must(segivf.Open(killed, segivf.Options{})), "backup": must(segivf.Open(backup, segivf.Options{})),
	} {
		if got := answers(ix); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %v, want %v", name, got, want)
		}
		if _, has := must(ix.Get(ctx, "empty")).Sparse["s"]; !has {
			t.Errorf("%s has lost an empty sparse vector", name)
		}
		if ix != c.Index && ix != follower {
			c.ok(ix.Close())
		}
	}
}
