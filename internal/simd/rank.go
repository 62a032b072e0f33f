package simd

import "math"

// Ranks sets dst[i] to the number of scores that are greater than scores[i]. It compares every pair, so it
// suits short lists. dst has room for the scores and 16 more, which may be overwritten.
func Ranks(dst []uint32, scores []float32) {
	need(len(dst) >= len(scores)+16)
	if len(scores) == 0 || ranksFast(dst, scores) {
		return
	}
	for i, score := range scores {
		dst[i] = uint32(CountAbove(scores, score))
	}
}

// Excess sets dst[i] = (values[i] - level) * weights[i], for any length. That is -Inf just where the value is:
// an overflow or a NaN gives the least finite number.
func Excess(dst, values, weights []float32, level float32) {
	need(len(dst) >= len(values) && len(weights) >= len(values))
	if len(values) == 0 || excessFast(dst, values, weights, level) {
		return
	}
	for i, value := range values {
		x := (value - level) * weights[i]
		if value < -math.MaxFloat32 {
			x = value
		} else if !(x > -math.MaxFloat32) {
			x = -math.MaxFloat32
		}
		dst[i] = x
	}
}
