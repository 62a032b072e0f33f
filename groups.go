package segivf

import (
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/filter"
	"github.com/segivf/segivf/reader"
)

// Group is the best hits that share a value.
type Group struct {
	Key  any // a string, a bool or a number; a whole number is an int64 if it fits
	Hits []Hit
}

// SearchGroups returns the q.K best groups of documents with the same value at a path, each with up
// to size hits. Groups go by their best hit. A document with an array joins the group of each
// element, and one with no value joins none.
func (v view) SearchGroups(ctx context.Context, q Query, path string, size int) (groups []Group, err error) {
	parsed, err := filter.ParsePath(path)
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	if size < 1 || q.K < 1 {
		return nil, errs.Invalid("K (%d) and the size of a group (%d) must be at least 1", q.K, size)
	}
	within := func(f Filter) Filter {
		if q.Filter.f.IsZero() {
			return f
		}
		return And(q.Filter, f)
	}
	err = v.read(func(r reader.Reader) error {
		// Go deeper until enough groups have shown, and then fill the short ones one by one.
		wide, exhausted := q, false
		wide.Filter = within(Exists(path))
		wide.K = int(min(float64(q.K)*float64(size), math.MaxInt32))
		for ; len(groups) < q.K && !exhausted; wide.K *= 4 {
			inner := wide.inner()
			err := r.Search(ctx, &inner, func(found []reader.Hit) (err error) {
				exhausted = len(found) < wide.K
				groups, err = group(r, found, parsed, &q, size)
				return err
			})
			if err != nil {
				return err
			}
		}
		for i := 0; i < len(groups) && !exhausted; i++ {
			if len(groups[i].Hits) < size {
				narrow := q
				narrow.K, narrow.Filter = size, within(Eq(path, groups[i].Key))
				if groups[i].Hits, err = search(ctx, r, &narrow); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return groups, nil
}

// group sorts hits into the first q.K groups that they show.
func group(r reader.Reader, found []reader.Hit, path filter.Path, q *Query, size int) (groups []Group, err error) {
	var members [][]reader.Hit
	places := map[any]int{}
	for _, h := range found {
		for _, key := range path.Values(r.Members[h.Member].Fields(int(h.Row))) {
			if x, ok := key.(float64); ok && x == math.Trunc(x) && math.Abs(x) < 1<<63 {
				key = int64(x)
			}
			at, ok := places[key]
			if !ok && key != nil && len(groups) < q.K {
				at, ok = len(groups), true
				places[key], groups, members = at, append(groups, Group{Key: key}), append(members, nil)
			}
			if ok && len(members[at]) < size && !slices.Contains(members[at][max(0, len(members[at])-1):], h) {
				members[at] = append(members[at], h)
			}
		}
	}
	for i := range groups {
		if groups[i].Hits, err = hitsOf(r, members[i], q.WithFields); err != nil {
			return nil, err
		}
	}
	return groups, nil
}
