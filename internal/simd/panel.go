package simd

import (
	"encoding/binary"
	"unsafe"
)

// The kernels in this file multiply many int8 vectors by many records, as a matrix product.

const (
	// PanelLanes is the most vectors in a Panel.
	PanelLanes = 64
	// PanelRecords divides the numbers of records that a Panel multiplies with no waste.
	PanelRecords = 12

	stripLanes = 16 // the lanes that lie together in memory
	narrowPeak = 64 // up to this magnitude, AVX2 can add two products in 16 bits with no care for signs
)

// Panel is up to PanelLanes vectors, transposed so that each has a lane of the vector registers to itself.
// Its zero value is ready for Load. Once loaded, it is safe for concurrent use under the same kernel set.
type Panel struct {
	columns      []byte // for each strip, four values of each of its lanes in turn
	width, lanes int
	raised       int32 // added to every value, for the instructions that take one side unsigned
}

// Products holds one record's dot product with each lane of a Panel.
type Products [PanelLanes]int32

// FastestPeak returns the largest magnitude in a Panel at which the kernels in use run at their full speed.
func FastestPeak() int {
	if active == AVX2 {
		return narrowPeak
	}
	return 127
}

// Load copies 1 to PanelLanes vectors of one length, which is a positive multiple of 16. None has a value of -128.
func (p *Panel) Load(vectors [][]int8) {
	need(len(vectors) > 0 && len(vectors) <= PanelLanes && len(vectors[0]) > 0 && len(vectors[0])%16 == 0)
	p.width, p.lanes, p.raised = len(vectors[0]), len(vectors), 0
	if active == AVX512 {
		p.raised = 128
	} else if active == AVX2 && areNarrow(vectors) {
		p.raised = narrowPeak
	}
	if cap(p.columns) < PanelLanes*p.width {
		p.columns = alignedBytes(PanelLanes * p.width)
	}
	p.columns = p.columns[:PanelLanes*p.width]
	const signs = 0x80808080
	raise := uint32(p.raised) * 0x01010101
	for lane, v := range vectors {
		need(len(v) == p.width)
		from, to := unsafe.Slice((*byte)(unsafe.Pointer(&v[0])), len(v)), p.column(lane)
		for i := 0; i < len(from); i += 4 {
			four := binary.LittleEndian.Uint32(from[i:])
			// Four sums of bytes at once, with no carry from one to the next.
			binary.LittleEndian.PutUint32(to[stripLanes*i:], (four&^signs+raise&^signs)^(four^raise)&signs)
		}
	}
}

func areNarrow(vectors [][]int8) bool {
	for _, v := range vectors {
		for _, x := range v {
			if x < -narrowPeak || x > narrowPeak {
				return false
			}
		}
	}
	return true
}

// column returns the panel from a lane's first four values on.
func (p *Panel) column(lane int) []byte {
	return p.columns[lane/stripLanes*stripLanes*p.width+4*(lane%stripLanes):]
}

// Dots sets dst[r][i] to the dot product of vector i with the int8 values of records[r], as ByteDots gives it.
// Lanes with no vector get any value. sums[r] is the sum of the record's values: its dot product with ones.
// Nothing is prefetched, so the records should be in the cache.
func (p *Panel) Dots(dst []Products, records []*byte, sums []int32) {
	need(len(dst) >= len(records) && len(sums) >= len(records))
	if active == Plain {
		p.dotsPlain(dst, records)
		return
	}
	whole := len(records) - len(records)%PanelRecords
	if whole > 0 {
		p.dotsFast(dst, records[:whole], sums)
	}
	if whole < len(records) {
		p.dotsOfFew(dst[whole:len(records)], records[whole:], sums[whole:])
	}
}

func (p *Panel) dotsOfFew(dst []Products, records []*byte, sums []int32) {
	var (
		products   [PanelRecords]Products
		padded     [PanelRecords]*byte
		paddedSums [PanelRecords]int32
	)
	for i := copy(padded[:], records); i < PanelRecords; i++ {
		padded[i] = records[0]
	}
	copy(paddedSums[:], sums)
	p.dotsFast(products[:], padded[:], paddedSums[:])
	copy(dst, products[:])
}

func (p *Panel) dotsPlain(dst []Products, records []*byte) {
	for r, record := range records {
		values := unsafe.Slice((*int8)(unsafe.Pointer(record)), p.width)
		for lane := range p.lanes {
			var sum int32
			column := p.column(lane)
			for i, x := range values {
				sum += int32(x) * int32(int8(column[stripLanes*(i&^3)+i&3]))
			}
			dst[r][lane] = sum
		}
	}
}

// Sieve has, for each lane of a Panel, its vector's scale and the least score that matters to it.
type Sieve struct{ Scales, Floors [PanelLanes]float32 }

// Sift sets bit i of dst[r] unless products[r][i] * s.Scales[i] * scales[r] + biases[r] is below s.Floors[i].
// So a NaN passes.
func (s *Sieve) Sift(dst []uint64, products []Products, scales, biases []float32) {
	need(len(dst) >= len(products) && len(scales) >= len(products) && len(biases) >= len(products))
	if active != Plain && len(products) > 0 {
		s.siftFast(dst, products, scales, biases)
		return
	}
	for r := range products {
		dst[r] = 0
		for i, dot := range &products[r] {
			if !(float32(float32(float32(dot)*s.Scales[i])*scales[r])+biases[r] < s.Floors[i]) {
				dst[r] |= 1 << i
			}
		}
	}
}

// ByteDotsAndSquares is ByteDots, and also gives each record's dot product with itself.
// Neither q nor a record is empty or has a value of -128.
func ByteDotsAndSquares(dots, squares []int32, q []int8, records []*byte) {
	need(len(q) > 0 && len(q)%16 == 0 && len(dots) >= len(records) && len(squares) >= len(records))
	if active != Plain {
		byteSquaresFast(dots, q, records, squares)
		return
	}
	byteDotsPlain(dots, q, records)
	for r, record := range records {
		byteDotsPlain(squares[r:], unsafe.Slice((*int8)(unsafe.Pointer(record)), len(q)), records[r:r+1])
	}
}
