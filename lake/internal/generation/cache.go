package generation

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segment"
)

// Cache is a local folder of the byte ranges that have been read from shards, which processes may share.
// Without a Limit above 0, nothing outlasts the shards that are open.
type Cache struct {
	// Dir is by default a folder in the cache of the user who reads the shard.
	Dir   string `json:"dir"`
	Limit int64  `json:"limit"`
}

// open returns the cache in its folder if it can, and else one in temporary files, which costs only time.
func (c Cache) open() (*iopath.Cache, error) {
	if user, err := os.UserCacheDir(); c.Dir == "" && err == nil {
		c.Dir = filepath.Join(user, "segivf-lake")
	}
	if c.Dir != "" && c.Limit > 0 {
		config := iopath.CacheConfig{Dir: c.Dir, Size: c.Limit, NoFill: true}
		if cache, err := iopath.OpenCache(config); err == nil {
			removeWholeCopies(c.Dir)
			return cache, nil
		}
	}
	return iopath.OpenCache(iopath.CacheConfig{Size: math.MaxInt64, NoFill: true})
}

// removeWholeCopies frees the space of the first release's cache, which held whole shards.
func removeWholeCopies(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".segivf-shard") {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // if it stays, the next reader tries again
		}
	}
}

// Shards opens shards that may be searched together. It is safe for concurrent use.
type Shards struct {
	store Store
	cache *iopath.Cache
}

// Shards readies the cache. The caller calls Done.
func (s Store) Shards() (Shards, error) {
	cache, err := s.Cache.open()
	return Shards{s, cache}, err
}

// Fill has the rest of each open shard fetched in the background from now on, if the cache keeps it.
func (s Shards) Fill() {
	if s.store.Cache.Limit > 0 {
		s.cache.Fill()
	}
}

// Done says that no more shards will be opened. Those that are open go on working.
func (s Shards) Done() { s.cache.Retire() }

func (s Shards) object(blob Blob) (iopath.Remote, error) {
	return s.store.Files.Remote(s.store.URI(blob.File), blob.Offset+blob.Length)
}

// Open returns a shard with its tombstones. It is read by range as it is used. The caller releases it.
func (s Shards) Open(ctx context.Context, schema segment.Schema, shard Shard) (segment.Member, error) {
	object, err := s.object(shard.Blob)
	if err != nil {
		return segment.Member{}, err
	}
	uri := s.store.URI(shard.File)
	place := segment.Place{Name: shard.Segment, File: shard.File, Offset: shard.Offset, Size: shard.Length}
	opened, err := segment.OpenRemote(ctx, s.cache.Open(object), uri, schema, place, nil)
	if err != nil {
		if damage := s.store.Present(ctx, shard.Blob); storage.Lost(damage) {
			err = damage
		}
		return segment.Member{}, err
	}
	if int64(opened.Rows()) != shard.Rows {
		opened.Release()
		return segment.Member{}, errs.Corrupt(uri, "it has %d rows, not %d", opened.Rows(), shard.Rows)
	}
	return shard.Member(opened), nil
}

// Member returns the shard's segment with its tombstones.
func (s Shard) Member(opened *segment.Segment) segment.Member {
	return segment.Member{Segment: opened, Deletes: segment.Deletes{}.With(s.Tombstones.Get().ToArray()...)}
}

// HeapScratch is a segbuild.Job's Scratch for one that holds its rows in memory anyway.
func HeapScratch(size int64) (*iopath.Mapping, error) {
	return iopath.HeapMapping(make([]byte, size), nil), nil
}

// Forget removes what the cache has of shards among which a reader has found damage.
func (s Store) Forget(damaged ...Shard) {
	shards, err := s.Shards()
	if err != nil {
		return
	}
	defer shards.Done()
	for _, shard := range damaged {
		for _, blob := range shard.Blobs() {
			if object, err := shards.object(blob); err == nil {
				shards.cache.Forget(object)
			}
		}
	}
}
