package query

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/reader"
)

// Sample retrieves rows that pass a filter at random, each as likely as any other, all with a score of 0.
type Sample struct{ Filter filter.Filter }

// Top implements Node.
func (s Sample) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) (hits []reader.Hit, err error) {
	within = Both(s.Filter, within)
	if err := cmp.Or(checkK(k), reader.CheckFilter(r.Schema, within), ctx.Err()); err != nil {
		return nil, err
	}
	matches, total := make([]bitset.Set, len(r.Members)), 0
	for member := range matches {
		matches[member], err = liveMatches(ctx, r, member, within)
		if err != nil {
			return nil, err
		}
		total += matches[member].Count()
	}
	chosen, passed := choose(min(k, total), total), 0
	for member, rows := range matches {
		for at, word := range rows {
			end := passed + bits.OnesCount64(word)
			for ; len(chosen) > 0 && chosen[0] < end; passed++ {
				if chosen[0] == passed {
					row := 64*at + bits.TrailingZeros64(word)
					hits, chosen = append(hits, reader.Hit{Member: uint32(member), Row: uint32(row)}), chosen[1:]
				}
				word &= word - 1
			}
			passed = end
		}
	}
	rand.Shuffle(len(hits), func(i, j int) { hits[i], hits[j] = hits[j], hits[i] })
	return hits, nil
}

// choose returns k distinct numbers below n, in order, by Floyd's method.
func choose(k, n int) []int {
	chosen := make(map[int]bool, k)
	for most := n - k; most < n; most++ {
		if pick := rand.IntN(most + 1); chosen[pick] {
			chosen[most] = true
		} else {
			chosen[pick] = true
		}
	}
	return slices.Sorted(maps.Keys(chosen))
}

// liveMatches returns the rows of a member that pass a filter and are not deleted.
func liveMatches(ctx context.Context, r reader.Reader, member int, f filter.Filter) (bitset.Set, error) {
	m := &r.Members[member]
	rows := make(bitset.Set, bitset.Words(m.Rows()))
	return rows, r.Guard(func() error {
		if f.IsZero() {
			for at := range rows {
				rows[at] = 1<<min(m.Rows()-64*at, 64) - 1
			}
		} else {
			match, err := m.Match(ctx, r.Schema, f)
			if err != nil {
				return err
			}
			defer match.Release()
			copy(rows, match.Rows)
		}
		for row := range m.Deletes.All() {
			rows[row/64] &^= 1 << (row % 64)
		}
		return nil
	})
}
