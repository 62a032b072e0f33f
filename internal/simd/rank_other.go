//go:build !amd64 || purego

package simd

func ranksFast([]uint32, []float32) bool { return false }

func excessFast(_, _, _ []float32, _ float32) bool { return false }
