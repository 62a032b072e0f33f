package reader

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/segivf/segivf/fields/filter"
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
		if all[i], err = m.Match(ctx, r.Schema, f); err != nil {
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

// A cursor tests rows one by one while that finds them cheaply, so that a page costs in proportion to its size.
// It then turns to the field indexes, which cost in proportion to the set. BenchmarkByCollectionSize, in the
// server, shows both.
const (
	freeTests    = 256 // enough to fill a page of ten from a filter that one row in 25 passes
	testsPerPass = 32  // more would serve rarer matches without an index, and slow the pages that need one
	rowsPerTest  = 16  // a long scroll turns to the indexes once it has tested one row in this many
)

// Cursor walks the live rows that pass a filter, in the byte order of their ids.
type Cursor struct {
	// Parts is what the caller reads of each row. Where rows are remote, the cursor fetches that ahead.
	Parts segment.Parts

	reader Reader
	ctx    context.Context
	filter filter.Filter

	byID bool     // the filter lists the only ids that can pass
	ids  []string // those that are left

	rows                 []int            // the next of each member
	matches              []*segment.Match // nil while rows are tested one by one
	tested, passed, most int
	given                int // rows, passing or not
}

// Scroll returns a cursor at the first id that is not less than from.
func (r Reader) Scroll(ctx context.Context, from string, f filter.Filter) (*Cursor, error) {
	if err := cmp.Or(CheckFilter(r.Schema, f), ctx.Err()); err != nil {
		return nil, err
	}
	c := &Cursor{reader: r, ctx: ctx, filter: f, rows: make([]int, len(r.Members))}
	if !f.IsZero() && len(f.Columns()) == 0 { // only an index knows which rows have vectors
		if ids, ok := listedIDs(f.Root()); ok {
			first, _ := slices.BinarySearch(ids, from)
			c.byID, c.ids = true, ids[first:]
			return c, nil
		}
		for _, m := range r.Members {
			c.most += m.Rows() / rowsPerTest
		}
	}
	return c, r.Guard(func() error {
		for i, m := range r.Members {
			c.rows[i] = m.Seek(ctx, from)
		}
		return nil
	})
}

// listedIDs returns the sorted ids of which a row needs one to meet n, if n says so directly.
func listedIDs(n *filter.Node) (ids []string, ok bool) {
	for i := 0; n.IsAnd() && i < len(n.Children); i++ {
		if n.Children[i].Op == filter.OpIDs {
			return n.Children[i].Names, true
		}
	}
	return n.Names, n.Op == filter.OpIDs
}

// Next returns the next row, if there is one. Call it under Guard.
func (c *Cursor) Next() (member, row int, ok bool, err error) {
	if c.byID {
		member, row, ok = c.nextListed()
		return member, row, ok, nil
	}
	for {
		if c.matches == nil && c.tested >= min(c.most, freeTests+testsPerPass*c.passed) {
			c.matches, err = c.reader.matches(c.ctx, c.filter)
			if err != nil {
				return 0, 0, false, err
			}
		}
		member, row, ok = c.nextLive()
		if !ok || c.matches != nil || c.passes(member, row) {
			return member, row, ok, nil
		}
	}
}

func (c *Cursor) passes(member, row int) bool {
	m := c.reader.Members[member]
	c.tested++
	if !c.filter.Matches(filter.Row{ID: m.ID(row), Fields: m.Fields(row)}) {
		return false
	}
	c.passed++
	return true
}

func (c *Cursor) nextListed() (member, row int, ok bool) {
	for len(c.ids) > 0 {
		if c.given%firstRowsAhead == 0 {
			c.reader.FetchIDs(c.ctx, slices.Values(c.ids[:min(len(c.ids), firstRowsAhead)]))
		}
		member, row, ok = c.reader.Locate(c.ctx, c.ids[0])
		c.ids, c.given = c.ids[1:], c.given+1
		if !ok {
			continue
		}
		c.reader.Members[member].FetchRow(c.ctx, row, segment.Parts{ID: true, Fields: true, Vectors: c.Parts.Vectors})
		if c.passes(member, row) {
			return member, row, true
		}
	}
	return 0, 0, false
}

// nextOf returns a member's first row, from one on, that is neither deleted nor ruled out by the matches.
func (c *Cursor) nextOf(member, row int) int {
	m := &c.reader.Members[member]
	for ; row < m.Rows(); row++ {
		if c.matches != nil && c.matches[member] != nil {
			row = c.matches[member].Rows.Next(row)
		}
		if !m.Deletes.Has(row) {
			break
		}
	}
	return row
}

// nextLive returns the least of the members' next rows.
func (c *Cursor) nextLive() (member, row int, ok bool) {
	remote := false
	for i := range c.rows {
		c.rows[i], remote = c.nextOf(i, c.rows[i]), remote || c.reader.Members[i].Remote()
	}
	if remote {
		c.fetchNext()
	}
	var least []byte
	for i, at := range c.rows {
		if m := &c.reader.Members[i]; at < m.Rows() && (!ok || bytes.Compare(m.ID(at), least) < 0) {
			member, row, least, ok = i, at, m.ID(at), true
		}
	}
	if ok {
		c.rows[member]++
		c.given++
	}
	return member, row, ok
}
