package segbuild

import (
	"bytes"
	"slices"
	"strings"
	"unsafe"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/segment"
)

// source is rows in the byte order of their ids. A segment is one, and so is a Buffer.
type source interface {
	Rows() int
	ID(row int) []byte
	Fields(row int) []byte
}

// Row is an encoded row in memory. It is not changed once others can see it.
type Row struct {
	ID     string
	Fields []byte
	Values []Value // at most one for a column, in any order
}

// Value is what a row has in one column. A text column has none, since it reads the row's fields.
type Value struct {
	Column segment.ID
	Codec  *codec.Codec // that encoded it, which need not be the column's any more; nil for a sparse vector
	Bytes  []byte       // for each vector a fine record and then a coarse code, or else a sparse document
}

// Fits reports whether the value has the codec and the size that a kind of column needs.
func (v *Value) Fits(kind segment.Kind) bool {
	switch {
	case kind == segment.SparseKind:
		_, _, ok := postings.DecodeSparse(v.Bytes)
		return ok
	case v.Codec == nil:
		return false
	case kind == segment.MultivectorKind:
		return len(v.Bytes) > 0 && len(v.Bytes)%EncodedSize(v.Codec) == 0
	}
	return len(v.Bytes) == EncodedSize(v.Codec)
}

// Value returns the row's value in a column, or nil.
func (r *Row) Value(column segment.ID) *Value {
	for i := range r.Values {
		if r.Values[i].Column == column {
			return &r.Values[i]
		}
	}
	return nil
}

// Bytes is the size of what the row holds.
func (r *Row) Bytes() int64 {
	size := len(r.ID) + len(r.Fields)
	for _, v := range r.Values {
		size += len(v.Bytes)
	}
	return int64(size)
}

// EncodedSize is the size of a Value's bytes.
func EncodedSize(c *codec.Codec) int { return c.RecordSize + c.CodeSize }

// Encode fills dst, which holds EncodedSize zeros, with a Value's bytes.
func Encode(c *codec.Codec, s *codec.Scratch, v []float32, dst []byte) error {
	return c.Encode(s, v, dst[:c.RecordSize], dst[c.RecordSize:])
}

// CopyRow copies a row's id, fields and values in some columns out of a segment, with its codes unchanged.
func CopyRow(s *segment.Segment, columns []segment.SchemaColumn, row int) *Row {
	r := &Row{ID: string(s.ID(row)), Fields: bytes.Clone(s.Fields(row))}
	for _, c := range columns {
		if !s.Present(c.ID).Has(row) {
			continue
		}
		switch c.Kind {
		case segment.DenseKind:
			r.Values = append(r.Values, copyVectors(s.Dense(c.ID), row, row+1))
		case segment.SparseKind:
			r.Values = append(r.Values, Value{Column: c.ID, Bytes: bytes.Clone(s.Postings(c.ID).Value(row))})
		case segment.MultivectorKind:
			m := s.Multivector(c.ID)
			from, to := m.Span(row)
			r.Values = append(r.Values, copyVectors(m.Vectors, from, to))
		}
	}
	return r
}

// copyVectors returns the vectors of a run of rows as one value.
func copyVectors(d *segment.Dense, from, to int) Value {
	size := EncodedSize(d.Codec)
	encoded := make([]byte, (to-from)*size)
	for row := from; row < to; row++ {
		one := encoded[(row-from)*size:][:size]
		d.Code(row, one[copy(one, d.Record(row)):])
	}
	return Value{d.ID, d.Codec, encoded}
}

// Buffer is the new rows of a segment, in any order and with distinct ids.
type Buffer []*Row

// Sort puts the rows in the order of their ids, and returns them.
func (b Buffer) Sort() Buffer {
	slices.SortFunc(b, func(x, y *Row) int { return strings.Compare(x.ID, y.ID) })
	return b
}

// sorted is a Buffer as a source.
type sorted Buffer

func (s sorted) Rows() int             { return len(s) }
func (s sorted) Fields(row int) []byte { return s[row].Fields }
func (s sorted) ID(row int) []byte     { return unsafe.Slice(unsafe.StringData(s[row].ID), len(s[row].ID)) }
