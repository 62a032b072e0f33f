package simd

import "math"

// The kernels in this file pick the best of a list of scores, of any length and with no NaN.

// Range returns the least and the greatest score that is above floor, and how many are.
// With none, it returns +Inf and -Inf. A zero comes back as +0.
func Range(scores []float32, floor float32) (least, greatest float32, count int) {
	switch setFor(len(scores)) {
	case AVX512:
		least, greatest, count = rangeAVX512(scores, floor)
	case AVX2:
		least, greatest, count = rangeAVX2(scores, floor)
	case NEON:
		least, greatest, count = rangeNEON(scores, floor)
	default:
		least, greatest, count = rangePlain(scores, floor)
	}
	// The sets disagree on which of two zeros is the less; adding zero drops the sign.
	return least + 0, greatest + 0, count
}

func rangePlain(scores []float32, floor float32) (least, greatest float32, count int) {
	least, greatest = float32(math.Inf(1)), float32(math.Inf(-1))
	for _, s := range scores {
		if s > floor {
			least, greatest = min(least, s), max(greatest, s)
			count++
		}
	}
	return least, greatest, count
}

// CountAbove counts the scores that are greater than floor.
func CountAbove(scores []float32, floor float32) int {
	switch setFor(len(scores)) {
	case AVX512:
		return countAboveAVX512(scores, floor)
	case AVX2:
		return countAboveAVX2(scores, floor)
	case NEON:
		return countAboveNEON(scores, floor)
	default:
		return countAbovePlain(scores, floor)
	}
}

func countAbovePlain(scores []float32, floor float32) int {
	count := 0
	for _, s := range scores {
		if s > floor {
			count++
		}
	}
	return count
}

// Above writes the positions of the scores that are greater than floor, in order, and returns
// their number. dst has room for that number and 16 more, which may be overwritten.
func Above(dst []uint32, scores []float32, floor float32) int {
	var n int
	switch setFor(len(scores)) {
	case AVX512:
		n = aboveAVX512(dst, scores, floor)
	case AVX2:
		n = aboveAVX2(dst, scores, floor)
	case NEON:
		n = aboveNEON(dst, scores, floor)
	default:
		n = abovePlain(dst, scores, floor)
	}
	// The assembly stops as soon as it lacks this room.
	need(n+16 <= len(dst) || len(scores) == 0)
	return n
}

func abovePlain(dst []uint32, scores []float32, floor float32) int {
	n := 0
	for i, s := range scores {
		if s > floor {
			dst[n] = uint32(i)
			n++
		}
	}
	return n
}
