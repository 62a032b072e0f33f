package reader

import (
	"slices"
	"sync"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/simd"
)

// fewCells is the size of table up to which the scan of the centroids' signs saves nothing.
const fewCells = 48

// table is a search's progress through the centroids that one or more parts share. Cells are ranked
// in two steps. A scan of the centroids' signs guesses at all of them. The best guesses are then
// measured in INT8, well ahead of the cells that are scanned.
type table struct {
	first, cells int // the first part, and its number of cells

	guesses  []float32 // by cell; lowest once measured
	leads    []lead
	promises []float32 // by lead; lowest once scanned

	spare             int // leads to keep beyond the lookahead
	measured, scanned int
	rank              float32 // cells scanned, less those that were dead
	size              int     // the most cells in the next round
	quota, taken      int     // cells in the next round, and in the last
}

// lead is a measured cell that could hold a hit.
type lead struct {
	codec.Approach
	cell            uint32
	typical, spread float32 // typical is lowest once the cell is scanned
}

// walks reports whether the table is so large that it has a graph, which then takes the place of the scan.
func (p *part) walks() bool { return p.Graph != nil }

// open readies a table for a part, and guesses at each of its cells.
func (s *search) open(t *table, first int) {
	p := &s.parts[first]
	*t = table{first: first, cells: len(p.Cells), spare: spareLeads, guesses: t.guesses, leads: t.leads[:0], promises: t.promises[:0]}
	pool := guessPools.Get().(*simd.Pool)
	defer guessPools.Put(pool)
	pool.N = 0
	if t.cells > fewCells && !p.walks() {
		t.spare = max(t.spare, spareValues/s.codec.Dim)
		reserve(pool, t.cells+simd.BlockSlots)
		run := simd.Run{Blocks: p.Routes, Cutoff: lowest}
		s.q.Route(&run)
		simd.Scan(&run, pool)
	}
	if t.guesses = resize(t.guesses, t.cells); pool.N == t.cells {
		copy(t.guesses, pool.Scores)
	} else { // no scan, or damaged terms: all tie
		clear(t.guesses)
	}
}

// guessPools take the scan of a table's centroids. Only the scores are kept, so the searches of a
// batch share the rest.
var guessPools = sync.Pool{New: func() any { return new(simd.Pool) }}

// measure compares about n more of a table's centroids in full.
func (s *search) measure(t *table, n int) error {
	p, guesses := &s.parts[t.first], t.guesses
	var cells []uint32
	if p.walks() && 16*(t.measured+n) < t.cells {
		graph, err := p.Graph()
		if err != nil {
			return err
		}
		s.picks = s.walker.Nearest(graph, s.q.Bytes, s.q.Scale, s.codec.Metric == codec.Dot, t.measured+n, s.picks[:0])
		cells = slices.DeleteFunc(s.picks, func(cell uint32) bool { return guesses[cell] == lowest })
	}
	if len(cells) == 0 {
		cells = s.pick(guesses, lowest, n, n/3)
	}
	t.measured += len(cells)

	// Cells with no match are left out before their centroids are read.
	s.records = s.records[:0]
	for _, cell := range cells {
		guesses[cell] = lowest
		for at := t.first; at >= 0; at = s.parts[at].next {
			if other := &s.parts[at]; other.holdsMatches(&other.Cells[cell]) {
				cells[len(s.records)] = cell
				s.records = append(s.records, &p.Centroids[int(cell)*s.codec.PointSize()])
				break
			}
		}
	}
	s.dots = resize(s.dots, len(s.records))
	simd.ByteDots(s.dots, s.q.Bytes[:s.codec.Width], s.records)
	from := len(t.leads)
	for i, dot := range s.dots {
		c := &p.Cells[cells[i]]
		l := lead{Approach: codec.Approach{Dot: float32(dot) * c.Scale * s.q.Scale, Square: c.Square}, cell: cells[i]}
		radius := c.Radius
		for other := p.next; other >= 0; other = s.parts[other].next {
			radius = max(radius, s.parts[other].Cells[l.cell].Radius)
		}
		l.typical, l.spread = s.q.Outlook(l.Approach, radius)
		if s.query.Margin > 0 && t.cells > 1 {
			s.nearest = min(s.nearest, s.q.Distance(l.Approach))
		}
		t.leads = append(t.leads, l)
	}
	t.rate(from, s.bar)
	return nil
}

// rate sets the promises of the leads from a position on, against the k-th hit's estimate.
func (t *table) rate(from int, bar float32) {
	t.promises = resize(t.promises, len(t.leads))
	for i := from; i < len(t.leads); i++ {
		l := &t.leads[i]
		promise := l.typical + firstReach*l.spread
		if bar > lowest {
			promise = (l.typical - bar) / l.spread
		}
		if !(promise > lowest) { // an overflow or 0/0 must not hide a cell for good
			if promise = -highest; l.typical == lowest {
				promise = lowest
			}
		}
		t.promises[i] = promise
	}
}

func (t *table) above(floor float32) int { return simd.CountAbove(t.promises, floor) }

// worthwhile returns how many more cells, up to the round's size, promise enough for their rank.
func (t *table) worthwhile(reach float32) int {
	passing := func(n int) int { return t.above(toll(t.rank+float32(n)) - reach) }
	low, high := 0, min(t.size, passing(1))
	for n := high; low < high; n = (low + high + 1) / 2 {
		if count := passing(n); count >= n {
			low = n
		} else {
			low, high = max(low, count), n-1
		}
	}
	return low
}
