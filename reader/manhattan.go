package reader

// Cells and codes tell only of straight distances. So a search under L1 learns, from its own best rows, how long the
// straight way is for each unit of the Manhattan one, and looks at all that lies within the bar on that scale. The
// ratio is 1 for rows that differ in one coordinate, and 1/√d for those that differ alike in all.

import (
	"math"

	"github.com/segivf/segivf/codec"
)

// straightness is the ratio of the L2 distance to the column's own. It is 1 unless the metric is L1.
type straightness struct {
	typical float32 // by which cells are rated
	most    float32 // by which slots and rows are ruled out
}

// straightErrors is added to the standard errors that a search allows its codes, to give those that it allows the
// ratio. The best rows so far were found by their straight distances, and so understate it.
const straightErrors = 1.5

// learnStraightness measures the best rows, if they are enough to go by.
func (s *search) learnStraightness() error {
	if s.codec.Metric != codec.L1 || s.query.Recall >= exhaustiveFrom {
		return nil
	}
	s.tighten()
	var ratios moments
	var most float32
	s.scores = resize(s.scores, len(s.owners))
	f := s.frames[0] // float records are the same about any centre
	err := s.readRecords(f.codec, s.owners, UnpackedRun(f.codec), func(from int, records []*byte) {
		f.Squares(s.scores[from:], records)
	})
	for i, similarity := range s.similarities {
		if similarity < 0 {
			ratio := float32(math.Sqrt(float64(s.scores[i]))) / -similarity
			ratios.add(ratio)
			most = max(most, ratio)
		}
	}
	if err != nil || ratios.count < crowdRows/2 {
		return err
	}
	mean := ratios.sum / ratios.count
	wide := mean + float64(float64(s.effort.first+straightErrors)*ratios.deviation())
	s.straight = straightness{float32(mean), min(max(most, float32(wide)), 1)}
	return nil
}

// estimate returns the typical one for a similarity.
func (s *search) estimate(similarity float32) float32 {
	return s.frames[0].Estimate(similarity * s.straight.typical)
}
