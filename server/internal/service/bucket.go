package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/remote"
)

// aliasesIndex has no rows. Its checkpoint is the aliases, so that a writer that has been replaced can't change them.
const aliasesIndex = ownFolder + "/" + aliasesObject

// bucket is a home in an object store.
type bucket struct {
	root   segivf.Location
	only   string          // as in a directory
	local  *iopath.Staging // holds the scratch folders; nil if read-only
	logger *slog.Logger
	lease  atomic.Pointer[remote.Lease] // nil unless this process writes

	// trust is how long a folder that was seen is taken to be there.
	trust    time.Duration
	seen     sync.Map // of sightings, by folder
	removals atomic.Int64
}

// A sighting of a folder is void if any has been removed since the look began.
type sighting struct {
	at       time.Time
	removals int64
}

func (b *bucket) trusts(s sighting) bool {
	return time.Since(s.at) < b.trust && s.removals == b.removals.Load()
}

func openBucket(ctx context.Context, root segivf.Location, o Options) (*bucket, error) {
	b := &bucket{root: root, logger: o.Logger, trust: o.Follow}
	b.root.TakeOver = false // only the lease is taken so
	commits, err := root.Backups(ctx)
	if len(commits) > 0 {
		b.only = path.Base(root.Path)
	}
	switch {
	case err != nil || o.Engine.ReadOnly:
	case root.Cache != nil:
		b.local, err = hidden.Of(root.Cache).Staging()
	default:
		b.local, err = iopath.NewStaging("") // among the temporary files
	}
	return b, err
}

func (b *bucket) Close() error {
	if b.local != nil {
		b.local.Close()
	}
	return nil
}

func (b *bucket) remote() bool { return true }

func (b *bucket) single() bool { return b.only != "" }

func (b *bucket) place() remote.Place { return hidden.Of(&b.root).Place(b.root.Path) }

func (b *bucket) own() objects { return objects{hidden.Of(&b.root).Store, b.root.Join(ownFolder).Path} }

func (b *bucket) scratch() string { return b.local.Path(rand.Text()) }

func (b *bucket) location(base string) segivf.Location {
	at := b.root
	hidden.Of(&at).Lease = b.lease.Load()
	if base == b.only || base == "" {
		return at
	}
	return at.Join(base)
}

func (b *bucket) folders(ctx context.Context) ([]string, error) {
	if b.only != "" {
		return []string{b.only}, nil
	}
	removals := b.removals.Load()
	bases, err := b.place().Indexes(ctx)
	if err != nil {
		return nil, err
	}
	bases = slices.DeleteFunc(bases, func(base string) bool { return !mayBeServed(base) })
	b.seen.Clear()
	for _, base := range bases {
		b.seen.Store(base, sighting{time.Now(), removals})
	}
	return bases, nil
}

func (b *bucket) has(ctx context.Context, base string) (bool, error) {
	if b.only != "" {
		return base == b.only, nil
	}
	if seen, ok := b.seen.Load(base); ok && b.trusts(seen.(sighting)) {
		return true, nil
	}
	removals := b.removals.Load()
	commits, err := b.location(base).Backups(ctx)
	if len(commits) == 0 && !errors.Is(err, segivf.ErrCorrupt) {
		b.seen.Delete(base)
		return false, err
	}
	b.seen.Store(base, sighting{time.Now(), removals})
	return true, nil
}

func (b *bucket) hasExactly(ctx context.Context, base string) (bool, error) {
	if base != b.only && !mayBeServed(base) {
		return false, nil
	}
	return b.has(ctx, base)
}

// stored opens the index only if the folder doesn't give its name.
func (b *bucket) stored(ctx context.Context, base string) (stored, error) {
	if !hashedFolder.MatchString(base) {
		return stored{}, nil
	}
	return peekStored(ctx, b, base)
}

func (b *bucket) open(ctx context.Context, base string, o segivf.Options) (*segivf.Index, watch, error) {
	if b.only != "" && base != b.only {
		return nil, nil, errAbsent
	}
	at := b.location(base)
	if !o.ReadOnly && hidden.Of(&at).Lease == nil {
		return nil, nil, segivf.ErrTakenOver
	}
	index, err := at.Open(ctx, o)
	if err != nil || !o.ReadOnly {
		return index, nil, err
	}
	return index, byRefresh{}, nil
}

// byRefresh learns of a deletion when a refresh finds no index. One that finds another index moves on to that.
type byRefresh struct{}

func (byRefresh) replaced(failure error) bool { return errors.Is(failure, segivf.ErrNoIndex) }

func (byRefresh) Close() error { return nil }

func (b *bucket) vacant(context.Context, string) error { return fixed(b.only) }

// leased returns the location of a folder, for a change.
func (b *bucket) leased(base string) (segivf.Location, error) {
	at := b.location(base)
	if hidden.Of(&at).Lease == nil {
		return at, segivf.ErrTakenOver
	}
	return at, nil
}

// briefly opens an index that is only copied or looked at.
var briefly = segivf.Options{ReadOnly: true, NoPin: true}

// put runs send on the index in a scratch folder, and on the location of the folder that it is for.
func (b *bucket) put(base, scratch string, send func(*segivf.Index, segivf.Location) error) error {
	to, err := b.leased(base)
	if err := errors.Join(fixed(b.only), err); err != nil {
		return err
	}
	index, err := segivf.Open(scratch, briefly)
	if err != nil {
		return err
	}
	return errors.Join(send(index, to), index.Close())
}

func (b *bucket) create(ctx context.Context, base, scratch string) error {
	return b.put(base, scratch, func(index *segivf.Index, to segivf.Location) error {
		_, err := index.BackupTo(ctx, to, 1) // which refuses an index that has appeared meanwhile
		return err
	})
}

// replace is one commit, so a failure leaves nothing to be finished.
func (b *bucket) replace(ctx context.Context, base, scratch string) error {
	err := b.put(base, scratch, func(index *segivf.Index, to segivf.Location) error {
		return hidden.Of(index).CopyOver(ctx, to)
	})
	if err == nil {
		b.logger.Info("collection restored", "folder", base)
	}
	return err
}

func (b *bucket) awaitsRestore(string) bool { return false }

// remove goes on when its client has gone, since nothing else would free the objects.
func (b *bucket) remove(ctx context.Context, base string) error {
	at, err := b.leased(base)
	if err := errors.Join(fixed(b.only), err); err != nil {
		return err
	}
	defer b.removals.Add(1)
	defer b.seen.Delete(base)
	if err := at.Delete(context.WithoutCancel(ctx)); !errors.Is(err, segivf.ErrNoIndex) {
		return err
	}
	return nil
}

// retire copies every generation before it removes any.
func (b *bucket) retire(ctx context.Context, base, to string) error {
	from := b.location(base)
	kept, err := from.Backups(ctx)
	if len(kept) == 0 {
		return cmp.Or(err, fmt.Errorf("%s has no generation that can be read", from))
	}
	for _, one := range slices.Backward(kept) {
		index, err := from.OpenBackup(ctx, one.Generation, briefly)
		if err != nil {
			return err
		}
		_, err = index.BackupTo(ctx, b.location(to), len(kept))
		if err := errors.Join(err, index.Close()); err != nil {
			return err
		}
	}
	return b.remove(ctx, base)
}

func (b *bucket) readAliases(ctx context.Context) ([]byte, error) {
	index, err := b.location(aliasesIndex).Open(ctx, briefly)
	if errors.Is(err, segivf.ErrNoIndex) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	data := index.Checkpoint()
	if len(data) == 0 {
		err = fs.ErrNotExist
	}
	return data, errors.Join(err, index.Close())
}

// writeAliases only shuts out earlier writers, if data is nil.
func (b *bucket) writeAliases(ctx context.Context, data []byte) error {
	at, err := b.leased(aliasesIndex)
	if err != nil {
		return err
	}
	index, err := at.Open(ctx, segivf.Options{Create: true})
	if err != nil {
		return err
	}
	if data != nil {
		var batch segivf.Batch
		batch.SetCheckpoint(data)
		err = index.Write(ctx, &batch)
	}
	return errors.Join(err, index.Close())
}

// takeLease makes this process the one that writes.
func (b *bucket) takeLease(ctx context.Context, config remote.LeaseConfig) (*remote.Lease, error) {
	config.Logger = b.logger
	lease, err := b.place().In(ownFolder).TakeLease(ctx, config)
	if err != nil {
		return nil, err
	}
	b.lease.Store(lease)
	b.seen.Clear()
	if err := b.writeAliases(ctx, nil); err != nil {
		return nil, errors.Join(err, b.releaseLease())
	}
	return lease, nil
}

// releaseTime bounds the wait for a store that is failing. A standby then waits for the lease to expire.
const releaseTime = 5 * time.Second

func (b *bucket) releaseLease() error {
	lease := b.lease.Swap(nil)
	if lease == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTime)
	defer cancel()
	return lease.Release(ctx)
}
