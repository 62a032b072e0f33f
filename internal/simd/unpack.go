package simd

import (
	"encoding/binary"
	"math"
	"unsafe"
)

// The kernels in this file widen scattered records into dst, one after another at a stride, and fetch them ahead.

// WidenHalves turns records of n IEEE half-precision values into float32. n is a positive multiple of 16, and
// the stride is 4n.
func WidenHalves(dst []byte, records []*byte, n int) {
	need(n > 0 && n%16 == 0 && len(dst) >= 4*n*len(records))
	if active != Plain {
		widenHalvesFast(dst, records, n)
		return
	}
	for r, p := range records {
		record, floats := unsafe.Slice(p, 2*n), dst[4*n*r:]
		for i := range n {
			binary.LittleEndian.PutUint32(floats[4*i:], widenHalf(binary.LittleEndian.Uint16(record[2*i:])))
		}
	}
}

func widenHalf(h uint16) uint32 {
	sign, rest := uint32(h>>15)<<31, uint32(h&0x7fff)<<13
	if h&0x7c00 == 0x7c00 { // an infinity or a NaN
		return sign | 0x7f800000 | rest
	}
	return sign | math.Float32bits(math.Float32frombits(rest)*0x1p112)
}

// WidenBytes is WidenHalves for records of n unsigned bytes.
func WidenBytes(dst []byte, records []*byte, n int) {
	need(n > 0 && n%16 == 0 && len(dst) >= 4*n*len(records))
	if active != Plain {
		widenBytesFast(dst, records, n)
		return
	}
	for r, p := range records {
		for i, b := range unsafe.Slice(p, n) {
			binary.LittleEndian.PutUint32(dst[4*(n*r+i):], math.Float32bits(float32(b)))
		}
	}
}

// Levels is the magnitudes that five bits stand for.
type Levels [32]int8

// LevelBytes is the size of the five-bit numbers of a group of GroupBits values.
const LevelBytes = 20

// WidenLevels gives each record so many groups of GroupBits int8 values, at least one.
//
// A record has five-bit positions in levels: first 16 bytes for each group, where byte i holds the low four bits
// of value i in its low half and those of value 16+i in its high half; then a plane of the fifth bits. A value is
// negative unless its bit is set in another plane, whose byte i lies at signs[r] + 16i. The 15 bytes after the last
// of those may be read too.
func WidenLevels(dst []byte, signs, records []*byte, levels *Levels, groups, stride int) {
	need(groups > 0 && stride >= GroupBits*groups && len(dst) >= stride*len(records) && len(signs) >= len(records))
	if active != Plain {
		widenLevelsFast(dst, signs, records, levels, groups, stride)
		return
	}
	for r, p := range records {
		record, plane := unsafe.Slice(p, LevelBytes*groups), unsafe.Slice(signs[r], 64*groups)
		for i := range GroupBits * groups {
			low, fifth := record[i/32*16+i%16]>>(i&16/4)&15, record[16*groups+i/8]>>(i%8)&1
			value := levels[fifth<<4|low]
			if plane[i/8*BlockSlots]>>(i%8)&1 == 0 {
				value = -value
			}
			dst[r*stride+i] = byte(value)
		}
	}
}
