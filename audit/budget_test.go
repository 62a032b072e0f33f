package audit_test

import (
	"fmt"
	"log/slog"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/audit"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/reader"
)

// These tests run on a simulated clock, on which an audit takes as long as its filter sleeps.

const share = 0.02

// A stage is an index of one row, on which searches are made up.
type stage struct {
	reader.Reader
	budget  *audit.Budget
	filters int
}

func onStage(t *testing.T, test func(*testing.T, *stage)) {
	ix, err := segivf.Open(t.TempDir(), segivf.Options{Dim: 1})
	ok(t, err)
	defer ix.Close()
	ok(t, ix.Upsert(t.Context(), segivf.Doc{ID: "a", Vector: []float32{1}, Fields: map[string]any{"text": "a"}}))
	ok(t, ix.Refresh(t.Context()))
	reads := iopath.NewReads(iopath.Config{})
	defer reads.Close()
	ok(t, hidden.Of(ix).Read(t.Context(), func(visible reader.Reader) error {
		r := reader.Reader{State: visible.State, Reads: reads}
		synctest.Test(t, func(t *testing.T) { test(t, &stage{Reader: r, budget: audit.NewBudget(share)}) })
		return nil
	}))
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *stage) auditor(t *testing.T, share float64) *audit.Auditor {
	a := audit.New(share, s.budget, slog.New(slog.DiscardHandler))
	t.Cleanup(a.Close)
	return a
}

// offer makes up a search that found the row or missed it, and whose audit calls during.
func (s *stage) offer(a *audit.Auditor, found bool, during func()) {
	s.filters++
	f := filter.MatchText("text", fmt.Sprint(s.filters), func(string) bool { during(); return true })
	var hits []reader.Hit
	if found {
		hits = []reader.Hit{{Score: 1, Similarity: 1}}
	}
	a.Offer(s.Reader, reader.Query{Vector: []float32{1}, K: 1, Filter: f}, hits)
}

func taking(d time.Duration) func() { return func() { time.Sleep(d) } }

func TestIndexesTakeTurnsWithinOneBudget(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		busy, quiet, idle := s.auditor(t, 1), s.auditor(t, 1), s.auditor(t, 1)
		const period = 100 * time.Second
		for range period / (100 * time.Millisecond) {
			for range 20 {
				s.offer(busy, true, taking(time.Millisecond))
			}
			s.offer(quiet, true, taking(9*time.Millisecond))
			time.Sleep(100 * time.Millisecond)
		}
		a, b := busy.Stats(), quiet.Stats()
		if used := float64(a.Time+b.Time) / float64(period); math.Abs(used-share) > share/20 {
			t.Errorf("audits took %.4f of the time", used)
		}
		if a.Queries < 150 || max(a.Queries-b.Queries, b.Queries-a.Queries) > 5 || idle.Stats() != (audit.Stats{}) {
			t.Errorf("busy %+v, quiet %+v, idle %+v", a, b, idle.Stats())
		}
	})
}

func TestTheFigureFavoursNoKindOfSearch(t *testing.T) {
	// Half of the searches miss. Those are slow, or slow to audit, and come in runs.
	for name, c := range map[string]struct {
		run           int
		search, audit time.Duration
	}{
		"slow searches": {1, 99 * time.Millisecond, 5 * time.Millisecond},
		"slow audits":   {1000, 10 * time.Millisecond, 10 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				a := s.auditor(t, 1)
				for i := range 4000 {
					if i/c.run%2 == 0 {
						time.Sleep(c.search)
						s.offer(a, false, taking(c.audit))
					} else {
						time.Sleep(10 * time.Millisecond)
						s.offer(a, true, taking(time.Millisecond))
					}
				}
				if got := a.Stats(); math.Abs(got.Recall-0.5) > 0.15 {
					t.Errorf("got %+v", got)
				}
			})
		})
	}
}

func TestTheFigureFollowsAChange(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		a := s.auditor(t, 1)
		for _, step := range []struct {
			searches int
			found    bool
			recall   float64
		}{{600, true, 1}, {125, false, 0.75}, {375, false, 0}} {
			for range step.searches {
				s.offer(a, step.found, func() {})
				time.Sleep(time.Second)
			}
			if got := a.Stats(); got.Queries != 500 || got.Recall != step.recall {
				t.Errorf("got %+v, want a recall of %v", got, step.recall)
			}
		}
	})
}

func TestOnlyAShareIsSampled(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		a := s.auditor(t, 0.2)
		for range 1000 {
			s.offer(a, true, func() {})
			time.Sleep(time.Second)
		}
		if got := a.Stats().Queries; got < 120 || got > 280 {
			t.Errorf("%d of 1000 searches were audited", got)
		}
	})
}

func TestCloseCancelsAnAuditAndGivesUpItsTurn(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		running, waiting, other := s.auditor(t, 1), s.auditor(t, 1), s.auditor(t, 1)
		proceed, never := make(chan struct{}), func() { t.Error("a closed auditor ran a search") }
		s.offer(running, true, func() { <-proceed })
		synctest.Wait()
		s.offer(waiting, true, never)
		s.offer(other, true, func() {})
		waiting.Close()
		s.offer(waiting, true, never)

		var closing sync.WaitGroup
		closing.Go(running.Close)
		synctest.Wait()
		close(proceed)
		closing.Wait()
		time.Sleep(time.Second)
		if running.Stats().Queries != 0 || other.Stats().Queries != 1 {
			t.Errorf("the closed auditor has %+v, and the open one %+v", running.Stats(), other.Stats())
		}
	})
}
