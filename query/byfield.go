package query

import (
	"context"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/reader"
)

// ByField retrieves the rows that pass a filter in the order of their values at a path, all with a score of 0.
// A row with several values comes at the first, and one with none is left out.
type ByField struct {
	Order  reader.Order
	Filter filter.Filter

	values map[uint64]any // by rowKey
}

// Top implements Node.
func (b *ByField) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	if err := checkK(k); err != nil {
		return nil, err
	}
	sorted, err := r.Sort(ctx, b.Order, Both(b.Filter, within))
	if err != nil {
		return nil, err
	}
	if b.values == nil {
		b.values = map[uint64]any{}
	}
	var hits []reader.Hit
	listed := map[uint64]bool{}
	err = r.Guard(func() error {
		for len(hits) < k {
			member, row, ok, err := sorted.Next()
			if !ok {
				return err
			}
			if h := (reader.Hit{Member: uint32(member), Row: uint32(row)}); !listed[rowKey(h)] {
				hits, listed[rowKey(h)], b.values[rowKey(h)] = append(hits, h), true, sorted.Value
			}
		}
		return nil
	})
	return hits, err
}

// Value returns the value that gave a hit its place.
func (b *ByField) Value(h reader.Hit) any { return b.values[rowKey(h)] }
