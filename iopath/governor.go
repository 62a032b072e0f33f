package iopath

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const decisionInterval = time.Second

// Memory is the process's to share, so all its indexes have one governor.
var processGovernor = newGovernor(newMeter())

// A governor watches memory, chooses each index's path and copies pins. It has a
// goroutine only while some Reads is open.
type governor struct {
	meter         func() reading
	residentShare func(*Tier) float64
	rings         ringPool
	// headroom is the page cache that a Writer may fill without evicting
	// anything that searches need.
	headroom atomic.Int64

	copying *Tier // belongs to the goroutine

	life       sync.Mutex // held while the goroutine starts or stops
	stop, done chan struct{}

	mu       sync.Mutex
	wake     chan struct{}
	open     map[*Reads]struct{}
	unpinned []*Tier // waiting for a pin, oldest first
	pinned   int64
	now      reading
	spare    int64 // the room that there would be with nothing pinned
}

func newGovernor(meter func() reading) *governor {
	g := &governor{meter: meter, residentShare: residentShare, open: map[*Reads]struct{}{}}
	g.rings.open = openRing
	g.headroom.Store(unlimited)
	return g
}

func (g *governor) join(r *Reads) {
	g.life.Lock()
	defer g.life.Unlock()
	first := g.stop == nil
	if first {
		g.measure()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	r.chooser = newChooser(g.now.faults)
	g.open[r] = struct{}{}
	if first {
		g.stop, g.done, g.wake = make(chan struct{}), make(chan struct{}), make(chan struct{}, 1)
		g.rings.setKeep(true)
		go g.run(g.stop, g.done, g.wake)
	}
}

func (g *governor) leave(r *Reads) {
	g.life.Lock()
	defer g.life.Unlock()
	g.mu.Lock()
	r.closed = true
	delete(g.open, r)
	g.unpinned = slices.DeleteFunc(g.unpinned, func(t *Tier) bool { return t.reads == r })
	for _, settler := range r.settlers {
		close(settler)
	}
	r.settlers = nil
	last := len(g.open) == 0 && g.stop != nil
	g.mu.Unlock()
	if last {
		close(g.stop)
		<-g.done
		g.stop = nil
		g.rings.setKeep(false)
		g.headroom.Store(unlimited)
	}
}

// add counts t in, and reports whether that switched its index's path.
func (g *governor) add(t *Tier) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := t.reads
	if r.closed {
		return false
	}
	r.tiers[t] = struct{}{}
	r.need += t.need()
	if !r.config.NoPin && len(t.mapped) >= minPin {
		g.unpinned = append(g.unpinned, t)
		g.nudge()
	}
	need := g.weigh()
	return r.config.Path == Auto && r.follow(r.chooser.escalate(g.evidence(r, need)))
}

// nudge tells the goroutine that there may be work. The caller holds g.mu.
func (g *governor) nudge() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

func (g *governor) run(stop <-chan struct{}, done chan<- struct{}, wake chan struct{}) {
	defer close(done)
	timer := time.NewTimer(decisionInterval)
	defer timer.Stop()
	for {
		select {
		case <-stop:
			if t := g.copying; t != nil {
				t.mu.Lock()
				t.unpin()
				t.mu.Unlock()
				g.copying = nil
			}
			return
		case <-timer.C:
			g.measure()
			g.decide(g.members(), false)
			g.rings.trim()
			timer.Reset(decisionInterval)
		case <-wake:
		}
		if g.pinSome() || !g.settle() {
			g.mu.Lock()
			g.nudge()
			g.mu.Unlock()
		}
	}
}

// settle serves the callers of Settle, or reports that pins must come first.
func (g *governor) settle() bool {
	// A later caller may have added a tier or evicted pages since this began,
	// and is left for the next round.
	waiting := map[*Reads]int{}
	g.mu.Lock()
	for r := range g.open {
		if len(r.settlers) > 0 {
			waiting[r] = len(r.settlers)
		}
	}
	g.mu.Unlock()
	if len(waiting) == 0 {
		return true
	}
	g.measure()
	if g.pinSome() {
		return false
	}
	g.decide(slices.Collect(maps.Keys(waiting)), true)
	g.mu.Lock()
	defer g.mu.Unlock()
	for r, n := range waiting {
		if !r.closed {
			for _, settler := range r.settlers[:n] {
				close(settler)
			}
			r.settlers = r.settlers[n:]
		}
	}
	return true
}

func (g *governor) members() []*Reads {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.open))
}

func (g *governor) measure() {
	now := g.meter()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now, g.spare = now, now.room
	if !now.includesPins {
		g.spare += g.pinned
	}
}

// decide takes a decision for each of the indexes whose path is automatic.
func (g *governor) decide(indexes []*Reads, forgetMisses bool) {
	indexes = slices.DeleteFunc(indexes, func(r *Reads) bool { return r.config.Path != Auto })
	var tiers []*Tier
	g.mu.Lock()
	for _, r := range indexes {
		tiers = slices.AppendSeq(tiers, maps.Keys(r.tiers))
	}
	g.mu.Unlock()
	for _, t := range tiers {
		t.sample()
	}

	var switched []*Reads
	g.mu.Lock()
	need := g.weigh()
	for _, r := range indexes {
		e := g.evidence(r, need)
		e.forgetMisses = forgetMisses
		if !r.closed && r.follow(r.chooser.decide(e)) {
			switched = append(switched, r)
		}
	}
	g.mu.Unlock()
	for _, r := range switched {
		r.announce()
	}
}

// weigh returns the page cache that all open indexes would like, and tells
// writers what is left. The caller holds g.mu.
func (g *governor) weigh() (need int64) {
	for r := range g.open {
		need += r.need
	}
	headroom := g.spare - g.pinned - need
	if g.now.pressure > pressureHigh {
		headroom = 0
	}
	g.headroom.Store(headroom)
	return need
}

// evidence gathers what is known about r. The caller holds g.mu.
func (g *governor) evidence(r *Reads, need int64) evidence {
	return evidence{
		need:     need,
		room:     g.spare - g.pinned,
		ownNeed:  r.need + r.pinned.Load(),
		budget:   r.config.Budget,
		pressure: g.now.pressure,
		resident: residentOf(r.tiers),
		faults:   g.now.faults,
		reads:    r.reads.Load(),
		misses:   r.misses.Load(),
	}
}
