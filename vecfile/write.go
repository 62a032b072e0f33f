package vecfile

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// WriteFormats lists the formats that NewWriter takes.
var WriteFormats = []string{"jsonl", "npy", "parquet"}

// A Schema describes all the rows that will be written, since npy and Parquet
// need that first. Give each row to Observe.
type Schema struct {
	rows  int64
	dim   int
	kinds map[string]fieldKind
}

// A fieldKind is a set of the kinds of value that a field takes.
type fieldKind uint8

const (
	kindBool fieldKind = 1 << iota
	kindInteger
	kindLongInteger // one that float64 would round
	kindFloat
	kindString
	kindOther
)

// Observe notes a row that will be written.
func (s *Schema) Observe(row *Row) {
	if s.kinds == nil {
		s.kinds = map[string]fieldKind{}
	}
	s.rows++
	for name, value := range row.Fields {
		switch v := value.(type) {
		case nil:
		case bool:
			s.kinds[name] |= kindBool
		case int64:
			s.kinds[name] |= kindInteger
			if v > 1<<53 || v < -1<<53 {
				s.kinds[name] |= kindLongInteger
			}
		case float64:
			s.kinds[name] |= kindFloat
		case string:
			s.kinds[name] |= kindString
		default:
			s.kinds[name] |= kindOther
		}
	}
}

// A Writer writes rows in a form that Open reads back.
type Writer interface {
	Write(*Row) error
	// Close writes what is buffered. It leaves the underlying writer open.
	Close() error
}

// NewWriter returns a writer of vectors with dim values. Ids go under "id" and
// vectors under "vector"; a field with either name gets the prefix "field_".
// npy holds only the vectors, and with a dim of 0 the other formats hold none.
// JSON Lines needs no schema.
func NewWriter(out io.Writer, format string, dim int, schema Schema) (Writer, error) {
	schema.dim = dim
	switch buffered := bufio.NewWriterSize(out, 256<<10); format {
	case "jsonl":
		enc := json.NewEncoder(buffered)
		enc.SetEscapeHTML(false)
		return &jsonWriter{buffered, enc}, nil
	case "npy":
		return newNpyWriter(buffered, schema)
	case "parquet":
		return newParquetWriter(out, schema), nil
	}
	return nil, fmt.Errorf("can't write the format %q; choose from %s", format, strings.Join(WriteFormats, ", "))
}

// columnName keeps a field clear of the ids, the vectors and the other fields.
func columnName[V any](field string, fields map[string]V) string {
	if field != "id" && field != "vector" {
		return field
	}
	for taken := true; taken; _, taken = fields[field] {
		field = "field_" + field
	}
	return field
}

type jsonWriter struct {
	out *bufio.Writer
	enc *json.Encoder
}

func (w *jsonWriter) Write(row *Row) error {
	object := map[string]any{"id": row.ID}
	if len(row.Vector) > 0 {
		object["vector"] = row.Vector
	}
	for name, value := range row.Fields {
		object[columnName(name, row.Fields)] = value
	}
	return w.enc.Encode(object)
}

func (w *jsonWriter) Close() error { return w.out.Flush() }

type npyWriter struct{ out *bufio.Writer }

func newNpyWriter(out *bufio.Writer, s Schema) (Writer, error) {
	const headerSize = 128 // numpy aligns the data to 64 bytes
	dict := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", s.rows, s.dim)
	header := le.AppendUint16([]byte(npyMagic+"\x01\x00"), headerSize-10)
	_, err := out.Write(fmt.Appendf(header, "%-*s\n", headerSize-11, dict))
	return npyWriter{out}, err
}

func (w npyWriter) Write(row *Row) error { return binary.Write(w.out, le, row.Vector) }
func (w npyWriter) Close() error         { return w.out.Flush() }

type parquetWriter struct {
	*parquet.Writer
	columns []parquetColumn // in the schema's order
	row     parquet.Row
}

type parquetColumn struct {
	name, field string
	kind        fieldKind
}

// columnKind returns the one kind that holds all of a field's values exactly.
func (k fieldKind) columnKind() (fieldKind, parquet.Node) {
	switch k {
	case kindBool:
		return k, parquet.Leaf(parquet.BooleanType)
	case kindInteger, kindInteger | kindLongInteger:
		return kindInteger, parquet.Int(64)
	case kindFloat, kindFloat | kindInteger:
		return kindFloat, parquet.Leaf(parquet.DoubleType)
	case kindString:
		return k, parquet.String()
	}
	return kindOther, parquet.JSON()
}

func newParquetWriter(out io.Writer, s Schema) *parquetWriter {
	group, columns := parquet.Group{"id": parquet.String()}, map[string]parquetColumn{"id": {name: "id"}}
	if s.dim > 0 {
		group["vector"] = parquet.List(parquet.Leaf(parquet.FloatType))
		columns["vector"] = parquetColumn{name: "vector"}
	}
	for field, kinds := range s.kinds {
		name := columnName(field, s.kinds)
		kind, leaf := kinds.columnKind()
		group[name], columns[name] = parquet.Optional(leaf), parquetColumn{name, field, kind}
	}
	// A row group is held in memory until it is complete.
	const groupBytes = 32 << 20
	groupRows := min(groupBytes/(4*max(s.dim, 1)), math.MaxUint16)
	w := &parquetWriter{Writer: parquet.NewWriter(out, parquet.NewSchema("segivf", group),
		parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(int64(groupRows)))}
	for _, name := range slices.Sorted(maps.Keys(columns)) { // as parquet.Group orders them
		w.columns = append(w.columns, columns[name])
	}
	return w
}

func (w *parquetWriter) Write(row *Row) error {
	w.row = w.row[:0]
	for c, column := range w.columns {
		switch value := row.Fields[column.field]; {
		case column.name == "id":
			w.row = append(w.row, parquet.ByteArrayValue([]byte(row.ID)).Level(0, 0, c))
		case column.name == "vector" && len(row.Vector) == 0: // an empty list
			w.row = append(w.row, parquet.NullValue().Level(0, 0, c))
		case column.name == "vector":
			for i, v := range row.Vector {
				w.row = append(w.row, parquet.FloatValue(v).Level(min(i, 1), 1, c))
			}
		case value == nil:
			w.row = append(w.row, parquet.NullValue().Level(0, 0, c))
		default:
			if n, ok := value.(int64); ok && column.kind == kindFloat {
				value = float64(n)
			} else if column.kind == kindOther {
				text, err := json.Marshal(value)
				if err != nil {
					return err
				}
				value = text
			}
			w.row = append(w.row, parquet.ValueOf(value).Level(0, 1, c))
		}
	}
	_, err := w.WriteRows([]parquet.Row{w.row})
	return err
}
