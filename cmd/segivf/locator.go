package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bucket"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/s3store"
)

// A locator opens the indexes of one run, be they directories or s3:// addresses. The zero value has the defaults.
type locator struct {
	cacheDir string
	cacheMiB uint32
	takeOver bool
	grace    *time.Duration
	lasting  bool // the process runs long enough to gain from a cache that fills itself
	logger   *slog.Logger

	cache *segivf.Cache // once a bucket has needed it
}

// locatorFlags adds the flags for buckets. The caller closes the result when the command has run.
func locatorFlags(cmd *cobra.Command, a access) *locator {
	p := new(locator)
	pathFlag(cmd, &p.cacheDir, "cache-dir",
		"keep what is read from s3:// in this `DIRECTORY` (default temporary files)")
	flags := cmd.Flags()
	flags.Uint32Var(&p.cacheMiB, "cache-size", 0, "the disk space of that cache, in `MiB` (default 8192)")
	if a == writing {
		flags.BoolVar(&p.takeOver, "take-over", false,
			"write to s3:// although another writer has not closed it; that one can never commit again")
		p.grace = flags.Duration("grace", 10*time.Minute, "how long s3:// keeps a replaced file for its readers")
	}
	return p
}

// locate makes no request.
func (p *locator) locate(ctx context.Context, address string) (segivf.Location, error) {
	at, err := bucket.Locate(ctx, address)
	if err != nil || hidden.Of(&at).Store == nil {
		return at, err
	}
	if p.grace != nil {
		if *p.grace < 0 {
			return at, fmt.Errorf("--grace cannot be negative, as %v is", *p.grace)
		}
		at.Grace = max(*p.grace, time.Nanosecond) // since 0 means the default
	}
	if p.cache == nil {
		o := segivf.CacheOptions{Dir: p.cacheDir, Size: int64(p.cacheMiB) << 20, OnDemand: !p.lasting, Logger: p.logger}
		p.cache, err = segivf.OpenCache(o)
	}
	at.Cache, at.TakeOver = p.cache, p.takeOver
	return at, err
}

func (p *locator) open(ctx context.Context, address string, o segivf.Options) (*segivf.Index, error) {
	at, err := p.locate(ctx, address)
	if err != nil {
		return nil, err
	}
	return at.Open(ctx, o)
}

// close follows the closing of the indexes.
func (p *locator) close() {
	if p.cache != nil {
		p.cache.Close()
		p.cache = nil
	}
}

// suggestTakeOver says how to get past the lock of a bucket, which doesn't end with its process.
func suggestTakeOver(err error, address string) error {
	if errors.Is(err, segivf.ErrLocked) && s3store.IsAddress(address) {
		return fmt.Errorf("%w; if that one has died or is to be replaced, give --take-over", err)
	}
	return err
}
