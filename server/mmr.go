package server

import (
	"math"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/qdrant"
)

// diversify reorders the hits by maximal marginal relevance: after the best one, each next
// hit is near the query and far from those already taken.
func (s *search) diversify() error {
	type candidate struct {
		hit                segivf.Hit
		vector             []float32
		relevance, closest float64 // similarity to the query, and the highest to a hit taken
	}
	r := s.reading
	similarity := dot // stored cosine vectors have unit length
	if r.columns[s.Using].Metric == segivf.L2 {
		similarity = negatedSquareDistance
	}
	rest := make([]candidate, len(s.hits))
	for i, hit := range s.hits {
		doc, err := r.get(qdrant.ID(hit.ID))
		if err != nil {
			return err
		}
		vector := vectorsOf(doc)[s.Using]
		rest[i] = candidate{hit, vector, similarity(s.query.Vector, vector), math.Inf(-1)}
	}
	diversity := float64(s.Diversity)
	s.hits = s.hits[:0]
	for next := 0; len(rest) > 0 && len(s.hits) < s.Offset+s.Limit; {
		if err := r.ctx.Err(); err != nil {
			return err
		}
		taken := rest[next]
		s.hits = append(s.hits, taken.hit)
		rest = append(rest[:next], rest[next+1:]...)
		best := math.Inf(-1)
		for i := range rest {
			c := &rest[i]
			c.closest = max(c.closest, similarity(taken.vector, c.vector))
			if gain := (1-diversity)*c.relevance - diversity*c.closest; i == 0 || gain > best {
				next, best = i, gain
			}
		}
	}
	return nil
}

// negatedSquareDistance is Qdrant's similarity under Euclid.
func negatedSquareDistance(a, b []float32) (sum float64) {
	for i, x := range a {
		d := float64(x) - float64(b[i])
		sum -= d * d
	}
	return sum
}
