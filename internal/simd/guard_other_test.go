//go:build !unix

package simd

import "testing"

// guarded has no guard pages here, so only the answers are compared.
func guarded(_ testing.TB, size int) []byte { return make([]byte, size) }
