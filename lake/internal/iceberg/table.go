// Package iceberg presents an Apache Iceberg table to the lake index.
package iceberg

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// Table implements table.Table.
type Table struct {
	files   *storage.Client
	catalog catalog.Catalog
	close   func() error
	info    table.Info
	// loaded is the state that History last read.
	loaded atomic.Pointer[icetable.Table]
	// reading keeps a slow History from putting its older state in place of a newer one.
	reading sync.Mutex
}

// Open loads the table namespace.name from a REST or SQLite catalog.
func Open(ctx context.Context, files *storage.Client, name, catalogURI, catalogName string, properties map[string]string) (*Table, error) {
	identifier := strings.Split(name, ".")
	if len(identifier) < 2 {
		return nil, fmt.Errorf("table %q has no namespace: write NAMESPACE.%s", name, name)
	}
	c, closeCatalog, err := openCatalog(ctx, catalogURI, catalogName, properties)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", redacted(catalogURI), err)
	}
	loaded, err := c.LoadTable(ctx, identifier)
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		err = fmt.Errorf("not found in the catalog %q at %s", catalogName, redacted(catalogURI))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("table %s: %w", name, err), closeCatalog())
	}
	t := &Table{files: files, catalog: c, close: closeCatalog,
		info: table.Info{Name: name, ID: loaded.Metadata().TableUUID().String(), Location: loaded.Location()}}
	if ids := loaded.Schema().IdentifierFieldIDs; len(ids) == 1 {
		t.info.IDColumn, _ = loaded.Schema().FindColumnName(ids[0])
	}
	t.loaded.Store(loaded)
	return t, nil
}

// Info implements table.Table. The default id is the table's identifier field,
// if it has just one.
func (t *Table) Info() table.Info { return t.info }

// Close implements table.Table.
func (t *Table) Close() error { return t.close() }

func (t *Table) load(ctx context.Context) (*icetable.Table, error) {
	loaded, err := t.catalog.LoadTable(ctx, t.loaded.Load().Identifier())
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.info.Name, err)
	}
	if loaded.Metadata().TableUUID().String() != t.info.ID {
		return nil, fmt.Errorf("table %s was dropped and created again: open it anew", t.info.Name)
	}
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
	if current := loaded.CurrentSnapshot(); current != nil {
		h.Current = strconv.FormatInt(current.SnapshotID, 10)
	}
	for _, s := range loaded.Metadata().Snapshots() {
		snapshot := table.Snapshot{ID: strconv.FormatInt(s.SnapshotID, 10), Time: time.UnixMilli(s.TimestampMs).UTC(), Sequence: s.SequenceNumber}
		if s.ParentSnapshotID != nil {
			snapshot.Parent = strconv.FormatInt(*s.ParentSnapshotID, 10)
		}
		h.Retained[snapshot.ID] = snapshot
	}
	return h, nil
}

func (t *Table) snapshot(loaded *icetable.Table, snapshot string) (*icetable.Snapshot, error) {
	if id, err := strconv.ParseInt(snapshot, 10, 64); err == nil {
		if s := loaded.SnapshotByID(id); s != nil {
			return s, nil
		}
	}
	return nil, fmt.Errorf("table %s has no snapshot %q", t.info.Name, snapshot)
}

// Files implements table.Table.
func (t *Table) Files(ctx context.Context, snapshot string) ([]table.File, error) {
	loaded := t.loaded.Load()
	s, err := t.snapshot(loaded, snapshot)
	if err != nil {
		return nil, err
	}
	tasks, err := loaded.Scan(icetable.WithSnapshotID(s.SnapshotID)).PlanFiles(ctx)
	if err != nil {
		return nil, fmt.Errorf("table %s, snapshot %s: %w", t.info.Name, snapshot, err)
	}
	deletes := &deleteFiles{files: t.files, table: loaded}
	files := make([]table.File, 0, len(tasks))
	seen := map[string]bool{} // A large file comes as several tasks.
	for _, task := range tasks {
		data := task.File
		if seen[data.FilePath()] {
			continue
		}
		seen[data.FilePath()] = true
		if err := requireParquet(data); err != nil {
			return nil, err
		}
		f := table.File{Path: data.FilePath(), Size: data.FileSizeBytes(), Rows: data.Count(), Constants: constants(loaded, data)}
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
	if f.FileFormat() != iceberg.ParquetFile {
		return fmt.Errorf("%s is in the %s format, and only Parquet is supported", f.FilePath(), f.FileFormat())
	}
	return nil
}
