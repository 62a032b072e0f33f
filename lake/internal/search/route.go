package search

// Which regions does a query need? It first searches the few whose zones rate best, and notes the zones in which its
// best rows lie. Those show how fast hits thin out from better zones to worse ones, for this query and this filter.
// That gives each other region its likely share of the hits, and the query leaves out the regions whose shares add up
// to what it may miss. Each layer is judged by itself.

import (
	"cmp"
	"math"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// These trade shards against recall. docs/lake-regions.md has what they give on real data.
const (
	// firstRegions are searched for evidence. Fewer say too little, and more are wasted on easy queries.
	firstRegions = 3
	// evidenceRows is the fewest best rows that a query judges by.
	evidenceRows = 32
	// Hits in tight zones say nothing of a zone whose radius is over so many times theirs.
	looser = 3
	// The evidence counts so much of a further row that could have been anywhere, against being too sure.
	doubt = 0.5
	// Of the hits that a query may miss, this share may lie in regions left out, and the rest in those visited.
	regionsMiss = 0.6
	// Far out, hits thin out more slowly than estimates say. So for a recall above the default, what a query allows
	// itself to miss shrinks by this further power.
	farPower = 0.75
)

// Sighting is one of a query's best rows in its first regions.
type Sighting struct {
	Shard      segment.ID `json:"s"`
	Zone       int        `json:"z"`
	Similarity float32    `json:"m"`
}

// region is a shard of a layer.
type region struct {
	*generation.Zones
	shard   int // in the generation
	segment segment.ID
	first   int // its first zone among the layer's
}

// layer is regions among which a query chooses.
type layer struct {
	regions []region
	zones   int
}

// router knows which shards a query may leave out.
type router struct {
	codec  *codec.Codec
	layers []layer
	// always are the shards that every query visits.
	always []int
	// zones is by shard, and nil for one that follows files.
	zones []*generation.Zones
}

func newRouter(c *codec.Codec, shards []generation.Shard) *router {
	r := &router{codec: c, zones: make([]*generation.Zones, len(shards))}
	at := map[string]int{}
	for i, s := range shards {
		if len(s.Zones) == 0 {
			r.always = append(r.always, i)
			continue
		}
		if _, known := at[s.Layer]; !known {
			at[s.Layer], r.layers = len(r.layers), append(r.layers, layer{})
		}
		l := &r.layers[at[s.Layer]]
		r.zones[i] = generation.ParseZones(c, s.Zones)
		l.regions = append(l.regions, region{r.zones[i], i, s.Segment, l.zones})
		l.zones += r.zones[i].Len()
	}
	r.layers = slices.DeleteFunc(r.layers, func(l layer) bool {
		if len(l.regions) <= firstRegions {
			r.always = append(r.always, shardsOf(l.regions)...)
		}
		return len(l.regions) <= firstRegions
	})
	return r
}

func shardsOf(regions []region) []int {
	shards := make([]int, len(regions))
	for i, r := range regions {
		shards[i] = r.shard
	}
	return shards
}

// miss is the share of the true hits that a query may miss.
func (o Options) miss() float64 { return 1 - cmp.Or(o.Recall, reader.DefaultRecall) }

// budget is the estimated share of the hits that may be missed, in the regions left out and in those visited together.
func (o Options) budget() float64 {
	return o.miss() * math.Pow(min(o.miss()/(1-reader.DefaultRecall), 1), farPower)
}

// recallWithin is what a search aims at within the regions that it visits.
func (o Options) recallWithin() float64 { return 1 - (1-regionsMiss)*o.budget() }

// evidence is how many best rows of a layer's first regions a query judges by.
func (o Options) evidence() int { return max(o.K, evidenceRows) }

// outlook is how a query lies to the zones of a layer.
type outlook struct {
	layer
	// ratings is by zone. The best is 0, and the mean is -1.
	ratings []float64
	// reaches is by zone too, and holds estimates of the query.
	reaches []float64
	query   *codec.Query
	// first are the regions to search for evidence, and rest the others.
	first, rest []region
}

func (r *router) outlook(l layer, vector []float32) (*outlook, error) {
	query := new(codec.Query)
	if err := query.Prepare(r.codec, vector); err != nil {
		return nil, err
	}
	ratings, reaches, dots := make([]float64, l.zones), make([]float64, l.zones), make([]int32, l.zones)
	for _, r := range l.regions {
		r.Rate(query, dots, r.of(ratings), r.of(reaches))
	}
	best, below := slices.Max(ratings), 0.0
	for _, rating := range ratings {
		below += (best - rating) / float64(len(ratings))
	}
	for zone, rating := range ratings {
		ratings[zone] = (rating - best) / below
	}
	order := orderBy(l.regions, func(r region) float64 { return slices.Max(r.of(ratings)) })
	return &outlook{l, ratings, reaches, query, order[:firstRegions], order[firstRegions:]}, nil
}

// of returns the region's part of a list by zone.
func (r region) of(ratings []float64) []float64 { return ratings[r.first:][:r.Len()] }

// orderBy returns regions in a new list, from the highest value to the lowest.
func orderBy(regions []region, value func(region) float64) []region {
	values := make(map[int]float64, len(regions))
	for _, r := range regions {
		values[r.shard] = value(r)
	}
	return slices.SortedStableFunc(slices.Values(regions), func(a, b region) int {
		return cmp.Compare(values[b.shard], values[a.shard])
	})
}

// further returns the regions beyond the first that a query needs, by what it has seen in the first.
// seen may have rows of other layers too.
func (o *outlook) further(seen []Sighting, options Options) []region {
	wanted := options.evidence()
	seen = slices.SortedStableFunc(slices.Values(seen), func(a, b Sighting) int {
		return cmp.Compare(b.Similarity, a.Similarity)
	})
	var ratings []float64
	var radii, similarities []float32
	for _, s := range seen {
		at := slices.IndexFunc(o.first, func(r region) bool { return r.segment == s.Shard && s.Zone < r.Len() })
		if at >= 0 && len(ratings) < wanted {
			ratings = append(ratings, o.first[at].of(o.ratings)[s.Zone])
			radii, similarities = append(radii, o.first[at].Radii[s.Zone]), append(similarities, s.Similarity)
		}
	}
	if len(ratings) < wanted {
		return o.rest
	}
	slope, shares, total := o.fit(ratings), make(map[int]float64, len(o.regions)), 0.0
	for _, r := range o.regions {
		shares[r.shard], _ = o.weigh(r, slope)
		total += shares[r.shard]
	}
	slices.Sort(radii)
	for _, r := range o.rest {
		if o.mayBeat(r, looser*radii[len(radii)/2], similarities[options.K-1]) {
			shares[r.shard] = math.Inf(1)
		}
	}
	needed := orderBy(o.rest, func(r region) float64 { return shares[r.shard] })
	// If all zones rate alike, the total is no number, and nothing is left out.
	for left := regionsMiss * options.budget() * total; len(needed) > 0; needed = needed[:len(needed)-1] {
		left -= shares[needed[len(needed)-1].shard]
		if !(left > 0) {
			break
		}
	}
	return needed
}

// mayBeat reports whether a region has a zone of over some radius whose best row may beat a similarity.
// Beside a huge tight cluster, such a zone has too few rows for a share, and yet may have the best hits.
func (o *outlook) mayBeat(r region, radius, similarity float32) bool {
	bar := float64(o.query.Estimate(similarity))
	for zone, reach := range r.of(o.reaches) {
		if r.Radii[zone] > radius && reach > bar {
			return true
		}
	}
	return false
}

// weigh takes a row's chance to be a hit as exp(slope × its zone's rating). It returns the sum of those chances over a
// region, and that of each chance times its rating.
func (o *outlook) weigh(r region, slope float64) (chances, rated float64) {
	for zone, rating := range r.of(o.ratings) {
		chance := float64(r.Rows[zone]) * math.Exp(slope*rating)
		chances, rated = chances+chance, rated+chance*rating
	}
	return chances, rated
}

// fitSteps halvings find a slope to within two percent, between these bounds.
const (
	fitSteps   = 9
	leastSlope = 0.02
	mostSlope  = 500.0
)

// fit returns the slope under which the first regions' hits most likely lie in zones of the given ratings.
// That is the one at which their mean rating is as it was seen.
func (o *outlook) fit(ratings []float64) float64 {
	meanRating := func(slope float64) float64 {
		var chances, rated float64
		for _, r := range o.first {
			c, sum := o.weigh(r, slope)
			chances, rated = chances+c, rated+sum
		}
		return rated / chances
	}
	seen := doubt * meanRating(0)
	for _, rating := range ratings {
		seen += rating
	}
	seen /= float64(len(ratings)) + doubt
	low, high := leastSlope, mostSlope
	for range fitSteps {
		if middle := math.Sqrt(low * high); meanRating(middle) < seen {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
