//go:build !amd64 || purego

package simd

// NEON cannot gather, so plain Go is as fast.
func membersFast([]uint16, [][BlockSlots]uint32, []uint64) bool { return false }
