package reader

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/segivf/segivf/segment"
)

// Rank sorts hits, best first and with ties by id, and returns up to k of them. Call it under Guard.
func (r Reader) Rank(ctx context.Context, hits []Hit, k int) []Hit {
	slices.SortFunc(hits, func(a, b Hit) int { return r.Compare(ctx, a, b) })
	return hits[:min(k, len(hits))]
}

// Compare orders hits as Rank does. Call it under Guard.
func (r Reader) Compare(ctx context.Context, a, b Hit) int {
	if a.Similarity != b.Similarity {
		return cmp.Compare(b.Similarity, a.Similarity)
	}
	return r.CompareIDs(ctx, a, b)
}

// CompareIDs orders hits by their ids. Call it under Guard.
func (r Reader) CompareIDs(ctx context.Context, a, b Hit) int {
	if a.Member == b.Member {
		return cmp.Compare(a.Row, b.Row)
	}
	x, y := &r.Members[a.Member], &r.Members[b.Member]
	if x.Remote() || y.Remote() {
		r.FetchHits(ctx, []Hit{a, b}, segment.Parts{ID: true})
	}
	return bytes.Compare(x.ID(int(a.Row)), y.ID(int(b.Row)))
}

// Add counts another search. Of several, the one with the lowest recall gives the plan.
func (e *Explanation) Add(other Explanation) {
	if e.Searches == 0 || other.Recall < e.Recall {
		e.Plan, e.Stopped, e.Recall = other.Plan, other.Stopped, other.Recall
		e.Segments, e.ExactSegments, e.Matches = other.Segments, other.ExactSegments, other.Matches
	}
	e.Searches, e.Rounds, e.Cells = e.Searches+other.Searches, e.Rounds+other.Rounds, e.Cells+other.Cells
	e.Rows, e.Refined, e.Records = e.Rows+other.Rows, e.Refined+other.Refined, e.Records+other.Records
	e.Prepare, e.Filter, e.Route = e.Prepare+other.Prepare, e.Filter+other.Filter, e.Route+other.Route
	e.Scan, e.Refine, e.Rerank = e.Scan+other.Scan, e.Refine+other.Refine, e.Rerank+other.Rerank
}
