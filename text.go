package segivf

import (
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/text"
)

// Match says which documents some text matches. Words are compared as their column analyses them.
type Match uint8

// The ways to match. Under the first three, no character of the text is syntax.
const (
	AnyWord  Match = iota // the default
	AllWords              // each word is in one of the columns
	Phrase                // the words follow one another in one string; a stop word stands for any one word
	// Syntax is AnyWord, as a search box reads it: a hit needs each "quoted phrase" and +word, and lacks each -word
	// and -"phrase". That holds for all the hits of a hybrid query. No text is malformed. Filters don't take it.
	Syntax
)

// HasWords matches documents whose text column has the words. With none but stop words, it matches nothing.
func HasWords(column, words string, match Match) Filter {
	return Filter{filter.HasWords(column, words, int(match))}
}

// Languages returns the names that Column.Language takes.
func Languages() []string { return text.Analyzers() }

// Highlight is where a word of the query lies in a hit.
type Highlight struct {
	Column string `json:"column"` // the text column
	Value  int    `json:"value"`  // which of the strings that it takes from the hit's fields, from 0
	Start  int    `json:"start"`  // in bytes of that string
	End    int    `json:"end"`
}

func highlightsOf(found []query.Highlight) []Highlight {
	all := slices.Grow([]Highlight(nil), len(found))
	for _, h := range found {
		all = append(all, Highlight(h))
	}
	return all
}

// Fusion is how the rankings of a query's parts become one. A hit's score is the sum of its shares from the parts.
// Under L2 and L1, a part's score counts negated.
type Fusion uint8

// The fusions.
const (
	// Balanced, the default, needs no tuning. Each part scores the other parts' candidates too, and its scores are
	// normalised among them. In a hybrid query, documents with a rare identifier from Text come first.
	// docs/text.md has the definition.
	Balanced Fusion = iota
	// RRF gives the share 1 / (rank / Weight + RankConstant - 1), with ranks from 1.
	RRF
	// DBSF gives the share Weight × (score - (mean - 3 sd)) / (6 sd), by the mean and the sample standard deviation
	// of the part's hits, and Weight × 0.5 if they all tie.
	DBSF
	// WeightedSum gives the share Weight × score.
	WeightedSum
)

// Share is what one part of a query adds to a hit's score.
type Share struct {
	// Name is Vector, Text, Identifiers, Sparse, Multivector, Examples or From[i]. For a term of a text or a sparse
	// vector it is COLUMN:TERM.
	Name   string  `json:"name"`
	Score  float32 `json:"score"`            // that it adds
	Own    float32 `json:"own"`              // the hit's score in that part alone
	Rank   int     `json:"rank,omitzero"`    // among the part's candidates, from 1; 0 if it wasn't one
	Shares []Share `json:"shares,omitempty"` // of Own
}

func sharesOf(found []query.Share) (all []Share) {
	for _, s := range found {
		all = append(all, Share{Name: s.Name, Score: s.Score, Own: s.Own, Rank: s.Rank, Shares: sharesOf(s.Shares)})
	}
	return all
}
