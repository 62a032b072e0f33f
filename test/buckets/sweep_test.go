package buckets_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/test/faultstore"
	"github.com/segivf/segivf/test/ledger"
)

// play runs the workload. Requests that are late arrive before the delay-th request after them,
// or at the end if delay is 0.
func play(t *testing.T, seed uint64, delay int, choose func(faultstore.Request) faultstore.Fault) []faultstore.Request {
	m := newMachine(t)
	sound := m.another()
	var due atomic.Int64
	m.store.SetFaults(func(r faultstore.Request) faultstore.Fault {
		if due.Add(-1) == 0 {
			m.store.Deliver()
		}
		fault := choose(r)
		if fault != faultstore.None {
			due.Store(int64(delay))
		}
		return fault
	})
	ledger.Ledger(seed).Play(t, m.Location, sound.Location)
	requests := m.store.Requests()

	// The next writer removes what the faults have left, and nothing else.
	m.store.Deliver()
	last := sound.in("index").withGrace(noGrace).takingOver()
	ix := last.writer()
	ok(t, ix.Compact(bg, 1))
	ok(t, ix.Close())
	if step, err := ledger.Ledger(seed).Stored(bg, last.another().Location); step != ledger.Steps || err != nil {
		t.Fatalf("seed %d: in the end there is step %d: %v", seed, step, err)
	}
	if files := last.objects("index/data/"); len(files) != 1 {
		t.Fatalf("seed %d: one segment is left with the objects %q", seed, files)
	}
	return requests
}

func TestEachRequestIsSpoiled(t *testing.T) {
	counts := map[bool]int{}
	for _, r := range play(t, 0, 0, func(faultstore.Request) faultstore.Fault { return faultstore.None }) {
		counts[r.Changes()]++
	}
	t.Logf("%d requests change the store, and %d read it", counts[true], counts[false])
	// sweep deals the requests of one kind out to so many runs. With SEGIVF_SWEEP, each has a run of its own.
	sweep := func(name string, changes bool, fault faultstore.Fault, runs int) {
		if os.Getenv("SEGIVF_SWEEP") != "" {
			runs = counts[changes]
		}
		for run := range runs {
			if testing.Short() && run%6 != 0 {
				continue
			}
			t.Run(fmt.Sprintf("%s/%d", name, run), func(t *testing.T) {
				t.Parallel()
				var seen atomic.Int64
				play(t, uint64(run), 0, func(r faultstore.Request) faultstore.Fault {
					if r.Changes() != changes {
						return faultstore.None
					}
					if n := int(seen.Add(1) - 1); n >= counts[changes] || n%runs != run {
						return faultstore.None
					}
					return fault
				})
			})
		}
	}
	sweep("a write fails, and arrives at the end", true, faultstore.Late, counts[true])
	sweep("a write succeeds but times out", true, faultstore.LoseReply, 4)
	sweep("a write is repeated", true, faultstore.Repeat, 1)
	sweep("a read fails", false, faultstore.Fail, 12)
}

func TestAFolderServesAsAStore(t *testing.T) {
	at := ledger.In(iopath.LocalStore(), filepath.ToSlash(t.TempDir()))
	book.Play(t, at, at)
}

func TestManyRequestsAreSpoiled(t *testing.T) {
	seeds := uint64(12)
	if testing.Short() {
		seeds = 3
	} else if os.Getenv("SEGIVF_SWEEP") != "" {
		seeds = 500
	}
	for seed := range seeds {
		var mu sync.Mutex
		random, lost := rand.New(rand.NewPCG(seed, 1)), false
		play(t, seed, 1+int(seed%7), func(r faultstore.Request) faultstore.Fault {
			mu.Lock()
			defer mu.Unlock()
			// A commit is in doubt only if reading it back fails too.
			if lost && r.Op == "Read" && strings.Contains(r.Name, "/commits/") && random.IntN(2) == 0 {
				lost = false
				return faultstore.Fail
			}
			if random.IntN(8) > 0 {
				return faultstore.None
			}
			lost = isCommit(r)
			return faultstore.Fault(1 + random.IntN(int(faultstore.Echo)))
		})
	}
}
