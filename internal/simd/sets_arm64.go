//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func assemblySets() []Set {
	if cpu.ARM64.HasASIMDDP {
		return []Set{NEON}
	}
	return nil
}
