package reader

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/commitlog"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/segment"
)

// Follower keeps up with the commits that another process makes. It takes no lock and writes nothing.
type Follower struct {
	Current segment.Current

	dir   iopath.Dir
	reads *iopath.Reads

	begun atomic.Uint64 // counts the refreshes

	mu      sync.Mutex
	done    uint64           // the last refresh that succeeded
	last    commitlog.Commit // whose set is the current one
	stamps  stamps           // as they were before the last load
	since   time.Time        // when they were first seen
	trusted bool             // any later change will alter them
}

// stamps are those of the directory, and of the log or else the manifest.
type stamps [2]iopath.Stamp

// Follow opens a directory's latest commit.
func Follow(dir iopath.Dir, reads *iopath.Reads) (*Follower, error) {
	f := &Follower{dir: dir, reads: reads}
	return f, f.load()
}

func (f *Follower) load() error {
	latest, err := commitlog.Load(f.dir, f.last, f.reads)
	if err == nil {
		f.last = latest
		f.Current.Replace(latest.Set)
	}
	return err
}

// stamp reports false if the directory has no stamps, or the file has gone.
func (f *Follower) stamp() (now stamps, ok bool) {
	dir, ok := f.dir.(iopath.LogDir)
	for i, name := range [...]string{"", cmp.Or(f.last.Log.File, f.last.Manifest.Name)} {
		if ok {
			var err error
			now[i], err = dir.Stamp(name)
			ok = err == nil
		}
	}
	return now, ok
}

// Refresh moves to the latest commit. After an error the follower stays where it was.
// In a directory that has been at rest for a while, it reads only two stamps.
// Calls that wait together share one refresh.
func (f *Follower) Refresh(ctx context.Context) error {
	before := f.begun.Load()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Current.Peek() == nil {
		return errs.ErrClosed
	}
	if err := ctx.Err(); err != nil || f.done > before {
		return err
	}
	number := f.begun.Add(1)
	err := f.refresh(ctx)
	if err == nil {
		f.done = number
	}
	return err
}

func (f *Follower) refresh(ctx context.Context) error {
	if bucket, ok := f.dir.(*remote.Dir); ok {
		if err := bucket.Update(ctx); err != nil {
			return err
		}
	}
	now, stamped := f.stamp()
	if !stamped || now != f.stamps {
		f.stamps, f.since, f.trusted = now, time.Now(), false
	}
	if f.trusted {
		return nil
	}
	old := time.Since(f.since) > iopath.StampGrain
	err := f.load()
	f.trusted = old && err == nil
	return err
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
