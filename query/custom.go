package query

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// Custom ranks the candidates of its parts by a function.
type Custom struct {
	Parts []Part
	// Score takes a row, and its score in each part, or NaN if that part did not bring it. It is not under Guard.
	Score func(ctx context.Context, r reader.Reader, row reader.Hit, scores []float32) (float32, error)
	Limits
}

// Top implements Node.
func (c *Custom) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	within = Both(c.Filter, within)
	if err := cmp.Or(checkK(k), c.check(ctx, r, within)); err != nil {
		return nil, err
	}
	lists, err := candidates(ctx, r, c.Parts, max(k, partDepth), within)
	if err != nil {
		return nil, err
	}
	for _, list := range lists {
		slices.SortFunc(list, func(a, b reader.Hit) int { return cmp.Compare(rowKey(a), rowKey(b)) })
	}
	var hits []reader.Hit
	scores := make([]float32, len(lists))
	rows := union(lists)
	err = r.Guard(func() error {
		r.FetchHits(ctx, rows, segment.Parts{ID: true, Fields: true})
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, h := range rows {
		for i, list := range lists {
			scores[i] = float32(math.NaN())
			if len(list) > 0 && rowKey(list[0]) == rowKey(h) {
				scores[i], lists[i] = list[0].Score, list[1:]
			}
		}
		score, err := c.Score(ctx, r, h, scores)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if math.IsNaN(float64(score)) || math.IsInf(float64(score), 0) {
			return nil, errs.Invalid("Rescore gave the score %v, which is not finite", score)
		}
		if c.passes(score) {
			hits = append(hits, reader.Hit{Member: h.Member, Row: h.Row, Score: score, Similarity: score})
		}
	}
	return best(ctx, r, hits, k)
}

// Passes reports whether one row passes a filter. It tests only that row, unless the filter has HasWords.
func Passes(ctx context.Context, r reader.Reader, h reader.Hit, f filter.Filter) (passes bool, err error) {
	if err := reader.CheckFilter(r.Schema, f); err != nil {
		return false, err
	}
	m, row := &r.Members[h.Member], int(h.Row)
	err = r.Guard(func() error {
		if len(f.Words()) == 0 {
			has := func(column string) bool { return m.Present(r.Columns[r.Find(column)].ID).Has(row) }
			m.FetchRow(ctx, row, segment.Parts{ID: true, Fields: true})
			passes = f.Matches(filter.Row{ID: m.ID(row), Fields: m.Fields(row), HasVector: has})
			return nil
		}
		match, err := m.Match(ctx, r.Schema, f)
		passes = err == nil && match.Rows.Has(row)
		return err
	})
	return passes, err
}
