package reader

// A multivector's score is MaxSim: the sum, over the query's vectors, of the best similarity to any of the row's.

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// maxSim is the working state of one query of several vectors. Its memory is reused.
type maxSim struct {
	Reader
	ctx    context.Context
	hold   iopath.Hold // on the remote bytes that it reads
	query  Query
	column *segment.SchemaColumn

	vectors []codec.Query
	panels  []simd.Panel // the vectors' bytes, simd.PanelLanes to a panel

	hits  []Hit
	floor float32 // the least similarity that may still be a hit
	work  Explanation
	times stages

	multiScorer
	candidates
}

var maxSims = sync.Pool{New: func() any { return new(maxSim) }}

// SearchMaxSim returns the best rows of a multivector column. It ignores q's Vector, Margin and Threads.
func (r Reader) SearchMaxSim(ctx context.Context, q Query, vectors [][]float32) ([]Hit, error) {
	return r.withMaxSim(ctx, q, vectors, func(s *maxSim) error {
		for member := range r.Members {
			p, err := s.part(member)
			if err == nil && p.matches > 0 {
				err = s.search(p)
			}
			if err != nil {
				return err
			}
		}
		if q.Explain != nil {
			s.explain(q.Explain)
		}
		return nil
	})
}

// ScoreMaxSim is SearchMaxSim among some rows, all of which it scores.
func (r Reader) ScoreMaxSim(ctx context.Context, q Query, vectors [][]float32, rows []Hit) ([]Hit, error) {
	q.K = max(len(rows), 1)
	return r.withMaxSim(ctx, q, vectors, func(s *maxSim) error {
		for member := range r.Members {
			p, err := s.part(member)
			if err != nil {
				return err
			}
			s.rows = s.rows[:0]
			for _, h := range rows {
				if int(h.Member) == member && p.matches > 0 && p.admits(int(h.Row)) {
					s.rows = append(s.rows, h.Row)
				}
			}
			if err := s.score(p, s.rows); err != nil {
				return err
			}
		}
		return nil
	})
}

// withMaxSim prepares a query, and returns the best of the rows that find scores for it.
func (r Reader) withMaxSim(
	ctx context.Context, q Query, vectors [][]float32, find func(*maxSim) error,
) (hits []Hit, err error) {
	s := maxSims.Get().(*maxSim)
	s.Reader, s.ctx, s.query, s.hits, s.work = r, ctx, q, s.hits[:0], Explanation{}
	s.times.start(q.Explain != nil)
	if err := s.prepare(vectors); err != nil {
		return nil, err
	}
	s.times.end(preparing)
	err = r.GuardUnheld(func() error {
		s.hold = r.Hold()
		defer s.hold.Release()
		err := find(s)
		hits = slices.Clone(r.Rank(ctx, s.hits, q.K))
		return err
	})
	if err != nil {
		return nil, err // and s, which may be left in any state, is dropped
	}
	s.Reader, s.ctx, s.query, s.column = Reader{}, nil, Query{}, nil
	s.forget()
	if cap(s.hits)+len(s.tallies)+cap(s.cellScores) < keptValues {
		maxSims.Put(s)
	}
	return hits, nil
}

func (s *maxSim) prepare(vectors [][]float32) error {
	if err := s.query.validate(); err != nil {
		return err
	}
	if err := CheckFilter(s.Schema, s.query.Filter); err != nil {
		return err
	}
	at, err := s.NeedKind(s.query.Column, segment.MultivectorKind)
	if err != nil {
		return err
	}
	if len(vectors) < 1 || len(vectors) > codec.MaxMultivector {
		return errs.Invalid("the query has %d vectors, and must have 1 to %d", len(vectors), codec.MaxMultivector)
	}
	s.column, s.vectors, s.panels = &s.Columns[at], resize(s.vectors, len(vectors)), s.panels[:0]
	var room [simd.PanelLanes][]int8
	lanes := room[:0]
	for i, v := range vectors {
		if err := s.vectors[i].Prepare(s.column.Codec, v); err != nil {
			return fmt.Errorf("vector %d: %w", i, err)
		}
		lanes = append(lanes, s.vectors[i].Bytes[:s.column.Codec.Width])
		if len(lanes) == simd.PanelLanes || i == len(vectors)-1 {
			s.panels = resize(s.panels, len(s.panels)+1)
			s.panels[len(s.panels)-1].Load(lanes)
			lanes = lanes[:0]
		}
	}
	s.floor = lowest
	if s.query.Threshold != nil {
		s.floor = math.Nextafter32(s.column.Codec.Score(*s.query.Threshold), float32(math.Inf(1)))
	}
	return nil
}

// lanes returns the query's vectors that lie in a panel.
func (s *maxSim) lanes(panel int) []codec.Query {
	return s.vectors[panel*simd.PanelLanes : min((panel+1)*simd.PanelLanes, len(s.vectors))]
}

// multiPart is one segment's share of a search.
type multiPart struct {
	*segment.Multivector
	member  *segment.Member
	index   uint32         // of the member
	match   *segment.Match // nil without a filter
	present int            // rows that have vectors, deleted or not
	matches int            // about how many of them could be hits
}

func (s *maxSim) part(member int) (p multiPart, err error) {
	defer s.times.end(planning)
	m := &s.Members[member]
	p = multiPart{Multivector: m.Multivector(s.column.ID), member: m, index: uint32(member)}
	if p.Multivector == nil {
		return p, nil
	}
	p.present = p.Rows()
	p.matches = min(p.present, m.Live())
	if !s.query.Filter.IsZero() {
		p.match, err = m.Match(s.ctx, s.Schema, s.query.Filter)
		if err != nil {
			return p, err
		}
		p.matches = min(p.matches, p.match.Count)
	}
	return p, nil
}

// admits reports whether a row may be a hit.
func (p *multiPart) admits(row int) bool {
	return p.Present.Has(row) && (p.match == nil || p.match.Rows.Has(row)) && !p.member.Deletes.Has(row)
}

// scoreRest scores every row of a part that may be a hit, but for those that have been scored.
func (s *maxSim) scoreRest(p multiPart, scored func(row int) bool) error {
	const batch = 256 // rows; it keeps cancellation prompt
	s.work.ExactSegments++
	among := p.Present
	if p.match != nil {
		among = p.match.Rows
	}
	s.rows = s.rows[:0]
	for row := range among.All() {
		if p.admits(row) && !scored(row) {
			s.rows = append(s.rows, uint32(row))
		}
		if len(s.rows) == batch {
			if err := s.score(p, s.rows); err != nil {
				return err
			}
			s.rows = s.rows[:0]
		}
	}
	return s.score(p, s.rows)
}

// multiScorer is the memory for scoring rows.
type multiScorer struct {
	rows         []uint32
	similarities []float32 // of the rows that were last scored

	recordReader
	owners   []int32   // for each record, its row's position
	maxima   []float32 // for each position, one for each of the query's vectors
	scales   []float32
	sums     []int32
	products []simd.Products
}

// recordGroup is the records that are multiplied at once. They and their products stay in the first two caches.
const recordGroup = 8 * simd.PanelRecords

// score adds some rows of a part to the hits, if they are good enough.
func (s *maxSim) score(p multiPart, rows []uint32) error {
	defer s.times.end(reranking)
	if p.member.Remote() {
		s.fetchRows(p, rows)
	}
	n, c := len(s.vectors), s.column.Codec
	s.records, s.signs, s.owners, s.similarities = s.records[:0], s.signs[:0], s.owners[:0], s.similarities[:0]
	s.maxima = resize(s.maxima, n*len(rows))
	for i := range s.maxima {
		s.maxima[i] = lowest
	}
	for i, row := range rows {
		for ordinal, to := p.Span(int(row)); ordinal < to; ordinal++ {
			s.records, s.owners = append(s.records, p.Vectors.Stored(ordinal)), append(s.owners, int32(i))
			if c.NeedsSigns() {
				s.signs = append(s.signs, p.Vectors.Signs(ordinal))
			}
		}
	}
	s.work.Records += len(s.records)
	for from := 0; from < len(s.records); from += recordGroup {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		to := min(from+recordGroup, len(s.records))
		records := s.records[from:to]
		if c.Packs() {
			records = s.unpacker.Unpack(c, records, s.signs[min(from, len(s.signs)):])
		}
		s.raiseMaxima(records, s.owners[from:to])
	}
	for i, row := range rows {
		sum := total(c.Metric, s.maxima[i*n:][:n])
		s.similarities = append(s.similarities, sum)
		if sum >= s.floor {
			s.hits = append(s.hits, Hit{p.index, row, s.column.Codec.Score(sum), sum})
		}
	}
	if len(s.hits)/2 > s.query.K {
		s.tighten()
	}
	return s.ctx.Err()
}

// total returns a row's similarity from the best one to each of the query's vectors. Distances under L2 add by their
// squares, as if the vectors were one long one.
func total(metric codec.Metric, maxima []float32) (sum float32) {
	if metric == codec.L2 {
		var squares float64
		for _, best := range maxima {
			squares += float64(best) * float64(best)
		}
		return max(-float32(math.Sqrt(squares)), -highest)
	}
	for _, best := range maxima {
		sum += best
	}
	return min(max(sum, -highest), highest)
}

// tighten keeps only the best hits, and raises the floor to the last of them.
func (s *maxSim) tighten() {
	s.hits = s.Rank(s.ctx, s.hits, s.query.K)
	if len(s.hits) == s.query.K {
		s.floor = s.hits[len(s.hits)-1].Similarity
	}
}

// raiseMaxima compares some records with each of the query's vectors. Where the score is a dot product of INT8
// records, the query is rounded to INT8 too, so that this is one matrix product.
func (s *maxSim) raiseMaxima(records []*byte, owners []int32) {
	n, c := len(s.vectors), s.column.Codec
	s.scales = resize(s.scales, len(records))
	if c.Floats() || c.Metric == codec.L2 {
		for lane := range s.vectors {
			s.vectors[lane].Similarities(s.scales, records)
			for r, similarity := range s.scales {
				if best := &s.maxima[int(owners[r])*n+lane]; similarity > *best {
					*best = similarity
				}
			}
		}
		return
	}
	for r, record := range records {
		s.scales[r] = c.ScaleOf(record)
	}
	for panel := range s.panels {
		lanes := s.lanes(panel)
		products := s.multiply(panel, records)
		for from, to := 0, 0; from < len(records); from = to {
			for to < len(records) && owners[to] == owners[from] {
				to++
			}
			maxima := s.maxima[int(owners[from])*n+panel*simd.PanelLanes:][:len(lanes)]
			for lane := range maxima {
				best := greatest(products[from:to], s.scales[from:to], lane)
				if best *= lanes[lane].Scale; best > maxima[lane] {
					maxima[lane] = best
				}
			}
		}
	}
}

// greatest returns the greatest of one lane's products, each times its record's scale.
func greatest(products []simd.Products, scales []float32, lane int) float32 {
	best := uint32(0)
	for r, scale := range scales {
		best = max(best, order(float32(products[r][lane%simd.PanelLanes])*scale)) // integers compare with no branch
	}
	return unorder(best)
}

// multiply returns the dot products of some INT8 records with the vectors of a panel, until its next call.
func (s *maxSim) multiply(panel int, records []*byte) []simd.Products {
	s.products, s.sums = resize(s.products, len(records)), resize(s.sums, len(records))
	simd.ByteDots(s.sums, s.ones(), records)
	s.panels[panel].Dots(s.products, records, s.sums)
	return s.products
}

var manyOnes = sync.OnceValue(func() []int8 { return slices.Repeat([]int8{1}, codec.MaxDim) })

func (s *maxSim) ones() []int8 { return manyOnes()[:s.column.Codec.Width] }

// explain adds the search to e, as a dense one does.
func (s *maxSim) explain(e *Explanation) {
	recall := 1.0
	s.work.Plan, s.work.Stopped = PlanExact, StoppedExact
	if s.work.ExactSegments < s.work.Segments {
		s.work.Plan, s.work.Stopped, recall = PlanCells, StoppedFruitless, s.recall()
	}
	s.work.Searches, s.work.Recall = 1, recall
	for which, sum := range [...]*time.Duration{
		&s.work.Prepare, &s.work.Filter, &s.work.Route, &s.work.Scan, &s.work.Refine, &s.work.Rerank,
	} {
		*sum = s.times.spent[which]
	}
	e.Add(s.work)
}
