package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/lake"
	"github.com/segivf/segivf/vecfile"
)

// querySource is the flags that say where a search's queries come from.
type querySource struct {
	file  vecfile.Options
	words []string
	// text and where name columns of the file.
	text, where string
	match       string
}

var matches = []string{segivf.AnyWord: "any", segivf.AllWords: "all", segivf.Phrase: "phrase", segivf.Syntax: "syntax"}

func (s *querySource) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.file.Format, "query-format", "", "the query file's `format` (default: by its name)")
	flags.StringVar(&s.file.VectorColumn, "query-column", "", "the `name` of the query file's vector column")
	flags.Int64Var(&s.file.Limit, "limit", 0, "read only this many queries")
	flags.StringVar(&s.where, "where-column", "", "the `name` of the query file's column that has each query's filter")
	flags.StringArrayVar(&s.words, "query", nil, "search by these `words`, instead of a file; may be repeated")
	flags.StringVar(&s.text, "text", "", "the `name` of the query file's column that has each query's words")
	flags.StringVar(&s.match, "match", "any",
		`which rows the words find: any, all, phrase, or syntax for "a phrase", +needed and -excluded`)
}

// check refuses flags that don't go together, and completes the options.
func (s *querySource) check(o *lake.SearchOptions, files []string) error {
	if o.TextColumn == "" {
		o.TextColumn = s.text
	}
	s.match = strings.ToLower(s.match)
	switch hasWords := s.words != nil || s.text != ""; {
	case len(files)+min(len(s.words), 1) != 1:
		return errors.New("give either a file of queries or --query")
	case !slices.Contains(matches, s.match):
		return fmt.Errorf("--match must be one of %s, not %q", strings.Join(matches, ", "), s.match)
	case !hasWords && (o.TextColumn != "" || o.Language != "" || s.match != matches[segivf.AnyWord]):
		return errors.New("--in, --language and --match go with --query or --text")
	case !hasWords && o.Column == "":
		return errors.New(`the flag "column" is required`)
	case hasWords && o.TextColumn == "":
		return errors.New("--query needs --in, which names the column to search")
	case s.words != nil && (s.where != "" || o.Column != ""):
		return errors.New("--column and --where-column go with a file of queries, and not with --query")
	}
	s.file.SkipFields = s.text == "" && s.where == ""
	if s.where != "" {
		s.file.Strings = []string{s.where}
	}
	if s.text != "" {
		s.file.Text = []string{s.text}
	}
	if o.Column == "" {
		s.file.VectorColumn = vecfile.NoVectors
	}
	return atLeast("--limit", s.file.Limit, 0)
}

// read returns the queries, and their ids if they have any.
func (s *querySource) read(cmd *cobra.Command, files []string) (queries []lake.Query, labels []string, err error) {
	match := segivf.Match(slices.Index(matches, s.match))
	for _, words := range s.words {
		queries, labels = append(queries, lake.Query{Text: words, Match: match}), append(labels, "")
	}
	if len(files) == 0 {
		return queries, labels, nil
	}
	if err := iopath.CheckPath(files[0]); err != nil {
		return nil, nil, fmt.Errorf("the query file: %w", err)
	}
	file, err := vecfile.Open(files[0], s.file)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	seen := map[string]bool{"": true}
	for {
		var row vecfile.Row
		if err := file.Read(&row); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, nil, err
		}
		q, err := s.queryOf(row, seen)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %v: %w", files[0], row.Place, err)
		}
		q.Match = match
		queries, labels = append(queries, q), append(labels, row.ID)
	}
	warn(cmd, file.Warnings())
	// A slip in a name must not drop the filters.
	for _, name := range []string{s.text, s.where} {
		if known := file.Info().Fields; !seen[name] && !slices.Contains(known, name) && len(queries) > 0 {
			return nil, nil, fmt.Errorf("%s has no column %q, only %q", files[0], name, known)
		}
	}
	return queries, labels, nil
}

// queryOf notes in seen which columns the row has.
func (s *querySource) queryOf(row vecfile.Row, seen map[string]bool) (q lake.Query, err error) {
	stringIn := func(name string) (string, error) {
		value, present := row.Fields[name]
		text, isString := value.(string)
		if name == "" || !present {
			return "", nil
		}
		seen[name] = true
		if value != nil && !isString {
			return "", fmt.Errorf("expected a string in %s, found %.40s", name, fmt.Sprint(value))
		}
		return text, nil
	}
	q.Vector = row.Vector
	q.Text, err = stringIn(s.text)
	if err != nil {
		return q, err
	}
	condition, err := stringIn(s.where)
	if condition != "" {
		q.Filter, err = segivf.ParseFilter(condition)
	}
	return q, err
}
