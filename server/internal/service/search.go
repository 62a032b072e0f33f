package service

import (
	"cmp"
	"time"

	"github.com/segivf/segivf"
)

// Search asks for the points nearest to a vector, or to a point. With neither, it lists points in id order.
type Search struct {
	Vector        []float32
	ID            ID // a stored point whose vector is the query, and which is left out of the hits
	Using         string
	Filter        Filter
	Limit, Offset int
	Threshold     *float32
	Exact         bool
	Target        Target
	View          View
	MMR           *MMR

	GroupBy   Path // not nil for groups, of which Limit is the number
	GroupSize int
}

// Result answers a Search, with hits or with groups.
type Result struct {
	Hits   Points
	Groups []Group
	// Explanation is nil if the search had no vector to rank by.
	Explanation *segivf.Explanation
}

// Group is the best hits that share a string or an integer.
type Group struct {
	Key  any
	Hits Points
}

// depth returns how many hits the engine must find.
func (s *Search) depth() int {
	if s.MMR != nil {
		return s.MMR.Candidates
	}
	return (s.Offset + s.Limit) * max(s.GroupSize, 1)
}

func (s *Search) check() error {
	err := cmp.Or(Within("limit", s.Limit, 1, MaxPoints), Within("offset", s.Offset, 0, MaxPoints-s.Limit),
		s.Target.check("hnsw_ef"))
	switch {
	case err != nil:
		return err
	case s.Vector == nil && s.ID == "" && s.Threshold != nil:
		return Invalid.Errorf("score_threshold needs a query")
	case s.MMR != nil && s.GroupBy != nil:
		return Invalid.Errorf("not supported: mmr within groups")
	case s.MMR != nil:
		return cmp.Or(Within("diversity", s.MMR.Diversity, 0, 1),
			Within("candidates_limit", s.MMR.Candidates, 1, MaxCandidates))
	case s.GroupBy != nil:
		return Within("group_size", s.GroupSize, 1, MaxPoints/s.Limit)
	}
	return nil
}

const (
	// These are about the memory of one search, and of one hit with its share of the engine's shortlist.
	searchCost, hitCost = 4 << 10, 512
	// carriedBytes is how much of a collection, by the mean size of its points, a call's hits may carry out of the
	// engine. Larger answers are read point by point as they are sent, which takes a look-up each and little memory.
	carriedBytes = 4 << 20
)

// search is a Search on its way to its Result.
type search struct {
	Search
	query       segivf.Query // without a vector, every point has the same score
	carried     bool         // the hits have all that the view shows
	hits        []segivf.Hit
	groups      []segivf.Group
	explanation segivf.Explanation
}

// Search answers searches from one state of the collection.
func (c *Call) Search(requests ...Search) ([]Result, error) {
	start := time.Now()
	searches, depth := make([]search, len(requests)), 0
	err := Searches.Each(len(requests), func(i int) error {
		searches[i].Search = requests[i]
		depth += requests[i].depth()
		return requests[i].check()
	})
	if err == nil && depth > MaxPoints {
		err = OutOfBounds.Errorf("the searches ask for more than %d hits in all", MaxPoints)
	}
	if err := cmp.Or(err, c.read()); err != nil {
		return nil, err
	}
	carried := int64(depth)*c.pointBytes.Load() <= carriedBytes
	if err := Searches.Each(len(searches), func(i int) error { return c.plan(&searches[i], carried) }); err != nil {
		return nil, err
	}
	err = c.inTurn(func() error { return c.run(searches) })
	c.logIfSlow(searches, start, err)
	if err != nil {
		return nil, err
	}
	results, held := make([]Result, len(searches)), 0
	points := func(s *search, hits []segivf.Hit) Points {
		for i := 0; carried && i < len(hits); i++ {
			held += c.weigh(docOf(hits[i]))
		}
		return c.points(s, hits)
	}
	for i := range searches {
		s := &searches[i]
		results[i].Hits = points(s, s.hits)
		if s.query.Vector != nil {
			results[i].Explanation = &s.explanation
		}
		for _, g := range s.groups {
			results[i].Groups = append(results[i].Groups, Group{g.Key, points(s, g.Hits)})
		}
	}
	return results, c.spend(held)
}

// plan checks the search against the collection, and makes the engine's query.
func (c *Call) plan(s *search, carried bool) error {
	filter, err := c.compile(s.Filter)
	if err := cmp.Or(c.hasColumns(s.View.Vectors.Names...), err); err != nil {
		return err
	}
	if s.ID != "" {
		p, err := c.get(s.ID, View{Vectors: VectorView{On: true}})
		if err := cmp.Or(err, c.hasColumns(s.Using)); err != nil {
			return err
		}
		s.Vector, filter = p.Vectors[s.Using].Dense, segivf.And(filter, segivf.Not(segivf.IDs(string(s.ID))))
		if s.Vector == nil {
			return NotFound.Errorf("Not found: point %s has no vector named %q", s.ID, s.Using)
		}
	}
	s.carried = carried || !s.View.Payload.On && !s.View.Vectors.On
	s.query = segivf.Query{
		Vector: s.Vector, Column: s.Using, K: s.Limit, Offset: s.Offset, Filter: filter,
		Recall: s.Target.over(c.settings.recall()), Exact: s.Exact, Threshold: s.Threshold, Explain: &s.explanation,
		WithFields: carried && s.View.Payload.On, WithVectors: carried && s.View.Vectors.On,
	}
	cost := searchCost + s.depth()*hitCost
	if s.MMR != nil {
		s.query.K, s.query.Offset, s.query.WithVectors = s.MMR.Candidates, 0, true
		cost += s.MMR.Candidates * c.weight(nil)
	}
	if s.Vector != nil {
		if _, err := c.conformQuery(s.Using, Vector{Dense: s.Vector}); err != nil {
			return err
		}
		// The engine refuses a zero query under cosine. Qdrant gives every point a score of 0.
		if c.columns[s.Using].Metric == segivf.Cosine && dot(s.Vector, s.Vector) == 0 {
			s.query.Vector, s.query.Filter = nil, segivf.And(filter, segivf.HasVector(s.Using))
		}
	}
	return c.spend(cost)
}

// run finds the hits and groups, those of the plain searches as one batch.
func (c *Call) run(searches []search) (err error) {
	var plain []*search
	var queries []segivf.Query
	for i := range searches {
		switch s := &searches[i]; {
		case s.query.Vector == nil && s.Threshold != nil && *s.Threshold >= 0: // no score of 0 beats it
		case s.GroupBy != nil:
			s.groups, err = c.snapshot.SearchKeywordGroups(c.ctx, s.query, s.GroupBy.Engine(), s.GroupSize)
		case s.query.Vector == nil:
			s.hits, err = c.list(s.query)
		default:
			plain, queries = append(plain, s), append(queries, s.query)
		}
		if err != nil {
			return err
		}
	}
	hits, err := c.snapshot.SearchBatch(c.ctx, queries)
	for i := range hits {
		plain[i].hits = hits[i]
	}
	for i := 0; i < len(searches) && err == nil; i++ {
		if searches[i].MMR != nil {
			err = c.diversify(&searches[i])
		}
	}
	return err
}

// list answers a query without a vector, in id order.
func (c *Call) list(q segivf.Query) (hits []segivf.Hit, err error) {
	which := segivf.Scroll{Filter: q.Filter, WithFields: q.WithFields, WithVectors: q.WithVectors}
	for doc, err := range c.snapshot.Scroll(c.ctx, which) {
		if err != nil {
			return nil, err
		}
		hits = append(hits, segivf.Hit{ID: doc.ID, Fields: doc.Fields, Vector: doc.Vector, Vectors: doc.Vectors})
		if len(hits) == q.Offset+q.K {
			break
		}
	}
	return hits[min(q.Offset, len(hits)):], nil
}

func (c *Call) points(s *search, hits []segivf.Hit) Points {
	return func(emit func(Point) error) (err error) {
		for i := 0; i < len(hits) && err == nil; i++ {
			scored := func(p Point) error {
				p.Score = hits[i].Score
				if s.Vector == nil {
					p.Score = 1 // as in Qdrant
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
