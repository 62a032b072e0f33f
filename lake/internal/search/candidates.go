package search

import (
	"cmp"
	"slices"
)

// Candidate is a row that may be among a query's hits.
type Candidate struct {
	// File is a file's number in the plan.
	File     uint32 `json:"f"`
	Position uint32 `json:"p"`
	// Similarity is the score, negated under L2.
	Similarity float32 `json:"m"`
	// Rough marks a similarity that comes from a rounded record.
	Rough bool `json:"r,omitempty"`
}

// best sorts candidates, and keeps the first n.
func best(candidates []Candidate, n int) []Candidate {
	slices.SortFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(b.Similarity, a.Similarity),
			cmp.Compare(a.File, b.File), cmp.Compare(a.Position, b.Position))
	})
	return candidates[:min(n, len(candidates))]
}

// distinct keeps one candidate for each row. A part that scans its layer, for want of its region, finds the rows
// of the other parts too.
func distinct(candidates []Candidate) []Candidate {
	seen := make(map[[2]uint32]bool, len(candidates))
	return slices.DeleteFunc(candidates, func(c Candidate) bool {
		row := [2]uint32{c.File, c.Position}
		again := seen[row]
		seen[row] = true
		return again
	})
}

// shortlisted keeps the n best rough candidates, and every exact one, which a
// rough similarity that errs upwards must not displace.
func shortlisted(candidates []Candidate, n int) []Candidate {
	return slices.DeleteFunc(best(candidates, len(candidates)), func(c Candidate) bool {
		if c.Rough {
			n--
		}
		return c.Rough && n < 0
	})
}

// top collects the n best of many candidates, in memory that follows what it is given, not n.
type top struct {
	n    int
	kept []Candidate
	// floor is a similarity that n candidates are known to reach.
	floor float32
}

func (t *top) add(candidates ...Candidate) {
	t.kept = append(t.kept, candidates...)
	if len(t.kept)/2 >= t.n {
		t.trim()
	}
}

func (t *top) trim() {
	t.kept = best(t.kept, t.n)
	if len(t.kept) == t.n {
		t.floor = t.kept[t.n-1].Similarity
	}
}
