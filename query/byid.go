package query

import (
	"context"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/reader"
)

// ByID retrieves the rows that pass a filter in the order of their ids, all with a score of 0.
type ByID struct{ Filter filter.Filter }

// Top implements Node.
func (b ByID) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) (hits []reader.Hit, err error) {
	cursor, err := r.Scroll(ctx, "", Both(b.Filter, within))
	if err != nil {
		return nil, err
	}
	err = r.Guard(func() error {
		for len(hits) < k {
			member, row, ok, err := cursor.Next()
			if !ok {
				return err
			}
			hits = append(hits, reader.Hit{Member: uint32(member), Row: uint32(row)})
		}
		return nil
	})
	return hits, err
}
