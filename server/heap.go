package server

import (
	"context"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"sync"
	"time"
)

const (
	// leastGarbage is how much may be allocated between two collections, however small the live heap. A server with
	// little data would otherwise collect at every few upserts, which takes a sixth of their CPU time.
	leastGarbage = 32 * mib
	// smallestHeap is the least that the collector takes the live heap to be.
	smallestHeap = 4 * mib
)

// LimitHeap sets Go's memory limit for the whole process, to the part of Options.Memory that the runtime manages,
// unless it is already lower. Without that, garbage may outgrow the budget. It also spaces out the collections of a
// small heap. It is for a program that does nothing but serve, and lasts until undo is called.
func (s *Server) LimitHeap() (undo func()) {
	heap := s.limits.memory - s.limits.cache/4*3 // pinned codes lie outside it
	limit := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(limit, heap))
	ctx, stop := context.WithCancel(context.Background())
	var pacing sync.WaitGroup
	pacing.Go(func() { paceCollector(ctx) })
	return func() {
		stop()
		pacing.Wait()
		debug.SetMemoryLimit(limit)
	}
}

// paceCollector raises the collector's percentage while the live heap is small, until ctx ends.
func paceCollector(ctx context.Context) {
	usual := debug.SetGCPercent(100)
	debug.SetGCPercent(usual)
	if usual < 0 {
		return // GOGC is off
	}
	defer debug.SetGCPercent(usual)
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for tick, last := time.Tick(time.Second), usual; ; {
		runtimemetrics.Read(live)
		// Each change stops the world, so it goes in whole hundreds.
		percent := max(usual, 100*int(leastGarbage/max(live[0].Value.Uint64(), smallestHeap)))
		if percent != last {
			debug.SetGCPercent(percent)
			last = percent
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
