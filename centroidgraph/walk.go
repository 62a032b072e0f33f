package centroidgraph

import (
	"encoding/binary"
	"slices"

	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/internal/vamana"
)

// Walker is the scratch of one search at a time, over any graph. The zero value is ready, and a
// walker that has served a search as large doesn't allocate.
type Walker struct {
	seen    []uint64    // a bit for each cell
	beam    vamana.Heap // the best cells so far, worst on top
	open    vamana.Heap // the complements of those not yet expanded, so the best is on top
	fresh   []uint32
	records []*byte
	dots    []int32
	twice   []int8 // the query, once for each plane of a code

	sum         int32   // of the query's values
	scale, bias float32 // the query's scale, and the weight of |c|²/2
}

// Nearest appends to dst about the n cells that are best for a query, best first: the nearest, or
// those with the largest dot product. The query is scale times q, which has the graph's dimension
// rounded up to 64 with zeros, and no value of -128.
func (w *Walker) Nearest(g *Graph, q []int8, scale float32, byDot bool, n int, dst []uint32) []uint32 {
	n = min(n, g.cells)
	if n <= 0 {
		return dst
	}
	w.start(g, q, scale, byDot)
	// The beam is wider than n, since codes misjudge the cells near its end.
	width := n + n/2 + 32
	for cell := 0; cell < g.cells; cell += g.stride() {
		w.meet(g, uint32(cell))
	}
	for len(w.fresh) > 0 || len(w.open) > 0 {
		w.admit(g, width)
		// Expanding a few cells at once lets their nodes load together.
		for range 4 {
			if len(w.open) == 0 {
				break
			}
			best := ^w.open.Pop()
			if len(w.beam) == width && best < w.beam[0] {
				w.open = w.open[:0]
				break
			}
			for links := g.links(vamana.NodeOf(best)); len(links) > 0; links = links[4:] {
				if to := binary.LittleEndian.Uint32(links); to < uint32(g.cells) {
					w.meet(g, to)
				}
			}
		}
	}
	return w.rerank(g, q, n, dst)
}

func (w *Walker) start(g *Graph, q []int8, scale float32, byDot bool) {
	words := (g.cells + 63) / 64
	w.seen = slices.Grow(w.seen[:0], words)[:words]
	clear(w.seen)
	w.beam, w.open, w.fresh, w.records = w.beam[:0], w.open[:0], w.fresh[:0], w.records[:0]
	q = q[:8*g.plane]
	w.twice = append(append(w.twice[:0], q...), q...)
	w.sum, w.scale, w.bias = 0, scale, 1
	for _, x := range q {
		w.sum += int32(x)
	}
	if byDot {
		w.bias = 0
	}
}

// meet queues a cell for scoring, unless it has been met.
func (w *Walker) meet(g *Graph, cell uint32) {
	if bit := uint64(1) << (cell % 64); w.seen[cell/64]&bit == 0 {
		w.seen[cell/64] |= bit
		w.fresh, w.records = append(w.fresh, cell), append(w.records, &g.nodes[int(cell)*g.size])
	}
}

// admit scores the queued cells by their codes, and lets the good ones into the beam.
func (w *Walker) admit(g *Graph, width int) {
	w.dots = slices.Grow(w.dots[:0], len(w.fresh))[:len(w.fresh)]
	simd.BitDots(w.dots, w.twice, w.records)
	for i, cell := range w.fresh {
		scale, half := g.terms(cell)
		if key := w.key(cell, w.dots[i]-w.sum, scale, half); w.beam.Offer(key, width) {
			w.open.Push(^key)
		}
	}
	w.fresh, w.records = w.fresh[:0], w.records[:0]
}

// rerank orders the beam by the centroids' records, and appends its first n cells to dst.
func (w *Walker) rerank(g *Graph, q []int8, n int, dst []uint32) []uint32 {
	for _, key := range w.beam {
		w.records = append(w.records, &g.record(vamana.NodeOf(key))[0])
	}
	w.dots = slices.Grow(w.dots[:0], len(w.beam))[:len(w.beam)]
	simd.ByteDots(w.dots, q[:g.dim], w.records)
	for i, key := range w.beam {
		cell := vamana.NodeOf(key)
		_, half := g.terms(cell)
		w.beam[i] = ^w.key(cell, w.dots[i], floatAt(g.record(cell)[g.dim:]), half)
	}
	slices.Sort(w.beam)
	for _, key := range w.beam[:min(n, len(w.beam))] {
		dst = append(dst, vamana.NodeOf(^key))
	}
	return dst
}

// key packs a cell with its score.
func (w *Walker) key(cell uint32, dot int32, scale, half float32) uint64 {
	return vamana.Key(cell, float32(float32(float32(dot)*scale)*w.scale)-float32(w.bias*half))
}
