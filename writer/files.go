package writer

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

const resweepDelay = time.Second

// files tracks which of the directory's files may go, and which cannot be trusted.
type files struct {
	known map[string]bool // published at some time and not yet removed; under mu
	held  []string        // by the commit in flight; under mu
	syncs atomic.Int64

	resweep alarm // set while a file that should go is still there

	unnamed   sync.Mutex      // guards the rest, and may be taken under mu
	abandoned []string        // never to be published
	unsynced  map[string]bool // created, and true if a sync of the directory has failed since
}

// writeSynced creates a file, fills it and syncs it. After an error the file may exist.
func writeSynced(dir iopath.Dir, name string, write func(io.Writer) error) error {
	out, err := dir.Create(name)
	if err != nil {
		return err
	}
	if err = write(out); err == nil {
		err = out.Sync()
	}
	return errors.Join(err, out.Close())
}

// writeFile is writeSynced, and leaves a failed file to the next sweep.
func (w *Writer) writeFile(name string, write func(io.Writer) error) error {
	w.unnamed.Lock()
	w.unsynced[name] = false
	w.unnamed.Unlock()
	if err := writeSynced(w.Dir, name, write); err != nil {
		w.abandon(name)
		return err
	}
	w.syncs.Add(1)
	return nil
}

func (f *files) abandon(names ...string) {
	f.unnamed.Lock()
	defer f.unnamed.Unlock()
	f.abandoned = append(f.abandoned, names...)
}

// suspect reports whether a file's name may have been lost to a failed sync. A later sync would
// report success without bringing it back, so the file has to be written again.
func (f *files) suspect(name string) bool {
	f.unnamed.Lock()
	defer f.unnamed.Unlock()
	return f.unsynced[name]
}

// syncDir makes the names of some files durable.
func (w *Writer) syncDir(names []string) error {
	err := w.Dir.Sync()
	w.syncs.Add(1)
	w.unnamed.Lock()
	defer w.unnamed.Unlock()
	if err != nil {
		for name := range w.unsynced {
			w.unsynced[name] = true
		}
		return err
	}
	for _, name := range names {
		delete(w.unsynced, name)
	}
	return nil
}

// adoptLeftovers takes charge of the index's files in the directory, for the first sweep.
// It refuses a directory into which another index has been copied, since that would be swept too.
func (w *Writer) adoptLeftovers() error {
	names, err := w.Dir.List()
	if err != nil {
		return err
	}
	needed := w.needed()
	names = slices.DeleteFunc(names, func(name string) bool { return needed[name] || !segment.Owned(name) })
	if name := segment.Stranger(w.Dir, names, w.state().Index); name != "" {
		return errs.Corrupt(w.Dir.Path(""), "%s belongs to another index than %s", name, w.durable.manifest)
	}
	for _, name := range append(names, w.durable.manifest) {
		if name > w.durable.manifest && strings.HasSuffix(name, segment.ManifestFile) {
			w.Logger.Warn("dropping a commit that lacks some of its files", "manifest", w.Dir.Path(name))
		}
		w.known[name] = true
	}
	delete(w.known, "")
	return nil
}

// needed returns the files of the last commit, the one in flight and the current set. The caller holds mu.
func (w *Writer) needed() map[string]bool {
	names := slices.Concat(w.held, w.durable.set.Files(), []string{w.durable.manifest})
	if current := w.state(); current != nil {
		names = append(names, current.Files()...)
	}
	needed := make(map[string]bool, len(names))
	for _, name := range names {
		needed[name] = true
	}
	return needed
}

// sweep removes the files that nothing needs. Snapshots don't count, since they have theirs mapped.
// Where that stops the removal, as on Windows, it is tried again.
func (w *Writer) sweep() {
	w.mu.Lock()
	needed := w.needed()
	maps.DeleteFunc(w.known, func(name string, _ bool) bool {
		if !needed[name] {
			w.abandon(name)
		}
		return !needed[name]
	})
	w.mu.Unlock()

	w.unnamed.Lock()
	names := w.abandoned
	w.abandoned = nil
	for _, name := range names {
		delete(w.unsynced, name)
	}
	w.unnamed.Unlock()
	for _, name := range names {
		if err := w.Dir.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			w.Logger.Debug("a file will be removed later", "error", err)
			w.abandon(name)
			w.mu.Lock()
			w.after(&w.resweep, resweepDelay, w.sweep)
			w.mu.Unlock()
		}
	}
}
