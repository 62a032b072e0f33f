//go:build purego || !amd64

package simd

// This build has no AVX kernels, so the wrappers never call these.

func peakAVX512(v []float32) float32                                                   { panic(active) }
func dotAVX512(a, b []float32) float32                                                 { panic(active) }
func affineAVX512(dst, src []float32, mul float32, sub []float32)                      { panic(active) }
func hadamardAVX512(v []float32)                                                       { panic(active) }
func quantiseAVX512(dst []int8, v []float32, mul float32) (sum, squares int32)         { panic(active) }
func bitsAVX512(dst []byte, v []float32, cut float32) float32                          { panic(active) }
func spanAVX512(q []float32) float32                                                   { panic(active) }
func tablesAVX512(dst []byte, q []float32, mul float32)                                { panic(active) }
func scanAVX512(r *Run, p *Pool, blocks, ahead int)                                    { panic(active) }
func bitDotsAVX512(dst []int32, q []int8, records []*byte, f fetch)                    { panic(active) }
func byteDotsAVX512(dst []int32, q []int8, records []*byte, f fetch)                   { panic(active) }
func int8DotsAVX512(dst, q []float32, records []*byte, f fetch)                        { panic(active) }
func int8SquaresAVX512(dst, q []float32, records []*byte, f fetch)                     { panic(active) }
func floatDotsAVX512(dst, q []float32, records []*byte, f fetch, squares []float32)    { panic(active) }
func floatSquaresAVX512(dst, q []float32, records []*byte, f fetch)                    { panic(active) }
func floatDifferencesAVX512(dst, q []float32, records []*byte, f fetch)                { panic(active) }
func rangeAVX512(scores []float32, floor float32) (least, greatest float32, count int) { panic(active) }
func countAboveAVX512(scores []float32, floor float32) int                             { panic(active) }
func aboveAVX512(dst []uint32, scores []float32, floor float32) int                    { panic(active) }
func peakAVX2(v []float32) float32                                                     { panic(active) }
func dotAVX2(a, b []float32) float32                                                   { panic(active) }
func affineAVX2(dst, src []float32, mul float32, sub []float32)                        { panic(active) }
func permuteAVX2(dst, src []float32, from []int32, mul []float32)                      { panic(active) }
func hadamardAVX2(v []float32)                                                         { panic(active) }
func quantiseAVX2(dst []int8, v []float32, mul float32) (sum, squares int32)           { panic(active) }
func bitsAVX2(dst []byte, v []float32, cut float32) float32                            { panic(active) }
func spanAVX2(q []float32) float32                                                     { panic(active) }
func tablesAVX2(dst []byte, q []float32, mul float32)                                  { panic(active) }
func scanAVX2(r *Run, p *Pool, blocks, ahead int)                                      { panic(active) }
func bitDotsAVX2(dst []int32, q []int8, records []*byte, f fetch)                      { panic(active) }
func byteDotsAVX2(dst []int32, q []int8, records []*byte, f fetch)                     { panic(active) }
func int8DotsAVX2(dst, q []float32, records []*byte, f fetch)                          { panic(active) }
func int8SquaresAVX2(dst, q []float32, records []*byte, f fetch)                       { panic(active) }
func floatDotsAVX2(dst, q []float32, records []*byte, f fetch, squares []float32)      { panic(active) }
func floatSquaresAVX2(dst, q []float32, records []*byte, f fetch)                      { panic(active) }
func floatDifferencesAVX2(dst, q []float32, records []*byte, f fetch)                  { panic(active) }
func rangeAVX2(scores []float32, floor float32) (least, greatest float32, count int)   { panic(active) }
func countAboveAVX2(scores []float32, floor float32) int                               { panic(active) }
func aboveAVX2(dst []uint32, scores []float32, floor float32) int                      { panic(active) }
