package query

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// byExamples ranks rows by a function of their similarities to several vectors, which no one search can serve.
//
// It searches for a few vectors near which the best rows should lie, its probes, and scores all that they bring.
// It goes deeper until the hits can be trusted, or until scoring every row costs little more.
type byExamples struct {
	Examples
	Limits
	space   Space
	scorers []Scorer // one for each of Vectors
}

const (
	// Probes first bring so many rows for each hit, and at least leastProbed. That costs more than a search for the
	// hits alone, and mostly saves a second round.
	probedPerHit, leastProbed = 4, 64
	// Hits are trusted if they lie in the first of so many parts of some probe's rows, since the rest then brought
	// nothing. Each round is that many times as deep.
	deepening = 4
	// Bringing a row by a probe costs about as much as scoring so many rows in their order.
	probedCost = 16
	// scoredAtOnce rows stay in the cache while each example is compared with them.
	scoredAtOnce = 512
)

// scoredRow keeps the precision of a score, most of which Pairs spends on a whole number.
type scoredRow struct {
	reader.Hit
	score float64
}

// Top implements Node.
func (b *byExamples) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	within = Both(b.Filter, within)
	if err := cmp.Or(checkK(k), b.Limits.check(ctx, r, within)); err != nil {
		return nil, err
	}
	rows, err := r.Count(ctx, within)
	if err != nil || rows == 0 {
		return nil, err
	}
	k = min(k, rows)
	var probes []Vector
	if !b.space.Exact && b.space.Recall < 1 {
		// One that is worked out from valid vectors may still be too long, or have too many indices.
		probes = slices.DeleteFunc(b.probes(), func(v Vector) bool { return b.space.check(v) != nil })
	}
	for depth := max(probedPerHit*k, leastProbed); len(probes) > 0; depth *= deepening {
		if depth*len(probes)*probedCost > rows {
			break
		}
		lists, err := b.probe(ctx, r, probes, depth, within)
		if err != nil {
			return nil, err
		}
		top, err := b.bestOf(ctx, r, nil, union(lists), k)
		if err != nil || len(top) == k && b.trusts(top, lists, depth) {
			return b.hits(top), err
		}
	}
	top, err := b.scoreAll(ctx, r, k, within)
	return b.hits(top), err
}

func (b *byExamples) probe(
	ctx context.Context, r reader.Reader, probes []Vector, depth int, within filter.Filter,
) ([][]reader.Hit, error) {
	parts := make([]Part, len(probes))
	for i, v := range probes {
		node, err := b.space.retriever(v, Limits{})
		if err != nil {
			return nil, err
		}
		parts[i].Of = node
	}
	return candidates(ctx, r, parts, depth, within)
}

// trusts reports whether the rows that the probes did not bring are unlikely to beat the last of some hits.
func (b *byExamples) trusts(top []scoredRow, lists [][]reader.Hit, depth int) bool {
	last, sparse := top[len(top)-1].score, b.space.column.Kind == segment.SparseKind
	switch {
	case b.Strategy == BestScore:
		// The probes are the positive examples, so the ends of their lists bound every other row's score. A sparse
		// vector's list lacks the rows with which it shares no index.
		beats := func(list []reader.Hit) bool {
			return len(list) == depth && sigmoid(b.space.similarity(list[depth-1])) > last
		}
		return last > 0 && (!sparse || last > sigmoid(0)) && !slices.ContainsFunc(lists, beats)
	case b.Strategy == SumScores && sparse:
		return last > 0 // the probe ranks exactly, but for the rows that share no index with it
	case b.Strategy == Pairs && !b.hasTarget():
		return last == 0 // which is the best score there is
	case b.Strategy == Pairs && last < float64(b.Positive):
		return false // a row on the right side of every pair would win, however far from the probes it lay
	case slices.ContainsFunc(lists, func(list []reader.Hit) bool { return len(list) < depth }):
		return false
	case b.hasTarget() && !sparse && last >= float64(b.Positive)+sigmoid(b.space.similarity(lists[0][depth-1])):
		return true // no row that the target did not bring is near enough to it
	}
	shallow := map[uint64]bool{}
	for _, list := range lists {
		for _, h := range list[:depth/deepening] {
			shallow[rowKey(h)] = true
		}
	}
	deep := 0
	for _, h := range top {
		if !shallow[rowKey(h.Hit)] {
			deep++
		}
	}
	// If as few hits lie deep as may be missed, fewer still lie deeper.
	return float64(deep) <= (1-cmp.Or(b.space.Recall, reader.DefaultRecall))*float64(len(top))
}

// scoreAll returns the k best of all the rows that pass a filter.
func (b *byExamples) scoreAll(
	ctx context.Context, r reader.Reader, k int, within filter.Filter,
) (top []scoredRow, err error) {
	const batch = 4 * scoredAtOnce
	work := reader.Explanation{Plan: reader.PlanExact, Stopped: reader.StoppedExact, Searches: 1, Recall: 1}
	var rows []reader.Hit
	for member := range r.Members {
		admitted, err := liveMatches(ctx, r, member, Both(within, filter.HasVector(b.space.Column)))
		if err != nil {
			return nil, err
		}
		work.Segments, work.ExactSegments, work.Matches = member+1, member+1, work.Matches+admitted.Count()
		for row := range admitted.All() {
			rows = append(rows, reader.Hit{Member: uint32(member), Row: uint32(row)})
			if len(rows) < max(batch, k) {
				continue
			}
			top, err = b.bestOf(ctx, r, top, rows, k)
			if err != nil {
				return nil, err
			}
			rows = rows[:0]
		}
	}
	if b.space.Explain != nil {
		work.Records = work.Matches
		b.space.Explain.Add(work)
	}
	return b.bestOf(ctx, r, top, rows, k)
}

// bestOf returns the k best of top, which is in order, and of some other rows.
func (b *byExamples) bestOf(
	ctx context.Context, r reader.Reader, top []scoredRow, rows []reader.Hit, k int,
) ([]scoredRow, error) {
	floor := math.Inf(-1)
	if len(top) == k {
		floor = top[k-1].score
	}
	err := b.each(ctx, r, rows, floor, func(row scoredRow) { top = append(top, row) })
	if err != nil {
		return nil, err
	}
	err = r.Guard(func() error {
		slices.SortFunc(top, func(x, y scoredRow) int {
			if x.score != y.score {
				return cmp.Compare(y.score, x.score)
			}
			return r.CompareIDs(ctx, x.Hit, y.Hit)
		})
		return nil
	})
	return top[:min(len(top), k)], err
}

// each gives take those of some rows that score at least floor. The rows are in their own order and all have vectors.
func (b *byExamples) each(
	ctx context.Context, r reader.Reader, rows []reader.Hit, floor float64, take func(scoredRow),
) error {
	if b.hasTarget() && floor > float64(b.Positive) {
		var err error
		rows, err = b.nearTarget(ctx, r, rows, floor-float64(b.Positive))
		if err != nil {
			return err
		}
	}
	n, stride := len(b.scorers), min(len(rows), scoredAtOnce)
	byExample, ofRow := make([]float64, n*stride), make([]float64, n)
	for some := range slices.Chunk(rows, scoredAtOnce) {
		for i, scorer := range b.scorers {
			if err := b.space.compare(ctx, r, scorer, some, byExample[i*stride:][:len(some)]); err != nil {
				return err
			}
		}
		for at, h := range some {
			for i := range ofRow {
				ofRow[i] = byExample[i*stride+at]
			}
			if score := b.score(ofRow); score >= floor {
				take(scoredRow{h, score})
			}
		}
	}
	return nil
}

// nearTarget returns those of some rows to which the target alone adds about least or more.
func (b *byExamples) nearTarget(
	ctx context.Context, r reader.Reader, rows []reader.Hit, least float64,
) (near []reader.Hit, err error) {
	const rounding = 1e-12 // of a score that is at most the number of pairs
	similarities := make([]float64, len(rows))
	err = b.space.compare(ctx, r, b.scorers[len(b.scorers)-1], rows, similarities)
	for i, x := range similarities {
		if sigmoid(x) >= least-rounding {
			near = append(near, rows[i])
		}
	}
	return near, err
}

// hits rounds the scores of some rows, and keeps those that pass the threshold.
func (b *byExamples) hits(rows []scoredRow) (hits []reader.Hit) {
	for _, row := range rows {
		if score := narrowed(row.score); b.passes(score) {
			hits = append(hits, reader.Hit{Member: row.Member, Row: row.Row, Score: score, Similarity: score})
		}
	}
	return hits
}

// Score implements Scorer.
func (b *byExamples) Score(ctx context.Context, r reader.Reader, rows []reader.Hit) ([]reader.Hit, error) {
	rows, err := b.admitted(ctx, r, rows, b.space.column.ID)
	if err != nil {
		return nil, err
	}
	var all []scoredRow
	err = b.each(ctx, r, rows, math.Inf(-1), func(row scoredRow) { all = append(all, row) })
	return b.hits(all), err
}
