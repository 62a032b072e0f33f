package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/remote"
)

const (
	// formerFolder has the backups of collections that have since been deleted, or made anew.
	formerFolder = ownFolder + "/former"
	// backupMark is the object that lets a backup change the indexes in a home. A server that writes there removes it.
	backupMark = "backup"
)

// Indexes returns the locations of the home's folders that hold an index, even a damaged one.
func (s *Service) Indexes(ctx context.Context) (all []segivf.Location, err error) {
	bases, err := s.home.folders(ctx)
	for _, base := range bases {
		if _, err := s.home.stored(ctx, base); !isAbsence(err) {
			all = append(all, s.home.location(base))
		}
	}
	return all, err
}

// Visit calls look with a fixed view of each collection in turn, and joins their errors. It passes over one that is
// deleted meanwhile.
func (s *Service) Visit(ctx context.Context, look func(name, folder string, view *segivf.Snapshot) error) error {
	bases, err := s.candidates(ctx)
	failures := []error{err}
	for i := 0; i < len(bases) && ctx.Err() == nil; i++ {
		if err := s.visitOne(ctx, bases[i], look); err != nil && !errors.Is(err, errAbsent) {
			failures = append(failures, fmt.Errorf("%s: %w", bases[i], err))
		}
	}
	return cmp.Or(ctx.Err(), errors.Join(failures...))
}

func (s *Service) visitOne(ctx context.Context, base string, look func(_, _ string, _ *segivf.Snapshot) error) error {
	f := s.hold(base)
	defer s.letGo(f)
	name, err := s.identify(ctx, f, "")
	if err == nil && name == "" {
		s.mu.Lock()
		err = cmp.Or(f.failure, errAbsent)
		s.mu.Unlock()
	}
	if err != nil {
		return err
	}
	c := s.Begin(ctx, name, func(int) error { return nil })
	defer c.End()
	c.SeeAllWrites()
	if err := c.read(); err != nil {
		return err
	}
	c.Leave()
	if c.folder != f {
		return fmt.Errorf("the folder %s has the same collection name, and hides it", c.folder.base)
	}
	err = look(name, base, c.snapshot)
	c.Failed(err)
	return err
}

// Backup makes another home hold the collections and the aliases, with so many generations of each collection. It
// goes on after a collection that fails. What the service lacks is set aside there, and never removed.
func (s *Service) Backup(ctx context.Context, at segivf.Location, keep int) (collections int, err error) {
	to, done, err := s.openBackup(ctx, at)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, done()) }()
	before, err := to.folders(ctx)
	if err != nil {
		return 0, err
	}
	aside := formerFolder + time.Now().UTC().Format("/2006-01-02-15-04-05.000/")
	failures := []error{s.Visit(ctx, func(_, base string, view *segivf.Snapshot) error {
		_, err := view.BackupTo(ctx, to.location(base), keep)
		if errors.Is(err, segivf.ErrInvalid) && slices.Contains(before, base) { // it holds another index
			if err := to.retire(ctx, base, aside+base); err != nil {
				return err
			}
			_, err = view.BackupTo(ctx, to.location(base), keep)
		}
		if err == nil {
			collections++
		}
		return err
	})}
	for _, base := range before {
		present, err := s.home.has(ctx, base)
		if err == nil && !present && holdsIndex(ctx, to, base) {
			err = to.retire(ctx, base, aside+base)
		}
		failures = append(failures, err)
	}
	return collections, errors.Join(append(failures, s.copyAliases(ctx, to))...)
}

func (s *Service) copyAliases(ctx context.Context, to home) error {
	table, err := s.latestAliases(ctx)
	if err != nil {
		return err
	}
	data, err := table.encode()
	if err != nil {
		return err
	}
	return to.writeAliases(ctx, data)
}

// holdsIndex counts a damaged one too, but not a folder that is someone else's.
func holdsIndex(ctx context.Context, h home, base string) bool {
	_, err := h.stored(ctx, base)
	return !isAbsence(err) && !errors.Is(err, fs.ErrPermission)
}

// mayHoldBackup refuses a home whose indexes are someone's own, since a backup would replace them or move them.
func mayHoldBackup(ctx context.Context, to home) error {
	if to.single() {
		return Invalid.Errorf("%s is one index, and so can't hold the backup of a folder of them", to.location(""))
	}
	if _, err := to.own().size(ctx, backupMark); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	bases, err := to.folders(ctx)
	for _, base := range bases {
		if holdsIndex(ctx, to, base) {
			const format = "%s holds the index %s, and is no backup or has been served for writing: choose a new folder"
			return Invalid.Errorf(format, to.location(""), base)
		}
	}
	return err
}

// openBackup opens a home as its writer.
func (s *Service) openBackup(ctx context.Context, at segivf.Location) (to home, done func() error, err error) {
	inBucket, own := hidden.Of(&at).Store != nil, s.home.location("")
	if !inBucket && !s.home.remote() && sameFolder(at.Path, own.Path) || inBucket && at.String() == own.String() {
		return nil, nil, Invalid.Errorf("%s can't be its own backup", at)
	}
	to, err = openHome(ctx, at, Options{Logger: s.Logger})
	if err != nil {
		return nil, nil, err
	}
	done = to.Close
	err = mayHoldBackup(ctx, to)
	if b, ok := to.(*bucket); ok && err == nil {
		// A backup that was cut short has left its lease, which soon expires.
		patience, cancel := context.WithTimeout(ctx, 3*backupLease)
		defer cancel()
		_, err = b.takeLease(patience, remote.LeaseConfig{Duration: backupLease, Wait: true})
		if err != nil && ctx.Err() == nil && patience.Err() != nil {
			err = fmt.Errorf("%s: %w", at, segivf.ErrLocked)
		}
		done = func() error { return errors.Join(b.releaseLease(), b.Close()) }
	}
	if err == nil {
		err = to.own().write(ctx, backupMark, "A backup of a segivf server keeps this folder up to date.\n")
	}
	if err != nil {
		return nil, nil, errors.Join(err, done())
	}
	return to, done, nil
}

func sameFolder(a, b string) bool {
	one, err := os.Stat(a)
	other, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(one, other)
}

// backupLease is how long a backup that has died keeps the next one out.
const backupLease = 15 * time.Second
