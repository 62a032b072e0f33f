package service

import (
	"context"
	"maps"
	"slices"
	"time"
)

// upkeepInterval is the longest time between two looks at the open collections.
const upkeepInterval = 250 * time.Millisecond

// tend looks after the open collections until ctx ends. It reads no file of one that has had no call.
func (s *Service) tend(ctx context.Context) {
	interval := min(upkeepInterval, s.CloseAfter, s.Follow/2)
	if s.home.remote() { // so that a refresh, which takes longer, ends before calls need it
		interval = min(interval, s.Follow/4)
	}
	ticker := time.NewTicker(max(interval, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, col := range s.openNow() {
			if !s.keeps(col) {
				s.mu.Lock()
				s.closeSoon(col)
				s.mu.Unlock()
			}
		}
		s.followAliases()
		s.arrive(0, nil) // some may have grown
	}
}

func (s *Service) openNow() []*collection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.staying))
}

// keeps brings what is known of a collection up to date, and reports whether it should stay open.
func (s *Service) keeps(col *collection) bool {
	// The next call opens a damaged one afresh, and so finds it mended if it has been.
	if col.damaged.Load() {
		return false
	}
	if col.follows() && !s.followAhead(col) || s.outdated(col) {
		return false
	}
	if col.changed.Load() || col.merging.Load() {
		col.measure()
	}
	if col.used.age() < s.CloseAfter {
		return true
	}
	col.measure()
	s.mu.Lock()
	defer s.mu.Unlock()
	return col.merging.Load() || col.folder.holders > 0
}
