package engine_test

import (
	"errors"
	"slices"
	"testing"

	. "github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

func TestResourcesBoundOpenFiles(t *testing.T) {
	const count, limit, ring = 6, 2, 1
	before := descriptors(t)
	indexes := openSharing(t, count, Options{Dim: 8, Reads: ReadRing, Resources: &Resources{OpenFiles: limit}})
	large := Doc{ID: "large", Vector: factOf(0).vector(""), Fields: map[string]any{"text": make([]byte, 4<<20)}}
	var want []Hit
	for i, ix := range indexes {
		ok(t, errors.Join(ix.Upsert(bg, large), ix.Commit(bg)))
		for from := 0; from < 300; from += 100 {
			ok(t, errors.Join(ix.Upsert(bg, numberedDocs(from, from+100)...), ix.Commit(bg)))
		}
		ok(t, hidden.Of(ix).AwaitIdle(bg))
		hits, err := ix.Search(bg, Query{Vector: factOf(7).vector(""), K: 20})
		ok(t, err)
		if i == 0 {
			want = hits
		}
		if !slices.EqualFunc(hits, want, func(a, b Hit) bool { return a.ID == b.ID && a.Score == b.Score }) {
			t.Errorf("index %d finds %v, and the first %v", i, hits, want)
		}
	}
	// The count is the whole process's, in which background work opens files for a moment.
	eventually(t, "the indexes keep to the limit", func() bool { return descriptors(t)-before <= count+limit+ring })

	// A segment with no descriptor can still be merged, and be read through after its file has gone.
	last := indexes[count-1]
	snapshot, err := last.Snapshot()
	ok(t, err)
	ok(t, errors.Join(last.Delete(bg, "large"), last.Compact(bg, 1), last.Commit(bg), hidden.Of(last).AwaitIdle(bg)))
	backup := t.TempDir()
	ok(t, errors.Join(snapshot.Check(bg), snapshot.Backup(bg, backup), snapshot.Close()))
	restored, err := Open(backup, Options{ReadOnly: true})
	ok(t, err)
	if rows := restored.Stats().Rows; rows != 301 {
		t.Errorf("the backup has %d rows", rows)
	}
	for _, ix := range append(indexes, restored) {
		ok(t, ix.Close())
	}
	eventually(t, "every descriptor is closed", func() bool { return descriptors(t) <= before })
}

func TestASmallIndexHoldsOnlyItsLock(t *testing.T) {
	r := realRig(t, t.TempDir())
	r.fill(10, 20, 0)
	ok(t, r.Close())
	before := descriptors(t)
	r.attach(r.dir)
	smallCommits(3)(r)
	r.verify()
	r.rest()
	if held := descriptors(t) - before; held > 1 || r.logOf() == "" {
		t.Errorf("it holds %d descriptors, with the log %q", held, r.logOf())
	}
}
