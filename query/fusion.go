package query

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/reader"
)

// Method is how a Fusion turns a part's score into a share. The root package's Fusion documents each.
type Method uint8

// The methods.
const (
	Balanced Method = iota
	RRF
	DBSF
	Sum
)

// Fusion ranks the candidates of its parts by the sum of their shares.
//
// Pages and groups search a node several times, more deeply or within a filter, and compare the scores. So the
// first search fixes each part's scale, and a Fusion serves only one query.
type Fusion struct {
	Parts        []Part
	Method       Method
	RankConstant int // of RRF
	Limits
	Ledger *Ledger // nil unless hits are to be explained

	scales []scale
}

// scale turns one part's similarities into shares.
type scale struct {
	first      []reader.Hit // the part's first candidates, among which RRF finds a later one's rank
	zero, unit float64      // the similarity whose share is 0, and the rise that adds 1
	flat       float64      // if not 0, the share of every row
}

// ballot is what one part says of the candidates.
type ballot struct {
	ranked []reader.Hit // its own candidates, best first
	others []reader.Hit // its scores for those of the other parts
}

// at returns one of the ballot's hits, among which its own come first.
func (b *ballot) at(position int) reader.Hit {
	if position < len(b.ranked) {
		return b.ranked[position]
	}
	return b.others[position-len(b.ranked)]
}

// Top implements Node.
func (f *Fusion) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	if err := checkK(k); err != nil {
		return nil, err
	}
	within = Both(f.Filter, within)
	if err := f.check(ctx, r, within); err != nil {
		return nil, err
	}
	for _, p := range f.Parts {
		if t, ok := p.Of.(*Terms); ok {
			t.hold()
			defer t.release()
		}
	}
	lists, err := candidates(ctx, r, f.Parts, f.Method.Depth(k), within)
	if err != nil {
		return nil, err
	}
	hits, err := f.Fuse(lists, k, func(part int, rows []reader.Hit) ([]reader.Hit, error) {
		if scorer, scores := f.Parts[part].Of.(Scorer); scores {
			return scorer.Score(ctx, r, rows)
		}
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	return best(ctx, r, hits, k)
}

// A ScoreFunc is the Score of one of a Fusion's parts.
type ScoreFunc func(part int, rows []reader.Hit) ([]reader.Hit, error)

// Fuse is Top for parts that have been searched, as deeply as Depth says. It returns all that qualify, in no order.
// It reads no row, so a hit's Member and Row need only mean the same in every list.
func (f *Fusion) Fuse(lists [][]reader.Hit, k int, score ScoreFunc) ([]reader.Hit, error) {
	ballots, hits, err := f.gather(lists, f.Method.Depth(k), score)
	if err != nil {
		return nil, err
	}
	again := len(f.scales) > 0
	f.scales = slices.Grow(f.scales, len(ballots))
	for i := len(f.scales); i < len(ballots); i++ {
		f.scales = append(f.scales, f.scaleFor(ballots[i], f.Parts[i], len(hits)))
	}

	sums := slices.Grow(make([]float64, 0, 2*balancedDepth), len(hits))[:len(hits)]
	var entries [][]entry
	if f.Ledger != nil {
		entries = make([][]entry, len(hits))
	}
	for i, b := range ballots {
		p, rank := &f.Parts[i], 0
		if f.Method == Balanced {
			b.addMisses(*p, &f.scales[i], hits)
		}
		for position := range len(b.ranked) + len(b.others) {
			own := b.at(position)
			rank++
			if f.Method == RRF && again {
				rank = max(rank, f.scales[i].rankOf(own))
			}
			share := f.share(&f.scales[i], float64(p.Weight), float64(own.Similarity), rank)
			at := placeOf(hits, own)
			sums[at] += share
			if entries != nil {
				e := entry{Share{Name: p.Name, Score: narrowed(share), Own: own.Score}, p.Of, own}
				if position < len(b.ranked) {
					e.Rank = position + 1
				}
				entries[at] = append(entries[at], e)
			}
		}
	}
	for i, sum := range sums {
		hits[i].Score, hits[i].Similarity = narrowed(sum), narrowed(sum)
		if entries != nil {
			f.Ledger.note(f, hits[i], entries[i])
		}
	}
	return slices.DeleteFunc(hits, func(h reader.Hit) bool { return !f.passes(h.Score) }), nil
}

// narrowed rounds to the nearest finite float32.
func narrowed(x float64) float32 { return float32(min(max(x, -math.MaxFloat32), math.MaxFloat32)) }

// balancedDepth is the fewest candidates that a part of a Balanced fusion brings. They are enough to find its scale.
const balancedDepth = 10

// DefaultRankConstant is RRF's usual one.
const DefaultRankConstant = 60

// Depth returns how many candidates a part brings for k hits, unless it has a K of its own.
func (m Method) Depth(k int) int {
	if m == Balanced {
		return max(k, balancedDepth)
	}
	return max(k, partDepth)
}

// gather returns the parts' ballots, and all the candidates in the order of their rows.
func (f *Fusion) gather(
	lists [][]reader.Hit, depth int, score ScoreFunc,
) (ballots []ballot, all []reader.Hit, err error) {
	ballots, all = make([]ballot, len(lists)), union(lists)
	for i, p := range f.Parts {
		ballots[i].ranked = lists[i]
		// A part that has found all that it can has no score for any other row.
		if f.Method != Balanced || len(lists[i]) < depth && p.K == 0 || len(lists[i]) == len(all) {
			continue
		}
		ballots[i].others, err = score(i, without(all, lists[i]))
		if err != nil {
			return nil, nil, err
		}
	}
	return ballots, all, nil
}

// addMisses gives a part of postings a score of 0 for the candidates that it does not match, if that is below the
// worst of its first search. Otherwise a deeper search would rank a weak match, whose share is negative, below none.
func (b *ballot) addMisses(p Part, s *scale, all []reader.Hit) {
	if _, terms := p.Of.(*Terms); terms && s.zero > 0 && len(b.ranked)+len(b.others) < len(all) {
		b.others = append(b.others, without(all, slices.Concat(b.ranked, b.others))...)
	}
}

// without returns the rows, which are in order, but for some of them.
func without(rows, some []reader.Hit) []reader.Hit {
	rest := slices.Clone(rows)
	for _, h := range some {
		rest[placeOf(rows, h)].Score = 1
	}
	return slices.DeleteFunc(rest, func(h reader.Hit) bool { return h.Score == 1 })
}

// rankOf returns the least rank, from 1, that a hit can have beside the part's first candidates.
func (s *scale) rankOf(h reader.Hit) int {
	return 1 + sort.Search(len(s.first), func(i int) bool { return s.first[i].Similarity <= h.Similarity })
}

func (f *Fusion) scaleFor(b ballot, p Part, candidates int) scale {
	s := scale{unit: 1}
	switch {
	case p.Decisive:
		s = f.decisiveScale()
	case f.Method == Balanced:
		s = balancedScale(b, p, candidates)
	case f.Method == DBSF:
		s = distributionScale(b.ranked)
	}
	s.first = b.ranked
	return s
}

// distributionScale puts 0 three standard deviations below the mean, and 1 as far above it. Where all scores tie,
// each has the share 0.5.
func distributionScale(hits []reader.Hit) scale {
	var mean, squares float64
	for _, h := range hits {
		mean += float64(h.Similarity)
	}
	mean /= float64(max(len(hits), 1))
	for _, h := range hits {
		squares += (float64(h.Similarity) - mean) * (float64(h.Similarity) - mean)
	}
	unit := max(1, math.Abs(mean))
	if squares > 0 {
		unit = 6 * math.Sqrt(squares/float64(len(hits)-1))
	}
	return scale{zero: mean - unit/2, unit: unit}
}

// balancedScale puts 0 at the part's worst score among all the candidates, and 1 at the mean of its best. A hit that
// stands out from those thus gets more than one that barely leads them. Where a part of postings has no score for
// some candidate, that counts as a score of 0.
func balancedScale(b ballot, p Part, candidates int) scale {
	if len(b.ranked) == 0 {
		return scale{unit: 1}
	}
	low := float64(b.ranked[len(b.ranked)-1].Similarity)
	for _, h := range b.others {
		low = min(low, float64(h.Similarity))
	}
	if _, terms := p.Of.(*Terms); terms && len(b.ranked)+len(b.others) < candidates {
		low = min(low, 0)
	}
	top := b.ranked
	if len(top) < balancedDepth && len(b.others) > 0 { // the part has a small K of its own
		top = slices.Concat(top, b.others)
		slices.SortFunc(top, func(x, y reader.Hit) int { return cmp.Compare(y.Similarity, x.Similarity) })
	}
	var above float64
	for _, h := range top[:min(len(top), balancedDepth)] {
		above += float64(h.Similarity) - low
	}
	if above == 0 { // all tie, and have the share 1
		unit := max(1, math.Abs(low))
		return scale{zero: low - unit, unit: unit}
	}
	return scale{zero: low, unit: above / float64(min(candidates, balancedDepth))}
}

// decisiveScale gives every row more than the best that the parts so far could give it together.
func (f *Fusion) decisiveScale() scale {
	s := scale{flat: 1}
	for i, other := range f.scales {
		if len(other.first) > 0 {
			s.flat += f.share(&other, float64(f.Parts[i].Weight), float64(other.first[0].Similarity), 1)
		}
	}
	return s
}

func (f *Fusion) share(s *scale, weight, similarity float64, rank int) float64 {
	if s.flat != 0 {
		return s.flat
	}
	if f.Method == RRF {
		return 1 / (float64(rank)/weight + float64(f.RankConstant) - 1)
	}
	return weight * (similarity - s.zero) / s.unit
}
