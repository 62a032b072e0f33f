package datafile

import (
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/segivf/segivf/parquetfile"
)

// Packing is the type of a vector's little-endian elements.
type Packing string

// The element types that a byte array can have. The zero Packing means that vectors are lists.
const (
	PackedFloat32 Packing = "float32"
	PackedFloat64 Packing = "float64"
	PackedInt8    Packing = "int8"
)

// unpackers append elements to a vector. Lists of integers are in files from
// before a column's promotion to floats.
var unpackers = map[Packing]func(vector []float32, b []byte) []float32{
	PackedFloat32: func(v []float32, b []byte) []float32 {
		values := encoding.FloatValuesFromBytes(b)
		return append(v, values.Float()...)
	},
	PackedFloat64: unpacker(encoding.DoubleValuesFromBytes, (*encoding.Values).Double),
	"int32":       unpacker(encoding.Int32ValuesFromBytes, (*encoding.Values).Int32),
	"int64":       unpacker(encoding.Int64ValuesFromBytes, (*encoding.Values).Int64),
	PackedInt8: func(v []float32, b []byte) []float32 {
		for _, element := range b {
			v = append(v, float32(int8(element)))
		}
		return v
	},
}

func unpacker[T float64 | int32 | int64](
	view func([]byte) encoding.Values, elements func(*encoding.Values) []T,
) func([]float32, []byte) []float32 {
	return func(vector []float32, b []byte) []float32 {
		values := view(b)
		for _, element := range elements(&values) {
			vector = append(vector, float32(element))
		}
		return vector
	}
}

// Vectors calls visit for each of rows whose vector isn't null, in order. A nil
// rows means all. The vector is valid only during the call, and its length
// isn't checked. An error from visit is returned with the file's name. Under
// SkipBad, a list that holds a null is given as an empty one.
//
// dim, unless it is 0, says that every vector in the file has that length,
// which lets pages be skipped in a file that has no offset index.
func (f *File) Vectors(
	ctx context.Context, c Column, rows *roaring.Bitmap, dim int, visit func(position uint32, vector []float32) error,
) (err error) {
	defer explain(f.uri, &err)
	stored, err := f.find(c)
	if stored == nil {
		return err
	}
	var unpack func([]float32, []byte) []float32
	if element := stored.Element(); element != stored {
		unpack = unpackers[Packing(fmt.Sprintf("%s%d", element.Kind, 8*element.Size))]
	} else if stored.Kind == parquetfile.Bytes && stored.Size > 0 {
		unpack = unpackers[c.Packed]
	}
	if unpack == nil {
		return fmt.Errorf("column %q holds %v values, not vectors of floats", c.Name, stored.Element())
	}
	lists := f.parquet.Lists(stored, f.scan(ctx, rows, dim))
	defer lists.Close()
	var vector []float32
	for row := range f.positions(rows) {
		values, err := lists.Read(int64(row))
		switch {
		case errors.Is(err, parquetfile.ErrNull):
			continue
		case errors.Is(err, parquetfile.ErrEmpty), c.SkipBad && errors.Is(err, parquetfile.ErrNullElement):
		case err != nil:
			return fmt.Errorf("row %d of column %q: %w", row, c.Name, err)
		}
		vector = unpack(vector[:0], values)
		if err := visit(row, vector); err != nil {
			return err
		}
	}
	return nil
}
