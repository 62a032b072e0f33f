package vecfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"
)

// A member is one of the arrays that an npz, HDF5 or safetensors file keeps under names.
type member struct {
	name  string
	shape []int64
	element
	// unreadable, unless it is nil, says why the element type can't be read.
	unreadable error
	// place says where the values are, once the array has its type and shape.
	place func(*array) error
	// text is nil unless the values are strings.
	text func(value []byte) (string, error)
}

// longestText is the most bytes that an array may set aside for each of its strings.
const longestText = 64 << 20

// matrix opens a member of the shape (n, d), (n, 1, d) or (d,).
func (s *source) matrix(m member) (array, error) {
	a, rank := array{element: m.element, rows: 1}, len(m.shape)
	switch {
	case !m.valid():
		return a, cmp.Or(m.unreadable, errors.New("expected floats or integers"))
	case rank == 0 || rank > 3 || rank == 3 && m.shape[1] != 1 || m.shape[0] < 0:
		return a, fmt.Errorf("expected the shape (n, d), (n, 1, d) or (d,), found %s", m.shapeText())
	case m.shape[rank-1] < 1 || m.shape[rank-1] > MaxDim:
		return a, fmt.Errorf("expected a dimension from 1 to %d, found the shape %s", MaxDim, m.shapeText())
	case rank > 1:
		a.rows = m.shape[0]
	}
	a.dim = int(m.shape[rank-1])
	return s.place(m, a)
}

func (s *source) place(m member, a array) (array, error) {
	if err := m.place(&a); err != nil || a.fill != nil {
		return a, err
	}
	return a, s.fit(a)
}

func (m member) shapeText() string {
	return fmt.Sprintf("(%.48s)", strings.NewReplacer("[", "", "]", "", " ", ", ").Replace(fmt.Sprint(m.shape)))
}

// isColumn reports whether a member has one value for each of some rows.
func (m member) isColumn(rows int64) bool {
	return slices.Equal(m.shape, []int64{rows}) || slices.Equal(m.shape, []int64{rows, 1})
}

// column returns a function that gives the next value of a member that is a column.
func (s *source) column(m member) (func() (any, error), error) {
	isText := m.text != nil && m.size > 0 && m.size <= longestText
	if !m.valid() && !isText && m.element != (element{kind: 'b', size: 1}) {
		return nil, cmp.Or(m.unreadable, errors.New("expected numbers, strings or booleans"))
	}
	a, err := s.place(m, array{element: m.element, rows: m.shape[0], dim: 1})
	if err != nil {
		return nil, err
	}
	next := s.scan(a)
	return func() (any, error) {
		b, err := next()
		if err != nil {
			return nil, err
		} else if isText {
			return m.text(b)
		}
		return m.field(b), nil
	}, nil
}

// field returns a number or a boolean as a field holds it.
func (e element) field(b []byte) any {
	switch n := e.integer(b); {
	case e.kind == 'b':
		return n != 0
	case e.kind == 'u' && n < 0:
		return uint64(n)
	case !e.isFloat():
		return n
	case e.size == 8:
		return finite(math.Float64frombits(le.Uint64(b)))
	}
	v, _ := e.appendFloats(nil, b) // Only a float64 can be too large.
	return finite(widen(v[0]))
}

func inArray(name string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return fmt.Errorf("array %s: %w", name, err)
}

func arrayNames(members []member) (names []string) {
	for _, m := range members {
		names = append(names, m.name)
	}
	return names
}

// needMember finds an array by its name. In an HDF5 path, dots may stand for slashes.
func needMember(members []member, name string) (member, error) {
	names := arrayNames(members)
	for _, form := range []string{name, strings.TrimPrefix(name, "/"), strings.ReplaceAll(name, ".", "/")} {
		if i := findColumn(names, form); i >= 0 {
			return members[i], nil
		}
	}
	return member{}, fmt.Errorf("no array is named %q; there are %s", name, list(names))
}

// benchmarkNames are the arrays of an ann-benchmarks set, whose names say what each is for.
var benchmarkNames = []string{"train", "test", "neighbors", "distances"}

// chooseMatrix picks the vectors: by the option, else by ann-benchmarks' names,
// else as among a table's columns.
func (s *source) chooseMatrix(members []member) (member, error) {
	if s.VectorColumn != "" {
		return needMember(members, s.VectorColumn)
	}
	names, candidates := arrayNames(members), matrixCandidates(members)
	if i := slices.Index(names, map[bool]string{false: "train", true: "test"}[s.Queries]); i >= 0 {
		s.warnPassedOver(names[i], candidateNames(names, slices.DeleteFunc(candidates, func(c candidate) bool {
			return c.holds != holdsFloats || slices.Contains(benchmarkNames, names[c.column])
		})))
		return members[i], nil
	}
	if len(members) == 1 {
		return members[0], nil
	}
	if slices.Contains(names, "neighbors") && slices.Contains(names, "distances") {
		return member{}, fmt.Errorf("expected train and test beside the true neighbours; there are %s; "+
			"choose with --vector-column", list(names))
	}
	chosen, err := s.chooseVector(names, candidates)
	if err != nil || chosen.column < 0 {
		return member{}, cmp.Or(err, errNoVectors(names))
	}
	return members[chosen.column], nil
}

// matrixCandidates takes an array with one axis for a vector only in a file
// without matrices. Beside one, it is a column.
func matrixCandidates(members []member) (all []candidate) {
	isMatrix := func(m member) bool { return len(m.shape) > 1 && !m.isColumn(m.shape[0]) }
	anyMatrix := slices.ContainsFunc(members, isMatrix)
	for i, m := range members {
		c := candidate{column: i}
		switch {
		case len(m.shape) == 0 || m.valid() && anyMatrix && !isMatrix(m):
			continue
		case m.isFloat() || m.unreadable != nil && isMatrix(m):
			c.holds = holdsFloats
		case m.valid() && !isNamed(m.name, memberIDNames):
			c.holds = holdsIntegers
		}
		c.length = int(m.shape[len(m.shape)-1])
		all = append(all, c)
	}
	return all
}

var memberIDNames = slices.Concat(idNames, []string{"ids"})

// A memberColumn gives each row its id or a field.
type memberColumn struct {
	name string
	next func() (any, error)
}

// chooseColumns opens the ids, and the other arrays of the vectors' group that
// have a value for each row. The ids' name is empty if there are none.
func (s *source) chooseColumns(members []member, vectors string, rows int64) (memberColumn, []memberColumn, error) {
	var id memberColumn
	group, _ := path.Split(vectors)
	for _, name := range memberIDNames {
		if m, err := needMember(members, group+name); err == nil && s.IDColumn == "" && id.name == "" {
			if m.isColumn(rows) {
				id.name = m.name
			} else {
				s.warn("took no ids from %s, whose shape is %s, for %d rows", m.name, m.shapeText(), rows)
			}
		}
	}
	if name := cmp.Or(id.name, s.IDColumn); name != "" && s.IDColumn != NoID {
		m, err := needMember(members, name)
		if err != nil {
			return id, nil, err
		} else if !m.isColumn(rows) {
			return id, nil, fmt.Errorf("array %s: expected %d ids, found the shape %s", m.name, rows, m.shapeText())
		}
		id.name = m.name
		id.next, err = s.column(m)
		if err != nil {
			return id, nil, inArray(m.name, err)
		}
	}
	var fields []memberColumn
	for _, m := range members {
		in, name := path.Split(m.name)
		if in != group || m.name == vectors || m.name == id.name || !m.isColumn(rows) || s.SkipFields {
			continue
		}
		if next, err := s.column(m); err != nil {
			s.warn("left out the field %s: %v", m.name, err)
		} else {
			fields, s.info.Fields = append(fields, memberColumn{name, next}), append(s.info.Fields, name)
		}
	}
	return id, fields, nil
}

// membersOf makes a format of a function that lists a file's arrays.
func membersOf(list func(*source) ([]member, error)) func(*source) (decoder, error) {
	return func(s *source) (decoder, error) {
		members, err := list(s)
		if err != nil {
			return nil, err
		}
		m, err := s.chooseMatrix(members)
		if err != nil {
			return nil, err
		}
		a, err := s.matrix(m)
		if err != nil {
			return nil, inArray(m.name, err)
		}
		id, fields, err := s.chooseColumns(members, m.name, a.rows)
		if err != nil {
			return nil, err
		}
		s.info.VectorColumn, s.info.IDColumn = m.name, id.name
		vectors, err := s.vectors(a)
		return func(row *Row) error {
			if err := vectors(row); err != nil {
				return inArray(m.name, err)
			}
			return readColumns(row, id, fields)
		}, inArray(m.name, err)
	}
}

func readColumns(row *Row, id memberColumn, fields []memberColumn) error {
	if id.next != nil {
		value, err := id.next()
		if err == nil {
			row.ID, err = idOf(value)
			_, row.TextID = value.(string)
		}
		if err != nil {
			return inArray(id.name, err)
		}
	}
	for _, field := range fields {
		value, err := field.next()
		if text, ok := value.(string); ok {
			value = bytesField([]byte(text))
		}
		if err != nil {
			return inArray(field.name, err)
		} else if value != nil {
			row.setField(field.name, value)
		}
	}
	return nil
}

// neighboursIn locates the true neighbours among a file's arrays.
func neighboursIn(list func(*source) ([]member, error)) func(*source) (array, error) {
	return func(s *source) (array, error) {
		members, err := list(s)
		if err != nil {
			return array{}, err
		}
		m, err := needMember(members, "neighbors")
		if err != nil {
			return array{}, err
		}
		a, err := s.matrix(m)
		return a, inArray(m.name, err)
	}
}
