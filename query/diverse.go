package query

import (
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/reader"
)

// Diverse reorders the best rows of a ranking by maximal marginal relevance. They keep their scores.
type Diverse struct {
	Of         Node
	Space      Space
	Vector     Vector // that Of ranks by
	Diversity  float64
	Candidates int
	Offset     int // it pages by itself, since a Page would sort by score
}

// Top implements Node.
func (d *Diverse) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	if err := checkK(k); err != nil {
		return nil, err
	}
	ranked, err := d.Of.Top(ctx, r, d.Candidates, within)
	if err != nil || len(ranked) <= d.Offset {
		return nil, err
	}
	space, rows := d.Space, union([][]reader.Hit{ranked})
	space.idf = false // which weighs a query against a row, and not one row against another
	compare := func(v Vector, dst []float64) error {
		by, err := space.retriever(v, Limits{})
		if err != nil {
			return err
		}
		return space.compare(ctx, r, by, rows, dst)
	}
	relevance, latest := make([]float64, len(rows)), make([]float64, len(rows))
	if err := compare(d.Vector, relevance); err != nil {
		return nil, err
	}
	closest := slices.Repeat([]float64{math.Inf(-1)}, len(rows)) // the highest similarity to a row that was taken
	rest := make([]int, len(ranked))                             // places among the rows, the best ranked first
	for i, h := range ranked {
		rest[i] = placeOf(rows, h)
		rows[rest[i]] = h
	}
	var hits []reader.Hit
	for next := 0; ; {
		taken := rows[rest[next]]
		hits, rest = append(hits, taken), slices.Delete(rest, next, next+1)
		if len(rest) == 0 || len(hits)-d.Offset == k {
			return hits[d.Offset:], nil
		}
		v, _, err := space.Stored(r, int(taken.Member), int(taken.Row))
		if err == nil {
			err = compare(v, latest)
		}
		if err != nil {
			return nil, err
		}
		var best float64
		for i, at := range rest {
			closest[at] = max(closest[at], latest[at])
			if gain := (1-d.Diversity)*relevance[at] - d.Diversity*closest[at]; i == 0 || gain > best {
				next, best = i, gain
			}
		}
	}
}
