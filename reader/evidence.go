package reader

import (
	"math"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/simd"
)

// evidenceRows is the fewest of the best rows from which the stop rule judges. A search for fewer hits finds
// this many, since one or two say little about where the next would lie.
const evidenceRows = 10

// evidence is what one search has seen of its best rows and of its cells.
type evidence struct {
	depth float64 // where the best rows were first seen, on average: 0 in the first cell, 1 in the last so far
	once  float64 // the share of them that were seen in only one of their cells
	short float64 // how far the typical row of the next cell falls short of the last of them, in spreads
	mixed float64 // how unlike the leads' spreads are: the standard deviation of their logarithms
	share float64 // of the matching slots, that have been scanned
	gap   float64 // how far the last hit wanted lies above the last of the best rows, in spreads
}

// missOdds estimates the log odds that a true hit is still missing.
//
// The weights belong to no index. They are those that scanned least while some eighty cases kept their targets:
// real and synthetic rows of 4 to 784 dimensions, under each metric, with queries near to them and far from
// them, filters and deletes. `segbench recall` checks them.
func (e evidence) missOdds() float64 {
	// The conversions keep processors from fusing the operations, and so from stopping at different cells.
	return 1.35 +
		float64(2.04*math.Log(e.depth)) + // hits that still turn up late have more behind them
		float64(3.8*e.once*e.once) + // the more copies go unseen, the more rows have both unseen
		float64(-7.6*e.short) + // the further off the next cell, the fewer rows of it count
		float64(1.48*e.mixed) + // ratings compare badly between tight cells and loose ones
		float64(-0.47*math.Log(e.share)) + // a long tail of poor cells adds up
		float64(-15.5*e.gap) // a hit that stands far above the rest is hard to beat
}

// mostGrowth bounds by how many times the cells may still have to grow. Searches end at a depth of about 0.12,
// and at 0.5 the order of the cells has told nothing yet.
func (e evidence) mostGrowth() float64 { return math.Exp(9 * (e.depth - 0.12)) }

// Bounds that keep the terms of missOdds within what their weights were fitted on.
const (
	priorDepth = 0.1 // added to the sum of the depths
	mostShort  = 0.7
	mostGap    = 0.3
)

// dotShort puts ratings under dot on the scale of the others. There a spread grows with the query's length,
// and not with its distance from the cell, which is about a quarter more.
const dotShort = 0.8

// evidence needs the leads to be rated against the bar as it is now.
func (s *search) evidence() evidence {
	var slots, matching int
	for i := range s.parts {
		if p := &s.parts[i]; !p.direct {
			slots, matching = slots+p.Slots, matching+p.matches*(p.Copies+1)
		}
	}
	// Rows that were scored directly count as if they had filled the first cells.
	direct := float32(s.scored) * float32(s.cells) / float32(max(slots, 1))
	rows, depth, once := s.sightings(direct)
	e := evidence{
		depth: (depth + priorDepth) / max(rows, 1),
		once:  once / max(rows, 1),
		mixed: s.spreads.deviation(),
		share: float64(s.work.slots-s.dead+1) / float64(matching+1),
	}
	_, next, _ := simd.Range(s.ratings, lowest)
	e.short = min(max(-float64(next), 0), mostShort)
	if s.codec.Metric == codec.Dot {
		e.short *= dotShort
	}
	if s.k < s.least && len(s.visits) > 0 {
		last := s.estimate(nth(s.similarities, s.k))
		if gap := (last - s.bar) * s.weights[s.visits[len(s.visits)-1].lead]; gap > 0 {
			e.gap = min(float64(gap), mostGap)
		}
	}
	return e
}

// sightings counts the best rows, and sums their depths and how many were seen once. It takes the rows that were
// scored directly to have filled so many cells.
func (s *search) sightings(direct float32) (rows, depths, once float64) {
	// Rows that tie for the last places share them, since their order varies with threads and batches.
	above := simd.CountAbove(s.similarities, s.edge)
	tied := min(1, float64(max(1, s.judged-above))/float64(max(1, len(s.owners)-above)))

	var tallies [2]tally // of the rows that tie, and those above
	s.picks = resize(s.picks, len(s.finals)+simd.BlockSlots)
	listed := s.picks[:simd.Above(s.picks, s.finals, below(s.edge))]
	spilled := s.allSpilled()
	for _, at := range listed {
		seen, t := s.seen[at], &tallies[0]
		if s.finals[at] > s.edge {
			t = &tallies[1]
		}
		depth := float64(direct + s.visits[seen.first].before)
		t.rows++
		t.depths += depth
		if spilled || seen.last > seen.first || s.hasCopy(s.rows[at]) {
			t.once += int((seen.last - seen.first - 1) >> 31)
		} else if len(s.parts[s.rows[at].part()].Cells) > 1 {
			t.single++
		} else {
			t.alone += depth
		}
	}
	total := float64(direct + s.depthSoFar + 1e-6)
	for i, count := range [2]int{len(s.owners) - above, above} {
		t, weight := &tallies[i], [2]float64{tied, 1}[i]
		unlisted := float64(float64(count-t.rows) * float64(direct/2))
		rows += float64(weight * float64(count))
		depths += float64(weight * ((t.depths + unlisted) / total))
		// A row that needed no routing counts by how often a copy would have gone unseen.
		single := float64(singleShare * float64(t.single))
		once += float64(weight * (float64(t.once) + single + (t.alone+unlisted)/total))
	}
	return rows, depths, once
}

// tally sums some of the best rows that were scanned. Each depth is a float32, so their order hardly rounds the sums.
type tally struct {
	rows, once    int     // all, and those of which one of two copies was seen
	single        int     // those that have no copy, and lie in one cell of several
	depths, alone float64 // of all, and of those in a segment of one cell
}

// singleShare is how much a row with no copy counts as one that was seen once. Its like have a single chance to be
// found, so a search must go further for them. Less misses targets where queries are unlike the rows.
const singleShare = 0.8

// allSpilled reports whether every row that can be scanned has a second slot.
func (s *search) allSpilled() bool {
	for i := range s.parts {
		if p := &s.parts[i]; !p.direct && p.Copies == 0 {
			return false
		}
	}
	return s.Layout.SpillMargin == 0
}

// hasCopy reports whether a row that was scanned has a second slot.
func (s *search) hasCopy(r ref) bool {
	p := &s.parts[r.part()]
	return p.Copies > 0 && (s.Layout.SpillMargin == 0 || p.Holds(p.RowSlots(int(r.row()))[1]))
}

// moments sums some values and their squares.
type moments struct{ count, sum, squares float64 }

func (m *moments) add(x float32) {
	m.count++
	m.sum += float64(x)
	m.squares += float64(x) * float64(x)
}

func (m *moments) deviation() float64 {
	mean := m.sum / max(m.count, 1)
	return math.Sqrt(max(0, m.squares/max(m.count, 1)-float64(mean*mean)))
}
