package reader

import (
	"bytes"
	"context"

	"github.com/segivf/segivf/internal/filter"
	"github.com/segivf/segivf/segment"
)

// matches evaluates a filter on each member. A zero filter gives nil for each.
func (r Reader) matches(ctx context.Context, f filter.Filter) (all []*segment.Match, err error) {
	all = make([]*segment.Match, len(r.Members))
	if f.IsZero() {
		return all, ctx.Err()
	}
	if err := CheckFilter(r.Schema, f); err != nil {
		return nil, err
	}
	for i, m := range r.Members {
		if all[i], err = m.Match(ctx, f); err != nil {
			return nil, err
		}
	}
	return all, ctx.Err()
}

// Count returns the number of live rows that pass a filter.
func (r Reader) Count(ctx context.Context, f filter.Filter) (count int, err error) {
	matches, err := r.matches(ctx, f)
	if err != nil {
		return 0, err
	}
	err = r.Guard(func() error {
		for i, m := range r.Members {
			if matches[i] == nil {
				count += m.Live()
				continue
			}
			count += matches[i].Count
			for row := range m.Deletes.All() {
				if matches[i].Rows.Has(row) {
					count--
				}
			}
		}
		return nil
	})
	return count, err
}

// Cursor walks the live rows that pass a filter, in the byte order of their ids.
type Cursor struct {
	members []segment.Member
	matches []*segment.Match
	rows    []int // the next of each member
}

// Scroll returns a cursor at the first id that is not less than from.
func (r Reader) Scroll(ctx context.Context, from string, f filter.Filter) (*Cursor, error) {
	matches, err := r.matches(ctx, f)
	if err != nil {
		return nil, err
	}
	c := &Cursor{r.Members, matches, make([]int, len(r.Members))}
	return c, r.Guard(func() error {
		for i, m := range r.Members {
			c.rows[i] = m.Seek(from)
		}
		return nil
	})
}

// Next returns the next row, if there is one. Call it under Guard.
func (c *Cursor) Next() (member, row int, ok bool) {
	var least []byte
	for i, m := range c.members {
		at := &c.rows[i]
		for *at < m.Rows() && (c.matches[i] != nil && !c.matches[i].Rows.Has(*at) || m.Deletes.Has(*at)) {
			*at++
		}
		if *at < m.Rows() && (!ok || bytes.Compare(m.ID(*at), least) < 0) {
			member, row, least, ok = i, *at, m.ID(*at), true
		}
	}
	if ok {
		c.rows[member]++
	}
	return member, row, ok
}
