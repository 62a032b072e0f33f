//go:build purego || !arm64

package simd

// This build has no NEON kernels, so the wrappers never call these.

func peakNEON(v []float32) float32                                                   { panic(active) }
func dotNEON(a, b []float32) float32                                                 { panic(active) }
func affineNEON(dst, src []float32, mul float32, sub []float32)                      { panic(active) }
func permuteNEON(dst, src []float32, from []int32, mul []float32)                    { panic(active) }
func hadamardNEON(v []float32)                                                       { panic(active) }
func quantiseNEON(dst []int8, v []float32, mul float32) (sum, squares int32)         { panic(active) }
func bitsNEON(dst []byte, v []float32, cut float32) float32                          { panic(active) }
func spanNEON(q []float32) float32                                                   { panic(active) }
func tablesNEON(dst []byte, q []float32, mul float32)                                { panic(active) }
func scanNEON(r *Run, p *Pool, blocks, ahead int)                                    { panic(active) }
func bitDotsNEON(dst []int32, q []int8, records []*byte, f fetch)                    { panic(active) }
func byteDotsNEON(dst []int32, q []int8, records []*byte, f fetch)                   { panic(active) }
func int8DotsNEON(dst, q []float32, records []*byte, f fetch)                        { panic(active) }
func int8SquaresNEON(dst, q []float32, records []*byte, f fetch)                     { panic(active) }
func floatDotsNEON(dst, q []float32, records []*byte, f fetch, squares []float32)    { panic(active) }
func floatSquaresNEON(dst, q []float32, records []*byte, f fetch)                    { panic(active) }
func floatDifferencesNEON(dst, q []float32, records []*byte, f fetch)                { panic(active) }
func rangeNEON(scores []float32, floor float32) (least, greatest float32, count int) { panic(active) }
func countAboveNEON(scores []float32, floor float32) int                             { panic(active) }
func aboveNEON(dst []uint32, scores []float32, floor float32) int                    { panic(active) }
