package segbuild

import (
	"context"
	"slices"

	"github.com/segivf/segivf/segment"
)

// tenantCells clusters the vectors of each tenant by themselves.
func (b *builder) tenantCells(ctx context.Context, w *segment.Writer, column segment.SchemaColumn, all *vectors) error {
	heap, mappings := b.heap, len(b.mappings)
	return w.TenantCells(column, func(rows []uint32) (segment.DenseContents, error) {
		b.free(heap, mappings)
		v, err := b.among(all, rows)
		if err != nil {
			return segment.DenseContents{}, err
		}
		return b.place(ctx, v)
	})
}

// among returns the vectors of some rows, which ascend.
func (b *builder) among(all *vectors, rows []uint32) (_ *vectors, err error) {
	v := *all
	v.cold = true
	v.rows, err = array[uint32](b, len(rows))
	if err == nil && all.recodedAt != nil {
		v.recodedAt, err = array[uint32](b, len(rows))
	}
	if err != nil {
		return nil, err
	}
	v.rows = v.rows[:0]
	for _, row := range rows {
		ordinal, has := int(row), len(all.rows) == b.Rows
		if !has {
			ordinal, has = slices.BinarySearch(all.rows, row)
		}
		if has && v.recodedAt != nil {
			v.recodedAt[len(v.rows)] = all.recodedAt[ordinal]
		}
		if has {
			v.rows = append(v.rows, row)
		}
	}
	return &v, nil
}
