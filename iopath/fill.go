package iopath

import (
	"maps"
	"slices"
	"time"
)

const (
	// An extent is filled from so long after it was opened, which leaves the store to the first searches.
	fillDelay = time.Second
	// After a failure it is left alone for so long.
	fillPause = 10 * time.Second
	// Each step gives way for up to so long to the calls that wait for bytes.
	fillYield = 100 * time.Millisecond
	// A step covers so many pieces.
	fillPieces = 4
	// Filling removes the shelved files that have been unused for so long. They are mostly merged away, but a shorter
	// time would also cost an index that was closed for a while its bytes.
	staleAfter = 10 * time.Minute
)

// Fill undoes NoFill. The cache must be open.
func (c *Cache) Fill() { c.filling.Do(func() { c.workers.Go(c.fill) }) }

// fill fetches the open extents in the background, while there is room.
func (c *Cache) fill() {
	ticker := time.NewTicker(fillDelay / 4)
	defer ticker.Stop()
	for {
		select {
		case <-c.life.Done():
			return
		case <-ticker.C:
		}
		c.mu.Lock()
		extents := slices.Collect(maps.Keys(c.open))
		for _, e := range extents {
			e.unfilled = len(e.blocks)
		}
		c.mu.Unlock()
		for len(extents) > 0 && c.life.Err() == nil {
			extents = slices.DeleteFunc(extents, func(e *Extent) bool { return !e.fillStep() })
		}
	}
}

// fillStep fetches or checks a few pieces, and reports whether there may be more to do. It works from the end
// backwards, since that is where the sections lie that every search reads.
func (e *Extent) fillStep() bool {
	c := e.cache
	for start := time.Now(); !e.Complete() && c.waiting.Load() > 0 && time.Since(start) < fillYield; {
		time.Sleep(fillYield / 16)
	}
	flights, more := e.launchFill()
	if err := land(e.life, flights); err != nil && e.life.Err() == nil {
		c.config.Logger.Warn("the cache cannot be filled", "error", err)
		c.mu.Lock()
		defer c.mu.Unlock()
		e.notBefore = time.Now().Add(fillPause)
	}
	return more
}

func (e *Extent) launchFill() (flights []*flight, more bool) {
	c := e.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.users == 0 || e.sums == nil || e.Complete() || e.unfilled == 0 || time.Now().Before(e.notBefore) {
		return nil, false
	}
	to := e.unfilled
	e.unfilled = max(0, (to-1)/pieceBlocks-fillPieces+1) * pieceBlocks
	lacking := int64(0)
	for block := e.unfilled; block < to; block++ {
		if e.blocks[block].Load() == absent {
			lacking += BlockSize
		}
	}
	room := c.makeRoom(lacking)
	takes := func(block int) bool { return e.idle(block) && (room || e.blocks[block].Load() == unchecked) }
	for from := e.unfilled; from < to; from++ {
		if !takes(from) {
			continue
		}
		end := from + 1
		for end < to && end%pieceBlocks != 0 && takes(end) {
			end++
		}
		flights, from = append(flights, e.launch(run{from, end}, false)), end-1
	}
	return flights, room || e.stored > e.checked.Load()*BlockSize
}

// makeRoom reports whether so many more bytes fit, once stale files have gone. The caller holds c.mu.
func (c *Cache) makeRoom(size int64) bool {
	fits := func() bool { return c.used.Load()+size <= c.lowWater() }
	for name, s := range c.shelf {
		if fits() {
			break
		}
		if time.Since(s.used) > staleAfter {
			c.counts.evicted.Add(s.size)
			c.remove(name)
		}
	}
	return fits()
}
