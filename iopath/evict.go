package iopath

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"
)

// A Hold keeps every block that anybody wants while it lasts from being evicted. The zero value holds nothing.
//
// Wanting a block stamps it with the cache's clock, and a block can go only if its stamp is older than every hold.
// So a read that finds its bytes there takes no lock, and the same stamps tell which blocks have gone longest unused.
type Hold struct {
	cache *Cache
	since uint64
}

// holds counts a cache's holds by the time at which they were taken.
type holds struct {
	sync.Mutex
	counts []holdCount // oldest first
}

type holdCount struct {
	since uint64
	count int
}

func (c *Cache) hold() Hold {
	c.holds.Lock()
	defer c.holds.Unlock()
	if c.crowded() { // so that this one doesn't keep what the older ones have used
		c.clock.Add(1)
	}
	now := c.clock.Load()
	if last := len(c.holds.counts) - 1; last >= 0 && c.holds.counts[last].since == now {
		c.holds.counts[last].count++
	} else {
		c.holds.counts = append(c.holds.counts, holdCount{now, 1})
	}
	return Hold{c, now}
}

// Taken reports whether h is not the zero value.
func (h Hold) Taken() bool { return h.cache != nil }

// Crowded reports whether the cache exceeds its size. A long call should then move on to a new hold.
func (h Hold) Crowded() bool { return h.cache != nil && h.cache.crowded() }

func (c *Cache) crowded() bool { return c.used.Load() > c.config.Size }

// Release ends the hold. Later calls do nothing.
func (h *Hold) Release() {
	if h.cache != nil {
		h.cache.release(h.since)
		h.cache = nil
	}
}

func (c *Cache) release(since uint64) {
	c.holds.Lock()
	at := slices.IndexFunc(c.holds.counts, func(h holdCount) bool { return h.since == since })
	c.holds.counts[at].count--
	ended := c.holds.counts[at].count == 0
	if ended {
		c.holds.counts = slices.Delete(c.holds.counts, at, at+1)
	}
	c.holds.Unlock()
	if ended && at == 0 {
		c.loosened()
	}
}

// loosened notes that more blocks may be evicted than before.
func (c *Cache) loosened() {
	c.stuck.Store(false)
	if c.crowded() {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
}

// heldSince moves the clock on, and returns the time of the oldest hold, present or future.
func (c *Cache) heldSince() uint64 {
	c.holds.Lock()
	defer c.holds.Unlock()
	now := c.clock.Add(1)
	if len(c.holds.counts) > 0 {
		return c.holds.counts[0].since
	}
	return now
}

// ticksPerTurnover is how often the clock moves while the whole cache is replaced. More would order the blocks
// more finely, and make reads write their stamps more often.
const ticksPerTurnover = 64

// age counts bytes that have been fetched, and returns the clock. The caller holds c.mu.
func (c *Cache) age(size int64) uint64 {
	c.sinceTick += size
	if c.sinceTick > c.config.Size/ticksPerTurnover {
		c.sinceTick = 0
		return c.clock.Add(1)
	}
	return c.clock.Load()
}

// lowWater is what an eviction leaves. A lower mark would look at every block less often, and keep misses waiting
// for longer each time.
func (c *Cache) lowWater() int64 { return c.config.Size - min(c.config.Size/16, 64<<20) }

// victim is what can be evicted: blocks of an open extent with one stamp, or else a shelved file.
type victim struct {
	stamp  uint64
	extent *Extent
	run
	name string
	used time.Time
}

// trim evicts what has gone longest unused, if the cache exceeds its size.
func (c *Cache) trim() {
	if !c.crowded() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.crowded() || c.stuck.Swap(true) {
		return
	}
	held := c.heldSince()
	var victims []victim
	for name, s := range c.shelf {
		victims = append(victims, victim{stamp: s.stamp, name: name, used: s.used})
	}
	for e := range c.open {
		victims = e.appendVictims(victims, held)
	}
	slices.SortFunc(victims, func(a, b victim) int {
		return cmp.Or(cmp.Compare(a.stamp, b.stamp), a.used.Compare(b.used))
	})
	for _, v := range victims {
		excess := c.used.Load() - c.lowWater()
		switch {
		case excess <= 0:
		case v.extent != nil:
			v.extent.evict(run{v.from, min(v.to, v.from+blocksIn(excess))}, v.stamp)
		default:
			c.counts.evicted.Add(c.shelf[v.name].size)
			c.remove(v.name)
		}
	}
	if !c.crowded() {
		c.stuck.Store(false)
	}
}

// appendVictims lists the blocks that were last wanted before a time. The caller holds cache.mu.
func (e *Extent) appendVictims(victims []victim, before uint64) []victim {
	// Another process may have a small file mapped without its lock.
	if e.keepers > 0 || e.sums == nil || len(e.data) <= SmallExtent {
		return victims
	}
	first := len(victims)
	for block := range e.blocks {
		stamp := e.blocks[block].Load()
		if stamp == absent || stamp >= before || stamp == unchecked && e.flights[block] != nil {
			continue
		}
		if n := len(victims) - 1; n >= first && victims[n].to == block && victims[n].stamp == stamp {
			victims[n].to++
		} else {
			victims = append(victims, victim{stamp: stamp, extent: e, run: run{block, block + 1}})
		}
	}
	return victims
}

// evict frees those of some blocks that have not been wanted again. The caller holds cache.mu.
func (e *Extent) evict(r run, stamp uint64) {
	for from := r.from; from < r.to && e.keepers == 0; {
		to := from
		for to < r.to && e.blocks[to].CompareAndSwap(stamp, absent) {
			to++
		}
		if to > from {
			e.free(run{from, to}, stamp)
		}
		from = to + 1
	}
}

// free gives back the disk space of blocks that have just been marked absent.
func (e *Extent) free(r run, was uint64) {
	c, count := e.cache, r.to-r.from
	start, end := e.bounds(r.from, r.to)
	e.stored -= end - start
	c.used.Add(start - end)
	if was >= unused {
		e.checked.Add(-int64(count))
	}
	if err := punch(e.file, start, int64(count)*BlockSize); err != nil {
		c.config.Logger.Warn("the cache cannot free part of a file, and keeps it until it is closed", "error", err)
		e.note(r.from, r.to, unchecked)
		e.keepers++
		return
	}
	c.counts.evicted.Add(end - start)
}

// shelved is a file of the cache that is not open.
type shelved struct {
	size  int64
	stamp uint64
	used  time.Time
}

// shelve counts a file that is not open. The caller holds c.mu.
func (c *Cache) shelve(name string, s shelved) {
	c.unshelve(name)
	c.shelf[name] = s
	c.used.Add(s.size)
}

func (c *Cache) unshelve(name string) {
	c.used.Add(-c.shelf[name].size)
	delete(c.shelf, name)
}

// remove deletes a file. Whoever has it open, in any process, goes on using it. The caller holds c.mu.
func (c *Cache) remove(name string) {
	c.unshelve(name)
	if err := os.Remove(c.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.config.Logger.Warn("the cache cannot remove a file", "error", err)
	}
}
