package iopath

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/bits"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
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
	Missing    int64 // bytes of the open segments that are yet to be fetched, or checked after a restart

	Requests, Failures int64 // to the stores, and those of them that failed, stalled or brought wrong bytes
	FetchedBytes       int64
	EvictedBytes       int64
	Waits              int64 // the times that a call had to wait for bytes
}

// maxRequests bounds the requests in flight. More would shorten a round of many ranges, and take more connections.
const maxRequests = 128

// A Cache keeps ranges of remote objects on a local disk, for any number of indexes. It is safe for concurrent use.
// Processes may share its folder, though each keeps to the size by itself.
type Cache struct {
	config  CacheConfig
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	filling sync.Once
	turns   chan struct{} // has an element for each request in flight
	wake    chan struct{} // asks for a trim
	counts  struct{ requests, failures, fetched, evicted, waits atomic.Int64 }

	clock   atomic.Uint64
	holds   holds
	used    atomic.Int64 // bytes
	waiting atomic.Int64 // calls
	stuck   atomic.Bool  // nothing more can be evicted until something is given up

	mu        sync.Mutex // comes before that of holds
	open      map[*Extent]struct{}
	named     map[string]*Extent // those that later calls share
	shelf     map[string]shelved
	retired   bool // it closes with its last extent
	serial    uint64
	sinceTick int64 // bytes
}

// A file of the cache is called after its object, and the offset and length of its extent.
var cacheFile = regexp.MustCompile(`^[0-9a-f]{32}-[0-9]+-[0-9]+\.ranges$`)

func (o Remote) prefix() string {
	sum := sha256.Sum256([]byte(o.URL))
	return fmt.Sprintf("%x-", sum[:16])
}

func (o Remote) fileOf(offset, length int64) string {
	return fmt.Sprintf("%s%d-%d.ranges", o.prefix(), offset, length)
}

func (c *Cache) path(name string) string { return filepath.Join(c.config.Dir, name) }

// OpenCache opens a cache, with whatever an earlier process left in its folder. The caller closes it.
func OpenCache(config CacheConfig) (*Cache, error) {
	if config.Size < 0 {
		return nil, errs.Invalid("the cache's size is %d, and cannot be negative", config.Size)
	}
	config.Stall = cmp.Or(config.Stall, defaultStall)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	c := &Cache{
		config: config, turns: make(chan struct{}, maxRequests), wake: make(chan struct{}, 1),
		open: map[*Extent]struct{}{}, named: map[string]*Extent{}, shelf: map[string]shelved{},
	}
	c.clock.Store(unused + 1)
	if config.Dir != "" {
		if err := c.scan(); err != nil {
			return nil, fmt.Errorf("open the cache: %w", err)
		}
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.workers.Go(func() {
		for {
			select {
			case <-c.wake:
				c.trim()
			case <-c.life.Done():
				return
			}
		}
	})
	if !config.NoFill {
		c.Fill()
	}
	return c, nil
}

// scan makes the folder, and shelves the cache's files that it has.
func (c *Cache) scan() (err error) {
	if err := CheckPath(c.config.Dir); err != nil {
		return err
	}
	c.config.Dir, err = filepath.Abs(c.config.Dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.config.Dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(c.config.Dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && cacheFile.MatchString(info.Name()) {
			c.shelve(info.Name(), shelved{diskBytes(info), absent, info.ModTime()})
		}
	}
	return err
}

// Close ends the requests in flight. Files that are still open then serve only the bytes that they have.
func (c *Cache) Close() {
	c.end()
	c.workers.Wait()
	c.trim()
}

// Retire closes the cache once none of its extents is open. No more may be opened.
func (c *Cache) Retire() {
	c.mu.Lock()
	c.retired = true
	idle := len(c.open) == 0
	c.mu.Unlock()
	if idle {
		c.Close()
	}
}

// Stats returns the current counts.
func (c *Cache) Stats() CacheStats {
	stats := CacheStats{
		Size: c.config.Size, Requests: c.counts.requests.Load(), Failures: c.counts.failures.Load(),
		FetchedBytes: c.counts.fetched.Load(), EvictedBytes: c.counts.evicted.Load(), Waits: c.counts.waits.Load(),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stats.Used = c.used.Load()
	for e := range c.open {
		stats.Missing += (int64(len(e.blocks)) - e.checked.Load()) * BlockSize
	}
	return stats
}

// extent returns an extent that may lack its sums, with a use for the caller.
func (c *Cache) extent(o Remote, offset, length int64) (e *Extent, err error) {
	if length == 0 {
		return nil, errs.Corrupt(o.URL, "it is empty")
	}
	name := o.fileOf(offset, length)
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.named[name]; e != nil {
		e.users++
		return e, nil
	}
	c.serial++
	e = &Extent{
		cache: c, object: o, offset: offset, serial: c.serial, users: 1, opening: make(chan struct{}, 1),
		flights: map[int]*flight{}, notBefore: time.Now().Add(fillDelay),
	}
	if err := c.openFile(e, name); err != nil {
		return nil, fmt.Errorf("cache %s: %w", o.URL, err)
	}
	if err := e.attach(length); err != nil {
		return nil, errors.Join(fmt.Errorf("cache %s: %w", o.URL, err), e.file.Close())
	}
	e.life, e.end = context.WithCancel(c.life)
	c.open[e], c.named[name], e.key = struct{}{}, e, name
	return e, nil
}

// openFile gives an extent its file. Only one process may use that at a time, since each evicts what it doesn't
// need. Any other, and one that cannot write to the folder, works in a nameless file and copies from this one.
func (c *Cache) openFile(e *Extent, name string) (err error) {
	if c.config.Dir != "" {
		e.file, err = os.OpenFile(c.path(name), os.O_RDWR|os.O_CREATE, 0o600)
		if err == nil && lockFile(e.file) == nil {
			e.name = name
			c.unshelve(name)
			_ = os.Chtimes(c.path(name), time.Time{}, time.Now()) // only orders evictions
			if whole := e.object.fileOf(0, e.object.Size); c.shelf[whole].size > 0 {
				e.donor, e.donorAt = c.path(whole), e.offset
			}
			return nil
		}
		_ = e.file.Close()
		e.donor = c.path(name)
	}
	e.file, err = createScratch(c.scratchDir())
	if err != nil {
		e.file, err = createScratch(os.TempDir())
	}
	return err
}

// Adopt takes over the local file at path, which has just been stored as o, so that reading o needs no request.
// The file is gone from path afterwards. It must not be mapped, since the cache may evict parts of it.
func (c *Cache) Adopt(o Remote, path string) {
	defer os.Remove(path) //nolint:errcheck // it has usually been moved
	if c.config.Dir == "" || o.Size > c.config.Size {
		return
	}
	name := o.fileOf(0, o.Size)
	err := os.Link(path, c.path(name))
	if err != nil && !errors.Is(err, os.ErrExist) {
		err = copyNew(path, c.path(name))
	}
	if err != nil {
		c.config.Logger.Warn("a new file will be fetched again, since the cache could not take it", "error", err)
		return
	}
	c.mu.Lock()
	if c.named[name] == nil {
		c.shelve(name, shelved{o.Size, c.age(o.Size), time.Now()})
	}
	c.mu.Unlock()
	c.loosened()
}

// copyNew copies a file to a name that is not taken. A part of a copy does no harm, since it is checked when read.
func copyNew(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // only read
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// Forget drops what the cache has of an object. Its extents that are open go on working.
func (c *Cache) Forget(o Remote) {
	prefix := o.prefix()
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.shelf {
		if strings.HasPrefix(name, prefix) {
			c.remove(name)
		}
	}
	for name, e := range c.named {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		delete(c.named, name)
		if e.name != "" {
			c.remove(name)
			e.name = ""
		}
	}
}

// buffers holds the memory of requests, by the power of two of its size.
var buffers [64]sync.Pool

// withBuffer waits for a turn to make a request, and lends use its memory.
func (c *Cache) withBuffer(ctx context.Context, size int64, use func([]byte) error) error {
	select {
	case c.turns <- struct{}{}:
		defer func() { <-c.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	class := bits.Len64(uint64(size - 1))
	buffer, ok := buffers[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<class))
	}
	defer buffers[class].Put(buffer)
	return use((*buffer)[:size])
}
