package writer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Each use of the heap gets one part in so many of a budget. Go's collector lets the heap grow to
// twice what is live, so what is live must stay near half. A build keeps five eighths of its part
// live at most. A larger part for buffers means fewer flushes to merge, and a larger one for builds
// means fewer scratch files. BenchmarkHeap measures the sum.
const (
	bufferShare  = 4  // buffered writes
	segmentShare = 16 // small segments that wait in memory for a commit
	buildShare   = 5  // flushes, and as much again for merges
)

// Budget is the memory and the merge slots that some writers share.
type Budget struct {
	memory   int64
	perMerge int64               // the most memory that one merge gets
	slots    *turns              // for merges
	flushes  *semaphore.Weighted // in bytes

	buffered, segments atomic.Int64 // sums over the accounts
	accounts           sync.Map     // a set of *account
}

// NewBudget returns a budget of so many bytes of heap, in which so many merges run at once.
func NewBudget(memory int64, merges int) *Budget {
	return &Budget{
		memory: memory, perMerge: memory / buildShare / int64(merges),
		slots: &turns{free: merges}, flushes: semaphore.NewWeighted(memory / buildShare),
	}
}

// privateBudget lets one merge have all the memory for merges, since one writer's others are small.
func privateBudget(memory int64) *Budget {
	b := NewBudget(memory, MaxMerges)
	b.perMerge = memory / buildShare
	return b
}

// account is what one writer holds of a Budget.
type account struct {
	budget  *Budget
	memory  int64                       // the writer's own bound
	flush   func(context.Context) error // empties its buffers, if the account is still full
	release func()                      // has its segments in memory written to a file, soon

	buffered, segments atomic.Int64
	logged             atomic.Int64              // of segments, at the last commit
	retryAt            atomic.Pointer[time.Time] // not nil if its last flush failed
}

func (b *Budget) open(memory int64, flush func(context.Context) error) *account {
	a := &account{budget: b, memory: memory, flush: flush}
	b.accounts.Store(a, nil)
	return a
}

func (a *account) close() { a.budget.accounts.Delete(a) }

func (a *account) setBuffered(size int64) { a.budget.buffered.Add(size - a.buffered.Swap(size)) }
func (a *account) setSegments(size int64) { a.budget.segments.Add(size - a.segments.Swap(size)) }

func (b *Budget) full() bool  { return b.buffered.Load() >= b.memory/bufferShare }
func (a *account) full() bool { return a.buffered.Load() >= a.memory/bufferShare || a.budget.full() }

// fitsSegments reports whether the segments in memory may grow by so much.
func (a *account) fitsSegments(size int64) bool {
	return a.segments.Load()+size <= a.memory/segmentShare &&
		a.budget.segments.Load()+size <= a.budget.memory/segmentShare
}

// freeSegments keeps room for segments in memory. Logged ones stay there, even in an index that has gone idle.
func (a *account) freeSegments() {
	if a.budget.segments.Load() <= a.budget.memory/segmentShare/2 {
		return
	}
	if largest := a.largest(func(a *account) int64 { return a.logged.Load() }); largest.logged.Swap(0) > 0 {
		largest.release()
	}
}

// makeRoom flushes if the buffers are full. In a shared budget it tries the largest buffer first,
// so that an idle index cannot keep the memory from a busy one.
func (a *account) makeRoom(ctx context.Context) error {
	if a.budget.full() {
		if largest := a.largest(func(a *account) int64 { return a.buffered.Load() }); largest != a {
			_ = largest.flush(ctx) // that index's own writes report its trouble
		}
	}
	if !a.full() {
		return nil
	}
	if at := a.retryAt.Load(); at != nil {
		select {
		case <-time.After(time.Until(*at)):
		case <-ctx.Done():
		}
	}
	return a.flush(ctx)
}

// largest returns the account with the most of something, of a and the others that are able to flush.
func (a *account) largest(size func(*account) int64) *account {
	largest := a
	for key := range a.budget.accounts.Range {
		other := key.(*account)
		if other.retryAt.Load() == nil && size(other) > size(largest) {
			largest = other
		}
	}
	return largest
}

// After a flush has failed, a write that needs room waits some times as long as that flush took
// before it tries again. Longer spares a failing disk, and shorter resumes sooner.
const (
	flushRestRatio = 4
	maxFlushRest   = time.Second
)

// flushed notes how a flush ended.
func (a *account) flushed(took time.Duration, failed bool) {
	if failed {
		a.retryAt.Store(new(time.Now().Add(min(flushRestRatio*took, maxFlushRest))))
	} else {
		a.retryAt.Store(nil)
	}
}
