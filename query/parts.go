package query

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// A Part brings candidates to a step that fuses or rescores them.
type Part struct {
	Name   string
	Of     Node
	K      int // 0 leaves it to the step
	Weight float32
	// Decisive puts its rows above all others in a Balanced fusion. It comes after the parts that aren't.
	Decisive bool
}

// partDepth is the fewest candidates that a part brings unless it is told otherwise. Below it, fusions by rank
// and rescoring lose hits that only one part ranks well.
const partDepth = 50

// candidates returns each part's best rows, of which there are up to depth unless it has a K of its own.
func candidates(
	ctx context.Context, r reader.Reader, parts []Part, depth int, within filter.Filter,
) (lists [][]reader.Hit, err error) {
	lists = make([][]reader.Hit, len(parts))
	for i, p := range parts {
		lists[i], err = p.Of.Top(ctx, r, cmp.Or(p.K, depth), within)
		if err != nil {
			return nil, err
		}
	}
	return lists, nil
}

// rowKey orders hits by their members and rows.
func rowKey(h reader.Hit) uint64 { return uint64(h.Member)<<32 | uint64(h.Row) }

// placeOf returns the position of a hit's row among some that are in order.
func placeOf(rows []reader.Hit, h reader.Hit) int {
	return sort.Search(len(rows), func(i int) bool { return rowKey(rows[i]) >= rowKey(h) })
}

// union returns the rows of some lists in their own order, each once and with no score.
func union(lists [][]reader.Hit) []reader.Hit {
	keys := make([]uint64, 0, 2*partDepth)
	for _, list := range lists {
		for _, h := range list {
			keys = append(keys, rowKey(h))
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	rows := make([]reader.Hit, len(keys))
	for i, key := range keys {
		rows[i] = reader.Hit{Member: uint32(key >> 32), Row: uint32(key)}
	}
	return rows
}

// best returns the k best of some hits, in order.
func best(ctx context.Context, r reader.Reader, hits []reader.Hit, k int) ([]reader.Hit, error) {
	err := r.Guard(func() error {
		hits = r.Rank(ctx, hits, k)
		return nil
	})
	return hits, err
}

// Rescore ranks the candidates of its parts by another retriever's score, and drops those that have none.
type Rescore struct {
	Parts  []Part
	By     Scorer
	Name   string        // of By
	Filter filter.Filter // applies to the parts
	Ledger *Ledger       // nil unless hits are to be explained
}

// Top implements Node.
func (s *Rescore) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	if err := checkK(k); err != nil {
		return nil, err
	}
	// By may drop candidates, so the parts that are free to bring more do so until there are enough.
	for depth := min(max(k, partDepth), math.MaxInt32); ; depth *= 4 {
		lists, err := candidates(ctx, r, s.Parts, depth, Both(s.Filter, within))
		if err != nil {
			return nil, err
		}
		hits, err := s.By.Score(ctx, r, union(lists))
		if err != nil {
			return nil, err
		}
		more := false
		for i, p := range s.Parts {
			more = more || p.K == 0 && len(lists[i]) == depth
		}
		if len(hits) >= k || !more {
			hits, err = best(ctx, r, hits, k)
			s.note(hits, lists)
			return hits, err
		}
	}
}

// note enters some hits in the ledger, if there is one.
func (s *Rescore) note(hits []reader.Hit, lists [][]reader.Hit) {
	if s.Ledger == nil {
		return
	}
	places := make([]map[uint64]int, len(lists))
	for i, list := range lists {
		places[i] = make(map[uint64]int, len(list))
		for at, h := range list {
			places[i][rowKey(h)] = at
		}
	}
	for _, h := range hits {
		entries := []entry{{Share{Name: s.Name, Score: h.Score, Own: h.Score}, s.By, h}}
		for i, p := range s.Parts {
			if at, ok := places[i][rowKey(h)]; ok {
				own := lists[i][at]
				entries = append(entries, entry{Share{Name: p.Name, Own: own.Score, Rank: at + 1}, p.Of, own})
			}
		}
		s.Ledger.note(s, h, entries)
	}
}

// Among ranks the candidates of its parts as another node would, if they were the only rows.
type Among struct {
	Parts  []Part
	By     Node
	Filter filter.Filter // applies to the parts
}

// Top implements Node.
func (a *Among) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	if err := checkK(k); err != nil {
		return nil, err
	}
	lists, err := candidates(ctx, r, a.Parts, max(k, partDepth), Both(a.Filter, within))
	if err != nil {
		return nil, err
	}
	var ids []string
	err = r.Guard(func() error {
		rows := union(lists)
		r.FetchHits(ctx, rows, segment.Parts{ID: true})
		for _, h := range rows {
			ids = append(ids, string(r.Members[h.Member].ID(int(h.Row))))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return a.By.Top(ctx, r, k, filter.IDs(ids...))
}
