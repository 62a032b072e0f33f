package answers_test

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf"
)

func wantInvalid(t *testing.T, err error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, segivf.ErrInvalid) ||
		slices.ContainsFunc(mentions, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
		t.Errorf("got error %v, want ErrInvalid with %q", err, mentions)
	}
}

func TestBadVectorsAreRefused(t *testing.T) {
	perMetric(t, func(t *testing.T, metric segivf.Metric) {
		for _, encoded := range []bool{false, true} {
			c, good := newCorpus(t, segivf.Options{Dim: 5, Metric: metric, NoCentre: encoded}), []float32{1, 2, 3, 4, 5}
			refuse := func(v []float32, mentions ...string) {
				t.Helper()
				err := c.Upsert(t.Context(),
					segivf.Doc{ID: "a", Vector: good}, segivf.Doc{ID: "b", Vector: v},
					segivf.Doc{ID: "c", Vector: good})
				wantInvalid(t, err, append(mentions, "row 1")...)
				_, err = c.Search(t.Context(), segivf.Query{Vector: v, K: 1})
				wantInvalid(t, err, mentions...)
				_, err = c.SearchBatch(t.Context(), []segivf.Query{{Vector: good, K: 1}, {Vector: v, K: 1}})
				wantInvalid(t, err, append(mentions, "query 1")...)
			}
			refuse(make([]float32, 10), "10", "5")
			for _, x := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
				refuse([]float32{1, 2, 3, float32(x), 5}, fmt.Sprint(x), "position 3")
			}
			if metric != segivf.Cosine {
				refuse([]float32{1e30, 0, 0, 0, 0}, "length")
				refuse([]float32{1e-30, 0, 0, 0, 0}, "length")
			}
			c.refresh()
			c.wantMatches(segivf.Filter{})
		}
	})
}

func TestBadQueriesAreRefused(t *testing.T) {
	c := newCorpus(t, segivf.Options{Dim: 2})
	c.putFields(map[string]map[string]any{"a": {"x": 1}})
	c.refresh()
	for mention, q := range map[string]segivf.Query{
		"K ": {}, "Recall": {K: 1, Recall: 95}, "NaN": {K: 1, Recall: math.NaN()}, "Margin": {K: 1, Margin: -1},
		"Probes": {K: 1, Probes: -1}, "Rerank": {K: 1, Rerank: -1}, "Threads": {K: 1, Threads: -1},
		"Threshold": {K: 1, Threshold: new(float32(math.NaN()))}, "image": {K: 1, Column: "image"},
		"sound": {K: 1, Filter: segivf.HasVector("sound")}, "a..b": {K: 1, Filter: segivf.Eq("a..b", 1)},
	} {
		q.Vector = []float32{1, 1}
		_, err := c.Search(t.Context(), q)
		wantInvalid(t, err, mention)
		_, err = c.SearchGroups(t.Context(), q, "x", 1)
		wantInvalid(t, err, mention)
	}
}

func TestZeroVectors(t *testing.T) {
	skipIfShort(t)
	perMetric(t, func(t *testing.T, metric segivf.Metric) {
		for _, precision := range everyPrecision {
			data, centre := newCloud(t, 30, 20, 0, 0.1), slices.Repeat([]float32{0.2}, 20)
			c := newCorpus(t, segivf.Options{Dim: 20, Metric: metric, Precision: precision, Centre: centre})
			zero, away := make([]float32, 20), slices.Repeat([]float32{-1}, 20)
			c.put(segivf.Doc{ID: "alone", Vector: zero})
			c.refresh()
			c.put(segivf.Doc{ID: "among", Vector: zero})
			c.add(stretched(data.draw(1100), 1, 1))
			c.inEveryState(func() {
				hits := c.search(segivf.Query{Vector: away, K: 3})
				off := math.Abs(float64(hits[0].Score) - trueScore(metric, away, zero))
				if hitIDs(hits[:2]) != "alone among" || off > 0.03 || metric == segivf.Cosine && off > 0 {
					c.errorf("found %v", hits)
				}
				if metric == segivf.Cosine {
					_, err := c.Search(t.Context(), segivf.Query{Vector: zero, K: 2})
					wantInvalid(t, err, "zero")
					c.wantHits(segivf.Query{Vector: away, K: 2, Threshold: new(float32(0))}, "")
				} else if hits := c.search(segivf.Query{Vector: zero, K: 5}); len(hits) != 5 {
					c.errorf("a zero query found %v", hits)
				}
			})
		}
	})
}

func TestCosineOfHugeAndTinyVectors(t *testing.T) {
	for _, o := range []segivf.Options{{Dim: 2}, {Dim: 2, NoCentre: true}, {Dim: 20, NoCentre: true}} {
		c, filled := newCorpus(t, o), func(x float32) []float32 { return slices.Repeat([]float32{x}, o.Dim) }
		sizes := []float32{1, 1e30, 1e-30, math.MaxFloat32, math.SmallestNonzeroFloat32}
		for _, x := range sizes {
			c.put(segivf.Doc{ID: fmt.Sprint(x), Vector: filled(x)})
		}
		c.inEveryState(func() {
			for _, x := range sizes {
				hits := c.search(segivf.Query{Vector: filled(x), K: 10})
				if len(hits) != len(sizes) || hits[len(hits)-1].Score < 0.999 {
					c.errorf("in %d dimensions, %v finds %v", o.Dim, x, hits)
				}
			}
		})
	}
}

func TestAMisspeltFilterDeletesNothing(t *testing.T) {
	c := newCorpus(t, segivf.Options{Dim: 2})
	c.putFields(map[string]map[string]any{"a": {"x": "y"}})
	misspelt, err := segivf.ParseFilter("x EQUALS 'y'")
	wantInvalid(t, err)
	for _, f := range []segivf.Filter{misspelt, segivf.Not(misspelt), segivf.Or(segivf.And(), misspelt), {}} {
		var b segivf.Batch
		b.DeleteWhere(f)
		wantInvalid(t, c.Write(t.Context(), &b))
	}
	c.inEveryState(func() { c.wantMatches(segivf.Filter{}, "a") })
}

func TestOtherOptionsAreRefusedOnReopening(t *testing.T) {
	dir := t.TempDir()
	check(must(segivf.Open(dir, segivf.Options{Dim: 37, Metric: segivf.Dot})).Close())
	for _, readOnly := range []bool{false, true} {
		_, err := segivf.Open(dir, segivf.Options{Dim: 41, ReadOnly: readOnly})
		wantInvalid(t, err, "dimension 37", "dimension 41")
		_, err = segivf.Open(dir, segivf.Options{Metric: segivf.L2, ReadOnly: readOnly})
		wantInvalid(t, err, "metric dot", "metric l2")
	}
	for _, dim := range []int{-1, 16385} {
		_, err := segivf.Open(t.TempDir(), segivf.Options{Dim: dim})
		wantInvalid(t, err, fmt.Sprint(dim), "16384")
	}
}

func TestNoMemoryIsSharedWithTheCaller(t *testing.T) {
	centre, v, tags := []float32{0, 1}, []float32{3, 4}, []any{"kept"}
	c := newCorpus(t, segivf.Options{Dim: 2, Metric: segivf.L2, Centre: centre})
	c.put(segivf.Doc{ID: "a", Vector: v, Fields: map[string]any{"tags": tags}})
	centre[0], v[0], tags[0] = 9, 9, "changed"
	want := segivf.Doc{ID: "a", Vector: []float32{3, 4}, Fields: map[string]any{"tags": []any{"kept"}}}
	var hits []segivf.Hit
	c.inEveryState(func() {
		got, centre := must(c.Get(t.Context(), "a")), c.Columns()[""].Centre
		if !reflect.DeepEqual(got, want) || centre[0] != 0 {
			t.Fatalf("%s: got %v about the centre %v", c.state, got, centre)
		}
		got.Vector[0], centre[0] = 9, 9
		hits = c.search(segivf.Query{Vector: []float32{0, 0}, K: 1, WithFields: true})
	})
	c.reopen(segivf.Options{}) // unmaps the segment that the hits came from
	if !reflect.DeepEqual(hits, []segivf.Hit{{ID: "a", Score: 5, Fields: want.Fields}}) {
		t.Errorf("the hits are now %v", hits)
	}
}
