package simd

import (
	"encoding/binary"
	"math"
	"unsafe"
)

// The kernels in this file score scattered records against one query, into dst[i] for
// records[i], and fetch the records ahead. The caller vouches for each record's size.
// Records need no alignment.

// fetch tells the assembly how to prefetch records.
type fetch struct {
	size  int // of a record
	ahead int // how many records to keep on their way
	burst int // one less than the number to ask for at once, which is a power of two
}

// fetching plans the prefetches so that the page walks for many records overlap. Small records
// are asked for in bursts. A burst of larger ones would hold up the scoring, so their first lines
// go now and the rest follow record by record.
func fetching(records []*byte, size int) fetch {
	f := fetch{size: size, ahead: 2 + 4096/(size+64)}
	if size <= 256 {
		f.burst = 31
	} else {
		prefetch(records)
	}
	return f
}

// BitDots sums the q[i] whose bit is set in each record of len(q)/8 bytes, with bits placed as
// Bits does. The length of q is a multiple of 64.
func BitDots(dst []int32, q []int8, records []*byte) {
	need(len(q)%64 == 0 && len(dst) >= len(records))
	switch active {
	case AVX512:
		bitDotsAVX512(dst, q, records, fetching(records, len(q)/8))
	case AVX2:
		bitDotsAVX2(dst, q, records, fetching(records, len(q)/8))
	case NEON:
		bitDotsNEON(dst, q, records, fetching(records, len(q)/8))
	default:
		bitDotsPlain(dst, q, records)
	}
}

func bitDotsPlain(dst []int32, q []int8, records []*byte) {
	for r, p := range records {
		bits := unsafe.Slice(p, len(q)/8)
		var sum int32
		for i, x := range q {
			sum += int32(x) * int32(bits[i/8]>>(i%8)&1)
		}
		dst[r] = sum
	}
}

// ByteDots gives the dot product of q with each record of len(q) int8 values. The length is a
// multiple of 16, and q has no value of -128.
func ByteDots(dst []int32, q []int8, records []*byte) {
	need(len(q)%16 == 0 && len(dst) >= len(records))
	switch active {
	case AVX512:
		byteDotsAVX512(dst, q, records, fetching(records, len(q)))
	case AVX2:
		byteDotsAVX2(dst, q, records, fetching(records, len(q)))
	case NEON:
		byteDotsNEON(dst, q, records, fetching(records, len(q)))
	default:
		byteDotsPlain(dst, q, records)
	}
}

func byteDotsPlain(dst []int32, q []int8, records []*byte) {
	for r, p := range records {
		var sum int32
		for i, x := range unsafe.Slice(p, len(q)) {
			sum += int32(q[i]) * int32(int8(x))
		}
		dst[r] = sum
	}
}

func floatAt(record []byte, at int) float32 {
	return math.Float32frombits(binary.LittleEndian.Uint32(record[at:]))
}

// Int8Dots gives q·x, where a record holds x as len(q) int8 values and then a float32 scale.
// The length is a multiple of 16, here and below.
func Int8Dots(dst, q []float32, records []*byte) {
	need(len(q)%16 == 0 && len(dst) >= len(records))
	switch active {
	case AVX512:
		int8DotsAVX512(dst, q, records, fetching(records, len(q)+4))
	case AVX2:
		int8DotsAVX2(dst, q, records, fetching(records, len(q)+4))
	case NEON:
		int8DotsNEON(dst, q, records, fetching(records, len(q)+4))
	default:
		int8DotsPlain(dst, q, records)
	}
}

func int8DotsPlain(dst, q []float32, records []*byte) {
	for r, p := range records {
		record := unsafe.Slice(p, len(q)+4)
		var sums [lanes]float32
		for i, x := range q {
			sums[i%lanes] += float32(x * float32(int8(record[i])))
		}
		dst[r] = fold(&sums) * floatAt(record, len(q))
	}
}

// Int8Squares gives |q-x|² for the records of Int8Dots.
func Int8Squares(dst, q []float32, records []*byte) {
	need(len(q)%16 == 0 && len(dst) >= len(records))
	switch active {
	case AVX512:
		int8SquaresAVX512(dst, q, records, fetching(records, len(q)+4))
	case AVX2:
		int8SquaresAVX2(dst, q, records, fetching(records, len(q)+4))
	case NEON:
		int8SquaresNEON(dst, q, records, fetching(records, len(q)+4))
	default:
		int8SquaresPlain(dst, q, records)
	}
}

func int8SquaresPlain(dst, q []float32, records []*byte) {
	for r, p := range records {
		record := unsafe.Slice(p, len(q)+4)
		scale := floatAt(record, len(q))
		var sums [lanes]float32
		for i, x := range q {
			d := x - float32(float32(int8(record[i]))*scale)
			sums[i%lanes] += float32(d * d)
		}
		dst[r] = fold(&sums)
	}
}

// FloatDots gives q·x and x·x, where a record holds x as len(q) float32 values.
func FloatDots(dots, squares, q []float32, records []*byte) {
	need(len(q)%16 == 0 && len(dots) >= len(records) && len(squares) >= len(records))
	switch active {
	case AVX512:
		floatDotsAVX512(dots, q, records, fetching(records, 4*len(q)), squares)
	case AVX2:
		floatDotsAVX2(dots, q, records, fetching(records, 4*len(q)), squares)
	case NEON:
		floatDotsNEON(dots, q, records, fetching(records, 4*len(q)), squares)
	default:
		floatDotsPlain(dots, squares, q, records)
	}
}

func floatDotsPlain(dots, squares, q []float32, records []*byte) {
	for r, p := range records {
		record := unsafe.Slice(p, 4*len(q))
		var dot, square [lanes]float32
		for i, x := range q {
			y := floatAt(record, 4*i)
			dot[i%lanes] += float32(x * y)
			square[i%lanes] += float32(y * y)
		}
		dots[r], squares[r] = fold(&dot), fold(&square)
	}
}

// FloatSquares gives |q-x|² for the records of FloatDots.
func FloatSquares(dst, q []float32, records []*byte) {
	need(len(q)%16 == 0 && len(dst) >= len(records))
	switch active {
	case AVX512:
		floatSquaresAVX512(dst, q, records, fetching(records, 4*len(q)))
	case AVX2:
		floatSquaresAVX2(dst, q, records, fetching(records, 4*len(q)))
	case NEON:
		floatSquaresNEON(dst, q, records, fetching(records, 4*len(q)))
	default:
		floatSquaresPlain(dst, q, records)
	}
}

func floatSquaresPlain(dst, q []float32, records []*byte) {
	for r, p := range records {
		record := unsafe.Slice(p, 4*len(q))
		var sums [lanes]float32
		for i, x := range q {
			d := x - floatAt(record, 4*i)
			sums[i%lanes] += float32(d * d)
		}
		dst[r] = fold(&sums)
	}
}

// FloatDifferences gives the sum of |q[i]-x[i]| for the records of FloatDots.
func FloatDifferences(dst, q []float32, records []*byte) {
	need(len(q)%16 == 0 && len(dst) >= len(records))
	switch active {
	case AVX512:
		floatDifferencesAVX512(dst, q, records, fetching(records, 4*len(q)))
	case AVX2:
		floatDifferencesAVX2(dst, q, records, fetching(records, 4*len(q)))
	case NEON:
		floatDifferencesNEON(dst, q, records, fetching(records, 4*len(q)))
	default:
		floatDifferencesPlain(dst, q, records)
	}
}

func floatDifferencesPlain(dst, q []float32, records []*byte) {
	for r, p := range records {
		record := unsafe.Slice(p, 4*len(q))
		var sums [lanes]float32
		for i, x := range q {
			sums[i%lanes] += math.Float32frombits(math.Float32bits(x-floatAt(record, 4*i)) &^ (1 << 31))
		}
		dst[r] = fold(&sums)
	}
}

// Prefetch asks for the cache line at each address, and reads none.
func Prefetch(addresses []*byte) {
	if active != Plain {
		prefetch(addresses)
	}
}
