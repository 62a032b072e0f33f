package writer

import (
	"math"
	"slices"

	"github.com/segivf/segivf/codec"
)

const (
	// A vector prefers one centre to another if the other is this many times as far from it. The
	// error of its codes grows with that distance, so a smaller gain is not worth encoding it again.
	preferRatio = 1.5
	// preferShare of a cloud's vectors decide for it. Well over a half, so that two populations
	// don't take turns at the centre, and well under all, so that outliers have no say.
	preferShare = 0.75
	// Two centres are as good as each other if they differ by less than this share of the typical
	// distance to a vector. That adds 2% to the error of a code.
	alikeShare = 0.2
	// farRatio times the typical distance from a centre is beyond the clusters of one population.
	farRatio = 3
	// minCloud is the fewest vectors that place a centre that well.
	minCloud = 32
	// crowdPairs is how many pairs of a batch's vectors are compared. A mistake costs only memory or precision.
	crowdPairs = 5
)

// A pointCloud is a sample of vectors, from which to judge centres.
type pointCloud [][]float32

// newCloud leaves out zero vectors and copies. They are placeholders more often than not, and no
// centre would tell them apart.
func newCloud(metric codec.Metric, vectors [][]float32) (c pointCloud) {
	for _, v := range vectors {
		if v := scaled(metric, v); v != nil {
			c = append(c, v)
		}
	}
	slices.SortFunc(c, slices.Compare)
	return slices.CompactFunc(c, slices.Equal)
}

// scaled returns a vector as a centre is subtracted from it, or nil if it is zero or not finite.
func scaled(metric codec.Metric, v []float32) []float32 {
	var square float64
	for _, x := range v {
		square += float64(x) * float64(x)
	}
	if !(square > 0 && square < math.Inf(1)) {
		return nil
	}
	if metric != codec.Cosine {
		return v
	}
	unit, scale := make([]float32, len(v)), 1/math.Sqrt(square)
	for i, x := range v {
		unit[i] = float32(float64(x) * scale)
	}
	return unit
}

func distance(a, b []float32) float64 {
	var square float64
	for i, x := range a {
		gap := float64(x) - float64(b[i])
		square += gap * gap
	}
	return math.Sqrt(square)
}

// prefers reports whether most vectors lie much nearer one codec's centre than another's.
func (c pointCloud) prefers(one, other *codec.Codec) bool {
	count := 0
	for _, v := range c {
		if preferRatio*distance(v, one.Centre()) < distance(v, other.Centre()) {
			count++
		}
	}
	return count > 0 && float64(count) >= preferShare*float64(len(c))
}

// centred returns a codec like another, about the cloud's own centre, or nil if the cloud is too small to tell.
func (c pointCloud) centred(like *codec.Codec) *codec.Codec {
	if len(c) < minCloud {
		return nil
	}
	own, _ := like.WithCentre(c) // nil if rounding has taken the mean out of range
	return own
}

// alike reports whether another centre serves the cloud as well as its own.
func (c pointCloud) alike(own, other *codec.Codec) bool {
	return distance(own.Centre(), other.Centre()) <= alikeShare*c.typical(own)
}

// typical is the median distance from a codec's centre to the cloud, which is not empty.
func (c pointCloud) typical(from *codec.Codec) float64 {
	distances := make([]float64, len(c))
	for i, v := range c {
		distances[i] = distance(v, from.Centre())
	}
	slices.Sort(distances)
	return distances[len(c)/2]
}

// far returns the vectors that lie much farther from a codec's centre than is typical.
func (c pointCloud) far(from *codec.Codec) pointCloud {
	limit := farRatio * c.typical(from)
	return slices.DeleteFunc(slices.Clone(c), func(v []float32) bool { return distance(v, from.Centre()) <= limit })
}

// crowded reports whether some vectors, which have not been validated, may share a better centre
// than a codec's: because they lie nearer each other than to that, or are too few to tell.
func crowded(c *codec.Codec, vectors [][]float32) bool {
	half := len(vectors) / 2
	pairs, near := min(half, crowdPairs), 0
	for i := range pairs {
		at := i * half / pairs
		a, b := scaled(c.Metric, vectors[at]), scaled(c.Metric, vectors[half+at])
		if len(a) == c.Dim && len(b) == c.Dim && distance(a, b) < distance(a, c.Centre()) {
			near++
		}
	}
	return 2*near >= pairs
}
