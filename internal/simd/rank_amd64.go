//go:build !purego

package simd

//go:noescape
func ranksAVX512(dst []uint32, scores []float32)

//go:noescape
func ranksAVX2(dst []uint32, scores []float32)

//go:noescape
func excessAVX2(dst, values, weights []float32, level float32)

func ranksFast(dst []uint32, scores []float32) bool {
	switch setFor(len(scores)) {
	case AVX512:
		ranksAVX512(dst, scores)
	case AVX2:
		ranksAVX2(dst, scores)
	default:
		return false
	}
	return true
}

func excessFast(dst, values, weights []float32, level float32) bool {
	if active == Plain || len(values) < 8 {
		return false
	}
	excessAVX2(dst, values, weights, level)
	return true
}
