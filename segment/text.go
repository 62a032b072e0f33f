package segment

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/text"
)

// Text says which words a text column holds.
type Text struct {
	Field    string // a path, as filters write it
	Analyzer *text.Analyzer

	steps []filter.Step
}

// NewText describes the strings at a path, in one of the analysers' languages.
func NewText(field, language string) (*Text, error) {
	path, err := filter.ParsePath(field)
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	analyzer, err := text.NewAnalyzer(language)
	return &Text{field, analyzer, path.Elements()}, err
}

// Strings appends the strings that the column takes from a row's fields, among which they lie.
func (t *Text) Strings(dst [][]byte, fields []byte) [][]byte {
	return filter.AppendStrings(dst, fields, t.steps)
}

func (t *Text) query(words string, mode postings.Mode) (*postings.Query, error) {
	return postings.TextQuery(words, mode, postings.Field{Analyzer: t.Analyzer, Weight: 1})
}

// Irregular reports whether the terms of a row's strings may lack a word that filter.HasPhrase sees in them.
func Irregular(values [][]byte) bool {
	const positionsPerValue = 128 // more than postings leaves between two
	positions := 0
	for _, value := range values {
		positions += len(value) + positionsPerValue
	}
	return positions >= postings.MaxWords || slices.ContainsFunc(values, text.HasJoiningMarks)
}

// wordsQuery returns the column and the query of a filter.OpWords.
func (s Schema) wordsQuery(n *filter.Node) (*SchemaColumn, *postings.Query, error) {
	at, err := s.NeedKind(n.Names[0], TextKind)
	if err != nil {
		return nil, nil, err
	}
	q, err := s.Columns[at].Text.query(n.Names[1], postings.Mode(n.Min))
	return &s.Columns[at], q, err
}

// CheckWords refuses a filter that asks a column of another kind for words, or asks for too many.
func (s Schema) CheckWords(f filter.Filter) error {
	for _, n := range f.Words() {
		if _, _, err := s.wordsQuery(n); err != nil {
			return err
		}
	}
	return nil
}

// HasWords reports whether a row that is in no segment meets a filter.OpWords that CheckWords has passed.
func (s Schema) HasWords(n *filter.Node, fields []byte) bool {
	c, q, err := s.wordsQuery(n)
	return err == nil && q.MatchesValues(0, c.Text.Strings(nil, fields)...)
}

// Words implements fieldindex.Texts.
func (n named) Words(ctx context.Context, condition *filter.Node) ([]uint64, error) {
	c, q, err := n.now.wordsQuery(condition)
	if err != nil {
		return nil, err
	}
	return n.matching(ctx, n.Postings(c.ID), q)
}

// MayHavePhrase implements fieldindex.Texts. Analysers and filters agree on what a word of ASCII is, but for the
// irregular rows. So a row needs the terms of all such words.
func (n named) MayHavePhrase(ctx context.Context, condition *filter.Node) (rows []uint64, known bool, err error) {
	at := slices.IndexFunc(n.now.Columns, func(c SchemaColumn) bool {
		return c.Text != nil && c.Text.Analyzer.IgnoresCase() && slices.Equal(c.Text.steps, condition.Steps)
	})
	if at < 0 {
		return nil, false, nil
	}
	c := &n.now.Columns[at]
	words := strings.Join(slices.DeleteFunc(slices.Clone(condition.Phrase), func(word string) bool {
		return utf8.RuneCountInString(word) != len(word)
	}), " ")
	c.Text.Analyzer.Scan([]byte(words), func(*text.Token) { known = true })
	q, err := c.Text.query(words, postings.All)
	if !known || err != nil { // it has no terms, or too many
		return nil, false, nil
	}
	p := n.Postings(c.ID)
	rows, err = n.matching(ctx, p, q)
	if err != nil || p == nil {
		return nil, true, err
	}
	for i, word := range p.Irregular {
		rows[i] |= word
	}
	return rows, true, nil
}

// matching returns the rows that match a query of one column, deleted or not.
func (s *Segment) matching(ctx context.Context, p *Postings, q *postings.Query) (bitset.Set, error) {
	if p == nil {
		return nil, nil
	}
	searcher, err := q.Over(ctx, []postings.Part{{Rows: s.rows, Indexes: []*postings.Index{p.Index}}})
	if err != nil {
		return nil, err
	}
	defer searcher.Close()
	return searcher.Matches(ctx, 0)
}
