package answers_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/segivf/segivf"
)

func numberOf(d segivf.Doc) int { return d.Fields["n"].(int) }

func TestFiltersOfEachSelectivity(t *testing.T) {
	skipIfShort(t)
	const clusters = 12
	data, c := newCloud(t, 20, 32, clusters, 0.6), newCorpus(t, segivf.Options{Dim: 32})
	c.addWith(data.draw(12_000), func(n int) map[string]any { return map[string]any{"n": n, "cluster": n % clusters} })
	var exams []*exam
	queries := data.draw(40)
	for _, matches := range []int{0, 1, 9, 200, 2000, 10_000} {
		exams = append(exams, c.examWhere(queries, segivf.Query{Filter: segivf.Lt("n", matches)},
			func(d segivf.Doc) bool { return numberOf(d) < matches }))
	}
	farthest := 0
	for i, centre := range data.centres {
		first := data.centres[0]
		if trueScore(segivf.Cosine, centre, first) < trueScore(segivf.Cosine, data.centres[farthest], first) {
			farthest = i
		}
	}
	data.centres = data.centres[:1]
	exams = append(exams, c.examWhere(data.draw(40), segivf.Query{Filter: segivf.Eq("cluster", farthest)},
		func(d segivf.Doc) bool { return numberOf(d)%clusters == farthest }))
	c.inEveryState(func() {
		for _, e := range exams {
			e.wantDefaultRecall()
			e.wantRecall(segivf.Query{K: 10, Probes: 1, Rerank: 1}, 0.05)
		}
	})
}

// A segment gives the memory of a filter that it forgets to the next one, while other searches use theirs.
func TestConcurrentFreshFiltersKeepTheirOwnMatches(t *testing.T) {
	data, c := newCloud(t, 94, 24, 10, 1), newCorpus(t, segivf.Options{Dim: 24})
	c.addSegments(data, 3000)
	queries, want := make([]segivf.Query, 40), make([][]segivf.Hit, 40)
	for i, v := range data.draw(len(queries)) {
		from, to := 50*i, 50*i+[]int{30, 400, 1500}[i%3]
		within := segivf.And(segivf.Gte("n", from), segivf.Lt("n", to))
		queries[i] = segivf.Query{Vector: v, K: 5, Probes: 20, Filter: within}
		want[i] = c.search(queries[i])
		for _, h := range want[i] {
			if n := numberOf(c.docs[h.ID]); n < from || n >= to || len(want[i]) != 5 {
				t.Fatalf("from %d to %d there are %s", from, to, hitIDs(want[i]))
			}
		}
	}
	var searchers sync.WaitGroup
	for _, step := range []int{1, 1, 3, 7} {
		searchers.Go(func() {
			for n := range 200 {
				from := n * step % len(queries)
				to := min(from+1+n%3, len(queries))
				got, err := c.SearchBatch(t.Context(), queries[from:to])
				if err != nil || !reflect.DeepEqual(got, want[from:to]) {
					t.Errorf("queries %d to %d find %v, want %v: %v", from, to, got, want[from:to], err)
					return
				}
			}
		})
	}
	searchers.Wait()
}

func TestDeletingTheNearest(t *testing.T) {
	perMetricIfLong(t, func(t *testing.T, metric segivf.Metric) {
		rows, nearest := 9000, 2000 // too few of them to start a merge
		if testing.Short() {
			rows, nearest = 2200, 500
		}
		// The nearest live rows crowd at the edge of the hole, closer together than INT8 can tell.
		data := newCloud(t, 21, 24, 10, 0.8)
		c := newCorpus(t, segivf.Options{Dim: 24, Metric: metric, Precision: segivf.Float32})
		c.add(data.draw(rows))
		c.refresh()
		queries := data.draw(1)
		ranked := strings.Fields(hitIDs(c.search(segivf.Query{Vector: queries[0], K: rows, Exact: true})))
		for range 30 {
			queries = append(queries, data.near(queries[0], 0.1))
		}
		seen := map[string]bool{}
		for _, id := range ranked[:nearest] {
			seen[id] = true
		}
		unseen := segivf.Query{Filter: segivf.Not(segivf.IDs(ranked[:nearest]...))}
		c.examWhere(queries, unseen, func(d segivf.Doc) bool { return !seen[d.ID] }).wantDefaultRecall()

		c.remove(ranked[:nearest]...)
		c.refresh()
		if deleted := c.Stats().Deleted; deleted != nearest {
			t.Fatalf("%d deleted rows are left", deleted)
		}
		e := c.exam(queries)
		e.wantDefaultRecall()
		e.wantRecall(segivf.Query{K: 10, Rerank: 3000}, 0.9)
		e.recall(segivf.Query{K: 10, Probes: 1, Rerank: 10}) // which still wants 10 live hits

		c.remove(ranked[nearest : rows-3]...)
		c.inEveryState(func() {
			c.wantHits(segivf.Query{Vector: queries[0], K: 10}, strings.Join(ranked[rows-3:], " "))
		})
	})
}

// putFields adds documents with their names as ids, and all with one vector.
func (c *corpus) putFields(docs map[string]map[string]any) {
	c.t.Helper()
	for id, fields := range docs {
		c.put(segivf.Doc{ID: id, Vector: []float32{1, 2}, Fields: fields})
	}
}

func TestFieldValuesInEveryState(t *testing.T) {
	c, long := newCorpus(t, segivf.Options{Dim: 2}), strings.Repeat("x", 999)
	c.putFields(map[string]map[string]any{
		"null": {"v": nil}, "missing": nil, "empty": {"v": []any{}}, "blank": {"v": ""}, "int": {"v": 1},
		"2^53": {"big": int64(1 << 53)}, "upper": {"imageId": 1, "text": long + "a"},
	})
	c.refresh()
	c.putFields(map[string]map[string]any{
		"list": {"v": []string{"a", "b"}}, "float": {"v": 1.0}, "text": {"v": "1"},
		"2^53+1": {"big": int64(1<<53 + 1)}, "lower": {"imageid": 1, "text": long + "b"}, "late": {"x": 1},
	})
	c.inEveryState(func() {
		c.wantMatches(segivf.IsNull("v"), "null")
		c.wantMatches(segivf.Exists("v"), "blank", "float", "int", "list", "text")
		c.wantMatches(segivf.Eq("v", ""), "blank")
		c.wantMatches(segivf.Eq("v", "b"), "list")
		c.wantMatches(segivf.Eq("v", 1), "float", "int")
		c.wantMatches(segivf.Eq("v", 1.0), "float", "int")
		c.wantMatches(segivf.Eq("v", "1"), "text")
		c.wantMatches(segivf.Gt("big", int64(1<<53)), "2^53+1")
		c.wantMatches(segivf.Gt("big", float64(1<<53)), "2^53+1")
		c.wantMatches(segivf.Eq("imageId", 1), "upper")
		c.wantMatches(segivf.Eq("imageid", 1), "lower")
		c.wantMatches(segivf.Eq("text", long+"a"), "upper")
		c.wantMatches(segivf.Eq("text", long+"b"), "lower")
		c.wantMatches(segivf.Gt("x", 0), "late")
		c.wantMatches(segivf.Not(segivf.Gt("x", 0)),
			"2^53", "2^53+1", "blank", "empty", "float", "int", "list", "lower", "missing", "null", "text", "upper")
	})
}

func TestTheLastWriteOfAnIDWins(t *testing.T) {
	data := newCloud(t, 22, 24, 0, 1)
	c := newCorpus(t, segivf.Options{Dim: 24, NoCentre: true, Layout: segivf.Layout{Spill: 3}})
	c.add(data.draw(1200))
	v := data.draw(4)
	only := func(current int) {
		for i := range v {
			for _, q := range []segivf.Query{{Vector: v[i], K: 1}, {Vector: v[i], K: 1, Recall: 1}} {
				if h := c.search(q)[0]; (h.Score > 0.99) != (i == current) || i == current && h.ID != "x" {
					c.errorf("version %d is current, and version %d finds %v", current, i, h)
				}
			}
		}
		c.wantMatches(segivf.IDs("x"), "x")
	}
	c.put(segivf.Doc{ID: "x", Vector: v[0]}, segivf.Doc{ID: "x", Vector: v[1]})
	c.refresh()
	only(1)
	c.put(segivf.Doc{ID: "x", Vector: v[2]})
	c.inEveryState(func() { only(2) })
	c.remove("x")
	c.refresh()
	c.wantMatches(segivf.IDs("x"))
	c.put(segivf.Doc{ID: "x", Vector: v[3]})
	c.inEveryState(func() { only(3) })
}

func TestDeleteByFilterKeepsItsPlace(t *testing.T) {
	c, doomed := newCorpus(t, segivf.Options{Dim: 2}), map[string]any{"doomed": true}
	c.putFields(map[string]map[string]any{"refreshed": doomed, "other": nil})
	c.refresh()
	c.putFields(map[string]map[string]any{"before": doomed})
	var b segivf.Batch
	b.DeleteWhere(segivf.Eq("doomed", true))
	c.ok(c.Write(t.Context(), &b))
	c.putFields(map[string]map[string]any{"after": doomed})
	c.inEveryState(func() { c.wantMatches(segivf.Filter{}, "after", "other") })
}

func TestOddAndAbsentIDs(t *testing.T) {
	c := newCorpus(t, segivf.Options{Dim: 2})
	ids := []string{"doc/1#2", "doc/1", " ", "a\x00b", "Zürich", "東京", "\xff\xfe", strings.Repeat("z", 1024)}
	for i, id := range ids {
		if c.putFields(map[string]map[string]any{id: nil}); i == 3 {
			c.refresh()
		}
	}
	slices.Sort(ids)
	c.inEveryState(func() {
		c.remove("absent")
		if _, err := c.Get(t.Context(), "absent"); !errors.Is(err, segivf.ErrNotFound) {
			c.errorf("Get of an absent id: %v", err)
		}
		c.wantMatches(segivf.Filter{}, ids...)
		for _, id := range ids {
			if got := must(c.Get(t.Context(), id)).ID; got != id {
				c.errorf("Get(%q) gave %q", id, got)
			}
		}
	})
}

func TestScrollInPages(t *testing.T) {
	data, c := newCloud(t, 23, 3, 0, 1), newCorpus(t, segivf.Options{Dim: 3})
	for i, n := range data.Perm(200) {
		c.put(segivf.Doc{ID: numberedID(n), Vector: data.draw(1)[0], Fields: map[string]any{"odd": n%2 == 1}})
		if i%60 == 0 {
			c.refresh()
		}
	}
	var want []string
	for n := 1; n < 200; n += 2 {
		if n%7 == 0 {
			c.remove(numberedID(n))
		} else {
			want = append(want, numberedID(n))
		}
	}
	c.inEveryState(func() {
		var got []string
		page := segivf.Scroll{Filter: segivf.Eq("odd", true), WithFields: true, WithVectors: true}
		for more := true; more; {
			more = false
			for d, err := range c.Scroll(t.Context(), page) {
				if c.ok(err); d.Fields["odd"] != true || !slices.Equal(d.Vector, c.docs[d.ID].Vector) {
					c.errorf("scrolled %v", d)
				}
				if got = append(got, d.ID); len(got)%10 == 0 {
					page.From, more = d.ID+"\x00", true
					break
				}
			}
		}
		if !slices.Equal(got, want) {
			c.errorf("scrolled %v, want %v", got, want)
		}
	})
}

func TestNamedColumnsWithMissingVectors(t *testing.T) {
	skipIfShort(t)
	text, image := newCloud(t, 24, 40, 10, 0.7), newCloud(t, 24, 33, 10, 0.7)
	c := newCorpus(t, segivf.Options{Columns: map[string]segivf.Column{
		"text": {Dim: 40}, "image": {Dim: 33, Metric: segivf.L2, Coarse: segivf.RaBitQ},
		"rare": {Dim: 40, Metric: segivf.Dot}, "unused": {Dim: 40},
	}})
	var docs []segivf.Doc
	images := image.draw(6000)
	for n, v := range text.draw(6000) {
		d := segivf.Doc{ID: numberedID(n), Vectors: map[string][]float32{}, Fields: map[string]any{"n": n}}
		if n%3 != 0 {
			d.Vectors["text"] = v
		}
		if n >= 1000 && n%7 < 4 {
			d.Vectors["image"] = images[n]
		}
		if n%1000 == 1 {
			d.Vectors["rare"] = v
		}
		docs = append(docs, d)
	}
	c.put(docs[:1000]...)
	c.refresh()
	c.put(docs[1000:]...)
	all := func(segivf.Doc) bool { return true }
	exams := []*exam{
		c.examWhere(text.draw(30), segivf.Query{Column: "text"}, all),
		c.examWhere(image.draw(30), segivf.Query{Column: "image"}, all),
		c.examWhere(text.draw(3), segivf.Query{Column: "rare"}, all),
		c.examWhere(text.draw(1), segivf.Query{Column: "unused"}, all),
		c.examWhere(image.draw(30), segivf.Query{Column: "image", Filter: segivf.Gte("n", 2000)},
			func(d segivf.Doc) bool { return numberOf(d) >= 2000 }),
		c.examWhere(text.draw(30), segivf.Query{Column: "text", Filter: segivf.Not(segivf.HasVector("image"))},
			func(d segivf.Doc) bool { return d.Vectors["image"] == nil }),
	}
	c.inEveryState(func() {
		for _, e := range exams {
			e.wantDefaultRecall()
		}
		for n := 0; n < len(docs); n += 91 {
			got := must(c.Get(t.Context(), docs[n].ID))
			if len(got.Vectors) != len(docs[n].Vectors) || got.Vector != nil {
				c.errorf("got %v, want %v", got, docs[n])
			}
		}
	})
}

func describeGroups(groups []segivf.Group) string {
	var parts []string
	for _, g := range groups {
		parts = append(parts, fmt.Sprintf("%T %[1]v: %s", g.Key, hitIDs(g.Hits)))
	}
	return strings.Join(parts, "; ")
}

func TestGroupsPastOneCrowdedDocument(t *testing.T) {
	data := newCloud(t, 25, 24, 1, 0.05)
	c := newCorpus(t, segivf.Options{Dim: 24, NoCentre: true, Precision: segivf.Float32})
	c.addWith(data.draw(500), func(int) map[string]any { return map[string]any{"doc": -1} })
	data.noise = 1
	c.addWith(data.draw(600), func(n int) map[string]any { return map[string]any{"doc": n % 20} })
	q := segivf.Query{Vector: data.centres[0], K: 10}
	c.inEveryState(func() {
		var want []segivf.Group
		for _, h := range c.search(segivf.Query{Vector: q.Vector, K: c.added, Exact: true, WithFields: true}) {
			at := slices.IndexFunc(want, func(g segivf.Group) bool { return g.Key == h.Fields["doc"] })
			if at < 0 {
				want = append(want, segivf.Group{Key: h.Fields["doc"], Hits: []segivf.Hit{h}})
			} else if len(want[at].Hits) < 3 {
				want[at].Hits = append(want[at].Hits, h)
			}
		}
		got := must(c.SearchGroups(t.Context(), q, "doc", 3))
		if len(got) != 10 || got[0].Key != int64(-1) || len(got[9].Hits) != 3 {
			c.errorf("got %s", describeGroups(got))
		}
		for _, k := range []int{10, 50} {
			got := must(c.SearchGroups(t.Context(), segivf.Query{Vector: q.Vector, K: k, Recall: 1}, "doc", 3))
			if got, want := describeGroups(got), describeGroups(want[:min(k, len(want))]); got != want {
				c.errorf("got %s\nwant %s", got, want)
			}
		}
	})
}

func TestGroupKeys(t *testing.T) {
	c, object := newCorpus(t, segivf.Options{Dim: 1, Metric: segivf.L2}), map[string]any{"a": 1}
	for i, key := range []any{
		object, object, object, nil, 1, []any{"a", "a", 1.0}, "1", true, 2.5, uint64(1 << 63), float64(1 << 63), 1, "a",
	} {
		c.put(segivf.Doc{ID: string(rune('a' + i)), Vector: []float32{float32(i)}, Fields: map[string]any{"key": key}})
	}
	c.refresh()
	const all = "int64 1: e f; string a: f m; string 1: g; bool true: h; " +
		"float64 2.5: i; uint64 9223372036854775808: j k"
	for want, q := range map[string]segivf.Query{
		all:                                     {K: 1 << 62},
		"int64 1: e f":                          {K: 1},
		"int64 1: e f; string a: f m":           {K: 2},
		"int64 1: e f; string a: f":             {K: 5, Threshold: new(float32(6))},
		"int64 1: e l; string 1: g":             {K: 2, Filter: segivf.Not(segivf.IDs("f"))},
		"string 1: g; bool true: h; int64 1: l": {K: 4, Filter: segivf.IDs("a", "g", "h", "l")},
	} {
		q.Vector = []float32{0}
		if got := describeGroups(must(c.SearchGroups(t.Context(), q, "key", 2))); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}
