//go:build !purego

package simd

//go:noescape
func kmeansAddNEON(sum []float32, record *byte, scale float32)

//go:noescape
func kmeansTransposeNEON(t *Tile)

//go:noescape
func kmeansRankNEON(t *Tile, table *centroid, cells []uint32)

func addRecordFast(sum []float32, record []byte, scale float32) bool {
	if active == NEON {
		kmeansAddNEON(sum, &record[0], scale)
	}
	return active == NEON
}

func (t *Tile) transposeFast() {
	if active == NEON {
		kmeansTransposeNEON(t)
	}
}

func (t *Tile) rankFast(c *Centroids, cells []uint32) bool {
	if active == NEON {
		kmeansRankNEON(t, &c.cells[0], cells)
	}
	return active == NEON
}
