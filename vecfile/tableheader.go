package vecfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// sampleRows is how many rows of text are read to learn its layout.
const sampleRows = 50

// width returns the number of cells up to the last that isn't blank.
func width(cells []string) int {
	n := len(cells)
	for n > 0 && strings.TrimSpace(cells[n-1]) == "" {
		n--
	}
	return n
}

// numbers counts a record's numbers, also those inside lists. A list with a quote or a
// separator in it is several cells that were not split.
func (r record) numbers() (n int) {
	for _, cell := range r.cells {
		switch {
		case isNumber(cell):
			n++
		case holdsList(cell) && (!strings.ContainsAny(cell, "\";\t|") || !isPrintedList(cell)):
			n += max(2, countNumbers(cell))
		}
	}
	return n
}

// holdsList reports whether a cell is a list of numbers, or JSON with one inside.
func holdsList(cell string) bool { return slices.ContainsFunc(candidatesIn(0, cell), candidate.isList) }

func isUsualName(cell string) bool {
	cell = strings.TrimSpace(cell)
	return isNamed(cell, idNames) || isNamed(cell, vectorNames)
}

// surelyCounting is the length from which 0,1,2... is no likely vector.
const surelyCounting = 8

// labelNames head a column of labels, and seldom label a row.
var labelNames = []string{"word", "token", "term", "name", "label", "key", "index", "text", "title"}

// counting returns the columns whose numbers rise in equal steps, as in 0,1,2 or 0,1,0,1 or
// 400,410,420, if those are all of the record's numbers, and whether they go 0,1,2...
func (r record) counting() (columns []int, fromZero bool) {
	var numbers []float64
	for c, cell := range r.cells {
		if n, err := parseNumber(cell); err == nil && n == math.Trunc(n) {
			columns, numbers = append(columns, c), append(numbers, n)
		} else if isNumber(cell) || isPrintedList(cell) {
			return nil, false
		}
	}
	if len(numbers) < 2 || numbers[1] <= numbers[0] {
		return nil, false
	}
	for i, n := range numbers[1:] {
		if n != numbers[i]+numbers[1]-numbers[0] && n != numbers[0] {
			return nil, false
		}
	}
	return columns, numbers[0] == 0 && numbers[len(numbers)-1] == float64(len(numbers)-1)
}

// numbersColumns reports whether the first record is a header of numbers, such as pandas gives to
// unnamed columns, rather than data.
func numbersColumns(records []record) bool {
	cells, below := records[0].cells[:width(records[0].cells)], records[1:]
	labelled := strings.TrimSpace(cells[0]) == "" || slices.ContainsFunc(cells, func(cell string) bool {
		return isNamed(strings.TrimSpace(cell), slices.Concat(idNames, labelNames))
	})
	columns, fromZero := records[0].counting()
	if columns == nil || !isInteger(cells[columns[1]]) { // a spreadsheet may format the header as it does the rest
		return fromZero && labelled
	}
	values, whole := 0, 0
	for _, c := range columns {
		values, whole = values+columnOf(below, c).count(isNumber), whole+columnOf(below, c).count(isInteger)
	}
	amongFractions := whole*4 < values
	if fromZero {
		return amongFractions || labelled || len(columns) == len(cells) || len(columns) >= surelyCounting
	}
	return amongFractions && (labelled || len(columns) >= 3 && len(below) >= 2)
}

// findHeader returns the position of the header among the records, or -1, and
// that of the first row of data.
func findHeader(records []record) (header, data int) {
	data = slices.IndexFunc(records, func(r record) bool { return r.numbers() >= 2 })
	if data < 0 {
		data = slices.IndexFunc(records, func(r record) bool { return r.numbers() >= 1 })
	}
	if data < 0 {
		return 0, 1
	}
	above, cells := records[:data], records[data].cells
	if i := slices.IndexFunc(above, func(r record) bool { return slices.ContainsFunc(r.cells, isUsualName) }); i >= 0 {
		return i, i + 1
	}
	// A faulty first row must be refused, not taken for a header or a title.
	for i, r := range above {
		switch wide := width(r.cells) >= width(cells); {
		case isNumber(r.cells[0]) || wide && r.numbers() > 0:
			return -1, i
		case wide:
			return i, i + 1
		}
	}
	switch {
	case numbersColumns(records[data:]) || isNamed(strings.TrimSpace(cells[0]), idNames) && data == 0:
		return data, data + 1
	case data > 0 && width(above[data-1].cells) > 1:
		return data - 1, data
	}
	return -1, data
}

// maybeValue matches what starts as a number or a list does, and the marks for a missing value.
var maybeValue = regexp.MustCompile(
	`(?i)^[\s\[{(]*([-+−.]*\d|[\]}]|np\.|\w+\(\s*\[|(\\N|null|none|n/?a|nan|-?inf)\b|#|$)`)

// continuesHeader reports whether the first record below a header is a second row of it.
func continuesHeader(header []string, records []record) bool {
	if len(records) < 2 || slices.Equal(header, records[0].cells) {
		return false
	}
	cells, below := records[0].cells, records[1:]
	// Names that span columns are repeated, or left blank.
	names := slices.Clone(header[1:min(len(header), max(width(cells), 1))])
	spans := slices.Contains(names, "") || len(slices.Compact(names)) < len(names)
	if columns, _ := records[0].counting(); columns != nil {
		return spans || cells[0] == "" && len(columnOf(below, 0)) > 0 || slices.ContainsFunc(cells, isUsualName)
	}
	if width(cells) == 1 && header[0] == "" && !isNumber(cells[0]) { // pandas gives the index's name a row
		return true
	}
	numeric := 0
	for c, cell := range cells {
		if values := columnOf(below, c); values.numeric() || values.count(isPrintedList) > 0 {
			if maybeValue.MatchString(cell) && (c > 0 || cell != "") {
				return false
			}
			numeric++
		}
	}
	return numeric > 0
}

// namesIDsIn reports whether --id-column is a cell of the record, which is then a header.
func (s *source) namesIDsIn(r record) bool {
	return s.IDColumn != "" && s.IDColumn != NoID && !isNumber(s.IDColumn) && slices.Contains(r.cells, s.IDColumn)
}

// learn finds the layout from the first records.
func (l *layout) learn(s *source, records []record) error {
	if len(records) == 0 {
		return nil
	}
	for l.separator == ' ' && len(records) > 1 && records[0].cells[0] == "#" { // savetxt's comments
		records = records[1:]
	}
	header, data := findHeader(records)
	if s.hasText() {
		var err error
		header, data, err = s.textHeader(records)
		if err != nil {
			return err
		}
	}
	if header < 0 && s.namesIDsIn(records[data]) {
		header, data = data, data+1
	}
	rows := records[data:]
	if header < 0 {
		l.firstLine = rows[0].line
	} else {
		l.header = records[header].cells
		l.firstLine = records[header].line + 1 + strings.Count(strings.Join(l.header, ""), "\n")
		if !s.hasText() && continuesHeader(l.header, rows) {
			return s.mismatch("lines %d and %d look like a header of two rows; keep one, with a name for each column",
				records[header].line, rows[0].line)
		}
	}
	labelled := header >= 0 && (slices.ContainsFunc(l.header, isUsualName) || l.header[0] == "")
	switch columns, fromZero := records[max(data-1, header, 0)].counting(); {
	case header >= 0 && columns != nil && (!fromZero || !labelled):
		s.warn("line %d counts the columns, so it was taken as a header", records[header].line)
	case header < 0 && data == 0 && fromZero && len(columns) > 2 && isInteger(rows[0].cells[columns[1]]):
		s.warn("line %d was taken as a row; if it is a header, name its first column id", l.firstLine)
	}
	if titles := data - min(header+1, 1); titles > 0 {
		s.warn("skipped the title above line %d", records[titles].line)
	}
	return l.assign(s, rows)
}

// name names the columns.
func (l *layout) name(rows []record) error {
	n := width(l.header)
	if l.header == nil {
		// Blank cells at the end count only if some row fills them.
		for _, r := range rows {
			n = max(n, min(width(r.cells), len(rows[0].cells)))
		}
	}
	seen := map[string]bool{}
	for c := range n {
		name := strconv.Itoa(c + 1)
		if l.header != nil {
			name = strings.TrimSpace(l.header[c])
			if c == 0 {
				name = strings.TrimPrefix(name, "# ")
			}
			if name == "" {
				name = fmt.Sprintf("Unnamed: %d", c) // as pandas has it
			}
		}
		if !utf8.ValidString(name) {
			return errors.New("the header is not UTF-8")
		}
		if seen[name] {
			return fmt.Errorf("two columns are named %s", quote(name))
		}
		l.names, seen[name] = append(l.names, name), true
	}
	return nil
}
