// Package iceberg presents an Apache Iceberg table to the lake index.
//
// iceberg-go reads its schemas, manifests and deletion vectors. That library's
// packages table and catalog are used only by tests, as a second opinion:
// importing them makes every process parse Substrait's function library as it
// starts, which takes several times as long as a whole search.
package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// Config is the part of lake.Config that finds an Iceberg table.
type Config struct {
	Table, Catalog, CatalogName string
	Properties                  map[string]string
	// Store is the canonical folder of the indexes.
	Store string
}

// Files returns a client for the table's files and the store. It asks the
// catalog only when the keys that the properties hold are about to expire.
func (c Config) Files() *storage.Client {
	return storage.NewVended(c.Properties, c.Store, func(ctx context.Context) ([]storage.Grant, error) {
		catalog, err := openCatalog(ctx, c)
		if err != nil {
			return nil, err
		}
		defer catalog.Close()
		loaded, err := catalog.load(ctx)
		if err != nil {
			return nil, err
		}
		return loaded.grants, nil
	})
}

// Table implements table.Table.
type Table struct {
	catalog
	info table.Info
	// manifests is apart from info.Files, whose reads are counted.
	manifests *storage.Client
	// loaded is the state that History last read.
	loaded atomic.Pointer[state]
	// reading keeps a slow History from putting its older state in place of a newer one.
	reading sync.Mutex
}

// Open loads the table namespace.name from a REST, SQLite or PostgreSQL catalog.
func Open(ctx context.Context, c Config) (*Table, error) {
	if !strings.Contains(c.Table, ".") {
		return nil, fmt.Errorf("table %q has no namespace: write NAMESPACE.%s", c.Table, c.Table)
	}
	if slices.Contains(strings.Split(c.Table, "."), "") {
		return nil, fmt.Errorf("table %q has an empty part: write NAMESPACE.NAME", c.Table)
	}
	catalog, err := openCatalog(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", redacted(c.Catalog), err)
	}
	loaded, err := catalog.load(ctx)
	if errors.Is(err, errNoTable) {
		err = fmt.Errorf("not found in the catalog %q at %s", c.CatalogName, redacted(c.Catalog))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("table %s: %w", c.Table, err), catalog.Close())
	}
	c.Properties = merged(c.Properties, loaded.addressing, storage.GrantProperties(loaded.grants))
	t := &Table{catalog: catalog, manifests: c.Files(), info: table.Info{
		Name: c.Table, ID: loaded.UUID.String(), Location: loaded.Location, Files: c.Files(),
	}}
	t.manifests.Grants = t.info.Files.Grants
	if ids := loaded.CurrentSchema().IdentifierFieldIDs; len(ids) == 1 {
		t.info.IDColumn, _ = loaded.CurrentSchema().FindColumnName(ids[0])
	}
	t.loaded.Store(loaded)
	return t, nil
}

// Info implements table.Table. The default id is the table's identifier field,
// if it has just one.
func (t *Table) Info() table.Info { return t.info }

func (t *Table) load(ctx context.Context) (*state, error) {
	loaded, err := t.catalog.load(ctx)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.info.Name, err)
	}
	if loaded.UUID.String() != t.info.ID {
		return nil, fmt.Errorf("table %s was dropped and created again: open it anew", t.info.Name)
	}
	t.info.Files.Grants.Set(loaded.grants)
	return loaded, nil
}

// History implements table.Table.
func (t *Table) History(ctx context.Context) (table.History, error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	loaded, err := t.load(ctx)
	if err != nil {
		return table.History{}, err
	}
	t.loaded.Store(loaded)
	h := table.History{Retained: map[string]table.Snapshot{}}
	if loaded.Current != nil {
		h.Current = strconv.FormatInt(*loaded.Current, 10)
	}
	for _, s := range loaded.Snapshots {
		snapshot := table.Snapshot{ID: strconv.FormatInt(s.ID, 10), Time: time.UnixMilli(s.Time).UTC(),
			Sequence: s.Sequence}
		if s.Parent != nil {
			snapshot.Parent = strconv.FormatInt(*s.Parent, 10)
		}
		h.Retained[snapshot.ID] = snapshot
	}
	return h, nil
}

func (t *Table) snapshot(loaded *state, name string) (*snapshot, error) {
	if id, err := strconv.ParseInt(name, 10, 64); err == nil {
		if s := loaded.snapshot(id); s != nil {
			return s, nil
		}
	}
	return nil, fmt.Errorf("table %s has no snapshot %q", t.info.Name, name)
}

// Files implements table.Table.
func (t *Table) Files(ctx context.Context, snapshot string) ([]table.File, error) {
	loaded := t.loaded.Load()
	s, err := t.snapshot(loaded, snapshot)
	if err != nil {
		return nil, err
	}
	entries, err := readEntries(ctx, t.manifests, s)
	var tasks []scanTask
	if err == nil {
		tasks, err = matchDeletes(loaded, entries)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s, snapshot %s: %w", t.info.Name, snapshot, err)
	}
	deletes := &deleteFiles{files: t.info.Files, table: loaded}
	files := make([]table.File, 0, len(tasks))
	seen := map[string]bool{} // A file can be appended twice.
	for _, task := range tasks {
		data := task.File
		if seen[data.FilePath()] {
			continue
		}
		seen[data.FilePath()] = true
		if err := requireParquet(data); err != nil {
			return nil, err
		}
		f := table.File{Path: data.FilePath(), Size: data.FileSizeBytes(), Rows: data.Count(), Sequence: task.Sequence}
		f.Partition, f.Constants = partitionKey(loaded, data), constants(loaded, data)
		f.Range = func(c table.Column) (any, any, bool) { return bounds(loaded, data, c.FieldID) }
		f.MayHold = func(c table.Column, value any) bool { return mayHold(loaded, data, c.FieldID, value) }
		if len(task.DeleteFiles)+len(task.EqualityDeleteFiles)+len(task.DeletionVectorFiles) > 0 {
			f.Deletes = &fileDeletes{deletes, task, f.Constants}
		}
		files = append(files, f)
	}
	return files, nil
}

func requireParquet(f iceberg.DataFile) error {
	if !hasFormat(f, iceberg.ParquetFile) {
		return fmt.Errorf("%s is in the %s format, and only Parquet is supported", f.FilePath(), f.FileFormat())
	}
	return nil
}
