package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/iopath"
)

// Restore says how to restore a snapshot.
type Restore struct {
	// Scope is what to take from it. One collection can be taken from a snapshot of the storage, by its name.
	Scope Scope
	// Checksum, unless it is empty, is the SHA-256 that the archive must have, in hex.
	Checksum string
	// Priority chooses between the snapshot and a cluster's other replicas. There are none, so it is only checked.
	Priority string
	Wait     bool
}

var checksumText = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

func (c *Call) checkRestore(r Restore) error {
	switch {
	case r.Checksum != "" && !checksumText.MatchString(r.Checksum):
		return OutOfBounds.Errorf("checksum must be a SHA-256, as 64 hexadecimal digits")
	case !slices.Contains([]string{"", "snapshot", "replica", "no_sync"}, r.Priority):
		return Invalid.Errorf("priority is %.40q, but must be snapshot, replica or no_sync", r.Priority)
	case r.Scope == OfCollection:
		err := cmp.Or(c.service.Writable(), c.resolve(false))
		return cmp.Or(err, checkName(c.name))
	}
	return c.service.Writable()
}

// Upload restores from an archive, which it reads to its end even if r.Wait is not set. It makes the collections
// that are absent and replaces the others, each in one step, and only once all have been verified.
func (c *Call) Upload(archive io.Reader, r Restore) error {
	if err := c.checkRestore(r); err != nil {
		return err
	}
	s := c.service
	if err := s.jobs.arriving.Acquire(c.ctx, 1); err != nil {
		return err
	}
	scratch := s.scratch()
	contents, err := c.receive(archive, r, scratch)
	s.jobs.arriving.Release(1)
	if err != nil {
		s.discard(scratch)
		return err
	}
	return c.job("restore a snapshot", scratch, r.Wait, func(job *Call) error { return job.restore(contents) })
}

// Source opens an archive.
type Source func(context.Context) (io.ReadCloser, error)

// Recover is Upload, from a source that is opened when the work begins.
func (c *Call) Recover(open Source, r Restore) error {
	if err := c.checkRestore(r); err != nil {
		return err
	}
	scratch := c.service.scratch()
	return c.job("restore a snapshot", scratch, r.Wait, func(job *Call) error {
		archive, err := open(job.ctx)
		if err != nil {
			return err
		}
		defer archive.Close() //nolint:errcheck // only read
		contents, err := job.receive(archive, r, scratch)
		if err != nil {
			return err
		}
		return job.restore(contents)
	})
}

// receive unpacks an archive within the limit on its size, and compares its checksum.
func (c *Call) receive(archive io.Reader, r Restore, scratch string) (unpacked, error) {
	digest, most := sha256.New(), c.service.MaxSnapshotBytes
	limited := &io.LimitedReader{R: io.TeeReader(c.reader(archive), digest), N: most + 1}
	contents, err := c.unpack(limited, r.Scope, scratch)
	if err == nil {
		_, err = io.Copy(io.Discard, limited)
	}
	switch sum := hex.EncodeToString(digest.Sum(nil)); {
	case limited.N == 0:
		err = Invalid.Errorf("the snapshot is larger than the limit of %d bytes", most)
	case err == nil && r.Checksum != "" && !strings.EqualFold(sum, r.Checksum):
		err = Invalid.Errorf("checksum mismatch: the snapshot's is %s, not %s", sum, r.Checksum)
	}
	return contents, err
}

// restore verifies all the contents, and then puts them in place.
func (c *Call) restore(contents unpacked) error {
	s, names := c.service, slices.Sorted(maps.Keys(contents.folders))
	for _, name := range names {
		one := s.Begin(c.ctx, name, c.spend)
		if name == "" {
			return Invalid.Errorf("a collection in the snapshot has no name")
		}
		if err := cmp.Or(checkName(name), one.notAlias()); err != nil {
			return err
		}
		if err := one.adopt(contents.folders[name]); err != nil {
			return err
		}
	}
	aliases, err := c.restorable(contents)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := s.Begin(c.ctx, name, c.spend).replace(contents.folders[name]); err != nil {
			return err
		}
	}
	for changes := range slices.Chunk(aliases, MaxBatch) {
		if err := c.ChangeAliases(changes); err != nil {
			return err
		}
	}
	return nil
}

// restorable returns the changes that give the restored collections their aliases, if those can be made.
func (c *Call) restorable(contents unpacked) (changes []AliasChange, err error) {
	for alias, collection := range contents.aliases {
		if contents.folders[collection] == "" {
			continue // it was deleted while the snapshot was being made
		}
		taken, err := c.service.Begin(c.ctx, alias, c.spend).exists()
		if err != nil {
			return nil, err
		}
		change := AliasChange{Action: CreateAlias, Alias: alias, Collection: collection}
		collections := map[string]bool{alias: taken || contents.folders[alias] != ""}
		collections[collection] = true
		if err := change.apply(aliasTable{}, collections); err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// adopt reads every byte of an unpacked index, and gives it the call's name.
func (c *Call) adopt(folder string) error {
	if err := iopath.SyncDir(folder); err != nil {
		return err
	}
	o := c.service.Engine
	o.NoPin, o.Audit = true, 0
	index, err := segivf.Open(folder, o)
	if err == nil {
		err = index.Check(c.ctx)
		if err == nil {
			err = c.rename(index)
		}
		err = errors.Join(err, index.Close())
	}
	_, diskFailed := errors.AsType[*fs.PathError](err)
	if err == nil || c.ctx.Err() != nil || diskFailed && !errors.Is(err, segivf.ErrCorrupt) {
		return err
	}
	fault := strings.ReplaceAll(err.Error(), folder, folderOf(c.name))
	return Invalid.Errorf("the snapshot of `%s` can't be used: %.1000s", c.name, fault)
}

// rename puts the call's name in an index's settings.
func (c *Call) rename(index *segivf.Index) error {
	s, err := storedOf(index).read()
	switch {
	case err != nil:
		return err
	case s.Name == c.name:
		return nil
	}
	s.Name = c.name
	return s.commit(c.ctx, index)
}
