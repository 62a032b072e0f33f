package codec

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/segivf/segivf/internal/simd"
)

// One round would leave the small blocks of a dimension such as 100 = 64 + 32 + 4 unmixed.
const rounds = 3

// rotation is the orthogonal map that a dimension seeds. Each round permutes the coordinates,
// flips signs, and runs a Walsh-Hadamard transform over a block for each set bit of the dimension.
type rotation struct {
	dim  int
	ones []float32 // for summing coordinates
	from [rounds][]int32
	mul  [rounds][]float32 // the sign, times the normalisation of the block
}

var rotations sync.Map // dimension to *rotation

// splitMix is SplitMix64. It is part of the file format.
type splitMix uint64

func (s *splitMix) next() uint64 {
	*s += 0x9e3779b97f4a7c15
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func rotationFor(dim int) *rotation {
	if r, ok := rotations.Load(dim); ok {
		return r.(*rotation)
	}
	r, random := &rotation{dim: dim}, splitMix(dim)
	r.ones = slices.Repeat([]float32{1}, roundUp(dim, 16))
	for round := range rounds {
		from, mul := make([]int32, roundUp(dim, 16)), make([]float32, roundUp(dim, 16))
		for i := range dim {
			j := random.next() % uint64(i+1)
			from[i] = from[j]
			from[j] = int32(i)
		}
		eachBlock(mul[:dim], func(block []float32) {
			norm := float32(1 / math.Sqrt(float64(len(block))))
			for i := range block {
				block[i] = norm
				if random.next()>>63 == 1 {
					block[i] = -norm
				}
			}
		})
		r.from[round], r.mul[round] = from, mul
	}
	rotations.Store(dim, r)
	return r
}

// eachBlock cuts v into powers of two, the largest first.
func eachBlock(v []float32, visit func([]float32)) {
	for len(v) > 0 {
		size := 1 << (bits.Len(uint(len(v))) - 1)
		visit(v[:size])
		v = v[size:]
	}
}

// apply rotates v into dst, and overwrites v. Both are padded to 16.
func (r *rotation) apply(dst, v []float32) {
	for round := range rounds { // odd, so that the last round writes to the caller's dst
		simd.Permute(dst, v, r.from[round], r.mul[round])
		eachBlock(dst[:r.dim], simd.Hadamard)
		dst, v = v, dst
	}
}

// undo rotates v back into dst, and overwrites v.
func (r *rotation) undo(dst, v []float32) {
	for round := rounds - 1; round >= 0; round-- {
		eachBlock(v[:r.dim], simd.Hadamard)
		for i, x := range v[:r.dim] {
			dst[r.from[round][i]] = x * r.mul[round][i]
		}
		dst, v = v, dst
	}
}
