// Package remote keeps an index in an object store, whose only atomic step is to create an object that isn't there.
// docs/formats/bucket.md describes the objects, and argues why no commit is lost.
//
// A Dir shows the newest commit as the directory that the rest of the engine knows. Once it has been claimed, it
// also turns the writer's manifests and log records into commits, and removes the objects that nothing needs.
//
// The package may change between releases, but its format stays compatible.
package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
)

// Config says where an index lies. Only Discard may be left zero.
type Config struct {
	Place
	Cache *iopath.Cache
	// Grace is how long a file stays after the last commit that lists it.
	Grace  time.Duration
	Logger *slog.Logger
	// Discard is for deleting or replacing the index. Damaged commits then count as an empty one that was not closed.
	Discard bool
}

// Dir is an iopath.LogDir over a store. It lists the files of one commit, and makes no request for that.
// Files become durable by Publish, and not by Sync.
type Dir struct {
	Config
	listed time.Time // when the listing began that load last used

	mu  sync.Mutex
	now state
	own map[string]*file // that this writer has made, until it removes them

	*claim // nil in a reader
}

// Open reads the newest commit. A place that holds no index is an empty directory.
func Open(ctx context.Context, config Config) (*Dir, error) {
	d := &Dir{Config: config, own: map[string]*file{}}
	if err := d.load(ctx); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Dir) state() state {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.now
}

// Used reports whether the place has ever had a commit.
func (d *Dir) Used() bool { return d.state().head > 0 }

// Path implements iopath.Dir. A file goes by the name of its object, if it has one.
func (d *Dir) Path(name string) string {
	if name == "" {
		return d.URL
	}
	if f, _ := d.find(name); f.Term != 0 {
		return d.object(f.Term, name).URL
	}
	return d.In(name).URL
}

func (d *Dir) object(term uint64, file string) Place {
	return d.In(dataFolder).In(dataName(term, file))
}

func (d *Dir) cached(e entry, file string) iopath.Remote {
	object := d.object(e.Term, file)
	return iopath.Remote{Store: d.Store, Name: object.Path, URL: object.URL, Size: e.Size}
}

// find returns a file of this writer's, or else of the commit.
func (d *Dir) find(name string) (file, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.own[name]; f != nil {
		return *f, nil
	}
	e, listed := d.now.Files[name]
	f := file{entry: e}
	switch {
	case !listed:
		return f, &fs.PathError{Op: "open", Path: d.In(name).URL, Err: fs.ErrNotExist}
	case name == d.now.Manifest:
		f.data = d.now.manifest
	case name == d.now.Log:
		f.data, f.Size = d.now.log, int64(len(d.now.log))
	}
	return f, nil
}

// List implements iopath.Dir.
func (d *Dir) List() ([]string, error) { return slices.Sorted(maps.Keys(d.state().Files)), nil }

// Open implements iopath.Dir.
func (d *Dir) Open(name string) (iopath.File, error) {
	switch f, err := d.find(name); {
	case err != nil:
		return nil, err
	case f.staged:
		return d.staging.Open(name)
	case f.Term == 0:
		return memoryFile{bytes.NewReader(f.data)}, nil
	default:
		return d.Cache.Open(d.cached(f.entry, name)), nil
	}
}

// Remote implements iopath.RemoteDir.
func (d *Dir) Remote() {}

// Stamp implements iopath.LogDir.
func (d *Dir) Stamp(name string) (iopath.Stamp, error) {
	if name == "" {
		now := d.state()
		return iopath.Stamp{Size: int64(now.head), Modified: int64(now.sum)}, nil
	}
	f, err := d.find(name)
	return iopath.Stamp{Size: f.Size, Modified: time.UnixMilli(f.Time).UnixNano()}, err
}

// Lock implements iopath.Dir. It hands over the claim, which Close ends.
func (d *Dir) Lock() (io.Closer, error) {
	if d.claim == nil {
		return nil, errs.ErrReadOnly
	}
	return d, nil
}

// Scratch implements iopath.Dir.
func (d *Dir) Scratch(size int64) (*iopath.Mapping, error) { return d.staging.Scratch(size) }

// Sync implements iopath.Dir, and does nothing.
func (d *Dir) Sync() error { return nil }

// Rename implements iopath.Dir, and fails: no file is seen before it is published.
func (d *Dir) Rename(from, _ string) error {
	return &fs.PathError{Op: "rename", Path: d.Path(from), Err: errors.ErrUnsupported}
}

// memoryFile is a manifest or a log. Neither is ever mapped.
type memoryFile struct{ *bytes.Reader }

func (memoryFile) Map(_, _ int64) (*iopath.Mapping, error) { return nil, errors.ErrUnsupported }
func (memoryFile) Fd() uintptr                             { return iopath.NoFd }
func (memoryFile) Close() error                            { return nil }
