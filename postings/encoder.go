package postings

import (
	"encoding/binary"
	"io"
	"math"
	"math/bits"

	"github.com/segivf/segivf/internal/simd"
)

// maxBitmapWords bounds a block's rows as a bitmap, in which a row is found without decoding. More words make
// common terms faster to probe, and larger.
const maxBitmapWords = 32

// flushBytes is how much the encoder gathers for one write.
const flushBytes = 64 << 10

// encoder writes an index in one pass, from terms in order and each term's postings in order.
type encoder struct {
	out     io.Writer
	err     error
	buffer  []byte
	flushed int

	kind    Kind
	lengths []uint16
	totals
	offset float32 // totals.lengthOffset

	// The block.
	n            int
	rows, values [blockSize]uint32
	steps        []uint32 // of its positions, which the caller appends before it adds their posting

	// The term.
	start, count int
	skips        []skip

	// The group.
	groups     []group
	groupStart int
	groupKey   uint64
	terms      int
	entries    []byte
	previous   []byte
}

func (e *encoder) size() int { return e.flushed + len(e.buffer) }

func (e *encoder) flush() {
	e.write(e.buffer)
	e.buffer = e.buffer[:0]
}

func (e *encoder) write(p []byte) {
	if e.err == nil && len(p) > 0 {
		_, e.err = e.out.Write(p)
	}
	e.flushed += len(p)
}

func (e *encoder) align() { e.buffer = append(e.buffer, make([]byte, -e.size()&7)...) }

// add takes a posting of the current term. The value is a count less 1, or the bits of a weight.
func (e *encoder) add(row, value uint32) {
	e.rows[e.n], e.values[e.n] = row, value
	e.n++
	if e.n == blockSize {
		e.endBlock()
	}
}

// strength is what a posting's score rises with, whatever the query.
func strength(kind Kind, value uint32, length uint16, lengthOffset float32) float32 {
	if kind == Sparse {
		return abs(math.Float32frombits(value))
	}
	return float32(value+1) / (float32(length) + lengthOffset)
}

func (e *encoder) endBlock() {
	rows, values := e.rows[:e.n], e.values[:e.n]
	s := skip{last: rows[e.n-1], offset: uint64(e.size() - e.start)}
	for i, row := range rows {
		if strength := strength(e.kind, values[i], e.lengths[row], e.offset); strength > s.peak {
			s.peak = strength
		}
	}
	first := uint32(0)
	if len(e.skips) > 0 {
		first = e.skips[len(e.skips)-1].last + 1
	}
	valueWidth, positionWidth := uint(32), uint(0)
	if e.kind == Text {
		valueWidth, positionWidth = widthOf(values), max(widthOf(e.steps), 1)
	}
	// A list of one block stores no last row, which a bitmap needs. It isn't yet known whether the first is alone.
	if words := bitmapWords(first, s.last); words <= maxBitmapWords && e.n == blockSize && len(e.skips) > 0 {
		var bitmap [maxBitmapWords]uint64
		for _, row := range rows {
			bitmap[row/64-first/64] |= 1 << (row % 64)
		}
		e.buffer = append(e.buffer, bitmapWidth, byte(valueWidth), byte(positionWidth))
		for _, word := range bitmap[:words] {
			e.buffer = binary.LittleEndian.AppendUint64(e.buffer, word)
		}
	} else {
		for i, row := range rows {
			rows[i], first = row-first, row+1
		}
		gapWidth := widthOf(rows)
		e.buffer = append(e.buffer, byte(gapWidth), byte(valueWidth), byte(positionWidth))
		e.buffer = appendPacked(e.buffer, rows, gapWidth)
	}
	e.buffer = appendPacked(e.buffer, values, valueWidth)
	e.buffer = appendPacked(e.buffer, e.steps, positionWidth)
	e.skips, e.count = append(e.skips, s), e.count+e.n
	e.n, e.steps = 0, e.steps[:0]
	if len(e.buffer) >= flushBytes {
		e.flush()
	}
}

func widthOf(values []uint32) uint {
	all := uint32(0)
	for _, value := range values {
		all |= value
	}
	return uint(bits.Len32(all))
}

func appendPacked(dst []byte, values []uint32, width uint) []byte {
	pending, held := uint64(0), uint(0)
	for _, value := range values {
		pending |= uint64(value) << (held & 63)
		held += width
		if held >= 32 {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(pending))
			pending, held = pending>>32, held-32
		}
	}
	for range (held + 7) / 8 {
		dst = append(dst, byte(pending))
		pending >>= 8
	}
	return dst
}

// endTerm names the postings that were added since the last term. With none, the term is left out.
func (e *encoder) endTerm(term []byte) {
	if e.n > 0 {
		e.endBlock()
	}
	if e.count == 0 {
		return
	}
	if len(e.skips) > 1 {
		e.align()
		e.buffer = append(e.buffer, bytesOf(e.skips)...)
	}
	peak := float32(0)
	for _, s := range e.skips {
		peak = max(peak, s.peak)
	}
	if e.terms == 0 {
		e.groupKey = keyOf(term)
	}
	shared := 0
	for shared < min(len(term), len(e.previous)) && term[shared] == e.previous[shared] {
		shared++
	}
	e.entries = append(append(e.entries, byte(shared), byte(len(term)-shared)), term[shared:]...)
	e.entries = binary.AppendUvarint(e.entries, uint64(e.count))
	e.entries = binary.AppendUvarint(e.entries, uint64(e.size()-e.start))
	e.entries = binary.LittleEndian.AppendUint16(e.entries, uint16((math.Float32bits(peak)+0xFFFF)>>16)) // rounded up
	e.previous = append(e.previous[:0], term...)
	e.terms++
	if e.terms == groupSize {
		e.endGroup()
	}
	e.start, e.count, e.skips = e.size(), 0, e.skips[:0]
}

func (e *encoder) endGroup() {
	e.groups = append(e.groups, group{e.groupKey, uint64(e.size())})
	e.buffer = binary.AppendUvarint(e.buffer, uint64(e.size()-e.groupStart))
	e.buffer = append(append(e.buffer, byte(e.terms)), e.entries...)
	e.groupStart, e.terms, e.entries, e.previous = e.size(), 0, e.entries[:0], e.previous[:0]
}

func (e *encoder) finish() error {
	if e.terms > 0 {
		e.endGroup()
	}
	e.align()
	e.buffer = append(e.buffer, make([]byte, simd.PackedOverrun)...)
	e.flush()
	e.write(bytesOf(e.groups))
	e.write(bytesOf(e.lengths))
	e.write(bytesOf([]uint64{uint64(len(e.groups)), uint64(e.documents), uint64(e.length), uint64(e.kind)}))
	return e.err
}
