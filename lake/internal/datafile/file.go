// Package datafile reads vectors and plain values from a table's Parquet files,
// by row position, touching only the pages that hold the rows asked for.
package datafile

import (
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/segivf/segivf/lake/internal/storage"
)

// Column says how to find one of a table's columns in its data files.
type Column struct {
	// Name is for messages.
	Name string `json:"name"`
	// FieldID, unless it is 0, finds the column in a file that has field ids.
	FieldID int `json:"field_id,omitempty"`
	// Paths find it in any other file. The first that exists is used.
	Paths [][]string `json:"paths,omitempty"`
	// Packed is the element type of vectors stored as fixed-length byte arrays.
	Packed Packing `json:"packed,omitempty"`
	// Default is the value of every row of a file that lacks the column.
	Default any `json:"default,omitempty"`
}

// Packing is the type of the little-endian elements in a byte array.
type Packing string

// The element types. The zero Packing means that vectors are lists.
const (
	PackedFloat32 Packing = "float32"
	PackedFloat64 Packing = "float64"
	PackedInt8    Packing = "int8"
)

// File is a Parquet file whose footer has been read. It holds nothing open,
// and is safe for concurrent use. Its errors name it.
type File struct {
	files   *storage.Client
	uri     string
	parquet *parquet.File
	// layouts remembers where the pages of each column chunk lie.
	layouts sync.Map
}

const (
	// footerGuess is enough of a file's end to get most footers in one read.
	footerGuess = 16 << 10
	readAhead   = 1 << 20
)

// Open reads a file's footer.
func Open(ctx context.Context, files *storage.Client, uri string, size int64) (f *File, err error) {
	defer explain(uri, &err)
	p, err := parquet.OpenFile(files.Reader(ctx, uri, size), size, parquet.SkipMagicBytes(true),
		parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
		parquet.OptimisticRead(true), parquet.ReadBufferSize(footerGuess))
	if err != nil {
		return nil, err
	}
	if p.NumRows() < 0 || p.NumRows() > math.MaxUint32 {
		return nil, fmt.Errorf("it has %d rows, and the limit is %d", p.NumRows(), uint32(math.MaxUint32))
	}
	left := p.NumRows()
	for _, group := range p.RowGroups() {
		if left -= group.NumRows(); group.NumRows() < 0 || left < 0 {
			left = -1
			break
		}
	}
	if left != 0 {
		return nil, fmt.Errorf("damaged: its row groups don't add up to its %d rows", p.NumRows())
	}
	return &File{files: files, uri: uri, parquet: p}, nil
}

// explain names the file in an error. It also turns a panic into one, since
// the Parquet library trusts some of a damaged file's numbers.
func explain(uri string, err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("damaged: %v", p)
	}
	if *err != nil {
		*err = fmt.Errorf("data file %s: %w", uri, *err)
	}
}

// Rows returns the number of rows.
func (f *File) Rows() int64 { return f.parquet.NumRows() }

// leaf is the Parquet column that holds a Column's values.
type leaf struct {
	*parquet.Column
	// present is the lowest definition level at which the row isn't null, and
	// filled the lowest at which its list isn't empty.
	present, filled byte
}

// find returns nil if the file lacks the column.
func (f *File) find(c Column) (*leaf, error) {
	node := f.node(c)
	if node == nil {
		return nil, nil
	}
	l := &leaf{Column: node, present: byte(node.MaxDefinitionLevel())}
	if node.Repeated() {
		l.present--
	}
	for {
		if l.Repeated() {
			l.filled = byte(l.MaxDefinitionLevel())
		}
		// The repetition must be the column's own, or it is a struct, or lies in a list.
		plain, list := l.Column == node && l.MaxRepetitionLevel() == 0, l.filled > 0 && l.MaxRepetitionLevel() == 1
		if l.Leaf() && !plain && !list || !l.Leaf() && len(l.Columns()) != 1 {
			return nil, fmt.Errorf("column %q holds neither plain values nor lists of them", c.Name)
		}
		if l.Leaf() {
			return l, nil
		}
		l.Column = l.Columns()[0]
	}
}

func (f *File) node(c Column) *parquet.Column {
	root := f.parquet.Root()
	if c.FieldID != 0 && len(root.Columns()) > 0 && root.Columns()[0].ID() != 0 {
		return byID(root, c.FieldID)
	}
	for _, path := range c.Paths {
		node := root
		for i := 0; i < len(path) && node != nil; i++ {
			node = node.Column(path[i])
		}
		if node != nil {
			return node
		}
	}
	return nil
}

func byID(parent *parquet.Column, id int) *parquet.Column {
	for _, c := range parent.Columns() {
		if c.ID() == id {
			return c
		}
		if found := byID(c, id); found != nil {
			return found
		}
	}
	return nil
}
