package reader

import (
	"math"
	"slices"

	"github.com/segivf/segivf/centroidgraph"
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/segment"
)

// Tunables for experiments.
var (
	fewCells   = 48      // up to here, every centroid is measured at once
	graphCells = 1 << 16 // from here, walking the graph beats scanning the centroids' signs
	Growth     = 3
	Lookahead  = 2
	Spare      = 12
	FirstRound = 4
	roundSlots = 1 << 17 // bounds a round, so that cancellation is prompt and the cut-off fresh
)

// table is the centroids that one or more parts share.
type table struct {
	first    int // part
	cells    int
	guesses  int // where its cells start in router.guesses
	measured int // cells whose centroid has been compared in full
	scanned  int
	open     int // measured cells that are still worth a scan
}

// lead is a cell whose centroid has been measured.
type lead struct {
	codec.Approach
	table, cell uint32
}

// visit is the scan of one cell of one part.
type visit struct {
	codec.Aim
	part uint32
	cell *segment.Cell
}

// router ranks cells in two steps. A scan of the centroids' signs guesses at every cell. The best
// guesses are then measured in INT8, as many as it takes to be sure of the cells that are scanned.
type router struct {
	tables   []table
	guesses  simd.Pool // lowest once measured
	leads    []lead
	promises []float32 // for each lead, the best estimate that its rows are likely to have; lowest once scanned
	size     int       // of the next round, in cells
	probes   int       // cells scanned so far
	nearest  float32   // the least distance to a centroid
	walker   centroidgraph.Walker
	walked   bitset.Set // of guesses, for tables with a graph
	dots     []int32
}

func (s *search) startRouting() {
	s.tables, s.leads, s.promises = s.tables[:0], s.leads[:0], s.promises[:0]
	s.guesses.N, s.probes, s.nearest = 0, 0, highest
	cells, matches := 0, 0
	for i := range s.parts {
		p := &s.parts[i]
		if p.direct {
			continue
		}
		matches += p.matches
		at := slices.IndexFunc(s.tables, func(t table) bool {
			return s.parts[t.first].Table == p.Table && t.cells == len(p.Cells)
		})
		if at >= 0 {
			p.next, s.tables[at].first = s.tables[at].first, i
			continue
		}
		s.tables = append(s.tables, table{first: i, cells: len(p.Cells), guesses: s.guesses.N})
		cells += len(p.Cells)
		s.guess(p)
	}
	s.size = max(2, FirstRound*s.query.K*cells/max(2*matches, 1))
}

func (p *part) walks() bool { return len(p.Cells) >= graphCells && p.Graph != nil }

// guess appends an estimate for each cell of a part.
func (s *search) guess(p *part) {
	start := s.guesses.N
	reserve(&s.guesses, len(p.Routes)/s.codec.RouteBlockSize()*simd.BlockSlots)
	if len(p.Cells) > fewCells && !p.walks() {
		run := simd.Run{Blocks: p.Routes, Cutoff: lowest}
		s.q.Route(&run)
		simd.Scan(&run, &s.guesses)
	}
	if s.guesses.N != start+len(p.Cells) { // no scan, or damaged terms: all tie
		s.guesses.N = start + len(p.Cells)
		clear(s.guesses.Scores[start:s.guesses.N])
	}
}

// measure compares about n more of a table's centroids in full, and makes them leads.
func (s *search) measure(at, n int) error {
	t := &s.tables[at]
	p, guesses := &s.parts[t.first], s.guesses.Scores[t.guesses:][:t.cells]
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
		cells = s.pick(guesses, lowest, n, n/4)
	}
	s.records, s.dots = resize(s.records, len(cells)), resize(s.dots, len(cells))
	for i, cell := range cells {
		s.records[i], guesses[cell] = &p.Centroids[int(cell)*s.codec.PointSize()], lowest
	}
	simd.ByteDots(s.dots, s.q.Bytes[:s.codec.Width], s.records)
	t.measured += len(cells)
	for i, cell := range cells {
		c := &p.Cells[cell]
		a := codec.Approach{Dot: float32(s.dots[i]) * c.Scale * s.q.Scale, Square: c.Square}
		radius := c.Radius
		for other := p.next; other >= 0; other = s.parts[other].next {
			radius = max(radius, s.parts[other].Cells[cell].Radius)
		}
		typical, spread := s.q.Outlook(a, radius)
		promise := typical + s.effort.reach*spread
		if t.cells == 1 || !(promise < highest) { // one cell says nothing of where its rows lie
			promise = highest
		} else if s.query.Margin > 0 {
			s.nearest = min(s.nearest, s.q.Distance(a))
		}
		if promise > s.bar {
			t.open++
		}
		s.leads, s.promises = append(s.leads, lead{a, uint32(at), cell}), append(s.promises, promise)
	}
	return nil
}

// route chooses the next round's visits. It reports false when there are none.
func (s *search) route() (bool, error) {
	if err := s.ctx.Err(); err != nil {
		return false, err
	}
	size, spare := s.size, s.size/4
	full := s.enough()
	if s.query.Probes > 0 {
		s.bar = lowest
		if left := s.query.Probes - s.probes; left > 0 {
			size, spare = min(size, left), 0
		} else if full {
			return false, nil
		}
	}
	for i := range s.tables {
		s.tables[i].open = 0
	}
	for _, at := range s.pick(s.promises, s.bar, math.MaxInt, 0) {
		s.tables[s.leads[at].table].open++
	}
	ones := 0
	for i := range s.tables {
		t := &s.tables[i]
		if t.cells == 1 && t.scanned == 0 {
			ones++
		}
		for t.measured < t.cells {
			want := Lookahead*(t.scanned+min(t.open, size)) + Spare
			if t.measured >= want {
				break
			}
			if err := s.measure(i, max(want-t.measured, t.measured/2)); err != nil {
				return false, err
			}
		}
	}

	chosen := s.pick(s.promises, s.bar, size+ones, spare)
	s.round = len(s.visits)
	slots := 0
	for _, at := range chosen {
		if slots < roundSlots {
			slots += s.follow(s.leads[at], full)
			s.promises[at] = lowest
		}
	}
	if 2*slots < roundSlots {
		s.size = min(s.size*Growth, 1<<30)
	}
	return len(chosen) > 0, nil
}

// follow adds the visits for a lead, and returns their number of slots.
func (s *search) follow(l lead, full bool) (slots int) {
	t := &s.tables[l.table]
	t.scanned++
	if t.cells > 1 {
		s.probes++
		if full && s.query.Margin > 0 && !centroidgraph.WithinMargin(s.nearest, s.q.Distance(l.Approach), float32(s.query.Margin)) {
			return 0
		}
	}
	aim := s.q.Aim(l.Approach, s.effort.first, s.effort.second)
	for at := t.first; at >= 0; at = s.parts[at].next {
		p := &s.parts[at]
		cell := &p.Cells[l.cell]
		if cell.Slots > 0 && (p.mask == nil || slices.Max(p.mask[cell.FirstBlock:][:cell.Blocks()]) != 0) {
			s.visits = append(s.visits, visit{aim, uint32(at), cell})
			slots += int(cell.Slots)
		}
	}
	return slots
}
