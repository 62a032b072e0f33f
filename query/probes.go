package query

import (
	"math"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/segment"
)

// probes returns the vectors near which the best rows should lie, of which a target is the first. There are none if
// those rows may lie anywhere.
func (b *byExamples) probes() []Vector {
	positives, kind := slices.Clone(b.Vectors[:b.Positive]), b.space.column.Kind
	switch {
	case b.Strategy == BestScore && b.Positive > 0:
		return positives
	case b.Strategy == BestScore:
		return nil
	case kind == segment.DenseKind && b.Strategy == Pairs:
		return b.betweenPairs()
	case kind == segment.DenseKind:
		return b.alongSum()
	case kind == segment.SparseKind && b.Strategy == SumScores:
		return []Vector{b.space.sum(b.Vectors, b.Weights)}
	case b.hasTarget():
		return slices.Insert(positives, 0, b.Vectors[len(b.Vectors)-1])
	}
	return positives
}

// points returns the dense examples as their column compares them.
func (b *byExamples) points() [][]float64 {
	points := make([][]float64, len(b.Vectors))
	for i, v := range b.Vectors {
		points[i] = b.space.point(v.Dense)
	}
	return points
}

// byDistance reports whether the column's metric is a distance, and not a product.
func (b *byExamples) byDistance() bool {
	metric := b.space.column.Codec.Metric
	return metric != codec.Dot && metric != codec.Cosine
}

// farthestProbe is how many times the length of the longest example a probe may lie from the examples. From that far,
// distances rank rows nearly as the direction does, and float32 still tells them apart.
const farthestProbe = 16

// alongSum returns the one vector that ranks rows as a weighted sum of similarities does. Under a product that is the
// sum of the examples. Under L2 it is their weighted mean, which moves out of reach as the total weight falls to 0.
// Below 0 the best rows are the farthest from it, in any direction.
func (b *byExamples) alongSum() []Vector {
	points := b.points()
	sum, total, longest := make([]float64, len(points[0])), 0.0, 0.0
	for i, p := range points {
		addTo(sum, b.Weights[i], p)
		total, longest = total+b.Weights[i], max(longest, math.Sqrt(dot(p, p)))
	}
	if !b.byDistance() {
		normalise(sum)
		return probesAt(sum)
	}
	if total < 0 {
		return nil
	}
	probe := meanOf(points[:b.Positive])
	addTo(sum, -total, probe)
	if length := math.Sqrt(dot(sum, sum)); length > 0 {
		addTo(probe, min(1/total, farthestProbe*longest/length), sum)
	}
	return probesAt(probe)
}

// pairMargins are how far probes lie on the right side of every pair, as shares of the distance between its examples.
// The positive one lies at 0.5. Near 0 a probe's rows are closest to the target, but half of them fail each pair.
var pairMargins = []float64{0.1, 0.5}

// betweenPairs returns the target, and the points nearest to it that lie well on the right side of every pair.
// Without a target it starts from the mean of the positive examples.
func (b *byExamples) betweenPairs() []Vector {
	const sweeps = 8 // moving to one pair's side can undo another's
	points := b.points()
	start, margins, probes := points[len(points)-1], pairMargins, [][]float64{points[len(points)-1]}
	if !b.hasTarget() {
		start, margins, probes = meanOf(points[:b.Positive]), pairMargins[len(pairMargins)-1:], nil
	}
	for _, margin := range margins {
		probe := slices.Clone(start)
		for range sweeps {
			for i, positive := range points[:b.Positive] {
				b.moveToSide(probe, positive, points[b.Positive+i], margin)
			}
		}
		if len(probes) == 0 || !slices.Equal(probe, start) {
			probes = append(probes, probe)
		}
	}
	return probesAt(probes...)
}

// moveToSide moves a probe as little as it takes to lie on the positive side of a pair, by a margin.
func (b *byExamples) moveToSide(probe, positive, negative []float64, margin float64) {
	axis := slices.Clone(positive)
	addTo(axis, -1, negative)
	along, square := dot(probe, axis), dot(axis, axis)
	if b.byDistance() {
		along -= (dot(positive, axis) + dot(negative, axis)) / 2
	}
	if along < margin*square && square > 0 {
		addTo(probe, margin-along/square, axis)
	}
}

func probesAt(points ...[]float64) (probes []Vector) {
	for _, p := range points {
		probes = append(probes, Vector{Dense: narrowedAll(p)})
	}
	return probes
}

func meanOf(points [][]float64) []float64 {
	mean := make([]float64, len(points[0]))
	for _, p := range points {
		addTo(mean, 1/float64(len(points)), p)
	}
	return mean
}

func normalise(v []float64) {
	length := math.Sqrt(dot(v, v))
	for i := 0; i < len(v) && length > 0; i++ {
		v[i] /= length
	}
}

func dot(a, b []float64) (sum float64) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}
