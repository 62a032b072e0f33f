// Package simd holds the engine's batch kernels, in AVX-512, AVX2, NEON and plain Go.
//
// Every set gives bit-identical answers: no kernel fuses a multiply with an add, and
// float sums follow the order of the plain Go version. Kernels write into the caller's
// slices and never allocate.
package simd

// Set names one implementation of the kernels.
type Set uint8

// The kernel sets.
const (
	Plain Set = iota
	AVX2
	AVX512
	NEON
)

func (s Set) String() string { return [...]string{"go", "avx2", "avx512", "neon"}[s] }

var active = Plain

// Active returns the set in use.
func Active() Set { return active }
