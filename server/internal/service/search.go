package service

import (
	"cmp"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

const (
	// These are about the memory of one stage, and of one hit with its share of the engine's shortlist.
	searchCost, hitCost = 4 << 10, 512
	// carriedBytes is how much of a collection, by the mean size of its points, a call's hits may carry out of the
	// engine. Larger answers are read point by point as they are sent, which takes a look-up each and little memory.
	carriedBytes = 4 << 20
)

// search is a Search on its way to its Result.
type search struct {
	Search
	query       segivf.Query
	skipped     int  // hits before the page, if the engine is not given the offset
	depth       int  // the most hits that the engine can give
	carried     bool // the hits have all that the view shows
	hits        []segivf.Hit
	groups      []segivf.Group
	explanation segivf.Explanation
}

// Search answers searches from one state of the collection.
func (c *Call) Search(requests ...Search) ([]Result, error) {
	start := time.Now()
	if err := Searches.Each(len(requests), func(i int) error { return requests[i].check() }); err != nil {
		return nil, err
	}
	if err := c.openLookups(requests); err != nil {
		return nil, err
	}
	if err := c.read(); err != nil {
		return nil, err
	}
	if err := c.admitSearches(requests); err != nil {
		return nil, err
	}
	searches, depth := make([]search, len(requests)), 0
	err := Searches.Each(len(searches), func(i int) error {
		searches[i].Search = requests[i]
		err := c.plan(&searches[i])
		depth += searches[i].depth
		return err
	})
	if err != nil {
		return nil, err
	}
	carried := int64(depth)*c.pointBytes.Load() <= carriedBytes
	for i := range searches {
		s := &searches[i]
		s.carried = carried || !s.View.Payload.On && !s.View.Vectors.On
		s.query.WithFields, s.query.WithVectors = carried && s.View.Payload.On, carried && s.View.Vectors.On
		if s.query.WithVectors {
			s.query.OnlyVectors = s.View.Vectors.Names
		}
	}
	err = c.inTurn(func() error { return c.run(searches) })
	c.logIfSlow(searches, start, err)
	if err != nil {
		return nil, err
	}
	return c.results(searches, carried)
}

// plan checks the search against the collection, and makes the engine's query.
func (c *Call) plan(s *search) (err error) {
	if err := c.hasColumns(s.View.Vectors.Names...); err != nil {
		return err
	}
	p := planner{Call: c, perGroup: 1}
	if s.GroupBy != nil {
		p.perGroup, err = c.reachable(s.GroupSize, segivf.Filter{})
		if err != nil {
			return err
		}
	}
	s.query, err = p.stage(&s.Stage, segivf.Filter{})
	if err != nil {
		return err
	}
	q := &s.query
	if p.named != nil {
		q.Filter = both(q.Filter, segivf.Not(segivf.IDs(p.named...)))
	}
	// The shares of a score, which come with an explanation, cost a plain search nothing and any other much.
	if s.scores() && (s.Explain || q.Vector != nil && len(q.From) == 0) {
		q.Explain = &s.explanation
	}
	if s.GroupBy != nil {
		s.GroupSize, q.K = p.perGroup, min(s.Limit, max(MaxPoints/p.perGroup, 1))
		s.depth = q.K * s.GroupSize
		if s.WithLookup != nil {
			return c.lookup(s.WithLookup.Collection).hasColumns(s.WithLookup.View.Vectors.Names...)
		}
		return nil
	}
	offset, err := c.reachable(s.Offset, segivf.Filter{})
	switch {
	case q.Random && len(q.From) == 0: // one page is as good as another
	case len(q.From) > 0: // the prefetches bring the same points for every page, so one search is enough
		s.skipped, q.K = offset, q.K+offset
	default:
		q.Offset = offset
	}
	s.depth = q.K
	return cmp.Or(err, c.spend(offset*hitCost))
}

// run finds the hits and groups, those of the plain searches as one batch.
func (c *Call) run(searches []search) (err error) {
	var plain []*search
	var queries []segivf.Query
	for i := range searches {
		s := &searches[i]
		if s.GroupBy == nil {
			plain, queries = append(plain, s), append(queries, s.query)
			continue
		}
		s.groups, err = hidden.Of(c.snapshot).SearchKeywordGroups(c.ctx, s.query, s.GroupBy.Engine(), s.GroupSize)
		if err != nil {
			return err
		}
		if len(s.groups) == s.query.K && s.query.K < s.Limit {
			const format = "limit × group_size is over %d, and there are too many groups for that"
			return OutOfBounds.Errorf(format, MaxPoints)
		}
	}
	if len(plain) == 1 { // whose errors need no position
		plain[0].hits, err = c.snapshot.Search(c.ctx, queries[0])
		return err
	}
	hits, err := c.snapshot.SearchBatch(c.ctx, queries)
	for i := range hits {
		plain[i].hits = hits[i]
	}
	return err
}

// results returns the answers, and spends for what their hits hold.
func (c *Call) results(searches []search, carried bool) ([]Result, error) {
	results, held := make([]Result, len(searches)), 0
	points := func(s *search, hits []segivf.Hit) Points {
		for i := 0; carried && i < len(hits); i++ {
			held += c.weigh(docOf(hits[i]))
		}
		return c.points(s, hits)
	}
	for i := range searches {
		s, result := &searches[i], &results[i]
		result.Hits, result.Explanation = points(s, s.hits[min(s.skipped, len(s.hits)):]), s.query.Explain
		for _, g := range s.groups {
			group := Group{Key: g.Key, Hits: points(s, g.Hits)}
			if s.WithLookup != nil {
				group.Lookup = c.point(s.WithLookup, g.Key)
			}
			result.Groups = append(result.Groups, group)
			held += len(g.Hits) * hitCost // a point can be in many groups
		}
	}
	return results, c.spend(held)
}

func (c *Call) points(s *search, hits []segivf.Hit) Points {
	return func(emit func(Point) error) (err error) {
		for i := 0; i < len(hits) && err == nil; i++ {
			scored := func(p Point) error {
				p.Score = hits[i].Score
				if order, ok := s.Query.(Order); ok {
					p.OrderValue = c.orderValue(order, hits[i].OrderValue)
				}
				if !s.scores() {
					p.Score = unscored
				}
				return emit(p)
			}
			if s.carried {
				err = scored(s.View.of(docOf(hits[i])))
			} else {
				err = c.fetch(ID(hits[i].ID), s.View, scored)
			}
		}
		return err
	}
}

func docOf(h segivf.Hit) segivf.Doc {
	return segivf.Doc{
		ID: h.ID, Fields: h.Fields,
		Vector: h.Vector, Vectors: h.Vectors, Sparse: h.Sparse, Multivectors: h.Multivectors,
	}
}
