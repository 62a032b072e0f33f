//go:build !(amd64 || arm64) || purego

package simd

func addRecordFast([]float32, []byte, float32) bool { return false }

func (*Tile) transposeFast() {}

func (*Tile) rankFast(*Centroids, []uint32) bool { return false }
