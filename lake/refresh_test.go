package lake

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/lake/internal/table"
)

// unreadable fills files with zeros, so that only what has been kept of them can serve.
func (f *fake) unreadable(files ...table.File) {
	for _, file := range files {
		must(f.T, os.WriteFile(file.Path, make([]byte, file.Size), 0o600))
	}
}

func TestRefreshKeepsWhatItHasRead(t *testing.T) {
	for _, kind := range []string{"shards", "regions", "graph"} {
		t.Run(kind, func(t *testing.T) {
			f, tb := newFake(t, 1)
			tb.cache.Limit, tb.info.IDColumn = -1, ""
			f.commit(f.file(450), f.file(450))
			f.index(tb, kindsOfIndex[kind])
			s := f.searcher(tb, SearchOptions{Column: "v", TextColumn: "body", Where: "group != 5"})
			queries := []Query{{Vector: f.vector(), Filter: segivf.Gt("id", 10)},
				{Text: "ERR_13", Match: segivf.AllWords}, {Text: "ERR_14", Match: segivf.AllWords}}
			f.find(s, queries, QueryOptions{K: math.MaxInt})

			// The old files and the shards can no longer be read.
			files := f.current()
			f.unreadable(files...)
			shards, err := filepath.Glob(filepath.Join(tb.folder, "*", "shard-*"))
			must(t, err)
			for _, shard := range shards {
				must(t, os.Truncate(shard, 0))
			}
			files[0].Deletes = deletes{roaring.BitmapOf(12, 20)}
			f.commit(append(files, f.file(50))...)
			must(t, s.Refresh(t.Context()))
			passes := func(id, _ int64) bool { return id%fakeGroups != 5 && id > 10 }
			answer := f.find(s, queries, QueryOptions{K: math.MaxInt})
			hits, want := answer.Hits, len(f.live("2", passes))
			if len(hits[0]) != want || len(hits[1]) != 0 || len(hits[2]) != 1 || answer.Warnings != nil {
				t.Errorf("%+v has %d hits, want %d; the texts have %v",
					answer.SearchReport, len(hits[0]), want, hits[1:])
			}
		})
	}
}

func TestRefreshWhileSearching(t *testing.T) {
	f, tb := newFake(t, 2)
	f.commit(f.file(300))
	s, query := f.searcher(tb, SearchOptions{Column: "v"}), [][]float32{f.vector()}
	var (
		wanted    sync.Map // the number of rows, by snapshot
		searchers sync.WaitGroup
	)
	wanted.Store("1", len(f.live("1", nil)))
	ctx, stop := context.WithCancel(t.Context())
	searched := make(chan bool)
	for range 2 {
		searchers.Go(func() {
			for ctx.Err() == nil {
				answer, err := s.Search(t.Context(), query, QueryOptions{K: math.MaxInt})
				if rows, _ := wanted.Load(answer.Snapshot); err != nil || len(answer.Hits[0]) != rows {
					t.Errorf("snapshot %s should have %v rows: %v", answer.Snapshot, rows, err)
				}
				select {
				case searched <- true:
				case <-ctx.Done():
				}
			}
		})
	}
	defer searchers.Wait()
	defer stop()
	for step := range 8 {
		f.change()
		wanted.Store(f.history.Current, len(f.live(f.history.Current, nil)))
		if step%2 == 0 {
			f.index(tb, IndexOptions{Column: "v"})
		}
		<-searched
		must(t, s.Refresh(t.Context()))
		if served := f.find(s, nil, QueryOptions{}).Snapshot; served != f.history.Current {
			t.Fatalf("it serves snapshot %s, not %s", served, f.history.Current)
		}
	}
}

func TestAFailedRefreshLeavesTheOldSnapshot(t *testing.T) {
	f, tb := newFake(t, 3)
	f.commit(f.file(100))
	s := f.searcher(tb, SearchOptions{Column: "v", Where: "group = 1"})
	pinned := f.searcher(tb, SearchOptions{Column: "v", Snapshot: "1"})
	f.index(tb, IndexOptions{Column: "v"})
	broken := f.file(10)
	f.unreadable(broken)
	f.commit(append(f.current(), broken)...)
	query := []Query{{Vector: f.vector()}}
	err := s.Refresh(t.Context())
	if served := f.find(s, query, QueryOptions{}).Snapshot; err == nil || served != "1" {
		t.Errorf("Refresh gave %v, and snapshot %s serves", err, served)
	}

	must(t, pinned.Refresh(t.Context()))
	if r := f.find(pinned, query, QueryOptions{}); r.Snapshot != "1" || r.Method != ByIndex {
		t.Errorf("a named snapshot should stay, and get its index: %+v", r.SearchReport)
	}
	must(t, s.Close())
	if err := s.Refresh(t.Context()); !errors.Is(err, segivf.ErrClosed) {
		t.Errorf("after Close, Refresh gives %v", err)
	}
}
