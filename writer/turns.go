package writer

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// A merge of longMerge rows or more stands aside for one that is lendRatio times smaller, for up to half of its
	// time. It keeps its memory meanwhile, so the other gets only a side merge's.
	longMerge = 1 << 16
	lendRatio = 16

	// After each mergeSlice of work, a merge lets the goroutines that wait for a core go first. A shorter one
	// delays searches less, and costs more switches. It gives way for at most yieldRatio times as long as it works.
	mergeSlice = 250 * time.Microsecond
	yieldRatio = 3
)

// turns hands out the slots in which the merges of several indexes run. Each index gets to merge as many rows as
// any other that is waiting, so one that writes much delays only itself.
type turns struct {
	mu      sync.Mutex
	free    int // below 0 while slots are lent
	clock   int64
	waiting []*turn
}

// turn is one merge's claim to a slot.
type turn struct {
	rows, start   int64 // start is on the clock, which counts rows
	borrowed      bool
	granted, done chan struct{}
}

func (t *turn) end() int64 { return t.start + t.rows }

// join queues a merge. served is where the index's last one ends on the clock, and belongs to turns.
func (q *turns) join(served *int64, rows int) *turn {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &turn{rows: int64(rows), start: max(*served, q.clock), granted: make(chan struct{}), done: make(chan struct{})}
	*served, q.waiting = t.end(), append(q.waiting, t)
	slices.SortStableFunc(q.waiting, func(a, b *turn) int { return cmp.Compare(a.end(), b.end()) })
	q.dispatch()
	return t
}

func (q *turns) dispatch() {
	for q.free > 0 && len(q.waiting) > 0 {
		q.grant(0)
	}
}

func (q *turns) grant(at int) {
	t := q.waiting[at]
	q.waiting, q.free, q.clock = slices.Delete(q.waiting, at, at+1), q.free-1, max(q.clock, t.start)
	close(t.granted)
}

// leave ends a turn, whether or not it has come.
func (q *turns) leave(t *turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if at := slices.Index(q.waiting, t); at >= 0 {
		q.waiting = slices.Delete(q.waiting, at, at+1)
	} else {
		q.free++
	}
	close(t.done)
	q.dispatch()
}

// lend starts a much smaller merge that waits, if there is one, in a running merge's slot.
func (q *turns) lend(from *turn) *turn {
	if from.rows < longMerge || from.borrowed {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.IndexFunc(q.waiting, func(t *turn) bool { return t.rows*lendRatio <= from.rows })
	if at < 0 {
		return nil
	}
	t := q.waiting[at]
	t.borrowed = true
	q.grant(at)
	return t
}

// paced is the context of a merge's build. Every loop of a build asks for its Err now and then,
// and that is where the merge gives way.
type paced struct {
	context.Context
	turns  *turns
	turn   *turn
	urgent func() bool // whether a caller waits for the merge

	mu                    sync.Mutex // holds up all the merge's workers
	resumed               time.Time
	worked, lent, yielded time.Duration
}

func (p *paced) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slice := time.Since(p.resumed); slice >= mergeSlice {
		p.worked += slice
		p.giveWay()
		p.resumed = time.Now()
	}
	return p.Context.Err()
}

func (p *paced) giveWay() {
	start := time.Now()
	if p.lent < p.worked {
		if other := p.turns.lend(p.turn); other != nil {
			select {
			case <-other.done:
			case <-p.Done():
			}
			p.lent += time.Since(start)
			return
		}
	}
	if p.yielded < yieldRatio*p.worked && !p.urgent() {
		runtime.Gosched()
		p.yielded += time.Since(start)
	}
}
