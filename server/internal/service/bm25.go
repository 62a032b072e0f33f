package service

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/twmb/murmur3"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/text"
)

// Document is a text that a model turns into a vector. The only model is qdrant/bm25.
type Document struct {
	Text    string
	Model   string
	Options Payload
}

// bm25 turns texts into sparse vectors, as Qdrant and FastEmbed do. An index is a word's hash, and its value is the
// part of the word's BM25 score that needs no other document. The idf modifier supplies the rest.
type bm25 struct {
	K         float64 `json:"k"`
	B         float64 `json:"b"`
	AvgLength float64 `json:"avg_len"`
	Language  string  `json:"language"`
	TextRules

	options Payload // from which the above were read
	words   text.Tokenizer
}

var defaultBM25 = sync.OnceValues(func() (*bm25, error) { return newBM25(nil) })

func newBM25(options Payload) (*bm25, error) {
	m := &bm25{K: 1.2, B: 0.75, AvgLength: 256, Language: "english", options: options}
	given := maps.Clone(options)
	maps.DeleteFunc(given, func(_ string, value any) bool { return value == nil })
	encoded, err := json.Marshal(given)
	if err == nil {
		err = json.Unmarshal(encoded, m)
	}
	switch {
	case err != nil:
		return nil, Invalid.Errorf("Wrong input: Invalid BM25 config: %.200v", err)
	case m.K < 0 || m.B < 0 || m.B > 1 || m.AvgLength <= 0:
		return nil, Invalid.Errorf("Wrong input: BM25 needs a k of 0 or more, a b from 0 to 1, and an avg_len above 0")
	}
	// A language for which Qdrant has no stop words, or no stemmer, gets none.
	rules, language := m.TextRules, languageNamed(m.Language)
	if rules.Stopwords == nil && languages[language].stops {
		rules.Stopwords = &Stopwords{Language: language}
	}
	if rules.Stemmer == nil && languages[language].stems {
		rules.Stemmer = &Stemmer{Type: "snowball", Language: language}
	}
	rules.Folding = nil // Qdrant folds a text's words, but not the stop words
	m.words, err = rules.Words()
	m.words.Fold = m.words.Fold || valueOf(m.Folding)
	return m, err
}

// These are about the memory for each byte of a text while it is split, and for each entry of its vector.
const splitCost, termCost = 64, 48

// embedder makes the vectors of one call's documents.
type embedder struct {
	last    *bm25 // most documents have the options of the one before
	longest int   // of the texts so far; only one is split at a time
}

// embed returns a document's vector, as a query or as one to store.
func (e *embedder) embed(d *Document, asQuery bool, spend Spend) (v segivf.SparseVector, err error) {
	if model := strings.ToLower(d.Model); model != "qdrant/bm25" && model != "bm25" {
		const format = "not supported: the model %.100q; use qdrant/bm25, or send the vector that the model gives"
		return v, Invalid.Errorf(format, d.Model)
	}
	switch {
	case len(d.Options) == 0:
		e.last, err = defaultBM25()
	case e.last == nil || !reflect.DeepEqual(e.last.options, d.Options):
		e.last, err = newBM25(d.Options)
	}
	if err := cmp.Or(err, spend(splitCost*max(len(d.Text)-e.longest, 0))); err != nil {
		return v, err
	}
	e.longest = max(e.longest, len(d.Text))
	counts, length, err := e.last.count(d.Text, asQuery)
	if err != nil {
		return v, err
	}
	v = segivf.SparseVector{Indices: make([]uint32, 0, len(counts)), Values: make([]float32, len(counts))}
	v.Indices = slices.AppendSeq(v.Indices, maps.Keys(counts))
	slices.Sort(v.Indices)
	for i, index := range v.Indices {
		v.Values[i] = 1
		if !asQuery {
			v.Values[i] = e.last.value(float64(counts[index]), float64(length))
		}
	}
	return v, spend(termCost * len(counts))
}

func (m *bm25) value(count, length float64) float32 {
	return float32(count * (m.K + 1) / math.FMA(m.K, 1-m.B+m.B*length/m.AvgLength, count))
}

// maxPrefix is the most characters of a word whose prefixes are hashed, which takes time by its square.
const maxPrefix = 256

// count returns how often a text has each index, and all of them together.
func (m *bm25) count(document string, asQuery bool) (counts map[uint32]int, length int, err error) {
	counts = map[uint32]int{}
	add := func(token string) {
		hash := int32(murmur3.StringSum32(token))
		counts[uint32(max(hash, -hash))]++
		length++
	}
	words, prefixes := m.words, m.words.Prefix && !asQuery
	if prefixes {
		words.Prefix, words.MaxLen = false, 0
	}
	for _, word := range words.Words(document) {
		if !prefixes {
			add(word)
			continue
		}
		most := min(utf8.RuneCountInString(word), cmp.Or(m.words.MaxLen, math.MaxInt))
		if most > maxPrefix {
			const format = "a word has over %d characters: with the prefix tokenizer, set max_token_len"
			return nil, 0, OutOfBounds.Errorf(format, maxPrefix)
		}
		for n, end := 1, 0; n <= most; n++ {
			_, size := utf8.DecodeRuneInString(word[end:])
			end += size
			if n >= words.MinLen {
				add(word[:end])
			}
		}
	}
	return counts, length, nil
}
