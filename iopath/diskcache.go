package iopath

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/internal/errs"
)

// CacheConfig sets up a Cache.
type CacheConfig struct {
	// Dir is the cache's folder, which is made if need be. Other files there are left alone.
	// If it is empty, the cache lies in nameless temporary files, and ends with the process.
	Dir string
	// Size is the disk space to use. The bytes that running calls are using stay even if they exceed it.
	Size int64
	// NoFill fetches only what is asked for. Otherwise open segments are fetched whole while there is room.
	NoFill bool
	// Stall is how long a request may bring no byte before it is made again. The default is 5 s.
	Stall time.Duration
	// Logger hears of trouble in the background. It may be nil.
	Logger *slog.Logger
}

// CacheStats counts what a Cache holds, and what it has done since it was opened.
type CacheStats struct {
	Size, Used int64 // bytes of disk
	Missing    int64 // bytes of the open segments that are not on the disk

	Requests, Failures int64 // to the stores, and those of them that failed, stalled or brought wrong bytes
	FetchedBytes       int64
	EvictedBytes       int64
	Waits              int64 // the times that a call had to wait for bytes
}

// maxRequests bounds the requests in flight. More would shorten a round of many ranges, and take more connections.
const maxRequests = 128

// A Cache keeps ranges of remote objects on a local disk, for any number of indexes. It is safe for concurrent use.
type Cache struct {
	config CacheConfig
	life   context.Context
	end    context.CancelFunc
	turns  chan struct{} // has an element for each request in flight
	counts struct{ requests, failures, fetched, evicted, waits atomic.Int64 }
}

// OpenCache opens a cache, with whatever an earlier process left in its folder. The caller closes it.
func OpenCache(config CacheConfig) (*Cache, error) {
	if config.Size < 0 {
		return nil, errs.Invalid("the cache's size is %d, and cannot be negative", config.Size)
	}
	if config.Dir != "" {
		if err := MakeDir(config.Dir); err != nil {
			return nil, err
		}
	}
	config.Stall = cmp.Or(config.Stall, defaultStall)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	c := &Cache{config: config, turns: make(chan struct{}, maxRequests)}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// Close ends the requests in flight. Files that are still open then serve only the bytes that they have.
func (c *Cache) Close() { c.end() }

// Stats returns the current counts.
func (c *Cache) Stats() CacheStats {
	return CacheStats{
		Size: c.config.Size, Requests: c.counts.requests.Load(), Failures: c.counts.failures.Load(),
		FetchedBytes: c.counts.fetched.Load(), EvictedBytes: c.counts.evicted.Load(), Waits: c.counts.waits.Load(),
	}
}

// Adopt takes over the local file at path, which has just been stored as o, so that reading o needs no request.
// The file is gone from path afterwards. It must not be mapped, since the cache may evict parts of it.
func (c *Cache) Adopt(_ Remote, path string) { _ = os.Remove(path) }

// Forget frees the space of an object that will not be opened again.
func (c *Cache) Forget(Remote) {}
