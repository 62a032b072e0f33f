package postings

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
)

// BM25's constants: how slowly a repeated word stops counting, and how much a long text is marked down.
const (
	k1 = 1.2
	b  = 0.75
)

// Part is one segment of the set that is searched.
type Part struct {
	Rows    int
	Indexes []*Index   // for each of the query's fields, or the one sparse column; nil where the segment has none
	Live    *Subset    // the rows that exist
	Counted *Subset    // if not nil, the only rows that count in the statistics
	Allowed bitset.Set // if not nil, the only rows that can be hits; it does not change any score

	// ID orders hits of equal score in different parts, and ascends with the row. If nil, the earlier part wins.
	ID func(row int) []byte
}

func (p *Part) admits(row uint32) bool {
	return p.Live.has(row) && (p.Allowed == nil || p.Allowed.Has(int(row)))
}

// admitted returns those of 64 rows that can be hits, as a bit set has them.
func (p *Part) admitted(word int) uint64 {
	if p.Allowed == nil {
		return p.Live.word(word)
	}
	if word >= len(p.Allowed) {
		return 0
	}
	return p.Live.word(word) & p.Allowed[word]
}

// Searcher is a query with its statistics over a set. It serves one goroutine at a time.
type Searcher struct {
	window simd.Window // first, where it is aligned to cache lines

	query  *Query
	parts  []Part
	terms  []weighted // as the query has them
	order  []int      // the terms, in the order in which their scores are added
	lists  []list     // by part, and then by term
	totals []totals   // by field
	needed []bitset.Set

	// What is open in one part.
	part    Part
	number  int
	storage []scorer
	scorers []*scorer // in order, and only those with postings
	rest    []float32 // a bound on what the scorers from each one on can add
	slack   float32   // more than rounding can move a sum by

	best      best
	summing   bool // whether the window holds sums, as it can after a fault in mapped memory
	touched   [simd.WindowRows / 64]uint64
	rows      [simd.WindowRows + simd.Overrun]uint32 // the candidates
	scores    [simd.WindowRows + simd.Overrun]float32
	positions []uint32
}

// weighted is a query's term with its statistics.
type weighted struct {
	*queryTerm
	simd.BM25 // a sparse term uses only Weight
	count     int
	priority  float32
}

var untouched = math.Float32frombits(simd.Untouched)

var searchers = sync.Pool{New: func() any {
	s := &Searcher{}
	for i := range s.window {
		s.window[i] = untouched
	}
	return s
}}

// Over looks the query's terms up in a set. The parts must stay readable until the searcher is closed.
func (q *Query) Over(ctx context.Context, parts []Part) (*Searcher, error) {
	s := searchers.Get().(*Searcher)
	s.query, s.parts = q, parts
	s.Fetch(ctx)
	if err := s.count(ctx); err != nil {
		s.Close()
		return nil, err
	}
	s.weigh()
	if q.onlyRare {
		s.dropCommon()
	}
	return s, nil
}

// maxKeptScorers bounds the memory that a closed searcher keeps for the next.
const maxKeptScorers = 512

// Close ends the use of the searcher.
func (s *Searcher) Close() {
	s.query, s.parts, s.part, s.needed, s.best = nil, nil, Part{}, nil, best{}
	if !s.summing && cap(s.storage) <= maxKeptScorers {
		searchers.Put(s)
	}
}

// sized returns n zero values, in the memory of list if they fit.
func sized[T any](list []T, n int) []T { return append(list[:0], make([]T, n)...) }

// count finds each term's postings, and counts the live rows.
func (s *Searcher) count(ctx context.Context) error {
	q, n := s.query, len(s.query.terms)
	s.terms, s.lists, s.totals = sized(s.terms, n), sized(s.lists, n*len(s.parts)), sized(s.totals, len(q.fields))
	s.storage = slices.Grow(s.storage[:0], n)[:n]
	for number, p := range s.parts {
		if len(p.Indexes) != len(q.fields) {
			return errs.Invalid("a query of %d fields is given %d indexes", len(q.fields), len(p.Indexes))
		}
		counted := cmp.Or(p.Counted, p.Live)
		for field, x := range p.Indexes {
			if x == nil {
				continue
			}
			if x.kind != q.kind || x.rows != p.Rows {
				return errs.Invalid("a query is given an index of another kind or segment")
			}
			t := counted.totalsIn(x)
			s.totals[field].documents += t.documents
			s.totals[field].length += t.length
		}
		for i := range q.terms {
			x := p.Indexes[q.terms[i].field]
			if x == nil {
				continue
			}
			l, err := x.lookUp(ctx, q.term(&q.terms[i]))
			if err != nil {
				return err
			}
			live, err := counted.count(&s.storage[0].cursor, x, l)
			if err != nil {
				return err
			}
			if live > 0 || p.Counted != nil {
				s.lists[number*n+i] = l
				s.terms[i].count += live
			}
		}
	}
	return nil
}

// weigh sets the terms' factors and their order. Both follow from the live rows alone, so every way of reaching a
// row's score adds the same numbers in the same order. The terms that add least for their cost come last, where a
// search can often pass over them.
func (s *Searcher) weigh() {
	s.order = s.order[:0]
	for i := range s.terms {
		t := &s.terms[i]
		t.queryTerm = &s.query.terms[i]
		weight, all := float64(t.weight), s.totals[t.field]
		if s.query.idf {
			weight *= math.Log1p((float64(max(all.documents-int64(t.count), 0)) + 0.5) / (float64(t.count) + 0.5))
		}
		if s.query.kind == Text {
			weight *= k1 + 1
			t.Base, t.PerWord = k1*(1-b), float32(k1*b/all.meanLength())
		}
		t.Weight = float32(weight)
		t.priority = abs(t.Weight) / float32(t.count+1)
		s.order = append(s.order, i)
	}
	slices.SortFunc(s.order, func(i, j int) int {
		x, y := &s.terms[i], &s.terms[j]
		switch {
		case x.required && !y.required:
			return -1
		case y.required && !x.required:
			return 1
		case s.query.mode == Phrase && x.field != y.field:
			return x.field - y.field
		}
		return cmp.Or(cmp.Compare(y.priority, x.priority), i-j)
	})
}

// open starts a scorer for each term that a part has. It reports false if no row can match.
func (s *Searcher) open(number int) bool {
	s.part, s.number, s.scorers = s.parts[number], number, s.scorers[:0]
	lists := s.lists[number*len(s.terms):]
	for i := range s.terms {
		if s.terms[i].required && lists[i].count == 0 {
			return false
		}
	}
	total := float32(0)
	for _, i := range s.order {
		t, c := &s.terms[i], &s.storage[len(s.scorers)]
		if lists[i].count > 0 {
			c.start(s.part.Indexes[t.field], lists[i], t, s.totals[t.field])
			s.scorers = append(s.scorers, c)
			total += c.most
		}
	}
	// Each addition rounds by at most 2⁻²⁴ of the total, in the score and again in its bound.
	s.slack = total * float32(len(s.scorers)+16) / (1 << 22)
	s.rest = sized(s.rest, len(s.scorers)+1)
	return len(s.scorers) > 0
}

// err reports damage that the open scorers met.
func (s *Searcher) err() error {
	for _, c := range s.scorers {
		if c.damaged {
			return c.err()
		}
	}
	return nil
}
