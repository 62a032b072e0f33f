package postings

import (
	"slices"

	"github.com/segivf/segivf/text"
)

// MatchesValues reports whether a row with these values would match, if the query had only this field. It needs no
// index.
func (q *Query) MatchesValues(field int, values ...[]byte) bool {
	positions := q.termsOf(field)
	first := 0
	for _, value := range values {
		first += q.fields[field].Analyzer.Scan(value, func(t *text.Token) {
			if list, wanted := positions[string(t.Term)]; wanted && first+t.Position < MaxWords {
				positions[string(t.Term)] = append(list, first+t.Position)
			}
		})
		first += valueGap
	}
	var starts []int // of the phrase so far
	found := false
	for i := range q.terms {
		t := &q.terms[i]
		list := positions[string(q.term(t))]
		switch {
		case t.field != field:
			continue
		case len(list) == 0 && q.mode != Any && !t.whole:
			return false
		case q.mode == Phrase && !found:
			for _, position := range list {
				starts = append(starts, position-t.position)
			}
		case q.mode == Phrase:
			starts = slices.DeleteFunc(starts, func(start int) bool {
				_, there := slices.BinarySearch(list, start+t.position)
				return !there
			})
		}
		found = found || len(list) > 0
	}
	return found && (q.mode != Phrase || len(starts) > 0)
}

// termsOf returns a map with a key for each of a field's terms.
func (q *Query) termsOf(field int) map[string][]int {
	terms := map[string][]int{}
	for i := range q.terms {
		if t := &q.terms[i]; t.field == field {
			terms[string(q.term(t))] = nil
		}
	}
	return terms
}

// Highlights returns where a value of one of the query's fields has the query's terms: the start and end of each
// stretch, in bytes and in order. Stretches that overlap are joined.
func (q *Query) Highlights(field int, value []byte) (stretches [][2]int) {
	if q.kind != Text {
		return nil
	}
	terms := q.termsOf(field)
	q.fields[field].Analyzer.Scan(value, func(t *text.Token) {
		if _, wanted := terms[string(t.Term)]; !wanted {
			return
		}
		start := t.Start
		for n := len(stretches); n > 0 && stretches[n-1][1] > start; n-- {
			start, stretches = min(start, stretches[n-1][0]), stretches[:n-1]
		}
		stretches = append(stretches, [2]int{start, t.End})
	})
	return stretches
}
