package segivf

import (
	"context"
	"time"
)

// Generation returns the number of the last commit that is visible, or 0 after Close. It grows with each commit, also
// across writers. So after Commit it can be given to WaitFor in another process.
func (v view) Generation() uint64 {
	set, err := v.current.Acquire()
	if err != nil {
		return 0
	}
	defer set.Release()
	return set.Generation
}

// The pause between the refreshes of WaitFor doubles from the first to the last. Shorter ones cost more requests.
const (
	firstWait = 5 * time.Millisecond
	lastWait  = 200 * time.Millisecond
)

// WaitFor returns once the commit of a generation is visible, or the context ends. A ReadOnly index refreshes until
// then, and makes no request if it has that commit already.
func (ix *Index) WaitFor(ctx context.Context, generation uint64) error {
	for pause := firstWait; ; pause = min(2*pause, lastWait) {
		if ix.writer == nil && ix.Generation() < generation {
			if err := ix.Refresh(ctx); err != nil {
				return err
			}
		}
		switch now := ix.Generation(); {
		case now == 0:
			return ErrClosed
		case now >= generation:
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
