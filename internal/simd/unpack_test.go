package simd

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
)

func TestEveryHalfWidens(t *testing.T) {
	const n = 1 << 15
	halves := guarded(t, 4*n)
	for h := range 2 * n {
		binary.LittleEndian.PutUint16(halves[2*h:], uint16(h))
	}
	onEverySet(t, func(t *testing.T) {
		floats := make([]byte, 8*n)
		WidenHalves(floats, []*byte{&halves[0], &halves[2*n]}, n)
		for h := range 2 * n {
			exponent, fraction := h>>10&31, float64(h&1023)
			want := math.Ldexp(1024+fraction, exponent-25)
			switch exponent {
			case 0:
				want = math.Ldexp(fraction, -24)
			case 31:
				want = math.Inf(1) * (1 - min(fraction, 1)) // a NaN, unless the fraction is 0
			}
			want = math.Copysign(want, float64(1-2*(h>>15)))
			if got := float64(floatAt(floats, 4*h)); got != want && !(math.IsNaN(got) && math.IsNaN(want)) {
				t.Fatalf("%#04x widens to %v, want %v", h, got, want)
			}
		}
	})
}

func TestEveryByteWidens(t *testing.T) {
	const n = 128
	values := guarded(t, 2*n)[:2*n]
	for i := range values {
		values[i] = byte(i)
	}
	onEverySet(t, func(t *testing.T) {
		floats := make([]byte, 8*n)
		WidenBytes(floats, []*byte{&values[0], &values[n]}, n)
		for i := range values {
			if got := floatAt(floats, 4*i); got != float32(i) {
				t.Fatalf("%d widens to %v", i, got)
			}
		}
	})
}

func TestWidenLevels(t *testing.T) {
	var levels Levels
	for i := range levels {
		levels[i] = int8(4*i + 3)
	}
	stored, planes := guarded(t, 1), guarded(t, 1)
	onEverySet(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 1))
		for groups := 1; groups < 8; groups++ {
			const count = 3
			size, stride := LevelBytes*groups, GroupBits*groups+4
			want, got := make([]byte, count*stride), make([]byte, count*stride)
			var records, signs []*byte
			for r := range count {
				record, plane := stored[len(stored)-(r+1)*size:][:size], planes[len(planes)-64*groups-r:]
				clear(record)
				for i := range GroupBits * groups {
					level, positive := byte(random.IntN(32)), byte(random.IntN(2))
					record[i/32*16+i%16] |= level & 15 << (i / 16 % 2 * 4)
					record[16*groups+i/8] |= level >> 4 << (i % 8)
					plane[i/8*16] = plane[i/8*16]&^(1<<(i%8)) | positive<<(i%8)
					want[r*stride+i] = byte(levels[level]) * (2*positive - 1)
				}
				records, signs = append(records, &record[0]), append(signs, &plane[0])
			}
			if WidenLevels(got, signs, records, &levels, groups, stride); !bytes.Equal(got, want) {
				t.Errorf("%d groups give %v, want %v", groups, got, want)
			}
		}
	})
}
