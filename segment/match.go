package segment

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/fields/fieldindex"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

// cachedMatches is how many filters a segment remembers. Each takes under half a byte a row.
const cachedMatches = 16

// Match is the immutable set of a segment's rows that pass one filter, deleted or not.
type Match struct {
	Rows  bitset.Set
	Count int

	key   string
	masks []keptMask   // as the segment orders its dense columns
	users atomic.Int64 // the times that it was handed out and not released

	charge  *iopath.Charge
	evicted bool // by the budget; guarded by the cache
}

// Release says that the caller has done with a match and its masks, so that their memory may serve another filter
// once the segment forgets this one. It is optional.
func (m *Match) Release() { m.users.Add(-1) }

// matchCache holds matches, the most recently used first.
type matchCache struct {
	sync.Mutex
	recent []*Match
	reads  *iopath.Reads // whose budget they count against, or nil
}

func (c *matchCache) get(key string) *Match {
	c.Lock()
	defer c.Unlock()
	at := slices.IndexFunc(c.recent, func(m *Match) bool { return m.key == key })
	if at < 0 {
		return nil
	}
	m := c.recent[at]
	copy(c.recent[1:], c.recent[:at])
	c.recent[0] = m
	m.charge.Use()
	m.users.Add(1)
	return m
}

// fresh returns a match that is yet to be evaluated. If the cache is full, it takes the memory of the oldest one,
// unless that is in use: most filters never come again, and clearing and collecting costs as much as evaluating.
func (c *matchCache) fresh(key string, columns int) *Match {
	m := &Match{key: key, masks: make([]keptMask, columns)}
	m.users.Store(1)
	c.Lock()
	defer c.Unlock()
	if last := len(c.recent) - 1; last+1 == cachedMatches && c.recent[last].users.Load() == 0 {
		old := c.recent[last]
		c.trim(last)
		m.Rows = old.Rows
		for i := range old.masks {
			m.masks[i].spare.Store(old.masks[i].mask.Load())
		}
	}
	return m
}

func (c *matchCache) put(m *Match, size int64) {
	m.charge = c.reads.Charge(size, func() {
		c.Lock()
		defer c.Unlock()
		m.evicted = true
		c.recent = slices.DeleteFunc(c.recent, func(other *Match) bool { return other == m })
	})
	c.Lock()
	defer c.Unlock()
	if !m.evicted {
		c.recent = slices.Insert(c.recent, 0, m)
		c.trim(cachedMatches)
	}
}

// trim forgets all but the first n matches. The caller holds the lock.
func (c *matchCache) trim(n int) {
	for len(c.recent) > n {
		last := len(c.recent) - 1
		c.recent[last].charge.Refund()
		c.recent = slices.Delete(c.recent, last, last+1)
	}
}

func (c *matchCache) clear() {
	c.Lock()
	defer c.Unlock()
	c.trim(0)
}

// matchBytes is the heap that a match takes once it has all its masks: a bit for each row and for each slot.
func (s *Segment) matchBytes() int64 {
	const overhead = 512 // its structs, key and charge
	bits := s.rows
	for _, d := range s.dense {
		bits += d.Slots
	}
	return int64(bits/8 + overhead)
}

// named is a segment whose columns have the names that a schema gives them now.
type named struct {
	*Segment
	now Schema
	ctx context.Context
}

func (n named) Presence(column string) []uint64 {
	return n.present[n.now.Columns[n.now.Find(column)].ID]
}

// IDs implements filter.Segment.
func (n named) IDs() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		if n.extent != nil {
			all := slices.Repeat(bitset.Set{math.MaxUint64}, bitset.Words(n.rows))
			all[len(all)-1] >>= -n.rows & 63
			n.FetchRows(n.ctx, all.All(), Parts{ID: true})
		}
		for row := range n.rows {
			if !yield(row, n.ID(row)) {
				return
			}
		}
	}
}

// Source returns the segment as filters on some of a schema's columns see it. Use it under Guard.
func (s *Segment) Source(ctx context.Context, schema Schema) fieldindex.Source {
	return named{s, schema, ctx}
}

// cachedMatch evaluates a filter that is not zero, or recalls the answer.
func (s *Segment) cachedMatch(ctx context.Context, schema Schema, f filter.Filter) (*Match, error) {
	key := f.Key()
	for _, name := range f.Columns() {
		at, err := schema.Need(name)
		if err != nil {
			return nil, err
		}
		key += schema.Columns[at].ID.String()
	}
	m := s.matches.get(key)
	if m == nil {
		m = s.matches.fresh(key, len(s.dense))
		hold := s.extent.Hold()
		defer hold.Release()
		err := parallel.Guard(func() (err error) {
			m.Rows, err = fieldindex.SelectInto(ctx, m.Rows, f, s.Source(ctx, schema))
			return err
		})
		if _, unfetched := errors.AsType[*parallel.Aborted](err); err != nil && !unfetched && ctx.Err() == nil {
			return nil, errs.Corrupt(s.path, "%w", err)
		} else if err != nil {
			return nil, err
		}
		m.Count = m.Rows.Count()
		s.matches.put(m, s.matchBytes())
	}
	return m, nil
}
