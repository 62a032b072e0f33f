package query

import (
	"regexp"
	"strings"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/text"
)

// A Clause is a phrase that a hit must have, or must lack.
type Clause struct {
	Text     string
	Excluded bool
}

// clause matches a word or a quoted phrase, after an optional sign. The last quote may be missing.
var clause = regexp.MustCompile(`([+-]?)(?:"([^"]*)"?|([^\s"]+))`)

// ParseSyntax reads text as a search box does: "a phrase" and +word are needed, and -word and -"a phrase" are
// excluded. It returns the words to rank by, which are all but the excluded ones. Any text can be read.
func ParseSyntax(source string) (words string, clauses []Clause) {
	var ranked []string
	for _, found := range clause.FindAllStringSubmatch(source, -1) {
		sign, phrase, word := found[1], found[2], found[3]
		if sign != "-" {
			ranked = append(ranked, phrase+word)
		}
		if sign != "" || phrase != "" {
			clauses = append(clauses, Clause{phrase + word, sign == "-"})
		}
	}
	return strings.Join(ranked, " "), clauses
}

// Syntax is a mode for Text alone, which then reads its text by ParseSyntax.
const Syntax = postings.Phrase + 1

// Text is Words, and also returns the filter that the text's syntax asks for.
func Text(
	schema segment.Schema, source string, mode postings.Mode, weights map[string]float32,
) (*Terms, filter.Filter, error) {
	var clauses []Clause
	if mode == Syntax {
		mode = postings.Any
		if len(source) <= MaxText {
			source, clauses = ParseSyntax(source)
		}
	}
	words, err := Words(schema, source, mode, weights)
	if err != nil {
		return nil, filter.Filter{}, err
	}
	asked, err := words.FilterOf(clauses)
	return words, asked, err
}

// FilterOf returns the filter that some clauses put on the columns of a text query. A clause that has only stop
// words asks for nothing.
func (t *Terms) FilterOf(clauses []Clause) (filter.Filter, error) {
	var all []filter.Filter
	terms := 0
	for _, c := range clauses {
		var either []filter.Filter
		for _, column := range t.columns {
			before := terms
			column.Text.Analyzer.Scan([]byte(c.Text), func(token *text.Token) {
				if token.Kind != text.Character {
					terms++
				}
			})
			if terms > before {
				either = append(either, filter.HasWords(column.Name, c.Text, filter.WordsInOrder))
			}
		}
		switch {
		case terms > postings.MaxQueryTerms:
			return filter.Filter{}, errs.Invalid("a query needs or excludes at most %d terms, over all of its columns",
				postings.MaxQueryTerms)
		case either != nil && c.Excluded:
			all = append(all, filter.Not(filter.Or(either...)))
		case either != nil:
			all = append(all, filter.Or(either...))
		}
	}
	if all == nil {
		return filter.Filter{}, nil
	}
	return filter.And(all...), nil
}
