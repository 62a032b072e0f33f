package postings

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/text"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func analyzer(t testing.TB, name string) *text.Analyzer {
	a, err := text.NewAnalyzer(name)
	ok(t, err)
	return a
}

func onHeap(size int64) ([]byte, error) { return make([]byte, size), nil }

func written(t testing.TB, job Job) []byte {
	t.Helper()
	var out bytes.Buffer
	job.Alloc = onHeap
	ok(t, Write(t.Context(), &out, job))
	return out.Bytes()
}

func encoded(t testing.TB, kind Kind, documents [][]byte) []byte {
	t.Helper()
	document := func(row int) []byte { return documents[row] }
	return written(t, Job{Kind: kind, Rows: len(documents), Document: document, Memory: 1 << 30})
}

func indexOf(t testing.TB, kind Kind, documents [][]byte) *Index {
	t.Helper()
	x, err := Open("test", encoded(t, kind, documents), kind, len(documents))
	ok(t, err)
	return x
}

func textDocuments(a *text.Analyzer, texts ...string) (documents [][]byte) {
	for _, s := range texts {
		documents = append(documents, AppendText(nil, a, []byte(s)))
	}
	return documents
}

// skewed returns a number under 1024, of which each doubling is about as likely as the last.
func skewed(r *rand.Rand) int { return r.IntN(2 << r.IntN(10)) }

func randomWords(r *rand.Rand, n int) []string {
	words := make([]string, n)
	for i := range words {
		words[i] = fmt.Sprint("w", skewed(r))
	}
	return words
}

// record is a row as the tests know it: two fields of words, and a sparse vector.
type record struct {
	id        []byte
	words     [2][]string
	vector    map[uint32]float32
	documents [3][]byte
}

func randomVector(r *rand.Rand, n int, signed bool) map[uint32]float32 {
	vector := map[uint32]float32{}
	for range n {
		weight := float32(r.ExpFloat64())
		if signed {
			weight = float32(r.IntN(9)-4) / 3
		}
		vector[uint32(skewed(r))*4_000_037] = weight
	}
	return vector
}

func split(vector map[uint32]float32) (terms []uint32, weights []float32) {
	for term, weight := range vector {
		terms, weights = append(terms, term), append(weights, weight)
	}
	return terms, weights
}

// randomRecords grow longer as they go, so that segments differ in their mean length.
func randomRecords(t testing.TB, r *rand.Rand, n int, signed bool) []*record {
	a := analyzer(t, text.Neutral)
	records := make([]*record, n)
	for i := range records {
		rec := &record{id: fmt.Appendf(nil, "%06d", i), vector: randomVector(r, r.IntN(12), signed)}
		rec.words = [2][]string{randomWords(r, r.IntN(4+30*i/n)), randomWords(r, r.IntN(4))}
		for field, words := range rec.words {
			rec.documents[field] = textDocuments(a, strings.Join(words, " "))[0]
		}
		terms, weights := split(rec.vector)
		document, err := AppendSparse(nil, terms, weights)
		ok(t, err)
		rec.documents[2], records[i] = document, rec
	}
	return records
}

var columnKinds = [3]Kind{Text, Text, Sparse}

func column(records []*record, field int) (documents [][]byte) {
	for _, rec := range records {
		documents = append(documents, rec.documents[field])
	}
	return documents
}

// testSegment is some records with their indexes.
type testSegment struct {
	records []*record
	indexes [3]*Index
	live    *Subset
}

func segmentOf(t testing.TB, records []*record) *testSegment {
	s := &testSegment{records: records}
	for field, kind := range columnKinds {
		s.indexes[field] = indexOf(t, kind, column(records, field))
	}
	return s
}

func (s *testSegment) where(chosen func(*record) bool) bitset.Set {
	set := make(bitset.Set, bitset.Words(len(s.records)))
	for row, rec := range s.records {
		if chosen(rec) {
			set.Add(row)
		}
	}
	return set
}

func (s *testSegment) part(from, to int) Part {
	id := func(row int) []byte { return s.records[row].id }
	return Part{Rows: len(s.records), Indexes: s.indexes[from:to], Live: s.live, ID: id}
}
