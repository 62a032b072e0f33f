package vecfile

// With Options.Text, rows are documents, and the place of their text says where they and a table's header are.
// They need no vector, so a list of numbers is taken for one only on good evidence.

import (
	"cmp"
	"slices"
	"strings"
)

// NoVectors, as Options.VectorColumn beside Options.Text, says that no column holds vectors.
const NoVectors = "none"

// The fields that exported rows have those kinds of vectors in, after any underscores. Neither has a text's vector.
const (
	Sparse       = "sparse"
	Multivectors = "multivectors"
)

// leastUnnamedDim is the length from which a list of numbers beside a text is a vector, whatever its name.
const leastUnnamedDim = 16

func (s *source) hasText() bool { return len(s.Text) > 0 }

// nameAmong returns the first name of one of the paths, which a column has in some letter case, or "".
func nameAmong(paths []string, column string) string {
	for _, path := range paths {
		if names := memberNames(path); names != nil && strings.EqualFold(names[0], strings.TrimSpace(column)) {
			return names[0]
		}
	}
	return ""
}

// isText reports whether all of a column is text.
func (s *source) isText(column string) bool {
	names := func(path string) bool { return slices.Equal(memberNames(path), []string{column}) }
	return slices.ContainsFunc(s.Text, names) || slices.ContainsFunc(s.Strings, names)
}

// vectorsBesideText leaves the candidates whose names or lengths say that they are vectors, and not tags or counts.
func (s *source) vectorsBesideText(columns []string, candidates []candidate) (likely []candidate) {
	dense, _ := partSparse(columns, candidates)
	var others []candidate
	for _, c := range dense {
		switch field := strings.TrimLeft(columns[c.column], "_"); {
		case s.isText(columns[c.column]), field == Multivectors, field == Sparse && len(c.names) > 0:
		case c.rank(columns) == rankNamed || c.holds == holdsFloats && c.length >= leastUnnamedDim:
			likely = append(likely, c)
		case c.holds == holdsFloats:
			others = append(others, c)
		}
	}
	if likely == nil && others != nil && !s.keptLists {
		s.keptLists = true
		s.warn("took no vectors from %s; --vector-column chooses", list(candidateNames(columns, others)))
	}
	return likely
}

// textRows returns the route from o to the first objects that have the text as a string.
func (p planner) textRows(above route, o *outline) (_ route, ok bool) {
	for _, path := range p.src.Text {
		if text := o.member(memberNames(path)...); o.kind == '{' && text != nil && text.kind == '"' {
			return above, len(above) == 0 || above[len(above)-1].all
		}
	}
	for _, part := range o.parts {
		if r, ok := p.textRows(append(slices.Clip(above), hop{o, part, o.kind == '['}), part); ok {
			return r, true
		}
	}
	return nil, false
}

// rowsOrTextRows returns the route to the rows, by their text if there is any.
func (p planner) rowsOrTextRows() (route, error) {
	if !p.src.hasText() {
		return p.findRows()
	}
	if rows, ok := p.textRows(nil, p.root); ok {
		return rows, nil
	}
	if root := p.root; root.kind == '[' && len(root.parts) > 0 && root.parts[0].kind == '{' {
		return route{{root, root.parts[0], true}}, nil
	}
	if p.hasID(p.root) {
		return nil, nil
	}
	return p.findRows()
}

// namesText reports whether a record is a header with a column of text.
func (s *source) namesText(r record) bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool {
		return !isInteger(cell) && nameAmong(s.Text, cell) != ""
	})
}

// textHeader returns the position of the header among the records, or -1, and that of the first row of data.
// A table with no header has its columns named by their numbers.
func (s *source) textHeader(records []record) (header, data int, err error) {
	at := slices.IndexFunc(records, s.namesText)
	if at < 0 && isInteger(s.Text[0]) {
		return -1, 0, nil
	}
	if at < 0 {
		widest := slices.MaxFunc(records, func(a, b record) int { return cmp.Compare(width(a.cells), width(b.cells)) })
		return 0, 0, s.mismatch("no column is named %q; there are %s", s.Text[0], list(widest.cells))
	}
	// A title may be just the column's name.
	if next := records[at+1:]; width(records[at].cells) == 1 && len(next) > 0 && width(next[0].cells) > 1 &&
		s.namesText(next[0]) {
		at++
	}
	return at, at + 1, nil
}

// splitText is split for a table with text, whose separator is the one that frees the name of its column.
func (s *source) splitText(sample []byte) (separator rune, best []record) {
	separator, widest := ',', 0
	if first, _, _ := strings.Cut(string(sample), "\n"); strings.Contains(first, "\t") || s.info.Format == "tsv" {
		separator = '\t'
	} else if strings.Count(first, ";") > strings.Count(first, ",") {
		separator = ';'
	}
	for _, candidate := range []rune{separator, ';', '\t', '|', ','} {
		records := recordsOf(sample, candidate)
		if at := slices.IndexFunc(records, s.namesText); at >= 0 && width(records[at].cells) > widest {
			separator, widest = candidate, width(records[at].cells)
		}
	}
	return separator, recordsOf(sample, separator)
}
