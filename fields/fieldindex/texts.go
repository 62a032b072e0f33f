package fieldindex

import (
	"cmp"
	"context"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
)

// Texts is what a Source with text columns has too. A bitset may be nil if it has no rows.
type Texts interface {
	// Words returns the rows that meet a filter.OpWords.
	Words(ctx context.Context, n *filter.Node) ([]uint64, error)
	// MayHavePhrase returns rows among which are all that meet a node with a Phrase, if a text column knows them.
	MayHavePhrase(ctx context.Context, n *filter.Node) (rows []uint64, known bool, err error)
}

// words returns the rows that meet a filter.OpWords.
func (s *selection) words(n *filter.Node) bitset.Set {
	texts, ok := s.source.(Texts)
	if !ok {
		return nil
	}
	rows, err := texts.Words(s.ctx, n)
	s.err = cmp.Or(s.err, err)
	return rows
}

// wordsOf returns a function that tests the row at a pointer, and looks each condition up only once.
func (s *selection) wordsOf(row *int) func(*filter.Node) bool {
	var known map[*filter.Node]bitset.Set
	return func(n *filter.Node) bool {
		if known == nil {
			known = map[*filter.Node]bitset.Set{}
		}
		if _, ok := known[n]; !ok {
			known[n] = s.words(n)
		}
		return known[n].Has(*row)
	}
}

// phrase narrows set by a node with a Phrase. With a text column, it reads only the rows that have the words.
func (s *selection) phrase(n *filter.Node, set bitset.Set) {
	if texts, ok := s.source.(Texts); ok {
		rows, known, err := texts.MayHavePhrase(s.ctx, n)
		s.err = cmp.Or(s.err, err)
		if known {
			intersect(set, rows)
			s.verify(n, set)
			return
		}
	}
	s.lookUp(n, set)
}
