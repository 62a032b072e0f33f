package graph

import (
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/vamana"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

const (
	// A walk judges its recall by so many of its best rows that judgedMisses of them would be missing at the target.
	// More would judge more surely, and slow the searches for few hits.
	judgedMisses = 1.5
	// A step scores one row for every stepShare places of the beam, and at least leastStep. Larger steps score rows in
	// vain, and smaller ones wait more often for the store.
	stepShare = 8
	leastStep = 8
	// For each row that it scores, a walk takes as long as to estimate so many rows in turn.
	rowCost = 32
	// A pass over all live rows estimates and scores so many at a time.
	passRows = 128
)

// Request is one search of one shard.
type Request struct {
	// Query was prepared for the shard's codec.
	Query  *codec.Query
	K      int
	Recall float64
	// Floor is a similarity that K rows of other shards reach, or minus infinity.
	Floor float32
	// Dead has the rows that can't be hits, and Live counts the others.
	Dead bitset.Set
	Live int
}

// Hit is a row, and the similarity of its record.
type Hit struct {
	Row        uint32
	Similarity float32
}

// Searcher is the scratch of one search at a time, and the guide of its walk.
type Searcher struct {
	codec     *codec.Codec
	walk      walk
	estimator codec.Estimator
	wants     iopath.Wants
	addresses []*byte
	live      []uint32
	estimates []float32

	// These belong to the search in progress.
	ctx   context.Context
	shard *Shard
	Request
	following bool
}

// NewSearcher returns a searcher of the shards that have a codec.
func NewSearcher(c *codec.Codec) *Searcher { return &Searcher{codec: c} }

// Search appends to dst about the K best live rows that reach the floor, best first. With a recall of 1 they are
// the best. The hits don't depend on what the cache holds.
func (s *Searcher) Search(ctx context.Context, dst []Hit, shard *Shard, r Request) ([]Hit, error) {
	if r.K = min(r.K, r.Live); r.K == 0 {
		return dst, nil
	}
	s.ctx, s.shard, s.Request, s.wants = ctx, shard, r, iopath.Wants{}
	// Rows at the bar then pass with the odds of the recall, and better rows with better odds.
	allowance := math.Sqrt2 * math.Erfinv(2*max(r.Recall, 0.5)-1)
	s.estimator.Reset(s.codec, r.Query.Bytes, r.Query.Scale, float32(allowance))
	err := shard.guard(ctx, func() {
		if !s.followLinks() {
			s.passOverAll()
		}
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(s.walk.beam)
	for _, key := range slices.Backward(s.best(r.K)) {
		if similarity := vamana.ScoreOf(key); similarity >= r.Floor {
			dst = append(dst, Hit{vamana.NodeOf(key), similarity})
		}
	}
	return dst, nil
}

// best returns up to n keys of a beam that has been sorted, worst first.
func (s *Searcher) best(n int) []uint64 { return s.walk.beam[max(len(s.walk.beam)-n, 0):] }

// followLinks walks with an ever wider beam until it has the recall. It gives up if a pass over all live rows is
// cheaper, as it is where they are few or far from the query.
func (s *Searcher) followLinks() (found bool) {
	w, rows, limit := &s.walk, s.shard.rows, s.Live/rowCost
	judged := int(min(math.Ceil(judgedMisses/(1-s.Recall)), float64(rows)))
	width := max(judged, leastStep)
	// With a floor, the beam widens only if many rows beat that.
	if math.IsInf(float64(s.Floor), -1) {
		width = max(width, s.K)
	}
	s.following = true
	w.start(s, rows, s.Dead, width)
	for row, stride := 0, entryStride(rows); row < rows; row += stride {
		w.meet(uint32(row))
	}
	// A walk scores about two rows for each place of its beam, and as many more as there are dead ones.
	for 2*width*rows/s.Live < limit {
		w.widen(width)
		if !w.run(max(width/stepShare, leastStep), limit) || len(w.beam) < width {
			return false
		}
		slices.Sort(w.beam) // which leaves it a heap
		below, _ := slices.BinarySearch(w.beam, vamana.Key(math.MaxUint32, s.Floor))
		hits := min(width-below, s.K)
		if (hits < width || hits == s.K) && s.missed(max(hits, judged)) <= 1-s.Recall {
			// No link leads to a zero row, whose cosine is 0.
			return s.codec.Metric != codec.Cosine || max(s.Floor, vamana.ScoreOf(s.best(s.K)[0])) > 0
		}
		width += width / 2
	}
	return false
}

// missed estimates which share of the n best rows the walk has not met. A row that it met by a single link might as
// well have been missed, so each of those stands for one that was.
func (s *Searcher) missed(n int) float64 {
	singles := 0
	for _, key := range s.best(n) {
		if s.walk.metOnce(vamana.NodeOf(key)) {
			singles++
		}
	}
	return float64(singles) / float64(n)
}

// passOverAll estimates every live row, and scores those that may be hits.
func (s *Searcher) passOverAll() {
	w, floor := &s.walk, s.Floor
	// The hits of a walk that gave up are a floor as well.
	slices.Sort(w.beam)
	if len(w.beam) >= s.K {
		floor = max(floor, vamana.ScoreOf(s.best(s.K)[0]))
	}
	s.following = false
	w.start(s, s.shard.rows, nil, s.K)
	if !math.IsInf(float64(floor), -1) {
		w.raise(floor)
	}
	s.live = s.live[:0]
	for row := range s.shard.rows {
		if !s.Dead.Has(row) {
			s.live = append(s.live, uint32(row))
		}
	}
	s.estimates = resize(s.estimates, len(s.live))
	for from := 0; from < len(s.live); from += passRows {
		s.estimate(s.estimates[from:], s.live[from:min(from+passRows, len(s.live))])
	}
	// The best estimates go first, since their scores rule out most of the rest without any ordering.
	first := vamana.Heap(nil)
	for i, row := range s.live {
		first.Offer(vamana.Key(row, s.estimates[i]), s.K)
	}
	for _, key := range first {
		w.queue(key)
	}
	w.drain(s.K)
	for i, row := range s.live {
		if key := vamana.Key(row, s.estimates[i]); key > w.least && key < first[0] {
			w.queue(key)
		}
	}
	w.drain(passRows)
}

func (s *Searcher) estimate(dst []float32, rows []uint32) {
	if s.Recall == 1 {
		for i := range rows {
			dst[i] = float32(math.Inf(1))
		}
		return
	}
	s.addresses = resize(s.addresses, len(rows))
	for i, row := range rows {
		code, _ := s.shard.codes.at(row)
		s.addresses[i] = &code[0]
	}
	s.estimator.Estimates(dst, s.addresses)
}

// score fetches the rows' records and their links in one round.
func (s *Searcher) score(dst []float32, rows []uint32) {
	s.addresses = resize(s.addresses, len(rows))
	for i, row := range rows {
		record, extent := s.shard.records.at(row)
		s.addresses[i] = &record[0]
		s.wants.Add(extent, record)
		if s.following {
			links, extent := s.shard.links.at(row)
			s.wants.Add(extent, links)
		}
	}
	s.wants.Await(s.ctx)
	s.Query.Similarities(dst, s.addresses)
}

func (s *Searcher) bar(score float32) float32 { return s.Query.Estimate(score) }

func (s *Searcher) links(row uint32) []uint32 {
	links, _ := s.shard.links.at(row)
	return segment.As[uint32](links)
}
