package vamana

import "math"

// Key packs a node with its score, so that a better node, or else a lower one, has the larger key.
func Key(node uint32, score float32) uint64 {
	bits := math.Float32bits(score)
	bits ^= uint32(int32(bits)>>31) | 1<<31
	return uint64(bits)<<32 | uint64(^node)
}

// NodeOf returns the node of a key.
func NodeOf(key uint64) uint32 { return ^uint32(key) }

// ScoreOf returns the score of a key.
func ScoreOf(key uint64) float32 {
	bits := uint32(key >> 32)
	return math.Float32frombits(bits ^ (uint32(int32(^bits)>>31) | 1<<31))
}

// Heap is a binary heap with its least key on top. A heap of the keys' complements has the best node on top.
type Heap []uint64

// Push adds a key.
func (h *Heap) Push(key uint64) {
	*h = append(*h, key)
	keys, at := *h, len(*h)-1
	for ; at > 0 && key < keys[(at-1)/2]; at = (at - 1) / 2 {
		keys[at] = keys[(at-1)/2]
	}
	keys[at] = key
}

// Pop removes the top, and returns it.
func (h *Heap) Pop() uint64 {
	top, last := (*h)[0], (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	if len(*h) > 0 {
		h.replace(last)
	}
	return top
}

// Offer keeps the largest keys, up to so many, and reports whether this one is among them.
func (h *Heap) Offer(key uint64, most int) bool {
	switch {
	case len(*h) < most:
		h.Push(key)
	case key > (*h)[0]:
		h.replace(key)
	default:
		return false
	}
	return true
}

// replace drops the top for key.
func (h Heap) replace(key uint64) {
	at := 0
	for child := 1; child < len(h); child = 2*at + 1 {
		if child+1 < len(h) {
			var right int
			if h[child+1] < h[child] {
				right = 1
			}
			child += right
		}
		if key <= h[child] {
			break
		}
		h[at], at = h[child], child
	}
	h[at] = key
}
