package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/cmd/report"
	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/vecfile"
)

// stringsAt returns the strings that a text column would take from a row.
func stringsAt(path string, row vecfile.Row) ([][]byte, error) {
	parsed, err := filter.ParsePath(path)
	if err != nil {
		return nil, err
	}
	encoded, err := fields.Append(nil, row.Fields)
	return filter.AppendStrings(nil, encoded, parsed.Elements()), err
}

// texts is the text columns that a run of add fills.
type texts struct {
	names    []string
	language string

	columns map[string]segivf.Column
	missing map[string]segivf.Column // those of them that the index lacks
	unseen  []string                 // those that the flag names, and in which no row has had text so far
	fields  []string                 // of the last file
}

func (t *texts) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&t.names, "text", nil, "make this field searchable by its words; may be repeated")
	cmd.Flags().StringVar(&t.language, "language", "",
		"the stop words and stemmer of a new text column; neutral has neither (default english)")
	completeWith(cmd, "language", segivf.Languages())
}

// prepare checks the flags against the index, which may be nil. One that has only text columns needs no flag.
func (t *texts) prepare(ix *segivf.Index, dir string) error {
	t.language = strings.ToLower(t.language)
	if t.language != "" && !slices.Contains(segivf.Languages(), t.language) {
		return fmt.Errorf("--language: choose from %s", strings.Join(segivf.Languages(), ", "))
	}
	var stored map[string]segivf.Column
	t.columns, t.missing, t.unseen = map[string]segivf.Column{}, map[string]segivf.Column{}, slices.Clone(t.names)
	if ix != nil {
		stored = ix.Columns()
		if t.names == nil && len(columnsOf(ix, segivf.DenseColumn)) == 0 {
			t.columns = columnsOf(ix, segivf.TextColumn)
		}
	}
	for _, name := range t.names {
		if _, err := filter.ParsePath(name); err != nil {
			return fmt.Errorf("--text: %w", err)
		}
		c, exists := stored[name]
		switch {
		case !exists:
			c = segivf.Column{Kind: segivf.TextColumn, Field: name, Language: t.language}
			t.missing[name] = c
		case c.Kind != segivf.TextColumn:
			return fmt.Errorf("--text: %s already has a %v column %q", dir, c.Kind, name)
		case t.language != "" && t.language != c.Language:
			return fmt.Errorf("the column %q of %s was created with --language %s, which can't be changed to %s",
				name, dir, c.Language, t.language)
		}
		t.columns[name] = c
	}
	return nil
}

// fieldsOf returns the paths of some text columns.
func fieldsOf(columns map[string]segivf.Column) (paths []string) {
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		paths = append(paths, columns[name].Field)
	}
	return paths
}

func (t *texts) observe(file vecfile.Info, row vecfile.Row) {
	t.fields = file.Fields
	t.unseen = slices.DeleteFunc(t.unseen, func(name string) bool {
		found, _ := stringsAt(t.columns[name].Field, row) // writing the row reports its fault
		return len(found) > 0
	})
}

// check refuses a name that may be mistyped, since it has brought no text from the files or from the index.
func (t *texts) check(cmd *cobra.Command, ix *segivf.Index, added int) error {
	for _, name := range t.unseen {
		stored, err := ix.Count(cmd.Context(), segivf.HasVector(name))
		_, isNew := t.missing[name]
		switch {
		case err != nil:
			return err
		case added > 0 && (stored == 0 || !isNew):
			return fmt.Errorf("--text: no row has a string in %s; the first has the fields %q", name, t.fields)
		case stored == 0 && isNew && ix.Stats().Rows > 0:
			return fmt.Errorf("--text: no row of the index has a string in %s", name)
		}
	}
	return nil
}

// textQuery is the flags that give a search its words.
type textQuery struct {
	queries []string
	field   string
	columns []string
	match   string

	seen bool // whether the file is known to have the field
}

var matches = []string{segivf.AnyWord: "any", segivf.AllWords: "all", segivf.Phrase: "phrase", segivf.Syntax: "syntax"}

func (t *textQuery) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&t.queries, "query", nil, "search by these words, instead of a file; may be repeated")
	flags.StringVar(&t.field, "text", "", "the file's field that has each query's words")
	flags.StringArrayVar(&t.columns, "in", nil,
		"search only this text column, as `NAME[=WEIGHT]`; may be repeated (default all)")
	flags.StringVar(&t.match, "match", "any",
		`which rows the words find: any, all, phrase, or syntax for "a phrase", +needed and -excluded`)
	completeWith(cmd, "match", matches)
}

// prepare checks the flags, and passes them on to the queries and to the reading of their file.
func (t *textQuery) prepare(q *querier, ix *segivf.Index) error {
	template, file := &q.template, &q.file
	match := slices.Index(matches, strings.ToLower(t.match))
	switch {
	case match < 0:
		return fmt.Errorf("--match: choose from %s", strings.Join(matches, ", "))
	case t.queries == nil && t.field == "" && (t.columns != nil || match > 0):
		return errors.New("--in and --match go with --query or --text")
	case t.queries == nil && t.field == "":
		return nil
	case len(columnsOf(ix, segivf.TextColumn)) == 0:
		return errors.New("the index has no text column; segivf add INDEX --text FIELD gives it one")
	case t.queries == nil:
		file.Text, file.SkipFields = []string{t.field}, false
	case t.field != "": // with no file, it can only mean a column
		t.columns = append(t.columns, t.field)
	}
	template.Match, template.TextColumns = segivf.Match(match), map[string]float32{}
	for _, column := range t.columns {
		name, text, weighted := strings.Cut(column, "=")
		weight, err := strconv.ParseFloat(text, 32)
		if !weighted {
			weight = 1
		} else if err != nil {
			return fmt.Errorf("--in %s: expected a number after =", column)
		}
		template.TextColumns[name] = float32(weight)
	}
	_, err := ix.Search(q.cmd.Context(), segivf.Query{Text: " ", TextColumns: template.TextColumns, K: 1})
	return err
}

// rows returns one for each --query.
func (t *textQuery) rows() []vecfile.Row {
	rows := make([]vecfile.Row, len(t.queries))
	for i := range rows {
		rows[i].Number = int64(i)
	}
	return rows
}

// fill gives a query the words of its row.
func (t *textQuery) fill(q *segivf.Query, row vecfile.Row) error {
	if t.queries != nil {
		q.Text = t.queries[row.Number]
		return nil
	}
	if t.field == "" {
		return nil
	}
	found, err := stringsAt(t.field, row)
	if value := row.Fields[t.field]; err == nil && found == nil && value != nil {
		err = fmt.Errorf("expected a string in %s, found %.40s", t.field, report.Text(fmt.Sprint(value)))
	}
	if q.Text = string(bytes.Join(found, []byte(" "))); q.Vector == nil {
		q.Column = ""
	}
	return err
}

// checkField refuses a name that may be mistyped, since none of a file's first rows has it.
func (t *textQuery) checkField(b batch) error {
	if t.field == "" || t.seen || len(b.rows) == 0 {
		return nil
	}
	t.seen = slices.Contains(b.Fields, t.field) || slices.ContainsFunc(b.rows, func(row vecfile.Row) bool {
		_, present := row.Fields[t.field]
		found, _ := stringsAt(t.field, row) // fill reports its fault
		return present || found != nil
	})
	if t.seen {
		return nil
	}
	return fmt.Errorf("%s: %v: expected a string in %s, found the fields %q",
		b.Name, b.rows[0].Place, t.field, slices.Sorted(maps.Keys(b.rows[0].Fields)))
}

// explained is a search's explanation, which for people goes on with the shares of its hits' scores.
type explained struct {
	segivf.Explanation
	hits []segivf.Hit
}

func (e explained) String() string {
	lines := []string{e.Explanation.String()}
	for _, h := range e.hits {
		if h.Shares != nil {
			lines = append(lines, report.Text(fmt.Sprintf("%s: %.4g = %s", h.ID, h.Score, sumText(h.Shares))))
		}
	}
	return strings.Join(lines, "\n")
}

func sumText(shares []segivf.Share) string {
	terms := make([]string, len(shares))
	for i, s := range shares {
		terms[i] = fmt.Sprintf("%.4g %s", s.Score, s.Name)
		if s.Shares != nil {
			terms[i] += fmt.Sprintf(" (from %.4g = %s)", s.Own, sumText(s.Shares))
		} else if s.Own != s.Score {
			terms[i] += fmt.Sprintf(" (from %.4g)", s.Own)
		}
	}
	return strings.Join(terms, " + ")
}
