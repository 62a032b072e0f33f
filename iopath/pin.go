package iopath

import (
	"cmp"
	"slices"
	"time"

	"github.com/edsrzf/mmap-go"

	"github.com/segivf/segivf/internal/parallel"
)

const (
	hugePage = 2 << 20
	// A smaller section gets no huge page, and is scanned too often to be evicted.
	minPin = hugePage / 2
	// Linux may read no more than this for one request to prefetch.
	prefetchStep = 128 << 10
	// A released section waits this long for another pin, and twice as long after each further release.
	// Copying is then a small part of the time, however memory swings.
	repinDelay = time.Minute
)

// A pin is an off-heap copy of a coarse section. Unlike the page cache it is
// never evicted, and it can lie in huge pages.
type pin struct {
	memory mmap.MMap
	data   []byte // the part of memory that holds the copy
	copied int
}

// pinSize returns the memory that a pin of n bytes takes: its last huge page is
// a whole one if at least half is used.
func pinSize(n int) int { return max(n, (n+hugePage/2)&^(hugePage-1)) }

// pinRoom is how much of some spare memory pins may fill. The rest is for the page cache.
func pinRoom(spare int64) int64 { return spare / 4 * 3 }

// newPin makes room for a copy of mapped, at the same place within a page, so that release can swap pages.
func newPin(mapped []byte) (*pin, error) {
	n, lead := len(mapped), len(pagesOf(mapped))-len(mapped)
	memory, err := allocate(pinSize(n) + hugePage)
	if err != nil {
		return nil, err
	}
	aligned := memory[-address(memory)%hugePage:]
	advise(aligned[:pinSize(n)], Huge)
	return &pin{memory: memory, data: aligned[lead:][:n:n]}, nil
}

// pinSome copies one piece of one coarse section, and reports whether there was
// any to copy. Short steps leave the governor free to decide and to stop.
func (g *governor) pinSome() bool {
	g.working.Lock()
	t := g.copying
	if t == nil {
		t = g.nextToPin()
	}
	if t == nil {
		g.working.Unlock()
		return false
	}
	more, err := t.copyPiece()
	g.copying = nil
	if more {
		g.copying = t
	}
	g.working.Unlock()
	if err != nil {
		t.reads.config.Logger.Warn("coarse codes stay mapped", "error", err)
	}
	return true
}

// abandonCopy frees the pin that is half made, if there is one.
func (g *governor) abandonCopy() {
	g.working.Lock()
	defer g.working.Unlock()
	if t := g.copying; t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unpin()
		g.copying = nil
	}
}

// nextToPin takes the oldest waiting tier that there is room for.
func (g *governor) nextToPin() *Tier {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	for i, t := range g.unpinned {
		size, budget := int64(pinSize(len(t.mapped))), t.reads.budget
		fits := g.pinned+size <= pinRoom(g.spare) && budget.pinned.Load()+size <= pinRoom(budget.copies)
		if fits && !now.Before(t.notBefore) && t.extent.Complete() {
			g.unpinned = slices.Delete(g.unpinned, i, i+1)
			return t
		}
	}
	return nil
}

// copyPiece advances t's pin, and publishes it when it is whole.
func (t *Tier) copyPiece() (more bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false, nil
	}
	if t.pin == nil {
		t.pin, err = newPin(t.mapped)
		if err != nil {
			return false, err
		}
	}
	p := t.pin
	piece := t.mapped[p.copied:min(p.copied+hugePage, len(t.mapped))]
	hold := t.extent.Hold()
	defer hold.Release()
	if !new(Wants).Add(t.extent, piece) { // it has been evicted since
		t.unpin()
		t.retryPin()
		return false, nil
	}
	if t.inFile {
		// The mapping may be advised as random, which would read page by page.
		for ahead := range slices.Chunk(t.mapped[p.copied:min(p.copied+2*hugePage, len(t.mapped))], prefetchStep) {
			prefetch(ahead)
		}
	}
	if err := parallel.Guard(func() error { copy(p.data[p.copied:], piece); return nil }); err != nil {
		t.unpin()
		return false, err
	}
	if t.inFile {
		markUnused(piece)
	}

	r, g := t.reads, t.reads.gov
	g.mu.Lock()
	p.copied += len(piece)
	g.pinned += int64(len(piece))
	whole, abandoned := p.copied == len(p.data), r.closed
	if whole && !abandoned {
		size := int64(pinSize(len(p.data)))
		g.pinned += size - int64(p.copied)
		r.addPinned(size)
		r.need -= int64(len(t.mapped))
		t.coarse.Store(&p.data)
	}
	g.mu.Unlock()
	if abandoned {
		t.unpin()
	}
	return !whole && !abandoned, nil
}

// releasePins gives memory back once pins take over seven eighths of what is spare, until they fit
// their room again. The smallest go first, so that no more is lost than need be.
func (g *governor) releasePins() {
	g.mu.Lock()
	var pinned []*Tier
	excess := g.pinned - pinRoom(g.spare)
	if canRemap && excess > g.spare/8 {
		for r := range g.open {
			for t := range r.tiers {
				if t.isPinned() && t.inFile && t.extent == nil { // whose file may have lost those bytes
					pinned = append(pinned, t)
				}
			}
		}
	}
	g.mu.Unlock()
	slices.SortFunc(pinned, func(a, b *Tier) int { return cmp.Compare(len(a.mapped), len(b.mapped)) })
	for _, t := range pinned {
		if excess > 0 && t.release() {
			excess -= int64(pinSize(len(t.mapped)))
		}
	}
}

// release frees the memory of t's pin, and reports whether it did. Searches may still be reading the
// copy, so its addresses stay valid until Close: they come to map the file, which has the same bytes.
func (t *Tier) release() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.pin
	if p == nil || remap(pagesOf(t.mapped), pagesOf(p.data)) != nil {
		return false
	}
	// The rest of the last huge page is no part of the copy.
	discard(p.memory)
	t.dropPin()
	t.retryPin()
	t.released = append(t.released, p.memory)
	return true
}

// retryPin puts t in line for another pin. The caller holds t.mu.
func (t *Tier) retryPin() {
	r, g := t.reads, t.reads.gov
	g.mu.Lock()
	defer g.mu.Unlock()
	t.notBefore = time.Now().Add(repinDelay << len(t.released))
	if !r.closed {
		g.unpinned = append(g.unpinned, t)
	}
}

// unpin frees t's pin, whole or not. The caller holds t.mu, and no search is using the pin.
func (t *Tier) unpin() {
	if p := t.pin; p != nil {
		t.dropPin()
		_ = p.memory.Unmap() // fails only for memory that isn't mapped
	}
}

// dropPin takes t's pin out of use and out of the accounts. The caller holds t.mu.
func (t *Tier) dropPin() {
	r, g := t.reads, t.reads.gov
	g.mu.Lock()
	defer g.mu.Unlock()
	held := int64(t.pin.copied)
	if t.isPinned() {
		held = int64(pinSize(len(t.mapped)))
		t.coarse.Store(&t.mapped)
		r.addPinned(-held)
		r.need += int64(len(t.mapped))
	}
	t.pin = nil
	g.pinned -= held
	g.nudge()
}

func (r *Reads) addPinned(size int64) {
	r.pinned.Add(size)
	r.budget.pinned.Add(size)
}
