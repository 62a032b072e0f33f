package iopath

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
)

const (
	// Two ranges are fetched as one if no more than so many blocks lie between them. A wider gap would save
	// requests, and bring more bytes that nobody asked for.
	joinBlocks = 6
	// A request that a call waits for has at most so many blocks. Shorter ones arrive sooner, side by side.
	requestBlocks = 128
	// Bytes that nobody has asked for yet may take one part in so many of the cache at a time.
	hintShare = 8
	// Need reads ahead by as many blocks as it finds just before its own, up to so many.
	aheadBlocks = 256
)

// Wants collects the bytes of extents that a call is about to read, so that those which the cache lacks are fetched
// in one round of parallel requests. The zero value is ready, and allocates nothing while nothing is lacking.
// All the extents are of one Cache.
type Wants struct{ needs, hints []want }

type want struct {
	extent *Extent
	run
}

// locate returns the blocks that hold part. There are none for bytes that lie elsewhere, or in a nil extent.
func (e *Extent) locate(part []byte) run {
	if e == nil || len(part) == 0 {
		return run{}
	}
	at := address(part) - address(e.data)
	if at >= uintptr(len(e.data)) {
		return run{}
	}
	return run{int(at / BlockSize), int((at+uintptr(len(part))-1)/BlockSize) + 1}
}

// touch marks blocks as wanted now, which keeps them while the current holds last. It reports whether all are there.
func (e *Extent) touch(r run) (all bool) {
	now, all := e.cache.clock.Load(), true
	for i := range e.blocks[r.from:r.to] {
		block := &e.blocks[r.from+i]
		state := block.Load()
		for state < now && state >= unused && !block.CompareAndSwap(state, now) {
			state = block.Load()
		}
		all = all && state >= unused
	}
	return all
}

// Add asks for part, and reports whether it may be read already. Bytes that do not lie in e always may.
func (w *Wants) Add(e *Extent, part []byte) bool {
	r := e.locate(part)
	if r.from == r.to || e.touch(r) {
		return true
	}
	w.needs = append(w.needs, want{e, r})
	return false
}

// Lacks reports whether Await will have to wait.
func (w *Wants) Lacks() bool { return len(w.needs) > 0 }

// Hint names bytes that may be wanted soon, the likeliest first. If Await has to wait, it starts to fetch them too.
func (w *Wants) Hint(e *Extent, part []byte) {
	if r := e.locate(part); r.from < r.to {
		w.hints = append(w.hints, want{e, r})
	}
}

// Guess turns all that add asks for into hints.
func (w *Wants) Guess(add func()) {
	sure := len(w.needs)
	add()
	w.hints, w.needs = append(w.hints, w.needs[sure:]...), w.needs[:sure]
}

// Await returns once all that was asked for may be read, and reports whether it had to wait. If a fetch fails or
// ctx ends, it unwinds to the nearest parallel.Guard with that error. Either way w is left empty.
func (w *Wants) Await(ctx context.Context) (waited bool) {
	if len(w.needs)+len(w.hints) == 0 {
		return false
	}
	waited = w.Lacks()
	if waited {
		w.needs[0].extent.cache.counts.waits.Add(1)
	}
	if err := w.wait(ctx); err != nil {
		parallel.Abort(err)
	}
	return waited
}

// Need is Add and Await for one part. It reads ahead if the parts before it have been read.
func (e *Extent) Need(ctx context.Context, part []byte) {
	var w Wants
	if w.Add(e, part) {
		return
	}
	r, behind := w.needs[0].run, 0
	for behind < min(r.from, aheadBlocks) && e.blocks[r.from-behind-1].Load() > unused {
		behind++
	}
	w.hints = []want{{e, run{r.to, min(r.to+behind, len(e.blocks))}}}
	w.Await(ctx)
}

// NeedOften is Need for a large part that is asked for again and again. It keeps in last when that was done, and does
// nothing while the cache's clock stands there.
func (e *Extent) NeedOften(ctx context.Context, part []byte, last *atomic.Uint64) {
	if e == nil {
		return
	}
	if now := e.cache.clock.Load(); last.Load() != now {
		e.Need(ctx, part)
		last.Store(now)
	}
}

func (w *Wants) wait(ctx context.Context) error {
	needs, hints := w.needs, w.hints
	*w = Wants{}
	if len(needs) == 0 {
		return nil
	}
	c := needs[0].extent.cache
	hold := c.hold()
	defer hold.Release()
	c.waiting.Add(1)
	defer c.waiting.Add(-1)
	for ; len(needs) > 0; hints = nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := land(ctx, c.start(needs, hints)); err != nil {
			return err
		}
		needs = slices.DeleteFunc(needs, func(n want) bool { return n.extent.touch(n.run) })
	}
	return nil
}

// A flight is the fetch of one run. It goes on even if those who wait for it give up, since others may join.
type flight struct {
	done chan struct{}
	err  error
}

// land waits for some flights.
func land(ctx context.Context, flights []*flight) error {
	for _, f := range flights {
		select {
		case <-f.done:
			if f.err != nil {
				return f.err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// idle reports whether a block is neither checked nor on its way. The caller holds cache.mu.
func (e *Extent) idle(block int) bool {
	return e.blocks[block].Load() < unused && e.flights[block] == nil
}

// start launches flights for the idle blocks, and returns all the flights that bring needed ones.
func (c *Cache) start(needs, hints []want) (flights []*flight) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var idle []want
	list := func(w want, most int) (count int) {
		for block := w.from; block < w.to && count < most; block++ {
			if w.extent.idle(block) {
				idle, count = append(idle, want{w.extent, run{block, block + 1}}), count+1
			}
		}
		return count
	}
	for _, w := range needs {
		list(w, w.to)
	}
	spare := int(c.config.Size / hintShare / BlockSize)
	gap := min(spare, joinBlocks)
	for _, w := range hints {
		spare -= list(w, spare)
	}
	slices.SortFunc(idle, func(a, b want) int {
		return cmp.Or(cmp.Compare(a.extent.serial, b.extent.serial), a.from-b.from)
	})
	for i := 0; i < len(idle); {
		w := idle[i]
		for i++; i < len(idle) && w.reaches(idle[i], gap); i++ {
			w.to = idle[i].to
		}
		w.extent.launch(w.run, true)
	}
	for _, w := range needs {
		for block := w.from; block < w.to; block++ {
			if f := w.extent.flights[block]; f != nil && (len(flights) == 0 || flights[len(flights)-1] != f) {
				flights = append(flights, f)
			}
		}
	}
	return flights
}

// reaches reports whether one request should go on to a later block, over a gap of idle ones.
func (w want) reaches(next want, gap int) bool {
	if next.extent != w.extent || next.from-w.to > gap || next.to-w.from > requestBlocks {
		return false
	}
	for block := w.to; block < next.from; block++ {
		if !w.extent.idle(block) {
			return false
		}
	}
	return true
}

// launch starts to fetch idle blocks. Those that are not wanted are the first to be evicted. The caller holds cache.mu.
func (e *Extent) launch(r run, wanted bool) *flight {
	c, f := e.cache, &flight{done: make(chan struct{})}
	for block := r.from; block < r.to; block++ {
		e.flights[block] = f
	}
	e.flying.Go(func() {
		defer close(f.done)
		f.err = e.load(r)
		hold := c.hold() // so that the blocks can be evicted once it ends, if nobody waits for them any more
		defer hold.Release()
		if f.err != nil && c.life.Err() != nil {
			f.err = fmt.Errorf("read %s: the cache is closed: %w", e.object.URL, errs.ErrClosed)
		}
		c.mu.Lock()
		for block := r.from; block < r.to; block++ {
			delete(e.flights, block)
		}
		if f.err == nil && wanted {
			e.note(r.from, r.to, c.age(int64(r.to-r.from)*BlockSize))
		} else if f.err == nil {
			e.note(r.from, r.to, unused)
		}
		c.mu.Unlock()
		c.trim()
	})
	return f
}

// load makes sure that the file has some blocks.
func (e *Extent) load(r run) error {
	base, end := e.bounds(r.from, r.to)
	return e.cache.withBuffer(e.life, end-base, func(p []byte) error {
		lacked, err := e.read(e.life, p, r)
		if err != nil || lacked.from == lacked.to {
			return err
		}
		start, end := e.bounds(lacked.from, lacked.to)
		_, err = e.file.WriteAt(p[start-base:end-base], start)
		return err
	})
}
