package engine_test

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

// openSharing opens n new indexes with the same options.
func openSharing(t *testing.T, n int, o Options) []*Index {
	indexes := make([]*Index, n)
	for i := range indexes {
		ix, err := Open(t.TempDir(), o)
		ok(t, err)
		t.Cleanup(func() { _ = ix.Close() })
		indexes[i] = ix
	}
	return indexes
}

func numberedDocs(from, to int) (docs []Doc) {
	for i := from; i < to; i++ {
		docs = append(docs, Doc{ID: idOf(i), Vector: factOf(i).vector(""), Fields: map[string]any{"n": i}})
	}
	return docs
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestResourcesBoundCachedFilters(t *testing.T) {
	const rows, budget = 2000, 128 << 10
	growth := func(shared *Resources) int64 {
		indexes := openSharing(t, 20, Options{Dim: 8, Resources: shared})
		for _, ix := range indexes {
			ok(t, errors.Join(ix.Upsert(bg, numberedDocs(0, rows)...), ix.Commit(bg), hidden.Of(ix).AwaitIdle(bg)))
		}
		before := liveHeap()
		for n := range 32 {
			for _, ix := range indexes {
				if got, err := ix.Count(bg, Lt("n", n%16)); err != nil || got != n%16 {
					t.Fatalf("%d rows are below %d: %v", got, n%16, err)
				}
			}
		}
		return liveHeap() - before
	}
	shared, apart := growth(&Resources{CacheBudget: budget}), growth(nil)
	forCopies := new(Resources)
	hidden.Of(forCopies).CopyBudget = budget
	copies := growth(forCopies)
	if max(shared, copies) > budget/2 || apart < budget/2 {
		t.Errorf("filters hold %d and %d bytes under shared budgets, and %d without one", shared, copies, apart)
	}
}

func TestResourcesBoundBuffersAndMerges(t *testing.T) {
	const memory, rowBytes, batch = 1 << 20, 200, 50
	var running, overlaps, merges atomic.Int64
	events := Events{
		MergeStarted: func(Event) {
			if running.Add(1) > 1 {
				overlaps.Add(1)
			}
			time.Sleep(5 * time.Millisecond) // so that others would come meanwhile
		},
		Merged: func(Event) { running.Add(-1); merges.Add(1) },
	}
	shared := &Resources{MemoryBudget: memory, Merges: 1}
	indexes := openSharing(t, 8, Options{Dim: 8, NoCentre: true, Resources: shared, Events: events})
	for from := 0; from < 2500; from += batch {
		buffered := 0
		for _, ix := range indexes {
			ok(t, ix.Upsert(bg, numberedDocs(from, from+batch)...))
		}
		for _, ix := range indexes {
			buffered += ix.Stats().Buffered
		}
		if buffered > memory/4/rowBytes+batch {
			t.Fatalf("%d rows are buffered", buffered)
		}
	}
	for _, ix := range indexes {
		ok(t, errors.Join(ix.Refresh(bg), hidden.Of(ix).AwaitIdle(bg)))
	}
	if overlaps.Load() > 0 || merges.Load() < int64(len(indexes)) {
		t.Errorf("%d of %d merges ran beside another", overlaps.Load(), merges.Load())
	}
}

func TestResourcesAreChecked(t *testing.T) {
	for i, o := range []Options{
		{Resources: &Resources{MemoryBudget: -1}}, {Resources: &Resources{CacheBudget: -1}},
		{Resources: &Resources{Merges: -1}}, {Resources: &Resources{OpenFiles: -1}},
		{Resources: &Resources{}, CacheBudget: 1},
	} {
		o.Dim = 8
		if _, err := Open(t.TempDir(), o); !errors.Is(err, ErrInvalid) {
			t.Errorf("case %d gives %v", i, err)
		}
	}
}
