package postings

// An identifier is rare if it is in no more than so many rows, or else in one row of so many. Commoner ones, such as
// the name of a gene or of a product, are words like any other.
const (
	rareRows  = 10
	rareShare = 1000
)

// shortestIdentifier leaves out the likes of "3d" and "mp3".
const shortestIdentifier = 4

// isIdentifier reports whether a term looks like a code, a version, an address or a name in a program, and not like
// a word, a year, a decimal or hyphenated prose.
func isIdentifier(term []byte) bool {
	const longNumber = 6 // digits
	var digit, letter, marked bool
	joiners := 0
	for _, c := range term {
		switch {
		case c >= 'a': // terms are in lower case, and other scripts lie above it too
			letter = true
		case c >= '0' && c <= '9':
			digit = true
		case c == '_' || c == '@':
			marked = true
		case c != '-':
			joiners++
		}
	}
	number := len(term) >= longNumber && joiners == 0
	return len(term) >= shortestIdentifier && (digit && (letter || number) || joiners > 1 || marked)
}

// Identifiers returns a query for any of a text query's identifiers, or nil if it has none. It passes over those
// that are not rare in the set that it searches.
func (q *Query) Identifiers() *Query {
	var terms []queryTerm
	for _, t := range q.terms {
		if isIdentifier(q.term(&t)) {
			t.required = false
			terms = append(terms, t)
		}
	}
	if terms == nil {
		return nil
	}
	return &Query{kind: Text, mode: Any, idf: true, onlyRare: true, fields: q.fields, terms: terms, text: q.text}
}

// dropCommon forgets the postings of the terms that are not rare.
func (s *Searcher) dropCommon() {
	for i, t := range s.terms {
		if int64(t.count) <= max(rareRows, s.totals[t.field].documents/rareShare) {
			continue
		}
		for number := range s.parts {
			s.lists[number*len(s.terms)+i] = list{}
		}
	}
}
