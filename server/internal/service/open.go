package service

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf"
)

// use returns the call's collection, which it opens if need be. That stays open until the call leaves it.
func (c *Call) use() (*collection, error) {
	s := c.service
	f, err := s.holdFor(c.ctx, c.name)
	if err != nil {
		return nil, err
	}
	if c.writes {
		f.writers.Add(1)
		defer f.writers.Add(-1)
	}
	for {
		if err := f.access.Acquire(c.ctx, 1); err != nil {
			s.letGo(f)
			return nil, err
		}
		col, err := c.opened(f)
		var suits bool
		if err == nil {
			suits, err = c.suits(col)
		}
		if suits && err == nil {
			return col, nil
		}
		f.access.Release(1)
		if err == nil {
			err = s.close(c.ctx, col)
		}
		if err != nil {
			s.letGo(f)
			return nil, err
		}
	}
}

// suits reports whether an open collection can serve the call. If not, it is to be opened again.
func (c *Call) suits(col *collection) (bool, error) {
	switch {
	case !col.follows():
		return c.stillWrites(col)
	case c.writes:
		return false, c.service.Writable()
	}
	return c.follow(col)
}

// leave ends a call's use of a folder.
func (s *Service) leave(f *folder) {
	f.access.Release(1)
	s.letGo(f)
}

// opened returns the folder's collection. The caller shares its access.
func (c *Call) opened(f *folder) (*collection, error) {
	if col := f.open.Load(); col != nil {
		return col, nil
	}
	if err := f.opening.Acquire(c.ctx, 1); err != nil {
		return nil, err
	}
	defer f.opening.Release(1)
	if col := f.open.Load(); col != nil {
		return col, nil
	}
	// Looking first keeps a request for an absent collection from closing another. In a bucket that would take as
	// long as opening it.
	s, name := c.service, strings.Clone(c.name)
	if !s.home.remote() {
		if _, err := s.identify(c.ctx, f, name); err != nil {
			return nil, err
		}
	}
	return s.inPlace(c.ctx, func() (*collection, error) {
		// Only a write locks an index that is someone else's, or claims one in a bucket, which takes many round trips.
		following := !s.leads.Load() || (f.borrowed.Load() || s.home.remote()) && f.writers.Load() == 0
		col, err := s.openCollection(c.ctx, f, name, following)
		if errors.Is(err, segivf.ErrLocked) && !c.writes {
			col, err = s.openCollection(c.ctx, f, name, true)
		}
		if c.ctx.Err() != nil && err != nil {
			return nil, err
		}
		s.note(f, name, err)
		switch {
		case isAbsence(err):
			return nil, errAbsent
		case err != nil:
			return nil, c.unusable(err)
		}
		f.open.Store(col)
		return col, nil
	})
}

// unusable tells a client that the fault is with this collection alone.
func (c *Call) unusable(err error) error {
	switch {
	case errors.Is(err, segivf.ErrLocked):
		return Unavailable.Errorf("collection `%s` is being written by another process: %v", c.name, err)
	case errors.Is(err, segivf.ErrTakenOver):
		return errNotWriter
	case errors.Is(err, segivf.ErrCorrupt):
		return Internal.Errorf("collection `%s` is damaged: %v", c.name, err)
	}
	return Internal.Errorf("collection `%s` can't be opened: %v", c.name, err)
}

// inPlace calls open once there is a place for another collection.
func (s *Service) inPlace(ctx context.Context, open func() (*collection, error)) (col *collection, err error) {
	s.arrive(1, nil)
	if err := s.places.Acquire(ctx, 1); err != nil {
		s.arrive(-1, nil)
		return nil, err
	}
	err = s.change(func() (err error) {
		col, err = open()
		if err == nil {
			s.arrive(-1, col)
		}
		return err
	})
	if err != nil {
		s.arrive(-1, nil)
		s.places.Release(1)
	}
	return col, err
}

// arrive counts collections that begin or end their opening, and takes in one that has opened.
func (s *Service) arrive(change int, col *collection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arriving += change
	if col != nil {
		s.staying[col] = struct{}{}
		s.opens++
	}
	s.trim()
}

// trim starts to close collections until there are places for those that wait, and the rest fit in their memory.
// One that is in use gives up its place when its calls have ended, but stays for memory, or two large ones would
// close each other at every call. The caller holds mu.
func (s *Service) trim() {
	for len(s.staying) > 0 {
		var next *collection
		var memory int64
		for col := range s.staying {
			memory += col.heap.Load()
			if next == nil || col.closesBefore(next) {
				next = col
			}
		}
		crowded := len(s.staying)+s.arriving > s.MaxOpen
		heavy := memory > s.OpenMemory && len(s.staying) > 1 && next.folder.holders == 0
		if !crowded && !heavy {
			return
		}
		s.closeSoon(next)
	}
}

// closesBefore orders collections by what closing them would waste: the wait of calls, then a merge, then a
// likely next use. The caller holds the service's mu.
func (c *collection) closesBefore(other *collection) bool {
	if inUse, otherInUse := c.folder.holders > 0, other.folder.holders > 0; inUse != otherInUse {
		return otherInUse
	}
	if merging, otherMerging := c.merging.Load(), other.merging.Load(); merging != otherMerging {
		return otherMerging
	}
	return c.used.Load() < other.used.Load()
}

// closeSoon closes a collection on another goroutine. The caller holds mu.
func (s *Service) closeSoon(col *collection) {
	delete(s.staying, col)
	go s.close(context.Background(), col) //nolint:errcheck // it fails only after Close, which has closed them all
}

// close waits for the calls that use a collection, and closes it. Later calls wait, and then open it again.
func (s *Service) close(ctx context.Context, col *collection) error {
	f := s.hold(col.folder.base)
	defer s.letGo(f)
	if err := f.access.Acquire(ctx, whole); err != nil {
		return err
	}
	defer f.access.Release(whole)
	return s.change(func() error {
		if err := s.shut(col); err != nil {
			s.Logger.Warn("cannot close a collection", "collection", col.name, "error", err)
		}
		return nil
	})
}

// shut closes a collection at once and frees its place, unless it is nil or has been shut.
func (s *Service) shut(col *collection) error {
	if col == nil || !col.folder.open.CompareAndSwap(col, nil) {
		return nil
	}
	s.mu.Lock()
	delete(s.staying, col)
	s.mu.Unlock()
	defer s.places.Release(1)
	return col.close()
}

// started is the origin of a moment.
var started = time.Now()

// moment is a time that can be shared without a lock.
type moment struct{ atomic.Int64 }

func (m *moment) set(t time.Time)    { m.Store(int64(t.Sub(started))) }
func (m *moment) setToNow()          { m.set(time.Now()) }
func (m *moment) age() time.Duration { return time.Since(started) - time.Duration(m.Load()) }
