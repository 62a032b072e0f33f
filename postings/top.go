package postings

import (
	"context"
	"math"
	"math/bits"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/simd"
)

const (
	// usualHits is the most hits for which room is made beforehand.
	usualHits = 128
	// windowsPerCheck is how many windows or blocks pass between two looks at the context.
	windowsPerCheck = 64
	// fewPostings is how many postings a window can have for it to be quicker to note each than to scan every sum.
	fewPostings = 96
	// probeCost is how many postings can be added to a window in the time that it takes to look one row up.
	probeCost = 8
	// coldProbeCost is the same for rows so far apart that each is in another block.
	coldProbeCost = 32
	// countBelow spares counting a window's candidates while the terms to come can add this share of the bar.
	countBelow = 0.7
)

// Top returns the k best rows, best first. Of equal scores, the lower id comes first. The hits are those that
// scoring every row would give.
func (s *Searcher) Top(ctx context.Context, k int) ([]Hit, error) {
	if k <= 0 {
		return nil, nil
	}
	s.best = best{k: k, parts: s.parts, hits: make([]Hit, 0, min(k, usualHits)), bar: lowest}
	for number := range s.parts {
		if err := s.topOf(ctx, number); err != nil {
			return nil, err
		}
	}
	return s.best.sorted(), nil
}

func (s *Searcher) topOf(ctx context.Context, number int) error {
	switch {
	case s.query.mode == Phrase && len(s.query.fields) > 1:
		return s.offerMatches(ctx, number)
	case s.query.mode == Phrase:
		return s.offerPhrases(ctx, number)
	}
	if ok, err := s.openNeeded(ctx, number); !ok {
		return err
	}
	if s.query.kind == Text && s.query.mode == Any {
		s.raiseBar()
	}
	for from, windows := uint32(0), 0; ; from, windows = from+simd.WindowRows, windows+1 {
		if windows%windowsPerCheck == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		from = s.nextWindow(from)
		if from >= uint32(s.part.Rows) {
			return s.err()
		}
		s.searchWindow(from, from+simd.WindowRows)
	}
}

// raiseBar gives the bar a start. No text scores less than one of its terms does, so if k rows in a term's strongest
// block reach some score by that term alone, the k-th hit does too.
func (s *Searcher) raiseBar() {
	k := s.best.k
	for _, c := range s.scorers {
		if c.most <= s.best.bar || min(c.list.count, blockSize) < k || c.ended() {
			continue
		}
		strongest := 0
		for block, skip := range c.skips[:c.list.count/blockSize] {
			if skip.peak > c.skips[strongest].peak {
				strongest = block
			}
		}
		if strongest > 0 {
			c.step(strongest)
		}
		rows, scores := c.within(0, noRow)
		if n := s.admit(simd.KeepAtLeast(s.rows[:], s.scores[:], rows, scores, s.best.bar)); n >= k {
			simd.Ranks(s.rows[:], s.scores[:n])
			kth := float32(math.MaxFloat32)
			for i, above := range s.rows[:n] {
				if int(above) < k {
					kth = min(kth, s.scores[i])
				}
			}
			s.best.bar = kth
		}
		if strongest > 0 {
			c.step(0)
		}
	}
}

// least is the score below which a row is surely no hit, even if it or its bound was rounded.
func (s *Searcher) least() float32 { return s.best.bar - s.slack }

// leaders returns how many of the first scorers a hit must have one of, as the rest cannot reach the bar alone.
func (s *Searcher) leaders() int {
	n, least := 0, s.least()
	for n < len(s.scorers) && s.rest[n] >= least {
		n++
	}
	if s.scorers[0].term.required {
		return min(n, 1)
	}
	return n
}

// nextWindow returns a row, from from on, before which there is no hit.
func (s *Searcher) nextWindow(from uint32) uint32 {
	if s.part.Allowed != nil {
		from = uint32(s.part.Allowed.Next(int(from)))
	}
	for i := len(s.scorers) - 1; i >= 0; i-- {
		s.rest[i] = s.rest[i+1] + s.scorers[i].most
	}
	next := uint32(noRow)
	for _, c := range s.scorers[:s.leaders()] {
		next = min(next, c.nextFrom(from))
		if next/64 == from/64 {
			break
		}
	}
	return max(from, next) &^ 63 // so that a window has whole words of a bit set
}

// searchWindow is block-max MaxScore: the leaders propose rows, and the other terms are only looked up for those
// that can still reach the bar.
func (s *Searcher) searchWindow(from, to uint32) {
	for i := len(s.scorers) - 1; i >= 0; i-- {
		s.rest[i] = s.rest[i+1] + s.scorers[i].boundWithin(from, to)
	}
	leaders, postings := s.leaders(), 0
	for _, c := range s.scorers[:leaders] {
		postings += c.perWindow
	}
	switch {
	case leaders == 0:
	case s.admitsFew(from, to, postings/probeCost/leaders):
		s.finish(s.proposeAdmitted(from, to), 0)
	case leaders == 1:
		s.followLeader(from, to)
	case postings > fewPostings:
		n, summed := s.sumMany(from, leaders)
		s.finish(s.admit(n), summed)
	default:
		s.finish(s.admit(s.sumFew(from, to, leaders)), leaders)
	}
}

// admitsFew reports whether a filter leaves at most limit of a window's rows.
func (s *Searcher) admitsFew(from, to uint32, limit int) bool {
	if s.part.Allowed == nil && (s.part.Live == nil || s.part.Live.except) {
		return false
	}
	for word := from / 64; word*64 < to && limit >= 0; word++ {
		limit -= bits.OnesCount64(s.part.admitted(int(word)))
	}
	return limit >= 0
}

// proposeAdmitted makes a candidate, with no score yet, of each row in a window that can be a hit.
func (s *Searcher) proposeAdmitted(from, to uint32) (n int) {
	to = min(to, uint32(s.part.Rows))
	for word := from / 64; word*64 < to; word++ {
		for set := s.part.admitted(int(word)); set != 0; set &= set - 1 {
			if row := word*64 + uint32(bits.TrailingZeros64(set)); row < to {
				s.rows[n], s.scores[n] = row, untouched
				n++
			}
		}
	}
	return n
}

// followLeader takes the candidates straight from the first scorer's blocks.
func (s *Searcher) followLeader(from, to uint32) {
	c := s.scorers[0]
	for more := true; more; more = c.more(to) {
		if least := s.least() - s.rest[1]; c.blockBound() >= least {
			rows, scores := c.within(from, to)
			s.finish(s.admit(simd.KeepAtLeast(s.rows[:], s.scores[:], rows, scores, least)), 1)
		}
	}
}

// sumMany adds up the scores of the leaders in a window, and of the next terms for as long as that is quicker than
// looking the candidates up. It returns how many candidates are left, and how many terms they have had.
func (s *Searcher) sumMany(from uint32, leaders int) (n, summed int) {
	s.summing = true
	for ; summed < len(s.scorers); summed++ {
		c := s.scorers[summed]
		if summed >= leaders && s.hasFewCandidates(summed) {
			break
		}
		c.sumInto(&s.window, from)
	}
	s.summing = false
	return s.window.Drain(s.rows[:], s.scores[:], from, s.least()-s.rest[summed]), summed
}

// hasFewCandidates reports whether it is quicker to look the window's candidates up in a scorer than to add it all.
func (s *Searcher) hasFewCandidates(next int) bool {
	least := s.least()
	return s.rest[next] < countBelow*least &&
		simd.CountAbove(s.window[:], least-s.rest[next])*coldProbeCost <= s.scorers[next].perWindow
}

// sumFew adds up the leaders' scores in a window, and makes candidates of the rows that can still reach the bar.
func (s *Searcher) sumFew(from, to uint32, leaders int) (n int) {
	s.summing = true
	var words [simd.WindowRows / 64 / 64]uint64 // of touched, which have a bit
	for _, c := range s.scorers[:leaders] {
		for more := true; more; more = c.more(to) {
			rows, scores := c.within(from, to)
			s.window.Add(rows, scores, from)
			for _, row := range rows {
				word := (row - from) % simd.WindowRows / 64
				s.touched[word] |= 1 << ((row - from) % 64)
				words[word/64] |= 1 << (word % 64)
			}
		}
	}
	s.summing = false
	least := s.least() - s.rest[leaders]
	for word := range bitset.Set(words[:]).All() {
		for set := s.touched[word]; set != 0; set &= set - 1 {
			at := 64*word + bits.TrailingZeros64(set)
			s.rows[n], s.scores[n] = from+uint32(at), s.window[at]
			if s.window[at] >= least {
				n++
			}
			s.window[at] = untouched
		}
		s.touched[word] = 0
	}
	return n
}

// admit drops those of n candidates that are deleted or filtered out.
func (s *Searcher) admit(n int) (kept int) {
	if s.part.Live == nil && s.part.Allowed == nil {
		return n
	}
	for i, row := range s.rows[:n] {
		s.rows[kept], s.scores[kept] = row, s.scores[i]
		if s.part.admits(row) {
			kept++
		}
	}
	return kept
}

// finish adds the scorers from one on to n candidates, and offers those that are left.
func (s *Searcher) finish(n, next int) {
	for ; next < len(s.scorers) && n > 0; next++ {
		n = s.scorers[next].addTo(s.rows[:n], s.scores[:n], s.least()-s.rest[next+1])
	}
	for i, score := range s.scores[:n] {
		if score >= s.best.bar && math.Float32bits(score) != simd.Untouched {
			s.best.offer(Hit{s.number, int(s.rows[i]), score})
		}
	}
}
