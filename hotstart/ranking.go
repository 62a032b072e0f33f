package hotstart

import (
	"math"

	"github.com/segivf/segivf/internal/simd"
)

// ranking holds the best few cells of each of some rows, best first.
type ranking struct {
	keep   int
	cells  []uint32  // keep for each row, padded with simd.NoCell
	scores []float32 // beside cells, or nil
}

func newRanking(rows, keep int) ranking {
	return ranking{keep: keep, cells: make([]uint32, rows*keep)}
}

func (r *ranking) reset(rows, keep int) {
	r.keep, r.cells, r.scores = keep, resize(r.cells, rows*keep), resize(r.scores, rows*keep)
}

// padded returns all the places of a row.
func (r *ranking) padded(row int) []uint32 { return r.cells[row*r.keep:][:r.keep] }

func (r *ranking) of(row int) []uint32 {
	cells := r.padded(row)
	for len(cells) > 0 && cells[len(cells)-1] == simd.NoCell {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// take copies a lane of the tile to a row.
func (r *ranking) take(row int, tile *simd.Tile, lane int) {
	cells, scores := r.padded(row), r.scores[row*r.keep:][:r.keep]
	for i := range cells {
		cells[i], scores[i] = tile.Cells[i][lane], tile.Scores[i][lane]
	}
}

// give copies a row to a lane of the tile.
func (r *ranking) give(row int, tile *simd.Tile, lane int) {
	cells, scores := r.padded(row), r.scores[row*r.keep:][:r.keep]
	for i := range cells {
		tile.Cells[i][lane], tile.Scores[i][lane] = cells[i], scores[i]
	}
}

// scan ranks all centroids for each record.
func (r *ranking) scan(tile *simd.Tile, centroids *simd.Centroids, records [][]byte, keep int) {
	r.reset(len(records), keep)
	for from := 0; from < len(records); from += simd.TileRows {
		rows := records[from:min(from+simd.TileRows, len(records))]
		tile.Load(rows, keep)
		tile.Rank(centroids, centroids.All())
		for lane := range rows {
			r.take(from+lane, tile, lane)
		}
	}
}

// choose ranks the given cells for one record, as a row.
func (r *ranking) choose(row int, centroids *simd.Centroids, record []byte, candidates []uint32) {
	var all [simd.MaxKeep]float32
	centroids.Scores(all[:], record, candidates)
	cells, scores := r.padded(row), r.scores[row*r.keep:][:r.keep]
	for i := range cells {
		cells[i], scores[i] = simd.NoCell, -math.MaxFloat32
	}
	for n, cell := range candidates {
		score, i := all[n], min(n, r.keep-1)
		if score > scores[i] {
			for ; i > 0 && score > scores[i-1]; i-- {
				cells[i], scores[i] = cells[i-1], scores[i-1]
			}
			cells[i], scores[i] = cell, score
		}
	}
}
