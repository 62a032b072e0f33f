package vecfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/parquetfile"
)

// pandasIndex is the column in which pandas keeps an unnamed index.
const pandasIndex = "__index_level_0__"

// A parquetTable is an open Parquet file.
type parquetTable struct {
	*parquetfile.File
	scan    parquetfile.Scan
	columns []*parquetfile.Column
	names   []string
	packed  map[*parquetfile.Column]element // see Options.Packed
}

func (s *source) parquetTable() (*parquetTable, error) {
	if bytes.HasPrefix(s.head, []byte("ARROW1")) || bytes.HasPrefix(s.head, []byte("\xff\xff\xff\xff")) {
		return nil, s.mismatch("%s", refused["arrow"])
	}
	if !bytes.HasPrefix(s.head, []byte("PAR")) {
		return nil, s.mismatch("expected Parquet, which starts with PAR1")
	}
	f, err := parquetfile.Open(s.file, s.size)
	if err != nil {
		return nil, err
	}
	t := &parquetTable{File: f, scan: parquetfile.Scan{Source: s.file}, columns: f.Root.Children}
	t.packed = map[*parquetfile.Column]element{}
	for _, c := range t.columns {
		t.names = append(t.names, c.Name)
		if e := (element{kind: 'f', size: s.Packed[c.Name]}); e.valid() && c.Kind == parquetfile.Bytes && c.Size > 0 {
			t.packed[c] = e
		}
	}
	return t, nil
}

func inColumn(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("column %s: %w", name, err)
}

// numbersIn returns the type of a list's numbers, which isn't valid if c is anything else.
func numbersIn(c *parquetfile.Column) element {
	if c == nil || c.Kind != parquetfile.List || !c.Element().Numeric() {
		return element{}
	}
	return element{kind: c.Element().Kind[0], size: c.Element().Size}
}

// candidates lists what may be the vector. The first row gives the lengths of
// lists, and shows what text and maps hold.
func (t *parquetTable) candidates() (all []candidate, err error) {
	for i, c := range t.columns {
		if e := t.packed[c]; e.valid() {
			all = append(all, candidate{i, nil, holdsFloats, c.Size / e.size})
			continue
		}
		var first any
		if t.Rows() > 0 && (len(c.Children) > 0 || isText(c)) {
			values := t.Values(c, t.scan, parquetField)
			first, err = values.Read(0)
			values.Close()
		}
		if err != nil {
			return nil, fmt.Errorf("row 0: %w", inColumn(c.Name, err))
		}
		all = append(all, candidatesUnder(i, c, first)...)
	}
	return all, nil
}

func isText(c *parquetfile.Column) bool {
	return c.Kind == parquetfile.String || c.Kind == parquetfile.JSON || c.Kind == parquetfile.Bytes
}

func candidatesUnder(column int, c *parquetfile.Column, first any, names ...string) (found []candidate) {
	items, _ := first.([]any)
	switch numbers := numbersIn(c); {
	case numbers.kind == 'f':
		return []candidate{{column, names, holdsFloats, len(items)}}
	case numbers.valid() && (first != nil || len(names) == 0): // A dense row of Spark ML has null indices.
		return []candidate{{column, names, holdsIntegers, len(items)}}
	case c.Kind == parquetfile.List:
		return candidatesUnder(column, c.Children[0], append(items, nil)[0], names...)
	case c.Kind == parquetfile.Struct:
		object, _ := first.(map[string]any)
		for _, child := range c.Children {
			path := append(slices.Clip(names), child.Name)
			found = append(found, candidatesUnder(column, child, object[child.Name], path...)...)
		}
		return found
	case isText(c) || c.Kind == parquetfile.Map:
		return candidatesIn(column, first, names...)
	}
	return nil
}

// part returns what a selector reaches through structs and lists of one
// element, or nil if only a row's value can tell.
func (t *parquetTable) part(s selector) *parquetfile.Column {
	if s.column < 0 {
		return nil
	}
	c := t.columns[s.column]
	for _, step := range s.rest {
		c = c.Element().Child(step.Name)
		if c == nil || step.Kind != filter.Member {
			return nil
		}
	}
	return c
}

type parquetRows struct {
	*parquetTable
	choice
	skipFields, hasText bool
	// lists reads the vectors if they are plain numbers. Else they are found in values.
	lists   *parquetfile.Lists
	numbers element
	values  []*parquetfile.Values // by column; nil where none is needed
}

func openParquet(s *source) (decoder, error) {
	t, err := s.parquetTable()
	if err != nil {
		return nil, err
	}
	p := &parquetRows{parquetTable: t, skipFields: s.SkipFields, values: make([]*parquetfile.Values, len(t.columns))}
	p.hasText = s.hasText()
	if err := p.choose(s); err != nil {
		return nil, err
	}
	s.info.Rows, s.info.VectorColumn, s.info.IDColumn, s.info.Type = t.Rows(), p.vector.name, p.id.name, "text"
	part := t.part(p.vector)
	p.numbers = cmp.Or(t.packed[part], numbersIn(part))
	if p.numbers.valid() {
		p.lists, s.info.Type = t.Lists(part, t.scan), p.numbers.String()
	} else if part == nil {
		s.info.Type = "nested"
	}
	for i, c := range t.columns {
		if i == p.vector.column && p.lists != nil {
			c = c.Without(part)
		}
		field := c != nil && p.isField(i)
		if field {
			s.info.Fields = append(s.info.Fields, c.Name)
		}
		if c != nil && (field && !s.SkipFields || i == p.id.column || i == p.vector.column) {
			p.values[i] = t.Values(c, t.scan, unpacking(t.packed[t.columns[i]]))
		}
	}
	return p.read, nil
}

func (p *parquetRows) choose(s *source) (err error) {
	var more []string
	if i := slices.Index(p.names, pandasIndex); i >= 0 && isText(p.columns[i]) {
		more = []string{pandasIndex}
	}
	candidates, err := p.candidates()
	if err != nil {
		return err
	}
	p.choice, err = s.choose(p.names, candidates, more...)
	switch {
	case err != nil:
		return err
	case s.VectorColumn == "" && strings.HasPrefix(p.vector.name, "neighbors"):
		return fmt.Errorf("expected vectors, found true neighbours in column %s", p.vector.name)
	}
	if c := p.part(p.vector); c != nil && !numbersIn(c).valid() && !isText(c) && c.Kind != parquetfile.Map {
		return fmt.Errorf("column %s: expected a list of numbers, found %v", p.vector.name, c)
	}
	return nil
}

func (p *parquetRows) isField(column int) bool {
	return !p.id.isWhole(column) && !p.vector.isWhole(column) && p.names[column] != pandasIndex
}

func (p *parquetRows) read(row *Row) error {
	if row.Number == p.Rows() {
		return io.EOF
	}
	within := p.choice // what the values hold
	if p.lists != nil {
		within.vector = noColumn
		values, err := p.lists.Read(row.Number)
		if err == nil {
			row.Vector, err = p.numbers.appendFloats(row.Vector, values)
		}
		lacks := errors.Is(err, parquetfile.ErrNull) || errors.Is(err, parquetfile.ErrEmpty)
		if err != nil && (!lacks || !p.hasText) {
			return inColumn(p.vector.name, err)
		}
	}
	for i, values := range p.values {
		if values == nil {
			continue
		}
		value, err := values.Read(row.Number)
		if err == nil {
			value, err = within.take(row, i, value)
		}
		if err != nil {
			return inColumn(p.names[i], err)
		}
		if value != nil && !p.skipFields && p.isField(i) {
			row.setField(p.names[i], value)
		}
	}
	return nil
}

var filteredTruth = regexp.MustCompile(`(?i)^neighbors_(head|tail|int|labels?)_`)

func parquetTruth(s *source) (*Truth, error) {
	if filteredTruth.MatchString(filepath.Base(s.info.Name)) {
		return nil, errors.New("these neighbours hold only under one of VectorDBBench's filters; " +
			"give neighbors.parquet")
	}
	t, err := s.parquetTable()
	if err != nil {
		return nil, err
	}
	at := findColumn(t.names, "neighbors_id")
	if at < 0 {
		at = slices.IndexFunc(t.columns, func(c *parquetfile.Column) bool { return numbersIn(c).holdsIDs() })
	}
	if at < 0 {
		return nil, fmt.Errorf("expected a column of true neighbours, such as neighbors_id; there are %s",
			list(t.names))
	}
	numbers := numbersIn(t.columns[at])
	if !numbers.holdsIDs() {
		return nil, fmt.Errorf("expected true neighbours as int32 or int64, found %v", t.columns[at])
	}
	lists := t.Lists(t.columns[at], t.scan)
	truth, err := readTruth(numbers, t.Rows(), lists.Read)
	if i := findColumn(t.names, "id"); i >= 0 && err == nil {
		truth.queryIDs, err = t.ids(t.columns[i])
	}
	return truth, err
}

func (t *parquetTable) ids(c *parquetfile.Column) (ids []string, _ error) {
	values := t.Values(c, t.scan, parquetField)
	for row := range t.Rows() {
		value, err := values.Read(row)
		id, wrong := idOf(value)
		if err := errors.Join(err, wrong); err != nil {
			return nil, fmt.Errorf("row %d: %w", row, inColumn(c.Name, err))
		}
		ids = append(ids, id)
	}
	return ids, nil
}
