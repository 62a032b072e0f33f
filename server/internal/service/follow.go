package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/segivf/segivf"
)

const (
	// refreshPatience is how long after a refresh began calls stop waiting for it, and are answered from the commit
	// before. A longer time would hold them up while a store is failing, and a shorter one show more old answers.
	refreshPatience = 2 * time.Second
	// remoteInterest is how long after its last call a collection in a bucket is followed ahead of the next, which
	// then needn't wait for a round trip. That costs up to eight small requests a second.
	remoteInterest = 10 * time.Second
)

// refresh is one look of a follower for a newer commit.
type refresh struct {
	began time.Time
	done  chan struct{}

	gone bool // the collection has left its folder
	err  error
}

func newRefresh() *refresh { return &refresh{began: time.Now(), done: make(chan struct{})} }

// await reports whether the refresh ends before the context and the patience do.
func (r *refresh) await(ctx context.Context) bool {
	patience, cancel := context.WithDeadline(ctx, r.began.Add(refreshPatience))
	defer cancel()
	select {
	case <-r.done:
	case <-patience.Done():
	}
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// refreshing returns the collection's refresh that is under way, or begins one.
func (s *Service) refreshing(col *collection) *refresh {
	col.following.Lock()
	defer col.following.Unlock()
	if col.refresh == nil {
		col.refresh = newRefresh()
		go s.finishRefresh(col, col.refresh)
	}
	return col.refresh
}

func (s *Service) finishRefresh(col *collection, r *refresh) {
	defer close(r.done)
	r.gone = col.watch.replaced(nil)
	if !r.gone {
		padded := storedOf(col.index).collection // an index with other ids must be opened afresh
		r.err = col.index.Refresh(s.jobs.ctx)
		r.gone = r.err != nil && col.watch.replaced(r.err) || r.err == nil && storedOf(col.index).collection != padded
	}
	if r.gone {
		return // it stays the collection's refresh, for every later call to see
	}
	col.loadColumns()
	col.changed.Store(true)
	if !errors.Is(r.err, segivf.ErrClosed) && s.jobs.ctx.Err() == nil {
		s.note(col.folder, col.name, r.err) // after a failure, it goes on answering from the commit before
	}
	col.following.Lock()
	defer col.following.Unlock()
	col.refresh = nil
	col.followed.set(r.began)
}

// followAhead begins a refresh that calls would soon have to wait for. It reports false once the collection has gone.
func (s *Service) followAhead(col *collection) bool {
	if col.used.age() >= s.interest() || col.followed.age() < s.Follow/2 {
		return true
	}
	r := s.refreshing(col)
	select {
	case <-r.done:
		return !r.gone
	default:
		return true
	}
}

// interest is how long after a call more of them are expected.
func (s *Service) interest() time.Duration {
	if s.home.remote() {
		return max(s.Follow, remoteInterest)
	}
	return s.Follow
}

// SeeAllWrites makes the call see every write that was acknowledged before now, even on a follower.
func (c *Call) SeeAllWrites() { c.since = time.Now() }

// follow brings a follower's collection as near to the latest commit as the call needs. It reports whether the
// collection is still in its folder.
func (c *Call) follow(col *collection) (present bool, err error) {
	if !c.since.IsZero() {
		return c.catchUp(col)
	}
	if col.followed.age() < c.service.Follow {
		return true, nil
	}
	if r := c.service.refreshing(col); r.await(c.ctx) {
		return !r.gone, nil
	}
	return true, c.ctx.Err()
}

func (c *Call) catchUp(col *collection) (present bool, err error) {
	if hosted := c.service.Hosted; hosted != nil {
		if err := hosted.CatchUp(c.ctx); err != nil {
			return true, cmp.Or(c.ctx.Err(), c.cannotCatchUp(err))
		}
	}
	for col.opened.Before(c.since) {
		r := c.service.refreshing(col)
		select {
		case <-r.done:
		case <-c.ctx.Done():
			return true, c.ctx.Err()
		}
		switch {
		case r.gone:
			return false, nil
		case r.began.Before(c.since):
		case r.err != nil:
			return true, c.cannotCatchUp(r.err)
		default:
			return true, nil
		}
	}
	return true, nil
}

func (c *Call) cannotCatchUp(err error) error {
	return Unavailable.Errorf("cannot learn of the latest writes to `%s`: %v", c.name, err)
}
