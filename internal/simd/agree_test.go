package simd

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

var agreeSeed = flag.Uint64("seed", 1, "the seed for TestSetsAgree")

// A trial makes one kernel's inputs, the same for each set, and collects its outputs.
type trial struct {
	*rand.Rand
	style   int      // which kind of values to make
	atEnd   bool     // whether buffers touch the guard page after them, or the one before
	regions [][]byte // one for each buffer
	out     []uint32
}

// The styles of values.
const (
	ordinary = iota
	tied     // few distinct values, with both zeros
	wide     // every exponent, so that sums overflow and products vanish
	extreme  // infinities and NaN among floats; the largest magnitudes among integers
	styles
)

// buffer returns n values of junk beside a guard page.
func buffer[T any](c *trial, n int) []T {
	region := c.regions[0]
	c.regions = c.regions[1:]
	size := n * int(unsafe.Sizeof(*new(T)))
	if n == 0 {
		return []T{}
	}
	if c.atEnd {
		region = region[len(region)-size:]
	}
	for i := range size {
		region[i] = 0xa5
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&region[0])), n)
}

func filled[T any](c *trial, n int, value func() T) []T {
	v := buffer[T](c, n)
	for i := range v {
		v[i] = value()
	}
	return v
}

func oneOf[T any](c *trial, values ...T) T { return values[c.IntN(len(values))] }

var (
	infinity  = float32(math.Inf(1))
	minusZero = math.Float32frombits(1 << 31)
)

// score returns a float that is not NaN.
func (c *trial) score() float32 {
	switch {
	case c.style == tied:
		return oneOf(c, 0, minusZero, 1, -1, 0.5)
	case c.style == wide:
		return math.Float32frombits(c.Uint32N(0x7f800000) | c.Uint32()<<31)
	case c.style == extreme && c.IntN(8) == 0:
		return oneOf(c, infinity, -infinity, math.MaxFloat32, -math.MaxFloat32, math.SmallestNonzeroFloat32)
	}
	return float32(c.NormFloat64())
}

func (c *trial) float() float32 {
	if c.style == extreme && c.IntN(200) == 0 {
		return float32(math.NaN())
	}
	return c.score()
}

func (c *trial) floats(n int) []float32 { return filled(c, n, c.float) }

func (c *trial) query(n int) []int8 {
	if c.style == extreme {
		x := oneOf[int8](c, 127, -127)
		return filled(c, n, func() int8 { return x })
	}
	return filled(c, n, func() int8 { return int8(c.IntN(255) - 127) })
}

// records returns up to 40 unaligned records, each of some bytes and then some floats. They
// include the first and the last of their buffer.
func (c *trial) records(bytes, floats int) []*byte {
	const distinct = 6
	size := bytes + 4*floats
	data := buffer[byte](c, distinct*(size+1)-1)
	var starts []*byte
	for r := range distinct {
		record := data[r*(size+1):][:size]
		same := oneOf[byte](c, 0x80, 0x7f, 0xff)
		for i := range bytes {
			if record[i] = byte(c.Uint32()); c.style == extreme {
				record[i] = same
			}
		}
		for i := range floats {
			binary.LittleEndian.PutUint32(record[bytes+4*i:], math.Float32bits(c.float()))
		}
		starts = append(starts, unsafe.SliceData(record))
	}
	n := c.IntN(10)
	if size < 1000 && c.IntN(3) == 0 {
		n = c.IntN(41)
	}
	return filled(c, n, func() *byte { return oneOf(c, starts...) })
}

func (c *trial) keep(values ...float32) {
	for _, x := range values {
		if x != x {
			x = float32(math.NaN())
		}
		c.out = append(c.out, math.Float32bits(x))
	}
}

func keepInts[T int | int8 | byte | int32 | uint32](c *trial, values ...T) {
	for _, x := range values {
		c.out = append(c.out, uint32(x))
	}
}

// multiples returns the first n multiples of step, from zero, and then more.
func multiples(step, n int, more ...int) []int {
	var lengths []int
	for i := range n {
		lengths = append(lengths, i*step)
	}
	return append(lengths, more...)
}

var (
	anyLength = multiples(1, 70, 300, 1023, 4099)
	by16      = multiples(16, 14, 304, 384, 784, 16384)
	by32      = multiples(32, 6, 320, 384, 800, 16384)
	by64      = multiples(64, 8, 832, 16384)
)

var trials = []struct {
	name    string
	lengths []int
	run     func(c *trial, n int)
}{
	{"Peak", anyLength, func(c *trial, n int) { c.keep(Peak(c.floats(n))) }},
	{"Dot", by16, func(c *trial, n int) { c.keep(Dot(c.floats(n), c.floats(n))) }},
	{"Affine", by16, func(c *trial, n int) {
		dst, src, sub := buffer[float32](c, n), c.floats(n), c.floats(n)
		Affine(dst, src, c.score(), sub)
		Affine(src, src, c.score(), sub)
		c.keep(dst...)
		c.keep(src...)
	}},
	{"Permute", by16, func(c *trial, n int) {
		dst, src := buffer[float32](c, n), c.floats(1+c.IntN(n+1))
		Permute(dst, src, filled(c, n, func() int32 { return c.Int32N(int32(len(src))) }), c.floats(n))
		c.keep(dst...)
	}},
	{"Hadamard", []int{0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}, func(c *trial, n int) {
		around := c.floats(n + c.IntN(4))
		Hadamard(around[c.IntN(len(around)-n+1):][:n])
		c.keep(around...)
	}},
	{"Quantise", by16, func(c *trial, n int) {
		v := filled(c, n, func() float32 {
			return [styles]float32{c.Float32()*508 - 254, float32(c.IntN(509) - 254), c.Float32() * 2, -254.9}[c.style]
		})
		dst := buffer[int8](c, n)
		sum, squares := Quantise(dst, v, oneOf[float32](c, 0.5, -0.5, 0.3))
		keepInts(c, dst...)
		keepInts(c, sum, squares)
	}},
	{"Bits", by16, func(c *trial, n int) {
		dst := buffer[byte](c, n/8)
		c.keep(Bits(dst, c.floats(n), c.score()))
		keepInts(c, dst...)
	}},
	{"Span", by32, func(c *trial, n int) { c.keep(Span(c.floats(n))) }},
	{"Tables", by32, func(c *trial, n int) {
		dst, q := buffer[byte](c, n/GroupBits*TableBytes), c.floats(n)
		for _, mul := range []float32{TableMax / spanPlain(q), 40 * c.score(), infinity} {
			Tables(dst, q, mul)
			keepInts(c, dst...)
		}
	}},
	{"Scan", multiples(1, 14, 25, 127, 128, 129, 511, 512, 513, 1024), tryScan},
	{"BitDots", by64, func(c *trial, n int) { tryIntegers(c, BitDots, n, n/8) }},
	{"ByteDots", by16, func(c *trial, n int) { tryIntegers(c, ByteDots, n, n) }},
	{"Int8Dots", by16, func(c *trial, n int) { tryFloats(c, Int8Dots, n, c.records(n, 1)) }},
	{"Int8Squares", by16, func(c *trial, n int) { tryFloats(c, Int8Squares, n, c.records(n, 1)) }},
	{"FloatSquares", by16, func(c *trial, n int) { tryFloats(c, FloatSquares, n, c.records(0, n)) }},
	{"FloatDifferences", by16, func(c *trial, n int) { tryFloats(c, FloatDifferences, n, c.records(0, n)) }},
	{"FloatDots", by16, func(c *trial, n int) {
		records := c.records(0, n)
		squares := buffer[float32](c, len(records))
		tryFloats(c, func(dst, q []float32, records []*byte) { FloatDots(dst, squares, q, records) }, n, records)
		c.keep(squares...)
	}},
	{"Range", anyLength, func(c *trial, n int) {
		scores := filled(c, n, c.score)
		for _, floor := range []float32{c.score(), -0.5, -infinity, infinity} {
			least, greatest, count := Range(scores, floor)
			c.keep(least, greatest)
			keepInts(c, count, CountAbove(scores, floor))
		}
	}},
	{"Ranks", anyLength, func(c *trial, n int) {
		n %= 300
		dst := buffer[uint32](c, n+16)
		Ranks(dst, filled(c, n, c.score))
		keepInts(c, dst[:n]...)
	}},
	{"Excess", anyLength, func(c *trial, n int) {
		dst := buffer[float32](c, n)
		values := filled(c, n, func() float32 { return oneOf(c, c.score(), c.score(), -infinity) })
		Excess(dst, values, c.floats(n), c.score())
		c.keep(dst...)
	}},
	{"Postings", multiples(1, 20, 100, 127, PostingBlock), tryPostings},
	{"Window", []int{1, 2, 7, 32}, tryWindow},
	{"Above", anyLength, func(c *trial, n int) {
		scores := filled(c, n, c.score)
		for _, floor := range []float32{c.score(), -infinity, infinity} {
			dst := buffer[uint32](c, countAbovePlain(scores, floor)+16)
			keepInts(c, dst[:Above(dst, scores, floor)]...)
		}
	}},
}

func tryIntegers(c *trial, kernel func([]int32, []int8, []*byte), n, size int) {
	records := c.records(size, 0)
	dst := buffer[int32](c, len(records))
	kernel(dst, c.query(n), records)
	keepInts(c, dst...)
}

func tryFloats(c *trial, kernel func(dst, q []float32, records []*byte), n int, records []*byte) {
	dst := buffer[float32](c, len(records))
	kernel(dst, c.floats(n), records)
	c.keep(dst...)
}

func tryScan(c *trial, groups int) {
	blocks, top := c.IntN(24), TableMax
	if groups > 25 {
		blocks = 2
	}
	if groups > 512 {
		top = 31
	}
	size := groups*64 + TermBytes
	r := Run{
		Tables: filled(c, groups*TableBytes, func() byte {
			if c.style == extreme {
				return byte(top)
			}
			return byte(c.IntN(top + 1))
		}),
		Blocks: filled(c, blocks*size, func() byte { return byte(c.Uint32()) }),
		Next:   buffer[byte](c, c.IntN(3)*size),
		Step:   c.score(), Offset: c.score(), Alpha: c.score(),
		First: c.Uint32(), Tag: c.Uint32(),
	}
	for b := range blocks {
		terms := r.Blocks[(b+1)*size-TermBytes:]
		for s := range BlockSlots {
			halves := math.Float32bits(c.float())&^0xffff | math.Float32bits(c.float())>>16
			binary.LittleEndian.PutUint32(terms[4*s:], halves)
			binary.LittleEndian.PutUint32(terms[64+4*s:], math.Float32bits(c.float()))
		}
	}
	mask := filled(c, blocks, func() uint16 { return oneOf(c, 0, 0, 0xffff, 1<<c.IntN(16), uint16(c.Uint32())) })
	before := c.IntN(5)
	room := before + blocks*BlockSlots
	p := Pool{
		Scores: buffer[float32](c, room), Sums: buffer[int32](c, room),
		Slots: buffer[uint32](c, room), Tags: buffer[uint32](c, room),
	}
	r.Cutoff = -infinity
	for _, r.Mask = range [][]uint16{nil, mask, nil, mask} {
		p.N = before
		Scan(&r, &p)
		c.keep(p.Scores[:p.N]...)
		keepInts(c, p.Sums[:p.N]...)
		keepInts(c, p.Slots[:p.N]...)
		keepInts(c, p.Tags[:p.N]...)
		onlyScores := Pool{Scores: p.Scores, N: before}
		clear(p.Scores[before:])
		Scan(&r, &onlyScores)
		c.keep(onlyScores.Scores[before:onlyScores.N]...)
		if r.Mask != nil && p.N > before {
			r.Cutoff = p.Scores[before+c.IntN(p.N-before)]
		}
	}
}

func TestSetsAgree(t *testing.T) {
	regions := make([][]byte, 8)
	for i := range regions {
		regions[i] = guarded(t, 1<<19)
	}
	for _, kernel := range trials {
		t.Run(kernel.name, func(t *testing.T) {
			for _, n := range kernel.lengths {
				for round := range 2 * styles {
					outputs := func(s Set) []uint32 {
						defer Use(s)()
						source := rand.NewPCG(*agreeSeed, uint64(n*2*styles+round))
						c := trial{Rand: rand.New(source), style: round / 2, atEnd: round%2 == 0, regions: regions}
						kernel.run(&c, n)
						return c.out
					}
					want := outputs(Plain)
					for _, s := range Available()[1:] {
						if got := outputs(s); !slices.Equal(got, want) {
							t.Fatalf("seed %d, %v, length %d, round %d: %s",
								*agreeSeed, s, n, round, firstDifference(got, want))
						}
					}
				}
			}
		})
	}
}

func firstDifference(got, want []uint32) string {
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Sprintf("output %d is %#x, want %#x", i, got[i], want[i])
		}
	}
	return fmt.Sprintf("%d outputs, want %d", len(got), len(want))
}
