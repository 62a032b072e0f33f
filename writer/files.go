package writer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/segment"
)

const resweepDelay = time.Second

// files makes an index's files, and removes each once nothing holds it. Its maker holds a file
// until it has been published or given up; after that the current set and the commits do.
// Snapshots don't, since they have theirs mapped.
type files struct {
	dir    iopath.Dir
	logger *slog.Logger
	life   *lifetime
	syncs  atomic.Int64

	mu         sync.Mutex
	holds      map[string]int
	unheld     []string        // for the next sweep, in order
	unsynced   map[string]bool // created, and true if a sync of the directory has failed since
	resweeping bool
}

func newFiles(dir iopath.Dir, logger *slog.Logger, life *lifetime) *files {
	return &files{dir: dir, logger: logger, life: life, holds: map[string]int{}, unsynced: map[string]bool{}}
}

func (f *files) hold(names ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range names {
		f.holds[name]++
	}
}

// drop undoes a hold. It passes over "", which is the file of a segment in memory.
func (f *files) drop(names ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range names {
		f.holds[name]--
		if f.holds[name] > 0 {
			continue
		}
		delete(f.holds, name)
		delete(f.unsynced, name)
		if name != "" {
			f.unheld = append(f.unheld, name)
		}
	}
}

// writeSynced creates a file, fills it and syncs it. After an error the file may exist.
func writeSynced(dir iopath.Dir, name string, write func(io.Writer) error) error {
	out, err := dir.Create(name)
	if err != nil {
		return err
	}
	return fill(out, write)
}

// fill writes to a file, syncs it and closes it.
func fill(out iopath.Writer, write func(io.Writer) error) error {
	err := write(out)
	if err == nil {
		err = out.Sync()
	}
	return errors.Join(err, out.Close())
}

func writing(data []byte) func(io.Writer) error {
	return func(out io.Writer) error {
		_, err := out.Write(data)
		return err
	}
}

// create writes and syncs a new file of a kind. Unless that fails, the caller holds the file.
func (f *files) create(kind string, write func(io.Writer) error) (string, error) {
	name := segment.NewFileName(kind)
	if err := f.createAs(name, write); err != nil {
		return "", err
	}
	return name, nil
}

func (f *files) createAs(name string, write func(io.Writer) error) error {
	f.mu.Lock()
	f.holds[name], f.unsynced[name] = 1, false
	f.mu.Unlock()
	if err := writeSynced(f.dir, name, write); err != nil {
		f.drop(name)
		return err
	}
	f.syncs.Add(1)
	return nil
}

// append adds to a log of a size, and syncs it. Opening it each time costs little beside that, and spares an
// idle index a descriptor.
func (f *files) append(name string, size int64, record []byte) error {
	out, err := f.dir.(iopath.LogDir).Append(name, size)
	if err != nil {
		return err
	}
	f.syncs.Add(1)
	return fill(out, writing(record))
}

// rename moves the caller's hold on a file to its new name, even after an error.
func (f *files) rename(from, to string) error {
	f.hold(to)
	if err := f.dir.Rename(from, to); err != nil {
		f.drop(from)
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.holds, from)
	delete(f.unsynced, from)
	return nil
}

// suspect reports whether a file's name may have been lost to a failed sync. A later sync would
// report success without bringing it back, so the file has to be written again.
func (f *files) suspect(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.unsynced[name]
}

// syncDir makes the names of some files durable.
func (f *files) syncDir(names []string) error {
	err := f.dir.Sync()
	f.syncs.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		for name := range f.unsynced {
			f.unsynced[name] = true
		}
		return err
	}
	for _, name := range names {
		delete(f.unsynced, name)
	}
	return nil
}

// published follows a bucket's commit, which takes the place of the manifest's file and of syncDir.
// The caller holds the manifest.
func (f *files) published(manifest *segment.Manifest) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holds[manifest.Name]++
	for _, name := range manifest.Files() {
		delete(f.unsynced, name)
	}
}

// send starts to upload a file that nothing has opened yet, if the directory is a bucket.
func send(ctx context.Context, dir iopath.Dir, name string) error {
	if bucket, ok := dir.(*remote.Dir); ok {
		return bucket.Send(ctx, name)
	}
	return nil
}

// adoptLeftovers leaves the index's files that nothing holds to the next sweep.
// It refuses a directory into which another index has been copied, since that would be swept too.
func (f *files) adoptLeftovers(index segment.ID, manifest string) error {
	names, err := f.dir.List()
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	names = slices.DeleteFunc(names, func(name string) bool { return f.holds[name] > 0 || !segment.Owned(name) })
	if name := segment.Stranger(f.dir, names, index); name != "" {
		return errs.Corrupt(f.dir.Path(""), "%s belongs to another index than %s", name, manifest)
	}
	for _, name := range names {
		if name > manifest && strings.HasSuffix(name, segment.ManifestFile) {
			f.logger.Warn("dropping a commit that lacks some of its files", "manifest", f.dir.Path(name))
		}
	}
	f.unheld = append(f.unheld, names...)
	return nil
}

// sweep removes the files that nothing holds. Where a mapping stops that, as on Windows, it tries again later.
func (f *files) sweep() {
	f.mu.Lock()
	names := f.unheld
	f.unheld = nil
	f.mu.Unlock()
	for _, name := range names {
		if err := f.dir.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			f.logger.Debug("a file will be removed later", "error", err)
			f.removeLater(name)
		}
	}
}

func (f *files) removeLater(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unheld = append(f.unheld, name)
	if f.resweeping {
		return
	}
	f.resweeping = true
	f.life.after(resweepDelay, func() {
		f.mu.Lock()
		f.resweeping = false
		f.mu.Unlock()
		f.sweep()
	})
}
