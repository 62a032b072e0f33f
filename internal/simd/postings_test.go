package simd

import (
	"encoding/binary"
	"math"
	"testing"
)

func (c *trial) packed(n int, width uint) []byte {
	return filled(c, n*int(width)/8+PackedOverrun, func() byte { return byte(c.Uint32()) })
}

func (c *trial) floatBytes(n int) []byte {
	values := c.packed(n, 32)
	for i := range n {
		binary.LittleEndian.PutUint32(values[4*i:], math.Float32bits(c.score()))
	}
	return values
}

func tryPostings(c *trial, n int) {
	rows, scores := &buffer[Integers](c, 1)[0], &buffer[Scores](c, 1)[0]
	packed := c.packed(n, 32)
	lengths := filled(c, 2+c.IntN(500), func() uint16 { return uint16(c.Uint32()) })
	for width := range uint(33) {
		tight := packed[len(packed)-n*int(width)/8-PackedOverrun:]
		UnpackSums(rows, tight, width, n, c.Uint32())
		keepInts(c, rows[:n]...)
		for i := range n {
			rows[i] = c.Uint32N(uint32(len(lengths) - 1))
		}
		(&BM25{c.Float32(), 0.3, c.Float32()}).ScoreBlock(scores, rows, tight, min(width, 24), n, lengths)
		c.keep(scores[:n]...)
	}
	Multiply(scores, c.floatBytes(n), n, c.score())
	c.keep(scores[:n]...)
	keptRows, keptScores := buffer[uint32](c, n+Overrun), buffer[float32](c, n+Overrun)
	for _, least := range []float32{c.score(), -infinity} {
		kept := KeepAtLeast(keptRows, keptScores, rows[n/3:n], scores[n/3:n], least)
		keepInts(c, keptRows[:kept]...)
		c.keep(keptScores[:kept]...)
	}
}

func tryWindow(c *trial, words int) {
	bitmap := filled(c, 8*words, func() byte { return 0 })
	for range PostingBlock {
		bitmap[c.IntN(len(bitmap))] |= 1 << c.IntN(8)
	}
	expanded := &buffer[Integers](c, 1)[0]
	ExpandBits(expanded, bitmap, c.Uint32())
	keepInts(c, expanded[:30]...)

	w := (*Window)(filled(c, WindowRows, func() float32 { return oneOf(c, minusZero, minusZero, c.score()) }))
	values := c.floatBytes(PostingBlock)
	for _, n := range []int{PostingBlock, 20} {
		if fits := w.AddBits(oneOf(c, 0, WindowRows-64*words), bitmap, values, n, c.score()); fits != (n > 20) {
			panic("the bitmap has more than 20 rows, and at most a block")
		}
	}
	rows, scores := buffer[uint32](c, WindowRows+Overrun), buffer[float32](c, WindowRows+Overrun)
	n := w.Drain(rows, scores, 64, oneOf(c, c.score(), -infinity))
	keepInts(c, rows[:n]...)
	c.keep(scores[:n]...)
	c.keep(w[:]...)
}

func TestUnpackSums(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		var sums Integers
		UnpackSums(&sums, padded[byte](2*PackedOverrun, 0b11_000_101, 0b1), 3, 3, 10)
		wantValues(t, "sums", sums[:3], 16, 17, 25)
	})
}
