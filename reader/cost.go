package reader

import "github.com/segivf/segivf/internal/simd"

// work counts what a search has done.
type work struct {
	visits, blocks, slots int // scanned
	refined, records      int
}

// Costs, in the time of one byte of a scan. They were read from the stages of explained searches, on data of
// 16 to 784 dimensions.
const (
	rowCost    = 50   // for a fine record in its turn, and as much again as its size
	skipCost   = 130  // more, if the records before it were skipped
	recordCost = 400  // for one at a random place, and twice its size
	tailCost   = 400  // for refining a slot
	visitCost  = 4500 // for choosing a cell and starting its scan
)

const (
	// easySlots is the matches that an easy search scans for each hit.
	easySlots = 10
	// A search is exact from the start if that costs under smallSearch times an easy one. Finding out that it is
	// hard takes about as long as an easy one, which must stay a small part of the exact one that follows.
	smallSearch = 6
	// Under a filter the bound is lower, since scoring a few percent of the rows takes several times as long as an
	// unfiltered search. At this one, a wrong choice costs about as much either way.
	smallFiltered = 1.5
)

func (s *search) cost(w work) float64 {
	return float64(w.visits*visitCost + w.blocks*s.codec.BlockSize() +
		w.refined*tailCost + w.records*(recordCost+2*s.codec.RecordSize))
}

// directCost is that of scoring each of a part's matches.
func directCost(p *part) float64 {
	scattered := 1 - float64(p.matches)/float64(p.Vectors)
	size := p.Codec.StoredSize
	if p.Codec.NeedsSigns() {
		size += p.Codec.BlockSize() // they lie across the whole of one
	}
	return float64(p.matches) * (rowCost + scattered*skipCost + float64(size))
}

// easyCost is that of a part's share of a search whose hits lie in the first cells.
func (s *search) easyCost(p *part) float64 {
	hits := float64(max(s.query.K, s.effort.evidence)) * float64(p.matches) / float64(s.allMatches)
	cells := float64(len(p.Cells))
	visits := min(cells, 1+easySlots*hits*cells/float64(p.matches))
	if s.query.Probes > 0 {
		visits = min(visits, float64(s.query.Probes))
	}
	blocks := min(float64(p.Slots)/simd.BlockSlots, float64(p.matches*(p.Copies+1))) * visits / cells
	easy := work{visits: int(visits), blocks: int(blocks), refined: int(8 * hits), records: int(3 * hits)}
	return s.cost(easy) + cells/simd.BlockSlots*float64(s.codec.RouteBlockSize())
}

// chooseDirect marks the parts whose matches are scored one by one.
func (s *search) chooseDirect() {
	var direct, easy float64
	for i := range s.parts {
		p := &s.parts[i]
		p.direct = s.query.Exact || p.Cells == nil
		if !p.direct {
			ownDirect, ownEasy := directCost(p), s.easyCost(p)
			p.direct = ownDirect < ownEasy
			ownEasy = min(ownDirect, ownEasy)
			if p.rows != nil && len(p.Cells) == 1 { // the search of a small tenant can't turn out hard
				ownEasy /= smallSearch
			}
			direct, easy = direct+ownDirect, easy+ownEasy
		}
	}
	small := float64(smallSearch)
	if !s.query.Filter.IsZero() {
		small = smallFiltered
	}
	if s.mayTurnExact() && direct < small*easy {
		for i := range s.parts {
			s.parts[i].direct = true
		}
	}
}

// mayTurnExact reports whether the query has left the way to its hits to the planner.
func (s *search) mayTurnExact() bool {
	return s.query.Probes == 0 && s.query.Margin == 0 && s.query.Rerank == 0
}

func (s *search) exactCost() (cost float64) {
	for i := range s.parts {
		cost += directCost(&s.parts[i])
	}
	return cost
}

// cellsAreDear reports whether merely visiting two thirds of the cells costs more than scoring every match,
// as under a filter that leaves few rows in each.
func (s *search) cellsAreDear() bool { return 2*float64(s.cells)*visitCost > 3*s.exactCost() }

// cheaperExact reports whether scoring every match now costs less than a search that goes on to so many times
// its cells, at the cost of those so far.
func (s *search) cheaperExact(growth float64) bool {
	if !s.mayTurnExact() {
		return false
	}
	exact := s.exactCost()
	more := max(0, min(growth, float64(s.cells)/float64(max(s.probes, 1)))-1)
	spent := s.cost(s.work)
	// This bound on what waits spares nearly every search the counting.
	most := s.cost(work{refined: s.passed.N, records: s.passed.N + len(s.rows)})
	if most+more*(spent+most) < exact {
		return false
	}
	slots, rows := simd.CountAbove(s.passed.Scores[:s.passed.N], s.cutoff), simd.CountAbove(s.estimates, s.listing)
	waiting := s.cost(work{refined: slots, records: rows + slots*rows/(s.work.refined+1)})
	return waiting+more*(spent+waiting) > exact
}
