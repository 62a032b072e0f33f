package lake

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/lake/internal/table"
)

// searcher returns one that the test's end closes.
func (f *fake) searcher(tb *Table, o SearchOptions) *Searcher {
	f.Helper()
	s, err := tb.Searcher(f.Context(), o)
	must(f.T, err)
	f.Cleanup(func() { must(f.T, s.Close()) })
	return s
}

func (f *fake) find(s *Searcher, queries []Query, o QueryOptions, columns ...string) Answer {
	f.Helper()
	answer, err := s.Find(f.Context(), queries, o, columns...)
	must(f.T, err)
	return answer
}

func filterOf(t *testing.T, text string) (f segivf.Filter) {
	t.Helper()
	if text != "" {
		f, _ = segivf.ParseFilter(text)
	}
	must(t, f.Err())
	return f
}

// kindsOfIndex are the ways in which shards hold a table of 900 rows.
var kindsOfIndex = map[string]IndexOptions{
	"shards":  {Column: "v"},
	"int8":    {Column: "v", Precision: Int8},
	"regions": {Column: "v", ShardRows: 150, Regions: RegionsByTable},
	"graph":   {Column: "v", Kind: KindGraph},
	"files":   {Column: "v", Kind: KindFiles},
}

func TestEachQueryHasItsOwnFilter(t *testing.T) {
	conditions := map[string]func(id, part int64) bool{
		"":                          func(int64, int64) bool { return true },
		"group = 3":                 func(id, _ int64) bool { return id%fakeGroups == 3 },
		"part = 1":                  func(_, part int64) bool { return part == 1 },
		"part != 1 and id >= 750":   func(id, part int64) bool { return part != 1 && id >= 750 },
		"body is null or part = 2":  func(id, part int64) bool { return bodyOf(id) == nil || part == 2 },
		"id() in (2, 7, 901, 9999)": func(id, _ int64) bool { return id == 2 || id == 7 || id == 901 },
		"id < 0":                    func(int64, int64) bool { return false },
	}
	for name, o := range kindsOfIndex {
		t.Run(name, func(t *testing.T) {
			f, tb := newFake(t, 1)
			f.commit(f.file(300), f.file(300), f.file(300))
			f.index(tb, o)
			files := append(f.current(), f.file(200))
			files[0].Deletes = deletes{roaring.BitmapOf(1, 2, 3, 100)}
			f.commit(files...)

			var queries []Query
			var keeps []func(id, part int64) bool
			for text, keep := range conditions {
				queries = append(queries, Query{Vector: f.vector(), Filter: filterOf(t, text)})
				keeps = append(keeps, func(id, part int64) bool { return keep(id, part) && id%fakeGroups != 5 })
			}
			s := f.searcher(tb, SearchOptions{Column: "v", Where: "group != 5"})
			all := f.find(s, queries, QueryOptions{K: math.MaxInt})
			nearest := f.find(s, queries, QueryOptions{K: 5, Recall: 1, Refine: 4})
			for q, hits := range all.Hits {
				live := f.live(f.history.Current, keeps[q])
				if len(hits) != len(live) || slices.ContainsFunc(hits, func(h Hit) bool { return live[h.ID] == nil }) {
					t.Errorf("query %d has %d hits, and %d rows pass its filter", q, len(hits), len(live))
				}
				if want := hits[:min(5, len(hits))]; !slices.Equal(nearest.Hits[q], want) {
					t.Errorf("query %d: the nearest are %v, want %v", q, nearest.Hits[q], want)
				}
			}
		})
	}
}

func TestFiltersReadTheirColumnsOnce(t *testing.T) {
	f, tb := newFake(t, 2)
	f.commit(f.file(500), f.file(500))
	f.index(tb, IndexOptions{Column: "v"})
	tb.info.IDColumn = "" // Hits then need nothing of the table.
	s := f.searcher(tb, SearchOptions{Column: "v"})
	below := func(id int) []Query { return []Query{{Vector: f.vector(), Filter: segivf.Lt("id", id)}} }
	f.find(s, below(1001), QueryOptions{K: 1000})
	f.unreadable(f.current()...)
	for id := 2; id < 40; id++ {
		if hits := f.find(s, below(id), QueryOptions{K: 100}).Hits[0]; len(hits) != id-1 {
			t.Fatalf("%d rows have an id below %d", len(hits), id)
		}
	}
}

func TestFiltersOnIDsThatRepeat(t *testing.T) {
	f, tb := newFake(t, 3)
	f.commit(f.file(35))
	s := f.searcher(tb, SearchOptions{Column: "v", IDColumn: "group"})
	hits := f.find(s, []Query{{Vector: f.vector(), Filter: segivf.IDs("3")}}, QueryOptions{}).Hits[0]
	if len(hits) != 5 {
		t.Errorf("5 rows have the id 3, but the hits are %v", hits)
	}
}

func TestHitsBringColumns(t *testing.T) {
	f, tb := newFake(t, 4)
	f.commit(f.file(400), f.file(400))
	f.index(tb, IndexOptions{Column: "v"})
	f.commit(append(f.current(), f.file(100))...)
	s, live := f.searcher(tb, SearchOptions{Column: "v"}), f.live(f.history.Current, nil)
	queries := []Query{{Vector: f.vector()}, {Vector: f.vector()}}
	answer := f.find(s, queries, QueryOptions{K: 60}, "body", "id", "part", "v", "body")
	plain := f.find(s, queries, QueryOptions{K: 60})
	if plain.Fields != nil || !reflect.DeepEqual(plain.Hits, answer.Hits) {
		t.Errorf("without columns the answer is %+v", plain)
	}
	for q, hits := range answer.Hits {
		for rank, hit := range hits {
			id, _ := strconv.ParseInt(hit.ID, 10, 64)
			at := slices.IndexFunc(f.current(), func(file table.File) bool { return file.Path == hit.File })
			want := map[string]any{"id": id, "body": nil, "part": f.current()[at].Constants["part"], "v": []any{}}
			if body := bodyOf(id); body != nil {
				want["body"] = *body
			}
			for _, x := range live[hit.ID] {
				want["v"] = append(want["v"].([]any), float64(x))
			}
			if got := answer.Fields[q][rank]; !reflect.DeepEqual(got, want) {
				t.Fatalf("hit %s has %v, want %v", hit.ID, got, want)
			}
		}
	}
}

func TestFindRefuses(t *testing.T) {
	f, tb := newFake(t, 5)
	f.commit(f.file(20))
	vectors, texts := f.searcher(tb, SearchOptions{Column: "v"}), f.searcher(tb, SearchOptions{TextColumn: "body"})
	good := Query{Vector: f.vector()}
	with := func(filter segivf.Filter) Query { return Query{Vector: good.Vector, Filter: filter} }
	for _, c := range []struct {
		s       *Searcher
		queries []Query
		columns []string
		want    string
	}{
		{vectors, []Query{good}, []string{"bodu"}, `no column "bodu"; the nearest is "body"`},
		{vectors, []Query{good, with(segivf.Eq("grope", 1))}, nil, `query 1: filter: table fake has no column "grope"`},
		{vectors, []Query{with(segivf.Eq("a[", 1))}, nil, "query 0: filter:"},
		{vectors, []Query{with(segivf.HasVector("v"))}, nil, "the values of the table's columns"},
		{vectors, []Query{good, {}}, nil, "query 1 has 0 values"},
		{vectors, []Query{{Text: "peer"}}, nil, "no text column"},
		{texts, []Query{good}, nil, "no vector column"},
		{texts, []Query{{Text: "peer", Match: 9}}, nil, "is unknown"},
	} {
		_, err := c.s.Find(t.Context(), c.queries, QueryOptions{}, c.columns...)
		if !errors.Is(err, segivf.ErrInvalid) || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestBadVectorsAreSkippedOnRequest(t *testing.T) {
	for name, o := range kindsOfIndex {
		t.Run(name, func(t *testing.T) {
			f, tb := newFake(t, 6)
			withBad := func() table.File {
				nan, infinite := f.vector(), f.vector()
				nan[3], infinite[0] = float32(math.NaN()), float32(math.Inf(1))
				f.nextID += 4
				return f.fileOf(fakeRow{-1, []float32{1, 2}}, fakeRow{-2, nan}, fakeRow{f.nextID, f.vector()},
					fakeRow{-3, infinite})
			}
			good := func() map[string][]float32 {
				return f.live(f.history.Current, func(id, _ int64) bool { return id > 0 })
			}
			first := withBad()
			f.commit(first, f.file(450), f.file(450))
			if _, err := tb.Index(t.Context(), o); err == nil {
				t.Fatal("by default a bad vector is no error")
			}
			skipping := SearchOptions{Metric: Cosine, SkipBadVectors: true}
			if r := f.check(tb, skipping, good()); r.BadVectors != 3 {
				t.Errorf("a scan reports %+v", r)
			}
			o.SkipBadVectors = true
			if r := f.index(tb, o); r.BadVectors != 3 || r.Dim != fakeDim {
				t.Errorf("a build reports %+v", r)
			}

			second := withBad()
			first.Deletes = deletes{roaring.BitmapOf(1)}
			f.commit(append(f.current()[1:], first, second)...)
			f.check(tb, skipping, good())
			strict := f.searcher(tb, SearchOptions{Column: "v"})
			_, err := strict.Search(t.Context(), [][]float32{f.vector()}, QueryOptions{})
			if !strings.Contains(fmt.Sprint(err), `.parquet: row 0 of column "v"`) {
				t.Errorf("by default a scan gives %v", err)
			}
			f.index(tb, o)
			f.check(tb, skipping, good())
			statuses, err := tb.Status(t.Context(), Selection{})
			must(t, err)
			if statuses[0].BadVectors != 5 {
				t.Errorf("after a refresh the status is %+v", statuses[0])
			}
		})
	}
}
