package reader

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
)

// exactGroup is searches of a batch that scan no cell and have the same rows to score. They do so together, as a
// matrix product.
type exactGroup struct {
	searches []*search
	queries  []int // their positions in the batch
}

// join adds a search that has just started. If it can't go with the others, they are finished first.
// After an error the search is still the caller's.
func (g *exactGroup) join(w waiter, emit Emit) error {
	if n := len(g.searches); n > 0 && (n >= w.codec.ScorerQueries() || !w.hasRowsOf(g.searches[0])) {
		if err := g.finish(emit); err != nil {
			return err
		}
	}
	g.searches, g.queries = append(g.searches, w.search), append(g.queries, w.query)
	return nil
}

func (s *search) hasRowsOf(other *search) bool {
	if len(s.parts) != len(other.parts) {
		return false
	}
	for i := range s.parts {
		if a, b := &s.parts[i], &other.parts[i]; a.Dense != b.Dense || a.match != b.match ||
			!slices.Equal(a.rows, b.rows) {
			return false
		}
	}
	return true
}

// finish scores the rows, hands over the hits, and empties the group.
func (g *exactGroup) finish(emit Emit) error {
	defer g.recycle()
	if err := scoreDirectParts(g.searches...); err != nil {
		return err
	}
	for i, s := range g.searches {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		s.stop = StoppedExact
		s.times.resume()
		if err := s.finish(func(hits []Hit) error { return emit(g.queries[i], hits) }); err != nil {
			return err
		}
	}
	return nil
}

func (g *exactGroup) recycle() {
	for _, s := range g.searches {
		s.recycle()
	}
	g.searches, g.queries = g.searches[:0], g.queries[:0]
}

// scoreDirectParts scores every match of the parts that are not scanned, for searches that have the same ones.
func scoreDirectParts(group ...*search) error {
	if len(group) == 0 {
		return nil
	}
	for _, s := range group {
		s.times.resume()
	}
	for i := range group[0].parts {
		if p := &group[0].parts[i]; p.direct {
			if err := scoreRows(group, i, p.Present); err != nil {
				return err
			}
			for _, s := range group {
				s.scored += p.matches
			}
		}
	}
	for _, s := range group {
		s.raise()
		s.times.endShared(reranking, len(group))
	}
	return nil
}

// rowScorer is the working memory of scoreRows.
type rowScorer struct {
	codec.Scorer
	queries []*codec.Query
	rows    []ref // that wait to be scored
	held    []int // by query, the rows that its search had when its floor was last set
}

var rowScorers = sync.Pool{New: func() any { return new(rowScorer) }}

// firstRows is how many rows are scored before the others, to give each search a floor that rules most of them out.
const firstRows = 48

// scoreRows gives their final scores to the rows of a part that are among the given ones and may be hits.
func scoreRows(group []*search, at int, among bitset.Set) error {
	r := rowScorers.Get().(*rowScorer)
	defer r.recycle()
	for _, s := range group {
		r.queries = append(r.queries, &s.parts[at].frame.Query)
	}
	r.Reset(r.queries)
	r.held = resize(r.held, len(group))
	for i, s := range group {
		r.Floors[i], r.held[i] = s.floor, len(s.similarities)
	}
	end := len(among)
	if own := group[0].parts[at].rows; own != nil {
		end = len(own)
	}
	for word, n := 0, firstRows; word < end || len(r.rows) > 0; n = min(2*n, codec.ScorerRecords) {
		r.rows, word = group[0].list(r.rows, at, among, word, n)
		rows := r.rows[:min(n, len(r.rows))]
		if group[0].remote() {
			for _, s := range group {
				s.letGo()
			}
			group[0].fetchScored(rows, at, among, word)
		}
		if err := r.score(group, group[0].parts[at].Codec, rows); err != nil {
			return err
		}
		r.rows = slices.Delete(r.rows, 0, len(rows))
	}
	return nil
}

func (r *rowScorer) recycle() {
	r.Reset(nil)
	clear(r.queries)
	r.queries, r.rows = r.queries[:0], r.rows[:0]
	rowScorers.Put(r)
}

// list appends the rows of a part that are in a set and may be hits, from one of its words on, until there are at
// least n. It returns the next word too.
func (s *search) list(rows []ref, part int, among bitset.Set, at, n int) ([]ref, int) {
	p := &s.parts[part]
	if p.rows != nil {
		return p.listOwn(rows, part, among, at, n)
	}
	limit, deletes := p.member.Rows(), p.member.Deletes.Count() > 0
	for ; at < len(among) && len(rows) < n; at++ {
		word := among[at]
		if p.match != nil {
			word &= p.match.Rows[at]
		}
		for ; word != 0; word &= word - 1 {
			row := 64*at + bits.TrailingZeros64(word)
			if row < limit && (!deletes || !p.member.Deletes.Has(row)) {
				rows = append(rows, refTo(uint32(part), uint32(row)))
			}
		}
	}
	return rows, at
}

// score reads the records of some rows once, for the whole group.
func (r *rowScorer) score(group []*search, c *codec.Codec, rows []ref) error {
	run := len(rows)
	if len(group) == 1 {
		run = UnpackedRun(c)
	}
	err := group[0].readRecords(c, rows, run, func(from int, records []*byte) {
		r.Score(records, func(query, i int, similarity float32) {
			s := group[query]
			s.similarities, s.owners = append(s.similarities, similarity), append(s.owners, rows[from+i])
		})
	})
	if err != nil {
		return err
	}
	for i, s := range group {
		s.work.records += len(rows)
		// Rows come in the order of their ids, as ties do. So once enough have reached a floor, the rest must beat it.
		if len(s.similarities)-r.held[i] >= s.depth() {
			r.Floors[i], r.held[i] = math.Nextafter32(r.Floors[i], highest), len(s.similarities)
		}
		if 2*len(s.similarities) > 3*max(s.depth(), s.kept, crowdRows) {
			s.tighten()
			r.Floors[i], r.held[i] = max(r.Floors[i], s.floor), len(s.similarities)
		}
	}
	return group[0].ctx.Err()
}
