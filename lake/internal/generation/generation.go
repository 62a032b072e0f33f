// Package generation is the lake index's stored state: which shards exist, which
// data files they cover, and which of their rows are dead. It reads and writes
// the Puffin files that hold that state, keeps copies of shards on local disk,
// and compares the state with a snapshot.
package generation

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/segment"
)

// Generation is one immutable state of an index. The zero Generation covers nothing.
type Generation struct {
	// Features are what a release must know to search it, and to refresh or collect it.
	Features segment.Features `json:"features"`
	// Column is the name that the column had when the generation was built.
	Column string     `json:"column"`
	Spec   codec.Spec `json:"spec,omitzero"`
	// Language is the analyser of a text index, which has no Spec.
	Language string `json:"language,omitempty"`
	// FilesOnly marks an index that has file centroids and no shards.
	FilesOnly bool `json:"files_only,omitempty"`
	// Graphs marks an index whose shards are graphs, and not segments.
	Graphs bool `json:"graphs,omitempty"`
	// Index is the identity that the shards' headers carry.
	Index segment.ID `json:"index"`
	// Centre is shared by all shards, so that their codes compare. CentreRows
	// is the size of the sample that it came from.
	Centre     []float32 `json:"centre,omitempty"`
	CentreRows int       `json:"centre_rows,omitempty"`
	Routing
	// ShardRows is the size of a full shard, or 0 for the default. An empty Regions means ByPartition.
	ShardRows int64   `json:"shard_rows,omitempty"`
	Regions   Regions `json:"regions,omitempty"`
	// NextFile is the number that the next file to be covered gets.
	NextFile uint32    `json:"next_file"`
	Shards   []Shard   `json:"shards"`
	Files    []Covered `json:"files"`
}

// Routing is the table of centroids that warm-starts the clustering of each new shard.
type Routing struct {
	Clustering segment.Clustering `json:"clustering,omitzero"`
	// Centroids has a point of the codec for each cell. It is empty while every shard is one cell.
	Centroids []byte `json:"centroids,omitempty"`
}

// ColumnID is that of the one column of a shard, in every format version.
var ColumnID = segment.Version1ID("")

// Schema describes the generation's shards to the engine.
func (g *Generation) Schema() (segment.Schema, error) {
	if g.IsText() {
		return g.textSchema()
	}
	c, err := codec.New(g.Spec, g.Centre)
	column := segment.SchemaColumn{ID: ColumnID, Kind: segment.DenseKind, Codec: c}
	return segment.Schema{Index: g.Index, Columns: []segment.SchemaColumn{column}}, err
}

// RowID returns the id of a shard's row. Ids sort by file number, then position.
func RowID(file, position uint32) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(file)<<32|uint64(position)))
}

// ParseRowID undoes RowID.
func ParseRowID(id []byte) (file, position uint32, ok bool) {
	if len(id) != 8 {
		return 0, 0, false
	}
	return binary.BigEndian.Uint32(id), binary.BigEndian.Uint32(id[4:]), true
}

// Shard is a segment whose rows point at (file number, position), in that order, or else a graph.
type Shard struct {
	Blob
	Segment    segment.ID `json:"segment,omitzero"`
	Rows       int64      `json:"rows"`
	Tombstones Bitmap     `json:"tombstones,omitzero"`
	Graph      *Graph     `json:"graph,omitempty"`
	// Layer is empty if the shard follows files. Otherwise it owns a region of that layer, which Zones describes,
	// and its tombstones are as of the last build: see Unmasked.
	Layer string `json:"layer,omitempty"`
	Zones []byte `json:"zones,omitempty"`
}

// Live returns the number of rows without a tombstone.
func (s Shard) Live() int64 { return s.Rows - s.Tombstones.Len() }

// File is a live data file whose deletes have been read.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Sequence, Rows and Constants are table.File's. They aren't stored.
	Sequence  int64          `json:"-"`
	Rows      int64          `json:"rows,omitempty"`
	Constants map[string]any `json:"constants,omitempty"`
	DeleteKey string         `json:"delete_key,omitempty"`
	Deleted   Bitmap         `json:"deleted,omitzero"`
}

// Stored returns how to read a column in the file, which may leave its partition columns out.
func (f File) Stored(c table.Column) datafile.Column {
	if value, ok := f.Constants[c.Key]; ok {
		c.Default = value
	}
	return c.Column
}

// Covered is a data file, and what the index holds of it.
type Covered struct {
	File
	Number uint32 `json:"number"`
	// Shard is the Puffin file or the layer that holds its vectors, if any does. Held is
	// their positions, which in a Puffin file are that shard's rows from First on.
	Shard string `json:"shard,omitempty"`
	First uint32 `json:"first,omitempty"`
	Held  Bitmap `json:"held,omitzero"`
	// Bad is the positions of the vectors that were skipped.
	Bad Bitmap `json:"bad,omitzero"`
	// Ball is nil for a file without vectors, and for one that hasn't been read.
	Ball *Ball `json:"ball,omitempty"`
}

// Live returns the held positions that aren't deleted, in a new bitmap.
func (f Covered) Live() *roaring.Bitmap { return roaring.AndNot(f.Held.Get(), f.Deleted.Get()) }

// Visitor is given a vector that it must not keep.
type Visitor = func(position uint32, vector []float32) error

// ReadVectors passes the file's undeleted vectors to visit, through Checked. If the
// column has SkipBad, it leaves out those that c refuses, and returns their positions.
func (f File) ReadVectors(
	ctx context.Context, data *datafile.File, column datafile.Column, c *codec.Codec, visit Visitor,
) (Bitmap, error) {
	var wanted *roaring.Bitmap
	if f.Deleted.Len() > 0 {
		wanted = roaring.Flip(f.Deleted.Get(), 0, uint64(data.Rows()))
	}
	bad := roaring.New()
	err := data.Vectors(ctx, column, wanted, 0, Skipping(column, c, bad, visit))
	return NewBitmap(bad), err
}

// Skipping is Checked, but if the column has SkipBad it only adds to bad the vectors that c refuses.
func Skipping(column datafile.Column, c *codec.Codec, bad *roaring.Bitmap, visit Visitor) Visitor {
	var scratch codec.Scratch
	checked := Checked(column, c.Dim, visit)
	return func(position uint32, vector []float32) error {
		if column.SkipBad && c.Validate(&scratch, vector) != nil {
			bad.Add(position)
			return nil
		}
		return checked(position, vector)
	}
}

// Checked refuses a vector whose length isn't dim, and gives visit's errors the row and the column.
func Checked(column datafile.Column, dim int, visit Visitor) Visitor {
	return func(position uint32, vector []float32) error {
		if err := CheckLength(column, position, vector, dim); err != nil {
			return err
		}
		if err := visit(position, vector); err != nil {
			return fmt.Errorf("row %d of column %q: %w", position, column.Name, err)
		}
		return nil
	}
}

// LengthError reports a vector of the wrong length.
type LengthError struct{ error }

// CheckLength refuses a vector whose length isn't dim.
func CheckLength(column datafile.Column, position uint32, vector []float32, dim int) error {
	if len(vector) == dim {
		return nil
	}
	return LengthError{fmt.Errorf("row %d of column %q has %d values, not %d", position, column.Name, len(vector), dim)}
}
