package reader

import (
	"context"
	"fmt"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/segment"
)

// Outside is what a state's Outside must be.
type Outside interface {
	segment.Outside
	// Nearest returns the best K live rows that pass the filter, for each of some queries that have been checked.
	Nearest(ctx context.Context, queries []Query) ([][]Hit, error)
}

// searchOutside is Search, for a state whose vectors lie outside its segments.
func (r Reader) searchOutside(ctx context.Context, queries []Query, emit Emit) error {
	for i := range queries {
		if err := r.checkOutside(&queries[i]); err != nil && len(queries) > 1 {
			return fmt.Errorf("query %d: %w", i, err)
		} else if err != nil {
			return err
		}
	}
	found, err := r.Outside.(Outside).Nearest(ctx, append([]Query(nil), queries...)) // a copy, so that none escapes
	if err != nil {
		return err
	}
	return r.Guard(func() error {
		for i, hits := range found {
			q := &queries[i]
			hits = r.Rank(ctx, hits, q.K)
			by := r.Columns[r.Find(q.Column)].Codec
			for q.Threshold != nil && len(hits) > 0 && hits[len(hits)-1].Similarity <= by.Score(*q.Threshold) {
				hits = hits[:len(hits)-1]
			}
			if err := emit(i, hits); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r Reader) checkOutside(q *Query) error {
	if err := q.validate(); err != nil {
		return err
	}
	at, err := r.NeedKind(q.Column, segment.DenseKind)
	if err != nil {
		return err
	}
	if err := new(codec.Query).Prepare(r.Columns[at].Codec, q.Vector); err != nil {
		return err
	}
	return CheckFilter(r.Schema, q.Filter)
}
