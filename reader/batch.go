package reader

import (
	"context"
	"fmt"
	"slices"

	"github.com/segivf/segivf/iopath"
)

// A search that waits for others loses its working memory from the cache. So only rounds that scan
// more than that are shared, and only by so many searches at once.
const (
	sharedRoundBytes = 1 << 20
	maxGroup         = 256
	// A search holds up to about 70 bytes for each cell. This bounds the sum over a group.
	groupCells = 1 << 19
)

// groupSize returns how many searches may wait at once, among so many cells.
func groupSize(cells int) int { return max(1, min(groupCells/(1+cells), maxGroup)) }

// mostCells bounds the cells that one search has before it.
func (r Reader) mostCells() (cells int) {
	for _, m := range r.Members {
		widest := 0
		for _, column := range r.Columns {
			if c := m.Dense(column.ID); c != nil {
				widest = max(widest, len(c.Cells))
			}
		}
		cells += widest
	}
	return cells
}

// Emit takes the hits of the query at a position, best first. It runs under Guard, and must not keep the slice.
type Emit func(query int, hits []Hit) error

// Search answers queries, in no particular order. Large rounds wait for each other, and then each cell is
// read once for all that want it. That changes no query's hits.
func (r Reader) Search(ctx context.Context, queries []Query, emit Emit) error {
	if r.Outside != nil {
		return r.searchOutside(ctx, queries, emit)
	}
	b, group := batch{shares: len(queries) > 1}, 1
	if b.shares {
		group = groupSize(r.mostCells())
	}
	defer func() {
		for _, w := range b.waiting {
			w.recycle()
		}
		b.exact.recycle()
	}()
	return r.GuardUnheld(func() error {
		for next := 0; next < len(queries) || len(b.waiting) > 0; {
			if next == len(queries) || len(b.waiting) == group {
				if err := b.shareRound(emit); err != nil {
					return err
				}
				continue
			}
			w := waiter{searches.Get().(*search), next}
			b.waiting = append(b.waiting, w)
			if err := w.start(ctx, r, &queries[next]); err != nil && b.shares {
				return fmt.Errorf("query %d: %w", next, err)
			} else if err != nil {
				return err
			}
			if err := b.launch(emit); err != nil {
				return err
			}
			next++
		}
		return b.exact.finish(emit)
	})
}

// waiter is a search whose next round has been routed.
type waiter struct {
	*search
	query int
}

type batch struct {
	shares  bool // there are other searches to wait for
	waiting []waiter
	exact   exactGroup
	keys    []uint64 // a cell's identity, a position in waiting, and a visit of that search's round
}

// launch takes the last waiter, which has just started, through the rows that need no scan.
func (b *batch) launch(emit Emit) error {
	last := len(b.waiting) - 1
	w := b.waiting[last]
	if b.shares && len(w.tables) == 0 {
		err := b.exact.join(w, emit)
		if err == nil {
			b.waiting = b.waiting[:last]
		}
		return err
	}
	if err := scoreDirectParts(w.search); err != nil {
		return err
	}
	return b.advance(last, emit)
}

// advance runs a search up to its next large round. If it ends first, the last waiter takes its place.
func (b *batch) advance(at int, emit Emit) error {
	w := b.waiting[at]
	for {
		more, err := w.route()
		if err != nil {
			return err
		}
		if !more {
			err := w.finish(func(hits []Hit) error { return emit(w.query, hits) })
			last := len(b.waiting) - 1
			b.waiting[at], b.waiting = b.waiting[last], b.waiting[:last]
			w.recycle()
			return err
		}
		if b.shares && w.roundIsWorthSharing() {
			return nil
		}
		if err := w.scanRound(); err != nil {
			return err
		}
		if err := w.endRound(); err != nil {
			return err
		}
	}
}

func (s *search) roundIsWorthSharing() bool {
	round, blocks := s.visits[s.round:], 0
	for _, v := range round {
		blocks += v.cell.Blocks()
	}
	return blocks*s.codec.BlockSize() >= sharedRoundBytes && len(round) < 1<<visitBits
}

const (
	visitBits = 16
	cellShift = visitBits + 10
)

// shareRound scans the waiting rounds cell by cell, and advances each search.
func (b *batch) shareRound(emit Emit) error {
	b.keys = b.keys[:0]
	var wants iopath.Wants
	for at, w := range b.waiting {
		if w.remote() {
			w.wantRound(&wants)
		}
		for i, v := range w.visits[w.round:] {
			cell := uint64(w.parts[v.part].index)<<28 | uint64(v.cell.FirstBlock)
			b.keys = append(b.keys, cell<<cellShift|uint64(at)<<visitBits|uint64(i))
		}
	}
	wants.Await(b.waiting[0].ctx)
	slices.Sort(b.keys)
	decode := func(key uint64) (*search, int) {
		s := b.waiting[key&(1<<cellShift-1)>>visitBits].search
		return s, s.round + int(key&(1<<visitBits-1))
	}
	for i, key := range b.keys {
		var next []byte
		if i+1 < len(b.keys) && b.keys[i+1]>>cellShift != key>>cellShift {
			s, at := decode(b.keys[i+1])
			next = s.firstBlocks(&s.visits[at])
			if err := s.ctx.Err(); err != nil {
				return err
			}
		}
		s, at := decode(key)
		s.times.resume()
		s.scan(at, next, &s.passed)
		s.times.end(scanning)
	}
	for at := len(b.waiting) - 1; at >= 0; at-- {
		if err := b.waiting[at].endRound(); err != nil {
			return err
		}
		if err := b.advance(at, emit); err != nil {
			return err
		}
	}
	return nil
}
