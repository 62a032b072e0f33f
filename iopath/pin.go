package iopath

import (
	"slices"

	"github.com/edsrzf/mmap-go"

	"github.com/segivf/segivf/internal/parallel"
)

const (
	hugePage = 2 << 20
	// A smaller section gets no huge page, and is scanned too often to be evicted.
	minPin = hugePage / 2
	// Linux may read no more than this for one request to prefetch.
	prefetchStep = 128 << 10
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

func newPin(n int) (*pin, error) {
	memory, err := allocate(pinSize(n) + hugePage)
	if err != nil {
		return nil, err
	}
	aligned := memory[-address(memory)%hugePage:]
	advise(aligned[:pinSize(n)], Huge)
	return &pin{memory: memory, data: aligned[:n:n]}, nil
}

// pinSome copies one piece of one coarse section, and reports whether there was
// any to copy. Short steps leave the governor free to decide and to stop.
func (g *governor) pinSome() bool {
	if g.copying == nil {
		if g.copying = g.nextToPin(); g.copying == nil {
			return false
		}
	}
	t := g.copying
	more, err := t.copyPiece()
	if !more {
		g.copying = nil
	}
	if err != nil {
		t.reads.config.Logger.Warn("coarse codes stay mapped", "error", err)
	}
	return true
}

// nextToPin takes the oldest waiting tier that there is room for. Pins may fill
// three quarters of the memory that would be spare without them.
func (g *governor) nextToPin() *Tier {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, t := range g.unpinned {
		size, r := int64(pinSize(len(t.mapped))), t.reads
		if g.pinned+size <= g.spare/4*3 && r.pinned.Load()+size <= r.config.Budget/4*3 {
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
		if t.pin, err = newPin(len(t.mapped)); err != nil {
			return false, err
		}
	}
	p := t.pin
	piece := t.mapped[p.copied:min(p.copied+hugePage, len(t.mapped))]
	if t.fd != NoFd {
		// The mapping may be advised as random, which would read page by page.
		for ahead := range slices.Chunk(t.mapped[p.copied:min(p.copied+2*hugePage, len(t.mapped))], prefetchStep) {
			prefetch(ahead)
		}
	}
	if err := parallel.Guard(func() error { copy(p.data[p.copied:], piece); return nil }); err != nil {
		t.unpin()
		return false, err
	}
	if t.fd != NoFd {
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
		r.pinned.Add(size)
		r.need -= int64(len(t.mapped))
		t.coarse.Store(&p.data)
	}
	g.mu.Unlock()
	if abandoned {
		t.unpin()
	}
	return !whole && !abandoned, nil
}

// unpin frees t's pin, whole or not. The caller holds t.mu.
func (t *Tier) unpin() {
	p := t.pin
	if p == nil {
		return
	}
	t.pin = nil
	held := int64(p.copied)
	if t.isPinned() {
		held = int64(pinSize(len(p.data)))
		t.coarse.Store(&t.mapped)
		t.reads.pinned.Add(-held)
	}
	_ = p.memory.Unmap() // fails only for memory that isn't mapped
	g := t.reads.gov
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pinned -= held
	g.nudge()
}
