package postings

import (
	"encoding/binary"
	"math/bits"

	"github.com/segivf/segivf/internal/simd"
)

// scorer is a cursor that knows its term's weight.
type scorer struct {
	cursor
	term      *weighted
	factors   simd.BM25
	sparse    bool
	damping   float32 // a text's posting scores at most Weight * strength / (strength + damping)
	most      float32 // that any posting adds
	perWindow int     // postings, on average
	next      uint32  // what nextFrom last returned
	place     int     // in the block, of the row that a phrase is looked for in
	scores    simd.Scores
}

func (c *scorer) start(x *Index, l list, t *weighted, all totals) {
	c.open(x, l)
	c.next = 0
	c.term, c.factors, c.sparse = t, t.BM25, x.kind == Sparse
	// The stored strengths assume the segment's mean length. A smaller one over the set raises them.
	c.damping = t.PerWord * min(1, all.lengthOffset()/x.lengthOffset())
	c.most, c.perWindow = c.bound(l.peak), l.count*simd.WindowRows/max(x.rows, simd.WindowRows)
}

// bound is the most that a posting of some strength can add to a score.
func (c *scorer) bound(strength float32) float32 {
	if c.sparse {
		return abs(c.factors.Weight) * strength
	}
	return c.factors.Weight * strength / (strength + c.damping)
}

// blockBound is the most that the current block can add.
func (c *scorer) blockBound() float32 {
	if c.ended() {
		return 0
	}
	return c.bound(c.skips[c.block].peak)
}

// nextFrom seeks, and returns a row from row on before which the term has none, without decoding.
func (c *scorer) nextFrom(row uint32) uint32 {
	if row > c.next {
		c.advance(row)
	}
	return c.next
}

func (c *scorer) advance(row uint32) {
	c.seek(row)
	c.next = max(row, c.first)
	if c.decoded {
		c.next = c.rows[c.rank(row)]
	}
}

// boundWithin seeks, and returns the most that the term can add to the rows from from up to to.
func (c *scorer) boundWithin(from, to uint32) float32 {
	if c.nextFrom(from) >= to {
		return 0
	}
	peak := float32(0)
	for _, s := range c.skips[c.block:] {
		if s.peak > peak {
			peak = s.peak
		}
		if s.last >= to-1 {
			break
		}
	}
	return c.bound(peak)
}

// within scores the block, and returns its postings from from up to to.
func (c *scorer) within(from, to uint32) ([]uint32, []float32) {
	if !c.decode() {
		return nil, nil
	}
	if !c.scored && c.sparse {
		simd.Multiply(&c.scores, c.values, c.n, c.factors.Weight)
	} else if !c.scored {
		c.factors.ScoreBlock(&c.scores, &c.rows, c.values, c.valueWidth, c.n, c.x.lengths)
	}
	c.scored = true
	start, end := 0, c.n
	if c.rows[0] < from {
		start = c.rank(from)
	}
	if c.last >= to {
		end = c.rank(to)
	}
	return c.rows[start:end], c.scores[start:end]
}

// sumInto adds the term's scores to the window that starts at a row, which is a multiple of 64.
func (c *scorer) sumInto(w *simd.Window, from uint32) {
	to := from + simd.WindowRows
	for more := true; more; more = c.more(to) {
		if c.sparse && c.load() && c.bitmap != nil {
			c.sumBitmap(w, from)
		} else {
			rows, scores := c.within(from, to)
			w.Add(rows, scores, from)
		}
	}
}

// sumBitmap adds a sparse vector's block without decoding it.
func (c *scorer) sumBitmap(w *simd.Window, from uint32) {
	at, bitmap, passed := int(c.first&^63)-int(from), c.bitmap, 0
	for ; at < 0 && len(bitmap) > 0; at, bitmap = at+64, bitmap[8:] {
		passed += bits.OnesCount64(binary.LittleEndian.Uint64(bitmap))
	}
	if at >= simd.WindowRows || len(bitmap) == 0 {
		return
	}
	endsWell := binary.LittleEndian.Uint64(bitmap[len(bitmap)-8:])>>(c.last%64) == 1
	bitmap = bitmap[:min(len(bitmap), (simd.WindowRows-at)/8)]
	if !endsWell || passed > c.n || !w.AddBits(at, bitmap, c.values[4*passed:], c.n-passed, c.factors.Weight) {
		c.fail()
	}
}

// more steps to the next block, unless this one reaches to, and reports whether it did.
func (c *scorer) more(to uint32) bool {
	if c.last >= to-1 {
		return false
	}
	c.step(c.block + 1)
	return !c.ended()
}

// score is that of the posting at a place in the loaded block.
func (c *scorer) score(at int, row uint32) float32 {
	if c.sparse {
		return simd.Product(c.factors.Weight, c.value(at))
	}
	return c.factors.Score(c.value(at)+1, c.x.lengths[row])
}

// addTo adds the term's score to candidates, whose rows ascend. It keeps those that then have at least least, and
// the term if that is required, and returns their number.
func (c *scorer) addTo(rows []uint32, scores []float32, least float32) int {
	kept, required := 0, c.term.required
	for i := 0; i < len(rows); {
		c.seek(rows[i])
		hopeless, last := least-c.blockBound(), c.last
		for ; i < len(rows) && rows[i] <= last; i++ {
			row, score := rows[i], scores[i]
			if score < hopeless {
				continue
			}
			if at := c.find(row); at >= 0 {
				score += c.score(at, row)
			} else if required {
				continue
			}
			rows[kept], scores[kept] = row, score
			if score >= least {
				kept++
			}
		}
	}
	return kept
}
