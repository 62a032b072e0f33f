package writer

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segivf/segivf/merge"
	"github.com/segivf/segivf/segment"
)

// A sleeper takes a second over each merge, and then fails or drops its inputs.
type sleeper struct {
	*scheduler
	broken                    atomic.Bool
	started, merged, failures atomic.Int64
}

func (s *sleeper) merge(t *task) error {
	s.started.Add(1)
	select {
	case <-time.After(time.Second):
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
	if s.broken.Load() {
		return io.EOF
	}
	s.merged.Add(1)
	s.publish(slices.DeleteFunc(slices.Clone(s.current.Peek().Members), func(m segment.Member) bool {
		return indexOf(t.inputs, m.Name) >= 0
	}))
	return nil
}

func (s *sleeper) publish(members []segment.Member) {
	s.current.Replace(segment.NewSet(segment.State{Members: members}))
}

func (s *sleeper) chore(*segment.Set, bool, map[segment.ID]bool) func(context.Context) error {
	return nil
}

func (s *sleeper) ended(err error) {
	if err != nil {
		s.failures.Add(1)
	}
}

// add gives the set some segments of so many rows each.
func (s *sleeper) add(t *testing.T, segments, rows int) {
	members := slices.Clone(s.current.Peek().Members)
	for range segments {
		members = append(members, testMember(t, segment.Schema{}, "", rows))
	}
	s.publish(members)
	s.poke()
	synctest.Wait()
}

func newSleeper(t *testing.T, slots *turns) *sleeper {
	s, life := new(sleeper), newLifetime()
	t.Cleanup(func() { life.end() })
	s.scheduler = newScheduler(life, currentOf(segment.State{}), slots, s)
	return s
}

func TestOnlyMuchSmallerMergesRunBesideOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSleeper(t, &turns{free: MaxMerges})
		s.add(t, merge.Width, 100)
		s.add(t, merge.Width, 30)
		alone := s.running()
		s.add(t, merge.Width, 1)
		if alone != 1 || s.running() != 2 || s.tasks[1].divisor != sideMergeRatio {
			t.Errorf("%d merges ran, and then %d", alone, s.running())
		}
	})
}

func TestSchedulersShareSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots, start := &turns{free: 1}, time.Now()
		first, second := newSleeper(t, slots), newSleeper(t, slots)
		first.add(t, merge.Width, 1)
		second.add(t, merge.Width, 1)
		running := first.running() + second.running()
		ok(t, second.awaitIdle(t.Context()))
		if running != 1 || time.Since(start) != 2*time.Second || second.merged.Load() != 1 {
			t.Errorf("%d merges ran at once, and both took %v", running, time.Since(start))
		}
	})
}

func TestFailedMergesBackOffWhateverWritesDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSleeper(t, &turns{free: MaxMerges})
		s.broken.Store(true)
		s.add(t, merge.Backlog, 1) // which make three merges
		for start := time.Now(); time.Since(start) < 5*time.Minute; time.Sleep(100 * time.Millisecond) {
			s.poke()
			_, err := s.stall(t.Context())
			ok(t, err)
		}
		if n := s.failures.Load(); n < 30 || n > 60 {
			t.Errorf("%d failures in five minutes", n)
		}
		s.broken.Store(false)
		time.Sleep(lastRetry + 3*time.Second)
		if left := len(s.current.Peek().Members); left != 0 {
			t.Errorf("%d segments are left", left)
		}
	})
}

func TestPauseCancelsMergesUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSleeper(t, &turns{free: MaxMerges})
		s.add(t, merge.Width, 1)
		resume := s.pause()
		time.Sleep(time.Minute)
		during := s.merged.Load()
		resume()
		time.Sleep(time.Minute)
		if during != 0 || s.started.Load() != 2 || s.merged.Load() != 1 || s.failures.Load() != 0 {
			t.Errorf("%d merges started, %d ended and %d failed", s.started.Load(), s.merged.Load(), s.failures.Load())
		}
	})
}

func TestDamagedSegmentsAreLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSleeper(t, &turns{free: MaxMerges})
		s.add(t, 1, 1)
		damaged := s.current.Peek().Members[0].Name
		s.quarantine(damaged)
		s.add(t, merge.Width, 1)
		ok(t, s.awaitIdle(t.Context()))
		if left := s.current.Peek().Members; len(left) != 1 || left[0].Name != damaged {
			t.Errorf("%d segments are left", len(left))
		}
	})
}
