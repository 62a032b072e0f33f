package reader

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/segivf/segivf/fields/fieldindex"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
)

// Tally is the key of a value, and the number of rows that have it.
type Tally struct {
	Key  []byte
	Rows int
}

func compareTallies(a, b Tally) int {
	return cmp.Or(cmp.Compare(b.Rows, a.Rows), bytes.Compare(a.Key, b.Key))
}

// commonest keeps the first tallies among those that it is given.
type commonest struct {
	limit   int
	only    func(value any) bool
	tallies []Tally // up to twice the limit
	last    *Tally  // of the first limit of them, when they were last cut
}

func (c *commonest) offer(t Tally) {
	if c.last != nil && compareTallies(t, *c.last) > 0 || c.only != nil && !c.only(filter.ValueOf(t.Key)) {
		return
	}
	c.tallies = append(c.tallies, Tally{bytes.Clone(t.Key), t.Rows})
	if len(c.tallies)/2 >= c.limit {
		c.last = new(c.cut()[c.limit-1])
	}
}

func (c *commonest) cut() []Tally {
	slices.SortFunc(c.tallies, compareTallies)
	c.tallies = c.tallies[:min(len(c.tallies), c.limit)]
	return c.tallies
}

// Facet returns the commonest booleans, numbers and strings at a path, among the live rows that pass a filter.
// If only is not nil, it says which values count.
func (r Reader) Facet(
	ctx context.Context, path string, f filter.Filter, limit int, only func(value any) bool,
) ([]Tally, error) {
	parsed, err := filter.ParsePath(path)
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	merge, err := r.mergeValues(ctx, fieldindex.Walk{Path: parsed, Spans: fieldindex.Scalars}, f)
	if err != nil {
		return nil, err
	}
	best := commonest{limit: limit, only: only}
	var sums []Tally // one, unless long strings share a hash
	add := func(key []byte, rows int) {
		at := slices.IndexFunc(sums, func(t Tally) bool { return bytes.Equal(t.Key, key) })
		if at < 0 {
			at, sums = len(sums), append(sums, Tally{Key: key})
		}
		sums[at].Rows += rows
	}
	err = r.Guard(func() error {
		for {
			if key, err := merge.next(); key == nil || err != nil {
				return err
			}
			sums = sums[:0]
			for _, i := range merge.current {
				merge.members[i].Count(add)
			}
			for _, t := range sums {
				best.offer(t)
			}
		}
	})
	return best.cut(), err
}
