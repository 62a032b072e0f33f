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
	collapse      func(pages []byte) bool
	rings         ringPool
	// headroom is the page cache that a Writer may fill without evicting
	// anything that searches need.
	headroom atomic.Int64

	working   sync.Mutex // held for each step of pinning, releasing or deciding. It comes before Tier.mu.
	copying   *Tier
	scattered []*Tier // their cached records wait for huge pages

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
	g := &governor{meter: meter, residentShare: residentShare, collapse: collapse, open: map[*Reads]struct{}{}}
	g.rings.open = openRing
	g.headroom.Store(unlimited)
	return g
}

func (g *governor) join(r *Reads) {
	g.life.Lock()
	defer g.life.Unlock()
	first := g.stop == nil
	if first {
		g.working.Lock()
		g.measure()
		g.working.Unlock()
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
			g.abandonCopy()
			return
		case <-timer.C:
			g.review(g.members(), false)
			g.rings.trim()
			timer.Reset(decisionInterval)
		case <-wake:
		}
		if g.pinSome() || g.gatherSome() {
			g.mu.Lock()
			g.nudge()
			g.mu.Unlock()
		}
	}
}

// review reads the state of memory, releases the pins that there is no room for, and chooses the paths.
func (g *governor) review(indexes []*Reads, forgetMisses bool) {
	g.working.Lock()
	g.measure()
	g.releasePins()
	switched := g.decide(indexes, forgetMisses)
	g.findScattered()
	g.working.Unlock()
	for _, r := range switched {
		r.announce()
	}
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

// decide takes a decision for each of the indexes whose path is automatic, and returns those that switched.
func (g *governor) decide(indexes []*Reads, forgetMisses bool) (switched []*Reads) {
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

	g.mu.Lock()
	defer g.mu.Unlock()
	need := g.weigh()
	for _, r := range indexes {
		e := g.evidence(r, need)
		e.forgetMisses = forgetMisses
		if !r.closed && r.follow(r.chooser.decide(e)) {
			switched = append(switched, r)
		}
	}
	g.weigh()
	return switched
}

// weigh returns the page cache that all open indexes would like, and tells
// writers what is left. The caller holds g.mu.
func (g *governor) weigh() (need int64) {
	pressed := false
	for r := range g.open {
		r.budget.need = 0
		pressed = pressed || r.chooser.pressed
	}
	for r := range g.open {
		r.budget.need += r.need
		need += r.need
	}
	headroom := g.spare - g.pinned - need
	if pressed {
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
		ownNeed:  r.budget.need + r.budget.pinned.Load(),
		budget:   r.budget.memory,
		pressure: g.now.pressure,
		resident: residentOf(r.tiers),
		faults:   g.now.faults,
		reads:    r.reads.Load(),
		misses:   r.misses.Load(),
	}
}
