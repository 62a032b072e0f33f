//go:build !(amd64 || arm64) || purego

package simd

// This build has only the plain set, so the wrappers never call these.

func widenHalvesFast([]byte, []*byte, int) { panic(active) }

func widenBytesFast([]byte, []*byte, int) { panic(active) }

func widenLevelsFast([]byte, []*byte, []*byte, *Levels, int, int) { panic(active) }
