package main

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/segivf/segivf"
)

// allWriters is the weight that keeps every other write out.
const allWriters = 1 << 30

var errLostWrites = errors.New("an add that failed took the uncommitted writes before it along; " +
	"call rollback() to go on from the last commit")

// A session is the one index that a child holds. Unlike the library, it lets reads see every earlier write.
type session struct {
	ix       *segivf.Index // Python makes no other call until it is open
	locator  locator
	path     string
	readOnly bool
	wanted   segivf.Column // for a dense column that waits for its first vectors

	// Writes share this. What may roll back takes all of it.
	writers *semaphore.Weighted
	lost    bool       // see errLostWrites; guarded by writers
	shaping sync.Mutex // held by a write that may add a column

	stopAdd atomic.Pointer[context.CancelCauseFunc] // of the latest add

	// These count writes: all of them, and those that are known to be visible and durable.
	written, visible, durable atomic.Int64
	textIDs                   atomic.Bool
}

func newSession() *session { return &session{writers: semaphore.NewWeighted(allWriters)} }

type handler = func(*session, context.Context, *call) error

// sharing runs a change beside others.
func sharing(run handler) handler {
	return func(s *session, ctx context.Context, c *call) error {
		return s.writing(ctx, 1, func() error { return run(s, ctx, c) })
	}
}

func (s *session) writing(ctx context.Context, weight int64, change func() error) error {
	return s.holding(ctx, weight, func() error {
		switch {
		case s.readOnly:
			return segivf.ErrReadOnly
		case s.lost:
			return errLostWrites
		}
		return change()
	})
}

func (s *session) holding(ctx context.Context, weight int64, do func() error) error {
	if err := s.writers.Acquire(ctx, weight); err != nil {
		return err
	}
	defer s.writers.Release(weight)
	return do()
}

// current runs a read once the earlier writes are visible.
func current(run handler) handler {
	return func(s *session, ctx context.Context, c *call) error {
		if s.visible.Load() < s.written.Load() {
			stop := c.reportProgress()
			err := s.refresh(ctx, c)
			if stop(); err != nil {
				return err
			}
		}
		return run(s, ctx, c)
	}
}

// catchUp runs something that takes in all earlier writes, and then counts them in each of counts.
func (s *session) catchUp(ctx context.Context, do func(context.Context) error, counts ...*atomic.Int64) error {
	written := s.written.Load()
	if err := do(ctx); err != nil {
		return err
	}
	s.textIDs.Store(newNumbering(s.ix, 0).textIDs)
	for _, count := range counts {
		for old := count.Load(); old < written && !count.CompareAndSwap(old, written); {
			old = count.Load()
		}
	}
	return nil
}

func (s *session) pending() bool { return s.durable.Load() < s.written.Load() }

func (s *session) refresh(ctx context.Context, _ *call) error {
	return s.catchUp(ctx, s.ix.Refresh, &s.visible)
}

func (s *session) commit(ctx context.Context, _ *call) error {
	return s.catchUp(ctx, s.ix.Commit, &s.visible, &s.durable)
}

// discard needs all of writers.
func (s *session) discard(ctx context.Context) error {
	return s.catchUp(context.WithoutCancel(ctx), s.ix.Rollback, &s.visible, &s.durable)
}

func (s *session) rollback(ctx context.Context, _ *call) error {
	return s.holding(ctx, allWriters, func() error {
		err := s.discard(ctx)
		s.lost = s.lost && err != nil
		return err
	})
}

func (s *session) compact(ctx context.Context, _ *call) error { return s.ix.Compact(ctx, 1) }

func (s *session) backup(ctx context.Context, c *call) error {
	if s.pending() {
		return invalid("the index has writes that aren't committed; call commit() first")
	}
	to, err := s.locator.locate(ctx, c.Path)
	if err != nil {
		return err
	}
	to.TakeOver = c.TakeOver
	_, err = s.ix.BackupTo(ctx, to, c.Keep)
	return err
}

func (s *session) open(ctx context.Context, c *call) error {
	o := segivf.Options{ReadOnly: c.ReadOnly, Create: len(c.Columns) > 0, ClientIDs: true}
	o.Columns = map[string]segivf.Column{}
	for name, asked := range c.Columns {
		column, err := asked.column()
		if err != nil {
			return err
		}
		if name == "" && column.Kind == segivf.DenseColumn && column.Dim == 0 {
			s.wanted = column
		} else {
			o.Columns[name] = column
		}
	}
	return s.holding(ctx, allWriters, func() (err error) {
		s.path, s.readOnly = c.Path, c.ReadOnly
		s.locator = locator{cacheDir: c.CacheDir, cacheMiB: c.CacheSize, takeOver: c.TakeOver, lasting: true}
		s.ix, err = s.locator.open(ctx, c.Path, o)
		if err != nil {
			return err
		}
		s.textIDs.Store(newNumbering(s.ix, 0).textIDs)
		if stored, err := chooseColumn(s.ix, ""); err == nil {
			return asInput(cmp.Or(
				agree(c.Path, "metric", stored.Metric, s.wanted.Metric),
				agree(c.Path, "precision", stored.Precision, s.wanted.Precision)))
		}
		return nil
	})
}

// close leaves the index open if it is cancelled. After any other error, Python ends the process.
// It waits for other writes, but stops an add, which may take hours.
func (s *session) close(ctx context.Context, c *call) error {
	if stop := s.stopAdd.Load(); stop != nil {
		(*stop)(segivf.ErrClosed)
	}
	return s.holding(ctx, allWriters, func() (err error) {
		switch {
		case s.ix == nil:
			return nil
		case s.readOnly:
		case c.Discard:
			err = s.discard(ctx)
		case s.lost:
			return errors.Join(errLostWrites, s.ix.Close())
		default:
			err = s.commit(ctx, c)
		}
		if err != nil {
			return err // Close would commit.
		}
		return s.ix.Close()
	})
}
