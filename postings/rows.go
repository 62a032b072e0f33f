package postings

import (
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
)

// Matches returns the rows of a part that match and can be hits. The caller owns the set.
func (s *Searcher) Matches(ctx context.Context, part int) (bitset.Set, error) {
	p := &s.parts[part]
	if s.query.mode == Phrase {
		return s.phraseMatches(ctx, part)
	}
	needs := slices.Clone(s.query.needs)
	for i := range s.terms {
		if s.terms[i].required {
			needs = append(needs, []int{i})
		}
	}
	if len(needs) == 0 {
		needs = [][]int{s.order}
	}
	matches, either := make(bitset.Set, bitset.Words(p.Rows)), make(bitset.Set, bitset.Words(p.Rows))
	for word := range matches {
		matches[word] = p.admitted(word)
	}
	for _, terms := range needs {
		clear(either)
		for _, i := range terms {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			c := &s.storage[0].cursor
			c.open(p.Indexes[s.terms[i].field], s.lists[part*len(s.terms)+i])
			if err := c.mark(either); err != nil {
				return nil, err
			}
		}
		for word := range matches {
			matches[word] &= either[word]
		}
	}
	return matches, nil
}

// mark adds the cursor's rows to a set.
func (c *cursor) mark(set bitset.Set) error {
	for ; c.decode(); c.step(c.block + 1) {
		for _, row := range c.rows[:c.n] {
			set[row/64] |= 1 << (row % 64)
		}
	}
	return c.err()
}

func (s *Searcher) phraseMatches(ctx context.Context, part int) (bitset.Set, error) {
	matches := make(bitset.Set, bitset.Words(s.parts[part].Rows))
	defer func(bar float32) { s.best.bar = bar }(s.best.bar)
	s.best.bar = lowest
	for _, p := range s.openPhrases(part) {
		if err := s.eachPhrase(ctx, p, func(row uint32, _ float32) { matches.Add(int(row)) }); err != nil {
			return nil, err
		}
	}
	return matches, s.err()
}

// openNeeded is open, but where the query needs a word from any of several fields it allows only the matches.
func (s *Searcher) openNeeded(ctx context.Context, number int) (ok bool, err error) {
	if len(s.query.needs) == 0 {
		return s.open(number), nil
	}
	if s.needed == nil {
		s.needed = make([]bitset.Set, len(s.parts))
	}
	if s.needed[number] == nil {
		s.needed[number], err = s.Matches(ctx, number)
		if err != nil {
			return false, err
		}
	}
	ok = s.open(number)
	s.part.Allowed = s.needed[number]
	return ok, nil
}

// offerMatches scores every match in a part.
func (s *Searcher) offerMatches(ctx context.Context, part int) error {
	matches, err := s.Matches(ctx, part)
	if err != nil {
		return err
	}
	phrases := s.openPhrases(part)
	for row := range matches.All() {
		s.best.offer(Hit{part, row, s.phrasesScore(phrases, uint32(row))})
	}
	return s.err()
}

func (s *Searcher) phrasesScore(phrases []phrase, row uint32) (sum float32) {
	for _, p := range phrases {
		sum += s.phraseScore(p, row, lowest)
	}
	return sum
}

// Score returns those of a part's rows, which ascend, that match and can be hits. Their scores are those of Top.
func (s *Searcher) Score(part int, rows []uint32) (hits []Hit, err error) {
	if !slices.IsSorted(rows) || len(rows) > 0 && int(rows[len(rows)-1]) >= s.parts[part].Rows {
		return nil, errs.Invalid("the rows to score are out of order or out of range")
	}
	if s.query.mode == Phrase {
		phrases := s.openPhrases(part)
		for _, row := range rows {
			if score := s.phrasesScore(phrases, row); score > 0 && s.part.admits(row) {
				hits = append(hits, Hit{part, int(row), score})
			}
		}
		return hits, s.err()
	}
	if ok, err := s.openNeeded(context.Background(), part); !ok {
		return nil, err
	}
	for batch := range slices.Chunk(rows, simd.WindowRows) {
		for i, row := range batch {
			s.rows[i], s.scores[i] = row, untouched
		}
		n := s.admit(len(batch))
		for _, c := range s.scorers {
			n = c.addTo(s.rows[:n], s.scores[:n], lowest)
		}
		for i, score := range s.scores[:n] {
			if math.Float32bits(score) != simd.Untouched {
				hits = append(hits, Hit{part, int(s.rows[i]), score})
			}
		}
	}
	return hits, s.err()
}

// Share is what one term, or one field's phrase, adds to a row's score.
type Share struct {
	Field int
	Term  string // as analysed; a sparse vector's index is in decimal
	Score float32
}

// Explain returns the shares that, added in order, make a row's score. A row that is no match has none.
func (s *Searcher) Explain(part, row int) (shares []Share, err error) {
	at := uint32(row)
	if hits, err := s.Score(part, []uint32{at}); len(hits) == 0 || err != nil {
		return nil, err
	}
	if s.query.mode == Phrase {
		for _, p := range s.openPhrases(part) {
			if score := s.phraseScore(p, at, lowest); score > 0 {
				shares = append(shares, Share{p[0].term.field, s.query.phraseName(p[0].term.field), score})
			}
		}
		return shares, s.err()
	}
	for _, c := range s.scorers {
		if place := c.find(at); place >= 0 {
			shares = append(shares, Share{c.term.field, s.query.name(c.term.queryTerm), c.score(place, at)})
		}
	}
	return shares, s.err()
}
