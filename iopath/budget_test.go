package iopath

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestALimitOnCopiesLeavesThePathAlone(t *testing.T) {
	m, shared := newMachine(unlimited), NewBudget(0, 0)
	shared.LimitCopies(4 * hugePage)
	r := m.reads(t, Config{Shared: shared})
	for range 5 {
		addHeap(t, r, 0, make([]byte, hugePage))
	}
	check(t, r.CatchUp(t.Context()))
	wantReason(t, r, reasonFits)
	if got := shared.pinned.Load(); got != 3*hugePage {
		t.Errorf("%d bytes are pinned", got)
	}
}

func TestSharedBudgetBoundsPinsAndChoosesThePath(t *testing.T) {
	m, shared := newMachine(unlimited), NewBudget(4*hugePage, 0)
	var all []*Reads
	var tiers []*Tier
	for range 5 {
		r := m.reads(t, Config{Shared: shared})
		all, tiers = append(all, r), append(tiers, addHeap(t, r, 0, make([]byte, hugePage)))
	}
	check(t, all[0].CatchUp(t.Context()))
	wantReason(t, all[0], reasonBudget)
	if got := shared.pinned.Load(); got != 3*hugePage || all[3].Stats().PinnedBytes != 0 {
		t.Errorf("%d bytes are pinned", got)
	}
	tiers[0].Close()
	tiers[1].Close()
	check(t, all[4].CatchUp(t.Context()))
	wantReason(t, all[4], reasonFits)
	if all[4].Stats().PinnedBytes != hugePage {
		t.Error("the room that one index gave up did not go to another")
	}
}

func TestFilesBeyondTheBudgetGiveUpTheirDescriptors(t *testing.T) {
	shared := NewBudget(0, 1)
	r := newMachine(unlimited).reads(t, Config{Path: Ring, Shared: shared})
	var columns []*column
	for i, size := range []int{1000, minReopen, minReopen} {
		c := newColumn(t, 0, size)
		dir := OS(filepath.Dir(c.path))
		kept := r.Keep(dir, "segment", must(dir.Open("segment")))
		if (kept.Fd() != NoFd) != (i == 1) {
			t.Errorf("file %d has the descriptor %d", i, kept.Fd())
		}
		c.tier = r.Add(kept, c.fine, 0, nil)
		t.Cleanup(func() {
			c.tier.Close()
			check(t, kept.Close())
			if i == 1 && shared.held.Load() != 0 {
				t.Errorf("%d descriptors stay counted", shared.held.Load())
			}
		})
		again, start := must(kept.Map(0, kept.Size())), make([]byte, 10)
		must(kept.ReadAt(start, 0))
		if !bytes.Equal(again.Bytes(), c.want) || !bytes.HasPrefix(c.want, start) {
			t.Errorf("file %d reads wrongly", i)
		}
		check(t, again.Close())
		columns = append(columns, c)
	}
	pick(1, 300, 100, columns...).fetch(t, r)
	if columns[1].tier.random != nil {
		t.Error("batched reads opened a descriptor beyond the budget")
	}
	if os.Remove(columns[0].path) == nil { // Windows refuses
		if _, err := columns[0].tier.file.Map(0, 1); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a removed file gives %v", err)
		}
	}
}

func TestChargesEvictWhatHasGoneUnused(t *testing.T) {
	m, shared := newMachine(unlimited), NewBudget(1200, 0)
	a, b := m.reads(t, Config{Shared: shared}), m.reads(t, Config{Shared: shared})
	var evicted []string
	charge := func(r *Reads, name string, size int64) *Charge {
		return r.Charge(size, func() { evicted = append(evicted, name) })
	}
	hot := charge(a, "hot", 100)
	charge(a, "cold", 100)
	refunded := charge(b, "refunded", 100)
	hot.Use()
	charge(b, "new", 100)
	refunded.Refund()
	refunded.Refund()
	charge(b, "newer", 100)
	if !slices.Equal(evicted, []string{"cold"}) || shared.charged != 300 {
		t.Errorf("%q went, and %d bytes stay", evicted, shared.charged)
	}
	charge(a, "huge", 301)
	if !slices.Contains(evicted, "huge") || shared.charged > 300 {
		t.Errorf("%q went, and %d bytes stay", evicted, shared.charged)
	}
	if charge(m.reads(t, Config{Memory: 1}), "alone", 100) != nil {
		t.Error("an index that shares nothing was charged")
	}
}
