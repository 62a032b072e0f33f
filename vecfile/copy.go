package vecfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// The text format of Postgres' COPY has a row to a line and tabs between cells. Quotes mean nothing,
// \N is null, and a backslash starts an escape. pg_dump writes a block of it for each table.
var (
	copyStatement = regexp.MustCompile(`(?im)^COPY (.+?) \((.*)\) FROM stdin;\s*$`)
	sqlStart      = regexp.MustCompile(`^\s*(--|\\|(?i:SET|BEGIN|CREATE|DROP|TRUNCATE|COPY)\b)`)
	copyEscape    = regexp.MustCompile(`\\([0-7]{1,3}|x[[:xdigit:]]{1,2}|.)`)
	sqlName       = regexp.MustCompile(`"(?:[^"]|"")*"|[^", ]+`)
)

const (
	copyNull = `\N`
	copyEnd  = `\.`
)

func isDump(sample []byte) bool {
	return sqlStart.Match(sample) &&
		(bytes.Contains(sample, []byte("-- PostgreSQL database")) || bytes.Contains(sample, []byte(") FROM stdin;")))
}

// looksLikeCopy reports whether a sample has tabs, a null, no header, and only the escapes that COPY writes.
// If it has just the tabs and such escapes, that gets a notice.
func (s *source) looksLikeCopy(sample []byte) bool {
	first, _, _ := bytes.Cut(bytes.TrimSpace(sample), []byte("\n"))
	if s.Format != "" || !bytes.Contains(first, []byte("\t")) || !bytes.Contains(sample, []byte(`\`)) {
		return false
	}
	hasNull, hasEscape := false, false
	for cell := range strings.FieldsFuncSeq(string(sample), func(r rune) bool { return r < ' ' }) {
		if cell == copyNull || cell == copyEnd {
			hasNull = true
			continue
		}
		for _, escape := range copyEscape.FindAllStringSubmatch(cell+" ", -1) {
			if !strings.Contains(`\bfnrtv`, escape[1]) {
				return false
			}
			hasEscape = true
		}
	}
	if hasNull && (record{cells: copyCells(string(first))}).numbers() >= 2 {
		s.warn(`has \N and no header, so it was read as Postgres' COPY; --format tsv keeps backslashes`)
		return true
	}
	if hasEscape {
		s.warn("backslashes were kept; if they are Postgres' escapes, give --format copy")
	}
	return false
}

func unescapeCopy(escape string) string {
	if i := strings.Index("bfnrtv", escape[1:]); i >= 0 {
		return "\b\f\n\r\t\v"[i : i+1]
	}
	digits, base := escape[1:], 8
	if hex, ok := strings.CutPrefix(digits, "x"); ok {
		digits, base = hex, 16
	}
	if n, err := strconv.ParseUint(digits, base, 16); err == nil {
		return string([]byte{byte(n)})
	}
	return escape[1:]
}

// copyCells splits a line, and leaves a null empty.
func copyCells(line string) []string {
	cells := strings.Split(line, "\t")
	for i, cell := range cells {
		if cell == copyNull {
			cells[i] = ""
		} else if strings.Contains(cell, `\`) {
			cells[i] = copyEscape.ReplaceAllStringFunc(cell, unescapeCopy)
		}
	}
	return cells
}

// copyRows reads COPY's output, or the block of a dump that holds vectors.
type copyRows struct {
	lines
	src    *source
	option string // --vector-column
	table  string // of the block; empty outside a dump
}

func openCopy(s *source, text *textReader, sample []byte) (decoder, error) {
	s.info.Format = "copy"
	if bytes.HasPrefix(sample, []byte("PGDMP")) || bytes.HasPrefix(sample, []byte("PGCOPY\n")) {
		return nil, errors.New("expected Postgres' text format, found a binary one; use pg_restore -f, or COPY as text")
	}
	c := &copyRows{lines: newLines(text), src: s, option: s.VectorColumn}
	t := newTable(s, '\t')
	t.next, t.verbatim = c.next, true
	if !isDump(sample) {
		t.readAhead(sampleRows)
		return t.read, t.learn(s, t.pending)
	}
	b, err := c.findBlock()
	if errors.Is(err, io.EOF) && s.hasText() {
		err = fmt.Errorf("no COPY block has a column %q; dump without --inserts", s.Text[0])
	} else if errors.Is(err, io.EOF) {
		err = errors.New("no COPY block has a column of vectors; " +
			"give it as --vector-column, and dump without --inserts")
	}
	if err != nil {
		return nil, err
	}
	c.table, t.header, t.pending, s.VectorColumn = b.table, b.names, []record{b.first}, c.optionFor(b.table)
	t.readAhead(sampleRows)
	err = t.assign(s, t.pending)
	if s.info.VectorColumn != "" {
		s.info.VectorColumn += " of " + b.table
	}
	return t.read, err
}

// optionFor takes a table's name, with or without its schema, off the front of --vector-column.
func (c *copyRows) optionFor(table string) string {
	table = strings.ReplaceAll(table, `"`, "")
	_, short, _ := strings.Cut(table, ".")
	for _, name := range []string{table, short} {
		if rest, ok := strings.CutPrefix(c.option, name+"."); ok {
			return rest
		}
	}
	return c.option
}

// A block is the start of a table's rows in a dump.
type block struct {
	table string
	names []string
	first record
}

// findBlock reads as far as the first row of the next block that holds vectors.
func (c *copyRows) findBlock() (block, error) {
	for {
		line, err := c.nextLine()
		if err != nil {
			return block{}, err
		}
		statement := copyStatement.FindStringSubmatch(line)
		if statement == nil {
			continue
		}
		line, err = c.blockLine()
		b := block{statement[1], sqlName.FindAllString(statement[2], -1), record{c.line, copyCells(line)}}
		for i, name := range b.names {
			b.names[i] = strings.ReplaceAll(strings.Trim(name, `"`), `""`, `"`)
		}
		if err == nil && c.holdsVectors(b.table, b.names, b.first.cells) {
			return b, nil
		}
		for err == nil {
			_, err = c.blockLine()
		}
		if !errors.Is(err, io.EOF) {
			return block{}, err
		}
	}
}

// holdsVectors judges a block by its first row, or else by its text. An array of integers is more likely to hold tags.
func (c *copyRows) holdsVectors(table string, names, cells []string) bool {
	if c.src.hasText() {
		return c.src.namesText(record{cells: names})
	}
	if option := c.optionFor(table); option != "" {
		first, _, _ := strings.Cut(option, ":")
		_, err := parseSelector(names, first)
		return err == nil
	}
	for i, cell := range cells[:min(len(cells), len(names))] {
		isList, isNamed := holdsList(cell), endsInVectorWord(names[i])
		if isList && (isNamed || cell[0] == '[' || strings.Contains(cell, ".")) || cell == "" && isNamed {
			return true
		}
	}
	return false
}

// blockLine returns a line of a dump's block, or io.EOF after its last.
func (c *copyRows) blockLine() (string, error) {
	line, err := c.nextLine()
	if errors.Is(err, io.EOF) {
		return "", errors.New(`the dump is cut short: a COPY block lacks its closing \. line`)
	}
	if strings.TrimRight(line, " ") == copyEnd {
		return "", io.EOF
	}
	return line, err
}

func (c *copyRows) next() (record, error) {
	if c.table == "" {
		line, err := c.nextLine()
		for line == copyEnd {
			line, err = c.nextLine()
		}
		return record{c.line, copyCells(line)}, err
	}
	line, err := c.blockLine()
	if errors.Is(err, io.EOF) {
		other, err := c.findBlock()
		if err == nil {
			err = fmt.Errorf("both %s and %s hold vectors; choose with --vector-column TABLE.COLUMN", c.table,
				other.table)
		}
		return record{line: c.line}, err
	}
	return record{c.line, copyCells(line)}, err
}
