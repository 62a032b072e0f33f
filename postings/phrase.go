package postings

import (
	"context"
	"strings"

	"github.com/segivf/segivf/internal/simd"
)

// phrase is the scorers of one field's words, rarest first. It scores as one term would that had the sum of their
// weights, and occurred wherever they do in order.
type phrase []*scorer

// openPhrases opens a part, and returns the phrases of the fields that have all of their words there.
func (s *Searcher) openPhrases(number int) (phrases []phrase) {
	s.open(number)
	for rest := s.scorers; len(rest) > 0; {
		field, weight, words := rest[0].term.field, float32(0), 0
		for _, i := range s.order {
			if s.terms[i].field == field {
				weight += s.terms[i].Weight
				words++
			}
		}
		n := 0
		for ; n < len(rest) && rest[n].term.field == field; n++ {
			rest[n].factors.Weight = weight
		}
		if n == words {
			phrases = append(phrases, rest[:n])
		}
		rest = rest[n:]
	}
	return phrases
}

func (s *Searcher) offerPhrases(ctx context.Context, number int) error {
	for _, p := range s.openPhrases(number) {
		err := s.eachPhrase(ctx, p, func(row uint32, score float32) { s.best.offer(Hit{number, int(row), score}) })
		if err != nil {
			return err
		}
	}
	return s.err()
}

// eachPhrase visits the admitted rows that have a phrase, but may pass over those below the bar. No word occurs less
// often than the phrase, so each word's own score bounds the phrase's.
func (s *Searcher) eachPhrase(ctx context.Context, p phrase, visit func(row uint32, score float32)) error {
	lead := p[0]
	for ; !lead.ended(); lead.step(lead.block + 1) {
		if lead.block%windowsPerCheck == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if lead.blockBound() < s.least() {
			continue
		}
		rows, scores := lead.within(0, noRow)
		n := s.admit(simd.KeepAtLeast(s.rows[:], s.scores[:], rows, scores, s.least()))
		for _, row := range s.rows[:n] {
			if score := s.phraseScore(p, row, s.least()); score > 0 {
				visit(row, score)
			}
		}
	}
	return nil
}

// phraseScore returns a row's score, or 0 if it lacks the phrase. It may also return 0 for a score below least.
func (s *Searcher) phraseScore(p phrase, row uint32, least float32) float32 {
	for i := range p {
		c := p[(i+1)%len(p)] // the first comes last, since it has often proposed the row
		c.seek(row)
		c.place = c.find(row)
		if c.place < 0 || c.score(c.place, row) < least {
			return 0
		}
	}
	starts := s.positions[:0]
	position := -uint32(p[0].term.position)
	for i, end := p[0].steps(p[0].place); i < end; i++ {
		position += p[0].positionStep(i)
		starts = append(starts, position)
	}
	s.positions = starts
	for _, c := range p[1:] {
		starts = c.keepStarts(starts)
		if len(starts) == 0 {
			return 0
		}
	}
	return p[0].factors.Score(uint32(len(starts)), p[0].x.lengths[row])
}

// keepStarts keeps those of a phrase's possible starts that this word agrees with.
func (c *scorer) keepStarts(starts []uint32) []uint32 {
	kept, next := 0, 0
	position := -uint32(c.term.position)
	for i, end := c.steps(c.place); i < end && next < len(starts); i++ {
		position += c.positionStep(i)
		for next < len(starts) && int32(starts[next]) < int32(position) {
			next++
		}
		if next < len(starts) && starts[next] == position {
			starts[kept] = position
			kept, next = kept+1, next+1
		}
	}
	return starts[:kept]
}

// phraseName is a field's terms, in the query's order.
func (q *Query) phraseName(field int) string {
	var words []string
	for i := range q.terms {
		if q.terms[i].field == field {
			words = append(words, q.name(&q.terms[i]))
		}
	}
	return strings.Join(words, " ")
}
