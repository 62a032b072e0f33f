// Package faultdir is a directory in memory that misbehaves to order. Tests use
// it to fail or pause any I/O call, to fill the disk, to crash at any point, and
// to find leaks.
//
// It guarantees no more than the weakest real system. Bytes are durable only once
// their file is synced, and names once the directory is. What a failed sync
// should have saved is lost for good, although the next sync succeeds.
package faultdir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"sync"

	"github.com/segivf/segivf/iopath"
)

// ErrInUse is the refusal of a Dir that acts as Windows does.
var ErrInUse = errors.New("file is in use")

// A Dir is an iopath.LogDir. It is safe for concurrent use.
type Dir struct {
	mu      sync.Mutex
	files   map[string]*file
	durable map[string]*file
	pending []change // what the next Sync will add to durable
	handles map[*handle]struct{}
	locked  bool
	changes int64 // to the names

	quota   int64
	windows bool
	log     []Call
	hook    func(Call) error
	pauses  []*pause
	fault   fault
	faults  int
}

var _ iopath.LogDir = (*Dir)(nil)

// A file's bytes are only ever appended to or replaced, so copies can share them.
type file struct {
	data   []byte
	synced int
}

// A change gives a file the name to, takes the name from away, or both.
type change struct {
	from, to string
	file     *file
}

func (c change) apply(files map[string]*file) {
	delete(files, c.from)
	if c.to != "" {
		files[c.to] = c.file
	}
}

// New returns an empty, healthy directory.
func New() *Dir {
	return &Dir{
		files:   map[string]*file{},
		durable: map[string]*file{},
		handles: map[*handle]struct{}{},
		quota:   math.MaxInt64,
	}
}

func (d *Dir) change(c change) {
	c.apply(d.files)
	d.changes++
	d.pending = append(d.pending, c)
}

// Path implements iopath.Dir.
func (d *Dir) Path(name string) string { return path.Join("faultdir", name) }

// Create implements iopath.Dir.
func (d *Dir) Create(name string) (iopath.Writer, error) {
	var w iopath.Writer
	err := d.do(Call{Op: Create, Name: name}, func() error {
		if err := checkName(name); err != nil {
			return err
		}
		if d.files[name] != nil {
			return fs.ErrExist
		}
		f := &file{}
		d.change(change{to: name, file: f})
		w = &writer{d.hold("writer", name, f)}
		return nil
	})
	return w, err
}

// Append implements iopath.LogDir.
func (d *Dir) Append(name string, size int64) (iopath.Writer, error) {
	var w iopath.Writer
	err := d.do(Call{Op: Append, Name: name}, func() error {
		switch f := d.files[name]; {
		case f == nil:
			return fs.ErrNotExist
		case int64(len(f.data)) != size:
			return fs.ErrInvalid
		default:
			w = &writer{d.hold("writer", name, f)}
			return nil
		}
	})
	return w, err
}

// Stamp implements iopath.LogDir.
func (d *Dir) Stamp(name string) (stamp iopath.Stamp, err error) {
	err = d.do(Call{Op: Stamp, Name: name}, func() error {
		switch f := d.files[name]; {
		case name == "":
			stamp.Modified = d.changes
		case f == nil:
			return fs.ErrNotExist
		default:
			stamp.Size = int64(len(f.data))
		}
		return nil
	})
	return stamp, err
}

func checkName(name string) error {
	if !fs.ValidPath(name) || name != path.Base(name) || name == "." {
		return fs.ErrInvalid
	}
	return nil
}

// Open implements iopath.Dir. The file's descriptor is iopath.NoFd. Its mappings
// are copies, which are overwritten when they are closed.
func (d *Dir) Open(name string) (iopath.File, error) {
	var r iopath.File
	err := d.do(Call{Op: Open, Name: name}, func() error {
		f := d.files[name]
		if f == nil {
			return fs.ErrNotExist
		}
		r = &reader{handle: d.hold("file", name, f), size: int64(len(f.data))}
		return nil
	})
	return r, err
}

// Rename implements iopath.Dir.
func (d *Dir) Rename(from, to string) error {
	return d.do(Call{Op: Rename, Name: from, To: to}, func() error {
		if err := checkName(to); err != nil {
			return err
		}
		return d.move(from, to)
	})
}

// Remove implements iopath.Dir.
func (d *Dir) Remove(name string) error {
	return d.do(Call{Op: Remove, Name: name}, func() error { return d.move(name, "") })
}

func (d *Dir) move(from, to string) error {
	f := d.files[from]
	if f == nil {
		return fs.ErrNotExist
	}
	for h := range d.handles {
		if d.windows && (h.file == f || h.file == d.files[to]) {
			return ErrInUse
		}
	}
	d.change(change{from: from, to: to, file: f})
	return nil
}

// List implements iopath.Dir.
func (d *Dir) List() (names []string, err error) {
	err = d.do(Call{Op: List}, func() error {
		names = slices.Sorted(maps.Keys(d.files))
		return nil
	})
	return names, err
}

// Sync implements iopath.Dir. If it fails, the changes that it should have saved
// stay visible, but will not survive a crash.
func (d *Dir) Sync() error {
	return d.call(Call{Op: SyncDir}, func(injected error) error {
		if injected == nil {
			for _, c := range d.pending {
				c.apply(d.durable)
			}
		}
		d.pending = nil
		return injected
	})
}

// Lock implements iopath.Dir.
func (d *Dir) Lock() (io.Closer, error) {
	var lock io.Closer
	err := d.do(Call{Op: Lock}, func() error {
		if d.locked {
			return iopath.ErrLocked
		}
		h := d.hold("lock", "", &file{})
		d.locked, h.released = true, func() { d.locked = false }
		lock = h
		return nil
	})
	return lock, err
}

// Scratch implements iopath.Dir. The space counts towards the quota.
func (d *Dir) Scratch(size int64) (*iopath.Mapping, error) {
	var m *iopath.Mapping
	err := d.do(Call{Op: Scratch, Size: size}, func() error {
		if size < 0 {
			return fs.ErrInvalid
		}
		if size > d.free() {
			return ENOSPC
		}
		f := &file{data: aligned(size, 0)}
		m = d.hold("scratch space", "", f).mapping(f.data)
		return nil
	})
	return m, err
}

// SetQuota sets the size of the disk. A write past it is cut short, with ENOSPC.
// Zero means no limit.
func (d *Dir) SetQuota(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.quota = cmp.Or(bytes, math.MaxInt64)
}

// Used returns the bytes on the disk, with scratch space, and with files that
// are removed but still open or mapped.
func (d *Dir) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used()
}

func (d *Dir) used() (bytes int64) {
	held := map[*file]bool{}
	for _, f := range d.files {
		held[f] = true
	}
	for h := range d.handles {
		held[h.file] = true
	}
	for f := range held {
		bytes += int64(len(f.data))
	}
	return bytes
}

func (d *Dir) free() int64 {
	if d.quota == math.MaxInt64 {
		return d.quota
	}
	return max(0, d.quota-d.used())
}

// SetWindows makes Remove and Rename fail with ErrInUse while a file that they
// touch is open or mapped.
func (d *Dir) SetWindows(on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.windows = on
}

// Leaks returns an error that lists every writer, file, mapping, scratch space
// and lock that is still open, or nil if there is none.
func (d *Dir) Leaks() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var open []string
	for h := range d.handles {
		open = append(open, h.kind+" "+d.Path(h.name))
	}
	if open == nil {
		return nil
	}
	slices.Sort(open)
	return fmt.Errorf("still open: %q", open)
}

// Contents returns a copy of every file, by name. It is not an I/O call.
func (d *Dir) Contents() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	contents := map[string][]byte{}
	for name, f := range d.files {
		contents[name] = slices.Clone(f.data)
	}
	return contents
}

// From returns a healthy directory that durably holds copies of the given files.
// With Contents, it lets a test flip, cut, remove or swap them.
func From(contents map[string][]byte) *Dir {
	d := New()
	for name, data := range contents {
		d.restore(name, slices.Clone(data))
	}
	return d
}

func (d *Dir) restore(name string, data []byte) {
	f := &file{data: slices.Clip(data), synced: len(data)}
	d.files[name], d.durable[name] = f, f
}
