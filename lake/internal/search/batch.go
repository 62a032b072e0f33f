package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/query"
)

// Query is a lake.Query.
type Query struct {
	Vector []float32
	Text   string
	Match  postings.Mode
	Fusion query.Method
	Filter filter.Filter
	// Mask takes the place of Filter.
	Mask *Mask
}

// batch is queries that have been checked, with their options completed.
type batch struct {
	*Searcher
	Options
	asked []Query
	// queries are the vectors of those.
	queries [][]float32
	// reads is the columns of all their filters.
	reads *Where
	// masks has one for each query of a group.
	masks []*mask
	// raw scores exactly. It is nil if no query has a vector.
	raw *codec.Codec
}

// newBatch returns nil for no queries.
func (s *Searcher) newBatch(ctx context.Context, queries []Query, o Options) (*batch, error) {
	if err := o.Complete(); err != nil || len(queries) == 0 {
		return nil, err
	}
	b := &batch{Searcher: s, Options: o, asked: queries, queries: make([][]float32, len(queries)), reads: &Where{}}
	var prepared codec.Query
	for i, q := range queries {
		if err := b.check(ctx, q); err != nil {
			return nil, fmt.Errorf("query %d: %w", i, err)
		}
		// An empty text finds nothing, and is no mistake.
		if q.hasVector() || !s.plan.HasText {
			if err := b.checkVector(&prepared, i, q.Vector); err != nil {
				return nil, err
			}
		}
		b.queries[i] = q.Vector
	}
	slices.SortFunc(b.reads.Columns, func(x, y Operand) int { return slices.Compare(x.Path, y.Path) })
	return b, nil
}

// check checks all of a query but its vector's values, and notes the columns of its filter.
func (b *batch) check(ctx context.Context, q Query) error {
	switch {
	case q.Filter.Err() != nil:
		return errs.Invalid("filter: %w", q.Filter.Err())
	case q.Match > query.Syntax || q.Fusion > query.Sum:
		return errs.Invalid("Match (%d) or Fusion (%d) is unknown", q.Match, q.Fusion)
	case q.hasText() && !b.plan.HasText:
		return errs.Invalid("it has a text, and the search has no text column")
	case q.hasVector() && b.plan.Column.Name == "":
		return errs.Invalid("it has a vector, and the search has no vector column")
	}
	return b.reads.add(q.Filter, b.plan.ID, func(name string) (table.Column, error) { return b.column(ctx, name) })
}

// checkVector takes the dimension from the first vector, if the index has none.
func (b *batch) checkVector(prepared *codec.Query, i int, vector []float32) (err error) {
	if b.raw == nil {
		spec := b.plan.Index.Spec
		spec.Dim, spec.Precision = cmp.Or(spec.Dim, len(vector)), codec.Float32
		b.raw, err = codec.New(spec, nil)
	}
	if err == nil && len(vector) != b.raw.Dim {
		return errs.Invalid("query %d has %d values, but the vectors of column %q have %d",
			i, len(vector), b.plan.Column.Name, b.raw.Dim)
	}
	if err == nil {
		err = prepared.Prepare(b.raw, vector)
	}
	if err != nil {
		return fmt.Errorf("query %d: %w", i, err)
	}
	return nil
}

func (q Query) hasVector() bool { return len(q.Vector) > 0 }

// deepest returns the most candidates that a query's vector must bring for k hits.
func deepest(queries []Query, k int) (depth int) {
	for _, q := range queries {
		depth = max(depth, q.depth(k))
	}
	return depth
}

// Probe searches the shards, and scans the files that they don't answer for.
func (s *Searcher) Probe(ctx context.Context, queries []Query, o Options) (Probed, error) {
	b, err := s.newBatch(ctx, queries, o)
	if b == nil {
		return Probed{}, err
	}
	b.K = deepest(queries, b.K)
	all := Probed{Candidates: make([][]Candidate, len(queries)), Warnings: b.reads.Warnings}
	if s.plan.Region != nil {
		all.Sightings = make([][]Sighting, len(queries))
	}
	err = b.inGroups(ctx, Query.hasVector, func(group *batch, places []int) error {
		p, err := group.probe(ctx)
		if err != nil {
			return err
		}
		all.add(p)
		return cmp.Or(gather(all.Candidates, p.Candidates, places), gather(all.Sightings, p.Sightings, places))
	})
	return all, err
}

// add takes in what another group of the batch has done. Groups work on the same shards and files, so the largest
// count stands for all.
func (p *Probed) add(group Probed) {
	files := max(p.Scanned+p.Pruned, group.Scanned+group.Pruned)
	p.Shards, p.Scanned, p.Bad = max(p.Shards, group.Shards), max(p.Scanned, group.Scanned), max(p.Bad, group.Bad)
	p.Visits += group.Visits
	p.Pruned, p.Warnings = files-p.Scanned, WithWarnings(p.Warnings, group.Warnings...)
}

// WithWarnings appends those that are new.
func WithWarnings(warnings []string, more ...string) []string {
	for _, warning := range more {
		if !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}
