package lake

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/lake/internal/generation"
)

// inEngine returns a fresh index of the engine's with the current snapshot's rows, under ids that order ties alike.
func (f *fake) inEngine(metric Metric) *segivf.Index {
	ix, err := segivf.Open(f.TempDir(), segivf.Options{Columns: map[string]segivf.Column{
		"v": {Dim: fakeDim, Metric: metric, Precision: Float32}, "body": {Kind: segivf.TextColumn},
		"unused": {Dim: 1}}})
	must(f.T, err)
	var docs []segivf.Doc
	for _, file := range f.current() {
		for position, row := range f.rows[file.Path] {
			if file.Deletes == nil || !file.Deletes.(deletes).Contains(uint32(position)) {
				id := hex.EncodeToString([]byte(generation.File{Path: file.Path}.TextID(uint32(position))))
				doc := segivf.Doc{ID: id, Fields: map[string]any{
					"id": row.ID, "body": bodyOf(row.ID), "group": row.ID % fakeGroups, "part": file.Constants["part"]}}
				doc.Vectors = map[string][]float32{"unused": {1}} // A document must have some vector.
				if row.Vector != nil {
					doc.Vectors["v"] = row.Vector
				}
				docs = append(docs, doc)
			}
		}
	}
	must(f.T, ix.Upsert(f.Context(), docs...))
	must(f.T, ix.Refresh(f.Context()))
	return ix
}

func (f *fake) textQueries() (queries []Query) {
	for i, q := range []Query{
		{Text: "connections"}, {Text: "shards of a lake"}, {Text: "the"}, {Text: fmt.Sprint("disk ERR_", f.nextID-3)},
		{Text: "reset peers", Match: segivf.AllWords}, {Text: "connection reset", Match: segivf.Phrase},
		{Text: `timeout -connection`, Match: segivf.Syntax}, {Text: `+disk "reset peer"`, Match: segivf.Syntax},
		{Text: `run +the`, Match: segivf.Syntax}, {Text: "full", Filter: segivf.Lt("group", 2)},
		{Text: `peer -reset`, Match: segivf.Syntax, Filter: segivf.Gt("group", 2)},
	} {
		queries = append(queries, q)
		q.Vector = f.vector()
		queries = append(queries, q)
		q.Fusion = []segivf.Fusion{segivf.RRF, segivf.DBSF, segivf.WeightedSum}[i%3]
		queries = append(queries, q)
	}
	return append(queries, Query{Vector: f.vector()})
}

// checkTexts holds a searcher's hits against the engine's.
func (f *fake) checkTexts(s *Searcher, metric Metric, where string) SearchReport {
	f.Helper()
	const k = 12
	ix, queries := f.inEngine(metric), f.textQueries()
	defer ix.Close()
	answer := f.find(s, queries, QueryOptions{K: k, Recall: 1, Refine: 4})
	for i, q := range queries {
		asked := segivf.Query{Vector: q.Vector, Text: q.Text, Match: q.Match, Fusion: q.Fusion, Exact: true, K: 2 * k,
			Filter: segivf.And(q.Filter, filterOf(f.T, where)), WithFields: true}
		if q.Vector != nil {
			asked.Column = "v"
		}
		if q.Fusion == segivf.Balanced && q.Vector != nil {
			asked.K = k // which sets its scale
		}
		want, err := ix.Search(f.Context(), asked)
		must(f.T, err)
		scores := map[string]float32{}
		for _, hit := range want {
			scores[fmt.Sprint(hit.Fields["id"])] = hit.Score
		}
		if len(answer.Hits[i]) != min(k, len(want)) {
			f.Fatalf("%+v has %d hits, want %d", q, len(answer.Hits[i]), len(want))
		}
		for rank, hit := range answer.Hits[i] {
			if max(math.Abs(float64(hit.Score-want[rank].Score)), math.Abs(float64(hit.Score-scores[hit.ID]))) > 1e-4 {
				f.Fatalf("%+v: hit %d is %+v, want %+v", q, rank, hit, want[rank])
			}
		}
	}
	return answer.SearchReport
}

func TestTextsScoreAsInAFreshIndex(t *testing.T) {
	for seed, c := range []struct {
		vectors IndexOptions
		where   string
	}{{IndexOptions{Metric: Cosine}, ""}, {IndexOptions{Metric: L2, Precision: Int8}, "part != 1 and group != 4"}} {
		f, tb := newFake(t, uint64(seed))
		c.vectors.Column = "v"
		f.commit(f.file(300), f.file(300))
		s := f.searcher(tb, SearchOptions{Column: "v", Metric: c.vectors.Metric, TextColumn: "body", Where: c.where})
		f.checkTexts(s, c.vectors.Metric, c.where)
		for step := range 6 {
			if step%2 == 0 {
				f.index(tb, IndexOptions{Column: "body", Kind: KindText})
			} else if step%3 == 0 {
				f.index(tb, c.vectors)
			}
			f.change()
			must(t, s.Refresh(t.Context()))
			f.checkTexts(s, c.vectors.Metric, c.where)
		}
	}
}

func TestATextIndexIsKeptAsOthersAre(t *testing.T) {
	f, tb := newFake(t, 1)
	texts, queries := IndexOptions{Column: "body", Kind: KindText}, []Query{{Text: "disks"}, {Text: "reset lake"}, {}}
	search := func(o SearchOptions) Answer {
		o.TextColumn = "body"
		return f.find(f.searcher(tb, o), queries, QueryOptions{K: 7})
	}
	merged := 0
	for range 5 {
		f.commit(append(f.current(), f.file(110))...)
		r := f.index(tb, texts)
		merged += r.ShardsMerged
		if r.FilesRead != 1 || r.Kind != KindText || r.Rows != 100*int64(len(f.current())) {
			t.Fatalf("a refresh reports %+v", r)
		}
	}
	byIndex, byScan := search(SearchOptions{RequireIndex: true}), search(SearchOptions{Exact: true})
	if merged == 0 || byIndex.Method != ByIndex || byScan.Method != ByScan ||
		!reflect.DeepEqual(byIndex.Hits, byScan.Hits) {
		t.Fatalf("after %d merges, the index gives %+v, and a scan %+v", merged, byIndex, byScan)
	}
	if neutral := search(SearchOptions{Language: "neutral"}); neutral.Method != ByScan {
		t.Errorf("the index of another language served: %+v", neutral)
	}

	shards, err := filepath.Glob(filepath.Join(tb.folder, "body-text-english", "shard-*"))
	must(t, err)
	for _, shard := range shards {
		data, err := os.ReadFile(shard)
		must(t, err)
		if strings.Contains(string(data), *bodyOf(1)) {
			t.Errorf("%s has a copy of a text", shard)
		}
		must(t, os.WriteFile(shard, make([]byte, len(data)), 0o600))
	}
	tb.cache.Limit = -1
	if damaged := search(SearchOptions{}); len(damaged.Warnings) == 0 || !reflect.DeepEqual(damaged.Hits, byScan.Hits) {
		t.Errorf("with damaged shards the answer is %+v", damaged)
	}
	_, err = tb.Searcher(t.Context(), SearchOptions{TextColumn: "body", RequireIndex: true})
	if !errors.Is(err, ErrNoIndex) {
		t.Errorf("with damaged shards, a search that requires them gives %v", err)
	}

	f.index(tb, IndexOptions{Column: "v"})
	removed, err := tb.Drop(t.Context(), Selection{Column: "body"})
	must(t, err)
	left, err := tb.Status(t.Context(), Selection{})
	must(t, err)
	if removed.Pointers != 5 || removed.Files != 5+len(shards) || len(left) != 1 || left[0].Column != "v" {
		t.Errorf("drop removed %+v, and left %+v", removed, left)
	}
}

func TestTextIndexRefuses(t *testing.T) {
	f, tb := newFake(t, 2)
	f.commit(f.file(10))
	for want, o := range map[string]IndexOptions{
		"texts are strings":     {Column: "id", Kind: KindText},
		`"klingon" is none of`:  {Column: "body", Kind: KindText, Language: "klingon"},
		"has no metric":         {Column: "body", Kind: KindText, Metric: Dot},
		"only a text index has": {Column: "v", Language: "french"},
	} {
		if _, err := tb.Index(t.Context(), o); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAHybridQueryTakesItsVectorsFromFloat32Shards(t *testing.T) {
	f, tb := newFake(t, 3)
	tb.info.IDColumn = "" // Hits then need nothing of the table.
	rows := slices.DeleteFunc(f.rows[f.file(300).Path], func(row fakeRow) bool { return row.Vector == nil })
	f.commit(f.fileOf(rows...))
	queries := []Query{{Vector: f.vector(), Text: "lake"}}
	o := SearchOptions{Column: "v", TextColumn: "body"}
	want := f.find(f.searcher(tb, o), queries, QueryOptions{})
	f.index(tb, IndexOptions{})
	f.index(tb, IndexOptions{Column: "body", Kind: KindText})
	f.unreadable(f.current()...)
	if got := f.find(f.searcher(tb, o), queries, QueryOptions{Recall: 1}); !reflect.DeepEqual(got.Hits, want.Hits) {
		t.Errorf("the index gives %v, and a scan %v", got.Hits, want.Hits)
	}
}

func TestAFileWithoutVectorsStillHasTexts(t *testing.T) {
	for _, kind := range []Kind{KindShards, KindGraph, KindFiles} {
		f, tb := newFake(t, 4)
		f.commit(f.file(30), f.fileOf(fakeRow{ID: 1000}))
		f.index(tb, IndexOptions{Column: "v", Kind: kind})
		s := f.searcher(tb, SearchOptions{Column: "v", TextColumn: "body", Exact: kind != KindFiles})
		queries := []Query{{Text: "ERR_1000", Match: segivf.AllWords}, {Vector: f.vector()}}
		hits := f.find(s, queries, QueryOptions{K: 99}).Hits
		if len(hits[0]) != 1 || hits[0][0].ID != "1000" || len(hits[1]) != 30 {
			t.Errorf("%s: %v", kind, hits)
		}
	}
}
