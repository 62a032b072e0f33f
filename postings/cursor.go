package postings

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/segivf/segivf/internal/simd"
)

// noRow is past every row.
const noRow = math.MaxInt32

// noRows fills up a block that is short.
var noRows = slices.Repeat([]uint32{noRow}, blockSize)

// Widths up to these cannot overflow when a block's values are summed.
const (
	safeGapWidth  = 23
	maxCountWidth = 24
)

// cursor reads one term's postings, forwards only. It does as little as it can: a block is first only stepped on,
// then loaded, and then perhaps decoded. At damage the cursor ends, and says so in damaged.
type cursor struct {
	x       *Index
	list    list
	skips   []skip
	only    [1]skip // the skips of a list with one block, which stores none
	damaged bool

	block       int
	first, last uint32 // the rows that the block can have; noRow at the end
	loaded      bool
	decoded     bool // whether rows is filled
	ranked      bool // whether ranks is
	summed      bool // whether ends is
	scored      bool // for the cursor's owner

	n                                   int
	gapWidth, valueWidth, positionWidth uint
	gaps, values, positions             []byte // each runs to the end of the data

	bitmap []byte                // in place of gaps: the words of a bit set that cover the block
	ranks  [maxBitmapWords]uint8 // the postings before each of its words

	rows simd.Integers
	ends simd.Integers // of each posting's positions
}

// open puts the cursor on the first block of a list.
func (c *cursor) open(x *Index, l list) {
	c.x, c.list, c.damaged, c.skips = x, l, false, nil
	blocks := l.blocks()
	switch {
	case blocks == 0:
		c.step(0)
	case blocks == 1:
		c.only[0] = skip{last: uint32(x.rows - 1), peak: l.peak}
		c.skips = c.only[:]
		c.step(0)
		if c.decode() {
			c.last = c.rows[c.n-1]
			c.only[0].last = c.last
		}
	case l.end%8 != 0 || 16*blocks > l.end-l.start:
		c.fail()
	default:
		c.skips = view[skip](x.data[l.end-16*blocks : l.end])
		c.step(0)
	}
}

func (c *cursor) fail() bool {
	c.damaged = true
	c.step(len(c.skips))
	return false
}

func (c *cursor) err() error {
	if c.damaged {
		return c.x.damaged("block")
	}
	return nil
}

// step moves to a block, and reads none of it.
func (c *cursor) step(block int) {
	c.block, c.n = block, 0
	c.loaded, c.decoded, c.ranked, c.summed, c.scored = false, false, false, false, false
	if block >= len(c.skips) {
		c.first, c.last = noRow, noRow
		return
	}
	c.first, c.last = 0, c.skips[block].last
	if block > 0 {
		c.first = c.skips[block-1].last + 1
	}
	if c.first > c.last || c.last >= uint32(c.x.rows) {
		c.fail()
	}
}

func (c *cursor) ended() bool { return c.last == noRow }

// seek steps to the first block that does not end before row.
func (c *cursor) seek(row uint32) {
	if row > c.last {
		c.gallop(row)
	}
}

func (c *cursor) gallop(row uint32) {
	const stride = 8
	block, skips := c.block+1, c.skips
	for block+stride < len(skips) && skips[block+stride].last < row {
		block += stride
	}
	for block < len(skips) && skips[block].last < row {
		block++
	}
	c.step(block)
}

// load finds the parts of the block. It reports false at the end.
func (c *cursor) load() bool { return c.loaded || c.readHeader() }

func (c *cursor) readHeader() bool {
	if c.ended() {
		return false
	}
	offset, size := c.skips[c.block].offset, c.list.end-c.list.start
	if offset > uint64(size) {
		return c.fail()
	}
	data := c.x.data[c.list.start+int(offset):]
	n := min(blockSize, c.list.count-c.block*blockSize)
	c.gapWidth, c.valueWidth, c.positionWidth = uint(data[0]), uint(data[1]), uint(data[2])
	rowBytes := packedSize(n, c.gapWidth)
	if c.gapWidth == bitmapWidth {
		rowBytes = 8 * bitmapWords(c.first, c.last)
	}
	end := headerSize + rowBytes + packedSize(n, c.valueWidth)
	widthsFit := c.valueWidth <= maxCountWidth && c.positionWidth <= 32
	if c.x.kind == Sparse {
		widthsFit = c.valueWidth == 32
	}
	if !widthsFit || end > size-int(offset) {
		return c.fail()
	}
	c.gaps, c.values, c.positions, c.bitmap = data[headerSize:], data[headerSize+rowBytes:], data[end:], nil
	if c.gapWidth == bitmapWidth && n == blockSize && rowBytes <= 8*maxBitmapWords {
		c.bitmap = c.gaps[:rowBytes]
	} else if c.gapWidth > 32 {
		return c.fail()
	}
	c.n, c.loaded = n, true
	return true
}

// rankWords fills ranks, and reports whether the bitmap has just a block of rows, which end with its last.
func (c *cursor) rankWords() bool {
	count, word := 0, uint64(0)
	for i := range len(c.bitmap) / 8 {
		word = binary.LittleEndian.Uint64(c.bitmap[8*i:])
		c.ranks[i] = uint8(count)
		count += bits.OnesCount64(word)
	}
	c.ranked = true
	early := binary.LittleEndian.Uint64(c.bitmap) & (1<<(c.first%64) - 1)
	return count == blockSize && early == 0 && word>>(c.last%64) == 1 || c.fail()
}

func packedSize(n int, width uint) int { return (n*int(width) + 7) / 8 }

func bitmapWords(first, last uint32) int { return int(last/64-first/64) + 1 }

// decode fills rows, which then ascend from first to last. It reports false at the end.
func (c *cursor) decode() bool { return c.decoded || c.load() && c.readRows() }

func (c *cursor) readRows() bool {
	c.decoded = true
	if c.bitmap != nil {
		if !c.ranked && !c.rankWords() {
			return false
		}
		simd.ExpandBits(&c.rows, c.bitmap, c.first&^63)
		return true
	}
	simd.UnpackSums(&c.rows, c.gaps, c.gapWidth, c.n, c.first-1)
	copy(c.rows[c.n:blockSize], noRows)
	if c.gapWidth > safeGapWidth {
		least := c.first
		for _, row := range c.rows[:c.n] {
			if row < least || row > c.last {
				return c.fail()
			}
			least = row + 1
		}
	}
	if last := c.rows[c.n-1]; last > c.last || last < c.last && len(c.skips) > 1 {
		return c.fail()
	}
	return true
}

// rank returns how many of the decoded rows lie before row. It narrows down in three steps, whose comparisons are
// arithmetic: they run side by side, with no branch to guess wrong.
func (c *cursor) rank(row uint32) int {
	r := &c.rows
	before := func(i uint32) uint32 { return (r[i] - row) >> 31 }
	at := 16 * (before(15) + before(31) + before(47) + before(63) + before(79) + before(95) + before(111)) % blockSize
	at = (at + 4*(before(at+3)+before(at+7)+before(at+11))) % blockSize
	return int(at + before(at) + before(at+1) + before(at+2) + before(at+3))
}

// find returns the place of a row in the block that seek found for it, or -1.
func (c *cursor) find(row uint32) int {
	if row < c.first || !c.load() {
		return -1
	}
	if c.bitmap != nil {
		if !c.ranked && !c.rankWords() {
			return -1
		}
		bit := row - c.first&^63
		upTo := binary.LittleEndian.Uint64(c.bitmap[bit/64*8:]) << (63 - bit%64)
		if int64(upTo) >= 0 {
			return -1
		}
		return int(c.ranks[bit/64]) + bits.OnesCount64(upTo) - 1
	}
	if !c.decode() {
		return -1
	}
	if at := c.rank(row); c.rows[at] == row {
		return at
	}
	return -1
}

// value returns the count less 1, or the bits of the weight, at a place in the loaded block.
func (c *cursor) value(at int) uint32 { return simd.Packed(c.values, c.valueWidth, uint(at)) }

// steps returns which of the loaded block's packed positions belong to a place. Each is a step from the one before.
func (c *cursor) steps(at int) (from, to uint) {
	if !c.summed {
		simd.UnpackSums(&c.ends, c.values, c.valueWidth, c.n, 0)
		room := len(c.positions) - (len(c.x.data) - c.list.end)
		// Each position takes a bit at least, so that damage cannot ask for more of them than there are bytes.
		if c.positionWidth == 0 || packedSize(int(c.ends[c.n-1]), c.positionWidth) > room {
			c.fail()
			return 0, 0
		}
		c.summed = true
	}
	if at > 0 {
		from = uint(c.ends[at-1])
	}
	return from, uint(c.ends[at])
}

func (c *cursor) positionStep(i uint) uint32 { return simd.Packed(c.positions, c.positionWidth, i) }
