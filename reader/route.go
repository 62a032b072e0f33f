package reader

import (
	"math"
	"slices"
	"unsafe"

	"github.com/segivf/segivf/centroidgraph"
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/segment"
)

const (
	firstRound = 3   // it holds about so many rows for each hit wanted
	firstCells = 4   // and no fewer cells; a small round costs as much in choosing as it saves in scanning
	maxRound   = 512 // cells; it keeps cancellation prompt and the cut-off fresh
)

// visit is the scan of one cell of one part.
type visit struct {
	codec.Aim
	part, lead uint32
	before     float32 // the cells scanned up to its middle, as the evidence counts them
	cell       *segment.Cell
	tails      *byte // the part's
}

// router chooses the cells of each round.
type router struct {
	tables   []table
	leads    []lead
	typicals []float32 // by lead, the estimate of a typical candidate in it; lowest once scanned
	weights  []float32 // one over the spread of its rows about that
	ratings  []float32 // lowest once scanned

	spreads moments // of the logarithms of the leads' spreads
	nearest float32 // the least distance to a centroid, for Margin
	closest float32 // the best typical estimate of a scanned cell

	chosen []uint32 // leads
	scores []float32
	keys   []uint64
	walker centroidgraph.Walker
	dots   []int32
}

// sharesTable reports whether two parts that are scanned have the same centroids.
func (p *part) sharesTable(other *part) bool {
	return !other.direct && other.Table == p.Table && len(other.Cells) == len(p.Cells) && other.frame == p.frame
}

// startRouting gathers the parts that are scanned by their tables.
func (s *search) startRouting() {
	s.tables, s.leads, s.typicals, s.weights = s.tables[:0], s.leads[:0], s.typicals[:0], s.weights[:0]
	s.spreads, s.nearest, s.closest, s.errors = moments{}, highest, lowest, [2]float32{}
	if s.remote() {
		s.fetchTables()
	}
	for i := range s.parts {
		p := &s.parts[i]
		if p.direct {
			continue
		}
		p.ExpectTwins(&p.frame.Query, s.query.Vector)
		at := slices.IndexFunc(s.tables, func(t table) bool { return p.sharesTable(&s.parts[t.first]) })
		if at >= 0 {
			p.next, s.tables[at].first = s.tables[at].first, i
			continue
		}
		s.tables = resize(s.tables, len(s.tables)+1)
		s.open(&s.tables[len(s.tables)-1], i)
		s.cells += len(p.Cells)
	}
}

// route chooses the next round's visits. It reports false when there are none.
func (s *search) route() (bool, error) {
	if err := s.ctx.Err(); err != nil {
		return false, err
	}
	if len(s.tables) == 0 {
		s.stop = StoppedExact
		return false, nil
	}
	s.times.resume()
	if s.rounds > 0 {
		s.letGo()
	}
	n, err := s.nextRound()
	if n == 0 || err != nil {
		return false, err
	}
	if err := s.choose(min(n, maxRound)); err != nil {
		return false, err
	}
	if s.remote() && !s.query.Filter.IsZero() {
		s.fetchChosenMasks()
	}
	s.round = len(s.visits)
	for _, at := range s.chosen {
		s.follow(at)
	}
	if s.rounds == 0 {
		s.followEachTable()
	}
	s.rounds++
	s.drained = false
	s.times.end(routing)
	if len(s.chosen) == 0 && s.round == len(s.visits) {
		s.stop, s.odds = StoppedAtEnd, math.Inf(-1)
		return false, nil
	}
	return true, nil
}

// firstRoundSize is just enough cells to find a fair k-th hit.
func (s *search) firstRoundSize() int {
	return max(firstCells, len(s.tables), int(firstRound*float64(s.depth())*float64(s.cells)/float64(s.allMatches)))
}

// choose finds the n best leads that are left, in order, and measures more cells where a table has too few.
func (s *search) choose(n int) error {
	s.chosen = s.chosen[:0]
	for picked := false; ; picked = true {
		for i := range s.tables {
			s.tables[i].chosen, s.tables[i].rivals = 0, 0
		}
		for _, at := range s.chosen {
			s.count(&s.leads[at])
		}
		more := false
		for i := range s.tables {
			if lack := s.lack(&s.tables[i], (n-len(s.chosen))/len(s.tables)); lack > 0 {
				if err := s.measure(i, lack); err != nil {
					return err
				}
				more = true
			}
		}
		if picked && !more {
			return nil
		}
		s.pickLeads(n)
	}
}

// pickLeads chooses the n best of the leads so far, in order.
func (s *search) pickLeads(n int) {
	picks := s.pick(s.ratings, lowest, n, n/4+2)
	s.scores = resize(s.scores, len(picks))
	for i, at := range picks {
		s.scores[i] = s.ratings[at]
	}
	s.keys, s.chosen = ranking(s.keys, s.scores), resize(s.chosen, min(n, len(picks)))
	for i := range s.chosen {
		s.chosen[i] = picks[uint32(s.keys[i])]
	}
}

// followEachTable adds the best cell of each table that has none in the first round, since a centroid says
// little about a very near row. Under Probes it does so only for the tables of one cell.
func (s *search) followEachTable() {
	for i := range s.tables {
		if t := &s.tables[i]; t.scanned > 0 || t.leads == 0 || s.query.Probes > 0 && t.cells > 1 {
			continue
		}
		best := -1
		for at := range s.leads {
			if int(s.leads[at].table) == i && (best < 0 || s.ratings[at] > s.ratings[best]) {
				best = at
			}
		}
		s.follow(uint32(best))
	}
}

// follow adds the visits for a lead.
func (s *search) follow(at uint32) {
	l := &s.leads[at]
	t := &s.tables[l.table]
	f := s.parts[t.first].frame
	if s.typicals[at] > s.closest {
		s.closest = s.typicals[at]
		s.errors[0], s.errors[1] = f.Errors(l.Approach, s.parts[t.first].Cells[l.cell].Radius)
	}
	s.typicals[at], s.ratings[at] = lowest, lowest
	t.scanned++
	if t.cells > 1 {
		s.probes++
		margin := float32(s.query.Margin)
		if margin > 0 && s.enough() && !centroidgraph.WithinMargin(s.nearest, f.Distance(l.Approach), margin) {
			return
		}
	}
	aim := f.Aim(l.Approach, s.effort.first, s.effort.second)
	for i := t.first; i >= 0; i = s.parts[i].next {
		cell := &s.parts[i].Cells[l.cell]
		if live := s.parts[i].matchingSlots(cell); live > 0 {
			// A cell counts by the share of its slots that match.
			weight := float32(live) / float32(cell.Slots)
			s.visits = resize(s.visits, len(s.visits)+1)
			v := &s.visits[len(s.visits)-1]
			v.Aim, v.part, v.lead, v.cell, v.before = aim, uint32(i), at, cell, s.depthSoFar+weight/2
			v.tails = unsafe.SliceData(s.parts[i].Tails)
			s.depthSoFar += weight
			s.work.visits++
			s.work.slots += live
			s.work.blocks += min(cell.Blocks(), live)
		}
	}
}
