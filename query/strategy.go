package query

import (
	"fmt"
	"math"
	"slices"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segment"
)

// Strategy is how a row's similarities to some examples become its score. The root package documents each.
type Strategy uint8

// The strategies.
const (
	Average Strategy = iota
	BestScore
	SumScores
	Pairs
)

// MaxExamples bounds the examples of one query. Unless they are averaged, each candidate is compared with each.
const MaxExamples = 1024

// Examples are vectors that hits should be like, and unlike.
type Examples struct {
	Strategy Strategy
	// Vectors holds the positive examples, then the negative ones, and last the target of Pairs if there is one.
	Vectors            []Vector
	Positive, Negative int       // how many there are
	Weights            []float64 // of the positive and the negative examples under SumScores, where the latter are < 0
}

// Like returns the node that ranks the rows of a space by examples.
func (s Space) Like(e Examples, limits Limits) (Scorer, error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	for i, v := range e.Vectors {
		if err := s.check(v); err != nil {
			return nil, fmt.Errorf("example %d: %w", i, err)
		}
	}
	switch {
	case len(e.Vectors) == 0:
		return &tied{limits, s.column}, nil
	case e.Strategy == Average:
		return s.retriever(s.average(&e), limits)
	}
	b := &byExamples{Examples: e, Limits: limits, space: s}
	for _, v := range e.Vectors {
		scorer, err := s.retriever(v, Limits{})
		if err != nil {
			return nil, err
		}
		b.scorers = append(b.scorers, scorer)
	}
	return b, nil
}

func (e *Examples) check() error {
	switch {
	case e.Strategy > Pairs:
		return errs.Invalid("Strategy (%d) is unknown", e.Strategy)
	case e.Strategy == Pairs && e.Positive != e.Negative:
		return errs.Invalid("Pairs needs as many positive examples (%d) as negative ones (%d)", e.Positive, e.Negative)
	case e.Strategy != Pairs && e.hasTarget():
		return errs.Invalid("only Pairs takes a Target")
	case e.Strategy == Average && e.Positive == 0:
		return errs.Invalid("an average needs a positive example")
	case e.Strategy != Pairs && len(e.Vectors) == 0:
		return errs.Invalid("the query has no example")
	}
	return nil
}

func (e *Examples) hasTarget() bool { return len(e.Vectors) > e.Positive+e.Negative }

// average returns the positives' mean, plus its difference from the negatives' mean. Multivectors have no mean, so
// they are joined, with the negative ones turned round.
func (s *Space) average(e *Examples) (joined Vector) {
	if s.column.Kind != segment.MultivectorKind {
		positive := 1 / float64(e.Positive)
		if e.Negative > 0 {
			positive *= 2
		}
		weights := slices.Repeat([]float64{positive}, e.Positive)
		return s.sum(e.Vectors, append(weights, slices.Repeat([]float64{-1 / float64(e.Negative)}, e.Negative)...))
	}
	for i, v := range e.Vectors {
		for _, one := range v.Multi {
			if i >= e.Positive {
				one = slices.Clone(one)
				for j := range one {
					one[j] = -one[j]
				}
			}
			joined.Multi = append(joined.Multi, one)
		}
	}
	return joined
}

// score combines a row's similarities, which are in the order of Vectors.
func (e *Examples) score(similarities []float64) (score float64) {
	positive, negative := similarities[:e.Positive], similarities[e.Positive:][:e.Negative]
	switch {
	case e.Strategy == SumScores:
		for i, x := range similarities {
			score += e.Weights[i] * x
		}
	case e.Strategy == BestScore:
		if len(negative) == 0 || len(positive) > 0 && slices.Max(positive) > slices.Max(negative) {
			return sigmoid(slices.Max(positive))
		}
		return -sigmoid(slices.Max(negative))
	case e.hasTarget():
		for i, x := range positive {
			score += sign(x - negative[i])
		}
		score += sigmoid(similarities[len(similarities)-1])
	default:
		const margin = 0x1p-23 // a row that lies between a pair's examples is not on the right side
		for i, x := range positive {
			loss := min(x-negative[i]-margin, 0)
			score += loss / (1 - loss)
		}
	}
	return score
}

// sigmoid is (x / (1 + |x|) + 1) / 2, in a form that keeps the order of large distances.
func sigmoid(x float64) float64 {
	if x < 0 {
		return 0.5 / (1 - x)
	}
	return 1 - 0.5/(1+x)
}

func sign(x float64) float64 {
	if x == 0 {
		return 0
	}
	return math.Copysign(1, x)
}
