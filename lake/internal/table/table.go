// Package table is what a table format supplies to the lake index: its
// snapshots, each snapshot's live files and deleted rows, and a place to
// publish pointers. Everything else is the same for every format.
package table

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/storage"
)

// Table is one table of some format. Its methods are safe for concurrent use.
type Table interface {
	// Info describes the table. It doesn't change while the table is open.
	Info() Info

	// History reads the table's present state. Schema and Files accept the
	// snapshots that it returned, until a later call finds that they have gone.
	History(ctx context.Context) (History, error)

	// Schema returns the columns by the names that they have in a snapshot, or
	// have now if snapshot is "".
	Schema(ctx context.Context, snapshot string) (Schema, error)

	// Files lists a snapshot's live data files, in any order.
	Files(ctx context.Context, snapshot string) ([]File, error)

	// Pointers reads every published pointer, of every index of the table.
	Pointers(ctx context.Context) ([]Pointer, error)

	// Publish atomically makes p the pointer of its index and snapshot.
	// replaces is the Generation that the caller saw there, or "" for none. If
	// another is there now, Publish returns ErrConflict and changes nothing.
	Publish(ctx context.Context, p Pointer, replaces string) error

	// Retract removes pointers. One that has already gone is not an error.
	Retract(ctx context.Context, pointers []Pointer) error

	// Close releases the connection to the catalog, if there is one.
	Close() error
}

// Collector is a Table that keeps files of its own in the store.
type Collector interface {
	// Collect removes those that are older than before, and that no retained snapshot needs.
	Collect(ctx context.Context, before time.Time) error
}

// ErrConflict means that another builder published first.
var ErrConflict = errors.New("another builder published an index of this snapshot first")

// Info is a table's identity, and its format's defaults.
type Info struct {
	// Name is the table's name in messages.
	Name string
	// ID names the table's folder in the store. It is safe as a file name.
	ID string
	// Location is the URI of the table's root. The store must lie outside it.
	Location string
	// Files reaches the table's files, and the store.
	Files *storage.Client
	// IDColumn identifies a row unless the user names another column. If it
	// is "", a row goes by its file and position.
	IDColumn string
	// Spec has the format's default precision and coarse code, where they aren't the engine's.
	Spec codec.Spec
}

// Snapshot is one version of a table.
type Snapshot struct {
	ID string
	// Parent is the snapshot that this one was made from. It may be "", or
	// name a snapshot that has expired.
	Parent string
	Time   time.Time
	// Sequence is Iceberg's sequence number, which Puffin footers record.
	Sequence int64
}

// History is the snapshots that can still be read.
type History struct {
	// Current is "" if nothing has been written yet.
	Current  string
	Retained map[string]Snapshot
}

// Schema is a table's columns at one moment. Later commits don't change it, and it outlasts the table's Close.
type Schema struct {
	// Names lists the columns and, after a dot, the members of their structs.
	Names []string
	// Column finds one. The error for a missing column is NoColumn.
	Column func(ctx context.Context, name string) (Column, error)
}

// Find returns one column of a snapshot's schema.
func Find(ctx context.Context, t Table, snapshot, name string) (Column, error) {
	schema, err := t.Schema(ctx, snapshot)
	if err != nil {
		return Column{}, err
	}
	return schema.Column(ctx, name)
}

// Column is a column of the table.
type Column struct {
	// Column finds it in a data file.
	datafile.Column
	// Key stays the same when the column is renamed. It names the column's
	// indexes, so it holds only ASCII letters, digits, '-' and '_'.
	Key string
	// Type is the table's own name for the column's type, for messages.
	Type string
	// Vector says whether the type can hold vectors.
	Vector bool
	// Dim is the dimension that the type declares, or 0 if it declares none.
	Dim int
}

// NoColumn is the error for a name that is none of a table's columns. Names have a dot for each struct.
func NoColumn(table, name string, columns []string) error {
	known := make([]filter.Field, len(columns))
	for i, column := range columns {
		known[i] = strings.Split(column, ".")
	}
	nearest := filter.Field(strings.Split(name, ".")).Nearest(known)
	return fmt.Errorf("table %s has no column %q; the nearest is %q", table, name, strings.Join(nearest, "."))
}

// File is a live Parquet data file. A path always names the same bytes.
type File struct {
	// Path is a URI that package storage can read.
	Path string
	Size int64
	// Rows counts deleted rows too. It is -1 if only the file's footer knows.
	Rows int64
	// Sequence is higher for a file whose rows were written later. It is 0 if the format doesn't tell.
	Sequence int64
	// Partition is the same for the files of one partition, and for no others.
	Partition string
	// Constants holds, by Column.Key, the value of each column that is known
	// to be the same in every row: partition values. They have the types that
	// datafile.File.Values returns.
	Constants map[string]any
	// Range, unless it is nil, bounds the values that aren't null in a column of
	// integers, dates or timestamps, where the table's metadata can.
	Range func(Column) (least, greatest any, ok bool)
	// MayHold, unless it is nil, returns false if the file's partition shows that
	// no row has a value, an int64 or a string, in a column.
	MayHold func(c Column, value any) bool
	// Deletes is nil if the snapshot deletes no row of the file.
	Deletes Deletes
}

// Deletes is the rows that one snapshot deletes from one file.
type Deletes interface {
	// Key is equal for two Deletes of a file only if they delete the same
	// rows. It spares reading them again.
	Key() string
	// Positions reads the deleted positions into a bitmap that the caller owns.
	Positions(ctx context.Context) (*roaring.Bitmap, error)
}

// Pointer binds a generation of an index to the snapshot that it was built from.
type Pointer struct {
	// Index holds only ASCII letters, digits, '-' and '_'.
	Index    string `json:"index"`
	Snapshot string `json:"snapshot"`
	// Time is the snapshot's, which the table forgets when it expires.
	Time time.Time `json:"time"`
	// Generation is a file name in the index's folder of the store.
	Generation string `json:"generation"`
}
