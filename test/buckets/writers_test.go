package buckets_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/test/faultstore"
	"github.com/segivf/segivf/test/ledger"
)

func TestASecondWriterMustBeTold(t *testing.T) {
	a := newMachine(t)
	b, first := a.another(), a.writer()
	commit(t, first, 1, 2)
	_, err := b.Open(bg, ledger.Options())
	refused(t, err, segivf.ErrLocked)
	_, err = b.takingOver().Open(bg, segivf.Options{Dim: 99})
	refused(t, err, segivf.ErrInvalid)
	commit(t, first, 3, 3) // neither has disturbed it

	second := b.takingOver().writer()
	mustShow(t, second, 3)
	for range 2 {
		refused(t, book.Commit(bg, first, 4), segivf.ErrTakenOver)
	}
	refused(t, first.Close(), segivf.ErrTakenOver)
	commit(t, second, 4, 5)
	ok(t, second.Close())
	mustShow(t, a.writer(), 5) // an index that was closed needs no takeover
}

func TestAWriteThatChangesNothingNoticesATakeover(t *testing.T) {
	a := newMachine(t)
	first := a.writer()
	deleteNine := func() error {
		var b segivf.Batch
		b.DeleteWhere(segivf.IDs("9"))
		return errors.Join(first.Write(bg, &b), first.Commit(bg))
	}
	if got := a.during(func() { ok(t, errors.Join(deleteNine(), first.Commit(bg))) }); got != "Size" {
		t.Errorf("it took %q", got)
	}
	ok(t, add(a.another().takingOver().writer(), 9))
	refused(t, deleteNine(), segivf.ErrTakenOver)
	refused(t, first.Commit(bg), segivf.ErrTakenOver)
}

// succeed has another writer commit up to a step, and remove every commit that it may.
func succeed(m machine, step int) {
	m.t.Helper()
	ix := m.another().withGrace(noGrace).takingOver().writer()
	shown, err := book.Read(bg, ix)
	ok(m.t, err)
	commit(m.t, ix, shown+1, step)
	ok(m.t, ix.Close())
}

func TestAWriterIsPausedAtEachRequest(t *testing.T) {
	for n, finished := 0, false; !finished; n++ {
		m := newMachine(t).withGrace(noGrace)
		succeed(m, 1)
		paused, resume := m.pause(func(r faultstore.Request) bool { return r.Number == n })
		var acknowledged atomic.Int64
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			ix, err := m.Open(bg, ledger.Options())
			if err != nil {
				return
			}
			defer ix.Close()
			for step := 2; step <= 5 && book.Commit(bg, ix, step) == nil; step++ {
				acknowledged.Store(int64(step))
			}
		}()
		select {
		case <-paused:
		case <-ended:
			finished = true
		}
		successor := m.another().takingOver().writer()
		taken, err := book.Read(bg, successor)
		ok(t, err)
		commit(t, successor, taken+1, 9)
		if n%2 == 0 {
			ok(t, successor.Close())
			successor = m.another().writer()
		}
		ok(t, successor.Compact(bg, 1))
		eventually(t, "old commits are removed", func() bool { return len(realCommits(m)) == 1 })
		resume()
		<-ended
		if last := int(acknowledged.Load()); last > taken {
			t.Fatalf("paused at request %d, it acknowledged step %d after another took over at %d", n, last, taken)
		}
		commit(t, successor, 10, 10)
		ok(t, successor.Close())
		m.mustStore(10)
	}
}

func realCommits(m machine) []string {
	all := m.store.Objects()
	return slices.DeleteFunc(m.objects("/commits/"), func(name string) bool { return len(all[name]) == 0 })
}

func TestACommitInDoubtIsNotTakenForAFreeNumber(t *testing.T) {
	m := newMachine(t)
	ix := m.writer()
	commit(t, ix, 1, 1)
	m.store.SetFaults(func(faultstore.Request) faultstore.Fault { return faultstore.LoseReply })
	refused(t, book.Commit(bg, ix, 2), faultstore.ErrInjected)
	succeed(m, 5) // whose fence lies after the commit that arrived, which it then removes
	m.store.SetFaults(nil)
	refused(t, book.Commit(bg, ix, 3), segivf.ErrTakenOver)
	m.mustStore(5)
}

func TestAFencedWriterLeavesTheFilesOfACommitThatItThinksLost(t *testing.T) {
	m := newMachine(t)
	ix := m.writer()
	m.store.SetFaults(func(faultstore.Request) faultstore.Fault { return faultstore.Fail })
	refused(t, book.Commit(bg, ix, 1), faultstore.ErrInjected)
	paused, resume := m.pause(func(r faultstore.Request) bool { return r.Op == "Entries" })
	committed := start(func() error { return ix.Commit(bg) })
	<-paused // its commit is there, and it has yet to see that it is the newest
	mustShow(t, m.another().takingOver().writer(), 1)
	resume()
	refused(t, committed(), segivf.ErrTakenOver)
	refused(t, ix.Close(), segivf.ErrTakenOver)
	m.mustStore(1)
}

func TestARollbackOverrulesACommitInDoubt(t *testing.T) {
	for _, fault := range []faultstore.Fault{faultstore.LoseReply, faultstore.Late} {
		m := newMachine(t)
		ix := m.writer()
		commit(t, ix, 1, 1)
		m.store.SetFaults(func(faultstore.Request) faultstore.Fault { return fault })
		refused(t, book.Commit(bg, ix, 2), faultstore.ErrInjected)
		m.store.SetFaults(nil)
		ok(t, ix.Rollback(bg))
		m.store.Deliver()
		m.mustStore(1)
	}
}

func TestABusyWriterIsTakenOver(t *testing.T) {
	a := newMachine(t)
	b, first := a.another().takingOver(), a.writer()
	// The first writer commits five times between each listing of the second and its puts.
	var mu sync.Mutex
	step, listed := 1, false
	b.store.SetFaults(func(r faultstore.Request) faultstore.Fault {
		mu.Lock()
		defer mu.Unlock()
		listed = listed || r.Op == "Entries"
		if listed && isCommit(r) {
			listed = false
			for last := step + 5; step < last && book.Commit(bg, first, step+1) == nil; {
				step++
			}
		}
		return faultstore.None
	})
	commit(t, first, 1, 1)
	second := b.writer()
	b.store.SetFaults(nil)
	mustShow(t, second, step)
	refused(t, book.Commit(bg, first, step+1), segivf.ErrTakenOver)
}

func TestOneOfManyCreatesAnIndex(t *testing.T) {
	m := newMachine(t)
	var added atomic.Int64
	var all sync.WaitGroup
	for id := range 8 {
		one := m.another()
		all.Go(func() {
			ix, err := one.Open(bg, segivf.Options{Dim: 4})
			if err == nil {
				added.Add(1)
				err = errors.Join(add(ix, id), ix.Close())
			}
			if err != nil && !errors.Is(err, segivf.ErrLocked) {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if rows := m.reader().Stats().Rows; rows == 0 || int64(rows) != added.Load() {
		t.Errorf("%d writers have left %d rows", added.Load(), rows)
	}
}

func TestDamagedCommitsCanBeDeletedOrReplaced(t *testing.T) {
	root := newMachine(t)
	succeed(root.in("sound"), 3)
	a, b := root.in("a"), root.in("b")
	for _, m := range []machine{a, b} {
		succeed(m, 4)
		ok(t, m.store.Put(bg, m.objects(m.Path + "/commits/")[0], strings.NewReader("spoilt")))
		_, err := m.takingOver().Open(bg, ledger.Options())
		refused(t, err, segivf.ErrCorrupt)
		refused(t, m.Delete(bg), segivf.ErrLocked) // since its writer may be alive
	}
	ok(t, a.takingOver().Delete(bg))
	if left := a.objects("/a/data/"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
	ok(t, hidden.Of(root.in("sound").reader()).CopyOver(bg, b.takingOver().Location))
	b.mustStore(3)
}

func TestDeleting(t *testing.T) {
	root := newMachine(t)
	m := root.in("a")
	_, err := m.Open(bg, segivf.Options{})
	refused(t, err, segivf.ErrNoIndex)
	refused(t, m.Delete(bg), segivf.ErrNoIndex)
	if left := m.objects(""); len(left) > 0 {
		t.Fatalf("a mistaken path has left %q", left)
	}
	ix := m.writer()
	commit(t, ix, 1, 4)
	ok(t, ix.Compact(bg, 1))
	ok(t, add(ix, 100))
	commit(t, root.in("b").writer(), 1, 2)
	listed := func(want ...string) {
		t.Helper()
		if names, err := root.place().Indexes(bg); !slices.Equal(names, want) || err != nil {
			t.Fatalf("the indexes are %q, %v", names, err)
		}
	}
	listed("a", "b")
	follower := m.another().reader()
	refused(t, m.Delete(bg), segivf.ErrLocked)
	ok(t, m.takingOver().Delete(bg))
	listed("b")
	refused(t, follower.Refresh(bg), segivf.ErrNoIndex)
	refused(t, add(ix, 101), segivf.ErrTakenOver)
	for name, data := range m.store.Objects() {
		if strings.Contains(name, "/a/") && len(data) > 200 {
			t.Errorf("%s is left, with %d bytes", name, len(data))
		}
	}
	commit(t, m.writer(), 1, 1)
	ok(t, follower.Refresh(bg))
	mustShow(t, follower, 1)
}

// careless ignores the condition of a put.
type careless struct{ iopath.Store }

func (c careless) PutNew(ctx context.Context, name string, body io.ReadSeeker) error {
	return c.Put(ctx, name, body)
}

func TestAStoreWithoutConditionsIsOnlyRead(t *testing.T) {
	m := newMachine(t)
	succeed(m.in("old"), 2)
	hidden.Of(&m).Store = careless{m.store}
	_, err := m.in("new").Open(bg, ledger.Options())
	_, leaseErr := m.in("new").place().TakeLease(bg, remote.LeaseConfig{})
	for _, err := range []error{err, leaseErr} {
		if err == nil || !strings.Contains(err.Error(), "lacks conditional puts") || len(m.objects("/new/")) > 0 {
			t.Errorf("got %v, and the objects %q", err, m.objects("/new/"))
		}
	}
	mustShow(t, m.in("old").reader(), 2)

	// A lease from elsewhere says nothing about this store.
	elsewhere := lease(newMachine(t).in("elsewhere"), remote.LeaseConfig{})
	hidden.Of(&m).Lease = hidden.Of(&elsewhere).Lease
	if _, err := m.in("new").Open(bg, ledger.Options()); err == nil {
		t.Error("a lease has let a writer in")
	}
}

func lease(m machine, o remote.LeaseConfig) machine {
	m.t.Helper()
	o.TakeOver = m.TakeOver
	held, err := m.place().TakeLease(bg, o)
	ok(m.t, err)
	m.t.Cleanup(func() { _ = held.Release(bg) })
	hidden.Of(&m).Lease = held
	return m
}

func TestAStandbyTakesOverAfterTheLease(t *testing.T) {
	a := newMachine(t)
	b := a.another()
	a = lease(a, remote.LeaseConfig{Duration: 30 * time.Millisecond})
	one, two := a.in("one").writer(), a.in("two").writer()
	commit(t, one, 1, 2)
	commit(t, two, 1, 1)
	_, err := b.place().TakeLease(bg, remote.LeaseConfig{})
	refused(t, err, segivf.ErrLocked)

	paused, resume := a.pause(func(faultstore.Request) bool { return true })
	<-paused
	b = lease(b, remote.LeaseConfig{Duration: time.Minute, Wait: true})
	commit(t, b.in("one").writer(), 3, 3)
	resume()
	<-hidden.Of(&a).Lease.Lost()
	refused(t, book.Commit(bg, one, 3), segivf.ErrTakenOver)
	refused(t, book.Commit(bg, two, 2), segivf.ErrTakenOver) // which the standby has yet to open
	_, err = a.in("one").Open(bg, ledger.Options())
	refused(t, err, segivf.ErrTakenOver)
	b.in("one").mustStore(3)
	b.in("two").mustStore(1)
}

func TestAStandbyWaitsWhileTheLeaseIsRenewed(t *testing.T) {
	a := newMachine(t)
	b := a.another()
	a = lease(a, remote.LeaseConfig{Duration: 30 * time.Millisecond})
	// The holder renews before each look, however slow the machine is.
	var looks atomic.Int64
	var released atomic.Bool
	b.store.SetFaults(func(r faultstore.Request) faultstore.Fault {
		for sent := len(a.store.Requests()); r.Op == "Read" && !released.Load(); time.Sleep(time.Millisecond) {
			if len(a.store.Requests()) > sent+3 {
				looks.Add(1)
				break
			}
		}
		return faultstore.None
	})
	taken := start(func() error {
		held, err := b.place().TakeLease(bg, remote.LeaseConfig{Duration: 30 * time.Millisecond, Wait: true})
		if err == nil && !released.Load() {
			err = errors.New("the standby has taken a lease that was being renewed")
			looks.Add(100)
		}
		if held != nil {
			err = errors.Join(err, held.Release(bg))
		}
		return err
	})
	eventually(t, "the standby has looked often", func() bool { return looks.Load() > 5 })
	released.Store(true)
	ok(t, hidden.Of(&a).Lease.Release(bg))
	ok(t, taken())
	lease(a, remote.LeaseConfig{}) // a lease that was released is free at once
}

func TestALostLeaseClaimsNothing(t *testing.T) {
	a := newMachine(t)
	b := a.another().takingOver()
	a = lease(a, remote.LeaseConfig{Duration: time.Hour})
	ix := lease(b, remote.LeaseConfig{}).in("one").writer()
	_, err := a.in("one").Open(bg, ledger.Options()) // before a renewal has told it
	refused(t, err, segivf.ErrTakenOver)
	commit(t, ix, 1, 1)
}
