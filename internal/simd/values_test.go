package simd

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"
)

// The answers in this file were worked out by hand.

// padded returns values followed by zeros, n in all.
func padded[T any](n int, values ...T) []T {
	return append(values, make([]T, n-len(values))...)
}

func wantValues[T comparable](t *testing.T, name string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s gave %v, want %v", name, got, want)
	}
}

func TestVectorValues(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		v, dst := padded[float32](16, 1, -5, 3, 2), make([]float32, 16)
		wantValues(t, "Peak and Dot", []float32{Peak(v), Dot(v, v)}, 5, 39)

		// 2²⁴ would swallow each 1, had the two not met first.
		uneven := padded[float32](32, 1<<24, 1)
		uneven[17] = 1
		wantValues(t, "the order of a sum", []float32{Dot(uneven, slices.Repeat([]float32{1}, 32))}, 1<<24+2)

		Affine(dst, v, 2, padded[float32](16, 1, 1))
		wantValues(t, "Affine", dst[:4], 1, -11, 6, 4)
		Permute(dst, v, padded[int32](16, 2, 0, 1), padded[float32](16, 1, -1, 2))
		wantValues(t, "Permute", dst[:3], 3, -1, -10)

		ints := make([]int8, 16)
		sum, squares := Quantise(ints, v, 0.5)
		wantValues(t, "Quantise", ints[:4], 0, -2, 2, 1)
		wantValues(t, "Quantise's sums", []int32{sum, squares}, 1, 9)

		bits := []byte{0xff, 0xff}
		wantValues(t, "Bits's sum", []float32{Bits(bits, v, 1)}, 5)
		wantValues(t, "Bits", bits, 0b1100, 0)

		Hadamard(v)
		wantValues(t, "Hadamard", v, slices.Repeat([]float32{1, 7, -9, 5}, 4)...)
	})
}

func TestScanValues(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		// These are the values for the high half of byte 1. Their entries are 24.5 + the bits.
		q := make([]float32, GroupBits)
		copy(q[12:], []float32{1, 2, 4, 8})
		wantValues(t, "Span", []float32{Span(q)}, 15)
		tables := make([]byte, TableBytes)
		Tables(tables, q, 1)
		wantValues(t, "Tables", tables[79:97], 32, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 32)

		// Slot 3 has 5 there, a scale of 2, a correction of 0.5 and a bias of 7. The others score zero.
		block := make([]byte, 64+TermBytes)
		block[16+3] = 0x50
		binary.LittleEndian.PutUint32(block[64+4*3:], 0x4000_3f00)
		binary.LittleEndian.PutUint32(block[128+4*3:], math.Float32bits(7))
		r := Run{
			Tables: tables, Blocks: slices.Repeat(block, 2), Mask: []uint16{0xfff7, 0xffff},
			Step: 0.5, Offset: -100, Alpha: 4, First: 1000, Tag: 9,
		}
		p := Pool{
			Scores: make([]float32, 32), Sums: make([]int32, 32), Slots: make([]uint32, 32), Tags: make([]uint32, 32),
		}
		Scan(&r, &p)
		wantValues(t, "Scan's sums", p.Sums[:p.N], 7*32+29)
		wantValues(t, "Scan's scores", p.Scores[:p.N], (253*0.5-100)*2+4*0.5+7)
		wantValues(t, "Scan's slot and tag", []uint32{p.Slots[0], p.Tags[0]}, 1019, 9)
	})
}

func TestRecordValues(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		ints, out := make([]int32, 1), make([]float32, 2)
		bytes := padded[byte](20, 0b110, 0x80, 3)
		binary.LittleEndian.PutUint32(bytes[16:], math.Float32bits(0.5))
		q8 := padded[int8](64, 1, -127, 20)
		q8[15] = 4
		BitDots(ints, q8, []*byte{&bytes[0]})
		wantValues(t, "BitDots", ints, -127+20+4)
		ByteDots(ints, q8[:16], []*byte{&bytes[0]})
		wantValues(t, "ByteDots", ints, 6+127*128+60)

		q := padded[float32](16, 1, -60, 2)
		Int8Dots(out, q, []*byte{&bytes[0]})
		Int8Squares(out[1:], q, []*byte{&bytes[0]})
		wantValues(t, "Int8Dots and Int8Squares", out, 3+60*64+3, 4+16+0.25)

		floats := make([]byte, 64)
		binary.LittleEndian.PutUint32(floats[8:], math.Float32bits(5))
		FloatDots(out, out[1:], q, []*byte{&floats[0]})
		wantValues(t, "FloatDots", out, 10, 25)
		FloatSquares(out, q, []*byte{&floats[0]})
		wantValues(t, "FloatSquares", out[:1], 1+3600+9)
		FloatDifferences(out, q, []*byte{&floats[0]})
		wantValues(t, "FloatDifferences", out[:1], 1+60+3)
	})
}

func TestChooseValues(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		scores := append(padded[float32](17, 1, 4, -9, 2), 3)
		ranks, excess := make([]uint32, 9+16), make([]float32, 9)
		values := []float32{2, -infinity, 7, 2, 1, -math.MaxFloat32, 5, 3, 4}
		Ranks(ranks, values)
		wantValues(t, "Ranks", ranks[:9], 4, 8, 0, 4, 6, 7, 1, 3, 2)
		Excess(excess, values, []float32{1, 0, 2, 3, infinity, 2, 0.5, 1, 1}, 1)
		wantValues(t, "Excess", excess, 1, -infinity, 12, 3, -math.MaxFloat32, -math.MaxFloat32, 2, 2, 3)

		least, greatest, count := Range(scores, 1)
		wantValues(t, "Range", []float32{least, greatest, float32(count)}, 2, 4, 3)
		least, greatest, count = Range(scores, 4)
		wantValues(t, "an empty Range", []float32{least, greatest, float32(count)}, infinity, -infinity, 0)
		wantValues(t, "CountAbove", []int{CountAbove(scores, 0)}, 4)
		positions := make([]uint32, 3+16)
		wantValues(t, "Above", positions[:Above(positions, scores, 1)], 1, 3, 17)
	})
}
