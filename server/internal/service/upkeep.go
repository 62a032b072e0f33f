package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/segivf/segivf"
)

// upkeepInterval is the longest time between two looks at the open collections.
const upkeepInterval = 250 * time.Millisecond

// tend looks after the open collections until ctx ends. It reads no file of one that has had no call.
func (s *Service) tend(ctx context.Context) {
	interval := min(upkeepInterval, s.CloseAfter, s.Follow/2)
	ticker := time.NewTicker(max(interval, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, col := range s.openNow() {
			if !s.keeps(ctx, col) {
				s.mu.Lock()
				s.closeSoon(col)
				s.mu.Unlock()
			}
		}
		s.arrive(0, nil) // some may have grown
	}
}

func (s *Service) openNow() []*collection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.staying))
}

// keeps brings what is known of a collection up to date, and reports whether it should stay open.
func (s *Service) keeps(ctx context.Context, col *collection) bool {
	// The next call opens a damaged one afresh, and so finds it mended if it has been.
	if col.damaged.Load() {
		return false
	}
	// A busy one is followed ahead of its calls, so that they seldom wait for that.
	if col.follows() && col.used.age() < s.Follow && !s.follow(ctx, col, s.Follow/2) {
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

// follow moves a follower's collection to the latest commit, unless it has looked for one within that time.
// It reports whether the collection is still in its folder.
func (s *Service) follow(ctx context.Context, col *collection, within time.Duration) bool {
	if col.followed.age() < within {
		return true
	}
	col.following.Lock()
	defer col.following.Unlock()
	if col.followed.age() < within {
		return true
	}
	if col.watch.replaced() {
		return false
	}
	err := col.index.Refresh(context.WithoutCancel(ctx))
	if err != nil && col.watch.replaced() {
		return false
	}
	col.loadColumns()
	col.followed.setToNow()
	col.changed.Store(true)
	if !errors.Is(err, segivf.ErrClosed) {
		s.note(col.folder, col.name, err) // after a failure, it goes on answering from the commit before
	}
	return true
}
