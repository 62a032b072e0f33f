// Package buckets_test holds indexes in a store to their promises, with a store in memory that fails on demand.
package buckets_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/test/faultstore"
	"github.com/segivf/segivf/test/ledger"
)

var bg = context.Background()

const (
	book = ledger.Ledger(1)
	// noGrace has a writer remove all that it may, as soon as it may.
	noGrace = time.Nanosecond
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, and not %v", err, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// A machine has its own client of a store, and its own cache.
type machine struct {
	segivf.Location
	store *faultstore.Store
	t     *testing.T
}

func newMachine(t *testing.T) machine {
	store := faultstore.New()
	return machine{ledger.In(store, "bucket/index"), store, t}.another()
}

func (m machine) another() machine {
	cache, err := segivf.OpenCache(segivf.CacheOptions{OnDemand: true})
	ok(m.t, err)
	m.t.Cleanup(cache.Close)
	m.store = m.store.Client()
	hidden.Of(&m).Store, m.Cache = m.store, cache
	return m
}

func (m machine) takingOver() machine {
	m.TakeOver = true
	return m
}

func (m machine) withGrace(grace time.Duration) machine {
	m.Grace = grace
	return m
}

func (m machine) in(name string) machine {
	m.Location = m.Join(name)
	return m
}

func (m machine) place() remote.Place { return hidden.Of(&m).Place(m.Path) }

func (m machine) open(o segivf.Options) *segivf.Index {
	m.t.Helper()
	ix, err := m.Open(bg, o)
	ok(m.t, err)
	m.t.Cleanup(func() { _ = ix.Close() })
	return ix
}

func (m machine) writer() *segivf.Index { m.t.Helper(); return m.open(ledger.Options()) }
func (m machine) reader() *segivf.Index { m.t.Helper(); return m.open(segivf.Options{ReadOnly: true}) }

func (m machine) mustStore(want int) {
	m.t.Helper()
	if step, err := book.Stored(bg, m.another().Location); step != want || err != nil {
		m.t.Fatalf("the bucket has step %d, and not %d: %v", step, want, err)
	}
}

// objects returns the names that have a part.
func (m machine) objects(part string) []string {
	names := slices.Sorted(maps.Keys(m.store.Objects()))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, part) })
}

// during returns the methods of the requests that some work makes, in sorted order.
func (m machine) during(work func()) string {
	before := len(m.store.Requests())
	work()
	var ops []string
	for _, r := range m.store.Requests()[before:] {
		ops = append(ops, r.Op)
	}
	slices.Sort(ops)
	return strings.Join(ops, " ")
}

// pause holds back the first request that is chosen, and all that follow it, until resume.
func (m machine) pause(chosen func(faultstore.Request) bool) (paused <-chan struct{}, resume func()) {
	reached, resumed := make(chan struct{}), make(chan struct{})
	reach, resume := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(resumed) })
	m.t.Cleanup(resume)
	m.store.SetFaults(func(r faultstore.Request) faultstore.Fault {
		if chosen(r) {
			reach()
		}
		select {
		case <-reached:
			<-resumed
		default:
		}
		return faultstore.None
	})
	return reached, resume
}

func isCommit(r faultstore.Request) bool {
	return r.Op == "PutNew" && strings.Contains(r.Name, "/commits/")
}

func commit(t *testing.T, ix *segivf.Index, from, to int) {
	t.Helper()
	for step := from; step <= to; step++ {
		ok(t, book.Commit(bg, ix, step))
	}
}

func mustShow(t *testing.T, ix *segivf.Index, want int) {
	t.Helper()
	if step, err := book.Read(bg, ix); step != want || err != nil {
		t.Fatalf("the index shows step %d, and not %d: %v", step, want, err)
	}
}

// start runs work in the background, and returns a function that waits for its error.
func start(work func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}
