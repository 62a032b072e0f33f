package writer

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func (t *turn) runs() bool {
	select {
	case <-t.granted:
		return true
	default:
		return false
	}
}

func TestIndexesMergeEqualNumbersOfRows(t *testing.T) {
	q, sizes := &turns{free: 1}, []int{30_000, 1000, 1000}
	served, merged := make([]int64, len(sizes)), make([]int, len(sizes))
	var queued []*turn
	for i, rows := range sizes {
		queued = append(queued, q.join(&served[i], rows))
	}
	for range 1000 { // each index always has another merge to do
		i := slices.IndexFunc(queued, (*turn).runs)
		last := queued[i]
		merged[i], queued[i] = merged[i]+sizes[i], q.join(&served[i], sizes[i])
		q.leave(last)
	}
	if slices.Max(merged)-slices.Min(merged) > sizes[0] {
		t.Errorf("they merged %v rows", merged)
	}
	for _, turn := range queued {
		q.leave(turn)
	}
	if q.free != 1 || len(q.waiting) > 0 {
		t.Errorf("%d slots are free", q.free)
	}
}

// work runs a merge that takes so many milliseconds, and returns how long that took with its waits.
func work(ctx context.Context, q *turns, rows, milliseconds int) time.Duration {
	start, turn := time.Now(), q.join(new(int64), rows)
	defer q.leave(turn)
	<-turn.granted
	p := &paced{Context: ctx, turns: q, turn: turn, urgent: func() bool { return false }, resumed: time.Now()}
	for ; milliseconds > 0 && p.Err() == nil; milliseconds-- {
		time.Sleep(time.Millisecond)
	}
	return time.Since(start)
}

func TestALongMergeStandsAsideForHalfOfItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, long := &turns{free: 1}, make(chan time.Duration, 1)
		go func() { long <- work(t.Context(), q, longMerge, 1000) }()
		synctest.Wait()
		var slowest time.Duration
		for len(long) == 0 {
			slowest = max(slowest, work(t.Context(), q, 10, 10))
		}
		took := <-long
		if took < 1900*time.Millisecond || took > 2100*time.Millisecond || slowest > 25*time.Millisecond {
			t.Errorf("the long merge took %v, and a short one %v", took, slowest)
		}
	})
}

func TestAMergeLetsOthersHaveItsCoreUnlessWritesWait(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, urgent := range []bool{false, true} {
		p := &paced{Context: t.Context(), turn: new(turn), urgent: func() bool { return urgent }}
		searched := 0
		for range 100 {
			var ran atomic.Bool
			p.resumed = time.Now().Add(-time.Second)
			go ran.Store(true)
			if ok(t, p.Err()); ran.Load() {
				searched++
			}
			runtime.Gosched()
		}
		if urgent != (searched < 50) {
			t.Errorf("urgent: %v; %d of 100 searches went first", urgent, searched)
		}
	}
}
