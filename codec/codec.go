// Package codec turns vectors into codes that are valid in every segment of an index, and
// prepares queries to be scored against them.
//
// A vector is normalised (under cosine), centred and rotated. It then becomes a coarse code,
// which scans read, and a fine record, which gives the final score.
//
// The package may change between releases, and the bytes that it produces may not.
package codec

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
)

// Under any metric but cosine, a vector that is not zero has a length in this range, so that float32 can
// hold its square and the square of any distance.
const (
	MinLength = 1e-18
	MaxLength = 4e18
)

const (
	maxFloatOnlyDim = 16    // up to here a float32 record is one cache line, so INT8 saves nothing
	zeroFlag        = -1    // the scale in the INT8 record of a zero row under cosine
	negligible      = 1e-30 // a coordinate too small to divide by
)

// Codec encodes the vectors of one column. It is immutable.
type Codec struct {
	Spec
	Width      int // the dimension rounded up to 16, the length that kernels work on
	RecordSize int // of a fine record
	StoredSize int // of that record in a segment, which may pack it
	CodeSize   int // of a coarse code outside a block; 0 if the codec is raw

	centre   []float32 // padded to Width; nil if the codec is raw
	zeros    []float32
	rotation *rotation
	floats   bool // whether records hold the caller's float32 values
	halves   bool // whether those are rounded to half precision
	bytes    bool // whether a segment stores them as bytes
	leveled  bool // whether the values of INT8 records are rounded to the levels of Int6
}

// New returns the codec of a column. With a nil centre the codec is raw: it has float32 records
// and no coarse codes.
func New(spec Spec, centre []float32) (*Codec, error) {
	if err := spec.validate(); err != nil {
		return nil, err
	}
	c := &Codec{Spec: spec, Width: roundUp(spec.Dim, 16)}
	c.zeros = make([]float32, c.Width)
	c.chooseRecords(centre == nil)
	if centre == nil {
		return c, nil
	}
	limit := MaxLength
	if spec.Metric == Cosine {
		limit = 2 // a mean of unit vectors, with room for rounding
	}
	if len(centre) != spec.Dim {
		return nil, errs.Invalid("the centre has %d dimensions, and the column has %d", len(centre), spec.Dim)
	}
	if l := length(centre); !(l <= limit) {
		return nil, errs.Invalid("the centre has length %g, and under %s the limit is %g", l, spec.Metric, limit)
	}
	c.centre = make([]float32, c.Width)
	copy(c.centre, centre)
	c.rotation = rotationFor(spec.Dim)
	c.CodeSize = codeHeader + c.planes()*c.planeSize()
	return c, nil
}

func (c *Codec) chooseRecords(raw bool) {
	short := c.Dim <= maxFloatOnlyDim
	c.floats = raw || short || c.Precision == Float32 || c.Precision == Float16 || c.Precision == Uint8
	c.bytes = c.Precision == Uint8 && !short
	c.halves, c.leveled = c.Precision == Float16 && !short, c.Precision == Int6 && !c.floats
	c.RecordSize = 4 * c.Width
	if !c.floats {
		c.RecordSize = c.PointSize()
		if aligned := roundUp(c.RecordSize, 64); aligned-c.RecordSize <= c.RecordSize/16 {
			c.RecordSize = aligned
		}
	}
	switch {
	case c.halves:
		c.StoredSize = 2 * c.Width
	case c.bytes:
		c.StoredSize = c.Width
	case c.leveled:
		c.StoredSize = c.groups()*simd.LevelBytes + 4
	default:
		c.StoredSize = c.RecordSize
	}
}

// Raw reports whether the column still waits for its centre.
func (c *Codec) Raw() bool { return c.centre == nil }

// Floats reports whether the fine records hold floats, and not points.
func (c *Codec) Floats() bool { return c.floats }

// ScaleOf returns the value of one step in a point.
func (c *Codec) ScaleOf(point *byte) float32 {
	return floatAt(unsafe.Slice(point, c.PointSize())[c.Width:])
}

// Centre returns the centre, or nil. The caller must not change it.
func (c *Codec) Centre() []float32 {
	if c.Raw() {
		return nil
	}
	return c.centre[:c.Dim:c.Dim]
}

// PointSize is the size of a centred, rotated vector in INT8 with its scale: the form in which
// rows are clustered and centroids are kept.
func (c *Codec) PointSize() int { return c.Width + 4 }

// Scratch is working memory for one goroutine. Its zero value is ready.
type Scratch struct {
	given   []float32 // the caller's vector, at unit length under cosine
	spare   []float32
	rotated []float32 // padded with zeros to a multiple of 64
	rounded []float32 // the caller's vector in half precision
}

func (s *Scratch) fit(c *Codec) {
	if len(s.given) != c.Width {
		s.given, s.spare = make([]float32, c.Width), make([]float32, c.Width)
		s.rotated = make([]float32, roundUp(c.Width, 64))
	}
}

// load checks v and puts it in s.given. It reports whether v is zero.
func (c *Codec) load(s *Scratch, v []float32) (zero bool, err error) {
	if len(v) != c.Dim {
		return false, errs.Invalid("the vector has %d dimensions, and the index has %d", len(v), c.Dim)
	}
	s.fit(c)
	clear(s.given[copy(s.given, v):])
	peak := simd.Peak(s.given)
	if peak == 0 {
		return true, nil
	}
	if peak > 1e-12 && peak < 1e12 {
		if c.Metric == Cosine {
			simd.Affine(s.given, s.given, 1/sqrt(simd.Dot(s.given, s.given)), c.zeros)
		}
		return false, nil
	}
	for i, x := range v {
		if x-x != 0 {
			return false, errs.Invalid("the vector has %v at position %d", x, i)
		}
	}
	l := length(v)
	if c.Metric == Cosine {
		for i, x := range v {
			s.given[i] = float32(float64(x) / l)
		}
	} else if l < MinLength || l > MaxLength {
		return false, errs.Invalid("the vector has length %.3g, and under %s it must be 0 or from %g to %g",
			l, c.Metric, MinLength, MaxLength)
	}
	return false, nil
}

// rotate puts s.given, less centre, into s.rotated, and returns its first Width values.
func (c *Codec) rotate(s *Scratch, centre []float32) []float32 {
	simd.Affine(s.spare, s.given, 1, centre)
	c.rotation.apply(s.rotated[:c.Width], s.spare)
	return s.rotated[:c.Width]
}

// loadRow is load for a vector that is to be stored. It returns v as a float record would hold it.
func (c *Codec) loadRow(s *Scratch, v []float32) (_ []float32, zero bool, err error) {
	if c.halves && len(v) == c.Dim {
		v, err = s.asHalves(v)
		if err != nil {
			return nil, false, err
		}
	}
	if c.Precision == Uint8 {
		if err := checkBytes(v); err != nil {
			return nil, false, err
		}
	}
	zero, err = c.load(s, v)
	return v, zero, err
}

// Validate returns the error that Encode would give for v.
func (c *Codec) Validate(s *Scratch, v []float32) error {
	_, _, err := c.loadRow(s, v)
	return err
}

// Encode fills a fine record and a coarse code, which hold zeros before the call.
func (c *Codec) Encode(s *Scratch, v []float32, record, code []byte) error {
	v, zero, err := c.loadRow(s, v)
	if err != nil {
		return err
	}
	if zero && c.Metric == Cosine {
		if !c.floats {
			putFloat(record[c.Width:], zeroFlag)
		}
		return nil
	}
	if c.floats {
		copy(record, bytesOf(v))
	}
	if c.Raw() {
		return nil
	}
	rotated := c.rotate(s, c.centre)
	if !c.floats {
		putPoint(record, rotated)
	}
	if c.leveled {
		roundToLevels(record, signed(record[:c.Width]))
	}
	c.putCode(code, rotated)
	return nil
}

// Bypasses reports whether a record is that of a zero row under cosine, which has no code.
func (c *Codec) Bypasses(record []byte) bool {
	switch {
	case c.Metric != Cosine:
		return false
	case c.floats:
		return simd.Peak(c.values(record)) == 0
	}
	return floatAt(record[c.Width:]) == zeroFlag
}

// Point writes the point of a record that does not bypass the codes.
func (c *Codec) Point(s *Scratch, record, dst []byte) {
	if !c.floats {
		copy(dst, record[:c.PointSize()])
		return
	}
	if _, err := c.load(s, c.values(record)); err != nil {
		clear(dst) // only damage gets here, and Check reports that
		return
	}
	putPoint(dst, c.rotate(s, c.centre))
}

// Decode returns the vector of a record. From an INT8 record it is approximate, and under
// cosine it has about unit length.
func (c *Codec) Decode(record []byte) []float32 {
	v := make([]float32, c.Dim)
	if c.floats {
		copy(v, c.values(record))
		return v
	}
	if c.Bypasses(record) {
		return v
	}
	rotated, scale := make([]float32, c.Dim), floatAt(record[c.Width:])
	for i := range rotated {
		rotated[i] = float32(int8(record[i])) * scale
	}
	c.rotation.undo(v, rotated)
	for i := range v {
		v[i] += c.centre[i]
	}
	return v
}

func (c *Codec) values(record []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&record[:4*c.Dim][0])), c.Dim)
}

// quantise rounds v to 8 bits, and returns the value of one step with the sums of Quantise.
func quantise(dst []int8, v []float32) (scale float32, sum, squares int32) {
	return quantiseTo(dst, v, 127)
}

// quantiseTo gives the largest magnitude in v so many steps.
func quantiseTo(dst []int8, v []float32, steps float32) (scale float32, sum, squares int32) {
	peak := simd.Peak(v)
	if peak < negligible {
		clear(dst)
		return 0, 0, 0
	}
	sum, squares = simd.Quantise(dst, v, steps/peak)
	return peak / steps, sum, squares
}

func putPoint(dst []byte, v []float32) {
	scale, _, _ := quantise(signed(dst[:len(v)]), v)
	putFloat(dst[len(v):], scale)
}

func length(v []float32) float64 {
	var sum float64
	for _, x := range v {
		sum += float64(x) * float64(x)
	}
	return math.Sqrt(sum)
}

func signed(b []byte) []int8 { return unsafe.Slice((*int8)(unsafe.Pointer(&b[0])), len(b)) }

func floatAt(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) }

func putFloat(b []byte, x float32) { binary.LittleEndian.PutUint32(b, math.Float32bits(x)) }

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func roundUp(n, to int) int { return (n + to - 1) / to * to }
