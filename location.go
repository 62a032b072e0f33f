package segivf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/segment"
)

// A Location is where an index lies: a directory, or a folder in a bucket. Package bucket makes one from a path or
// an s3:// address, and Location{Path: dir} is a directory. The other fields matter only in a bucket.
type Location struct {
	hiddenOfLocation
	// Path is the directory, or BUCKET/FOLDER.
	Path string

	// Cache holds what has been read from the bucket. The default is one for the whole process, in temporary files.
	Cache *Cache
	// TakeOver lets a writer open an index that another has not closed, because that one has died or is to be
	// replaced. The other can never commit again. Without it, opening fails with ErrLocked.
	TakeOver bool
	// Grace is how long a writer leaves a file in the bucket after the last commit that needs it. So it is how long
	// a reader may go without Refresh, and how long a Snapshot is sure to work. The default is 10 minutes.
	Grace time.Duration
}

const defaultGrace = 10 * time.Minute

// String returns the location's path or address.
func (l Location) String() string { return hidden.Of(&l).Scheme + l.Path }

func (l Location) inBucket() bool { return hidden.Of(&l).Store != nil }

// Join returns a folder within the location, with the same settings.
func (l Location) Join(name string) Location {
	l.Path = strings.TrimSuffix(l.Path, "/") + "/" + name
	return l
}

// Open is the function of that name, for a directory or a bucket. In a bucket, a commit is acknowledged once it is
// there, and the local disk is only a cache. The context bounds the opening, and not the index's life.
func (l Location) Open(ctx context.Context, o Options) (*Index, error) {
	given := hidden.Of(&l).Dir
	if !l.inBucket() && given == nil {
		return Open(l.Path, o)
	}
	if err := o.fill(); err != nil {
		return nil, err
	}
	if given != nil {
		return open(given, o)
	}
	dir, err := l.bucket(ctx, o.Logger)
	if err != nil {
		return nil, err
	}
	if !o.ReadOnly {
		err := l.claim(ctx, dir, func(stored *segment.Schema) error {
			_, err := o.choose(dir.URL, stored)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	ix, err := open(dir, o)
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return ix, nil
}

// Delete ends an index in a bucket in one step, even a damaged one, and then removes its objects without a grace. It
// needs the index as a writer does. If it fails, calling it again removes the rest. A few small objects stay, with no
// data in them.
func (l Location) Delete(ctx context.Context) error {
	dir, err := l.discarding(ctx)
	if err != nil {
		return err
	}
	if !dir.Used() {
		return fmt.Errorf("%w in %s", ErrNoIndex, l)
	}
	if err := dir.Claim(ctx, l.claimConfig(acceptAny)); err != nil {
		return err
	}
	return dir.Delete(ctx)
}

func (l Location) config(logger *slog.Logger) (config remote.Config, err error) {
	place := hidden.Of(&l).Place(l.Path)
	switch {
	case !l.inBucket():
		return config, errs.Invalid("%s is a directory, and this works only in a bucket", l)
	case place.Path == "":
		return config, errs.Invalid("the location's path is empty")
	case l.Grace < 0:
		return config, errs.Invalid("the grace of %s cannot be negative", l)
	}
	cache, err := l.Cache.orDefault()
	if err != nil {
		return config, err
	}
	config = remote.Config{Place: place, Cache: hidden.Of(cache).Cache, Grace: cmp.Or(l.Grace, defaultGrace)}
	config.Logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	return config, nil
}

func (l Location) bucket(ctx context.Context, logger *slog.Logger) (*remote.Dir, error) {
	config, err := l.config(logger)
	if err != nil {
		return nil, err
	}
	return remote.Open(ctx, config)
}

// discarding is bucket, for an index that is to go.
func (l Location) discarding(ctx context.Context) (*remote.Dir, error) {
	config, err := l.config(nil)
	if err != nil {
		return nil, err
	}
	config.Discard = true
	return remote.Open(ctx, config)
}

func (l Location) claimConfig(accept func() error) remote.ClaimConfig {
	return remote.ClaimConfig{TakeOver: l.TakeOver, Lease: hidden.Of(&l).Lease, Accept: accept}
}

func acceptAny() error { return nil }

// claim makes dir the writer, unless accept refuses the stored schema, which is nil where there is no index.
func (l Location) claim(ctx context.Context, dir *remote.Dir, accept func(stored *segment.Schema) error) error {
	return dir.Claim(ctx, l.claimConfig(func() error {
		manifest, err := segment.LatestManifest(dir, "")
		if errors.Is(err, ErrNoIndex) {
			return accept(nil)
		} else if err != nil {
			return err
		}
		return cmp.Or(manifest.Schema.Writable(), accept(&manifest.Schema))
	}))
}

// reading returns the location's files as they are now.
func (l Location) reading(ctx context.Context) (iopath.Dir, error) {
	if !l.inBucket() {
		return iopath.OS(l.Path), checkPath(l.Path)
	}
	return l.bucket(ctx, nil)
}

// writing calls write with a directory that is made if need be, and that write locks. A bucket that holds another
// index than the given one is refused before its writer is disturbed.
func (l Location) writing(ctx context.Context, index segment.ID, write func(iopath.Dir) error) error {
	if !l.inBucket() {
		if err := checkPath(l.Path); err != nil {
			return err
		}
		if err := iopath.MakeDir(l.Path); err != nil {
			return err
		}
		return write(iopath.OS(l.Path))
	}
	dir, err := l.bucket(ctx, nil)
	if err != nil {
		return err
	}
	err = l.claim(ctx, dir, func(stored *segment.Schema) error {
		if stored != nil && stored.Index != index {
			return errs.Invalid("%s holds another index", l)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(write(dir), dir.Close())
}

// uncached returns what a new process would find in dir: for a bucket, with no byte from the local disk.
func uncached(ctx context.Context, dir iopath.Dir) (_ iopath.Dir, done func(), err error) {
	if one, ok := dir.(oneCommit); ok {
		one.Dir, done, err = uncached(ctx, one.Dir)
		return one, done, err
	}
	bucket, ok := dir.(*remote.Dir)
	if !ok {
		return dir, func() {}, nil
	}
	cache, err := OpenCache(CacheOptions{OnDemand: true})
	if err != nil {
		return nil, nil, err
	}
	config := bucket.Config
	config.Cache = hidden.Of(cache).Cache
	fresh, err := remote.Open(ctx, config)
	if err != nil {
		cache.Close()
		return nil, nil, err
	}
	return fresh, cache.Close, nil
}
