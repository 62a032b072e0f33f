package iopath

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// LocalStore returns the Store whose names are paths of the file system.
func LocalStore() Store { return localStore{} }

type localStore struct{}

// bare drops the path from an error, since the caller names the object.
func bare(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

func (localStore) Size(_ context.Context, name string) (int64, error) {
	info, err := os.Stat(name)
	if err != nil {
		return 0, bare(err)
	}
	return info.Size(), nil
}

func (localStore) Read(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, bare(err)
	}
	if n == ToEnd {
		n = math.MaxInt64 - offset
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, offset, n), f}, nil
}

func (localStore) Put(ctx context.Context, name string, body io.ReadSeeker) error {
	return putFile(ctx, name, body, Rename)
}

func (localStore) PutNew(ctx context.Context, name string, body io.ReadSeeker) error {
	return putFile(ctx, name, body, os.Link)
}

// putFile writes a temporary file, and has publish give it its name.
func putFile(ctx context.Context, name string, body io.Reader, publish func(from, to string) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	dir := filepath.Dir(name)
	if err := MakeDir(dir); err != nil {
		return err
	}
	f, err := os.Create(name + "." + rand.Text() + ".tmp")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = io.Copy(f, body)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := publish(f.Name(), name); err != nil {
		return err
	}
	return SyncDir(dir)
}

func (localStore) List(ctx context.Context, folder string) (objects []Object, err error) {
	var walk func(name string, within []fs.FileInfo) error
	walk = func(name string, within []fs.FileInfo) error {
		// Links are followed, as Hadoop follows them: a partition may lie on another disk.
		info, err := os.Stat(filepath.Join(folder, name))
		if err == nil && !info.IsDir() && name != "" {
			objects = append(objects, Object{name, info.Size(), info.ModTime()})
			return nil
		}
		var entries []fs.DirEntry
		same := func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }
		if err == nil && !slices.ContainsFunc(within, same) {
			entries, err = os.ReadDir(filepath.Join(folder, name))
		}
		// Writers remove files while the walk runs.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			if err := walk(path.Join(name, entry.Name()), append(within, info)); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	err = walk("", nil)
	return objects, err
}

func (localStore) Entries(_ context.Context, folder string, limit int) (objects []Object, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, bare(err)
	}
	for _, entry := range entries {
		switch info, err := os.Stat(filepath.Join(folder, entry.Name())); {
		case errors.Is(err, fs.ErrNotExist): // it has been removed meanwhile
		case err != nil:
			return nil, err
		case info.IsDir():
			objects = append(objects, Object{Name: entry.Name() + "/"})
		default:
			objects = append(objects, Object{entry.Name(), info.Size(), info.ModTime()})
		}
		if limit > 0 && len(objects) == limit {
			break
		}
	}
	return objects, nil
}

func (localStore) Remove(_ context.Context, name string) error {
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return bare(err)
	}
	return nil
}
