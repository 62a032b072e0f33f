package segivf

import (
	"cmp"
	"log/slog"
	"sync"

	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
)

// CacheOptions says how to open a Cache.
type CacheOptions struct {
	// Dir is the cache's folder. A later process finds there what this one has fetched. The default is temporary files.
	Dir string
	// Size is the disk space to use, in bytes. The default is 8 GiB. Beyond that, writers keep their small and their
	// unfinished files in Dir too.
	Size int64
	// OnDemand fetches only what calls need, which suits a short process. Otherwise open indexes are fetched whole in
	// the background, while there is room.
	OnDemand bool
	// Logger receives errors of background work. The default is silent.
	Logger *slog.Logger
}

const defaultCacheSize = 8 << 30

// A Cache keeps parts of buckets on a local disk, for any number of indexes, which name it in [Location.Cache].
// Nothing is lost with it. It is safe for concurrent use.
type Cache struct{ hiddenOfCache }

// OpenCache opens a cache. The caller closes it, after its indexes.
func OpenCache(o CacheOptions) (*Cache, error) {
	size := cmp.Or(o.Size, defaultCacheSize)
	inner, err := iopath.OpenCache(iopath.CacheConfig{Dir: o.Dir, Size: size, NoFill: o.OnDemand, Logger: o.Logger})
	if err != nil {
		return nil, err
	}
	c := new(Cache)
	*hidden.Of(c) = diskCache{inner}
	return c, nil
}

// Close ends the cache's requests.
func (c *Cache) Close() { hidden.Of(c).Close() }

var defaultCache = sync.OnceValues(func() (*Cache, error) { return OpenCache(CacheOptions{}) })

func (c *Cache) orDefault() (*Cache, error) {
	if c == nil {
		return defaultCache()
	}
	return c, nil
}
