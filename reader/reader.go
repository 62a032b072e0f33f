// Package reader searches one set of segments.
//
// A search has one plan for the whole set. It prepares the query, and then works in rounds: route
// to the best cells that are left, scan them, and rerank the best of what passed. The k-th best
// exact score so far is the cut-off for slots. After each round the search estimates, from where it
// found its hits, what share of the true ones it still lacks, and it ends when that is small enough.
//
// The package may change between releases.
package reader

import (
	"context"
	"math"
	"sync"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// DefaultRecall is what a Query aims at unless it says otherwise.
const DefaultRecall = 0.95

var (
	lowest  = float32(math.Inf(-1))
	highest = float32(math.MaxFloat32)
)

// Query is one search. The root package's Query documents the fields.
type Query struct {
	Vector    []float32
	Column    string
	K         int
	Filter    filter.Filter
	Recall    float64
	Probes    int
	Rerank    int
	Margin    float64
	Exact     bool
	Threshold *float32
	Threads   int
	Explain   *Explanation // the search adds itself to it
}

// Hit is a row of a member of the set, with its final score.
type Hit struct {
	Member, Row uint32
	Score       float32
	Similarity  float32 // ordered as Score is, but more is always better
}

// Reader searches a state, which the caller keeps open.
type Reader struct {
	*segment.State
	Reads *iopath.Reads // nil reads every record through its mapping
	// Context ends the waits for remote bytes, in the methods that take no context. It may be nil.
	Context context.Context
}

// search is the working state of one query. Its memory is reused.
type search struct {
	Reader
	ctx    context.Context
	hold   iopath.Hold // on the remote bytes that it reads
	query  Query
	column int
	codec  *codec.Codec // the column's own
	frames []*frame     // the first is that codec's
	effort effort
	parts  []part

	router
	visits []visit   // every cell scanned, best first; a slot's tag is its position here
	round  int       // the first of this round's visits
	passed simd.Pool // slots that passed a scan; lowest once they have been refined
	shortlist
	best
	progress
	times stages

	bar     float32    // the estimate of the k-th hit so far, which cells are rated against
	cutoff  float32    // what a slot must beat in a scan
	listing float32    // what its refined estimate must beat
	errors  [2]float32 // typical of those two estimates, in the best cell
	picks   []uint32
}

var searches = sync.Pool{New: func() any { return new(search) }}

// keptValues is the most scores for which a search's memory is kept for the next.
const keptValues = 1 << 20

// recycle drops the references to the caller's data, and keeps s for reuse unless it grew huge.
func (s *search) recycle() {
	s.Reader, s.ctx, s.query = Reader{}, nil, Query{}
	s.hold.Release()
	for i := range s.parts {
		if match := s.parts[i].match; match != nil {
			match.Release()
		}
	}
	clear(s.parts)
	s.forget()
	if len(s.passed.Scores)+cap(s.similarities)+cap(s.estimates) < keptValues {
		searches.Put(s)
	}
}

func (q *Query) validate() error {
	switch {
	case q.K < 1:
		return errs.Invalid("K is %d, and must be at least 1", q.K)
	case !(q.Recall >= 0 && q.Recall <= 1):
		return errs.Invalid("Recall %v is outside 0 to 1", q.Recall)
	case !(q.Margin >= 0 && q.Margin <= 1):
		return errs.Invalid("Margin %v is outside 0 to 1", q.Margin)
	case q.Probes < 0 || q.Rerank < 0 || q.Threads < 0:
		return errs.Invalid("Probes (%d), Rerank (%d) and Threads (%d) cannot be negative",
			q.Probes, q.Rerank, q.Threads)
	case q.Threshold != nil && *q.Threshold != *q.Threshold:
		return errs.Invalid("Threshold is NaN")
	}
	return nil
}

// start prepares the query, and plans each segment.
func (s *search) start(ctx context.Context, r Reader, query *Query) (err error) {
	s.Reader, s.ctx, s.query, s.progress = r, ctx, *query, progress{}
	s.hold = r.Hold()
	s.times.start(query.Explain != nil)
	if err := query.validate(); err != nil {
		return err
	}
	s.column, err = r.NeedKind(query.Column, segment.DenseKind)
	if err != nil {
		return err
	}
	s.codec, s.frames = r.Columns[s.column].Codec, s.frames[:0]
	if _, err := s.frameFor(s.codec); err != nil {
		return err
	}
	s.times.end(preparing)
	if err := s.plan(); err != nil {
		return err
	}
	s.times.end(planning)

	threshold := lowest
	if query.Threshold != nil {
		threshold = math.Nextafter32(s.codec.Score(*query.Threshold), float32(math.Inf(1)))
	}
	s.visits, s.passed.N = s.visits[:0], 0
	s.best.reset(s.query.K, s.effort.evidence, threshold)
	s.shortlist.reset(s.depth())
	s.startRouting()
	s.times.end(routing)
	return nil
}

// finish reranks all that could still matter, and hands over the hits.
func (s *search) finish(emit func([]Hit) error) error {
	if err := s.drain(); err != nil {
		return err
	}
	for i := range s.parts {
		if err := s.scoreUnrouted(i); err != nil {
			return err
		}
	}
	hits := s.hits()
	s.times.end(reranking)
	if s.query.Explain != nil {
		s.explain(s.query.Explain)
	}
	return emit(hits)
}

func resize[T any](s []T, n int) []T {
	if n <= cap(s) {
		return s[:n]
	}
	return append(s[:cap(s)], make([]T, n-cap(s))...)
}
