package service

import (
	"cmp"
	"fmt"
	"math"
)

// Limits on one search, besides those of any call.
const (
	MaxStages        = 256   // the search and its prefetches, at any depth
	MaxPrefetchDepth = 16    // prefetches within prefetches
	MaxExamples      = 1_024 // of one stage
	MaxLookups       = 16    // collections that one call looks points up in
)

// check refuses the values that are out of bounds in any collection. It names fields as Qdrant does.
func (s *Search) check() error {
	const root = "internal."
	err := Within(root+"offset", s.Offset, 0, math.MaxInt)
	if s.GroupBy != nil {
		err = cmp.Or(err, Within(root+"group_size", s.GroupSize, 1, math.MaxInt))
	}
	stages := 0
	return cmp.Or(s.Stage.check(root, 0, &stages), err)
}

func (s *Stage) check(at string, depth int, stages *int) error {
	*stages++
	switch {
	case *stages > MaxStages:
		return OutOfBounds.Errorf("a search has more than %d prefetches", MaxStages-1)
	case depth > MaxPrefetchDepth:
		return ErrPrefetchDepth
	case s.Limit < 1:
		return Within(at+"limit", s.Limit, 1, math.MaxInt)
	}
	err := cmp.Or(s.Target.check("hnsw_ef"), checkQuery(s.Query, at))
	for i := 0; i < len(s.Prefetch) && err == nil; i++ {
		err = s.Prefetch[i].check(fmt.Sprintf("%sprefetch[%d].", at, i), depth+1, stages)
	}
	return err
}

// ErrPrefetchDepth refuses prefetches that are nested too deep.
var ErrPrefetchDepth = OutOfBounds.Errorf("prefetches are nested more than %d deep", MaxPrefetchDepth)

func checkQuery(query Query, at string) error {
	switch q := query.(type) {
	case nil:
		return nil
	case Nearest:
		if q.MMR == nil {
			return nil
		}
		return cmp.Or(Within(at+"query.mmr.diversity", q.MMR.Diversity, 0, 1),
			Within(at+"query.mmr.candidates_limit", *cmp.Or(q.MMR.Candidates, new(0)), 0, MaxCandidates))
	case Recommend:
		if len(q.Positive)+len(q.Negative) == 0 {
			return Violation(at+"query.recommend", "it needs a positive or a negative example")
		}
	case Feedback:
		if len(q.Examples) == 0 {
			return Violation(at+"query.relevance_feedback", "feedback elements must be non-empty")
		}
		if q.B < 0 {
			return Violation(at+"query.relevance_feedback.strategy.naive.b", "value %s invalid, must be 0.0 or larger",
				AppendFloat(nil, float64(q.B), 32))
		}
	case Fusion:
		return Within(at+"query.rrf.k", *cmp.Or(q.RankConstant, new(1)), 1, math.MaxInt)
	}
	return AtMost("a query's list of examples", len(query.examples()), MaxExamples)
}

// checkShape refuses a stage whose parts don't go together.
func (s *Stage) checkShape() error {
	_, ordered := s.Query.(Order)
	_, formula := s.Query.(Formula)
	fusion, fuses := s.Query.(Fusion)
	why := ""
	switch {
	case s.Query == nil && len(s.Prefetch) > 0:
		why = "A query is needed to merge the prefetches. Can't have prefetches without defining a query."
	case s.Query == nil && s.Threshold != nil:
		why = "A query is needed to use the score_threshold. Can't have score_threshold without defining a query."
	case ordered && s.Threshold != nil:
		why = "Can't use score_threshold with an order_by query."
	case fuses && s.Using != "":
		why = "Fusion queries cannot be combined with the 'using' field."
	case (fuses || formula) && len(s.Prefetch) == 0:
		why = "a fusion or a formula needs a prefetch"
	case fusion.Weights != nil && len(fusion.Weights) != len(s.Prefetch):
		why = fmt.Sprintf("rrf has %d weights for %d prefetches", len(fusion.Weights), len(s.Prefetch))
	default:
		return nil
	}
	return Invalid.Errorf("Bad request: %s", why)
}
