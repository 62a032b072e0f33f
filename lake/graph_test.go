package lake

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/table"
)

// refreshGraph indexes the current snapshot, checks the result, and returns its shards.
func (f *fake) refreshGraph(tb *Table, o IndexOptions) (IndexReport, []generation.Shard) {
	f.Helper()
	o.Column, o.Kind = "v", KindGraph
	r, err := tb.Index(f.Context(), o)
	must(f.T, err)
	strict := SearchOptions{Metric: r.Metric, RequireIndex: true}
	if found := f.check(tb, strict, f.live(f.history.Current, nil)); found.Method != ByIndex {
		f.Fatalf("after %+v, a search reports %+v", r, found)
	}
	p := f.pointers[len(f.pointers)-1]
	g, err := tb.store(p.Index).Get(f.Context(), p.Generation)
	must(f.T, err)
	return r, g.Shards
}

func firstRows(n uint64) deletes { return deletes{roaring.Flip(roaring.New(), 0, n)} }

func TestAGraphTakesInsertsAndIsRebuiltAtAFifth(t *testing.T) {
	for _, o := range []IndexOptions{{Metric: Dot}, {Metric: L2, Precision: Int8, Coarse: RaBitQ}} {
		f, tb := newFake(t, 1)
		f.commit(f.file(600))
		_, first := f.refreshGraph(tb, o)
		for range 7 {
			f.commit(append(f.current(), f.file(20))...)
			r, shards := f.refreshGraph(tb, o)
			if vectors := shards[0].Graph.Vectors; r.Shards != 1 || r.FilesRead != 1 || r.ShardsMerged != 0 ||
				vectors[0] != first[0].Graph.Vectors[0] || len(vectors) > 4 {
				t.Fatalf("an insert gives %+v, and the blobs %+v", r, vectors)
			}
		}
		f.commit(append(f.current(), f.fileOf(fakeRow{ID: -1}))...)
		if r, _ := f.refreshGraph(tb, o); r.ShardsWritten != 0 {
			t.Errorf("a file of nulls gives %+v", r)
		}

		files := f.current()
		files[0].Deletes = firstRows(140)
		f.commit(append(files, f.file(20))...)
		if r, _ := f.refreshGraph(tb, o); r.Tombstones != 137 || r.ShardsMerged != 0 {
			t.Errorf("with 19%% dead: %+v", r)
		}
		files = f.current()
		files[0].Deletes = firstRows(160)
		f.commit(append(files, f.file(20))...)
		must(t, os.Rename(files[0].Path, files[0].Path+".hidden"))
		r, err := tb.Index(t.Context(), IndexOptions{Column: "v"})
		if err != nil || r.Kind != KindGraph || r.Tombstones != 0 || r.Shards != 1 || r.ShardsMerged != 1 {
			t.Errorf("with 21%% dead: %+v, %v", r, err)
		}
		must(t, os.Rename(files[0].Path+".hidden", files[0].Path))

		// The eighth snapshot needs vectors that were written for the first.
		maps.DeleteFunc(f.history.Retained, func(id string, _ table.Snapshot) bool {
			return id != "8" && id != f.history.Current
		})
		if removed, err := tb.GC(t.Context(), GCOptions{Grace: -1}); err != nil || removed.Files == 0 {
			t.Errorf("gc: %+v, %v", removed, err)
		}
		for id := range f.history.Retained {
			at := SearchOptions{Metric: o.Metric, Snapshot: id, RequireIndex: true}
			if found := f.check(tb, at, f.live(id, nil)); found.IndexSnapshot != id {
				t.Errorf("at snapshot %s: %+v", id, found)
			}
		}
	}
}

func TestEachDamagedBlobOfAGraphIsScannedAndRepaired(t *testing.T) {
	for blob := range 3 {
		for name, harm := range map[string]func(path string, data []byte) error{
			"remove":   func(path string, _ []byte) error { return os.Remove(path) },
			"truncate": func(path string, data []byte) error { return os.Truncate(path, int64(len(data)/2)) },
			"flip": func(path string, data []byte) error {
				data[100] ^= 1
				return os.WriteFile(path, data, 0o600)
			},
		} {
			f, tb := newFake(t, 1)
			tb.cache.Limit = -1
			f.commit(f.file(260))
			f.refreshGraph(tb, IndexOptions{})
			f.commit(append(f.current(), f.file(20))...)
			_, shards := f.refreshGraph(tb, IndexOptions{})
			path := tb.store(f.pointers[0].Index).URI(shards[0].Blobs()[blob].File)
			data, err := os.ReadFile(path)
			must(t, errors.Join(err, harm(path, data)))

			found := f.check(tb, SearchOptions{Metric: Cosine}, f.live("2", nil))
			if found.Method != ByScan || !strings.Contains(fmt.Sprint(found.Warnings), path) {
				t.Errorf("%s blob %d: a search reports %+v", name, blob, found)
			}
			status, err := tb.Status(t.Context(), Selection{})
			if err != nil || (len(status[0].Warnings) == 0) != (name == "flip") {
				t.Errorf("%s blob %d: the status is %+v, %v", name, blob, status, err)
			}
			// An insert reads all but the floats, so it finds this damage as a check does.
			if blob == 1 {
				f.commit(append(f.current(), f.file(20))...)
			}
			f.refreshGraph(tb, IndexOptions{Verify: blob != 1})
		}
	}
}

func TestLargeGraphsAreWalkedByRange(t *testing.T) {
	if testing.Short() {
		t.Skip("a walk needs thousands of rows")
	}
	f, tb := newFake(t, 1)
	f.commit(f.file(9000), f.file(9000), f.file(500), f.file(500))
	r, err := tb.Index(t.Context(), IndexOptions{Column: "v", Kind: KindGraph, ShardRows: 9000})
	if err != nil || r.Shards != 3 {
		t.Fatalf("%+v, %v", r, err)
	}
	tb.cache.Limit = 1 // which fetches nothing ahead, and keeps only what a search is using
	before := tb.BytesRead()
	s, err := tb.Searcher(t.Context(), SearchOptions{Column: "v", RequireIndex: true})
	must(t, err)
	defer s.Close()
	if read := tb.BytesRead() - before; read > r.Bytes/10 {
		t.Errorf("opening read %d of %d bytes", read, r.Bytes)
	}
	// Two queries share a filter that leaves enough rows for a walk, and one has a filter that doesn't.
	queries, least := make([]Query, 10), []int64{3: 2000, 4: 2000, 5: 17_500, 9: 0}
	for q := range queries {
		queries[q].Vector = f.vector()
		if least[q] > 0 {
			queries[q].Filter = segivf.Gte("id", least[q])
		}
	}
	o := QueryOptions{K: 10, Recall: 0.9}
	answer, err := s.Find(t.Context(), queries, o)
	must(t, err)
	found := 0
	for q, hits := range answer.Hits {
		var scores []float64
		live := f.live("1", func(id, _ int64) bool { return id >= least[q] })
		for _, vector := range live {
			scores = append(scores, similarity(Cosine, queries[q].Vector, vector))
		}
		slices.Sort(scores)
		for _, hit := range hits {
			if live[hit.ID] == nil {
				t.Fatalf("query %d finds row %s", q, hit.ID)
			}
			if similarity(Cosine, queries[q].Vector, live[hit.ID]) >= scores[len(scores)-o.K] {
				found++
			}
		}
	}
	if found < 90 {
		t.Errorf("%d of 100 neighbours were found", found)
	}
	alone, err := s.Find(t.Context(), queries[4:5], o)
	if err != nil || !slices.Equal(alone.Hits[0], answer.Hits[4]) {
		t.Errorf("a query alone gives %v, %v; in the batch %v", alone.Hits, err, answer.Hits[4])
	}

	// Damage that opening doesn't reach is met by a search.
	for _, path := range glob(t, tb.folder, "*", "shard-*") {
		data, err := os.ReadFile(path)
		must(t, err)
		clear(data[20<<10 : len(data)/2])
		must(t, os.WriteFile(path, data, 0o600))
	}
	tb.cache.Limit = -1
	damaged, err := tb.Searcher(t.Context(), SearchOptions{Column: "v"})
	must(t, err)
	defer damaged.Close()
	scanned, err := damaged.Find(t.Context(), queries[5:6], o)
	if err != nil || scanned.Method != ByScan || scanned.Hits[0][0] != answer.Hits[5][0] {
		t.Errorf("damaged graphs give %+v, %v", scanned, err)
	}
}

func TestAGraphRefusesWhatItCannotHold(t *testing.T) {
	f, tb := newFake(t, 1)
	f.commit(f.file(10))
	_, err := tb.Index(t.Context(), IndexOptions{Column: "v", Kind: KindGraph, Precision: Int6})
	if !strings.Contains(fmt.Sprint(err), "float32 or int8, not int6") || f.pointers != nil {
		t.Errorf("%v, with the pointers %v", err, f.pointers)
	}
	f.refreshGraph(tb, IndexOptions{})
	_, err = tb.Index(t.Context(), IndexOptions{Column: "v", Kind: KindShards})
	if !strings.Contains(fmt.Sprint(err), "--rebuild") {
		t.Errorf("a change of kind: %v", err)
	}
}
