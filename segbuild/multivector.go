package segbuild

import (
	"context"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segment"
)

// multivector writes a column in which a row has several vectors, if any row has one. Each vector is clustered
// as if it were a row of its own.
func (b *builder) multivector(ctx context.Context, w *segment.Writer, column segment.SchemaColumn) error {
	v := &vectors{Codec: column.Codec, column: column.ID, inputs: make([]*segment.Dense, len(b.sources)), parts: true}
	inputs := make([]*segment.Multivector, len(b.sources))
	for i, m := range b.views {
		if inputs[i] = m.Multivector(column.ID); inputs[i] != nil {
			v.inputs[i] = inputs[i].Vectors
		}
	}
	var ends []int
	v.buffer, ends = b.Buffer.split(column)
	span := func(from origin) (first, end int) {
		if int(from.source) == len(b.views) {
			return ends[from.row], ends[from.row+1]
		}
		if m := inputs[from.source]; m != nil && m.Present.Has(int(from.row)) {
			return m.Span(int(from.row))
		}
		return 0, 0
	}
	count := 0
	for _, from := range b.order {
		first, end := span(from)
		count += end - first
	}
	if count == 0 {
		return nil
	}
	if count > segment.MaxRows {
		return errs.Invalid("a segment holds at most %d vectors of column %q, not %d",
			segment.MaxRows, column.Name, count)
	}

	var err error
	v.sorted, err = array[origin](b, count)
	if err != nil {
		return err
	}
	v.rows, err = array[uint32](b, count)
	if err != nil {
		return err
	}
	ordinal := 0
	for row, from := range b.order {
		for at, end := span(from); at < end; at++ {
			v.sorted[ordinal], v.rows[ordinal] = origin{from.source, uint32(at)}, uint32(row)
			ordinal++
		}
	}
	contents, err := b.place(ctx, v)
	if err != nil {
		return err
	}
	return w.Multivector(column, contents)
}

// split returns a row for each vector that the rows have in a multivector column. Those of row i lie from
// ends[i] to ends[i+1].
func (b Buffer) split(column segment.SchemaColumn) (each Buffer, ends []int) {
	size := EncodedSize(column.Codec)
	ends = make([]int, 1, len(b)+1)
	for _, row := range b {
		if v := row.Value(column.ID); v != nil {
			for rest := v.Bytes; len(rest) > 0; rest = rest[size:] {
				each = append(each, &Row{Values: []Value{{v.Column, v.Codec, rest[:size]}}})
			}
		}
		ends = append(ends, len(each))
	}
	return each, ends
}
