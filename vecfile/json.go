package vecfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonRows reads rows from JSON documents, which follow one another.
type jsonRows struct {
	jsonLayout
	src *source
	in  *jsonCursor
	row *Row // being read

	// The columns beside the rows may come after them, so a second cursor reads those first.
	ahead *jsonCursor

	names, values []string // of the current row
	columns       []string // of the first object
	choice
}

func openJSON(s *source) (decoder, error) {
	text, err := s.text()
	if err != nil {
		return nil, err
	}
	j := &jsonRows{src: s}
	err = text.preview(func(start *textReader) error {
		c := newJSONCursor(start)
		root, err := c.outline("")
		// Reading the rows will meet any fault in the text again, and name its line.
		if errors.Is(err, errPipeTooLong) {
			return errPipeTooLong
		}
		j.jsonLayout, err = planner{s, root, sync.OnceValue(func() bool { return c.PeekKind() == 0 })}.layout()
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(j.beside) > 0 {
		again, err := text.again()
		if err != nil {
			return nil, err
		}
		j.ahead = newJSONCursor(again)
	}
	j.in, s.IDColumn, s.VectorColumn = newJSONCursor(text), j.within(s.IDColumn), j.within(s.VectorColumn)
	next, stop := iter.Pull(func(yield func(error) bool) {
		if err := j.documents(func() bool { return yield(nil) }); !errors.Is(err, errEnough) {
			yield(err)
		}
	})
	s.closers = append(s.closers, func() error { stop(); return nil })
	return func(row *Row) error {
		j.row = row
		err, _ := next() // the Reader stops at the first error
		return err
	}, nil
}

// documents reads each row into j.row, and then calls deliver. It returns io.EOF at the end.
func (j *jsonRows) documents(deliver func() bool) error {
	isList := len(j.rows) == 1 && j.rows[0].from.kind == '['
	for {
		j.in.text.startRow()
		j.row.Line = j.in.line()
		path, kind := j.rows, j.in.PeekKind()
		switch {
		case kind != '{' && kind != '[':
			return j.noDocument()
		case kind == '{' && isList: // single rows follow a list of them
			path = nil
		}
		if err := j.document(path, deliver); err != nil {
			if j.row.Line == 0 { // between rows
				j.row.Line = j.in.line()
			}
			return explainJSON(err)
		}
	}
}

func (j *jsonRows) noDocument() error {
	value, err := j.in.ReadValue()
	switch {
	case errors.Is(err, io.EOF):
		return io.EOF
	case j.row.Number == 0 && (err == nil || errors.As(err, new(*jsontext.SyntacticError))):
		return j.src.mismatch("expected a JSON object")
	case err != nil:
		return explainJSON(err)
	}
	return fmt.Errorf("expected a JSON object, found %s", quote([]byte(value)))
}

func (j *jsonRows) document(path route, deliver func() bool) error {
	held := map[string]map[string]string{} // by column, and then by place
	for _, column := range j.beside {
		held[column.lastName()] = map[string]string{}
	}
	if j.ahead != nil {
		err := j.ahead.walk(j.beside, 0, "", func(column, key string) (err error) {
			held[column][j.place(key, len(held[column]))], err = j.ahead.value()
			return err
		})
		if err != nil {
			j.row.Line = j.ahead.line()
			return err
		}
	}
	rows := 0
	err := j.in.walk([]route{path}, 0, "", func(_, key string) error {
		j.row.Line = j.in.line()
		if err := j.readCells(); err != nil {
			return err
		}
		for _, column := range j.beside {
			value := cmp.Or(held[column.lastName()][j.place(key, rows)], "null")
			j.names, j.values = append(j.names, column.lastName()), append(j.values, value)
		}
		if err := j.fillRow(key); err != nil {
			return err
		}
		rows++
		if !deliver() {
			return errEnough
		}
		return nil
	})
	for _, column := range j.beside {
		if n := len(held[column.lastName()]); err == nil && n != rows && !j.isKeyed() {
			err = fmt.Errorf("there are %d vectors, but %d %s", rows, n, quote(column.lastName()))
		}
	}
	return err
}

// place returns what a row has in common with its cells in the other columns.
func (j *jsonRows) place(key string, position int) string {
	if j.isKeyed() {
		return key
	}
	return strconv.Itoa(position)
}

// readCells reads a row into j.names and j.values.
func (j *jsonRows) readCells() error {
	j.names, j.values = j.names[:0], j.values[:0]
	read := func(name string) error {
		value, err := j.in.value()
		if err != nil && name != "" {
			return fmt.Errorf("%s: %w", quote(name), explainJSON(err))
		}
		j.names, j.values = append(j.names, name), append(j.values, value)
		return err
	}
	switch kind := j.in.PeekKind(); {
	case kind == '{':
		return j.in.each(read)
	case kind == '[' && j.tuples:
		return j.in.each(func(string) error {
			if i := len(j.names); i < len(j.labels) {
				return read(j.labels[i])
			}
			return read(strconv.Itoa(len(j.names) + 1))
		})
	case j.isKeyed():
		return read(cmp.Or(j.rows.lastName(), "vector"))
	}
	return read(j.rows.lastName())
}

var errLateID = errors.New("this row has an id, but the first has none; " +
	"give every row one, or give --id-column none")

// candidates returns the current row's values, and those of their parts that may be the vector.
func (j *jsonRows) candidates() (decoded []any, candidates []candidate) {
	decoded = make([]any, len(j.values))
	for i, text := range j.values {
		decoded[i], _ = jsonField([]byte(text)) // a fault shows when the value is used
		candidates = append(candidates, candidatesIn(i, decoded[i])...)
	}
	return decoded, candidates
}

// chooseLateVector looks for a vector in a row of text, where the rows before it had none.
func (j *jsonRows) chooseLateVector() error {
	if !slices.ContainsFunc(j.values, func(text string) bool { return text[0] == '[' || text[0] == '{' }) {
		return nil
	}
	_, candidates := j.candidates()
	unlikely := func(c candidate) bool { return !c.isList() || c.rank(j.names) < rankNamed }
	chosen, err := j.src.chooseVector(j.names, slices.DeleteFunc(candidates, unlikely))
	if err == nil && chosen.column >= 0 {
		j.columns = append(j.columns, j.names[chosen.column])
		j.vector, j.vector.column = chosen, len(j.columns)-1
		j.src.info.VectorColumn = j.describe(chosen.name)
	}
	return err
}

// choose learns from the first row that has named columns where ids and vectors are.
func (j *jsonRows) choose() (err error) {
	s := j.src
	j.columns = slices.Clone(j.names)
	decoded, candidates := j.candidates()
	j.choice, err = s.choose(j.names, candidates, j.idNames...)
	if err != nil {
		return err
	}
	if j.id.column < 0 && s.IDColumn == "" && j.vector.column >= 0 {
		j.id = j.vector.idBeside(decoded[j.vector.column])
	}
	s.info.IDColumn = j.id.name
	if j.vector.column >= 0 {
		s.info.VectorColumn = j.describe(j.vector.name)
	}
	if j.id.column < 0 && j.isKeyed() && s.IDColumn == "" {
		s.info.IDColumn = "the keys"
	}
	for i, name := range j.names {
		if !j.id.isWhole(i) && (i != j.vector.column || j.vector.without(decoded[i]) != nil) {
			s.info.Fields = append(s.info.Fields, name)
		}
	}
	if j.row.Number > 0 && j.id.column >= 0 {
		return fmt.Errorf("%s: %w", quote(j.id.name), errLateID)
	}
	return nil
}

func (j *jsonRows) fillRow(key string) (err error) {
	if len(j.names) == 1 && j.names[0] == "" {
		if j.columns == nil && j.src.noColumns() != nil {
			return errors.New("expected an object with the column that was named, found a bare list")
		}
		j.row.Vector, err = jsonVector(j.row.Vector, j.values[0])
		return err
	}
	if j.columns == nil {
		if err := j.choose(); err != nil {
			return err
		}
	}
	if j.vector.column < 0 {
		if err := j.chooseLateVector(); err != nil {
			return err
		}
	} else if name := j.columns[j.vector.column]; !slices.Contains(j.names, name) && !j.src.hasText() {
		return fmt.Errorf("expected a vector under %q, found only %s", name, list(j.names))
	}
	if j.id.column < 0 && j.src.IDColumn == "" {
		j.row.ID = key
	}
	for i, name := range j.names {
		if err := j.useCell(name, j.values[i]); err != nil {
			return fmt.Errorf("%s: %w", quote(name), err)
		}
	}
	return nil
}

// useCell puts a value into the row as its id, its vector or a field.
func (j *jsonRows) useCell(name, text string) (err error) {
	column := otherColumn
	if j.id.column >= 0 && name == j.columns[j.id.column] {
		column = j.id.column
	} else if j.vector.column >= 0 && name == j.columns[j.vector.column] {
		column = j.vector.column
	}
	switch s := j.src; {
	case column == j.vector.column && text == "null" && s.hasText():
		return nil
	case j.vector.isWhole(column):
		j.row.Vector, err = jsonVector(j.row.Vector[:0], text)
		return err
	case j.id.isWhole(column) && isDigits(text): // of any length
		j.row.ID = text
		return nil
	case j.id.column < 0 && s.IDColumn == "" && isNamed(name, idNames):
		return errLateID
	case s.VectorColumn == "" && text[0] == '[' && isNamed(name, vectorNames) && !slices.Contains(j.columns, name) &&
		j.vector.column >= 0 && !vectorWord.MatchString(j.vector.name):
		return errSeveralVectors([]string{j.vector.name, name})
	case column == otherColumn && s.SkipFields:
		return nil
	}
	value, err := jsonField([]byte(text))
	if err == nil {
		value, err = j.take(j.row, column, value)
	}
	isNull := text == "null" && column == otherColumn && j.beside == nil
	if (value != nil || isNull) && !isNonFinite(value) && !j.src.SkipFields {
		j.row.setField(name, value)
	}
	return err
}
