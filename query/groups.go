package query

import (
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// Grouping gathers a ranking's rows by their values at a path, with up to Size rows for each value.
type Grouping struct {
	Of   Node
	Path string
	Size int
	// Keywords takes only strings and integers for keys, and leaves out a row that has any other value at the path.
	Keywords bool
	// Partial says that Of ranks only a few candidates in each search, so that a short answer need not be the last.
	Partial bool
	// InOrder says that Of misses nothing, and that its order is not that of its scores.
	InOrder bool
}

// Group is the best rows that share a value.
type Group struct {
	Key  any
	Hits []reader.Hit
}

// Top returns the k best groups, by their best rows. It finds the groups, and then fills the short ones. Each
// search for groups leaves out those that are known, so that one huge group, or a lack of groups, does not
// rank every row.
func (g Grouping) Top(ctx context.Context, r reader.Reader, k int) ([]Group, error) {
	path, err := filter.ParsePath(g.Path)
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	if g.Size < 1 || k < 1 {
		return nil, errs.Invalid("K (%d) and the size of a group (%d) must be at least 1", k, g.Size)
	}
	found := gathered{Grouping: g, path: path, most: k, places: map[any]int{}}
	depth, exhausted, known := int(min(float64(k)*float64(g.Size), math.MaxInt32)), false, 0
	for len(found.groups) < k && !exhausted {
		known = len(found.groups)
		hits, err := g.Of.Top(ctx, r, depth, filter.Except(g.Path, found.keys...))
		if err != nil {
			return nil, err
		}
		err = r.Guard(func() error {
			r.FetchHits(ctx, hits, segment.Parts{Fields: true})
			found.add(r, hits)
			return nil
		})
		if err != nil {
			return nil, err
		}
		exhausted = len(hits) < depth && (!g.Partial || len(found.groups) == known)
		if len(found.groups) == known { // some rows pass the filter, and have no keys
			depth *= 4
		}
	}
	groups := found.groups
	for i, group := range groups {
		if len(group.Hits) == g.Size || exhausted && i >= known {
			continue
		}
		hits, err := found.members(ctx, r, group.Key)
		if err != nil {
			return nil, err
		}
		if len(hits) >= len(group.Hits) {
			groups[i].Hits = hits
		}
	}
	if g.InOrder {
		return groups, nil
	}
	// A later search may find a better hit than an earlier one did.
	return groups, r.Guard(func() error {
		slices.SortStableFunc(groups, func(a, b Group) int {
			return r.Compare(ctx, a.Hits[0], b.Hits[0])
		})
		return nil
	})
}

// gathered is the groups that have been found so far.
type gathered struct {
	Grouping
	path filter.Path
	most int

	groups []Group
	keys   []any // of the groups
	places map[any]int
}

// values returns those that put a row in groups. Call it under Guard.
func (g *gathered) values(r reader.Reader, h reader.Hit) []any {
	values, others := g.path.Values(r.Members[h.Member].Fields(int(h.Row)))
	if g.Keywords && (others || slices.ContainsFunc(values, notKeyword)) {
		return nil
	}
	return values
}

func notKeyword(value any) bool {
	switch value.(type) {
	case string, int64, uint64:
		return false
	}
	return true
}

// members returns the best rows of one group. It searches deeper while rows that have the key are left out.
func (g *gathered) members(ctx context.Context, r reader.Reader, key any) ([]reader.Hit, error) {
	for depth := g.Size; ; depth *= 4 {
		hits, err := g.Of.Top(ctx, r, depth, filter.Eq(g.Path, key))
		if err != nil {
			return nil, err
		}
		exhausted := len(hits) < depth
		err = r.Guard(func() error {
			r.FetchHits(ctx, hits, segment.Parts{Fields: true})
			hits = slices.DeleteFunc(hits, func(h reader.Hit) bool { return g.values(r, h) == nil })
			return nil
		})
		if err != nil || exhausted || len(hits) >= g.Size {
			return hits[:min(len(hits), g.Size)], err
		}
	}
}

// add makes groups for the new keys among some hits, while there is room for them.
func (g *gathered) add(r reader.Reader, hits []reader.Hit) {
	known := len(g.groups)
	for _, h := range hits {
		for _, value := range g.values(r, h) {
			key := groupKey(value)
			at, ok := g.places[key]
			if !ok && len(g.groups) < g.most {
				at, ok = len(g.groups), true
				g.places[key], g.keys, g.groups = at, append(g.keys, key), append(g.groups, Group{Key: key})
			}
			if !ok || at < known {
				continue
			}
			if held := g.groups[at].Hits; len(held) < g.Size && (len(held) == 0 || held[len(held)-1] != h) {
				g.groups[at].Hits = append(held, h)
			}
		}
	}
}

// groupKey gives equal numbers one type.
func groupKey(value any) any {
	x, ok := value.(float64)
	switch {
	case !ok || x != math.Trunc(x) || x < -1<<63 || x >= 1<<64:
		return value
	case x < 1<<63:
		return int64(x)
	}
	return uint64(x)
}
