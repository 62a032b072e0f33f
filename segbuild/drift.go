package segbuild

import (
	"math"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// Drift returns the distance from a column's centre to its vectors' mean, over their typical distance from the
// centre. It takes each row to lie at its centroid for the mean, and a radius away for the spread.
func Drift(members []segment.Member, column segment.SchemaColumn) float64 {
	var rows, squares, length float64
	sums := make([]float64, column.Codec.Width)
	for _, m := range members {
		d := m.Dense(column.ID)
		if d == nil || len(d.Cells) == 0 {
			continue
		}
		offset, centroids := centreOffset(d.Codec, column.Codec), d.Coarse().Centroids
		if !new(iopath.Wants).Add(d.Extent(), centroids) { // statistics don't wait for a store
			continue
		}
		for i, cell := range d.Cells {
			weight := float64(cell.Rows) * float64(m.Live()) / float64(m.Rows())
			rows += weight
			squares += weight * float64(cell.Radius) * float64(cell.Radius)
			for j, x := range centroids[i*d.Codec.PointSize():][:len(sums)] {
				at := offset[j] + float64(cell.Scale)*float64(int8(x))
				sums[j] += weight * at
				squares += weight * at * at
			}
		}
	}
	for _, sum := range sums {
		length += sum * sum
	}
	if squares == 0 {
		return 0
	}
	return math.Sqrt(length / (rows * squares))
}

// centreOffset returns where a segment's centre lies from its column's, rotated as centroids are.
func centreOffset(of, from *codec.Codec) []float64 {
	offset, spec := make([]float64, of.Width), of.Spec
	if segment.SameCentre(of, from) {
		return offset
	}
	spec.Metric = codec.L2 // which doesn't scale the centre to unit length
	by, err := codec.New(spec, from.Centre())
	if err != nil {
		return offset
	}
	var scratch codec.Scratch
	record, point := make([]byte, EncodedSize(by)), make([]byte, by.PointSize())
	if by.Raw() || Encode(by, &scratch, of.Centre(), record) != nil {
		return offset
	}
	by.Point(&scratch, record, point)
	scale := float64(by.Centroid(point).Scale)
	for j := range offset {
		offset[j] = scale * float64(int8(point[j]))
	}
	return offset
}
