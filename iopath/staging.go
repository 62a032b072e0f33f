package iopath

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	stagingPrefix = "segivf-staging-"
	// stagingAge is ample time for a new folder's maker to lock it.
	stagingAge = time.Minute
)

// Staging is a folder for the files that a writer has yet to upload. Nothing in it outlasts the writer.
type Staging struct {
	Dir
	lock io.Closer
}

// swept has the folders that this process has rid of what dead writers left.
var swept sync.Map

// Staging makes a new folder on the cache's disk. It doesn't count against the cache's size.
func (c *Cache) Staging() (*Staging, error) { return NewStaging(c.config.Dir) }

// NewStaging makes one in a folder that other processes may share, or for "" among the temporary files.
func NewStaging(parent string) (*Staging, error) {
	parent = cmp.Or(parent, os.TempDir())
	if _, done := swept.LoadOrStore(parent, true); !done {
		sweepStaging(parent)
	}
	if err := MakeDir(parent); err != nil {
		return nil, err
	}
	path, err := os.MkdirTemp(parent, stagingPrefix)
	if err != nil {
		return nil, err
	}
	lock, err := OS(path).Lock()
	if err != nil {
		_ = os.RemoveAll(path)
		return nil, err
	}
	return &Staging{OS(path), lock}, nil
}

// Close removes the folder. What the system won't let go of is left to a later process.
func (s *Staging) Close() {
	_ = s.lock.Close()
	_ = os.RemoveAll(s.Path(""))
}

func sweepStaging(parent string) {
	entries, _ := os.ReadDir(parent) // making the new folder reports what is wrong
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), stagingPrefix) {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < stagingAge {
			continue
		}
		dir := OS(filepath.Join(parent, entry.Name()))
		if lock, err := dir.Lock(); err == nil {
			(&Staging{dir, lock}).Close()
		}
	}
}
