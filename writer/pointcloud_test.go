package writer

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/segivf/segivf/codec"
)

const cloudDim = 32

// around returns n vectors at a distance of about 1 from a point on the first axis, each scaled by up to stretch.
func around(at float32, n int, stretch float32) (vectors [][]float32) {
	random := rand.New(rand.NewPCG(uint64(n), uint64(math.Float32bits(at))))
	for range n {
		v, scale := make([]float32, cloudDim), 1+(stretch-1)*random.Float32()
		for i := range v {
			v[i] = scale * float32(random.NormFloat64()/math.Sqrt(cloudDim))
		}
		v[0] += scale * at
		vectors = append(vectors, v)
	}
	return vectors
}

func atOrigin(t *testing.T, metric codec.Metric) *codec.Codec {
	spec := codec.Spec{Dim: cloudDim, Metric: metric, Precision: codec.Int8, Coarse: codec.Nitrox2}
	c, err := codec.New(spec, make([]float32, cloudDim))
	ok(t, err)
	return c
}

func TestWhenACloudHasLeftItsCentre(t *testing.T) {
	copies := slices.Repeat(around(9, 1, 1), 999)
	odd := [][]float32{make([]float32, cloudDim), slices.Repeat([]float32{float32(math.NaN())}, cloudDim)}
	for name, c := range map[string]struct {
		metric  codec.Metric
		vectors [][]float32
		left    bool
	}{
		"near":                   {codec.L2, around(0.7, 200, 1), false},
		"far":                    {codec.L2, around(2, 200, 1), true},
		"too few":                {codec.L2, around(9, minCloud-1, 1), false},
		"two in three are far":   {codec.L2, slices.Concat(around(0, 70, 1), around(99, 140, 1)), false},
		"four in five are far":   {codec.L2, slices.Concat(around(0, 40, 1), around(99, 160, 1)), true},
		"far, with outliers":     {codec.Dot, slices.Concat(around(3, 200, 1), around(1e12, 5, 1), odd), true},
		"far copies":             {codec.L2, slices.Concat(around(0, 50, 1), copies), false},
		"a cone, of all lengths": {codec.Cosine, around(3, 200, 1000), true},
		"all ways and lengths":   {codec.Cosine, around(0, 200, 1000), false},
	} {
		origin, live := atOrigin(t, c.metric), newCloud(c.metric, c.vectors)
		own := live.centred(origin)
		if left := own != nil && live.prefers(own, origin); left != c.left {
			t.Errorf("%s: left is %v", name, left)
		}
	}
}

func TestOnlyCrowdedVectorsWaitForTheirFlush(t *testing.T) {
	for _, metric := range []codec.Metric{codec.Cosine, codec.L2} {
		origin := atOrigin(t, metric)
		if crowded(origin, around(0, 100, 1)) || !crowded(origin, around(3, 100, 1)) {
			t.Errorf("under %v, a batch is misjudged", metric)
		}
		if !crowded(origin, around(0, 1, 1)) || crowded(origin, [][]float32{{1}, {1, 2}, {}, {3}}) {
			t.Errorf("under %v, a lone vector or bad ones are misjudged", metric)
		}
	}
}
