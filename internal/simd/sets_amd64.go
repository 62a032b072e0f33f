//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func assemblySets() []Set {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA || !x.HasPOPCNT:
		return nil
	case x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512VNNI:
		return []Set{AVX2, AVX512}
	}
	return []Set{AVX2}
}
