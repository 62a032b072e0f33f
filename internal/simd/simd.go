// Package simd holds the engine's batch kernels, in AVX-512, AVX2, NEON and plain Go.
//
// Every set gives bit-identical answers: no kernel fuses an inexact product with an add, and
// float sums follow the order of the plain Go version. Only the payload of a NaN may differ.
// Kernels write into the caller's slices and never allocate. A slice of the wrong length is the
// caller's bug, and panics under every set.
//
// The fastest set that the processor can run is chosen at start-up, unless the environment
// variable SEGIVF_KERNELS names one. The purego build tag leaves only plain Go.
package simd

import (
	"fmt"
	"os"
	"slices"
)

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

const setVariable = "SEGIVF_KERNELS"

var active, errSet = selectSet(os.Getenv(setVariable), Available())

// selectSet returns the set with the given name. Without one, it returns the last.
func selectSet(name string, available []Set) (Set, error) {
	for _, s := range available {
		if s.String() == name {
			return s, nil
		}
	}
	fastest := available[len(available)-1]
	if name != "" {
		return fastest, fmt.Errorf("%s=%q: this build and processor support only %v", setVariable, name, available)
	}
	return fastest, nil
}

// Active returns the set in use.
func Active() Set { return active }

// Err reports a value of SEGIVF_KERNELS that is unknown or cannot run here.
// The kernels still work, with the fastest set.
func Err() error { return errSet }

// Available returns the sets that can run here, from Plain to the fastest.
func Available() []Set { return append([]Set{Plain}, assemblySets()...) }

// Use switches to an available set until restore is called. It is for tests and benchmarks:
// no kernel may be running during either switch.
func Use(s Set) (restore func()) {
	if !slices.Contains(Available(), s) {
		panic("simd: the " + s.String() + " set cannot run here")
	}
	before := active
	active = s
	return func() { active = before }
}

// need keeps a caller's mistake from sending assembly out of bounds.
func need(lengthsFit bool) {
	if !lengthsFit {
		panic("simd: a slice has the wrong length")
	}
}

// setFor returns the set for a list of any length. AVX2 and NEON end a list by reading its last
// 8 or 16 values again, so they need that many.
func setFor(length int) Set {
	if active == AVX2 && length < 8 || active == NEON && length < 16 {
		return Plain
	}
	return active
}
