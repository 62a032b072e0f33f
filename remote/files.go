package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// smallFile is the size up to which a file is uploaded in the background. A commit may have to wait for that, so a
// larger one is uploaded before anything uses it.
const smallFile = 8 << 20

// A file is one that a Dir can open.
type file struct {
	entry
	data   []byte  // of a manifest or a log
	staged bool    // it lies on the local disk
	upload *upload // the last that was begun
}

type upload struct {
	done chan struct{}
	err  error
}

// Create implements iopath.Dir. A log's first record stays in memory, and any other file goes to the local disk.
func (d *Dir) Create(name string) (iopath.Writer, error) {
	f := &file{entry: entry{Time: time.Now().UnixMilli()}}
	var out iopath.Writer = &memoryWriter{sync: func(data []byte) error {
		d.edit(name, func(f *file) { f.data, f.Size = data, int64(len(data)) })
		return nil
	}}
	if !strings.HasSuffix(name, segment.LogFile) {
		local, err := d.staging.Create(name)
		if err != nil {
			return nil, err
		}
		f.Term, f.staged, out = d.term, true, &stagedWriter{Writer: local, dir: d, name: name}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.own[name] = f
	return out, nil
}

// edit changes a file of this writer's, unless it has been removed.
func (d *Dir) edit(name string, change func(*file)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.own[name]; f != nil {
		change(f)
	}
}

type stagedWriter struct {
	iopath.Writer
	dir  *Dir
	name string
	size int64
}

func (w *stagedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.size += int64(n)
	return n, err
}

// Sync spares the disk, on which nothing has to survive.
func (w *stagedWriter) Sync() error {
	w.dir.edit(w.name, func(f *file) { f.Size = w.size })
	return nil
}

type memoryWriter struct {
	bytes.Buffer
	sync func([]byte) error
}

func (w *memoryWriter) Sync() error  { return w.sync(w.Bytes()) }
func (w *memoryWriter) Close() error { return nil }

// Append implements iopath.LogDir. The writer's Sync commits.
func (d *Dir) Append(name string, size int64) (iopath.Writer, error) {
	if now := d.state(); name != now.Log || size != int64(len(now.log)) {
		return nil, fmt.Errorf("append to %s: it is not the commit's log, with %d bytes", d.Path(name), size)
	}
	return &memoryWriter{sync: d.publishRecord}, nil
}

// Remove implements iopath.Dir. It frees the local disk, and leaves the object to a later collection.
func (d *Dir) Remove(name string) error {
	if f, _ := d.find(name); f.staged {
		if err := d.staging.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.own, name)
	d.wakeCollector()
	return nil
}

// Send starts a new file on its way to the store, before anything has opened it. It waits for a large one, which
// then moves to the cache. Publish sends what has not been sent.
func (d *Dir) Send(ctx context.Context, name string) error {
	f, err := d.find(name)
	if err != nil {
		return err
	}
	u := &upload{done: make(chan struct{})}
	d.edit(name, func(f *file) { f.upload = u })
	if f.Size <= smallFile {
		d.running.Go(func() {
			defer close(u.done)
			u.err = d.putStaged(d.life, name)
			d.wakeCollector() // the file may have been given up meanwhile
		})
		return nil
	}
	defer close(u.done)
	u.err = d.putStaged(ctx, name)
	if u.err == nil {
		d.edit(name, func(f *file) { f.staged = false })
		d.Cache.Adopt(d.cached(f.entry, name), d.staging.Path(name))
	}
	return u.err
}

func (d *Dir) putStaged(ctx context.Context, name string) error {
	local, err := os.Open(d.staging.Path(name))
	if err != nil {
		return err
	}
	defer local.Close() //nolint:errcheck // only read
	return d.object(d.term, name).put(ctx, local)
}

// stored returns the entry of a file once it has an object.
func (d *Dir) stored(name string) (entry, error) {
	f, err := d.find(name)
	switch {
	case err != nil:
		return f.entry, err
	case f.Term == 0: // the manifest or the log of a backup that is kept beside a newer one
		f.Term = d.term
		d.suspect(contents{Files: map[string]entry{name: f.entry}})
		return f.entry, d.object(d.term, name).put(d.life, bytes.NewReader(f.data))
	case !f.staged:
		return f.entry, nil
	case f.upload != nil:
		if <-f.upload.done; f.upload.err == nil {
			return f.entry, nil
		}
	}
	u := &upload{done: make(chan struct{}), err: d.putStaged(d.life, name)}
	close(u.done)
	d.edit(name, func(f *file) { f.upload = u })
	return f.entry, u.err
}
