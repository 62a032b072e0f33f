//go:build !(amd64 || arm64) || purego

package simd

// This build has only the plain set, so the wrappers never call these.

func (*Panel) dotsFast([]Products, []*byte, []int32) { panic(active) }

func (*Sieve) siftFast([]uint64, []Products, []float32, []float32) { panic(active) }

func byteSquaresFast([]int32, []int8, []*byte, []int32) { panic(active) }
