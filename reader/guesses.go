package reader

import "github.com/segivf/segivf/internal/simd"

// guesses ranks a table's cells roughly, and hands them out best first. A search takes few of them, so the best
// are moved to a short list, where choosing costs a tenth as much.
type guesses struct {
	all []float32 // by cell; lowest once listed

	listed []float32 // lowest once taken
	cells  []uint32  // of those
	left   int       // listed and not taken
	floor  float32   // no guess that is not listed lies above it
}

const (
	// The list grows to so many times the cells that are asked for, and by no fewer than leastListed.
	listAhead   = 4
	leastListed = 160
	// Its floor is judged from one cell in so many.
	listSample = 4
)

// reset empties the list, and returns room for a scan of so many cells.
func (g *guesses) reset(cells int) []float32 {
	room := resize(g.all, cells+simd.BlockSlots)
	*g = guesses{all: room[:cells], listed: g.listed[:0], cells: g.cells[:0], floor: highest}
	return room
}

// list moves the guesses above a floor to the list.
func (g *guesses) list(floor float32) {
	from := len(g.cells)
	g.cells = resize(g.cells, from+simd.CountAbove(g.all, floor)+simd.BlockSlots)
	g.cells = g.cells[:from+simd.Above(g.cells[from:], g.all, floor)]
	g.listed = resize(g.listed, len(g.cells))
	listed, all := g.listed[from:], g.all
	for i, cell := range g.cells[from:] {
		listed[i], all[cell] = all[cell], lowest
	}
	g.left, g.floor = g.left+len(listed), floor
}

// take returns about the n best cells that are left, in place of picks.
func (g *guesses) take(picks []uint32, n int) []uint32 {
	for g.left < n && g.floor > lowest {
		wanted := max(listAhead*n, leastListed) / listSample
		floor, _ := lift(g.all[:len(g.all)/listSample], lowest, wanted, wanted/2)
		g.list(floor)
	}
	picks = pick(picks, g.listed, lowest, n, n/3)
	for i, at := range picks {
		picks[i], g.listed[at] = g.cells[at], lowest
	}
	g.left -= len(picks)
	return picks
}

// above counts the cells that are left, with a guess above a level.
func (g *guesses) above(level float32) int {
	count := simd.CountAbove(g.listed, level)
	if level < g.floor {
		count += simd.CountAbove(g.all, level)
	}
	return count
}

// claim takes those of some cells that are not listed, and returns them.
func (g *guesses) claim(cells []uint32) []uint32 {
	claimed := cells[:0]
	for _, cell := range cells {
		if g.all[cell] > lowest {
			claimed, g.all[cell] = append(claimed, cell), lowest
		}
	}
	return claimed
}
