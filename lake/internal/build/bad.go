package build

import (
	"cmp"
	"slices"

	"github.com/segivf/segivf/codec"
)

// finite reports whether a vector has values, and all are finite.
func finite(vector []float32) bool {
	return len(vector) > 0 && !slices.ContainsFunc(vector, func(x float32) bool { return x-x != 0 })
}

// withoutBad returns the vectors of a sample that have the index's dimension, or nil if none has. It fills in
// a dimension of 0 with the commonest length, since the first vector may be a bad one.
func withoutBad(sample [][]float32, spec *codec.Spec) [][]float32 {
	counts, commonest := map[int]int{}, 0
	for _, vector := range sample {
		counts[len(vector)]++
		if counts[len(vector)] > counts[commonest] {
			commonest = len(vector)
		}
	}
	spec.Dim = cmp.Or(spec.Dim, commonest)
	if counts[spec.Dim] == 0 {
		return nil
	}
	return slices.DeleteFunc(sample, func(vector []float32) bool { return len(vector) != spec.Dim })
}
