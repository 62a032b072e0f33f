// Package hudi supplies the snapshots and files of an Apache Hudi table to the
// lake index. A snapshot is a completed write, and goes by its instant.
//
// The package never writes to the table. What it keeps lies in the table's
// folder of the store: pointers in pointers/, and in merged/ the copies that
// Hudi's own reader has made of file slices that have log files.
package hudi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// Table implements table.Table and table.Collector.
type Table struct {
	files *storage.Client
	info  table.Info
	// folder is the table's part of the store.
	folder string
	merged bool
	// latest is what History last read.
	latest atomic.Pointer[view]
	// reading keeps a slow History from putting its older view in place of a newer one.
	reading sync.Mutex
}

// Open reads the properties of the table at path. store is a canonical URI.
// Unless merged is set, Files refuses a snapshot that has log files.
func Open(ctx context.Context, files *storage.Client, path, store string, merged bool) (*Table, error) {
	root, err := storage.Canonical(path)
	if err != nil {
		return nil, fmt.Errorf("the table: %w", err)
	}
	c, err := readConfig(ctx, files, root)
	if err != nil {
		return nil, err
	}
	// A Hudi table has no id, and two may have one name.
	info := table.Info{Name: path, ID: "hudi-" + digest(root), Location: root, Files: files,
		IDColumn: c.idColumn(), Spec: codec.Spec{Precision: codec.Int8, Coarse: codec.RaBitQ}}
	return &Table{files: files, info: info, folder: storage.Join(store, info.ID), merged: merged}, nil
}

// digest makes a file name of any text.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// Info implements table.Table.
func (t *Table) Info() table.Info { return t.info }

// Close implements table.Table.
func (t *Table) Close() error { return nil }

// History implements table.Table. It retains the completed writes of the active
// timeline, less those that the cleaner has taken a file from.
func (t *Table) History(ctx context.Context) (table.History, error) {
	t.reading.Lock()
	defer t.reading.Unlock()
	v, err := readView(ctx, t.files, t.info.Location)
	if err != nil {
		return table.History{}, err
	}
	t.latest.Store(v)
	return v.history, nil
}

// at returns the latest view and a snapshot of it, by default the current one.
func (t *Table) at(ctx context.Context, snapshot string) (*view, string, error) {
	if t.latest.Load() == nil {
		if _, err := t.History(ctx); err != nil {
			return nil, "", err
		}
	}
	v := t.latest.Load()
	if _, ok := v.history.Retained[snapshot]; !ok && snapshot != "" {
		return nil, "", fmt.Errorf("table %s has no instant %q that is complete and can still be read",
			t.info.Name, snapshot)
	}
	return v, cmp.Or(snapshot, v.history.Current), nil
}

// Files implements table.Table.
func (t *Table) Files(ctx context.Context, snapshot string) ([]table.File, error) {
	v, snapshot, err := t.at(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	columns, err := v.schemaAt(snapshot)
	if err != nil {
		return nil, err
	}
	live := v.slices(snapshot)
	if i := slices.IndexFunc(live, hasLogs); i >= 0 && !t.merged {
		return nil, fmt.Errorf("table %s is merge-on-read and has log files, such as %s, which only Hudi's own reader "+
			"can merge: use the Spark package segivf-spark, or compact the table", t.info.Name, live[i].logs[0].path)
	}
	copies, err := t.copies(ctx, live)
	if err != nil {
		return nil, err
	}
	var files []table.File
	for i, s := range live {
		f := table.File{Rows: -1, Partition: s.partition, Constants: v.config.constants(columns, s.partition)}
		switch {
		case !hasLogs(s):
			f.Path, f.Size = storage.Join(v.root, s.base.path), s.base.size
			files = append(files, f)
		case copies[i] == nil:
			return nil, fmt.Errorf("table %s changed after Spark had merged its log files, in %s: try again",
				t.info.Name, s.logs[0].path)
		default:
			for _, p := range copies[i].Parts {
				f.Path, f.Size = storage.Join(t.mergedFolder(), p.Path), p.Size
				files = append(files, f)
			}
		}
	}
	return files, nil
}
