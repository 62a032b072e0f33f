package parallel

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
)

func TestForCoversEachIndexOnce(t *testing.T) {
	for _, c := range [][3]int{{0, 0, 0}, {0, 5, 0}, {1, 10, 3}, {4, 1000, 7}, {8, 3, 100}, {8, 3, 1}} {
		workers, n, grain := c[0], c[1], c[2]
		seen, busy := make([]int, n), make([]atomic.Bool, max(workers, 1))
		err := For(t.Context(), workers, n, grain, func(worker, from, to int) error {
			if busy[worker].Swap(true) || to-from > max(grain, 1) || from%max(grain, 1) != 0 {
				t.Errorf("%v: worker %d got [%d, %d)", c, worker, from, to)
			}
			defer busy[worker].Store(false)
			for i := from; i < to; i++ {
				seen[i]++
			}
			return nil
		})
		for i, times := range seen {
			if times != 1 || err != nil {
				t.Fatalf("%v: index %d came %d times: %v", c, i, times, err)
			}
		}
	}
}

func TestForStops(t *testing.T) {
	failure := errors.New("failure")
	for _, workers := range []int{1, 4} {
		var calls atomic.Int64
		err := For(t.Context(), workers, 1000, 1, func(_, _, _ int) error {
			calls.Add(1)
			return failure
		})
		if !errors.Is(err, failure) || calls.Load() > int64(workers) {
			t.Errorf("%d workers: %v after %d calls", workers, err, calls.Load())
		}
		ctx, cancel := context.WithCancel(t.Context())
		calls.Store(0)
		err = For(ctx, workers, 1000, 1, func(_, _, _ int) error {
			calls.Add(1)
			cancel()
			return nil
		})
		if cancel(); !errors.Is(err, context.Canceled) || calls.Load() > int64(workers) {
			t.Errorf("%d workers: %v after %d calls", workers, err, calls.Load())
		}
	}
}

func TestGuardLeavesOtherPanics(t *testing.T) {
	var none *int
	for name, fn := range map[string]func() error{
		"panic": func() error { panic("mine") },
		"nil":   func() error { *none++; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			t.Errorf("Guard returned %v", Guard(fn))
		})
	}
}
