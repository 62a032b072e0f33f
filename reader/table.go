package reader

import (
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/simd"
)

const (
	// fewCells is the size of table up to which the scan of the centroids' signs saves nothing.
	fewCells = 48
	// Guesses are rough, so a table measures twice the cells that it scans, and spareLeads more. Above
	// roughDim dimensions guesses are better and measuring is dearer, so it looks less far ahead.
	spareLeads = 12
	roughDim   = 256
	// It goes on, up to mostAhead times, while other guesses lie within rivalErrors standard errors of the
	// cells that it has chosen. That matters where tight cells lie far from the query.
	mostAhead   = 10
	rivalErrors = 0.7
	// In few dimensions guesses are rougher and measuring is cheap, so the spare leads have at least
	// this many values.
	spareValues = 2048
)

// table is a search's progress through the centroids that one or more parts share. Cells are ranked
// in two steps. A scan of the centroids' signs guesses at all of them. The best guesses are then
// measured in INT8, well ahead of the cells that are scanned.
type table struct {
	first, cells int // the first part, and its number of cells

	guesses guesses
	spare   int // leads to keep beyond the lookahead

	measured, leads int // cells, and those of them that have a match
	scanned, chosen int // cells, in earlier rounds and for the next

	rivals float32 // the sum, over the chosen cells, of the least guess that might really be as good
	scatter
}

// lead is a measured cell that could hold a hit.
type lead struct {
	codec.Approach
	table, cell uint32
}

// walks reports whether the table is so large that it has a graph, which then takes the place of the scan.
func (p *part) walks() bool { return p.Graph != nil }

// open readies a table for a part, and guesses at each of its cells.
func (s *search) open(t *table, first int) {
	p := &s.parts[first]
	pool := simd.Pool{Scores: t.guesses.reset(len(p.Cells))}
	*t = table{first: first, cells: len(p.Cells), spare: spareLeads, guesses: t.guesses}
	if t.cells > fewCells && !p.walks() {
		t.spare = max(t.spare, spareValues/s.codec.Dim)
		run := simd.Run{Blocks: p.Routes, Cutoff: lowest}
		p.frame.Route(&run)
		simd.Scan(&run, &pool)
	}
	if pool.N != t.cells { // no scan, or damaged terms: all tie
		clear(t.guesses.all)
	}
}

// count notes that a lead is chosen for the next round.
func (s *search) count(l *lead) {
	t := &s.tables[l.table]
	p := &s.parts[t.first]
	right, err := p.frame.Guess(l.Approach, p.Cells[l.cell].Radius)
	t.chosen++
	t.rivals += right - float32(rivalErrors*err)
}

// lack returns how many more of a table's cells should be measured, if the next round is to take the chosen
// ones and some more.
func (s *search) lack(t *table, more int) int {
	if t.measured >= t.cells {
		return 0
	}
	taken := t.scanned + t.chosen
	ahead := (taken + more) * roughDim / max(s.codec.Dim, roughDim)
	if lack := taken + more + ahead + t.spare - t.leads; lack > 0 {
		return max(lack, t.measured/2)
	}
	if t.chosen == 0 || s.parts[t.first].walks() {
		return 0
	}
	rivals := min(t.guesses.above(t.rivals/float32(t.chosen)), mostAhead*taken+t.spare-t.leads)
	if rivals <= t.measured/4 { // too few to be worth a pass
		return 0
	}
	return rivals
}

// walkShare is the part of a table's cells, one in so many, beyond which its graph saves nothing.
const walkShare = 16

// bestGuesses returns about n of a table's cells that have not been measured.
func (s *search) bestGuesses(t *table, n int) ([]uint32, error) {
	p := &s.parts[t.first]
	if p.walks() && walkShare*(t.measured+n) < t.cells {
		graph, err := p.Graph()
		if err != nil {
			return nil, err
		}
		dot := s.codec.Metric == codec.Dot
		s.picks = s.walker.Nearest(graph, p.frame.Bytes, p.frame.Scale, dot, t.measured+n, s.picks[:0])
		if cells := t.guesses.claim(s.picks); len(cells) > 0 {
			return cells, nil
		}
	}
	s.picks = t.guesses.take(s.picks, n)
	return s.picks, nil
}

// measure compares about n more of a table's centroids in full, and makes leads of them.
func (s *search) measure(at, n int) error {
	t := &s.tables[at]
	p := &s.parts[t.first]
	f := p.frame
	cells, err := s.bestGuesses(t, n)
	if err != nil {
		return err
	}
	t.measured += len(cells)

	cells = s.withMatches(t, cells)
	s.records = resize(s.records, len(cells))
	for i, cell := range cells {
		s.records[i] = &p.Centroids[int(cell)*s.codec.PointSize()]
	}
	s.dots = resize(s.dots, len(s.records))
	simd.ByteDots(s.dots, f.Bytes[:s.codec.Width], s.records)
	from, to := len(s.leads), len(s.leads)+len(s.dots)
	s.leads, s.typicals, s.weights = resize(s.leads, to), resize(s.typicals, to), resize(s.weights, to)
	leads, typicals, weights, spreads := s.leads[from:], s.typicals[from:], s.weights[from:], s.spreads
	for i, dot := range s.dots {
		cell := cells[i]
		c := &p.Cells[cell]
		a, radius := codec.Approach{Dot: float32(dot) * c.Scale * f.Scale, Square: c.Square}, c.Radius
		for other := p.next; other >= 0; other = s.parts[other].next {
			radius = max(radius, s.parts[other].Cells[cell].Radius)
		}
		typical, spread := f.Outlook(a, radius)
		typical -= f.offset
		if !(typical > lowest) { // an overflow must not hide a cell for good
			typical = -highest
		}
		spread /= s.scores[i]
		leads[i], typicals[i], weights[i] = lead{a, uint32(at), cell}, typical, 1/spread
		spreads.add(log2(spread))
	}
	for i := 0; s.query.Margin > 0 && t.cells > 1 && i < len(leads); i++ {
		s.nearest = min(s.nearest, f.Distance(leads[i].Approach))
	}
	t.leads, s.spreads = t.leads+len(leads), spreads
	s.rate()
	return nil
}

// firstReach ranks the cells before there is a k-th hit: by their typical row, and so much of their spread.
const firstReach = 0.25

// rate sets each lead's rating: how far its typical row lies above the k-th hit so far, in units of its spread.
// That is nearly always negative.
func (s *search) rate() {
	s.ratings = resize(s.ratings, len(s.leads))
	if s.bar > lowest {
		simd.Excess(s.ratings, s.typicals, s.weights, s.bar)
		return
	}
	for i, typical := range s.typicals {
		s.ratings[i] = typical
		if reach := firstReach / s.weights[i]; reach < highest {
			s.ratings[i] += reach
		}
	}
}
