package postings

import (
	"bytes"
	"math"
	"slices"
)

// Hit is a row with its score.
type Hit struct {
	Part, Row int
	Score     float32
}

var lowest = float32(math.Inf(-1))

// best keeps the k best hits.
type best struct {
	k     int
	parts []Part
	hits  []Hit   // once there are k, a heap with the worst on top
	bar   float32 // no row below this can be among them
}

// compare puts the better hit first: by score, and then by id.
func (h *best) compare(x, y Hit) int {
	switch {
	case x.Score > y.Score:
		return -1
	case x.Score < y.Score:
		return 1
	case x.Part == y.Part:
		return x.Row - y.Row
	case h.parts[x.Part].ID == nil || h.parts[y.Part].ID == nil:
		return x.Part - y.Part
	}
	return bytes.Compare(h.parts[x.Part].ID(x.Row), h.parts[y.Part].ID(y.Row))
}

func (h *best) offer(hit Hit) {
	switch {
	case !(hit.Score >= h.bar):
		return
	case len(h.hits) < h.k:
		h.hits = append(h.hits, hit)
		if len(h.hits) < h.k {
			return
		}
		for i := h.k/2 - 1; i >= 0; i-- {
			h.sink(i, h.hits[i])
		}
	case h.compare(hit, h.hits[0]) < 0:
		h.sink(0, hit)
	}
	h.bar = max(h.bar, h.hits[0].Score)
}

// sink puts a hit at a place in the heap, or below it.
func (h *best) sink(at int, hit Hit) {
	for child := 2*at + 1; child < len(h.hits); at, child = child, 2*child+1 {
		if child+1 < len(h.hits) && h.compare(h.hits[child+1], h.hits[child]) > 0 {
			child++
		}
		if h.compare(h.hits[child], hit) <= 0 {
			break
		}
		h.hits[at] = h.hits[child]
	}
	h.hits[at] = hit
}

func (h *best) sorted() []Hit {
	slices.SortFunc(h.hits, h.compare)
	return h.hits
}
