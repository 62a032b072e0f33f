package codec

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/segivf/segivf/internal/simd"
)

const (
	// ScorerRecords is the most records that a Scorer takes at once. They stay in the second cache while all
	// the queries pass over them.
	ScorerRecords = 16 * simd.PanelRecords
	// tileRecords is how many are multiplied at once. Their products stay in the first cache.
	tileRecords = 4 * simd.PanelRecords
	// fewQueries is the number from which a matrix product, however empty its panel, beats one query at a time.
	fewQueries = 8
	// panelBytes bounds the queries of one Scorer, in 8 bits, so that they too stay in the second cache.
	panelBytes = 512 << 10
)

// tiny is a length whose square float32 may have lost.
const tiny = 1e-20

// ScorerQueries returns how many queries are best given to one Scorer.
func (c *Codec) ScorerQueries() int {
	return min(max(panelBytes/c.Width/simd.PanelLanes, 1), 16) * simd.PanelLanes
}

// Scorer finds the records whose similarity reaches a floor, for many queries at once.
//
// It multiplies 8-bit forms of the queries and the records, and bounds the error of that by the Cauchy-Schwarz
// inequality. Only the records that the bound cannot rule out go to Query.Similarities. So what a query finds
// depends neither on the other queries nor on the kernels. The zero value is ready for Reset.
type Scorer struct {
	// Floors has the least similarity that each query wants. The caller may raise one at any time.
	Floors []float32

	codec   *Codec
	queries []roundedQuery
	values  []byte // the queries' points
	panels  []simd.Panel
	ones    []int8
	spare   []float32
	centre  float64 // its length

	roundedRows
	products [tileRecords]simd.Products
	passed   [ScorerRecords]uint64
	lists    [simd.PanelLanes][ScorerRecords]uint8 // the records that each lane of a panel has to score

	chosen       [ScorerRecords]*byte
	similarities [ScorerRecords]float32
}

// roundedQuery is a query in 8 bits. It is centred unless the metric is dot, and rotated if the records are.
type roundedQuery struct {
	*Query
	values []int8
	step   float32
	length float64
	error  float64 // the length of what rounding took away
	base   float64 // under dot, what the centre adds to every similarity
}

// roundedRows is some records in 8 bits, centred.
type roundedRows struct {
	points        [ScorerRecords]*byte
	steps, biases [ScorerRecords]float32
	dots, squares [ScorerRecords]int32
	longest       float64
	error         float64 // bounds the length of what rounding took from any of them
	converted     []byte  // the points of records that aren't points themselves
}

// Reset takes queries that were prepared for one codec, and gives each the lowest floor. With none, it only
// forgets the last ones.
func (s *Scorer) Reset(queries []*Query) {
	clear(s.queries)
	s.queries, s.Floors, s.panels = resize(s.queries, len(queries)), resize(s.Floors, len(queries)), s.panels[:0]
	for i, q := range queries {
		s.queries[i].Query, s.Floors[i] = q, float32(math.Inf(-1))
	}
	if len(queries) == 0 {
		s.codec = nil
		clear(s.points[:])
		clear(s.chosen[:])
		return
	}
	c := queries[0].codec
	s.codec, s.spare, s.values = c, resize(s.spare, c.Width), resize(s.values, len(queries)*c.PointSize())
	s.centre = math.Sqrt(float64(simd.Dot(c.origin(), c.origin())))
	peak := float32(127)
	if len(queries) >= fewQueries {
		peak = float32(simd.FastestPeak())
	}
	for i := range s.queries {
		s.roundQuery(&s.queries[i], s.values[i*c.PointSize():][:c.PointSize()], peak)
	}
	if len(queries) >= fewQueries && c.Metric != L1 { // no product bounds L1 closely
		s.loadPanels()
	}
}

// origin returns the centre, or zeros if there is none yet.
func (c *Codec) origin() []float32 {
	if c.Raw() {
		return c.zeros
	}
	return c.centre
}

func (s *Scorer) roundQuery(q *roundedQuery, point []byte, peak float32) {
	c, v := s.codec, q.scratch.given
	switch {
	case !c.floats:
		v = q.scratch.rotated[:c.Width]
	case c.Metric != Dot:
		simd.Affine(s.spare, v, 1, c.origin())
		v = s.spare
	}
	if c.Metric == Dot {
		q.base = float64(simd.Dot(q.scratch.given, c.origin()))
	}
	q.values = signed(point[:c.Width])
	q.step, _, _ = quantiseTo(q.values, v, peak)
	putFloat(point[c.Width:], q.step)
	s.chosen[0] = &point[0]
	simd.Int8Squares(s.similarities[:], v, s.chosen[:1])
	q.length, q.error = math.Sqrt(float64(simd.Dot(v, v)))+tiny, math.Sqrt(float64(s.similarities[0]))+tiny
}

func (s *Scorer) loadPanels() {
	if len(s.ones) != s.codec.Width {
		s.ones = slices.Repeat([]int8{1}, s.codec.Width)
	}
	s.panels = resize(s.panels, roundUp(len(s.queries), simd.PanelLanes)/simd.PanelLanes)
	var lanes [simd.PanelLanes][]int8
	for i := range s.panels {
		queries := s.queries[i*simd.PanelLanes:]
		n := min(len(queries), simd.PanelLanes)
		for lane := range n {
			lanes[lane] = queries[lane].values
		}
		s.panels[i].Load(lanes[:n])
	}
}

// Found takes the positions of a query and of a record whose similarity reaches that query's floor.
type Found func(query, record int, similarity float32)

// Score goes through up to ScorerRecords records.
func (s *Scorer) Score(records []*byte, found Found) {
	if len(s.panels) == 0 {
		for i := range s.queries {
			s.scoreAlone(i, records, found)
		}
		return
	}
	s.roundRows(records, s.ones)
	for i := range s.panels {
		s.scorePanel(i, records, found)
	}
}

func (s *Scorer) scoreAlone(query int, records []*byte, found Found) {
	q, n := &s.queries[query], len(records)
	// Rounding a record costs more than scoring it.
	if s.codec.floats || math.IsInf(float64(s.Floors[query]), -1) {
		q.Similarities(s.similarities[:], records)
		for i, similarity := range s.similarities[:n] {
			if similarity >= s.Floors[query] {
				found(query, i, similarity)
			}
		}
		return
	}
	s.roundRows(records, q.values)
	least, list := s.least(query), s.lists[0][:0]
	for i, dot := range s.dots[:n] {
		if !(float32(dot)*q.step*s.steps[i]+s.biases[i] < least) {
			list = append(list, uint8(i))
		}
	}
	s.scoreListed(query, list, records, found)
}

func (s *Scorer) scorePanel(panel int, records []*byte, found Found) {
	first := panel * simd.PanelLanes
	lanes := min(simd.PanelLanes, len(s.queries)-first)
	var sieve simd.Sieve
	for lane := range lanes {
		sieve.Scales[lane], sieve.Floors[lane] = s.queries[first+lane].step, s.least(first+lane)
	}
	for from := 0; from < len(records); from += tileRecords {
		to := min(from+tileRecords, len(records))
		s.panels[panel].Dots(s.products[:], s.points[from:to], s.dots[from:])
		sieve.Sift(s.passed[from:], s.products[:to-from], s.steps[from:], s.biases[from:])
	}
	var counts [simd.PanelLanes]uint8
	for i, passed := range s.passed[:len(records)] {
		for passed &= math.MaxUint64 >> (simd.PanelLanes - lanes); passed != 0; passed &= passed - 1 {
			lane := bits.TrailingZeros64(passed)
			s.lists[lane][counts[lane]] = uint8(i)
			counts[lane]++
		}
	}
	for lane, count := range counts[:lanes] {
		if count > 0 {
			s.scoreListed(first+lane, s.lists[lane][:count], records, found)
		}
	}
}

func (s *Scorer) scoreListed(query int, list []uint8, records []*byte, found Found) {
	for i, at := range list {
		s.chosen[i] = records[at]
	}
	s.queries[query].Similarities(s.similarities[:], s.chosen[:len(list)])
	for i, at := range list {
		if s.similarities[i] >= s.Floors[query] {
			found(query, int(at), s.similarities[i])
		}
	}
}

// roundRows fills roundedRows, with the dots of the records and a vector.
func (s *Scorer) roundRows(records []*byte, with []int8) {
	c, n := s.codec, len(records)
	s.error = 0
	if c.floats {
		s.convert(records)
		simd.ByteDots(s.dots[:], with, s.points[:n])
		return
	}
	copy(s.points[:], records)
	simd.ByteDotsAndSquares(s.dots[:], s.squares[:], with, records)
	weight, most := c.bias(1), float32(0)
	for i, record := range records {
		step := *(*float32)(unsafe.Add(unsafe.Pointer(record), c.Width))
		square := step * float32(s.squares[i]) * step
		s.steps[i], s.biases[i] = step, weight*square
		if step == zeroFlag {
			s.biases[i] = float32(math.Inf(1))
		}
		if square > most {
			most = square
		}
	}
	s.longest = math.Sqrt(float64(most)) + tiny
}

// convert centres float records, and rounds them to 8 bits. One that can't be scaled to unit length always passes.
func (s *Scorer) convert(records []*byte) {
	c := s.codec
	s.converted = resize(s.converted, len(records)*c.Width)
	var most, widest float32
	for i, record := range records {
		v, point := unsafe.Slice((*float32)(unsafe.Pointer(record)), c.Width), s.converted[i*c.Width:][:c.Width]
		s.points[i] = &point[0]
		mul := float32(1)
		if c.Metric == Cosine {
			square := simd.Dot(v, v)
			if !isModerate(square) {
				s.steps[i], s.biases[i] = 0, float32(math.Inf(1))
				continue
			}
			mul = 1 / sqrt(square)
		}
		simd.Affine(s.spare, v, mul, c.origin())
		square := simd.Dot(s.spare, s.spare)
		s.steps[i], _, _ = quantise(signed(point), s.spare)
		s.biases[i], most, widest = c.bias(square), max(most, square), max(widest, s.steps[i])
	}
	s.error = float64(widest)/2*math.Sqrt(float64(c.Dim)) + tiny
	s.longest = math.Sqrt(float64(most)) + s.error
}

// least returns what the product with a query, plus the bias, must reach if one of the rounded rows is to reach
// its floor.
func (s *Scorer) least(query int) float32 {
	c, q, floor := s.codec, &s.queries[query], float64(s.Floors[query])
	// The sums of Similarities, and those here, are off by at most a share of size.
	share, size := 2e-6+8e-9*float64(c.Width), (q.length+s.longest)*(q.length+s.longest)
	switch {
	case c.Metric == Dot:
		floor, size = floor-q.base, q.length*(s.longest+2*s.centre)
	case c.Metric == L2:
		floor = (q.length*q.length - min(floor, 0)*floor) / 2
	case floor <= -1: // lower similarities are raised to this
		return float32(math.Inf(-1))
	default:
		floor, size = floor-1+q.length*q.length/2, size+2
	}
	return float32(floor - q.error*s.longest - q.length*s.error - share*size - 1e3*tiny*tiny)
}
