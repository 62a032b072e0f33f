package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/iopath"
)

// candidates returns, in order, the directory's entries that could be collections. It forgets those that have gone.
func (s *Service) candidates(ctx context.Context) (bases []string, err error) {
	err = s.visit(ctx, func() error {
		entries, err := os.ReadDir(s.dir)
		for _, entry := range entries {
			if !entry.Type().IsRegular() && collectionFolder.MatchString(entry.Name()) {
				bases = append(bases, entry.Name())
			}
		}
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
	return names, nil
}

// exists reports whether a collection has the call's name itself. A damaged one exists.
func (c *Call) exists() (bool, error) {
	f := c.service.hold(folderOf(c.name))
	defer c.service.letGo(f)
	_, err := c.service.identify(c.ctx, f, c.name)
	if errors.Is(err, errAbsent) {
		return false, nil
	}
	return err == nil, err
}

// alone runs work once no other call uses the collection's folder. Later calls wait for it.
func (c *Call) alone(work func(f *folder, exists bool) error) error {
	f := c.service.hold(folderOf(c.name))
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

func (s *Service) scratch() string { return filepath.Join(s.dir, scratchPrefix+rand.Text()) }

// Create makes the collection.
func (c *Call) Create(columns map[string]segivf.Column, config Config) error {
	s := c.service
	if err := cmp.Or(s.Writable(), checkName(c.name), config.check()); err != nil {
		return err
	}
	first := &settings{Name: c.name, Metadata: config.Metadata}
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
		if err := s.shut(f.open.Load()); err != nil {
			s.Logger.Warn("cannot close a collection whose folder has gone", "collection", c.name, "error", err)
		}
		scratch := s.scratch()
		defer s.discard(scratch)
		if err := makeCollection(c.ctx, scratch, first, columns); err != nil {
			return err
		}
		if err := iopath.Rename(scratch, s.path(f)); err != nil {
			return err
		}
		s.Logger.Info("collection created", "collection", c.name, "folder", f.base)
		return iopath.SyncDir(s.dir)
	})
}

// vacant says why no collection can be made in a folder that has none.
func (c *Call) vacant(f *folder) error {
	if _, err := os.Lstat(c.service.path(f)); !errors.Is(err, fs.ErrNotExist) {
		const taken = "the folder %s is taken by something that this server did not make"
		return errors.Join(err, Conflict.Errorf(taken, f.base))
	}
	return c.notAlias()
}

// release closes a folder's collection so that it can be moved away, and fails if another process is writing it.
func (c *Call) release(f *folder) error {
	s := c.service
	if err := s.shut(f.open.Load()); err != nil {
		s.Logger.Warn("cannot close a collection that is being removed", "collection", c.name, "error", err)
	}
	if lock, err := iopath.OS(s.path(f)).Lock(); err == nil {
		_ = lock.Close() // nothing was written
	} else if errors.Is(err, segivf.ErrLocked) {
		return c.unusable(err)
	}
	return nil
}

// restoredPrefix starts the name of a verified folder that is about to replace the one that the rest names.
// Two folders can't change places in one rename, so a writer that starts finishes that work.
const restoredPrefix = ".segivf-restored-"

// replace makes the index in a scratch folder the call's collection, in place of any that has its name.
func (c *Call) replace(scratch string) error {
	s := c.service
	return c.alone(func(f *folder, exists bool) error {
		if !exists {
			if err := c.vacant(f); err != nil {
				return err
			}
		}
		if err := c.release(f); err != nil {
			return err
		}
		restored := filepath.Join(s.dir, restoredPrefix+f.base)
		if err := iopath.Rename(scratch, restored); err != nil {
			return err
		}
		defer s.discard(restored) // if it is still there the restore has failed, and must not happen later
		defer s.note(f, "", errAbsent)
		if err := iopath.SyncDir(s.dir); err != nil {
			return err
		}
		return s.finishRestore(f.base)
	})
}

// finishRestore moves a verified folder into its place.
func (s *Service) finishRestore(base string) error {
	place, old := filepath.Join(s.dir, base), s.scratch()
	if err := iopath.Rename(place, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := iopath.Rename(filepath.Join(s.dir, restoredPrefix+base), place); err != nil {
		_ = iopath.Rename(old, place) // there may have been none
		return err
	}
	if err := iopath.SyncDir(s.dir); err != nil {
		return err
	}
	s.discard(old)
	s.Logger.Info("collection restored", "folder", base)
	return nil
}

// awaitsRestore tells a follower why a collection may be absent for a moment.
func (s *Service) awaitsRestore(name string) bool {
	_, err := os.Lstat(filepath.Join(s.dir, restoredPrefix+folderOf(name)))
	return err == nil
}

// Delete deletes the collection with its aliases, even a damaged one, and reports whether there was one.
func (c *Call) Delete() (found bool, err error) {
	s := c.service
	if err := s.Writable(); err != nil {
		return false, err
	}
	err = c.alone(func(f *folder, exists bool) error {
		found = exists
		if !exists {
			return s.dropAliases(c.ctx, c.name) // a crash may have come between the two
		}
		if err := c.release(f); err != nil {
			return err
		}
		scratch := s.scratch()
		if err := iopath.Rename(s.path(f), scratch); err != nil {
			return err
		}
		s.note(f, "", errAbsent)
		f.operations.Store(0)
		if err := iopath.SyncDir(s.dir); err != nil {
			return err
		}
		s.discard(scratch)
		s.Logger.Info("collection deleted", "collection", c.name)
		return s.dropAliases(c.ctx, c.name)
	})
	return found, err
}
