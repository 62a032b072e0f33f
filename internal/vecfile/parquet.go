package vecfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// pandasIndex is the column in which pandas keeps an unnamed index.
const pandasIndex = "__index_level_0__"

// survive turns a panic into an error: parquet-go panics on some damaged files.
func survive(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the Parquet data is damaged: %v", p)
	}
}

// parquetFile opens the file and returns it with the names of its columns.
func (s *source) parquetFile() (*parquet.File, []string, error) {
	if bytes.HasPrefix(s.head, []byte("ARROW1")) || bytes.HasPrefix(s.head, []byte("\xff\xff\xff\xff")) {
		return nil, nil, s.mismatch("%s", refused["arrow"])
	}
	if !bytes.HasPrefix(s.head, []byte("PAR1")) {
		return nil, nil, s.mismatch("expected Parquet, which starts with PAR1")
	}
	if tail, err := s.bytesAt(s.size-4, 4); err != nil || string(tail) != "PAR1" || s.size < 12 {
		return nil, nil, errors.New("the Parquet footer is missing, so the file was cut short; fetch it again")
	}
	f, err := parquet.OpenFile(s.file, s.size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, nil, err
	}
	var held int64
	for _, group := range f.Metadata().RowGroups {
		held += group.NumRows
	}
	if f.NumRows() < 0 || f.NumRows() != held {
		return nil, nil, fmt.Errorf("the footer claims %d rows, but its row groups have %d", f.NumRows(), held)
	}
	var names []string
	for _, c := range f.Root().Columns() {
		names = append(names, c.Name())
	}
	return f, names, nil
}

type parquetRows struct {
	rows   int64
	lists  *listReader // the vectors, unless they are strings
	text   *node
	id     *node
	fields []*node
}

func openParquet(s *source) (_ decoder, err error) {
	defer survive(&err)
	f, names, err := s.parquetFile()
	if err != nil {
		return nil, err
	}
	columns := f.Root().Columns()
	id, err := s.idColumn(names)
	if err != nil {
		return nil, err
	}
	if i := slices.Index(names, pandasIndex); id < 0 && s.IDColumn == "" && i >= 0 && isString(columns[i]) {
		id = i
	}
	vector, err := s.parquetVectorColumn(names, columns)
	if err != nil {
		return nil, err
	}
	p := &parquetRows{rows: f.NumRows()}
	s.info.Rows, s.info.VectorColumn = p.rows, names[vector]
	if c := columns[vector]; isString(c) {
		p.text, s.info.Type = s.newNode(f, c), "text"
	} else if p.lists, err = s.newListReader(f, c); err != nil {
		return nil, err
	} else {
		s.info.Type = p.lists.String()
	}
	for i, c := range columns {
		switch {
		case i == vector:
		case i == id:
			p.id, s.info.IDColumn = s.newNode(f, c), names[i]
		case names[i] != pandasIndex:
			if s.info.Fields = append(s.info.Fields, names[i]); !s.SkipFields {
				p.fields = append(p.fields, s.newNode(f, c))
			}
		}
	}
	return p.read, nil
}

func isString(c *parquet.Column) bool {
	return c.Leaf() && !c.Repeated() && c.Type().Kind() == parquet.ByteArray
}

func (s *source) parquetVectorColumn(names []string, columns []*parquet.Column) (int, error) {
	holds := func(floats bool) func(int) bool {
		return func(i int) bool {
			leaf := onlyLeaf(columns[i])
			return leaf != nil && leaf.MaxRepetitionLevel() > 0 && elementOf(leaf).valid() && (elementOf(leaf).kind == 'f') == floats
		}
	}
	// Lists of integers are more often tokens or labels, so floats come first.
	i, err := s.vectorColumn(names, holds(true))
	if i < 0 && err == nil {
		i, err = s.vectorColumn(names, holds(false))
	}
	switch {
	case err != nil:
		return i, err
	case i < 0:
		return i, errNoVectors(names)
	case s.VectorColumn == "" && strings.HasPrefix(names[i], "neighbors"):
		return i, fmt.Errorf("expected vectors, found true neighbours in column %s", names[i])
	}
	return i, nil
}

func (p *parquetRows) read(row *Row) (err error) {
	defer survive(&err)
	if row.Number == p.rows {
		return io.EOF
	}
	if p.lists != nil {
		err = p.lists.next(func(values []byte) error {
			start, n := len(row.Vector), len(values)/p.lists.size
			row.Vector = slices.Grow(row.Vector, n)[:start+n]
			return p.lists.floats(row.Vector[start:], values)
		})
	} else {
		row.Vector, err = p.text.vector(row.Vector)
	}
	if err != nil {
		return err
	}
	if p.id != nil {
		if row.ID, err = p.id.id(); err != nil {
			return err
		}
	}
	for _, field := range p.fields {
		value, err := field.next()
		if err != nil {
			return err
		}
		if value != nil {
			row.setField(field.column.Name(), value)
		}
	}
	return nil
}

func (n *node) vector(vector []float32) ([]float32, error) {
	value, err := n.next()
	if err != nil {
		return vector, err
	}
	text, ok := value.(string)
	if !ok {
		return vector, fmt.Errorf("column %s: expected a vector, found null", n.column.Name())
	}
	if vector, err = appendList(vector, text); err != nil {
		err = fmt.Errorf("column %s: %w", n.column.Name(), err)
	}
	return vector, err
}

func (n *node) id() (string, error) {
	value, err := n.next()
	switch v := value.(type) {
	case nil:
		return "", err
	case string:
		return v, err
	case int64:
		return strconv.FormatInt(v, 10), err
	case uint64:
		return strconv.FormatUint(v, 10), err
	case float64:
		if v == math.Trunc(v) && math.Abs(v) <= 1<<53 {
			return strconv.FormatInt(int64(v), 10), err
		}
	}
	return "", fmt.Errorf("column %s: expected a string or an integer as the id, found %s", n.column.Name(), quote(fmt.Sprint(value)))
}

var filteredTruth = regexp.MustCompile(`(?i)^neighbors_(head|tail|int|labels?)_`)

func parquetTruth(s *source) (_ *Truth, err error) {
	defer survive(&err)
	if filteredTruth.MatchString(filepath.Base(s.info.Name)) {
		return nil, errors.New("these neighbours hold only under one of VectorDBBench's filters; give neighbors.parquet")
	}
	f, names, err := s.parquetFile()
	if err != nil {
		return nil, err
	}
	columns := f.Root().Columns()
	at := slices.IndexFunc(columns, func(c *parquet.Column) bool {
		leaf := onlyLeaf(c)
		return leaf != nil && leaf.MaxRepetitionLevel() > 0 && elementOf(leaf).valid() && elementOf(leaf).holdsIDs()
	})
	if named := findColumn(names, "neighbors_id"); named >= 0 {
		at = named
	}
	if at < 0 {
		return nil, fmt.Errorf("expected a column of true neighbours, such as neighbors_id; there are %s", list(names))
	}
	lists, err := s.newListReader(f, columns[at])
	if err != nil {
		return nil, err
	}
	if !lists.holdsIDs() {
		return nil, fmt.Errorf("expected true neighbours as int32 or int64, found %v", lists.element)
	}
	var queries *node
	if i := findColumn(names, "id"); i >= 0 {
		queries = s.newNode(f, columns[i])
	}
	t := new(Truth)
	for row := range int(f.NumRows()) {
		err := lists.next(func(values []byte) error {
			for value := range slices.Chunk(values, lists.size) {
				t.IDs = append(t.IDs, lists.integer(value))
			}
			return nil
		})
		if row == 0 {
			t.K = len(t.IDs)
		}
		if found := len(t.IDs) - row*t.K; err == nil && found != t.K {
			err = fmt.Errorf("expected %d neighbours as in row 0, found %d", t.K, found)
		}
		if err == nil && queries != nil {
			var id string
			id, err = queries.id()
			t.queryIDs = append(t.queryIDs, id)
		}
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", row, err)
		}
	}
	return t, nil
}
