package vecfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A record is a row of a table as text.
type record struct {
	line  int
	cells []string
}

// A table makes rows of the records of CSV, TSV or COPY.
type table struct {
	layout
	src      *source
	next     func() (record, error)
	verbatim bool // cells are exactly as they were stored: no quotes, padding or marks for null are left

	pending []record // read ahead
	ended   error    // what next gave after them, at endLine
	endLine int
	spare   []string // the cells of a row that is done with, for next to reuse

	totals       totals
	point, comma bool              // the decimal marks seen in coordinates
	kinds        map[int]fieldKind // the kinds of value seen in each column
	keptHeader   bool
}

func newTable(s *source, separator rune) *table {
	return &table{layout: layout{separator: separator}, src: s, kinds: map[int]fieldKind{}}
}

// readAhead makes n records pending, if there are so many.
func (t *table) readAhead(n int) {
	for len(t.pending) < n && t.ended == nil {
		r, err := t.next()
		t.ended, t.endLine = err, r.line
		if err == nil && width(r.cells) > 0 {
			t.pending = append(t.pending, r)
		}
	}
}

func (t *table) atEnd() bool {
	t.readAhead(1)
	return len(t.pending) == 0 && errors.Is(t.ended, io.EOF)
}

func (t *table) read(row *Row) error {
	for {
		if t.atEnd() {
			return t.totals.end(row)
		}
		if len(t.pending) == 0 {
			row.Line = int64(t.endLine)
			return t.ended
		}
		r := t.pending[0]
		t.pending = t.pending[1:]
		if r.line < t.firstLine || t.repeatsHeader(r) {
			continue
		}
		*row = Row{Place: Place{row.Number, int64(r.line)}, Vector: row.Vector[:0]}
		err := t.parse(r.cells, row)
		if len(row.Vector) == 0 && t.src.hasText() {
			t.spare = r.cells
			return err
		}
		if skip, err := t.isTotal(r, row.Vector, err); !skip {
			t.spare = r.cells
			return err
		}
	}
}

// repeatsHeader finds the headers within files that were joined end to end. A short header
// such as 0,1 is also a likely vector, so there the row is kept.
func (t *table) repeatsHeader(r record) bool {
	r.cells[0] = strings.TrimPrefix(r.cells[0], "\ufeff")
	if !slices.Equal(r.cells, t.header) {
		return false
	}
	if len(r.cells) >= surelyCounting || column(r.cells).count(isNumber) < len(r.cells) {
		return true
	}
	if !t.keptHeader {
		t.src.warn("line %d is the same as the header, and was taken as a row", r.line)
	}
	t.keptHeader = true
	return false
}

func (t *table) parse(cells []string, row *Row) error {
	if len(cells) < len(t.names) || width(cells) > len(t.names) {
		return t.ragged(cells)
	}
	for c, cell := range cells[:len(t.names)] {
		if c == t.id.column || c == t.vector.column {
			if err := t.parseChosen(c, strings.TrimSpace(cell), row); err != nil {
				return inColumn(t.names[c], err)
			}
		}
	}
	for _, c := range t.coordinates {
		if err := t.parseCoordinate(cells[c], row); err != nil {
			return inColumn(t.names[c], err)
		}
	}
	for _, c := range t.fields {
		if err := t.parseField(c, cells[c], row); err != nil {
			return inColumn(t.names[c], err)
		}
	}
	return nil
}

// parseChosen reads the column of the ids or of the lists.
func (t *table) parseChosen(c int, cell string, row *Row) (err error) {
	var value any
	switch {
	case c == t.vector.column && t.src.hasText() && (cell == "" || cell == copyNull):
		return nil
	case t.vector.isWhole(c):
		row.Vector, err = appendList(row.Vector, cell)
		return err
	case t.floatIDs && wholeFloat.MatchString(cell):
		value, _ = parseNumber(cell) // an infinity is refused next
	case cell != copyNull:
		value = strings.Clone(cell)
	}
	rest, err := t.take(row, c, value)
	row.TextID = false // every cell is a string
	if c == t.vector.column && rest != nil && !t.src.SkipFields {
		row.setField(t.names[c], rest)
	}
	return err
}

func (t *table) parseCoordinate(cell string, row *Row) (err error) {
	row.Vector, err = appendNumber(row.Vector, cell)
	t.point, t.comma = t.point || strings.Contains(cell, "."), t.comma || strings.Contains(cell, ",")
	if err == nil && t.point && t.comma {
		return fmt.Errorf("at %s, numbers have both points and commas; write them without thousands separators",
			quote(cell))
	}
	return err
}

const quotesHint = "; if quotes are ordinary characters, as Postgres writes them, give --format copy"

func (t *table) parseField(c int, cell string, row *Row) error {
	if !t.verbatim {
		cell = strings.TrimSpace(cell)
	}
	switch {
	case !utf8.ValidString(cell):
		return fmt.Errorf("%s is not UTF-8; save the file as UTF-8", quote(cell))
	case t.swallowsLines(cell) && strings.Count(cell, "\t") >= len(t.names)-1:
		return errors.New("an opening quote takes in the rows after it; close it" + quotesHint)
	case cell != "" && (cell != copyNull || t.verbatim) && cell != "NaN" && !t.src.SkipFields:
		value := t.fieldValue(cell)
		if t.texts[c] {
			value = strings.Clone(cell)
		}
		row.setField(t.names[c], value)
		t.noteKind(c, value, row.Line)
	}
	return nil
}

func (t *table) swallowsLines(cell string) bool {
	return t.separator == '\t' && !t.verbatim && strings.Contains(cell, "\n")
}

// noteKind warns once of a column with both numbers and text, since a filter
// matches only one of the two.
func (t *table) noteKind(c int, value any, line int64) {
	kind := kindFloat
	switch value.(type) {
	case bool:
		return
	case string:
		kind = kindString
	}
	if t.kinds[c] != 0 && t.kinds[c]&kind == 0 {
		t.src.warn("line %d: column %s has both numbers and text, and a filter on one won't match the other",
			line, t.names[c])
	}
	t.kinds[c] |= kind
}

func (t *table) ragged(cells []string) error {
	err := fmt.Errorf("expected %d cells, found %d", len(t.names), len(cells))
	isCut := func(cell string) bool { return numbersList.MatchString(cell) && !strings.ContainsAny(cell, "]}") }
	switch {
	case slices.ContainsFunc(cells, isCut):
		return fmt.Errorf("%w; the list of numbers must be in quotes", err)
	case slices.ContainsFunc(cells, t.swallowsLines):
		return fmt.Errorf("%w%s", err, quotesHint)
	case len(cells) == 1: // a footnote, say
		return fmt.Errorf("%w: %s", err, quote(cells[0]))
	}
	return err
}

// A cell with leading zeros, a plus sign or over 19 digits is a code, not a number.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,18})([.,]\d+)?([eE][-+]?\d+)?$`)

func (t *table) fieldValue(text string) any {
	switch {
	case strings.EqualFold(text, "true"):
		return true
	case strings.EqualFold(text, "false"):
		return false
	case plainNumber.MatchString(text) && (t.separator == ';' || !strings.Contains(text, ",")):
		if n, err := fieldNumber(text); err == nil {
			return n
		}
	}
	return strings.Clone(text)
}
