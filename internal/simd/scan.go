package simd

import (
	"encoding/binary"
	"math"
)

// A block holds BlockSlots slots, transposed. It is a number of 64-byte groups and then two
// lines of terms. Byte 16*j+s of group g holds bits 32*g+8*j to 32*g+8*j+7 of slot s. The first
// line of terms has a uint32 per slot, with a bfloat16 scale in its high half and a bfloat16
// correction in its low half. The second has a float32 bias per slot.
const (
	BlockSlots = 16
	GroupBits  = 32
	TermBytes  = 128

	// TableBytes is the size of the look-up tables for one group: four tables of 16 entries
	// for the low halves of the group's four bytes, and then four for the high halves.
	TableBytes = 128
	// TableMax is the largest entry. Four entries fit a byte, and the entries for one byte of
	// each of 512 groups fit 16 bits. Tables for more groups than that keep to 31.
	TableMax = 63
)

// Span returns the largest sum of the magnitudes of four neighbours in q, which is the range
// of the widest look-up table. The length is a multiple of 32.
func Span(q []float32) float32 {
	need(len(q)%GroupBits == 0)
	switch active {
	case AVX512:
		return spanAVX512(q)
	case AVX2:
		return spanAVX2(q)
	case NEON:
		return spanNEON(q)
	default:
		return spanPlain(q)
	}
}

func spanPlain(q []float32) float32 {
	abs := func(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }
	var span float32
	for ; len(q) > 0; q = q[4:] {
		span = max(span, (abs(q[0])+abs(q[1]))+(abs(q[2])+abs(q[3])))
	}
	return span
}

// Tables writes the look-up tables of q, whose length is a multiple of 32. With mul at most
// TableMax/Span(q), the entry for four bits is about 31.5 + mul * Σ (bit - 1/2) * q[i].
func Tables(dst []byte, q []float32, mul float32) {
	need(len(q)%GroupBits == 0 && len(dst) >= len(q)/GroupBits*TableBytes)
	switch active {
	case AVX512:
		tablesAVX512(dst, q, mul)
	case AVX2:
		tablesAVX2(dst, q, mul)
	case NEON:
		tablesNEON(dst, q, mul)
	default:
		tablesPlain(dst, q, mul)
	}
}

func tablesPlain(dst []byte, q []float32, mul float32) {
	half := mul * 0.5
	for t := range len(q) / 4 {
		table := dst[t/8*TableBytes+t%2*64+t%8/2*16:][:16]
		var v [4]float32
		for i := range v {
			v[i] = float32(q[4*t+i] * half)
		}
		for bits := range table {
			sum := float32(32)
			for i, x := range v {
				if bits>>i&1 == 0 {
					x = -x
				}
				sum += x
			}
			table[bits] = 0
			if sum > 0 {
				table[bits] = byte(min(sum, TableMax))
			}
		}
	}
}

// Run describes the scan of consecutive blocks. A slot's sum is that of its table entries, and
// its score is (sum*Step + Offset)*scale + (Alpha*correction + bias).
type Run struct {
	Tables []byte   // TableBytes for each group of a block
	Blocks []byte   // whole blocks
	Next   []byte   // the blocks to be scanned next, if known: fetched ahead and never read
	Mask   []uint16 // nil, or for each block the slots that may pass; a block with none is not read

	Step, Offset, Alpha float32
	Cutoff              float32 // a slot passes if its score is greater
	First               uint32  // the number of the first slot
	Tag                 uint32  // copied to each slot that passes
}

// Pool collects the slots that pass a scan, in its first N places. Its slices have one length, or else
// it has only Scores.
type Pool struct {
	Scores []float32
	Sums   []int32
	Slots  []uint32
	Tags   []uint32
	N      int
}

// scanAheadBytes is how far a scan's prefetches run ahead of its reads.
const scanAheadBytes = 5120

// Scan appends the slots that pass to p, in order. The pool has room for all the run's slots,
// and the room that stays unused may be overwritten.
func Scan(r *Run, p *Pool) {
	size := len(r.Tables)/TableBytes*64 + TermBytes
	blocks := len(r.Blocks) / size
	room := len(p.Scores)
	if p.Sums != nil {
		room = min(room, len(p.Sums), len(p.Slots), len(p.Tags))
	}
	need(p.N >= 0 && p.N <= room-blocks*BlockSlots && (r.Mask == nil || len(r.Mask) >= blocks))
	ahead := min(scanAheadBytes/size+1, blocks)
	switch active {
	case AVX512:
		scanAVX512(r, p, blocks, ahead)
	case AVX2:
		scanAVX2(r, p, blocks, ahead)
	case NEON:
		scanNEON(r, p, blocks, ahead)
	default:
		scanPlain(r, p)
	}
}

func scanPlain(r *Run, p *Pool) {
	groups := len(r.Tables) / TableBytes
	size := groups*64 + TermBytes
	for b := range len(r.Blocks) / size {
		block := r.Blocks[b*size:][:size]
		for s := range BlockSlots {
			if r.Mask != nil && r.Mask[b]>>s&1 == 0 {
				continue
			}
			var sum int32
			for g := range groups {
				tables := r.Tables[g*TableBytes:][:TableBytes]
				for j := 0; j < 64; j += 16 {
					bits := int(block[g*64+j+s])
					sum += int32(tables[j+bits&15]) + int32(tables[64+j+bits>>4])
				}
			}
			terms := binary.LittleEndian.Uint32(block[groups*64+4*s:])
			scale, correction := math.Float32frombits(terms&^0xffff), math.Float32frombits(terms<<16)
			bias := math.Float32frombits(binary.LittleEndian.Uint32(block[groups*64+64+4*s:]))
			score := float32((float32(float32(sum)*r.Step)+r.Offset)*scale) + (float32(r.Alpha*correction) + bias)
			if score > r.Cutoff {
				p.Scores[p.N] = score
				if p.Sums != nil {
					p.Sums[p.N], p.Slots[p.N], p.Tags[p.N] = sum, r.First+uint32(b*BlockSlots+s), r.Tag
				}
				p.N++
			}
		}
	}
}
