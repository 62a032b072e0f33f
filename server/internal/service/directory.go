package service

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

const (
	// scratchPrefix starts the name of a folder whose collection is not yet made, or is deleted.
	// One rename to or from it makes either change atomic.
	scratchPrefix = ".segivf-scratch-"
	// restoredPrefix starts the name of a verified folder that is about to replace the one that the rest names.
	// Two folders can't change places in one rename, so a writer that starts finishes that work.
	restoredPrefix = ".segivf-restored-"
	// lockFolder holds the lock of the directory's one writer, where the directory itself can't be locked.
	lockFolder = ".segivf-lock"
)

// directory is a home on a file system.
type directory struct {
	dir string
	// only is set if dir is itself an index. It is then the name of the one folder.
	only   string
	lock   io.Closer // nil if read-only
	logger *slog.Logger
}

// openDirectory creates and locks dir, and removes what a crash left in it, unless it is to be read only.
func openDirectory(dir string, readOnly bool, logger *slog.Logger) (d *directory, err error) {
	if err := iopath.CheckPath(dir); err != nil {
		return nil, err
	}
	if !readOnly {
		if err := iopath.MakeDir(dir); err != nil {
			return nil, err
		}
	}
	d = &directory{dir: dir, logger: logger}
	files, err := iopath.OS(dir).List()
	if err == nil && slices.ContainsFunc(files, segment.Owned) && !d.belongsToServer() {
		d.only, err = filepath.Abs(dir)
		d.only = filepath.Base(d.only)
	}
	if err != nil || readOnly {
		return d, err
	}
	if err := d.takeLock(); err != nil {
		return nil, err
	}
	if err := d.recover(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// belongsToServer reports whether a server has made collections in the directory, and not the directory itself.
// An index that is then added there by mistake must not hide them.
func (d *directory) belongsToServer() bool {
	isCollection := func(base string) bool {
		manifest, err := segment.LatestManifest(iopath.OS(d.path(base)), "")
		return err == nil && pointid.IsCollection(manifest.Checkpoint)
	}
	bases, _ := d.folders(context.Background()) // a fault shows when they are served
	return slices.ContainsFunc(bases, isCollection) && !isCollection("")
}

func (d *directory) takeLock() (err error) {
	if d.only == "" { // an index's own writer locks its directory
		d.lock, err = iopath.LockDir(d.dir)
		if err == nil || errors.Is(err, segivf.ErrLocked) {
			return err
		}
	}
	inner := filepath.Join(d.dir, lockFolder)
	if err := iopath.MakeDir(inner); err != nil {
		return err
	}
	d.lock, err = iopath.OS(inner).Lock()
	return err
}

func (d *directory) recover() error {
	entries, err := os.ReadDir(d.dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		if strings.HasPrefix(entries[i].Name(), scratchPrefix) {
			discard(d.logger, filepath.Join(d.dir, entries[i].Name()))
		}
		if base, verified := strings.CutPrefix(entries[i].Name(), restoredPrefix); verified {
			err = d.finishRestore(base)
		}
	}
	return err
}

func (d *directory) Close() error {
	if d.lock == nil {
		return nil
	}
	return d.lock.Close()
}

func (d *directory) scratch() string { return filepath.Join(d.dir, scratchPrefix+rand.Text()) }

func discard(logger *slog.Logger, scratch string) {
	if err := os.RemoveAll(scratch); err != nil {
		logger.Warn("cannot remove a folder until the next start", "error", err)
	}
}

func (d *directory) path(base string) string {
	if base == d.only {
		return d.dir
	}
	return filepath.Join(d.dir, base)
}

func (d *directory) remote() bool { return false }

func (d *directory) single() bool { return d.only != "" }

func (d *directory) location(base string) segivf.Location { return segivf.Location{Path: d.path(base)} }

func (d *directory) own() objects { return localObjects(d.dir) }

func (d *directory) readAliases(ctx context.Context) ([]byte, error) {
	return d.own().read(ctx, aliasesObject, maxAliasesBytes)
}

func (d *directory) writeAliases(ctx context.Context, data []byte) error {
	return d.own().write(ctx, aliasesObject, string(data))
}

func (d *directory) retire(_ context.Context, base, to string) error {
	if err := iopath.MakeDir(filepath.Dir(d.path(to))); err != nil {
		return err
	}
	if err := iopath.Rename(d.path(base), d.path(to)); err != nil {
		return err
	}
	return errors.Join(iopath.SyncDir(filepath.Dir(d.path(to))), iopath.SyncDir(d.dir))
}

func (d *directory) folders(context.Context) (bases []string, err error) {
	if d.only != "" {
		return []string{d.only}, nil
	}
	entries, err := os.ReadDir(d.dir)
	for _, entry := range entries {
		if !entry.Type().IsRegular() && mayBeServed(entry.Name()) {
			bases = append(bases, entry.Name())
		}
	}
	return bases, err
}

func (d *directory) has(_ context.Context, base string) (bool, error) { return d.present(base), nil }

// present reports false only if there is no such folder. Any other fault shows when the folder is read.
func (d *directory) present(base string) bool {
	if d.only != "" && base != d.only {
		return false
	}
	info, err := os.Stat(d.path(base))
	return err == nil && info.IsDir() || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// hasExactly goes by the listing, since a file system may ignore case, or a dot at the end.
func (d *directory) hasExactly(ctx context.Context, base string) (bool, error) {
	if base != d.only && !mayBeServed(base) || !d.present(base) {
		return false, nil
	}
	bases, err := d.folders(ctx)
	return slices.Contains(bases, base), err
}

// stored reads the manifest alone, which is several times quicker than opening the index. No log can hold another
// name, since a collection is closed before it gets its folder.
func (d *directory) stored(ctx context.Context, base string) (stored, error) {
	manifest, err := segment.LatestManifest(iopath.OS(d.path(base)), "")
	if err != nil { // a writer may have replaced that manifest meanwhile, which Open allows for
		return peekStored(ctx, d, base)
	}
	return storedIn(manifest.Checkpoint, manifest.Schema.Settings), nil
}

func (d *directory) open(_ context.Context, base string, o segivf.Options) (*segivf.Index, watch, error) {
	var held heldFolder
	if o.ReadOnly {
		var err error
		held.File, err = os.Open(d.path(base))
		if err != nil {
			return nil, nil, err
		}
	}
	index, err := segivf.Open(d.path(base), o)
	switch {
	case !o.ReadOnly:
		return index, nil, err
	case err != nil:
		return nil, nil, errors.Join(err, held.Close())
	}
	return index, held, nil
}

// heldFolder is kept open, so that no new folder can take its identity.
type heldFolder struct{ *os.File }

func (h heldFolder) replaced(error) bool {
	now, err := os.Stat(h.Name())
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	opened, err := h.Stat()
	return err != nil || !os.SameFile(opened, now)
}

func (d *directory) vacant(_ context.Context, base string) error {
	if err := fixed(d.only); err != nil {
		return err
	}
	if _, err := os.Lstat(d.path(base)); !errors.Is(err, fs.ErrNotExist) {
		const taken = "the folder %s is taken by something that is not an index"
		return errors.Join(err, Conflict.Errorf(taken, base))
	}
	return nil
}

// removable fails if another process is writing a folder's index, or if someone's own files would go with it.
func (d *directory) removable(ctx context.Context, base string) error {
	if err := fixed(d.only); err != nil {
		return err
	}
	if lock, err := iopath.OS(d.path(base)).Lock(); err == nil {
		_ = lock.Close() // nothing was written
	} else if errors.Is(err, segivf.ErrLocked) {
		return err
	}
	if own, err := d.stored(ctx, base); err == nil && own.collection || err != nil && folderOf(base) == base {
		return nil // the server made the folder, or can't tell
	}
	entries, _ := os.ReadDir(d.path(base))
	for _, entry := range entries {
		if name := entry.Name(); !segment.Owned(name) && name != "LOCK" && !strings.HasPrefix(name, ownFolder) {
			return Conflict.Errorf("the folder %s also holds %.100q, which is not part of its index", base, name)
		}
	}
	return nil
}

func (d *directory) create(_ context.Context, base, scratch string) error {
	if err := iopath.Rename(scratch, d.path(base)); err != nil {
		return err
	}
	return iopath.SyncDir(d.dir)
}

func (d *directory) replace(ctx context.Context, base, scratch string) error {
	if err := d.removable(ctx, base); err != nil {
		return err
	}
	restored := filepath.Join(d.dir, restoredPrefix+base)
	if err := iopath.Rename(scratch, restored); err != nil {
		return err
	}
	had, err := d.present(base), iopath.SyncDir(d.dir)
	if err == nil {
		err = d.finishRestore(base)
	}
	// A restore that has failed must not happen at the next start, unless the old collection is lost.
	if err != nil && d.present(base) == had {
		_ = iopath.Rename(restored, scratch) // it may be in place already
	}
	return err
}

// finishRestore moves a verified folder into its place.
func (d *directory) finishRestore(base string) error {
	place, old := d.path(base), d.scratch()
	if err := iopath.Rename(place, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := iopath.Rename(filepath.Join(d.dir, restoredPrefix+base), place); err != nil {
		_ = iopath.Rename(old, place) // there may have been none
		return err
	}
	if err := iopath.SyncDir(d.dir); err != nil {
		return err
	}
	discard(d.logger, old)
	d.logger.Info("collection restored", "folder", base)
	return nil
}

func (d *directory) awaitsRestore(base string) bool {
	_, err := os.Lstat(filepath.Join(d.dir, restoredPrefix+base))
	return err == nil
}

func (d *directory) remove(ctx context.Context, base string) error {
	if err := d.removable(ctx, base); err != nil {
		return err
	}
	scratch := d.scratch()
	if err := iopath.Rename(d.path(base), scratch); err != nil {
		return err
	}
	if err := iopath.SyncDir(d.dir); err != nil {
		return err
	}
	discard(d.logger, scratch)
	return nil
}
