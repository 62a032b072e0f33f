package reader

import (
	"context"
	"sync"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// Follower keeps up with the commits that another process makes. It takes no lock and writes nothing.
type Follower struct {
	Current segment.Current

	dir      iopath.Dir
	reads    *iopath.Reads
	mu       sync.Mutex
	manifest string
}

// Follow opens a directory's latest commit.
func Follow(dir iopath.Dir, reads *iopath.Reads) (*Follower, error) {
	f := &Follower{dir: dir, reads: reads}
	return f, f.load()
}

func (f *Follower) load() error {
	set, manifest, err := segment.Load(f.dir, f.manifest, f.Current.Peek(), f.reads)
	if set != nil {
		f.Current.Replace(set)
		f.manifest = manifest
	}
	return err
}

// Refresh moves to the latest commit. After an error the follower stays where it was.
func (f *Follower) Refresh(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Current.Peek() == nil {
		return errs.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return f.load()
}

// Close releases the current set.
func (f *Follower) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Current.Peek() == nil {
		return errs.ErrClosed
	}
	f.Current.Replace(nil)
	return nil
}
