// Package datafile reads a table's columns from its Parquet files, by row
// position. It finds each column by the table's rules, and gives its values the
// table's type.
package datafile

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/parquetfile"
)

// Column says how to find one of a table's columns in its data files.
type Column struct {
	// Name is for messages.
	Name string `json:"name"`
	// FieldID, unless it is 0, finds the column in a file that has field ids.
	FieldID int `json:"field_id,omitempty"`
	// Paths find it in any other file. The first that exists is used.
	Paths [][]string `json:"paths,omitempty"`
	// As is the table's type for the column, or for the elements of a list. If it
	// is zero, the file's type stands.
	As parquetfile.Type `json:"as,omitzero"`
	// Packed is the element type of vectors stored as fixed-length byte arrays.
	Packed Packing `json:"packed,omitempty"`
	// Default is the value of every row of a file that lacks the column.
	Default any `json:"default,omitempty"`
	// Shape is struct, list, map, or the name that Iceberg has for a plain type.
	Shape string `json:"shape,omitempty"`
	// Parts are a struct's members, a list's element, or a map's key and value. Their Paths start from this column.
	Parts []Column `json:"parts,omitempty"`
	// SkipBad has the readers of a column of vectors pass over those that can't be searched, and not fail.
	SkipBad bool `json:"skip_bad,omitempty"`
	// Width, unless it is 0, is the length of every list in the file that is being read.
	Width int `json:"-"`
}

// File is a Parquet file whose footer has been read. It holds nothing open,
// and is safe for concurrent use. Its errors name it.
type File struct {
	files   *storage.Client
	uri     string
	size    int64
	parquet *parquetfile.File
}

// Open reads a file's footer.
func Open(ctx context.Context, files *storage.Client, uri string, size int64) (_ *File, err error) {
	defer explain(uri, &err)
	p, err := parquetfile.Open(files.Reader(ctx, uri, size), size)
	if err != nil {
		return nil, err
	}
	if p.Rows() > math.MaxUint32 {
		return nil, fmt.Errorf("it has %d rows, and the limit is %d", p.Rows(), uint32(math.MaxUint32))
	}
	return &File{files, uri, size, p}, nil
}

// explain names the file in an error.
func explain(uri string, err *error) {
	if *err != nil {
		*err = fmt.Errorf("data file %s: %w", uri, *err)
	}
}

// Rows returns the number of rows.
func (f *File) Rows() int64 { return f.parquet.Rows() }

// readAhead is the usual size of a page. It spends memory to save requests, each of which waits for the store.
const readAhead = 1 << 20

func (f *File) scan(ctx context.Context, rows *roaring.Bitmap, width int) parquetfile.Scan {
	return parquetfile.Scan{Source: f.files.Reader(ctx, f.uri, f.size), Rows: rows, Width: width, ReadAhead: readAhead}
}

// positions yields those of rows that the file has. A nil rows means all.
func (f *File) positions(rows *roaring.Bitmap) iter.Seq[uint32] {
	all := roaring.Flip(roaring.New(), 0, uint64(f.Rows()))
	if rows != nil {
		all.And(rows)
	}
	return roaring.Values(all)
}

// find returns nil if the file lacks the column.
func (f *File) find(c Column) (*parquetfile.Column, error) {
	found := c.within(f.parquet.Root)
	if found == nil {
		return nil, nil
	}
	element := found.Element()
	if nested := element.Depth > 1 || len(element.Children) > 0; found.Depth > 0 || nested && c.Parts == nil {
		return nil, fmt.Errorf("column %q holds neither plain values nor lists of them", c.Name)
	}
	return found, nil
}

// within finds the column among the descendants of a stored struct.
func (c Column) within(root *parquetfile.Column) *parquetfile.Column {
	if c.FieldID != 0 && len(root.Children) > 0 && root.Children[0].ID != 0 {
		return byID(root, c.FieldID)
	}
	for _, path := range c.Paths {
		if found := byPath(root, path); found != nil {
			return found
		}
	}
	return nil
}

func byPath(c *parquetfile.Column, path []string) *parquetfile.Column {
	switch {
	case c == nil || len(path) == 0:
		return c
	case c.Kind == parquetfile.List || c.Kind == parquetfile.Map:
		return c.Children[0] // which find refuses, as it does all that lies in one
	}
	return byPath(c.Child(path[0]), path[1:])
}

func byID(parent *parquetfile.Column, id int) *parquetfile.Column {
	for _, c := range parent.Children {
		if c.ID == id {
			return c
		}
		if found := byID(c, id); found != nil {
			return found
		}
	}
	return nil
}
