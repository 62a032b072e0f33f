//go:build purego || !(amd64 || arm64)

package simd

func assemblySets() []Set { return nil }

func prefetch([]*byte) {}
