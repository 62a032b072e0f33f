package codec

import (
	"math"
	"slices"
	"unsafe"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
)

// Query is a vector prepared for one codec. Its zero value is ready, and Prepare reuses its memory.
//
// Two scales order rows, and on both more is better. A similarity is exact: the final score, negated
// under L2 and L1. An estimate comes from coarse codes or centroids: q·x + bias, with both centred.
type Query struct {
	Bytes  []int8  // the rotated query in 8 bits, padded to 64
	Scale  float32 // of Bytes
	Length float32 // of the rotated query

	codec   *Codec
	scratch Scratch
	shift   float32 // what separates an estimate from a dot product or from -distance²/2
	square  float32 // of the length of Bytes
	sum     float32 // of the rotated coordinates
	squares []float32

	tables      []byte
	step, base  float32 // Σ q[i]*(bit[i] - 1/2) is step * the sum of table entries + base
	noise       float32 // the variance of that, from rounding the entries
	stretch     float32 // the codec's
	prefixSum   float32 // of the rotated coordinates that the tables cover
	forTails    []int8  // Bytes, and then again those that the tables don't cover
	levelTables []byte  // under Hamming
}

// Prepare checks v and readies q for it. It keeps no reference to v.
func (q *Query) Prepare(c *Codec, v []float32) error {
	q.codec = c
	zero, err := c.load(&q.scratch, v)
	if err != nil {
		return err
	}
	if zero && c.Metric == Cosine {
		return errs.Invalid("a zero vector has no direction, so it cannot be a cosine query")
	}
	if c.Raw() {
		return nil
	}
	centre := c.centre
	if c.Metric == Dot {
		centre = c.zeros
	}
	rotated := c.rotate(&q.scratch, centre)
	square := simd.Dot(rotated, rotated)
	q.Length, q.shift, q.sum = sqrt(square), square/2, simd.Dot(rotated, c.rotation.ones)
	if c.Metric == Dot {
		q.shift = -simd.Dot(q.scratch.given, c.centre)
	}

	q.Bytes = resize(q.Bytes, len(q.scratch.rotated))
	scale, _, steps := quantise(q.Bytes, q.scratch.rotated)
	q.Scale, q.square = scale, scale*float32(steps)*scale
	q.prepareTables(q.scratch.rotated[:c.groups()*simd.GroupBits])
	q.stretch, q.prefixSum, q.forTails = c.stretch(), q.sum, q.Bytes
	if c.Prefix > 0 {
		q.prefixSum = simd.Dot(rotated[:c.Prefix], c.rotation.ones)
		q.forTails = append(q.Bytes, q.Bytes[c.Prefix:]...)
		q.Bytes = q.forTails[:len(q.Bytes)]
	}
	if c.Coarse == Hamming {
		q.prepareLevels(rotated)
	}
	return nil
}

// Similarities scores fine records.
func (q *Query) Similarities(dst []float32, records []*byte) {
	c, given := q.codec, q.scratch.given
	dst = dst[:len(records)]
	switch {
	case c.Metric == L1:
		simd.FloatDifferences(dst, given, records)
	case c.floats && c.Metric == L2:
		simd.FloatSquares(dst, given, records)
	case c.floats:
		q.squares = resize(q.squares, len(records))
		simd.FloatDots(dst, q.squares, given, records)
	case c.Metric == Dot:
		simd.Int8Dots(dst, q.scratch.rotated[:c.Width], records)
	default:
		simd.Int8Squares(dst, q.scratch.rotated[:c.Width], records)
	}
	switch {
	case c.Metric == L1:
		for i, distance := range dst {
			dst[i] = -distance
		}
	case c.Metric == L2:
		for i, square := range dst {
			dst[i] = -sqrt(square)
		}
	case c.Metric == Cosine:
		for i, x := range dst {
			dst[i] = q.cosine(i, x, unsafe.Slice(records[i], c.RecordSize))
		}
	case !c.floats:
		for i := range dst {
			dst[i] -= q.shift
		}
	}
}

// Squares gives the squared L2 distances to float records.
func (q *Query) Squares(dst []float32, records []*byte) {
	simd.FloatSquares(dst, q.scratch.given, records)
}

// cosine finishes what the kernel gave for record i.
func (q *Query) cosine(i int, x float32, record []byte) float32 {
	c := q.codec
	switch {
	case !c.floats && floatAt(record[c.Width:]) == zeroFlag:
		return 0
	case !c.floats:
		x = 1 - x/2
	case isModerate(q.squares[i]):
		x /= sqrt(q.squares[i])
	default:
		var dot float64
		for j, y := range c.values(record) {
			dot += float64(y) * float64(q.scratch.given[j])
		}
		x = float32(dot / max(length(c.values(record)), math.SmallestNonzeroFloat64))
	}
	if x > 1 {
		return 1
	}
	if x < -1 {
		return -1
	}
	return x
}

// isModerate reports whether a sum of squares in float32 has neither overflowed nor lost its small terms.
func isModerate(square float32) bool { return square > 1e-24 && square < 1e36 }

// Score converts a similarity to the score that users see, or back.
func (c *Codec) Score(similarity float32) float32 {
	if IsDistance(c.Metric) {
		return 0 - similarity
	}
	return similarity
}

// Estimate returns an estimate just below that of any row with the given similarity. Under L1, that is the
// negated L2 distance.
func (q *Query) Estimate(similarity float32) float32 {
	var rounding float32
	switch q.codec.Metric {
	case Cosine:
		similarity, rounding = similarity-1, 1e-6
	case L2, L1:
		similarity = -min(similarity, 0) * similarity / 2
	}
	rounding += 1e-6*max(similarity, -similarity) + 1e-6*max(q.shift, -q.shift) + 1e-44
	return similarity + q.shift - rounding
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
