package storage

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
	"runtime"
	"slices"
)

type local struct{}

// bare drops the path from an error, since Client names the object.
func bare(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

func (local) size(_ context.Context, name string) (int64, error) {
	info, err := os.Stat(name)
	if err != nil {
		return 0, bare(err)
	}
	return info.Size(), nil
}

func (local) get(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, bare(err)
	}
	if n < 0 {
		n = math.MaxInt64 - offset
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, offset, n), f}, nil
}

func (local) put(ctx context.Context, name string, body io.ReadSeeker, onlyNew bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	dir := filepath.Dir(name)
	if err := makeDir(dir); err != nil {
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
	publish := os.Rename
	if onlyNew {
		publish = os.Link
	}
	if err := publish(f.Name(), name); err != nil {
		return err
	}
	return syncDir(dir)
}

// makeDir is os.MkdirAll that survives a power cut.
func makeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows can't flush a directory.
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (local) list(ctx context.Context, folder string) (objects []Object, err error) {
	var walk func(name string, within []fs.FileInfo) error
	walk = func(name string, within []fs.FileInfo) error {
		// Links are followed, as Hadoop follows them: a partition may lie on another disk.
		info, err := os.Stat(filepath.Join(folder, name))
		if err == nil && !info.IsDir() && name != "" {
			objects = append(objects, Object{name, info.Size(), info.ModTime()})
			return nil
		}
		var entries []fs.DirEntry
		if err == nil && !slices.ContainsFunc(within, func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }) {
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

func (local) remove(_ context.Context, name string) error {
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return bare(err)
	}
	return nil
}
