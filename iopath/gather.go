package iopath

import "math"

const (
	// A smaller fine section has few pages, whose addresses the processor remembers anyway.
	minGather = 4 * hugePage
	// A section is gathered once this share of it is cached, which shows that it is in use. The rest is then read.
	gatherFrom = 0.5
)

// gatherSome moves one piece of one fine section into a huge page of the page cache, and reports whether there was
// any to move. Records that were read one by one lie in small pages, and a search then waits longer for a
// record's address than for its bytes. It is done only while every open index fits in memory.
func (g *governor) gatherSome() bool {
	g.working.Lock()
	defer g.working.Unlock()
	for ; len(g.scattered) > 0 && g.headroom.Load() > 0; g.scattered = g.scattered[1:] {
		if g.scattered[0].gatherPiece() {
			return true
		}
	}
	g.scattered = nil
	return false
}

// findScattered lists the tiers that gatherSome should work on. The caller holds g.working.
func (g *governor) findScattered() {
	var tiers []*Tier
	g.mu.Lock()
	for r := range g.open {
		for t := range r.tiers {
			if t.inFile && len(t.fine) >= minGather && r.Direct() && t.extent.Complete() {
				tiers = append(tiers, t)
			}
		}
	}
	g.mu.Unlock()
	g.scattered = nil
	for _, t := range tiers {
		if t.wantsGathering() {
			g.scattered = append(g.scattered, t)
		}
	}
}

func (t *Tier) wantsGathering() bool {
	if t.reads.config.Path != Auto { // which has just been sampled
		t.sample()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if math.Float64frombits(t.resident.Load()) < gatherFrom {
		t.gathered = 0 // what comes back will be in small pages
		return false
	}
	return t.gathered < len(t.fine)
}

// gatherPiece reports whether there may be more to do.
func (t *Tier) gatherPiece() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || t.gathered == len(t.fine) {
		return false
	}
	rest := t.fine[t.gathered:]
	rest = rest[min(int(-address(rest)%hugePage), len(rest)):]
	if len(rest) < hugePage || !t.reads.gov.collapse(rest[:hugePage]) {
		t.gathered = len(t.fine)
		return false
	}
	t.gathered = len(t.fine) - len(rest) + hugePage
	return true
}
