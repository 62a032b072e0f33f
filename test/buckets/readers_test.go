package buckets_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/test/faultstore"
	"github.com/segivf/segivf/test/ledger"
)

func add(ix *segivf.Index, id int) error {
	doc := segivf.Doc{ID: strconv.Itoa(id), Vector: []float32{1, 2, 3, float32(id)}}
	return errors.Join(ix.Upsert(bg, doc), ix.Commit(bg))
}

// The table of requests in docs/buckets.md.
func TestWhatOperationsCost(t *testing.T) {
	w := newMachine(t)
	r := w.another()
	costs := func(m machine, what, want string, work func()) {
		t.Helper()
		if got := m.during(work); got != want {
			t.Errorf("%s takes %q, and not %q", what, got, want)
		}
	}
	var ix, follower *segivf.Index
	open := func() { ix = w.open(segivf.Options{Dim: 4}) }
	costs(w, "creating", "Entries Entries PutNew PutNew PutNew PutNew", open)
	costs(w, "closing", "Entries Entries PutNew", func() { ok(t, ix.Close()) })
	costs(w, "opening to write", "Entries Entries PutNew PutNew Read", open)
	costs(r, "opening to read", "Entries Read", func() { follower = r.reader() })
	refresh := func() { ok(t, follower.Refresh(bg)) }
	costs(r, "an idle refresh", "Size Size", refresh)
	const commits = 150 // more than two chains
	for id := range commits {
		costs(w, "a small commit", "PutNew", func() { ok(t, add(ix, id)) })
		if id%2 == 1 && id < 60 {
			costs(r, "following two commits", "Entries Read Read Size Size", refresh)
		}
	}
	if reads := strings.Count(r.during(func() { follower = r.reader() }), "Read"); reads > 64 {
		t.Errorf("opening read %d commits", reads)
	}
	if rows := follower.Stats().Rows; rows != commits {
		t.Errorf("a reader has %d rows", rows)
	}
	costs(w, "closing with a log", "Entries Entries Put PutNew PutNew", func() { ok(t, ix.Close()) })
}

func TestALargeCommitTakesTwoRoundTrips(t *testing.T) {
	m := newMachine(t)
	ix := m.writer()
	commit(t, ix, 3, 3)
	// The flush's file and that of the logged rows are on their way at once, or else this would never end.
	var both sync.WaitGroup
	both.Add(2)
	m.store.SetFaults(func(r faultstore.Request) faultstore.Fault {
		if r.Op == "Put" {
			both.Done()
			both.Wait()
		}
		return faultstore.None
	})
	ok(t, add(ix, 1000))
	if got := m.during(func() { commit(t, ix, 4, 4) }); got != "Put Put PutNew" {
		t.Errorf("it took %q", got)
	}
	m.store.SetFaults(nil)
}

func TestConcurrentCommitsShareAPut(t *testing.T) {
	const callers = 20
	m := newMachine(t)
	ix := m.writer()
	paused, resume := m.pause(isCommit)
	got := m.during(func() {
		waits := []func() error{start(func() error { return add(ix, 0) })}
		<-paused
		for id := 1; id <= callers; id++ {
			waits = append(waits, start(func() error { return add(ix, id) }))
		}
		eventually(t, "all have written", func() bool { return ix.Stats().Buffered == callers })
		resume()
		for _, wait := range waits {
			ok(t, wait())
		}
	})
	if rows := m.another().reader().Stats().Rows; got != "PutNew PutNew" || rows != callers+1 {
		t.Errorf("%d rows took %q", rows, got)
	}
}

func TestAReaderWaitsForAGeneration(t *testing.T) {
	m := newMachine(t)
	ix, r := m.writer(), m.another()
	follower := r.reader()
	waited := start(func() error { return follower.WaitFor(bg, ix.Generation()+1) })
	eventually(t, "it has asked", func() bool { return len(r.store.Requests()) > 4 })
	commit(t, ix, 1, 1)
	ok(t, waited())
	mustShow(t, follower, 1)
	if got := r.during(func() { ok(t, follower.WaitFor(bg, ix.Generation())) }); got != "" {
		t.Errorf("a generation that it has took %q", got)
	}
	ctx, cancel := context.WithTimeout(bg, time.Millisecond)
	defer cancel()
	refused(t, follower.WaitFor(ctx, ix.Generation()+1), context.DeadlineExceeded)
	ok(t, ix.Close())
	refused(t, ix.WaitFor(bg, 1), segivf.ErrClosed)
}

func TestAReaderNoticesAFolderThatWasEmptiedAndFilledAgain(t *testing.T) {
	m := newMachine(t)
	fill := func(ids ...int) {
		ix := m.open(segivf.Options{Dim: 4})
		for _, id := range ids {
			ok(t, ix.Upsert(bg, segivf.Doc{ID: strconv.Itoa(id), Vector: []float32{1, 2, 3, 4}}))
		}
		ok(t, ix.Close())
	}
	fill(1)
	follower, head := m.another().withGrace(noGrace).reader(), m.objects("/commits/")[0]
	for _, name := range m.objects("") {
		ok(t, m.store.Remove(bg, name))
	}
	// Two objects that are made within one tick of the clock would look alike.
	start := time.Now()
	eventually(t, "the clock moves", func() bool { return time.Since(start) > 0 })
	fill(2, 3)
	ok(t, follower.Refresh(bg))
	if now, rows := m.objects("/commits/")[0], follower.Stats().Rows; now != head || rows != 2 {
		t.Errorf("the head was %s and is %s, with %d rows", head, now, rows)
	}
}

func TestFilesOutliveTheirCommitByTheGrace(t *testing.T) {
	m := newMachine(t)
	succeed(m, 4)
	before, slow := m.objects("/data/"), m.another().reader()
	ix := m.writer()
	commit(t, ix, 5, 8)
	ok(t, ix.Compact(bg, 1))
	ok(t, ix.Close())
	ok(t, m.another().writer().Close()) // the next writer keeps them too
	now := m.objects("/data/")
	if slices.ContainsFunc(before, func(name string) bool { return !slices.Contains(now, name) }) {
		t.Fatalf("of %q, the grace has left %q", before, now)
	}
	mustShow(t, slow, 4)

	m.withGrace(50 * time.Millisecond).writer()
	eventually(t, "an idle writer has removed them", func() bool {
		return len(m.objects("/data/")) == 1 && len(realCommits(m)) == 1
	})
	ok(t, slow.Refresh(bg)) // although the commits that it was to read next have gone
	mustShow(t, slow, 8)
}

func TestRemovalBesideReaders(t *testing.T) {
	const steps = 60
	m := newMachine(t).withGrace(noGrace)
	ix := m.writer()
	var waits []func() error
	for i := range 3 {
		r := m.another()
		r.store.SetFaults(func(faultstore.Request) faultstore.Fault {
			time.Sleep(time.Duration(i) * 5 * time.Millisecond)
			return faultstore.None
		})
		follower := r.reader()
		// With no grace a read may fail, but none may be wrong.
		waits = append(waits, start(func() error {
			for last := 0; last < steps && t.Context().Err() == nil; time.Sleep(time.Millisecond) {
				_ = follower.Refresh(bg)
				step, err := book.Read(bg, follower)
				if _, torn := errors.AsType[ledger.Torn](err); torn || err == nil && step < last {
					return errors.Join(errors.New("a reader is torn, or has gone back"), err)
				}
				last = max(last, step)
			}
			return nil
		}))
	}
	for step := 1; step <= steps; step++ {
		commit(t, ix, step, step)
		if step%10 == 0 {
			ok(t, ix.Compact(bg, 1))
			eventually(t, "the old files are removed", func() bool { return len(m.objects("/data/")) == 1 })
		}
	}
	for _, wait := range waits {
		ok(t, wait())
	}
}

func TestDamageIsNamed(t *testing.T) {
	m := newMachine(t)
	ix := m.writer()
	commit(t, ix, 1, 4)
	ok(t, ix.Compact(bg, 1))
	data := m.objects(ix.Stats().Segments[0].File)[0]
	ok(t, errors.Join(add(ix, 100), add(ix, 101)))
	chain := m.objects("/commits/")[:2]
	for _, name := range []string{chain[0], chain[1], data} {
		sound := m.store.Objects()[name]
		spoilt := slices.Clone(sound)
		spoilt[len(spoilt)/2] ^= 1
		ok(t, m.store.Put(bg, name, strings.NewReader(string(spoilt))))
		// The writer's own copies are sound, and must not hide it.
		if err := ix.Check(bg); !errors.Is(err, segivf.ErrCorrupt) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
		ok(t, m.store.Put(bg, name, strings.NewReader(string(sound))))
	}
	ok(t, ix.Check(bg))
	ok(t, m.store.Remove(bg, data))
	refused(t, ix.Check(bg), segivf.ErrCorrupt)
	report, err := m.another().Salvage(bg, segivf.Location{Path: t.TempDir()})
	if err != nil || len(report.Lost) == 0 || report.Rows == 0 {
		t.Errorf("salvaged %+v, %v", report, err)
	}
	ok(t, m.store.Remove(bg, chain[1]))
	_, err = m.Open(bg, segivf.Options{ReadOnly: true})
	refused(t, err, segivf.ErrCorrupt)
}
