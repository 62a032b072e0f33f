package segbuild

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/segment"
)

// vectors is the values that a build's rows have in one column, as Codec encodes them. They are
// read where they lie, but for those that had another centre.
type vectors struct {
	Codec *codec.Codec

	column segment.ID
	rows   []uint32         // of the new segment, by ordinal
	sorted []origin         // by row
	inputs []*segment.Dense // by source; nil for the buffer, and for an input without the column
	buffer Buffer
	cold   bool // they are too unlike the whole column to start from its centroids
	parts  bool // of multivectors: sorted then goes by ordinal, and names the sources' ordinals

	recoded   []byte   // values, end to end
	recodedAt []uint32 // by ordinal: a position in recoded, counted from 1; nil if there are none
}

// gather finds the rows that have a value in a column, and encodes again those about another centre.
func (b *builder) gather(ctx context.Context, column segment.SchemaColumn) (v *vectors, err error) {
	v = &vectors{Codec: column.Codec, column: column.ID, sorted: b.order, buffer: b.Buffer}
	v.inputs = make([]*segment.Dense, len(b.sources))
	most := len(b.Buffer)
	for i, m := range b.views {
		if d := m.Dense(column.ID); d != nil {
			v.inputs[i], most = d, most+d.Vectors
		}
	}
	v.rows, err = array[uint32](b, min(most, b.Rows))
	if err != nil {
		return nil, err
	}
	v.rows = v.rows[:0]
	same, others := map[*codec.Codec]bool{}, 0
	for row, from := range b.order {
		by := v.codecOf(from)
		if by == nil {
			continue
		}
		v.rows = append(v.rows, uint32(row))
		if by == v.Codec {
			continue
		}
		if _, known := same[by]; !known {
			same[by] = segment.SameCentre(by, v.Codec)
		}
		if same[by] {
			continue
		}
		if v.recodedAt == nil {
			v.recodedAt, err = array[uint32](b, cap(v.rows))
			if err != nil {
				return nil, err
			}
		}
		others++
		v.recodedAt[len(v.rows)-1] = uint32(others)
	}
	if others == 0 {
		return v, nil
	}
	v.recoded, err = b.alloc(int64(others) * int64(EncodedSize(v.Codec)))
	if err != nil {
		return nil, err
	}
	return v, parallel.For(ctx, b.Workers, len(v.rows), recodeGrain, func(_, from, to int) error {
		return v.recode(from, to)
	})
}

// recodeGrain is the vectors that a worker takes at once: about a millisecond of work.
const recodeGrain = 256

func (v *vectors) recode(from, to int) error {
	var scratch codec.Scratch
	for ordinal := from; ordinal < to; ordinal++ {
		dst := v.anew(ordinal)
		if dst == nil {
			continue
		}
		vector := v.codecOf(v.from(ordinal)).Decode(v.stored(v.from(ordinal)))
		if v.Codec.Validate(&scratch, vector) != nil {
			intoRange(vector)
		}
		if err := Encode(v.Codec, &scratch, vector, dst); err != nil {
			return fmt.Errorf("encoding a vector about its new centre: %w", err)
		}
	}
	return nil
}

// intoRange scales a vector that INT8's rounding has taken outside the lengths that a codec accepts.
func intoRange(vector []float32) {
	var length float64
	for _, x := range vector {
		length = math.Hypot(length, float64(x))
	}
	const inside = 1.0001 // so that float32's rounding doesn't take it out again
	scale := min(max(length, codec.MinLength*inside), codec.MaxLength/inside) / length
	for i, x := range vector {
		vector[i] = float32(float64(x) * scale)
	}
}

func (v *vectors) from(ordinal int) origin {
	if v.parts {
		return v.sorted[ordinal]
	}
	return v.sorted[v.rows[ordinal]]
}

// codecOf returns the codec of a source's value for a row, or nil if the row has none.
func (v *vectors) codecOf(from origin) *codec.Codec {
	if int(from.source) == len(v.inputs)-1 {
		if value := v.buffer[from.row].Value(v.column); value != nil {
			return value.Codec
		}
	} else if d := v.inputs[from.source]; d != nil && (v.parts || d.Present.Has(int(from.row))) {
		return d.Codec
	}
	return nil
}

// stored returns a source's fine record for a row that has one.
func (v *vectors) stored(from origin) []byte {
	if d := v.inputs[from.source]; d != nil {
		return d.Record(int(from.row))
	}
	value := v.buffer[from.row].Value(v.column)
	return value.Bytes[:value.Codec.RecordSize]
}

// anew returns the place of a value that is encoded again, or nil.
func (v *vectors) anew(ordinal int) []byte {
	if v.recodedAt == nil || v.recodedAt[ordinal] == 0 {
		return nil
	}
	size := EncodedSize(v.Codec)
	return v.recoded[int(v.recodedAt[ordinal]-1)*size:][:size]
}

func (v *vectors) record(ordinal int) []byte {
	if value := v.anew(ordinal); value != nil {
		return value[:v.Codec.RecordSize]
	}
	return v.stored(v.from(ordinal))
}

func (v *vectors) copyCode(ordinal int, dst []byte) {
	from := v.from(ordinal)
	if value := v.anew(ordinal); value != nil {
		copy(dst, value[v.Codec.RecordSize:])
	} else if d := v.inputs[from.source]; d != nil {
		d.Code(int(from.row), dst)
	} else {
		copy(dst, v.buffer[from.row].Value(v.column).Bytes[v.Codec.RecordSize:])
	}
}

// EncodeBuffer does ahead of the build what that would do for the raw vectors among the new rows: it puts copies,
// encoded about their columns' centres, in the place of those rows.
// It reports false if a vector is about another centre.
func (j *Job) EncodeBuffer() bool {
	scratch := scratches.Get().(*codec.Scratch)
	defer scratches.Put(scratch)
	for at, row := range j.Buffer {
		for i, v := range row.Values {
			column := j.Schema.Column(v.Column)
			if column == nil || v.Codec == column.Codec {
				continue
			}
			encoded := Value{v.Column, column.Codec, make([]byte, EncodedSize(column.Codec))}
			if !v.Codec.Raw() || Encode(column.Codec, scratch, v.Codec.Decode(v.Bytes), encoded.Bytes) != nil {
				return false
			}
			row = &Row{ID: row.ID, Fields: row.Fields, Values: slices.Clone(row.Values)}
			row.Values[i], j.Buffer[at] = encoded, row
		}
	}
	return true
}
