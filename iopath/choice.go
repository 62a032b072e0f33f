package iopath

const (
	// Above the first pressure, as PSI "some avg10" in per cent, a single miss starts batched reads,
	// and below the second they end. Pressure alone starts nothing: any process's stalls cause it.
	pressureHigh = 1.0
	pressureLow  = 0.1
	// Under pressure misses come in bursts, so they have stopped only after this many decisions without one.
	// More keeps a warm index on the slower path for longer, and fewer lets the path swing between bursts.
	calmEnough = 10
	// Data that outgrew its room must fit this share of it to count as fitting.
	fitsAgain = 0.9

	// A batched read of a cached record wastes about a hundredth of what a
	// fault costs, so the paths break even near one miss in a hundred.
	residentEnough = 0.99
	missesLow      = 0.005
	// Losing this share of the fine tiers from the cache makes them cold.
	residentDrop = 0.02
	// Fewer reads than this say nothing about the miss rate, and fewer major
	// faults than this between two decisions are noise.
	readsEnough  = 200
	faultsEnough = 20
	// Mapped reads are not counted, so for this many decisions their faults are held against the last count of
	// batched reads. Longer overlooks more faults after a fall in load, and shorter tries batched reads more often.
	countLasts = 60
)

// A reason says why reads take the path that they do.
type reason uint32

const (
	reasonFits reason = iota
	reasonForcedMapped
	reasonForcedRing // this and the rest mean batched reads
	reasonBudget
	reasonRoom
	reasonPressure
	reasonCold
)

func (r reason) batched() bool { return r >= reasonForcedRing }

func (r reason) String() string {
	return [...]string{
		reasonFits:         "the fine records in use are in memory",
		reasonForcedMapped: "forced by options",
		reasonForcedRing:   "forced by options",
		reasonBudget:       "the index exceeds its memory budget",
		reasonRoom:         "the open indexes exceed the memory left",
		reasonPressure:     "memory is under pressure",
		reasonCold:         "the page cache is cold",
	}[r]
}

// The evidence is what one decision about one index rests on.
type evidence struct {
	need, room      int64 // of all open indexes
	ownNeed, budget int64 // of the indexes that share this one's budget
	pressure        float64
	resident        float64 // share of this index's fine tiers in the page cache
	faults          int64   // running totals: the process's major faults,
	reads, misses   int64   // and this index's batched reads and their misses
	forgetMisses    bool    // a full cache is warm, whatever has just happened
}

// A chooser holds the hysteresis of one index's automatic choice.
type chooser struct {
	overBudget, overRoom, pressed, cold bool

	calm int // decisions since the last miss
	// counted is the last telling number of batched reads between two decisions, and countAge the decisions since.
	counted  int64
	countAge int

	last evidence
}

func newChooser(faults int64) chooser {
	return chooser{last: evidence{resident: 1, faults: faults}}
}

// decide weighs new evidence, and may change the path either way.
func (c *chooser) decide(e evidence) reason {
	c.overBudget = c.overBudget && float64(e.ownNeed) > fitsAgain*float64(e.budget)
	c.overRoom = c.overRoom && float64(e.need) > fitsAgain*float64(e.room)

	// Faults are counted for the whole process, so they are held against an
	// index only if some of its pages are missing.
	faults := e.faults - c.last.faults
	if e.resident == 1 {
		faults = 0
	}
	full := e.resident >= residentEnough
	reads, misses := e.reads-c.last.reads, e.misses-c.last.misses
	c.calm++
	c.countAge++
	if reads >= readsEnough {
		c.counted, c.countAge = reads, 0
	} else if c.countAge > countLasts {
		c.counted = 0
	}
	switch {
	case e.pressure < pressureLow, full && e.forgetMisses:
		c.pressed = false
	case faults > 0, misses > 0:
		c.pressed, c.calm = c.pressed || e.pressure > pressureHigh, 0
	case c.calm >= calmEnough && (full || reads >= readsEnough):
		c.pressed = false
	}
	switch {
	case full && e.forgetMisses:
		c.cold = false
	case faults >= faultsEnough && float64(faults) > (1-residentEnough)*float64(c.counted):
		c.cold = true
	case reads >= readsEnough:
		// Searches may only ever want a part of the index, so what they miss
		// counts for more than what is absent.
		c.cold = float64(misses) > missesLow*float64(reads)
	case full:
		c.cold = false
	default:
		// Let a slow trickle of reads add up.
		e.reads, e.misses = c.last.reads, c.last.misses
	}
	why := c.escalate(e)
	c.last = e
	return why
}

// escalate can only move to batched reads, so it may be called at any rate.
func (c *chooser) escalate(e evidence) reason {
	c.overBudget = c.overBudget || e.ownNeed > e.budget
	c.overRoom = c.overRoom || e.need > e.room
	c.cold = c.cold || e.resident < c.last.resident-residentDrop
	switch {
	case c.overBudget:
		return reasonBudget
	case c.overRoom:
		return reasonRoom
	case c.pressed:
		return reasonPressure
	case c.cold:
		return reasonCold
	}
	return reasonFits
}
