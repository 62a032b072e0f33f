package codec

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
)

// A Float16 record is a Float32 one whose values have been rounded to half precision. An Int6 record is an INT8 one
// whose values have been rounded to 63 levels. A Uint8 record is a Float32 one of whole numbers. So only their stored
// forms are new: a segment packs such a record with no further loss, and a search unpacks it before it is scored.

// A Float16 vector that is not zero has its largest magnitude in this range, where half precision has all its digits.
const (
	minHalf = 0x1p-14
	maxHalf = 65504
)

// levels are the magnitudes of Int6. They are closest where most rotated coordinates lie, which takes a quarter off
// the squared error of even steps. Their gaps are odd, so that no INT8 value lies halfway between two.
var levels = simd.Levels{
	0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45, 48, 51, 54,
	59, 64, 69, 74, 79, 84, 89, 94, 99, 106, 113, 120, 127,
}

// levelOf has the position in levels of the one that is nearest to each INT8 value's magnitude, and nearestLevel
// has that level with the value's sign.
var levelOf, nearestLevel = func() (position, nearest [256]byte) {
	at := 0
	for x := range 128 {
		if 2*x > int(levels[at])+int(levels[min(at+1, len(levels)-1)]) {
			at++
		}
		position[x], position[byte(-x)] = byte(at), byte(at)
		nearest[x], nearest[byte(-x)] = byte(levels[at]), byte(-levels[at])
	}
	return position, nearest
}()

func roundToLevels(dst []byte, values []int8) {
	dst = dst[:len(values)]
	for i, x := range values {
		dst[i] = nearestLevel[byte(x)]
	}
}

// roundToHalves rounds to the nearest half-precision values, with ties to even.
func roundToHalves(dst, v []float32) {
	dst = dst[:len(v)]
	for i, x := range v {
		bits := math.Float32bits(x)
		if bits&^(1<<31) < math.Float32bits(minHalf) {
			// Sums near 0.75 have the gaps of half precision's smallest values.
			dst[i] = float32(x+0.75) - 0.75
		} else {
			dst[i] = math.Float32frombits((bits + 0xfff + bits>>13&1) &^ 0x1fff)
		}
	}
}

// halfBits returns the half-precision form of a value that has one.
func halfBits(x float32) uint16 {
	bits := math.Float32bits(x)
	sign, rest := uint16(bits>>31)<<15, bits&^(1<<31)
	if rest < math.Float32bits(minHalf) {
		return sign | uint16(math.Float32frombits(rest)*0x1p24)
	}
	return sign | uint16((rest-(127-15)<<23)>>13)
}

// asHalves returns v rounded for Float16, in s, or an error if v is out of that range.
func (s *Scratch) asHalves(v []float32) ([]float32, error) {
	switch peak := simd.Peak(v); {
	case !(peak <= math.MaxFloat32):
		return v, nil // load names the value that is not finite
	case peak != 0 && peak < minHalf || peak > maxHalf:
		return nil, errs.Invalid("the vector's largest magnitude is %g, and in float16 it must be 0 or from %.3g to %d",
			peak, minHalf, maxHalf)
	}
	s.rounded = resize(s.rounded, len(v))
	roundToHalves(s.rounded, v)
	return s.rounded, nil
}

func checkBytes(v []float32) error {
	for i, x := range v {
		if !(x >= 0 && x <= math.MaxUint8) || x != float32(uint8(x)) {
			return errs.Invalid("the vector has %v at position %d, and uint8 holds whole numbers from 0 to 255", x, i)
		}
	}
	return nil
}

// Packs reports whether a segment stores records in a smaller form than they are scored in.
func (c *Codec) Packs() bool { return c.halves || c.bytes || c.leveled }

// NeedsSigns reports whether a packed record leaves its signs to the row's coarse code.
func (c *Codec) NeedsSigns() bool { return c.leveled }

// Pack writes the StoredSize bytes that a segment stores for a record, if the codec packs them.
func (c *Codec) Pack(dst, record []byte) {
	if c.halves {
		for i := range c.Width {
			binary.LittleEndian.PutUint16(dst[2*i:], halfBits(floatAt(record[4*i:])))
		}
		return
	}
	if c.bytes {
		for i := range c.Width {
			dst[i] = uint8(floatAt(record[4*i:]))
		}
		return
	}
	clear(dst)
	fifths := dst[16*c.groups():]
	for i, x := range record[:c.Dim] {
		level := levelOf[x]
		dst[i>>5<<4|i&15] |= level & 15 << (i & 16 >> 2)
		fifths[i>>3] |= level >> 4 << (i & 7)
	}
	copy(dst[c.StoredSize-4:], record[c.Width:][:4])
}

// Unpacker is working memory for unpacking records. Its zero value is ready.
type Unpacker struct {
	room    []byte
	records []*byte
}

// Unpack returns the records that were packed, valid until the next call. If the codec needs signs, each of those
// points at the first byte of the row's lane in its block. For a row with no slot, it is NoSigns.
func (u *Unpacker) Unpack(c *Codec, packed, signs []*byte) []*byte {
	stride := c.RecordSize
	if c.leveled {
		stride = roundUp(max(stride, c.groups()*simd.GroupBits), 64)
	}
	u.room, u.records = resize(u.room, len(packed)*stride), resize(u.records, len(packed))
	for i := range u.records {
		u.records[i] = &u.room[i*stride]
	}
	if c.halves {
		simd.WidenHalves(u.room, packed, c.Width)
		return u.records
	}
	if c.bytes {
		simd.WidenBytes(u.room, packed, c.Width)
		return u.records
	}
	simd.WidenLevels(u.room, signs, packed, &levels, c.groups(), stride)
	for i, p := range packed {
		*(*[4]byte)(u.room[i*stride+c.Width:]) = *(*[4]byte)(unsafe.Add(unsafe.Pointer(p), c.StoredSize-4))
	}
	return u.records
}

var noSigns [2 * MaxDim]byte

// NoSigns stands for the signs of a row that has no slot.
var NoSigns = &noSigns[0]

// CoarseFor returns the coarse code that a precision needs, or else the given one.
func CoarseFor(p Precision, otherwise Coarse) Coarse {
	if p == Int6 {
		return RaBitQ
	}
	return otherwise
}
