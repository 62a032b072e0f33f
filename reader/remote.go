package reader

// What a search of remote segments fetches, and when. Each step asks for all its bytes at once, and if it has to wait,
// for those that the next steps will probably want. None of this changes a result.

import (
	"cmp"
	"context"
	"slices"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// These trade requests and bytes that prove needless against further rounds of waiting.
const (
	// A scout scans so many times the cells of a first round, or maxGrowth times those so far if that is more.
	scoutRounds = 8
	// It fetches the records of twice the rows that have to be found and so many more, and the ids of half of those.
	scoutRows = 30
	// An exact search that waits also fetches so many more rows.
	rowsAhead = 16 << 10
)

func (r Reader) context() context.Context { return cmp.Or(r.Context, context.Background()) }

// Lookup finds the live row that has an id. Call it under Guard.
func (r Reader) Lookup(id string) (member, row int, ok bool) { return r.Locate(r.context(), id) }

// FetchRow fetches parts of a row. Call it under Guard.
func (r Reader) FetchRow(member, row int, p segment.Parts) {
	r.Members[member].FetchRow(r.context(), row, p)
}

// FetchHits fetches parts of some hits' rows, side by side. Call it under Guard.
func (r Reader) FetchHits(ctx context.Context, hits []Hit, p segment.Parts) {
	var w iopath.Wants
	for more := true; more; more = w.Await(ctx) {
		for _, h := range hits {
			r.Members[h.Member].WantRow(&w, int(h.Row), p)
		}
	}
}

// FetchRecords fetches the records of some hits, which have a vector in a dense column. Call it under Guard.
func (r Reader) FetchRecords(ctx context.Context, hits []Hit, column segment.ID) {
	var w iopath.Wants
	for more := true; more; more = w.Await(ctx) {
		for _, h := range hits {
			if m := &r.Members[h.Member]; m.Remote() {
				m.Dense(column).WantRecord(&w, int(h.Row))
			}
		}
	}
}

// remote reports whether any of the search's bytes may have to be fetched.
func (s *search) remote() bool { return s.hold.Taken() }

// wantTables asks for what routing reads. Of the parts that share a table, the first gives the routes and the last
// the centroids.
func (s *search) wantTables(w *iopath.Wants, withRoutes bool) {
	for i := range s.parts {
		p := &s.parts[i]
		if p.direct {
			continue
		}
		first, last := withRoutes, true
		for j := range s.parts {
			if j != i && p.sharesTable(&s.parts[j]) {
				first, last = first && j > i, last && j < i
			}
		}
		if first && !p.walks() {
			w.Add(p.Extent(), p.Routes)
		}
		if last {
			w.Add(p.Extent(), p.Centroids)
			p.WantGraph(w)
		}
	}
}

func (s *search) fetchTables() {
	var w iopath.Wants
	s.wantTables(&w, true)
	w.Await(s.ctx)
}

// wantMasks asks for what masking a cell of a table reads.
func (s *search) wantMasks(w *iopath.Wants, t *table, cell uint32) {
	for at := t.first; at >= 0; at = s.parts[at].next {
		if p := &s.parts[at]; p.mask != nil {
			p.mask.Want(w, &p.Cells[cell])
		}
	}
}

func (s *search) fetchMasks(t *table, cells []uint32) {
	var w iopath.Wants
	for _, cell := range cells {
		s.wantMasks(&w, t, cell)
	}
	w.Await(s.ctx)
}

// fetchChosenMasks is fetchMasks for the next round, whose leads may have been measured under an earlier hold.
func (s *search) fetchChosenMasks() {
	var w iopath.Wants
	for _, at := range s.chosen {
		s.wantMasks(&w, &s.tables[s.leads[at].table], s.leads[at].cell)
	}
	w.Await(s.ctx)
}

func (s *search) wantCell(w *iopath.Wants, p *part, cell *segment.Cell) {
	first, blocks, tails := int(cell.FirstBlock), s.codec.BlockSize(), simd.BlockSlots*s.codec.TailSize()
	w.Add(p.Extent(), p.Blocks[first*blocks:][:cell.Blocks()*blocks])
	w.Add(p.Extent(), p.Tails[first*tails:][:cell.Blocks()*tails])
}

// wantRound asks for the blocks and tails of this round's visits.
func (s *search) wantRound(w *iopath.Wants) {
	round := s.visits[s.round:]
	for i := range round {
		s.wantCell(w, &s.parts[round[i].part], round[i].cell)
	}
}

// fetchRound fetches this round's cells. If it has to wait and the cache has room, it sends a scout ahead.
func (s *search) fetchRound() error {
	var w iopath.Wants
	s.wantRound(&w)
	if w.Lacks() && !s.hold.Crowded() {
		cells := cmp.Or(s.query.Probes, max(scoutRounds*s.firstRoundSize(), maxGrowth*s.probes))
		if err := s.scout(&w, cells); err != nil {
			return err
		}
	}
	w.Await(s.ctx)
	return nil
}

// scout saves a search most of the waits of its further rounds. Another search fetches and scans more cells at once,
// and ranks their rows by the codes alone. The best rows' records and ids are then asked for together.
func (s *search) scout(w *iopath.Wants, cells int) error {
	if cells > maxRound { // rounds are then long enough by themselves
		return nil
	}
	q := s.query
	q.Probes, q.Rerank, q.Explain = cells, 2*s.depth()+scoutRows, nil
	scout := searches.Get().(*search)
	defer scout.recycle()
	if err := scout.start(s.ctx, s.Reader, &q); err != nil || len(scout.tables) == 0 {
		return err
	}
	scout.raise()
	if err := scout.choose(cells); err != nil {
		return err
	}
	scout.round = 0
	for _, at := range scout.chosen {
		scout.follow(at)
	}
	scout.wantRound(w)
	w.Await(s.ctx)

	scout.scanVisits(0, len(scout.visits), &scout.passed)
	const slotsPerRow = 8 // which allows for copies, and for the error of the scan
	if _, _, err := scout.refine(slotsPerRow * q.Rerank); err != nil {
		return err
	}
	for i, at := range bestOf(scout.estimates, lowest, q.Rerank) {
		p, row := &scout.parts[scout.rows[at].part()], int(scout.rows[at].row())
		p.WantRecord(w, row)
		if 2*i < q.Rerank {
			w.Guess(func() { p.member.WantRow(w, row, segment.Parts{ID: true}) })
		}
	}
	for i := range s.parts {
		if p := &s.parts[i]; !p.direct {
			p.WantTwins(w, &p.frame.Query, s.query.Vector)
		}
	}
	return nil
}

// bestOf returns, in new memory, the positions of up to n of the best scores above a floor, best first.
func bestOf(scores []float32, floor float32, n int) (best []uint32) {
	if n <= 0 {
		return nil
	}
	picks := pick(nil, scores, floor, n, 0)
	their := make([]float32, len(picks))
	for i, at := range picks {
		their[i] = scores[at]
	}
	for _, key := range ranking(nil, their)[:min(n, len(picks))] {
		best = append(best, picks[uint32(key)])
	}
	return best
}

func (s *search) wantRecords(w *iopath.Wants, rows []ref) {
	for _, r := range rows {
		s.parts[r.part()].WantRecord(w, int(r.row()))
	}
}

// fetchRecordsOf fetches the records of some rows. If it has to wait, it starts on those that next gives too.
func (s *search) fetchRecordsOf(rows []ref, next func() []ref) {
	var w iopath.Wants
	for more := true; more; more = w.Await(s.ctx) {
		s.wantRecords(&w, rows)
		if w.Lacks() && next != nil {
			w.Guess(func() { s.wantRecords(&w, next()) })
		}
	}
}

// fetchReranked fetches the records of some rows that have just left the shortlist. If it has to wait, it starts on
// as many of the next best.
func (s *search) fetchReranked(rows []ref) {
	s.fetchRecordsOf(rows, func() (next []ref) {
		for _, at := range bestOf(s.estimates, s.listing, len(rows)) {
			next = append(next, s.rows[at])
		}
		return next
	})
}

// fetchScored fetches the records of a step of an exact search, which goes on from a position among a part's rows.
func (s *search) fetchScored(rows []ref, part int, among bitset.Set, at int) {
	s.fetchRecordsOf(rows, func() []ref {
		next, _ := s.list(nil, part, among, at, rowsAhead)
		return next
	})
}

// fetchIDs fetches the ids of the best rows.
func (s *search) fetchIDs() {
	var w iopath.Wants
	for more := true; more; more = w.Await(s.ctx) {
		for _, r := range s.owners {
			s.parts[r.part()].member.WantRow(&w, int(r.row()), segment.Parts{ID: true})
		}
	}
}

// letGo moves a search to a new hold if the cache is over its size, so that a long one doesn't keep all that it has
// read. It asks again for what the search still points at. No round may be waiting for its scan.
func (s *search) letGo() {
	if !s.hold.Crowded() {
		return
	}
	old := s.hold
	defer old.Release()
	s.hold = s.Hold()
	var w iopath.Wants
	s.wantTables(&w, false)
	for i := range s.parts {
		s.parts[i].member.WantRows(&w, s.parts[i].rows)
	}
	size := s.codec.TailSize()
	for i, score := range s.passed.Scores[:s.passed.N] {
		if p := &s.parts[s.visits[s.passed.Tags[i]].part]; score > lowest && !s.drained {
			w.Add(p.Extent(), p.Tails[int(s.passed.Slots[i])*size:][:size])
		}
	}
	w.Await(s.ctx)
}

// fetchCells fetches the cells that the vectors of a panel will scan.
func (s *maxSim) fetchCells(p multiPart, blocks []byte, lanes, probes int) {
	var w iopath.Wants
	cells, size := p.Vectors.Cells, s.column.Codec.BlockSize()
	for scores := range slices.Chunk(s.cellScores[:lanes*len(cells)], len(cells)) {
		s.picks = pick(s.picks, scores, lowest, probes, 0)
		for _, at := range s.picks {
			w.Add(p.Extent(), blocks[int(cells[at].FirstBlock)*size:][:cells[at].Blocks()*size])
			p.WantSlotRows(&w, &cells[at])
		}
	}
	w.Await(s.ctx)
}

// fetchRows fetches the records of some rows, under a new hold if the cache is over its size.
func (s *maxSim) fetchRows(p multiPart, rows []uint32) {
	if s.hold.Crowded() {
		s.hold.Release()
		s.hold = s.Hold()
	}
	var w iopath.Wants
	for more := true; more; more = w.Await(s.ctx) {
		for _, row := range rows {
			p.WantRecords(&w, int(row))
		}
	}
}

// A cursor that has to wait for a row also fetches the next ones: at first so many, and then as many as it has
// passed, up to rowsAhead.
const firstRowsAhead = 32

// fetchNext fetches the next row of each member: its id, and what else is going to be read of it.
func (c *Cursor) fetchNext() {
	parts := c.Parts
	parts.ID, parts.Fields = true, parts.Fields || c.matches == nil
	var w iopath.Wants
	for more := true; more; more = w.Await(c.ctx) {
		for i := range c.reader.Members {
			m, lacked := &c.reader.Members[i], w.Lacks()
			if !m.Remote() || c.rows[i] >= m.Rows() {
				continue
			}
			m.WantRow(&w, c.rows[i], parts)
			if !lacked && !w.Lacks() {
				continue
			}
			w.Guess(func() {
				row := c.nextOf(i, c.rows[i]+1)
				for left := min(firstRowsAhead+c.given, rowsAhead); left > 0 && row < m.Rows(); left-- {
					m.WantRow(&w, row, parts)
					row = c.nextOf(i, row+1)
				}
			})
		}
	}
}

// fetchNext fetches the next row of each member that has the current value, and if it has to wait, those after it.
func (s *Sorted) fetchNext() {
	parts := s.Parts
	parts.ID = true
	var w iopath.Wants
	want := func(count int) {
		for i, rows := range s.rows {
			for _, row := range rows[:min(len(rows), count)] {
				s.merge.reader.Members[s.merge.current[i]].WantRow(&w, int(row), parts)
			}
		}
	}
	for more := true; more; more = w.Await(s.merge.ctx) {
		want(1)
		if w.Lacks() {
			w.Guess(func() { want(firstRowsAhead) })
		}
	}
}
