package postings

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"unsafe"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/text"
)

// MaxQueryTerms bounds the terms of a query, over all of its fields.
const MaxQueryTerms = 4096

// Mode says which rows a text query matches.
type Mode uint8

const (
	// Any matches a row with any of the words, in any field.
	Any Mode = iota
	// All matches a row that has each word in some field. A word that is a stop word in some field isn't needed,
	// and an identifier needs only its parts.
	All
	// Phrase matches a row with a field that has the words in order. A stop word stands for any one word.
	Phrase
)

// Field is a text column that a query searches.
type Field struct {
	Analyzer *text.Analyzer
	Weight   float32 // multiplies its scores
}

// Query is a query's terms, before any index is seen. It is safe for concurrent use.
type Query struct {
	kind   Kind
	mode   Mode
	idf    bool
	fields []Field
	terms  []queryTerm
	text   []byte  // the terms, end to end
	needs  [][]int // under All, a row must have a term from each of these

	onlyRare bool // whether common terms are passed over
}

type queryTerm struct {
	field      int
	start, end int // in Query.text
	weight     float32
	position   int
	whole      bool // an identifier, which adds to a score but is never needed
	required   bool
}

func (q *Query) term(t *queryTerm) []byte { return q.text[t.start:t.end] }

// name is a term as people know it.
func (q *Query) name(t *queryTerm) string {
	if q.kind == Sparse {
		return strconv.Itoa(int(binary.BigEndian.Uint32(q.term(t))))
	}
	return string(q.term(t))
}

// TextQuery returns the query for some text, in which no character is syntax. A row's score is the sum over the
// fields of their weight times their BM25. With no words but stop words, it matches nothing.
func TextQuery(s string, mode Mode, fields ...Field) (*Query, error) {
	const usualTerms, usualBytes = 4, 64
	q := &Query{kind: Text, mode: mode, idf: true, fields: fields}
	q.terms, q.text = make([]queryTerm, 0, usualTerms), make([]byte, 0, usualBytes)
	for i, f := range fields {
		if !(f.Weight > 0 && f.Weight <= MaxWeight) {
			return nil, errs.Invalid("a text field's weight is above 0 and at most %g, not %v", MaxWeight, f.Weight)
		}
		first := len(q.terms)
		f.Analyzer.Scan(unsafe.Slice(unsafe.StringData(s), len(s)), func(t *text.Token) {
			whole := t.Kind == text.Whole
			if t.Kind == text.Character || len(q.terms) > MaxQueryTerms {
				return
			}
			start := len(q.text)
			q.text = append(q.text, t.Term...)
			q.terms = append(q.terms, queryTerm{
				field: i, start: start, end: len(q.text), position: t.Position, whole: whole,
				weight:   f.Weight * float32(max(t.Joins, 1)), // so that an identifier's parts don't outweigh it
				required: mode == All && len(fields) == 1 && !whole,
			})
		})
		if mode == Phrase && len(q.terms) <= MaxQueryTerms {
			q.terms = q.terms[:first+len(phraseOf(q.terms[first:]))]
		}
	}
	if len(q.terms) > MaxQueryTerms {
		return nil, errs.Invalid("a query has at most %d terms, over all of its fields", MaxQueryTerms)
	}
	if mode == Phrase && len(q.terms) == 1 {
		q.mode = Any
	}
	if q.mode != Phrase {
		q.combine()
	}
	return q, nil
}

// phraseOf leaves a field's words, in place. If all are stop words, as in is_not, its identifiers stand for them.
func phraseOf(terms []queryTerm) []queryTerm {
	if slices.ContainsFunc(terms, func(t queryTerm) bool { return !t.whole }) {
		return slices.DeleteFunc(terms, func(t queryTerm) bool { return t.whole })
	}
	for i := range terms {
		terms[i].whole = false
	}
	return terms
}

// combine makes one term of each that repeats, and notes which terms All needs.
func (q *Query) combine() {
	var byPosition map[int][]int
	if q.mode == All && len(q.fields) > 1 {
		byPosition = map[int][]int{}
	}
	all := q.terms
	q.terms = q.terms[:0]
	for _, t := range all {
		at := slices.IndexFunc(q.terms, func(u queryTerm) bool {
			return u.field == t.field && string(q.term(&u)) == string(q.term(&t))
		})
		if at >= 0 {
			q.terms[at].weight += t.weight
			q.terms[at].required = q.terms[at].required || t.required
		} else {
			at, q.terms = len(q.terms), append(q.terms, t)
		}
		if byPosition != nil && !t.whole {
			byPosition[t.position] = append(byPosition[t.position], at)
			if len(byPosition[t.position]) == len(q.fields) {
				q.needs = append(q.needs, byPosition[t.position])
			}
		}
	}
}

// SparseQuery returns the query for a sparse vector. It matches the rows that share a term with it, and scores them
// by the dot product. With idf, each of its weights is multiplied by the term's inverse document frequency.
func SparseQuery(terms []uint32, weights []float32, idf bool) (*Query, error) {
	entries, err := sparseEntries(terms, weights, MaxQueryTerms)
	if err != nil {
		return nil, err
	}
	q := &Query{kind: Sparse, idf: idf, fields: []Field{{Weight: 1}}}
	q.terms, q.text = make([]queryTerm, len(entries)), make([]byte, 0, 4*len(entries)+4)
	for i, entry := range entries {
		q.text = binary.BigEndian.AppendUint32(q.text, uint32(entry>>32))
		q.terms[i] = queryTerm{start: 4 * i, end: 4*i + 4, weight: math.Float32frombits(uint32(entry))}
	}
	return q, nil
}
