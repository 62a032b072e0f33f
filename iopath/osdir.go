package iopath

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/edsrzf/mmap-go"
)

// lockName is the empty file that carries the lock. It is never removed, or
// two writers could each lock a different file of that name.
const lockName = "LOCK"

// OS returns the directory at path, which should exist. A relative path is
// resolved now, so that it outlasts a change of working directory.
func OS(path string) Dir {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	return osDir(path)
}

// MakeDir makes a directory and its missing parents, durably. It does nothing
// if the directory exists.
func MakeDir(path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := MakeDir(parent); err != nil {
			return err
		}
	}
	// Unlike Mkdir, MkdirAll accepts that another process got there first.
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	return SyncDir(parent)
}

// SyncDir makes the creations, renames and removals in a directory durable. Some network and
// user-space file systems have no such operation, and there it does nothing.
func SyncDir(path string) error {
	f, err := openDir(path)
	if err != nil {
		return err
	}
	err = f.Sync()
	if errors.Is(err, errors.ErrUnsupported) || cannotSyncDir(err) {
		err = nil
	}
	return errors.Join(err, f.Close())
}

// Rename is os.Rename, but on Windows it also asks for the move to be written through. Everywhere,
// the new name is durable only after a SyncDir.
func Rename(from, to string) error { return rename(from, to) }

type osDir string

func (d osDir) Path(name string) string { return filepath.Join(string(d), name) }

// resolve keeps a name that was read from a damaged file inside the directory.
func (d osDir) resolve(op, name string) (string, error) {
	if !filepath.IsLocal(name) || name != filepath.Base(name) || name == "." {
		return "", fmt.Errorf("%s %q in %s: not a file name: %w", op, name, string(d), fs.ErrInvalid)
	}
	return d.Path(name), nil
}

func (d osDir) Create(name string) (Writer, error) {
	path, err := d.resolve("create", name)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &osWriter{file: f, gov: processGovernor}, nil
}

func (d osDir) Append(name string, size int64) (Writer, error) {
	path, err := d.resolve("append to", name)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	end, err := f.Seek(0, io.SeekEnd)
	if err == nil && end != size {
		err = fmt.Errorf("append to %s: it has %d bytes, and should have %d", path, end, size)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &osWriter{file: f, gov: processGovernor, size: size, started: size, judged: size}, nil
}

func (d osDir) Stamp(name string) (Stamp, error) {
	info, err := os.Stat(d.Path(name))
	if err != nil {
		return Stamp{}, err
	}
	return Stamp{info.Size(), info.ModTime().UnixNano()}, nil
}

func (d osDir) Open(name string) (File, error) {
	path, err := d.resolve("open", name)
	if err != nil {
		return nil, err
	}
	// Opening a named pipe would block for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &osFile{File: f, size: info.Size()}, nil
}

func (d osDir) Rename(from, to string) error {
	source, err := d.resolve("rename", from)
	if err != nil {
		return err
	}
	target, err := d.resolve("rename to", to)
	if err != nil {
		return err
	}
	return Rename(source, target)
}

func (d osDir) Remove(name string) error {
	path, err := d.resolve("remove", name)
	if err != nil {
		return err
	}
	return os.Remove(path)
}

func (d osDir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		mode := entry.Type()
		if mode == fs.ModeSymlink {
			if info, err := os.Stat(d.Path(entry.Name())); err == nil {
				mode = info.Mode()
			}
		}
		if mode.IsRegular() && entry.Name() != lockName {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func (d osDir) Sync() error { return SyncDir(string(d)) }

func (d osDir) Lock() (io.Closer, error) {
	f, err := os.OpenFile(d.Path(lockName), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	return holdLock(f, string(d))
}

// LockDir locks a directory itself, which leaves no file in it. Not every system can: Windows and NFS give an error
// other than ErrLocked.
func LockDir(path string) (io.Closer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return holdLock(f, path)
}

// holdLock takes over f, and locks it on behalf of a directory.
func holdLock(f *os.File, dir string) (io.Closer, error) {
	if err := lockFile(f); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: dir, Err: err}, f.Close())
	}
	// Closing alone would leave the lock with a child that is between fork and exec.
	return closer(sync.OnceValue(func() error { return errors.Join(unlockFile(f), f.Close()) })), nil
}

type closer func() error

func (c closer) Close() error { return c() }

func (d osDir) Scratch(size int64) (*Mapping, error) {
	if size < 0 {
		return nil, fmt.Errorf("scratch space of %d bytes in %s: %w", size, string(d), fs.ErrInvalid)
	}
	if size == 0 {
		return &Mapping{}, nil
	}
	f, err := createScratch(string(d))
	if err != nil {
		return nil, err
	}
	// Without the reservation a full disk would be a fault at some later store.
	if err := reserve(f, size); err != nil {
		err = fmt.Errorf("reserve %d bytes of scratch space in %s: %w", size, string(d), err)
		return nil, errors.Join(err, f.Close())
	}
	m, err := mapFile(f, 0, size, mmap.RDWR)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	// Windows needs the handle in order to unmap a writable view.
	unmap := m.release
	m.release = func() error { return errors.Join(unmap(), f.Close()) }
	return m, nil
}

type osFile struct {
	*os.File
	size int64
}

func (f *osFile) Size() int64 { return f.size }

func (f *osFile) Map(offset, length int64) (*Mapping, error) {
	if err := checkRange(f.Name(), offset, length, f.size); err != nil {
		return nil, err
	}
	return mapFile(f.File, offset, length, mmap.RDONLY)
}

// checkRange refuses to map bytes that a file of some size lacks.
func checkRange(path string, offset, length, size int64) error {
	if offset < 0 || length < 0 || length > size-offset {
		const format = "map %s: %d bytes at %d lie outside its %d bytes: %w"
		return fmt.Errorf(format, path, length, offset, size, io.ErrUnexpectedEOF)
	}
	return nil
}
