package simd

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// PostingBlock is the most values that the kernels for postings take at once.
const PostingBlock = 128

// Overrun is how many values a kernel for postings may write past those that it was asked for.
const Overrun = 16

// PackedOverrun is how many bytes must follow packed values, since the kernels read whole registers.
const PackedOverrun = 128

// Integers holds a block's rows or counts.
type Integers [PostingBlock + Overrun]uint32

// Scores holds a block's scores.
type Scores [PostingBlock + Overrun]float32

// Untouched is the bits of a sum to which nothing has been added: minus zero, which adding any score changes.
const Untouched = 1 << 31

// Packed returns value i of those that are packed, lowest bit first, in width bits each.
func Packed(packed []byte, width, i uint) uint32 {
	bit := i * width
	return uint32(binary.LittleEndian.Uint64(packed[bit/8:]) >> (bit % 8) & (1<<(width&63) - 1))
}

// postingSet returns the set for these kernels. They have no NEON form.
func postingSet() Set {
	if !hasPostingKernels {
		return Plain
	}
	return active
}

func needPacked(packed []byte, width uint, n int) {
	need(width <= 32 && uint(n) <= PostingBlock && len(packed) >= n*int(width)/8+PackedOverrun)
}

// UnpackSums sets dst[i] to base plus the sum of the first i+1 packed values, each with 1 added.
func UnpackSums(dst *Integers, packed []byte, width uint, n int, base uint32) {
	needPacked(packed, width, n)
	switch postingSet() {
	case AVX512:
		unpackSumsAVX512(dst, &packed[0], width, n, base)
		return
	case AVX2:
		unpackSumsAVX2(dst, &packed[0], width, n, base)
		return
	}
	for i := range dst[:n] {
		base += Packed(packed, width, uint(i)) + 1
		dst[i] = base
	}
}

// ExpandBits writes base plus the place of each set bit. The bitmap has whole 64-bit words, with at most
// PostingBlock bits set.
func ExpandBits(dst *Integers, bitmap []byte, base uint32) {
	need(len(bitmap) > 0 && len(bitmap)%8 == 0)
	switch postingSet() {
	case AVX512:
		expandBitsAVX512(dst, bitmap, base)
		return
	case AVX2:
		expandBitsAVX2(dst, bitmap, base)
		return
	}
	n := 0
	for ; len(bitmap) >= 8; bitmap, base = bitmap[8:], base+64 {
		for word := binary.LittleEndian.Uint64(bitmap); word != 0; word &= word - 1 {
			dst[n] = base + uint32(bits.TrailingZeros64(word))
			n++
		}
	}
}

// BM25 holds the factors of a term's score.
type BM25 struct{ Weight, Base, PerWord float32 }

// Score is that of a row with a length, which has the term count times.
func (f *BM25) Score(count uint32, length uint16) float32 {
	tf := float32(int32(count))
	return f.Weight * tf / (tf + (f.Base + float32(f.PerWord*float32(length))))
}

// ScoreBlock scores n rows, whose counts less 1 are packed. Lengths has a spare value after that of the last row.
func (f *BM25) ScoreBlock(dst *Scores, rows *Integers, packed []byte, width uint, n int, lengths []uint16) {
	needPacked(packed, width, n)
	need(len(lengths) > 1)
	switch postingSet() {
	case AVX512:
		scoreBlockAVX512(f, dst, rows, &packed[0], width, n, lengths)
		return
	case AVX2:
		scoreBlockAVX2(f, dst, rows, &packed[0], width, n, lengths)
		return
	}
	for i, row := range rows[:n] {
		dst[i] = f.Score(Packed(packed, width, uint(i))+1, lengths[row])
	}
}

// Product is a sparse vector's share of a score. It is never minus zero.
func Product(weight float32, valueBits uint32) float32 {
	return float32(weight*math.Float32frombits(valueBits)) + 0
}

// Multiply sets dst to the Product of weight and each of n float32 values.
func Multiply(dst *Scores, values []byte, n int, weight float32) {
	needPacked(values, 32, n)
	if postingSet() != Plain {
		multiplyAVX2(dst, &values[0], n, weight)
		return
	}
	for i := range dst[:n] {
		dst[i] = Product(weight, binary.LittleEndian.Uint32(values[4*i:]))
	}
}

// KeepAtLeast copies the rows and scores whose score is at least least, and returns their number.
// All four slices have room for Overrun more than that.
func KeepAtLeast(keptRows []uint32, keptScores []float32, rows []uint32, scores []float32, least float32) int {
	need(len(scores) == len(rows) && min(len(keptRows), len(keptScores), cap(rows), cap(scores)) >= len(rows)+Overrun)
	switch postingSet() {
	case AVX512:
		return keepAtLeastAVX512(&keptRows[0], &keptScores[0], &rows[:1][0], scores, least)
	case AVX2:
		return keepAtLeastAVX2(&keptRows[0], &keptScores[0], &rows[:1][0], scores, least)
	}
	n := 0
	for i, score := range scores {
		keptRows[n], keptScores[n] = rows[i], score
		if score >= least {
			n++
		}
	}
	return n
}

// WindowRows is the number of sums in a Window, which trades the first-level cache against the cost of starting one.
const WindowRows = 8192

// Window has a sum for each of a run of rows.
type Window [WindowRows]float32

// Add adds each score to the sum of its row, counted from base. The rows are distinct, and within the window.
func (w *Window) Add(rows []uint32, scores []float32, base uint32) {
	need(len(scores) == len(rows))
	for i, row := range rows {
		w[(row-base)%WindowRows] += scores[i]
	}
}

// AddBits adds the Product of weight and the next float32 value to the sum of each row in a bitmap, whose whole
// 64-bit words lie within the window from a sum on. It reports false, with some added, if there are over n rows.
func (w *Window) AddBits(at int, bitmap, values []byte, n int, weight float32) bool {
	needPacked(values, 32, n)
	need(len(bitmap) > 0 && len(bitmap)%8 == 0 && at >= 0 && at+8*len(bitmap) <= WindowRows)
	if postingSet() == AVX512 {
		return addBitsAVX512(&w[at], bitmap, &values[0], n, weight) >= 0
	}
	for ; len(bitmap) >= 8; bitmap, at = bitmap[8:], at+64 {
		word := binary.LittleEndian.Uint64(bitmap)
		n -= bits.OnesCount64(word)
		if n < 0 {
			return false
		}
		for ; word != 0; word, values = word&(word-1), values[4:] {
			w[uint(at+bits.TrailingZeros64(word))%WindowRows] += Product(weight, binary.LittleEndian.Uint32(values))
		}
	}
	return true
}

// Drain writes the rows and sums that are at least least and not Untouched, and returns their number. It leaves
// every sum Untouched.
func (w *Window) Drain(rows []uint32, scores []float32, base uint32, least float32) int {
	need(min(len(rows), len(scores)) >= WindowRows+Overrun)
	switch postingSet() {
	case AVX512:
		return drainAVX512(w, &rows[0], &scores[0], base, least)
	case AVX2:
		return drainAVX2(w, &rows[0], &scores[0], base, least)
	}
	n := 0
	for i, sum := range w {
		if sum >= least && math.Float32bits(sum) != Untouched {
			rows[n], scores[n] = base+uint32(i), sum
			n++
		}
		w[i] = math.Float32frombits(Untouched)
	}
	return n
}
