// Package audit measures the recall that real searches get, by running a few of them again exactly.
//
// Indexes take turns within a budget of time. Between two of its turns an index keeps one search, drawn
// evenly from all that it sampled, and the result counts for as many searches as it was drawn from. So the
// figure favours neither the searches that are quick, nor those that are quick to audit.
//
// The package may change between releases.
package audit

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// Auditor audits the searches of one index. It is safe for concurrent use, and has no goroutine of its own.
type Auditor struct {
	share  float64
	budget *Budget
	logger *slog.Logger

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup
	sampled atomic.Int64 // since the last turn

	// Guarded by budget.mu.
	kept    *sample // not nil exactly while the auditor waits for its turn
	results window
	spent   time.Duration
}

// New returns an auditor that samples a share of the searches. The caller must close it.
func New(share float64, budget *Budget, logger *slog.Logger) *Auditor {
	a := &Auditor{share: share, budget: budget, logger: logger}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	return a
}

// Offer hands over a search with the hits that it found in r. Unless it is the one to be kept, which few are, that
// takes no lock and no memory. The query and the hits remain the caller's.
func (a *Auditor) Offer(r reader.Reader, q reader.Query, hits []reader.Hit) {
	// An exact search would fetch all of a remote index, and push out of the cache what real searches need.
	if rand.Float64() >= a.share || !r.Cached() || rand.Int64N(a.sampled.Add(1)) != 0 {
		return
	}
	a.budget.keep(a, newSample(r, q, hits)).release()
}

// Stats returns the recall of the latest searches.
func (a *Auditor) Stats() Stats {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	stats := a.results.summary()
	stats.Time = a.spent
	return stats
}

// Close cancels an audit in progress, and gives up every segment. Searches that are offered later are ignored.
func (a *Auditor) Close() {
	a.cancel()
	a.budget.withdraw(a).release()
	a.running.Wait()
}

// A sample is a search, as an exact query, with the segments that it saw and the hits that it gave.
type sample struct {
	set   *segment.Set
	reads *iopath.Reads
	exact reader.Query
	hits  []reader.Hit
}

func newSample(r reader.Reader, q reader.Query, hits []reader.Hit) *sample {
	exact := reader.Query{Vector: slices.Clone(q.Vector), Column: q.Column, K: q.K, Filter: q.Filter, Exact: true}
	if q.Threshold != nil {
		exact.Threshold = new(*q.Threshold)
	}
	return &sample{set: segment.NewSet(*r.State), reads: r.Reads, exact: exact, hits: slices.Clone(hits)}
}

// release does nothing to a nil sample. It may close files, so no lock should be held.
func (s *sample) release() {
	if s != nil {
		s.set.Release()
	}
}

// check returns how many hits the search should have had, and how many of its own were as good as the last of those.
func (s *sample) check(ctx context.Context) (found, wanted int, err error) {
	r := reader.Reader{State: &s.set.State, Reads: s.reads.Aside()}
	err = r.Search(ctx, []reader.Query{s.exact}, func(_ int, best []reader.Hit) error {
		wanted = len(best)
		for _, h := range s.hits[:min(wanted, len(s.hits))] {
			if last := best[wanted-1]; h.Similarity > last.Similarity || h.Score == last.Score {
				found++
			}
		}
		return nil
	})
	return found, wanted, err
}
