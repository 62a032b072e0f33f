//go:build !purego

package simd

const hasPostingKernels = true

//go:noescape
func addBitsAVX512(sums *float32, bitmap []byte, values *byte, room int, weight float32) int

//go:noescape
func drainAVX2(w *Window, rows *uint32, scores *float32, base uint32, least float32) int

//go:noescape
func drainAVX512(w *Window, rows *uint32, scores *float32, base uint32, least float32) int

//go:noescape
func expandBitsAVX2(dst *Integers, bitmap []byte, base uint32)

//go:noescape
func expandBitsAVX512(dst *Integers, bitmap []byte, base uint32)

//go:noescape
func keepAtLeastAVX2(keptRows *uint32, keptScores *float32, rows *uint32, scores []float32, least float32) int

//go:noescape
func keepAtLeastAVX512(keptRows *uint32, keptScores *float32, rows *uint32, scores []float32, least float32) int

//go:noescape
func multiplyAVX2(dst *Scores, values *byte, n int, weight float32)

//go:noescape
func scoreBlockAVX2(f *BM25, dst *Scores, rows *Integers, packed *byte, width uint, n int, lengths []uint16)

//go:noescape
func scoreBlockAVX512(f *BM25, dst *Scores, rows *Integers, packed *byte, width uint, n int, lengths []uint16)

//go:noescape
func unpackSumsAVX2(dst *Integers, packed *byte, width uint, n int, base uint32)

//go:noescape
func unpackSumsAVX512(dst *Integers, packed *byte, width uint, n int, base uint32)
