// Package vecfile reads the files in which people keep vectors and true
// neighbours, and writes vectors back out. docs/files.md lists the formats.
//
// [Open] streams rows in memory that doesn't grow with the file, [Load] reads
// a whole set, and [ReadTruth] reads true neighbours. Every error names the
// file and, where there is one, the row. Rows and positions count from 0, and
// lines from 1.
package vecfile

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"
)

// MaxDim is the longest vector, and the widest truth, that a file may hold.
const MaxDim = 1 << 16

// Options say how to read a file. The zero value suits most.
type Options struct {
	Format       string // one of Formats; by default the file's name decides
	Dim          int    // the dimension that rows must have; luceneutil files need it
	Limit        int64  // read at most this many rows; also admits a binary file cut short after them
	IDColumn     string // the column or key of the ids; NoID for none
	VectorColumn string // the column, key or HDF5 dataset of the vectors
	Queries      bool   // of an HDF5 file, read "test" rather than "train"
	SkipFields   bool   // leave Row.Fields nil, which is faster

	// Text names the columns, or paths, that hold text. With any, a file or a row may have no vector.
	Text []string
	// Strings names more columns of a table whose cells stay text, though they may look like numbers.
	Strings []string
	// Packed names the Parquet columns whose byte arrays, of one size, are lists of floats, and gives a float's bytes.
	// Python's tables come so, since it is several times as fast to write and read.
	Packed map[string]int
}

// NoID, as Options.IDColumn, says that no column holds ids.
const NoID = "none"

// Info describes a file and the choices made in reading it.
type Info struct {
	Name         string
	Format       string
	Type         string // how values are stored: "float32", "uint8", "text"...
	Rows         int64  // -1 if only reading the file will tell
	Dim          int    // 0 if the file doesn't say, and no row so far has a vector
	IDColumn     string // empty if rows have no ids
	VectorColumn string
	Fields       []string // for JSON, those of the first row
	Metric       string   // "cosine", "dot" or "l2", if the file says
}

// String describes the file in a line, so that a wrong guess shows.
func (i Info) String() string {
	parts := []string{i.Format}
	if i.Rows >= 0 {
		parts = append(parts, fmt.Sprintf("%d rows", i.Rows))
	}
	if i.Dim == 0 && i.VectorColumn == "" && len(i.Fields) > 0 {
		parts = append(parts, "no vectors")
	} else {
		parts = append(parts, fmt.Sprintf("%d dimensions", i.Dim), i.Type)
	}
	if i.VectorColumn != "" {
		parts = append(parts, "vectors from "+i.VectorColumn)
	}
	if i.IDColumn != "" {
		parts = append(parts, "ids from "+i.IDColumn)
	} else {
		parts = append(parts, "no ids")
	}
	if len(i.Fields) > 0 {
		parts = append(parts, "fields "+list(i.Fields))
	}
	if i.Metric != "" {
		parts = append(parts, "metric "+i.Metric)
	}
	return i.Name + ": " + strings.Join(parts, ", ")
}

// A Row is one vector and what the file says about it.
type Row struct {
	Place
	ID     string    // empty if the file has no ids
	Vector []float32 // empty if it has none, which needs Options.Text
	Fields map[string]any
	TextID bool // whether the file has the id as a string, where it could have had a number
}

// A Place locates a row in its file.
type Place struct {
	Number int64 // from 0
	Line   int64 // from 1; 0 in a binary file
}

func (p Place) String() string {
	if p.Line > 0 {
		return fmt.Sprintf("line %d (row %d)", p.Line, p.Number)
	}
	return fmt.Sprintf("row %d", p.Number)
}

// A decoder reads one format. It sets all of a row but its Number, appending
// the vector to the empty row.Vector, and sets Line even when it fails. It
// leaves the checks that all formats share to the Reader.
type decoder func(row *Row) error

// A Reader streams the rows of one file. It is not safe for concurrent use.
type Reader struct {
	src    *source
	decode decoder
	ahead  *Row // the first row, which Open reads to complete Info
	rows   int64
	err    error
}

// Open opens the file at path and reads as far as its first row.
func Open(path string, o Options) (*Reader, error) {
	src, err := openSource(path, o)
	if err != nil {
		return nil, err
	}
	return newReader(src)
}

// OpenStream is Open for a pipe, which holds JSON Lines unless o.Format names
// another text format. Each row is handed out as soon as it has arrived.
func OpenStream(name string, in io.Reader, o Options) (*Reader, error) {
	if o.Format == "" {
		o.Format = "jsonl"
	}
	return newReader(&source{Options: o, info: Info{Name: name, Rows: -1}, stream: in})
}

// newReader takes over the source, and closes it if it fails.
func newReader(src *source) (_ *Reader, err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, src.close())
		}
	}()
	decode, err := src.decoder()
	if err == nil && src.Dim > 0 && src.info.Dim > 0 && src.Dim != src.info.Dim {
		err = fmt.Errorf("expected %d dimensions, found %d", src.Dim, src.info.Dim)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", src.info.Name, err)
	}
	if src.info.Dim == 0 {
		src.info.Dim = src.Dim
	}
	if src.Limit > 0 {
		src.info.Rows = min(src.info.Rows, src.Limit)
	}
	r, first := &Reader{src: src, decode: decode}, new(Row)
	switch err := r.Read(first); {
	case err == nil:
		r.ahead = first
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return r, nil
}

// Info describes the file.
func (r *Reader) Info() Info { return r.src.info }

// Read fills row with the next row, reusing the array of row.Vector but not
// the map of row.Fields. It returns io.EOF after the last. Errors are final.
func (r *Reader) Read(row *Row) error {
	if first := r.ahead; first != nil {
		r.ahead = nil
		first.Vector = append(row.Vector[:0], first.Vector...)
		*row = *first
		return nil
	}
	if r.err != nil {
		return r.err
	}
	if r.src.Limit > 0 && r.rows == r.src.Limit {
		return io.EOF
	}
	*row = Row{Place: Place{Number: r.rows}, Vector: row.Vector[:0]}
	err := r.decode(row)
	if err == nil {
		err = r.check(row)
	}
	switch {
	case err == nil:
		r.rows++
	case errors.Is(err, io.EOF):
		r.err = err
	default:
		r.err = fmt.Errorf("%s: %v: %w", r.src.info.Name, row.Place, err)
	}
	return r.err
}

var errEmptyVector = errors.New("the vector is empty")

func (r *Reader) check(row *Row) error {
	info := &r.src.info
	switch n := len(row.Vector); {
	case n == 0 && r.src.hasText():
	case n == 0:
		return errEmptyVector
	case n > MaxDim:
		return fmt.Errorf("the vector has %d values, and the limit is %d", n, MaxDim)
	case info.Dim == 0:
		info.Dim = n
	case n != info.Dim:
		return fmt.Errorf("expected %d values in the vector, found %d", info.Dim, n)
	}
	const exponent = 0x7f800000
	for i, v := range row.Vector {
		if math.Float32bits(v)&exponent == exponent {
			return fmt.Errorf("position %d: expected a finite number, found %v", i, v)
		}
	}
	if row.ID == "" && info.IDColumn != "" {
		return fmt.Errorf("expected an id in %s, found none", info.IDColumn)
	}
	if !utf8.ValidString(row.ID) {
		return fmt.Errorf("the id %s is not UTF-8; save the file as UTF-8", quote(row.ID))
	}
	return nil
}

// Progress returns the share of the file read so far, from 0 to 1, or -1 for
// a pipe.
func (r *Reader) Progress() float64 {
	switch s := r.src; {
	case s.info.Rows > 0:
		return float64(r.rows) / float64(s.info.Rows)
	case s.stream != nil:
		return -1
	default:
		return float64(s.consumed) / float64(max(s.size, 1))
	}
}

// Warnings returns what was odd, but not wrong, in the rows read so far.
func (r *Reader) Warnings() []string { return r.src.warnings }

// Close closes the file. It leaves a stream given to OpenStream open.
func (r *Reader) Close() error { return r.src.close() }

// quote shows the start of a user's text, escaped, in a message.
func quote[T string | []byte](text T) string {
	const most = 48
	if len(text) > most {
		return fmt.Sprintf("%q...", text[:most])
	}
	return fmt.Sprintf("%q", text)
}

// list shows the first few of many names.
func list(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("[%s and %d more]", strings.Join(names[:most], ", "), len(names)-most)
	}
	return "[" + strings.Join(names, ", ") + "]"
}
