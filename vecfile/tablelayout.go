package vecfile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A layout says where a table's data starts and what each column is for.
type layout struct {
	separator rune
	header    []string // as written; nil if there is none
	firstLine int      // lines before this one are titles and the header
	names     []string // a column without a name has its number, from 1

	choice
	floatIDs    bool  // the ids are integers that were printed as floats
	coordinates []int // when no one column holds the list
	fields      []int
	texts       []bool // by column: whether it is text, though a cell may look like a number
}

// A column is the sampled cells of one column.
type column []string

func columnOf(rows []record, c int) (cells column) {
	for _, r := range rows {
		if c < len(r.cells) && strings.TrimSpace(r.cells[c]) != "" {
			cells = append(cells, strings.TrimSpace(r.cells[c]))
		}
	}
	return cells
}

func (c column) count(test func(string) bool) (n int) {
	for _, cell := range c {
		if test(cell) {
			n++
		}
	}
	return n
}

func (c column) numeric() bool {
	return 2*c.count(func(cell string) bool { return isNumber(cell) || cell == copyNull }) > len(c)
}

func (c column) integers() bool { return len(c) > 0 && c.count(isInteger) == len(c) }

// counter reports whether the cells go up by one, as row numbers do.
func (c column) counter() bool {
	first, _ := strconv.Atoi(c[0]) // if it's no integer, the loop says so
	for i, cell := range c {
		if cell != strconv.Itoa(first+i) {
			return false
		}
	}
	return len(c) >= 3
}

// wholeFloat matches 7.0, 7,00, 1e+16 and savetxt's 7.000e+00.
var wholeFloat = regexp.MustCompile(`^-?(0|[1-9]\d*)([.,]0{1,2}|\.0+|(\.\d+)?[eE]\+\d+)$`)

// wholeFloats tells integers that were printed as floats from codes such as 1.0 and 1.1.
func (c column) wholeFloats() bool {
	whole := c.count(wholeFloat.MatchString) + c.count(isInteger)
	return whole == c.count(isNumber) && 2*whole > len(c)
}

// candidates returns the columns that may hold the vectors, or have them within JSON. The first row may
// be faulty, so most rows decide.
func (l *layout) candidates(columns []column) (found []candidate) {
	for c, cells := range columns {
		if 2*cells.count(holdsList) > len(cells) {
			found = append(found, candidatesIn(c, cells[slices.IndexFunc(cells, holdsList)])...)
		}
	}
	hasLists := len(found) > 0
	for c, cells := range columns {
		named := isNamed(l.names[c], vectorNames) || hasLists && endsInVectorWord(l.names[c])
		if named && 2*cells.count(holdsList) <= len(cells) && !cells.numeric() {
			found = append(found, candidate{column: c})
		}
	}
	return found
}

// choose finds the ids and the vectors, as far as options and names tell.
func (l *layout) choose(s *source, columns []column) (err error) {
	l.id, err = s.chooseID(l.names)
	if n, _ := strconv.Atoi(s.IDColumn); err != nil && n >= 1 && n <= len(l.names) {
		l.id, err = selector{column: n - 1}, nil
	}
	if err != nil {
		return err
	}
	if from, to, ok := strings.Cut(s.VectorColumn, ":"); ok && findColumn(l.names, s.VectorColumn) < 0 {
		l.vector = noColumn
		return l.takeRange(from, to)
	}
	l.vector, err = s.chooseVector(l.names, l.candidates(columns))
	return err
}

// assign gives each column its name and its job.
func (l *layout) assign(s *source, rows []record) error {
	if err := l.name(rows); err != nil {
		return s.mismatch("line %d: %w", l.firstLine-1, err)
	}
	columns := make([]column, len(l.names))
	for c := range columns {
		l.names[c] = cmp.Or(nameAmong(s.Text, l.names[c]), nameAmong(s.Strings, l.names[c]), l.names[c])
		columns[c], l.texts = columnOf(rows, c), append(l.texts, s.isText(l.names[c]))
	}
	if err := l.choose(s, columns); err != nil {
		return err
	}
	// A first column without a name holds ids, unless it is pandas' row counter or a coordinate.
	unnamed := func(c int) bool { return strings.HasPrefix(l.names[c], "Unnamed: ") }
	if l.id.column < 0 && s.IDColumn == "" && l.vector.column != 0 && !slices.Contains(l.coordinates, 0) &&
		!l.texts[0] {
		if l.header == nil && (l.vector.column > 0 || l.coordinates != nil || s.hasText() || !columns[0].numeric()) ||
			unnamed(0) && len(columns[0]) > 0 && !columns[0].integers() {
			l.id.column = 0
		}
	}
	var free []int
	for c := range l.names {
		_, taken := slices.BinarySearch(l.coordinates, c)
		if !taken && !l.id.isWhole(c) && c != l.vector.column && (!unnamed(c) || c > 0 && len(columns[c]) > 0) {
			free = append(free, c)
		}
	}
	if l.vector.column < 0 && l.coordinates == nil && (!s.hasText() || s.VectorColumn != NoVectors) {
		if err := l.findCoordinates(s, columns, free); err != nil {
			return err
		}
	}
	inOrder := slices.Sorted(slices.Values(l.coordinates))
	l.fields = slices.DeleteFunc(free, func(c int) bool {
		_, taken := slices.BinarySearch(inOrder, c)
		return taken || l.id.isWhole(c)
	})
	l.floatIDs = l.id.column >= 0 && columns[l.id.column].wholeFloats()
	l.describe(&s.info)
	return nil
}

func (l *layout) takeRange(from, to string) error {
	first, err := needColumn(l.names, from)
	if err != nil {
		return err
	}
	last, err := needColumn(l.names, to)
	if err != nil {
		return err
	}
	if last < first {
		return fmt.Errorf("column %q comes after column %q", from, to)
	}
	for c := first; c <= last; c++ {
		l.coordinates = append(l.coordinates, c)
	}
	return nil
}

// findCoordinates picks the columns of a table with one number to a cell.
func (l *layout) findCoordinates(s *source, columns []column, free []int) error {
	// Numbered columns, such as dim_0 and dim_1, say so themselves.
	families := map[string][]int{}
	for _, c := range free {
		if stem := stemOf(l.names[c]); l.header != nil && stem != l.names[c] {
			families[stem] = append(families[stem], c)
		}
	}
	mayHoldNumbers := func(c int) bool { return columns[c].numeric() || len(columns[c]) == 0 }
	for _, c := range free {
		family := families[stemOf(l.names[c])]
		if len(family) < 2 || family[0] != c || !slices.ContainsFunc(family, mayHoldNumbers) ||
			s.hasText() && !looksLikeCoordinates(stemOf(l.names[c]), len(family)) {
			continue
		}
		if l.coordinates != nil {
			return fmt.Errorf("both %s and %s could be the vector; choose with --vector-column", l.span(l.coordinates),
				l.span(family))
		}
		l.coordinates = family
	}
	if l.coordinates != nil {
		numeric := slices.DeleteFunc(slices.Clone(free), func(c int) bool { return !columns[c].numeric() })
		if len(numeric) > 2*len(l.coordinates) {
			s.warn("took the vectors from %s, though more columns hold numbers; --vector-column FIRST:LAST chooses",
				l.span(l.coordinates))
		}
		// Sorting columns by name puts dim_10 before dim_2.
		slices.SortFunc(l.coordinates, func(a, b int) int {
			return cmp.Or(len(l.names[a])-len(l.names[b]), strings.Compare(l.names[a], l.names[b]))
		})
		return nil
	}
	if s.hasText() {
		return nil
	}
	return l.takeNumericColumns(s, columns, free)
}

// takeNumericColumns takes every column of numbers as a coordinate, unless one
// of them looks different from the rest.
func (l *layout) takeNumericColumns(s *source, columns []column, free []int) error {
	var whole []int
	for _, c := range free {
		if columns[c].numeric() || l.header == nil && len(columns[c]) == 0 {
			l.coordinates = append(l.coordinates, c)
		}
		if columns[c].integers() {
			whole = append(whole, c)
		}
	}
	if len(l.coordinates) == 0 {
		return s.mismatch("%w", errNoVectors(l.names))
	}
	if len(whole) == 0 || len(l.coordinates) == 1 || len(l.coordinates) == s.Dim {
		return nil
	}
	first, mixed := whole[0], 2*len(whole) <= len(l.coordinates)
	switch maybeID := first == 0 && l.id.column < 0 && s.IDColumn == "" && (len(whole) == 1 || columns[0].counter()); {
	case maybeID && len(l.coordinates) == s.Dim+1:
		l.id.column, l.coordinates = 0, l.coordinates[1:]
	case maybeID:
		return fmt.Errorf("line %d: column %s holds whole numbers, so it may be an id or a coordinate; "+
			"give --id-column %[2]s or --id-column none", l.firstLine, l.names[0])
	case l.header != nil && mixed && len(columns[first]) >= 3 && (first > 0 || s.IDColumn != NoID):
		return fmt.Errorf("line %d: column %s holds whole numbers, so it may be a field or a coordinate; "+
			"name the coordinates with --vector-column FIRST:LAST", l.firstLine, l.names[first])
	}
	return nil
}

func (l *layout) span(columns []int) string {
	return l.names[columns[0]] + ":" + l.names[columns[len(columns)-1]]
}

func (l *layout) describe(info *Info) {
	if l.id.column >= 0 {
		info.IDColumn = "column " + cmp.Or(l.id.name, l.names[l.id.column])
	}
	if l.vector.column >= 0 {
		info.VectorColumn = "column " + l.vector.name
	} else if l.coordinates != nil {
		info.VectorColumn, info.Dim = "columns "+l.span(l.coordinates), len(l.coordinates)
	}
	for _, c := range l.fields {
		info.Fields = append(info.Fields, l.names[c])
	}
}
