//go:build !purego

package simd

//go:noescape
func membersAVX512(dst []uint16, rows *uint32, set []uint64)

// AVX2's gathers are no faster than plain Go.
func membersFast(dst []uint16, rows [][BlockSlots]uint32, set []uint64) bool {
	if active == AVX512 {
		membersAVX512(dst, &rows[0][0], set)
	}
	return active == AVX512
}
