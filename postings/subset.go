package postings

import (
	"sync"

	"github.com/segivf/segivf/internal/bitset"
)

// Subset is the rows of a segment that a search takes to exist: only they are hits, and only they count in the
// statistics. A nil Subset has every row. It remembers what it has counted, for any of the segment's indexes, so keep
// it for as long as its rows hold. It is safe for concurrent use.
type Subset struct {
	marked bitset.Set
	except bool

	mu     sync.Mutex
	totals map[*Index]totals
	counts map[listKey]int
}

type listKey struct {
	x     *Index
	start int
}

// Except returns all rows but the deleted ones, which must not change afterwards.
func Except(deleted bitset.Set) *Subset {
	if len(deleted) == 0 {
		return nil
	}
	return &Subset{marked: deleted, except: true}
}

// Only returns the given rows, which must not change afterwards.
func Only(rows bitset.Set) *Subset { return &Subset{marked: rows} }

func (s *Subset) has(row uint32) bool { return s == nil || s.marked.Has(int(row)) != s.except }

// word returns the subset's share of 64 rows, as a bit set has them.
func (s *Subset) word(i int) uint64 {
	word := uint64(0)
	if s != nil && i < len(s.marked) {
		word = s.marked[i]
	}
	if s == nil || s.except {
		return ^word
	}
	return word
}

// remembered returns the value of a key in one of a subset's maps, which it computes if need be.
func remembered[K comparable, V any](s *Subset, values *map[K]V, key K, compute func() (V, error)) (V, error) {
	s.mu.Lock()
	value, ok := (*values)[key]
	s.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := compute()
	if err != nil {
		return value, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if *values == nil {
		*values = map[K]V{}
	}
	(*values)[key] = value
	return value, nil
}

func (s *Subset) totalsIn(x *Index) totals {
	if s == nil {
		return x.totals
	}
	t, _ := remembered(s, &s.totals, x, func() (t totals, _ error) {
		for row := range s.marked.All() {
			if row < x.rows {
				t.count(x.lengths[row])
			}
		}
		if s.except {
			t = totals{x.documents - t.documents, x.length - t.length}
		}
		return t, nil
	})
	return t
}

// count returns how many of a list's rows are in the subset. It may use the cursor.
func (s *Subset) count(c *cursor, x *Index, l list) (int, error) {
	if s == nil || l.count == 0 {
		return l.count, nil
	}
	if l.count <= blockSize { // as quick as remembering it, and so the map stays far smaller than the index
		return s.walk(c, x, l)
	}
	return remembered(s, &s.counts, listKey{x, l.start}, func() (int, error) { return s.walk(c, x, l) })
}

// walk counts, and decodes only the blocks among whose rows one is marked.
func (s *Subset) walk(c *cursor, x *Index, l list) (int, error) {
	marked := 0
	for c.open(x, l); !c.ended(); c.step(c.block + 1) {
		near := s.marked[:min(len(s.marked), int(c.last)/64+1)]
		if (c.decoded || near.Next(int(c.first)) <= int(c.last)) && c.decode() {
			for _, row := range c.rows[:c.n] {
				if s.marked.Has(int(row)) {
					marked++
				}
			}
		}
	}
	if s.except {
		return l.count - marked, c.err()
	}
	return marked, c.err()
}
