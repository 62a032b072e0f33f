// Package lake searches the vectors of Apache Iceberg and Apache Hudi tables.
//
// The table owns the vectors. An index is derived from one of its snapshots,
// and lies in Puffin files in a store outside the table. A search of any
// snapshot masks what has died since and scans what is new, so a stale index is
// slower, never wrong.
//
//	t, err := lake.Open(ctx, lake.Config{Table: "db.docs", Catalog: "sqlite:///catalog.db", Store: "s3://indexes"})
//	report, err := t.Index(ctx, lake.IndexOptions{Column: "embedding"})
//	s, err := t.Searcher(ctx, lake.SearchOptions{Column: "embedding", IDColumn: "id"})
//	answer, err := s.Search(ctx, queries, lake.QueryOptions{K: 10})
//
// This package, the command segivf-lake and the file formats stay compatible.
package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/hudi"
	"github.com/segivf/segivf/lake/internal/iceberg"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// The choices for an index are the engine's.
type (
	// Metric is Cosine, Dot or L2.
	Metric = codec.Metric
	// Precision is that of a shard's fine records. Float32 shards give exact
	// scores by themselves. Int8 shards are smaller, and rerank from the table.
	Precision = codec.Precision
	// Coarse is the code that a shard's cells are scanned in.
	Coarse = codec.Coarse
)

// The values of Metric, Precision and Coarse.
const (
	Cosine  = codec.Cosine
	Dot     = codec.Dot
	L2      = codec.L2
	Float32 = codec.Float32
	Float16 = codec.Float16
	Int8    = codec.Int8
	Int6    = codec.Int6
	Nitrox2 = codec.Nitrox2
	RaBitQ  = codec.RaBitQ
)

// ErrNoIndex means that a search required an index, and none could serve it.
var ErrNoIndex = search.ErrNoIndex

// DefaultCacheBytes is the default cap on the shard cache.
const DefaultCacheBytes = 10 << 30

// Config says where a table and its indexes are.
type Config struct {
	// Format is "iceberg", the default, or "hudi".
	Format string `json:"format"`
	// Table is namespace.name for Iceberg, and the table's path for Hudi.
	Table string `json:"table"`
	// Catalog is the address of an Iceberg REST catalog, sqlite:///FILE, or postgresql://USER@HOST/DATABASE.
	Catalog string `json:"catalog"`
	// CatalogName is "default" by default.
	CatalogName string `json:"catalog_name"`
	// Store is the folder for index files, local or on S3, outside the table.
	Store string `json:"store"`
	// Properties are Iceberg's catalog and S3 properties, such as token and
	// s3.endpoint. The AWS environment variables also apply.
	Properties map[string]string `json:"properties"`
	// CacheDir holds what has been read of shards. The default is in the user's cache folder.
	CacheDir string `json:"cache_dir"`
	// CacheBytes caps the cache. A negative cap turns it off, so that each
	// Searcher keeps what it reads of its shards in temporary files.
	CacheBytes int64 `json:"cache_bytes"`

	// scheduled is set for the steps of a Spark job, which has Hudi's log files merged first.
	scheduled bool
}

// Table is an open table. It is safe for concurrent use, and each call sees the
// table's latest commit.
type Table struct {
	format table.Table
	info   table.Info
	// folder is the table's part of the store.
	folder string
	cache  generation.Cache
}

// Open connects to a table. It writes nothing.
func Open(ctx context.Context, c Config) (*Table, error) {
	if c.Store == "" {
		return nil, errors.New("no store was given for the index files")
	}
	if err := iopath.CheckPath(c.CacheDir); err != nil {
		return nil, fmt.Errorf("the cache folder: %w", err)
	}
	store, err := storage.Canonical(c.Store)
	if err != nil {
		return nil, fmt.Errorf("the store: %w", err)
	}
	format, err := openFormat(ctx, c, store)
	if err != nil {
		return nil, err
	}
	info := format.Info()
	if location, err := storage.Canonical(info.Location); err == nil && strings.HasPrefix(store+"/", location+"/") {
		err := fmt.Errorf("the store %s lies inside table %s, whose clean-up would remove the index: "+
			"choose one outside %s", c.Store, info.Name, info.Location)
		return nil, errors.Join(err, format.Close())
	}
	cache := generation.Cache{Dir: c.CacheDir, Limit: cmp.Or(c.CacheBytes, DefaultCacheBytes)}
	return &Table{format, info, storage.Join(store, info.ID), cache}, nil
}

func (c Config) iceberg(store string) iceberg.Config {
	name := cmp.Or(c.CatalogName, "default")
	return iceberg.Config{Table: c.Table, Catalog: c.Catalog, CatalogName: name, Properties: c.Properties, Store: store}
}

// files reaches the table's files and the store, for a step that doesn't open the table.
func (c Config) files() *storage.Client {
	store, _ := storage.Canonical(c.Store) // The step that planned has checked it.
	return c.iceberg(store).Files()
}

func openFormat(ctx context.Context, c Config, store string) (table.Table, error) {
	switch strings.ToLower(c.Format) {
	case "", "iceberg":
		if c.Catalog == "" {
			return nil, fmt.Errorf("the Iceberg table %s needs a catalog", c.Table)
		}
		return iceberg.Open(ctx, c.iceberg(store))
	case "hudi":
		if c.Catalog != "" {
			return nil, errors.New("a Hudi table is named by its path, and takes no catalog")
		}
		return hudi.Open(ctx, storage.New(c.Properties), c.Table, store, c.scheduled)
	}
	return nil, fmt.Errorf("the table format %q is neither iceberg nor hudi", c.Format)
}

// Close releases the catalog. Searchers stay usable.
func (t *Table) Close() error { return t.format.Close() }

// BytesRead returns how many bytes of data, delete and index files the table
// and its searchers have read. Iceberg's metadata and the cache don't count.
func (t *Table) BytesRead() int64 { return t.info.Files.BytesRead() }
