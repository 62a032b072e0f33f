// Package merge chooses which segments to merge, from their sizes alone, and carries over the
// deletes that arrive while a merge copies their live rows.
//
// The package may change between releases.
package merge

import (
	"cmp"
	"slices"
)

const (
	// Width is how many segments of one tier make a merge.
	Width = 6
	// MaxRows is the largest segment that the policy makes. Compaction may go past it.
	MaxRows = 1 << 24
	// Backlog is the number of segments at which merges are behind. At rest there are at most 40.
	Backlog = 48

	tierRatio    = 4  // between the largest and the smallest segment of a tier
	floorRows    = 16 // smaller segments count as this size; more leaves fewer, and copies them more often
	maxWidth     = 32
	deletedShare = 4 // a segment is rewritten once one row in so many is deleted
)

// Candidate is what the policy knows of a segment that is free to merge.
type Candidate struct {
	Live, Deleted int
	Stale         bool // worth a merge of its own, as if it had too many deletes
	Outdated      bool // worth one only in a compaction
}

func bySize(segments []Candidate) []int {
	order := make([]int, len(segments))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(segments[a].Live, segments[b].Live) })
	return order
}

// Choose returns the positions of the segments to merge next, with at most limit live rows between
// them, or nil. It takes the smallest full tier. Failing that, it takes the smallest segment that
// is stale or has too many deletes, with as many smaller segments as cost no more than itself.
func Choose(segments []Candidate, limit int) []int {
	order := bySize(segments)
	for from, first := range order {
		to, rows := from, 0
		for ; to < len(order) && to-from < maxWidth; to++ {
			live := segments[order[to]].Live
			if live > tierRatio*max(segments[first].Live, floorRows) || rows+live > min(limit, MaxRows) {
				break
			}
			rows += live
		}
		// A few segments that nearly fill the largest size are a full tier too.
		if to-from >= Width || to-from > 1 && rows > MaxRows*3/4 {
			return order[from:to]
		}
	}
	for at, i := range order {
		s := segments[i]
		if !s.Stale && s.Deleted*deletedShare < s.Live+s.Deleted || s.Live > limit {
			continue
		}
		from, rows := at, s.Live
		for from > 0 && at-from < maxWidth && rows+segments[order[from-1]].Live <= min(limit, MaxRows, 2*s.Live) {
			from--
			rows += segments[order[from]].Live
		}
		return order[from : at+1]
	}
	return nil
}

// Behind reports whether writes should wait for merges. Segments too large to be merged with each
// other don't count, since a large index has any number of them.
func Behind(segments []Candidate) bool {
	small := 0
	for _, s := range segments {
		if s.Live <= MaxRows/2 {
			small++
		}
	}
	return small >= Backlog
}

// Compact returns the merges that leave at most n segments, no deleted row and no outdated segment.
func Compact(segments []Candidate, n int) [][]int {
	var merges [][]int
	order := bySize(segments)
	if extra := len(order) - n; extra > 0 {
		merges, order = append(merges, order[:extra+1]), order[extra+1:]
	}
	for _, i := range order {
		if segments[i].Deleted > 0 || segments[i].Outdated {
			merges = append(merges, []int{i})
		}
	}
	return merges
}
