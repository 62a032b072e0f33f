package codec

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/segivf/segivf/internal/simd"
)

// A slot is a row's coarse code within one cell, in two pieces. What every scan reads lies
// transposed in a block. The tail has the row's number and, for Nitrox2, the second plane with its
// terms, which only the slots that pass the scan need. If blocks hold only a prefix of the first plane,
// the rest of that follows.
const (
	tailRow   = 0
	tailTerms = 4
	tailBias  = 8
	tailPlane = 12
)

// tailHeader is the same bytes, for the search's inner loop.
type tailHeader struct {
	_                 uint32
	correction, scale uint16
	bias              float32
}

// scanDim is the number of coordinates in a block.
func (c *Codec) scanDim() int {
	if c.Prefix > 0 {
		return c.Prefix
	}
	return c.Dim
}

// stretch turns a dot product over those coordinates into an estimate of the whole.
func (c *Codec) stretch() float32 { return float32(c.Dim) / float32(c.scanDim()) }

// unscanned returns the bytes of a code's first plane that lie in the tail.
func (c *Codec) unscanned(code []byte) []byte {
	if c.Prefix == 0 {
		return nil
	}
	return c.plane(code, 0)[c.Prefix/8:]
}

// groups is the number of 64-byte groups that one plane takes in a block.
func (c *Codec) groups() int { return roundUp(c.scanDim(), simd.GroupBits) / simd.GroupBits }

// scanned is the number of planes in a block.
func (c *Codec) scanned() int {
	if c.Coarse == Hamming {
		return 2
	}
	return 1
}

// BlockSize is the size of a block of slots.
func (c *Codec) BlockSize() int { return c.scanned()*c.groups()*64 + simd.TermBytes }

// RouteBlockSize is the size of a block of centroids.
func (c *Codec) RouteBlockSize() int { return c.groups()*64 + simd.TermBytes }

// TailSize is the size of a slot's tail.
func (c *Codec) TailSize() int {
	switch {
	case c.Prefix > 0:
		return tailPlane + 2*c.planeSize() - c.Prefix/8
	case c.Coarse == Nitrox2:
		return tailPlane + c.planeSize()
	}
	return tailTerms
}

// ClearBlock makes a block of either kind empty: none of its lanes passes a scan.
func ClearBlock(block []byte) {
	clear(block)
	for lane := range simd.BlockSlots {
		putFloat(block[len(block)-64+4*lane:], float32(math.Inf(-1)))
	}
}

func putLane(block []byte, lane int, plane []byte) {
	for i, b := range plane {
		block[16*i+lane] = b
	}
}

func putTerms(block []byte, lane int, scale, correction uint16, bias []byte) {
	terms := block[len(block)-simd.TermBytes+4*lane:]
	binary.LittleEndian.PutUint32(terms, uint32(scale)<<16|uint32(correction))
	copy(terms[64:68], bias)
}

// PutSlot writes a code into one lane of a block.
func (c *Codec) PutSlot(block []byte, lane int, code []byte, corrections Corrections) {
	for p := range c.scanned() {
		putLane(block[p*c.groups()*64:], lane, c.plane(code, p)[:4*c.groups()])
	}
	putTerms(block, lane, binary.LittleEndian.Uint16(code), corrections[0], code[4:8])
}

// PutTail writes the tail that goes with PutSlot.
func (c *Codec) PutTail(tail []byte, row uint32, code []byte, corrections Corrections) {
	binary.LittleEndian.PutUint32(tail[tailRow:], row)
	if c.Coarse == Nitrox2 {
		binary.LittleEndian.PutUint16(tail[tailTerms:], corrections[1])
		copy(tail[tailTerms+2:], code[2:8])
		copy(tail[tailPlane:], c.plane(code, 1))
		copy(tail[tailPlane+c.planeSize():], c.unscanned(code))
	}
}

// TailRow returns the row that a tail names.
func TailRow(tail *byte) uint32 { return *(*uint32)(unsafe.Pointer(tail)) }

// GetCode recovers the code that PutSlot and PutTail were given, byte for byte.
func (c *Codec) GetCode(code, block []byte, lane int, tail []byte) {
	clear(code)
	for p := range c.scanned() {
		plane, lanes := c.plane(code, p)[:4*c.groups()], block[p*c.groups()*64+lane:]
		for i := range plane {
			plane[i] = lanes[16*i]
		}
	}
	terms := block[len(block)-simd.TermBytes+4*lane:]
	copy(code, terms[2:4])
	copy(code[4:], terms[64:68])
	if c.Coarse == Nitrox2 {
		copy(code[2:4], tail[tailTerms+2:])
		copy(c.plane(code, 1), tail[tailPlane:])
		copy(c.unscanned(code), tail[tailPlane+c.planeSize():])
	}
}

// Corrections are the errors that a code's two estimates make for its cell's centroid as the query, in
// bfloat16. A query that resembles the centroid shares most of that error, so a scan adds it back.
// They give much of the accuracy of a code about the centroid, and leave the code unchanged.
type Corrections [2]uint16

// Centroid is a cell's point, ready to be compared with rows.
type Centroid struct {
	Scale  float32
	Square float32 // of its length
	values []int8  // padded to 64
	sum    int32
	prefix int32 // the sum of the values that scans read
	steps  int32 // Square, in units of Scale
}

// Centroid prepares a point.
func (c *Codec) Centroid(point []byte) Centroid {
	m := Centroid{Scale: floatAt(point[c.Width:]), values: make([]int8, roundUp(c.Width, 64))}
	copy(m.values, signed(point[:c.Width]))
	for i, x := range m.values {
		m.sum += int32(x)
		if i < c.scanDim() {
			m.prefix = m.sum
		}
		m.steps += int32(x) * int32(x)
	}
	m.Square = float32(float64(m.Scale) * float64(m.Scale) * float64(m.steps))
	return m
}

// Place returns the corrections of a row in m's cell, and the squared distance between the two.
func (c *Codec) Place(m *Centroid, point, code []byte) (Corrections, float32) {
	var dot, own [1]int32
	simd.ByteDots(dot[:], m.values[:c.Width], []*byte{&point[0]})
	simd.ByteDots(own[:], signed(point[:c.Width]), []*byte{&point[0]})
	a, b := float64(m.Scale), float64(floatAt(point[c.Width:]))
	exact := float64(a * b * float64(dot[0]))
	distance := float32(max(0, float64(a*a*float64(m.steps))-2*exact+float64(b*b*float64(own[0]))))
	if c.Coarse == Hamming {
		return Corrections{}, distance
	}

	var bits [2]int32
	planes := [2]*byte{&c.plane(code, 0)[0], &c.plane(code, c.planes()-1)[0]}
	simd.BitDots(bits[:], m.values, planes[:])
	both := bits[0] + bits[1] - m.sum
	if c.Prefix > 0 {
		simd.BitDots(bits[:], m.values[:c.Prefix], planes[:1])
	}
	first := float64(bits[0]) - float64(float64(c.meanBit())*float64(m.prefix))
	correction := func(scale []byte, along float64) uint16 {
		return toHalf(float32(exact - float64(a*along*float64(fromHalf(binary.LittleEndian.Uint16(scale))))))
	}
	return Corrections{correction(code, first*float64(c.stretch())), correction(code[2:], float64(both))}, distance
}

// PutRoute writes a centroid's signs into one lane of a block of centroids, with the cell's
// radius in the place of the correction.
func (c *Codec) PutRoute(block []byte, lane int, m *Centroid, radius float32) {
	var along int32
	plane := make([]byte, 4*c.groups())
	for i, x := range m.values[:c.Dim] {
		if x > 0 && i < c.scanDim() {
			plane[i/8] |= 1 << (i % 8)
		}
		along += int32(max(x, -x))
	}
	var bias [4]byte
	putFloat(bias[:], c.bias(m.Square))
	putLane(block, lane, plane)
	putTerms(block, lane, toHalf(c.scale(sqrt(m.Square), float32(along)*m.Scale/2)), toHalf(radius), bias[:])
}
