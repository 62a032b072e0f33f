package segment

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/fieldindex"
	"github.com/segivf/segivf/internal/filter"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/internal/simd"
)

// cachedMatches is how many filters a segment remembers. Each takes under half a byte a row.
const cachedMatches = 16

// Match is the immutable set of a segment's rows that pass one filter, deleted or not.
type Match struct {
	Rows  bitset.Set
	Count int

	key   string
	masks []atomic.Pointer[[]uint16] // by column
}

// matchCache holds matches, the most recently used first.
type matchCache struct {
	sync.Mutex
	recent []*Match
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
	return m
}

func (c *matchCache) put(m *Match) {
	c.Lock()
	defer c.Unlock()
	c.recent = slices.Insert(c.recent[:min(len(c.recent), cachedMatches-1)], 0, m)
}

// Match evaluates a filter that is not zero, or recalls the answer.
func (s *Segment) Match(ctx context.Context, f filter.Filter) (*Match, error) {
	m := s.matches.get(f.Key())
	if m == nil {
		m = &Match{key: f.Key(), masks: make([]atomic.Pointer[[]uint16], len(s.Columns))}
		err := parallel.Guard(func() (err error) {
			m.Rows, err = fieldindex.Select(ctx, f, s)
			return err
		})
		if err != nil && ctx.Err() == nil {
			return nil, errs.Corrupt(s.path, "%w", err)
		} else if err != nil {
			return nil, err
		}
		m.Count = m.Rows.Count()
		s.matches.put(m)
	}
	return m, nil
}

// SlotMask returns, for each block of a column of the match's segment, the slots that match.
func (s *Segment) SlotMask(m *Match, column int) []uint16 {
	if mask := m.masks[column].Load(); mask != nil {
		return *mask
	}
	c := s.Columns[column]
	mask := make([]uint16, c.Slots/simd.BlockSlots)
	// Start from all or from none, whichever leaves fewer rows to visit.
	var flip uint64
	if 2*m.Count > s.rows {
		flip = ^flip
		for _, cell := range c.Cells {
			for i := range cell.Blocks() {
				mask[int(cell.FirstBlock)+i] = 1<<min(simd.BlockSlots, int(cell.Slots)-i*simd.BlockSlots) - 1
			}
		}
	}
	stride := c.Copies + 1
	for i, word := range m.Rows {
		slots := c.rowSlots[64*i*stride:]
		for word = (word ^ flip) & c.Present[i]; word != 0; word &= word - 1 {
			for at, end := bits.TrailingZeros64(word)*stride, (bits.TrailingZeros64(word)+1)*stride; at < end && at < len(slots); at++ {
				if block := int(slots[at] / simd.BlockSlots); block < len(mask) {
					mask[block] ^= 1 << (slots[at] % simd.BlockSlots)
				}
			}
		}
	}
	m.masks[column].Store(&mask)
	return mask
}
