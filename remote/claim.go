package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// ErrTakenOver is matched by the errors of a writer whose index or lease another has taken.
var ErrTakenOver = errors.New("another writer has taken over")

// claim is what a Dir has while it is the index's writer.
type claim struct {
	id      segment.ID
	term    uint64 // the number of its first commit
	lease   *Lease // or nil
	staging *iopath.Staging

	life    context.Context // ends at Close
	end     context.CancelFunc
	running sync.WaitGroup // uploads and the collector
	changed chan struct{}  // wakes the collector
	closing sync.Once

	committing sync.Mutex
	next       uint64 // the number to try
	doubt      bool   // a commit that failed may have an object
	fenced     bool

	unsure    map[string]bool // the objects that failed commits list; guarded by the Dir's mu
	abandoned bool            // an earlier writer may have left parts of uploads; the collector's own
}

// A takeover puts fences at the numbers after the head. A busy writer outruns one fence, so each try puts
// fenceGrowth times as many. Fences stay for ever, and more tries would leave more of them.
const (
	fenceGrowth = 4
	claimTries  = 7
)

// ClaimConfig says when a Dir may become the writer.
type ClaimConfig struct {
	// TakeOver claims an index that its writer has not closed. So does a Lease, while it is held.
	TakeOver bool
	Lease    *Lease
	// Accept looks at the Dir before each step that would disturb another writer, and may refuse.
	Accept func() error
}

// Claim makes the Dir the index's writer, at the newest commit, or fails with iopath.ErrLocked.
// The caller closes the Dir.
func (d *Dir) Claim(ctx context.Context, config ClaimConfig) error {
	if err := d.mayClaim(config); err != nil {
		return err
	}
	if !config.Lease.covers(d.Place) { // or else it has made the check
		if err := d.checkConditions(ctx); err != nil {
			return err
		}
	}
	staging, err := d.Cache.Staging()
	if err != nil {
		return err
	}
	d.claim = &claim{id: segment.NewID(), lease: config.Lease, staging: staging, changed: make(chan struct{}, 1)}
	d.life, d.end = context.WithCancel(context.Background())
	if err := d.contend(ctx, config); err != nil {
		_ = d.Close() // which releases the index, if the claim was made after all
		return err
	}
	d.running.Go(d.collectUntilClosed)
	return nil
}

func (d *Dir) mayClaim(config ClaimConfig) error {
	if err := config.Accept(); err != nil {
		return err
	}
	if now := d.state(); now.head > 0 && !now.Closed && !config.TakeOver && config.Lease == nil {
		return d.locked()
	}
	return nil
}

func (p Place) locked() error { return &fs.PathError{Op: "lock", Path: p.URL, Err: iopath.ErrLocked} }

func (d *Dir) contend(ctx context.Context, config ClaimConfig) error {
	fences := uint64(1)
	for range claimTries {
		// The lease is confirmed after the commits were read. So a later holder's claim can only be at the same number.
		if err := cmp.Or(d.mayClaim(config), d.lease.confirm(ctx)); err != nil {
			return err
		}
		now := d.state()
		stopped := now.head == 0 || now.Closed || now.fences > 0
		if stopped && now.top == now.head+now.fences {
			if won, err := d.putClaim(ctx, now); won || err != nil {
				return err
			}
		} else {
			if err := d.putFences(ctx, now.head+1, max(now.top, now.head+fences)); err != nil {
				return err
			}
			fences *= fenceGrowth
		}
		if err := d.load(ctx); err != nil {
			return err
		}
	}
	return d.locked()
}

// putFences takes each number in a range that is still free.
func (d *Dir) putFences(ctx context.Context, first, last uint64) error {
	return each(ctx, int(last-first+1), func(i int) error {
		if err := d.commit(first+uint64(i)).putNew(ctx, nil); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	})
}

// putClaim restates a state as this writer's.
func (d *Dir) putClaim(ctx context.Context, now state) (won bool, err error) {
	c := now.restated(nil)
	c.Number, c.Base, c.Writer, c.Closed = now.top+1, now.top+1, d.id, false
	d.doubt = true
	won, _, err = d.commit(c.Number).create(ctx, c.encode())
	if won {
		won, err = d.isTop(ctx, c.Number)
	}
	d.doubt = err != nil
	if won {
		d.term, d.next, d.abandoned = c.Number, c.Number+1, now.fences > 0
		d.adopt(c)
	}
	return won, err
}

// isTop tells a commit from one that has only been given the number of an old one, since that was removed.
func (d *Dir) isTop(ctx context.Context, number uint64) (bool, error) {
	at, err := d.In(commitsFolder).position(ctx)
	return err == nil && at.top == number, err
}

func (p Place) takenOver() error { return fmt.Errorf("%s: %w", p.URL, ErrTakenOver) }

// closeTime bounds the removals at Close. What they leave is the next writer's to remove.
const closeTime = 5 * time.Second

// Close ends the claim, so that the next writer need not take over. It does nothing in a reader, or a second time.
func (d *Dir) Close() (err error) {
	if d.claim == nil {
		return nil
	}
	d.closing.Do(func() {
		d.end()
		d.running.Wait()
		err = d.release(context.Background())
		if errors.Is(err, ErrTakenOver) { // there is nothing left to release
			err = nil
		}
		if err == nil && d.term > 0 {
			ctx, cancel := context.WithTimeout(context.Background(), closeTime)
			defer cancel()
			d.mu.Lock()
			clear(d.own)
			d.mu.Unlock()
			d.collectOrLog(ctx)
		}
		d.staging.Close()
	})
	return err
}

// release restates the newest commit as closed.
func (d *Dir) release(ctx context.Context) error {
	d.committing.Lock()
	defer d.committing.Unlock()
	if d.doubt {
		// Readers may have seen a commit that failed, so it has to stand.
		if err := d.load(ctx); err != nil {
			return err
		}
	}
	now := d.state()
	if now.writer != d.id {
		return d.takenOver()
	}
	if now.Closed {
		return nil
	}
	c := now.restated(nil)
	c.Closed, d.next = true, now.head+1
	return d.put(ctx, c)
}

// Delete ends the index of a claimed Dir in one step, closes the Dir, and removes the objects at once. The last commit
// stays, since a writer that has been paused could otherwise bring the index back.
func (d *Dir) Delete(ctx context.Context) error {
	d.end()
	d.running.Wait()
	d.Grace = 0
	d.committing.Lock()
	err := d.put(ctx, &commit{contents: contents{Closed: true}})
	d.committing.Unlock()
	if err != nil {
		return errors.Join(err, d.Close())
	}
	defer d.closing.Do(d.staging.Close)
	_, err = d.collect(ctx)
	return err
}
