package postings

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf/internal/errs"
)

func TestWhatQueriesFind(t *testing.T) {
	english := analyzer(t, "english")
	texts := [][]string{
		{"reset conn err"}, {"ERR_CONN_RESET from 10.0.0.1:80 today"}, {"the state of the art"}, {"state art"},
		{"a red", "fox"}, {"red foxes"}, {"東京都に住む"}, {"京都 東"}, {""},
		{"internationalisation1 internationalisation2 " + strings.Repeat("x", 300)},
	}
	var documents [][]byte
	valuesOf := func(row int) (values [][]byte) {
		for _, s := range texts[row] {
			values = append(values, []byte(s))
		}
		return values
	}
	for row := range texts {
		documents = append(documents, AppendText(nil, english, valuesOf(row)...))
	}
	parts := []Part{{Rows: len(texts), Indexes: []*Index{indexOf(t, Text, documents)}}}
	for _, c := range []struct {
		text string
		mode Mode
		want []int
	}{
		{"err_conn_reset", Any, []int{1, 0}}, {"err_conn_reset", All, []int{1, 0}},
		{"err_conn_reset", Phrase, []int{1}},
		{"conn", Any, []int{0, 1}}, {"10.0.0.1", Phrase, []int{1}}, {"10.0.1", Phrase, nil},
		{"states of an art", Phrase, []int{2}}, {"state art", Phrase, []int{3}},
		{"red fox", All, []int{4, 5}}, {"red fox", Phrase, []int{5}}, {"red wolf", All, nil},
		{"東京", Any, []int{6}}, {"東", Any, []int{7, 6}}, {"京都に", Phrase, []int{6}},
		{"internationalisation2", Any, []int{9}}, {"internationalisation3", Any, nil},
		{strings.Repeat("x", 300), Any, []int{9}},
		{"", Any, nil}, {"of the", All, nil}, {"of the", Phrase, nil}, {`"*(`, Any, nil},
	} {
		q, err := TextQuery(c.text, c.mode, Field{english, 1})
		ok(t, err)
		s, err := q.Over(context.Background(), parts)
		ok(t, err)
		hits, err := s.Top(t.Context(), 10)
		ok(t, err)
		s.Close()
		var got []int
		for _, hit := range hits {
			got = append(got, hit.Row)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q in mode %d finds %v, want %v", c.text, c.mode, got, c.want)
		}
		for row := range texts {
			if q.MatchesValues(0, valuesOf(row)...) != slices.Contains(c.want, row) {
				t.Errorf("%q in mode %d: MatchesValues is wrong for row %d", c.text, c.mode, row)
			}
		}
	}
}

func TestHighlights(t *testing.T) {
	q, err := TextQuery("the resets of v1.2 東京都", Any, Field{analyzer(t, "english"), 1})
	ok(t, err)
	const value = "Thé Resetting of V1.2, in 東京都に, not 2x"
	var got []string
	for _, stretch := range q.Highlights(0, []byte(value)) {
		got = append(got, value[stretch[0]:stretch[1]])
	}
	if want := []string{"Resetting", "V1.2", "東京都"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSparseDocumentsKeepTheirBits(t *testing.T) {
	document, err := AppendSparse(nil, []uint32{math.MaxUint32, 0, 5}, []float32{-0.1, 1e-42, 0})
	ok(t, err)
	terms, weights, valid := DecodeSparse(document)
	if !valid || !slices.Equal(terms, []uint32{0, 5, math.MaxUint32}) ||
		!slices.Equal(weights, []float32{1e-42, 0, -0.1}) {
		t.Errorf("got %v, %v", terms, weights)
	}
	if _, _, valid := DecodeSparse(document[1:]); valid {
		t.Error("a document that is cut short is taken")
	}
}

func TestBadInputIsRefused(t *testing.T) {
	sparse := func(terms []uint32, weights ...float32) error {
		_, err := AppendSparse(nil, terms, weights)
		return err
	}
	words := func(n int, weight float32) error {
		_, err := TextQuery(strings.Repeat("fox ", n), Any, Field{analyzer(t, "english"), weight})
		return err
	}
	ok(t, words(MaxQueryTerms, 1))
	for want, err := range map[string]error{
		"2 indices but 1 values":  sparse([]uint32{1, 2}, 1),
		"index 2 twice":           sparse([]uint32{2, 1, 2}, 1, 2, 3),
		"NaN at index 4":          sparse([]uint32{4}, float32(math.NaN())),
		"-1e+20 at index 4":       sparse([]uint32{4}, -1e20),
		"65536 entries":           sparse(make([]uint32, MaxSparseTerms+1), make([]float32, MaxSparseTerms+1)...),
		fmt.Sprint(MaxQueryTerms): words(MaxQueryTerms+1, 1),
		"above 0":                 words(1, 0),
	} {
		if !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
