package build

import (
	"context"
	"math"
	"runtime"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/generation"
)

// Codebook divides the space into regions of about equal rows. The engine's clustering would leave some regions
// many times the size of others, which suits cells but not a task's memory.
type Codebook struct {
	// Points has one for each region. A row goes to the region whose squared distance plus its handicap is least.
	Points    []byte    `json:"points"`
	Handicaps []float32 `json:"handicaps"`
}

const (
	// codebookRounds of k-means are run. More move few rows.
	codebookRounds = 24
	// After every few of the first rounds, regions of over splitFrom times the mean are split.
	splitEvery, splitRounds = 3, 16
	splitFrom               = 1.5
	// A region gets a handicap once it is so many times larger or smaller than the mean. More even regions cut
	// through more clusters, so that queries need more of them.
	uneven = 1.25
	// In a round, a handicap moves by up to this share of the median margin. Longer steps overshoot.
	handicapStep = 0.25
)

// chooser finds the regions of points, for one goroutine.
type chooser struct {
	points    *generation.Points
	handicaps []float32
	dots      []int32
	distances []float32
}

func newChooser(points *generation.Points, handicaps []float32) *chooser {
	return &chooser{points, handicaps, make([]int32, points.Len()), make([]float32, points.Len())}
}

// choose returns a point's region, and by how much that beats the next. There must be at least two.
func (c *chooser) choose(point []byte) (region int, margin float32) {
	c.points.Distances(point, c.dots, c.distances)
	least, next := float32(math.MaxFloat32), float32(math.MaxFloat32)
	for i, distance := range c.distances {
		if distance += c.handicaps[i]; distance < least {
			region, least, next = i, distance, least
		} else if distance < next {
			next = distance
		}
	}
	return region, next - least
}

// trainCodebook runs k-means on a sample, and in each round moves the handicaps of the regions that are uneven.
// It returns no points if there is to be only one region.
func trainCodebook(ctx context.Context, c *codec.Codec, sample [][]float32, regions int) (Codebook, error) {
	list := pointList{codec: c}
	sample = slices.DeleteFunc(sample, func(vector []float32) bool { return !list.addVector(vector) })
	if regions = min(regions, len(sample)); regions < 2 {
		return Codebook{}, nil
	}
	size := c.PointSize()
	point := func(row int) []byte { return list.records[row*size:][:size] }
	book := Codebook{Handicaps: make([]float32, regions)}
	for region := range regions {
		book.Points = append(book.Points, point(region*len(sample)/regions)...)
	}
	chosen, margins := make([]int, len(sample)), make([]float32, len(sample))
	for round := range codebookRounds {
		points := generation.NewPoints(c, book.Points)
		err := parallel.For(ctx, runtime.GOMAXPROCS(0), len(sample), copyGrain, func(_, from, to int) error {
			chooser := newChooser(points, book.Handicaps)
			for row := from; row < to; row++ {
				chosen[row], margins[row] = chooser.choose(point(row))
			}
			return nil
		})
		if err != nil {
			return Codebook{}, err
		}
		members := make([][]int, regions)
		for row, region := range chosen {
			members[region] = append(members[region], row)
		}
		move := func(region int, rows []int) {
			if mean := (pointList{codec: c}); mean.addVector(meanOf(c.Metric, sample, rows)) {
				copy(book.Points[region*size:], mean.records)
			}
		}
		for region, rows := range members {
			if rows != nil {
				move(region, rows)
			}
		}
		book.balance(members, margins)
		if round%splitEvery != splitEvery-1 || round >= splitRounds {
			continue
		}
		for small, large := range splits(members, len(sample)) {
			half := len(members[large]) / 2
			move(small, members[large][:half])
			move(large, members[large][half:])
			book.Handicaps[small], book.Handicaps[large] = 0, 0
		}
	}
	return book, nil
}

// splits pairs each region that is far too large with a small one, which is to take half of its place.
// A handicap would only peel the edge off a tight cluster.
func splits(members [][]int, rows int) map[int]int {
	order := make([]int, len(members))
	for region := range order {
		order[region] = region
	}
	slices.SortStableFunc(order, func(a, b int) int { return len(members[a]) - len(members[b]) })
	pairs := map[int]int{}
	for i, small := range order[:len(order)/2] {
		if large := order[len(order)-1-i]; float64(len(members[large])*len(members)) > splitFrom*float64(rows) {
			pairs[small] = large
		}
	}
	return pairs
}

// meanOf returns the mean of some rows of a sample, which under cosine it normalises first.
func meanOf(metric codec.Metric, sample [][]float32, rows []int) []float32 {
	mean := make([]float32, len(sample[0]))
	for _, row := range rows {
		weight, square := 1/float64(len(rows)), 0.0
		if metric == codec.Cosine {
			for _, x := range sample[row] {
				square += float64(x) * float64(x)
			}
			weight /= math.Sqrt(square)
		}
		for i, x := range sample[row] {
			mean[i] += float32(weight * float64(x))
		}
	}
	return mean
}

// balance moves the handicaps of the uneven regions. members has each region's rows, and margins each row's margin.
func (b Codebook) balance(members [][]int, margins []float32) {
	slices.Sort(margins)
	step := handicapStep * margins[len(margins)/2]
	for region, rows := range members {
		times := float64(len(rows)*len(members)) / float64(len(margins))
		excess := math.Log(times / min(max(times, 1/uneven), uneven))
		b.Handicaps[region] += step * float32(min(max(excess, -1), 1))
	}
}
