package service

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/segivf/segivf"
)

// candidates returns, in order, the directory's entries that could be collections. It forgets those that have gone.
func (s *Service) candidates(ctx context.Context) (bases []string, err error) {
	err = s.visit(ctx, func() (err error) {
		bases, err = s.home.folders(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, f := range s.known() {
		if _, listed := slices.BinarySearch(bases, f.base); !listed {
			_, _ = s.nameAt(ctx, f.base) // it notes the absence
		}
	}
	return bases, nil
}

// nameAt returns the name of a folder's collection, or "" if there is none or it can't be told.
func (s *Service) nameAt(ctx context.Context, base string) (string, error) {
	f := s.hold(base)
	defer s.letGo(f)
	name, err := s.identify(ctx, f, "")
	if errors.Is(err, errAbsent) {
		return "", nil
	}
	return name, err
}

// nameCost is about the memory that listing one collection takes.
const nameCost = 1 << 10

// Names returns the names of all the collections, in order.
func (c *Call) Names() (names []string, err error) {
	bases, err := c.service.candidates(c.ctx)
	if err := cmp.Or(err, c.spend(nameCost*len(bases))); err != nil {
		return nil, err
	}
	for _, base := range bases {
		name, err := c.service.nameAt(c.ctx, base)
		if err != nil {
			return nil, err
		}
		if name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// exists reports whether a collection has the call's name itself. A damaged one exists.
func (c *Call) exists() (bool, error) {
	f, err := c.service.holdFor(c.ctx, c.name)
	if err != nil {
		return false, err
	}
	defer c.service.letGo(f)
	_, err = c.service.identify(c.ctx, f, c.name)
	if errors.Is(err, errAbsent) {
		return false, nil
	}
	return err == nil, err
}

// alone runs work once no other call uses the collection's folder. Later calls wait for it.
func (c *Call) alone(work func(f *folder, exists bool) error) error {
	f, err := c.service.holdFor(c.ctx, c.name)
	if err != nil {
		return err
	}
	defer c.service.letGo(f)
	if err := f.access.Acquire(c.ctx, whole); err != nil {
		return err
	}
	defer f.access.Release(whole)
	exists, err := c.exists()
	if err != nil {
		return err
	}
	return c.service.visit(c.ctx, func() error { return work(f, exists) })
}

// Create makes the collection.
func (c *Call) Create(columns map[string]segivf.Column, config Config) error {
	s := c.service
	if err := cmp.Or(s.Writable(), checkName(c.name), config.check()); err != nil {
		return err
	}
	first := &settings{Name: c.name, Metadata: config.Metadata}
	first.Unindexed = config.Indexing != nil && !*config.Indexing
	c.columns = columns
	if err := c.configure(first, config); err != nil {
		return err
	}
	conflict := Conflict.Errorf("Collection already exists: `%s`", c.name)
	// Clients try this whenever they start, which must not hold up the collection's other calls.
	if exists, err := c.exists(); exists || err != nil {
		return cmp.Or(err, conflict)
	}
	return c.alone(func(f *folder, exists bool) error {
		if exists {
			return conflict
		}
		if err := c.vacant(f); err != nil {
			return err
		}
		c.release(f)
		scratch := s.scratch()
		defer s.discard(scratch)
		if err := makeCollection(c.ctx, scratch, first, columns); err != nil {
			return err
		}
		if err := s.home.create(c.ctx, f.base, scratch); err != nil {
			return err
		}
		s.Logger.Info("collection created", "collection", c.name, "folder", f.base)
		return nil
	})
}

// vacant says why no collection can be made in a folder that has none.
func (c *Call) vacant(f *folder) error {
	return cmp.Or(c.service.home.vacant(c.ctx, f.base), c.notAlias())
}

// release closes a folder's collection, if it is open, since the folder is to change.
func (c *Call) release(f *folder) {
	if err := c.service.shut(f.open.Load()); err != nil {
		c.service.Logger.Warn("cannot close a collection that is going", "collection", c.name, "error", err)
	}
}

// forget drops what was known of a folder, after an attempt to replace or remove it.
func (c *Call) forget(f *folder, err error) error {
	if errors.Is(err, segivf.ErrLocked) {
		return c.unusable(err)
	}
	c.service.note(f, "", errAbsent)
	return err
}

// replace makes the index in a scratch folder the call's collection, in place of any that has its name.
func (c *Call) replace(scratch string) error {
	return c.alone(func(f *folder, exists bool) error {
		if !exists {
			if err := c.vacant(f); err != nil {
				return err
			}
		}
		c.release(f)
		return c.forget(f, c.service.home.replace(c.ctx, f.base, scratch))
	})
}

// Delete deletes the collection with its aliases, even a damaged one, and reports whether there was one.
func (c *Call) Delete() (found bool, err error) {
	s := c.service
	if err := s.Writable(); err != nil {
		return false, err
	}
	err = c.alone(func(f *folder, exists bool) error {
		found = exists
		if !exists { // an earlier deletion may have been cut short
			var err error
			if s.home.remote() && !s.home.single() {
				err = s.home.remove(c.ctx, f.base)
			}
			return errors.Join(err, s.dropAliases(c.ctx, c.name))
		}
		c.release(f)
		if err := c.forget(f, s.home.remove(c.ctx, f.base)); err != nil {
			return err
		}
		f.operations.Store(0)
		s.Logger.Info("collection deleted", "collection", c.name)
		return s.dropAliases(c.ctx, c.name)
	})
	return found, err
}
