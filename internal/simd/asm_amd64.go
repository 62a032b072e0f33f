//go:build !purego

package simd

//go:noescape
func peakAVX512(v []float32) float32

//go:noescape
func dotAVX512(a, b []float32) float32

//go:noescape
func affineAVX512(dst, src []float32, mul float32, sub []float32)

//go:noescape
func hadamardAVX512(v []float32)

//go:noescape
func quantiseAVX512(dst []int8, v []float32, mul float32) (sum, squares int32)

//go:noescape
func bitsAVX512(dst []byte, v []float32, cut float32) float32

//go:noescape
func spanAVX512(q []float32) float32

//go:noescape
func tablesAVX512(dst []byte, q []float32, mul float32)

//go:noescape
func scanAVX512(r *Run, p *Pool, blocks, ahead int)

//go:noescape
func bitDotsAVX512(dst []int32, q []int8, records []*byte, f fetch)

//go:noescape
func byteDotsAVX512(dst []int32, q []int8, records []*byte, f fetch)

//go:noescape
func int8DotsAVX512(dst, q []float32, records []*byte, f fetch)

//go:noescape
func int8SquaresAVX512(dst, q []float32, records []*byte, f fetch)

//go:noescape
func floatDotsAVX512(dst, q []float32, records []*byte, f fetch, squares []float32)

//go:noescape
func floatSquaresAVX512(dst, q []float32, records []*byte, f fetch)

//go:noescape
func floatDifferencesAVX512(dst, q []float32, records []*byte, f fetch)

//go:noescape
func rangeAVX512(scores []float32, floor float32) (least, greatest float32, count int)

//go:noescape
func countAboveAVX512(scores []float32, floor float32) int

//go:noescape
func aboveAVX512(dst []uint32, scores []float32, floor float32) int

//go:noescape
func peakAVX2(v []float32) float32

//go:noescape
func dotAVX2(a, b []float32) float32

//go:noescape
func affineAVX2(dst, src []float32, mul float32, sub []float32)

//go:noescape
func permuteAVX2(dst, src []float32, from []int32, mul []float32)

//go:noescape
func hadamardAVX2(v []float32)

//go:noescape
func quantiseAVX2(dst []int8, v []float32, mul float32) (sum, squares int32)

//go:noescape
func bitsAVX2(dst []byte, v []float32, cut float32) float32

//go:noescape
func spanAVX2(q []float32) float32

//go:noescape
func tablesAVX2(dst []byte, q []float32, mul float32)

//go:noescape
func scanAVX2(r *Run, p *Pool, blocks, ahead int)

//go:noescape
func bitDotsAVX2(dst []int32, q []int8, records []*byte, f fetch)

//go:noescape
func byteDotsAVX2(dst []int32, q []int8, records []*byte, f fetch)

//go:noescape
func int8DotsAVX2(dst, q []float32, records []*byte, f fetch)

//go:noescape
func int8SquaresAVX2(dst, q []float32, records []*byte, f fetch)

//go:noescape
func floatDotsAVX2(dst, q []float32, records []*byte, f fetch, squares []float32)

//go:noescape
func floatSquaresAVX2(dst, q []float32, records []*byte, f fetch)

//go:noescape
func floatDifferencesAVX2(dst, q []float32, records []*byte, f fetch)

//go:noescape
func rangeAVX2(scores []float32, floor float32) (least, greatest float32, count int)

//go:noescape
func countAboveAVX2(scores []float32, floor float32) int

//go:noescape
func aboveAVX2(dst []uint32, scores []float32, floor float32) int

//go:noescape
func prefetch(addresses []*byte)
