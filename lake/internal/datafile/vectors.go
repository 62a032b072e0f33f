package datafile

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go"
)

// Vectors calls visit for each of rows whose vector isn't null, in order. A nil
// rows means all. The vector is valid only during the call, and its length
// isn't checked. An error from visit is returned with the file's name.
//
// dim, unless it is 0, promises that every vector in the file has that
// length, which lets pages be skipped in a file that has no offset index.
func (f *File) Vectors(ctx context.Context, c Column, rows *roaring.Bitmap, dim int, visit func(position uint32, vector []float32) error) (err error) {
	defer explain(f.uri, &err)
	l, err := f.find(c)
	if l == nil {
		return err
	}
	elements, err := elementsOf(c, l)
	if err != nil {
		return err
	}
	if l.MaxRepetitionLevel() == 0 {
		dim = 1
	}

	// A row can run on into the next page, so it is visited when the next begins.
	var vector []float32
	pending := int64(-1)
	flush := func() error {
		if pending < 0 {
			return nil
		}
		return visit(uint32(pending), vector)
	}
	defined := []byte{byte(l.MaxDefinitionLevel())}
	err = f.pages(ctx, l, rows, dim, func(p parquet.Page, next int64) error {
		levels, appendValues, value := p.DefinitionLevels(), elements(p), 0
		return runs(p, next, func(row int64, from, to int) error {
			n := to - from
			if levels != nil {
				n = bytes.Count(levels[from:to], defined)
			}
			value += n
			if rows != nil && !rows.Contains(uint32(row)) || levels != nil && levels[from] < l.present {
				return nil
			}
			if row != pending {
				if err := flush(); err != nil {
					return err
				}
				pending, vector = row, vector[:0]
			}
			if n < to-from && levels[from] >= l.filled {
				return fmt.Errorf("row %d of column %q has a null element", row, c.Name)
			}
			vector = appendValues(vector, value-n, value)
			return nil
		})
	})
	if err != nil {
		return err
	}
	return flush()
}

// appender appends a range of a page's non-null values to a vector.
type appender func(vector []float32, from, to int) []float32

func elementsOf(c Column, l *leaf) (func(parquet.Page) appender, error) {
	kind, list := l.Type().Kind(), l.MaxRepetitionLevel() == 1
	var plain func(parquet.Page) appender
	switch {
	case list && kind == parquet.Float:
		plain = func(p parquet.Page) appender {
			data := p.Data()
			values := data.Float()
			return func(vector []float32, from, to int) []float32 { return append(vector, values[from:to]...) }
		}
	case list && kind == parquet.Double:
		plain = func(p parquet.Page) appender {
			data := p.Data()
			values := data.Double()
			return func(vector []float32, from, to int) []float32 {
				for _, v := range values[from:to] {
					vector = append(vector, float32(v))
				}
				return vector
			}
		}
	case !list && kind == parquet.FixedLenByteArray && c.Packed != "":
		plain = func(p parquet.Page) appender {
			data := p.Data()
			values, size := data.FixedLenByteArray()
			return func(vector []float32, from, to int) []float32 {
				return c.Packed.unpack(vector, values[from*size:to*size])
			}
		}
	default:
		return nil, fmt.Errorf("column %q holds %s values, not vectors of floats", c.Name, l.Type())
	}
	return func(p parquet.Page) appender {
		if p.Dictionary() == nil {
			return plain(p)
		}
		data := p.Data()
		indexes, entries := data.Int32(), plain(p.Dictionary().Page())
		return func(vector []float32, from, to int) []float32 {
			for _, i := range indexes[from:to] {
				vector = entries(vector, int(i), int(i)+1)
			}
			return vector
		}
	}, nil
}

func (p Packing) unpack(vector []float32, b []byte) []float32 {
	switch p {
	case PackedFloat32:
		for ; len(b) >= 4; b = b[4:] {
			vector = append(vector, math.Float32frombits(binary.LittleEndian.Uint32(b)))
		}
	case PackedFloat64:
		for ; len(b) >= 8; b = b[8:] {
			vector = append(vector, float32(math.Float64frombits(binary.LittleEndian.Uint64(b))))
		}
	case PackedInt8:
		for _, v := range b {
			vector = append(vector, float32(int8(v)))
		}
	}
	return vector
}
