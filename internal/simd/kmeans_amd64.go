//go:build !purego

package simd

//go:noescape
func kmeansAddAVX2(sum []float32, record *byte, scale float32)

//go:noescape
func kmeansTransposeAVX2(t *Tile, flip uint32)

//go:noescape
func kmeansRankAVX2(t *Tile, table *centroid, cells []uint32)

//go:noescape
func kmeansRankAVX512(t *Tile, table *centroid, cells []uint32)

func addRecordFast(sum []float32, record []byte, scale float32) bool {
	if active == Plain {
		return false
	}
	kmeansAddAVX2(sum, &record[0], scale)
	return true
}

func (t *Tile) transposeFast() {
	switch active {
	case AVX512:
		kmeansTransposeAVX2(t, 0x80808080) // VPDPBUSD takes one side unsigned
	case AVX2:
		kmeansTransposeAVX2(t, 0)
	}
}

func (t *Tile) rankFast(c *Centroids, cells []uint32) bool {
	switch active {
	case AVX512:
		kmeansRankAVX512(t, &c.cells[0], cells)
	case AVX2:
		kmeansRankAVX2(t, &c.cells[0], cells)
	default:
		return false
	}
	return true
}
