package reader

import (
	"math"
	"slices"

	"github.com/segivf/segivf/centroidgraph"
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/segment"
)

// A cell's promise is how far its typical row lies above the k-th hit so far, in units of the
// cell's spread; it is nearly always negative. The cell is scanned if
//
//	promise > rankWeight * log2(rank) - reach
//
// where rank is its place among the cells of its table, and reach comes from the calibration.
// Distances alone would spend most of the time on the few queries that have no close neighbour,
// for whom every cell looks alike; ranks alone would treat all queries alike.
const rankWeight = 0.042

// hollowReach is the further reach when the query's surroundings are deleted. The hits then lie all
// around the rim of the hole, each as hard to find as the k-th usually is.
const hollowReach = 0.2

// firstReach ranks the cells before there is a k-th hit.
const firstReach = 0.25

const (
	firstRound = 2   // it holds about so many rows for each hit wanted
	growth     = 3   // of a round over the one before
	maxRound   = 512 // cells of one table; it keeps cancellation prompt and the cut-off fresh

	// Guesses are rough, so a table measures lookahead times the cells that it scans, and spareLeads more.
	lookahead  = 2
	spareLeads = 12
	// In few dimensions guesses are rougher and measuring is cheap, so the spare leads have at least this many values.
	spareValues = 2048
)

// toll is the promise that the cell of a rank needs, but for the reach.
func toll(rank float32) float32 {
	// The bits of a float are a piecewise linear logarithm.
	return rankWeight * float32(int32(math.Float32bits(rank)-127<<23)) / (1 << 23)
}

// visit is the scan of one cell of one part.
type visit struct {
	codec.Aim
	part uint32
	cell *segment.Cell
}

// router chooses the cells of each round.
type router struct {
	tables  []table
	probes  int     // cells scanned so far
	nearest float32 // the least distance to a centroid, for Margin
	closest float32 // the best typical estimate of a scanned cell
	pooled  []float32

	admitted, rejected int     // rows in the last round
	hollow             float32 // from 0 to 1: how wholly the rows around the query are deleted

	walker centroidgraph.Walker
	dots   []int32
}

// startRouting gathers the parts that are scanned by their tables.
func (s *search) startRouting() {
	s.tables, s.probes, s.nearest = s.tables[:0], 0, highest
	s.closest, s.errors = lowest, [2]float32{}
	s.admitted, s.rejected, s.hollow = 0, 0, 0
	matches := 0
	for i := range s.parts {
		p := &s.parts[i]
		if matches += p.matches; p.direct {
			continue
		}
		at := slices.IndexFunc(s.tables, func(t table) bool {
			return s.parts[t.first].Table == p.Table && t.cells == len(p.Cells)
		})
		if at >= 0 {
			p.next, s.tables[at].first = s.tables[at].first, i
			continue
		}
		s.tables = resize(s.tables, len(s.tables)+1)
		s.open(&s.tables[len(s.tables)-1], i)
	}
	// The first round is just enough to find a fair k-th hit.
	for i := range s.tables {
		t := &s.tables[i]
		t.size = min(maxRound, max(1, 2/len(s.tables), int(firstRound*float64(s.query.K)*float64(t.cells)/float64(matches))))
	}
}

// route chooses the next round's visits. It reports false when there are none.
func (s *search) route() (bool, error) {
	if err := s.ctx.Err(); err != nil {
		return false, err
	}
	// Cells that are full of deleted rows have used up no chance of a hit, so they take no rank.
	alive := float32(1)
	if s.rejected > s.admitted {
		alive = float32(2*s.admitted) / float32(s.admitted+s.rejected)
	}
	s.admitted, s.rejected, s.hollow = 0, 0, max(s.hollow, 1-alive)
	for i := range s.tables {
		t := &s.tables[i]
		t.rank, t.taken = t.rank+alive*float32(t.taken), 0
		t.rate(0, s.bar)
	}
	for measured := true; measured; {
		s.allot()
		measured = false
		for i := range s.tables {
			t := &s.tables[i]
			if want := lookahead*(t.scanned+t.quota) + t.spare; len(t.leads) < want && t.measured < t.cells {
				if err := s.measure(t, max(want-len(t.leads), t.measured/2)); err != nil {
					return false, err
				}
				measured = true
			}
		}
	}

	s.round = len(s.visits)
	more := false
	for i := range s.tables {
		t := &s.tables[i]
		if t.quota == 0 {
			continue
		}
		chosen := s.pick(t.promises, lowest, t.quota, 0)
		for _, at := range chosen[:min(len(chosen), t.quota)] {
			s.follow(t, &t.leads[at])
			more = true
		}
		t.size = min(t.size*growth, maxRound)
	}
	return more, nil
}

// allot sets how many cells each table gives to this round.
func (s *search) allot() {
	if s.query.Probes > 0 && (s.probes < s.query.Probes || s.enough()) {
		s.allotProbes()
		return
	}
	for i := range s.tables {
		t := &s.tables[i]
		switch {
		case s.bar > lowest:
			t.quota = t.worthwhile(s.effort.reach + hollowReach*s.hollow)
		case s.query.Probes > 0: // past them for want of hits, so go gently
			t.quota = min(t.size, 1+t.scanned/4)
		default:
			t.quota = t.size
		}
		// A table's best cell is always scanned, since a centroid says little about a very near row.
		if t.scanned == 0 {
			t.quota = max(t.quota, 1)
		}
	}
}

// allotProbes shares out a fixed number of cells, by their promise alone.
func (s *search) allotProbes() {
	size := 0
	s.pooled = s.pooled[:0]
	for i := range s.tables {
		if t := &s.tables[i]; t.cells > 1 {
			size, s.pooled = size+t.size, append(s.pooled, t.promises...)
		}
	}
	left := max(0, min(size, s.query.Probes-s.probes))
	floor, _ := lift(s.pooled, lowest, max(left, 1), 0)
	for i := range s.tables {
		t := &s.tables[i]
		if t.quota = 1 - t.scanned; t.cells > 1 {
			t.quota = min(left, t.above(floor))
			left -= t.quota
		}
	}
}

// follow adds the visits for a lead.
func (s *search) follow(t *table, l *lead) {
	if l.typical > s.closest {
		s.closest = l.typical
		s.errors[0], s.errors[1] = s.q.Errors(l.Approach, s.parts[t.first].Cells[l.cell].Radius)
	}
	l.typical = lowest
	t.scanned++
	t.taken++
	if t.cells > 1 {
		s.probes++
		if s.query.Margin > 0 && s.enough() && !centroidgraph.WithinMargin(s.nearest, s.q.Distance(l.Approach), float32(s.query.Margin)) {
			return
		}
	}
	aim := s.q.Aim(l.Approach, s.effort.first, s.effort.second)
	for at := t.first; at >= 0; at = s.parts[at].next {
		if p := &s.parts[at]; p.holdsMatches(&p.Cells[l.cell]) {
			s.visits = append(s.visits, visit{aim, uint32(at), &p.Cells[l.cell]})
		}
	}
}
