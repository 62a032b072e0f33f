//go:build !amd64 || purego

package simd

const (
	hasPostingKernels = false
	noPostingKernels  = "simd: postings have only plain Go kernels here"
)

func addBitsAVX512(*float32, []byte, *byte, int, float32) int { panic(noPostingKernels) }

func drainAVX2(*Window, *uint32, *float32, uint32, float32) int { panic(noPostingKernels) }

func drainAVX512(*Window, *uint32, *float32, uint32, float32) int { panic(noPostingKernels) }

func expandBitsAVX2(*Integers, []byte, uint32) { panic(noPostingKernels) }

func expandBitsAVX512(*Integers, []byte, uint32) { panic(noPostingKernels) }

func keepAtLeastAVX2(*uint32, *float32, *uint32, []float32, float32) int { panic(noPostingKernels) }

func keepAtLeastAVX512(*uint32, *float32, *uint32, []float32, float32) int { panic(noPostingKernels) }

func multiplyAVX2(*Scores, *byte, int, float32) { panic(noPostingKernels) }

func scoreBlockAVX2(*BM25, *Scores, *Integers, *byte, uint, int, []uint16) { panic(noPostingKernels) }

func scoreBlockAVX512(*BM25, *Scores, *Integers, *byte, uint, int, []uint16) { panic(noPostingKernels) }

func unpackSumsAVX2(*Integers, *byte, uint, int, uint32) { panic(noPostingKernels) }

func unpackSumsAVX512(*Integers, *byte, uint, int, uint32) { panic(noPostingKernels) }
