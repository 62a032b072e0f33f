package lake

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/lake/internal/table"
)

// similarity is the score in float64, negated under L2.
func similarity(metric Metric, a, b []float32) float64 {
	var dot, aa, bb, gap float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		dot, aa, bb, gap = dot+x*y, aa+x*x, bb+y*y, gap+(x-y)*(x-y)
	}
	switch metric {
	case Cosine:
		return dot / math.Sqrt(aa*bb)
	case L2:
		return -math.Sqrt(gap)
	}
	return dot
}

// check searches for every row, which shows one that is dead or missed, and then for the nearest.
func (f *fake) check(tb *Table, o SearchOptions, live map[string][]float32) SearchReport {
	f.Helper()
	o.Column = "v"
	s, err := tb.Searcher(f.Context(), o)
	must(f.T, err)
	defer s.Close()
	query := f.vector()
	all, err := s.Search(f.Context(), [][]float32{query}, QueryOptions{K: math.MaxInt})
	must(f.T, err)
	unseen, last := maps.Clone(live), math.Inf(1)
	for _, hit := range all.Hits[0] {
		vector, ok := unseen[hit.ID]
		if !ok {
			f.Fatalf("row %s is dead, or came twice", hit.ID)
		}
		delete(unseen, hit.ID)
		got := float64(hit.Score)
		if o.Metric == L2 {
			got = -got
		}
		if want := similarity(o.Metric, query, vector); math.Abs(got-want) > 1e-4 || got > last {
			f.Fatalf("row %s scores %v after %v, want %v", hit.ID, got, last, want)
		}
		last = got
	}
	if len(unseen) > 0 {
		f.Fatalf("%d of %d rows were missed", len(unseen), len(live))
	}
	nearest, err := s.Search(f.Context(), [][]float32{query}, QueryOptions{K: 5, Recall: 1})
	must(f.T, err)
	if want := all.Hits[0][:min(5, len(live))]; !slices.Equal(nearest.Hits[0], want) {
		f.Fatalf("the nearest are %v, want %v", nearest.Hits[0], want)
	}
	return all.SearchReport
}

// change commits one random change.
func (f *fake) change() {
	files := f.current()
	at := f.random.IntN(max(len(files), 1))
	switch kind := f.random.IntN(10); {
	case kind < 4 || len(files) == 0:
		f.commit(append(files, f.file(1+f.random.IntN(700)))...)
	case kind < 5:
		f.commit(slices.Delete(files, at, at+1)...)
	case kind < 8: // New deletes, which may also bring rows back.
		dead := roaring.New()
		if old, ok := files[at].Deletes.(deletes); ok && kind > 5 {
			dead = old.Clone()
		}
		rows := len(f.rows[files[at].Path])
		for range f.random.IntN(rows + 1) {
			dead.Add(uint32(f.random.IntN(rows)))
		}
		files[at].Deletes = deletes{dead}
		f.commit(files...)
	case kind < 9: // The files of an old snapshot come back.
		f.commit(f.files[f.anySnapshot()]...)
	default: // a rollback
		f.history.Current = f.anySnapshot()
	}
}

func (f *fake) anySnapshot() string {
	return slices.Sorted(maps.Keys(f.history.Retained))[f.random.IntN(len(f.history.Retained))]
}

func TestRandomHistories(t *testing.T) {
	for seed, o := range []IndexOptions{
		{Metric: Cosine}, {Metric: L2, Precision: Int8, Coarse: RaBitQ},
		{Metric: Dot, ShardRows: 1500}, {Metric: Cosine, Kind: KindFiles}, {Metric: Dot, Precision: Int6},
		{Metric: Cosine, Kind: KindGraph, ShardRows: 2500},
		{Metric: Cosine, ShardRows: 200},
	} {
		t.Run(fmt.Sprint(o.Metric, seed), func(t *testing.T) {
			f, tb := newFake(t, uint64(seed))
			o.Column = "v"
			f.commit(f.file(900), f.file(900))
			changes := 40
			if testing.Short() { // as under the race detector
				changes = 15
			}
			for range changes {
				f.change()
				now := f.live(f.history.Current, nil)
				switch f.random.IntN(6) {
				case 0, 1, 2:
					r, err := tb.Index(t.Context(), o)
					must(t, err)
					if o.Kind != KindFiles && r.Rows != int64(len(now)) || r.Tombstones*4 > r.Rows {
						t.Fatalf("%+v, for %d rows", r, len(now))
					}
				case 3:
					if old := f.anySnapshot(); old != f.history.Current {
						delete(f.history.Retained, old)
					}
					_, err := tb.GC(t.Context(), GCOptions{Grace: -1})
					must(t, err)
				}
				old := f.anySnapshot()
				filtered := f.live(old, func(id, part int64) bool { return part != 1 && id > 500 })
				warnings := slices.Concat(f.check(tb, SearchOptions{Metric: o.Metric}, now).Warnings,
					f.check(tb, SearchOptions{Metric: o.Metric, Snapshot: old, Where: "part != 1 and id > 500"},
						filtered).Warnings)
				if len(warnings) > 0 {
					t.Fatal(warnings)
				}
			}
		})
	}
}

func glob(t *testing.T, parts ...string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(parts...))
	must(t, err)
	return paths
}

func TestTheCacheKeepsItsCapAndSurvivesDamage(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.file(500), f.file(500), f.file(500))
	r, err := tb.Index(t.Context(), IndexOptions{Column: "v", ShardRows: 500})
	must(t, err)
	live, strict := f.live("1", nil), SearchOptions{Metric: Cosine, RequireIndex: true}
	stranger := filepath.Join(tb.cache.Dir, "notes.txt")
	must(t, os.WriteFile(stranger, nil, 0o600))

	tb.cache.Limit = r.Bytes / 2
	f.check(tb, strict, live)
	if cached := glob(t, tb.cache.Dir, "*"); len(cached) != 2 || cached[1] != stranger {
		t.Fatalf("a cache with room for one shard of three holds %v", cached)
	}

	tb.cache.Limit = r.Bytes
	f.check(tb, strict, live)
	before := tb.BytesRead()
	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v"})
	must(t, err)
	defer s.Close()
	if read := tb.BytesRead() - before; read > r.Bytes/10 {
		t.Errorf("with every shard cached, %d bytes were read", read)
	}

	for _, path := range glob(t, tb.cache.Dir, "*.ranges") {
		if os.Truncate(path, 0) != nil {
			t.Skip("this system protects a mapped file")
		}
	}
	answer, err := s.Search(t.Context(), [][]float32{live["7"]}, QueryOptions{})
	if err != nil || answer.Method != ByScan || answer.Hits[0][0].ID != "7" {
		t.Errorf("with its mappings cut short, a searcher gives %+v, %v", answer, err)
	}
	f.check(tb, strict, live)
}

func TestAShardIsReadByRange(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.file(30_000))
	r, err := tb.Index(t.Context(), IndexOptions{Column: "v"})
	must(t, err)
	old := filepath.Join(tb.cache.Dir, "shard-a.puffin.segivf-shard")
	must(t, os.WriteFile(old, nil, 0o600))
	tb.cache.Limit = 1 // which fetches nothing ahead
	before := tb.BytesRead()
	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v", RequireIndex: true})
	must(t, err)
	defer s.Close()
	if read := tb.BytesRead() - before; read > r.Bytes/5 {
		t.Errorf("opening read %d of %d bytes", read, r.Bytes)
	}
	if cached := glob(t, tb.cache.Dir, "*"); len(cached) != 1 || cached[0] == old {
		t.Errorf("the cache holds %v", cached)
	}
	answer, err := s.Search(t.Context(), [][]float32{f.live("1", nil)["7"]}, QueryOptions{K: 1})
	if err != nil || answer.Hits[0][0].ID != "7" {
		t.Errorf("%+v, %v", answer, err)
	}
}

func TestAMergeReadsTheTableInPlaceOfADamagedShard(t *testing.T) {
	f, tb := newFake(t, 1)
	a, b := f.file(300), f.file(300)
	f.commit(a, b)
	_, err := tb.Index(t.Context(), IndexOptions{Column: "v"})
	must(t, err)
	shard := glob(t, tb.folder, "*", "shard-*")[0]
	data, err := os.ReadFile(shard)
	must(t, err)
	data[len(data)/2] ^= 1
	must(t, os.WriteFile(shard, data, 0o600))
	if _, err := tb.Searcher(t.Context(), SearchOptions{Column: "v", RequireIndex: true}); !errors.Is(err, ErrNoIndex) {
		t.Fatal(err)
	}
	f.commit(a)
	_, err = tb.Index(t.Context(), IndexOptions{Column: "v"})
	must(t, err)
	f.check(tb, SearchOptions{Metric: Cosine, RequireIndex: true}, f.live("2", nil))
}

func TestABatchReadsEachPageOnce(t *testing.T) {
	f, tb := newFake(t, 1)
	file := f.file(4000)
	f.commit(file)
	r, err := tb.Index(t.Context(), IndexOptions{Column: "v", Precision: Int8})
	must(t, err)
	opening := tb.BytesRead()
	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v"})
	must(t, err)
	queries := make([][]float32, 100)
	for i := range queries {
		queries[i] = f.vector()
	}
	batch, err := s.Search(t.Context(), queries, QueryOptions{})
	must(t, err)
	if read := tb.BytesRead() - opening; read > file.Size+r.Bytes+20<<10 {
		t.Errorf("opening and a batch read %d bytes of a file of %d and an index of %d", read, file.Size, r.Bytes)
	}
	var searches sync.WaitGroup
	for i := range queries {
		searches.Go(func() {
			one, err := s.Search(t.Context(), queries[i:i+1], QueryOptions{})
			if err != nil || !reflect.DeepEqual(one.Hits[0], batch.Hits[i]) {
				t.Errorf("query %d alone gives %v, %v; in the batch %v", i, one.Hits, err, batch.Hits[i])
			}
		})
	}
	searches.Wait()
	s.Close()
	if _, err := s.Search(t.Context(), queries, QueryOptions{}); !errors.Is(err, errs.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestBadVectorsAreNamedUnlessDeleted(t *testing.T) {
	for want, bad := range map[string][]float32{
		"has 3 values, not 20": {1, 2, 3},
		"NaN":                  append(make([]float32, fakeDim-1), float32(math.NaN())),
	} {
		f, tb := newFake(t, 1)
		file := f.fileOf(fakeRow{1, f.vector()}, fakeRow{2, bad}, fakeRow{3, f.vector()})
		f.commit(file)
		_, err := tb.Index(t.Context(), IndexOptions{Column: "v"})
		if err == nil || !strings.Contains(err.Error(), file.Path+`: row 1 of column "v"`) ||
			!strings.Contains(err.Error(), want) || f.pointers != nil {
			t.Errorf("want %s: %v", want, err)
		}
		file.Deletes = deletes{roaring.BitmapOf(1)}
		f.commit(file)
		_, err = tb.Index(t.Context(), IndexOptions{Column: "v", Precision: Int8})
		must(t, err)
		f.check(tb, SearchOptions{Metric: Cosine}, f.live("2", nil))
	}
}

func TestANewDimensionIsScannedUntilARebuild(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.fileOf(fakeRow{1, []float32{1, 2}}))
	o := IndexOptions{Column: "v", Metric: Dot, Precision: Int8}
	_, err := tb.Index(t.Context(), o)
	must(t, err)
	f.commit(f.file(100))
	if r := f.check(tb, SearchOptions{Metric: Dot}, f.live("2", nil)); r.Method != ByScan {
		t.Errorf("%+v", r)
	}
	if _, err := tb.Index(t.Context(), o); err == nil || !strings.Contains(err.Error(), "--rebuild") {
		t.Errorf("a refresh: %v", err)
	}
	r, err := tb.Index(t.Context(), IndexOptions{Column: "v", Rebuild: true})
	if err != nil || r.Dim != fakeDim || r.Metric != Dot || r.Precision != Int8 {
		t.Errorf("a rebuild: %+v, %v", r, err)
	}
}

func TestACentreFromAFewRowsIsReplacedOnce(t *testing.T) {
	f, tb := newFake(t, 1)
	var files []table.File
	for i, step := range []struct{ rows, read int }{{3, 1}, {1100, 1}, {1100, 3}, {3000, 1}} {
		files = append(files, f.file(step.rows))
		f.commit(files...)
		if r, err := tb.Index(t.Context(), IndexOptions{Column: "v"}); err != nil || r.FilesRead != step.read {
			t.Fatalf("step %d: %+v, %v", i, r, err)
		}
		f.check(tb, SearchOptions{Metric: Cosine}, f.live(f.history.Current, nil))
	}
}

func TestARoughScoreDoesNotDisplaceANewRow(t *testing.T) {
	f, tb := newFake(t, 1)
	old := f.file(300)
	f.commit(old)
	_, err := tb.Index(t.Context(), IndexOptions{Column: "v", Metric: Dot, Precision: Int8})
	must(t, err)
	// Each new row beats its old twin by less than an INT8 record's error.
	var twins []fakeRow
	var queries [][]float32
	for _, row := range f.rows[old.Path][:39] {
		twin := fakeRow{-row.ID, slices.Clone(row.Vector)}
		for i := range twin.Vector {
			twin.Vector[i] *= 1.00001
		}
		twins, queries = append(twins, twin), append(queries, row.Vector)
	}
	f.commit(old, f.fileOf(twins...))
	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v", Where: "id < 40"})
	must(t, err)
	defer s.Close()
	answer, err := s.Search(t.Context(), queries, QueryOptions{K: 1, Refine: 1})
	must(t, err)
	for q, hits := range answer.Hits {
		if !strings.HasPrefix(hits[0].ID, "-") {
			t.Errorf("query %d finds the old row %s", q, hits[0].ID)
		}
	}
}

func TestAMergeSurvivesADamagedCopyInTheCache(t *testing.T) {
	f, tb := newFake(t, 1)
	a, b := f.file(300), f.file(300)
	f.commit(a, b)
	_, err := tb.Index(t.Context(), IndexOptions{Column: "v"})
	must(t, err)
	strict := SearchOptions{Metric: Cosine, RequireIndex: true}
	f.check(tb, strict, f.live("1", nil))
	cached := glob(t, tb.cache.Dir, "*.ranges")[0]
	data, err := os.ReadFile(cached)
	must(t, err)
	data[len(data)/2] ^= 1
	must(t, os.WriteFile(cached, data, 0o600))

	f.commit(a)
	_, err = tb.Index(t.Context(), IndexOptions{Column: "v"})
	must(t, err)
	f.check(tb, strict, f.live("2", nil))
	f.check(tb, SearchOptions{Metric: Cosine, RequireIndex: true, Snapshot: "1"}, f.live("1", nil))
}

func TestABuildPublishesNoShardThatGCHasRemoved(t *testing.T) {
	f, tb := newFake(t, 1)
	o, old := IndexOptions{Column: "v"}, f.file(300)
	f.commit(old, f.file(10))
	_, err := tb.Index(t.Context(), o)
	must(t, err)
	f.commit(old)
	slow, err := tb.planBuild(t.Context(), o, 1)
	must(t, err)

	_, err = tb.Index(t.Context(), IndexOptions{Column: "v", Snapshot: "1", Rebuild: true})
	must(t, err)
	_, err = tb.GC(t.Context(), GCOptions{Grace: -1})
	must(t, err)
	if _, err := tb.commit(t.Context(), slow, nil); err == nil || !strings.Contains(err.Error(), "run again") {
		t.Errorf("the commit of a removed shard: %v", err)
	}
	f.check(tb, SearchOptions{Metric: Cosine, RequireIndex: true}, f.live("2", nil))
}

func TestOnlyEqualityPrunesByBucket(t *testing.T) {
	f, tb := newFake(t, 1)
	ids := []int64{math.MinInt64, -3, 0, 7, 1<<53 + 1, math.MaxInt64}
	var files []table.File
	for _, id := range ids {
		file := f.fileOf(fakeRow{id, f.vector()})
		file.MayHold = func(_ table.Column, value any) bool { return value == id }
		files = append(files, file)
	}
	f.commit(files...)
	cases := map[string][]int64{
		"id in (-3, 7.0, 8)": {-3, 7}, "id = 7 or id = 0": {0, 7}, "id = 6.5": nil, "id = '7'": nil,
		"id between 6 and 8": {7}, "id > 0": ids[3:], "id != 0 and id < 7": ids[:2], "id is not null": ids,
	}
	for _, id := range ids {
		cases[fmt.Sprint("id = ", id)] = []int64{id}
	}
	for where, want := range cases {
		r := f.check(tb, SearchOptions{Metric: Cosine, Where: where},
			f.live("1", func(id, _ int64) bool { return slices.Contains(want, id) }))
		equality := strings.Contains(where, " = ") || strings.Contains(where, " in ")
		if equality && want != nil && r.FilesPruned != len(ids)-len(want) {
			t.Errorf("%s pruned %d files", where, r.FilesPruned)
		}
	}
}
