package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/segivf/segivf"
)

// maxDescribed limits the collections that Stats names, each of which is a dozen series to a monitor.
const maxDescribed = 100

// Stats describes the service.
type Stats struct {
	Open, Failed    int   // collections
	OpenMemory      int64 // about what the open ones take
	Opens, Failures int64 // so far
	// Collections has all of them by name, if there are few. Otherwise it has the open ones with the most points.
	Collections map[string]segivf.Stats
	// FailedNames has the first few of the failed ones. One whose name can't be read goes by its folder's.
	FailedNames []string
}

// Stats returns the figures as they are now. It keeps no collection open.
func (s *Service) Stats(ctx context.Context) Stats {
	open, stats := s.openNow(), Stats{Collections: map[string]segivf.Stats{}}
	rows := map[*collection]int64{}
	for _, col := range open {
		rows[col] = col.rows.Load()
		stats.OpenMemory += col.heap.Load()
	}
	slices.SortFunc(open, func(a, b *collection) int {
		return cmp.Or(cmp.Compare(rows[b], rows[a]), cmp.Compare(a.name, b.name))
	})
	if bases, ok := s.few(ctx); ok {
		for _, base := range bases {
			s.describe(ctx, base, stats.Collections)
		}
	} else {
		for _, col := range open[:min(len(open), maxDescribed)] {
			describeOpen(col, stats.Collections)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.folders {
		if f.failure != nil {
			stats.FailedNames = append(stats.FailedNames, cmp.Or(f.name, f.base))
		}
	}
	stats.Open, stats.Failed, stats.Opens, stats.Failures = len(open), len(stats.FailedNames), s.opens, s.failures
	slices.Sort(stats.FailedNames)
	stats.FailedNames = slices.Compact(stats.FailedNames[:min(stats.Failed, maxDescribed)])
	return stats
}

// few returns all the folders, if looking at each costs little.
func (s *Service) few(ctx context.Context) (bases []string, ok bool) {
	if s.home.remote() {
		return nil, false
	}
	bases, err := s.candidates(ctx)
	return bases, err == nil && len(bases) <= maxDescribed
}

// describeOpen adds a collection to stats. It reports false if that is nil, or has closed meanwhile.
func describeOpen(col *collection, stats map[string]segivf.Stats) bool {
	if col == nil {
		return false
	}
	own := col.index.Stats()
	if own.Columns != nil {
		stats[col.name] = own
	}
	return own.Columns != nil
}

// describe adds a folder's collection to stats, if it can be read. It waits for one that is in the midst of closing.
func (s *Service) describe(ctx context.Context, base string, stats map[string]segivf.Stats) {
	f := s.hold(base)
	defer s.letGo(f)
	if describeOpen(f.open.Load(), stats) || f.access.Acquire(ctx, 1) != nil {
		return
	}
	defer f.access.Release(1)
	name, err := s.identify(ctx, f, "")
	if err != nil || name == "" {
		return
	}
	_ = s.visit(ctx, func() error { // a failure is noted
		err := peek(ctx, s.home, f.base, func(index *segivf.Index) { stats[name] = index.Stats() })
		if err != nil {
			s.note(f, name, err)
		}
		return err
	})
}
