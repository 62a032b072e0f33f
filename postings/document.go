// Package postings ranks rows by their terms: texts by BM25, and sparse vectors by their dot product.
//
// Both kinds share one structure, an Index, which lists for each term its rows and a value: how often the row has
// the term, with the positions, or the term's weight. AppendText and AppendSparse turn a row's value into a
// document. Write builds an index from documents and from other indexes, and Open reads one in place. A Query
// searches the indexes of all segments at once.
//
// A score depends only on the live rows, and not on how they fall into segments. docs/formats/postings.md has the
// layout.
package postings

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/text"
)

// Kind is what an index holds.
type Kind uint8

// The kinds of index.
const (
	Text Kind = iota + 1
	Sparse
)

const (
	// MaxWords is how many of a row's words a text column takes. Each value after the first counts as 100 more.
	MaxWords = 1 << 24
	// MaxSparseTerms bounds the entries of a sparse vector.
	MaxSparseTerms = math.MaxUint16
	// MaxWeight bounds the size of any weight, so that no score overflows.
	MaxWeight = 1e15
)

// valueGap is the positions left free between two values of a row, so that no phrase spans them.
const valueGap = 100

// AppendText appends the document for a row's values: its length, and then each token's step in position and term.
func AppendText(dst []byte, a *text.Analyzer, values ...[]byte) []byte {
	start := len(dst)
	dst = append(dst, 0, 0)
	length, first, previous := 0, 0, 0
	for _, value := range values {
		dst = slices.Grow(dst, len(value)+len(value)/4)
		first += a.Scan(value, func(t *text.Token) {
			position := first + t.Position
			if position >= MaxWords {
				return
			}
			if t.Kind == text.Word || t.Kind == text.Character {
				length++
			}
			dst = binary.AppendUvarint(dst, uint64(position-previous))
			dst = append(append(dst, byte(len(t.Term))), t.Term...)
			previous = position
		})
		first += valueGap
	}
	if len(dst) > start+2 {
		length = max(length, 1) // it may have only an identifier made of stop words
	}
	binary.LittleEndian.PutUint16(dst[start:], uint16(min(length, math.MaxUint16)))
	return dst
}

// sparseEntrySize is that of a term and its weight in a document.
const sparseEntrySize = 8

// AppendSparse appends the document for a sparse vector, whose terms are distinct and in any order: each term and
// its weight, in ascending order of terms.
func AppendSparse(dst []byte, terms []uint32, weights []float32) ([]byte, error) {
	entries, err := sparseEntries(terms, weights, MaxSparseTerms)
	if err != nil {
		return dst, err
	}
	dst = slices.Grow(dst, sparseEntrySize*len(entries))
	for _, entry := range entries {
		dst = binary.BigEndian.AppendUint64(dst, entry)
	}
	return dst, nil
}

// sparseEntries checks a vector, and returns its entries in order, each with the term above the weight's bits.
func sparseEntries(terms []uint32, weights []float32, limit int) ([]uint64, error) {
	if len(terms) != len(weights) {
		return nil, errs.Invalid("a sparse vector has %d indices but %d values", len(terms), len(weights))
	}
	if len(terms) > limit {
		return nil, errs.Invalid("a sparse vector has %d entries, and the limit is %d", len(terms), limit)
	}
	entries := make([]uint64, len(terms))
	for i, weight := range weights {
		if !(abs(weight) <= MaxWeight) {
			return nil, errs.Invalid("a sparse vector has %v at index %d: values lie within ±%g",
				weight, terms[i], MaxWeight)
		}
		entries[i] = uint64(terms[i])<<32 | uint64(math.Float32bits(weight))
	}
	slices.Sort(entries)
	for i := 1; i < len(entries); i++ {
		if entries[i]>>32 == entries[i-1]>>32 {
			return nil, errs.Invalid("a sparse vector has index %d twice", entries[i]>>32)
		}
	}
	return entries, nil
}

// DecodeSparse returns the vector in a document from AppendSparse. It reports false if the size cannot be right.
func DecodeSparse(document []byte) (terms []uint32, weights []float32, ok bool) {
	n := len(document) / sparseEntrySize
	if len(document)%sparseEntrySize != 0 || n > MaxSparseTerms {
		return nil, nil, false
	}
	terms, weights = make([]uint32, n), make([]float32, n)
	for i := range n {
		entry := binary.BigEndian.Uint64(document[sparseEntrySize*i:])
		terms[i], weights[i] = uint32(entry>>32), math.Float32frombits(uint32(entry))
	}
	return terms, weights, true
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }
