//go:build !purego

package simd

//go:noescape
func peakNEON(v []float32) float32

//go:noescape
func dotNEON(a, b []float32) float32

//go:noescape
func affineNEON(dst, src []float32, mul float32, sub []float32)

//go:noescape
func permuteNEON(dst, src []float32, from []int32, mul []float32)

//go:noescape
func hadamardNEON(v []float32)

//go:noescape
func quantiseNEON(dst []int8, v []float32, mul float32) (sum, squares int32)

//go:noescape
func bitsNEON(dst []byte, v []float32, cut float32) float32

//go:noescape
func spanNEON(q []float32) float32

//go:noescape
func tablesNEON(dst []byte, q []float32, mul float32)

//go:noescape
func scanNEON(r *Run, p *Pool, blocks, ahead int)

//go:noescape
func bitDotsNEON(dst []int32, q []int8, records []*byte, f fetch)

//go:noescape
func byteDotsNEON(dst []int32, q []int8, records []*byte, f fetch)

//go:noescape
func int8DotsNEON(dst, q []float32, records []*byte, f fetch)

//go:noescape
func int8SquaresNEON(dst, q []float32, records []*byte, f fetch)

//go:noescape
func floatDotsNEON(dst, q []float32, records []*byte, f fetch, squares []float32)

//go:noescape
func floatSquaresNEON(dst, q []float32, records []*byte, f fetch)

//go:noescape
func floatDifferencesNEON(dst, q []float32, records []*byte, f fetch)

//go:noescape
func rangeNEON(scores []float32, floor float32) (least, greatest float32, count int)

//go:noescape
func countAboveNEON(scores []float32, floor float32) int

//go:noescape
func aboveNEON(dst []uint32, scores []float32, floor float32) int

//go:noescape
func prefetch(addresses []*byte)
