// Package query is the tree that every front end builds: retrievers at the leaves, and above them the
// steps that combine, group and page their rows. A new retriever or step is a file with one Node.
//
// The package may change between releases.
package query

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// A Node ranks the rows of a set.
type Node interface {
	// Top returns the best k rows that also pass a filter, best first. It has fewer only if fewer qualify.
	Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error)
}

// A Scorer can also score rows that others have found.
type Scorer interface {
	Node
	// Score returns, in any order, those of some live rows that qualify, with the scores that Top would give them.
	// The rows are in the order of their members and numbers, and Score may overwrite them.
	Score(ctx context.Context, r reader.Reader, rows []reader.Hit) ([]reader.Hit, error)
}

// Limits say which rows qualify for a node on whose scores more is better.
type Limits struct {
	Filter    filter.Filter
	Threshold *float32 // a hit's score is greater
}

func (l *Limits) passes(score float32) bool { return l.Threshold == nil || score > *l.Threshold }

// check refuses a search within a filter that cannot run.
func (l *Limits) check(ctx context.Context, r reader.Reader, f filter.Filter) error {
	if l.Threshold != nil && math.IsNaN(float64(*l.Threshold)) {
		return errs.Invalid("Threshold is NaN")
	}
	return cmp.Or(reader.CheckFilter(r.Schema, f), ctx.Err())
}

// admitted keeps those of some rows that pass the filter, and have a value in a column.
func (l *Limits) admitted(
	ctx context.Context, r reader.Reader, rows []reader.Hit, column segment.ID,
) ([]reader.Hit, error) {
	if err := l.check(ctx, r, l.Filter); err != nil {
		return nil, err
	}
	kept := rows[:0]
	err := r.Guard(func() (err error) {
		var match *segment.Match
		var matched uint32 // the member
		for _, h := range rows {
			m := &r.Members[h.Member]
			if !l.Filter.IsZero() && (match == nil || matched != h.Member) {
				match, err = m.Match(ctx, r.Schema, l.Filter)
				matched = h.Member
			}
			if err != nil {
				return err
			}
			if m.Present(column).Has(int(h.Row)) && (match == nil || match.Rows.Has(int(h.Row))) {
				kept = append(kept, h)
			}
		}
		return nil
	})
	return kept, err
}

func checkK(k int) error {
	if k < 1 {
		return errs.Invalid("K is %d, and must be at least 1", k)
	}
	return nil
}

// Both is And, but adds no level to a filter that stands alone,
// since segments remember a filter's matches by its form.
func Both(a, b filter.Filter) filter.Filter {
	switch {
	case a.IsZero():
		return b
	case b.IsZero():
		return a
	}
	return filter.And(a, b)
}

// Request asks for the best K rows of a tree.
type Request struct {
	Tree Node
	K    int
}

// Run answers requests through emit, in no particular order. If every tree is only a Nearest, they are
// searched together and share their scans.
func Run(ctx context.Context, r reader.Reader, requests []Request, emit reader.Emit) error {
	if !slices.ContainsFunc(requests, hasSteps) {
		searches := make([]reader.Query, len(requests))
		for i, request := range requests {
			searches[i] = request.Tree.(*Nearest).search(request.K, filter.Filter{})
		}
		return r.Search(ctx, searches, emit)
	}
	for i, request := range requests {
		hits, err := request.Tree.Top(ctx, r, request.K, filter.Filter{})
		if err == nil {
			err = r.Guard(func() error { return emit(i, hits) })
		}
		if err != nil && len(requests) > 1 {
			err = fmt.Errorf("query %d: %w", i, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func hasSteps(request Request) bool {
	_, bare := request.Tree.(*Nearest)
	return !bare
}
