package service

import (
	"math"

	"github.com/segivf/segivf"
)

// MMR reorders the best candidates by maximal marginal relevance: after the best one, each next
// hit is near the query and far from those already taken.
type MMR struct {
	Diversity  float32
	Candidates int
}

func (c *Call) diversify(s *search) error {
	type candidate struct {
		hit                segivf.Hit
		vector             []float32
		relevance, closest float64 // similarity to the query, and the highest to a hit taken
	}
	similarity := dot // stored cosine vectors have unit length
	if c.columns[s.Using].Metric == segivf.L2 {
		similarity = negatedSquareDistance
	}
	rest := make([]candidate, len(s.hits))
	for i, hit := range s.hits {
		vector := vectorsOf(docOf(hit))[s.Using].Dense
		rest[i] = candidate{hit, vector, similarity(s.Vector, vector), math.Inf(-1)}
	}
	diversity := float64(s.MMR.Diversity)
	s.hits = s.hits[:0]
	for next := 0; len(rest) > 0 && len(s.hits) < s.Offset+s.Limit; {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		taken := rest[next]
		s.hits = append(s.hits, taken.hit)
		rest = append(rest[:next], rest[next+1:]...)
		best := math.Inf(-1)
		for i := range rest {
			other := &rest[i]
			other.closest = max(other.closest, similarity(taken.vector, other.vector))
			if gain := (1-diversity)*other.relevance - diversity*other.closest; i == 0 || gain > best {
				next, best = i, gain
			}
		}
	}
	s.hits = s.hits[min(s.Offset, len(s.hits)):]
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
