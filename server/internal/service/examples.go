package service

import (
	"math"

	"github.com/segivf/segivf"
)

const averageVector = "average_vector"

var strategies = map[string]segivf.Strategy{
	"": segivf.Average, averageVector: segivf.Average, "best_score": segivf.BestScore, "sum_scores": segivf.SumScores,
}

func (v Vector) example() segivf.Example {
	e := segivf.Example{Vector: v.Dense, Multivector: v.Multi}
	if v.Sparse != nil {
		e.Sparse = *v.Sparse
	}
	return e
}

// examplesOf translates a Recommend, a Discover or a Feedback, given the vectors of its examples.
func examplesOf(query Query, vectors []Vector) (*segivf.Examples, error) {
	all := make([]segivf.Example, len(vectors))
	for i, v := range vectors {
		all[i] = v.example()
	}
	switch q := query.(type) {
	case Recommend:
		strategy, ok := strategies[q.Strategy]
		if !ok {
			return nil, Invalid.Errorf("strategy is %.40q, not average_vector, best_score or sum_scores", q.Strategy)
		}
		n := len(q.Positive)
		return &segivf.Examples{Strategy: strategy, Positive: all[:n], Negative: all[n:]}, nil
	case Discover:
		e := &segivf.Examples{Strategy: segivf.Pairs}
		for i := range q.Context {
			e.Positive, e.Negative = append(e.Positive, all[2*i]), append(e.Negative, all[2*i+1])
		}
		if q.Target != nil {
			e.Target = &all[len(all)-1]
		}
		return e, nil
	}
	return weightedSum(all, query.(Feedback).weights())
}

// weights returns those of the target and of each example. Every pair of examples adds C × (the difference of their
// scores)^B × the difference of a point's similarities to them, so the score is a weighted sum of similarities.
func (f Feedback) weights() []float64 {
	weights := make([]float64, 1+len(f.Scores))
	weights[0] = float64(f.A)
	for i, better := range f.Scores {
		for j, worse := range f.Scores {
			if better > worse {
				weight := float64(f.C) * math.Pow(float64(better)-float64(worse), float64(f.B))
				weights[1+i] += weight
				weights[1+j] -= weight
			}
		}
	}
	return weights
}

func weightedSum(all []segivf.Example, weights []float64) (*segivf.Examples, error) {
	sum := &segivf.Examples{Strategy: segivf.SumScores}
	for i, e := range all {
		e.Weight = float32(math.Abs(weights[i]))
		switch {
		case !(e.Weight <= maxWeight):
			const format = "the feedback gives an example the weight %v, and the limit is %g"
			return nil, Invalid.Errorf(format, e.Weight, maxWeight)
		case e.Weight == 0:
		case weights[i] > 0:
			sum.Positive = append(sum.Positive, e)
		default:
			sum.Negative = append(sum.Negative, e)
		}
	}
	if sum.Positive == nil && sum.Negative == nil {
		sum.Strategy = segivf.Pairs // of which there are none, so that every point scores 0
	}
	return sum, nil
}
