package codec

import (
	"math/bits"
	"unsafe"

	"github.com/segivf/segivf/internal/simd"
)

// The standard error of an estimate is one of these, times the slot's scale, times the length of
// the part of the query that lies across the cell's centroid. Each is the root mean square of a
// code's values, times the sine of the usual angle between a normal vector and its code.
const (
	onePlaneError  = 0.30
	twoPlanesError = 0.35
)

// The usual scale of a code, over the typical size of its row's coordinates.
const (
	onePlaneScale  = 2.8
	twoPlanesScale = 1.4
)

// unrelatedLevels is the mean Hamming distance per coordinate between unrelated Nitrox2 codes.
const unrelatedLevels = 4 * lowShare * (1 - lowShare)

// radiusWeight is how much a cell's radius counts for when cells are ranked under dot.
const radiusWeight = 0.1

func (q *Query) prepareTables(v []float32) {
	q.tables = resize(q.tables, len(v)/simd.GroupBits*simd.TableBytes)
	var mul float32
	q.step = 0
	if span := simd.Span(v); span > negligible {
		mul, q.step = simd.TableMax/span, span/simd.TableMax
	}
	simd.Tables(q.tables, v, mul)
	used := (q.codec.scanDim() + 3) / 4
	q.base = -q.step * (float32(31.5*float32(used)) + float32(32*(len(v)/4-used)))
	q.noise = q.step * q.step * float32(used) / 12
}

// agreements[a][b] is the number of places in which two groups of four bits agree.
var agreements = func() (t [16][16]byte) {
	for a := range t {
		for b := range t[a] {
			t[a][b] = byte(4 - bits.OnesCount(uint(a^b)))
		}
	}
	return t
}()

// prepareLevels encodes the query as a row, and tabulates XOR and popcount against that code.
func (q *Query) prepareLevels(rotated []float32) {
	c := q.codec
	var planes [2][MaxDim / 8]byte
	c.putLevels(planes[0][:c.planeSize()], planes[1][:c.planeSize()], rotated, q.Length)
	q.levelTables = resize(q.levelTables, 2*len(q.tables))
	for p := range planes {
		for i, b := range planes[p][:4*c.groups()] {
			table := q.levelTables[p*len(q.tables)+i/4*simd.TableBytes+i%4*16:]
			copy(table, agreements[b&15][:])
			copy(table[64:], agreements[b>>4][:])
		}
	}
}

// Route sets the tables and terms of a run over blocks of centroids.
func (q *Query) Route(run *simd.Run) {
	run.Tables, run.Step, run.Offset, run.Alpha = q.tables, q.stretch*q.step, q.stretch*q.base, 0
	if q.codec.Metric == Dot {
		run.Alpha = radiusWeight * q.Length
	}
}

// Approach is how the query lies to one cell.
type Approach struct {
	Dot    float32 // with the centroid
	Square float32 // of the centroid's length
}

// signError is the standard error of a cosine that is estimated from signs, times the root of the dimension.
const signError = 0.75

// leftOut is the variance that an estimate gains from reading only a prefix, given the mean square of its terms.
func (q *Query) leftOut(square float32) float32 { return float32((q.stretch - 1) * square) }

// Guess returns what a scan by Route should have given for a cell, and that scan's standard error.
func (q *Query) Guess(a Approach, radius float32) (right, err float32) {
	right = a.Dot + q.codec.bias(a.Square)
	if q.codec.Metric == Dot {
		right += radiusWeight * q.Length * radius
	}
	const own = signError * signError
	return right, sqrt(own+q.leftOut(own+1)) * sqrt(q.square*a.Square/float32(q.codec.Dim))
}

// Distance returns the distance between the query and the centroid.
func (q *Query) Distance(a Approach) float32 { return sqrt(max(0, q.square-2*a.Dot+a.Square)) }

// radiusShare is how much of a cell's squared radius counts towards the distance of a typical
// candidate. For the mean row it would be 1, but a query's neighbours lie on the near side.
// More suits queries among the rows a little better, and ranks loose cells too low for others.
const radiusShare = 0.125

// Outlook returns the estimate of a typical candidate in a cell, and how widely the rows vary about it.
func (q *Query) Outlook(a Approach, radius float32) (typical, spread float32) {
	// Centroids, radii and Bytes are all rounded to 8 bits, so no cell is known to be a point.
	blur := 1e-4 * (a.Square + q.square)
	if q.codec.Metric == Dot {
		return a.Dot, q.Length * sqrt(radius*radius+1e-4*a.Square)
	}
	distance := max(0, q.square-2*a.Dot+a.Square)
	return q.shift - (distance+radiusShare*radius*radius)/2, sqrt(distance+blur) * sqrt(radius*radius+blur)
}

// Aim holds the terms that turn the codes of one cell into estimates.
type Aim struct {
	alpha         float32 // the query's share of the centroid
	first, second float32 // offsets of the two estimates, with their allowance for error
}

// Aim returns the terms for a cell. The estimates that follow from them are too high by the given
// numbers of standard errors, so that a row whose estimate is too low to matter can be dropped.
func (q *Query) Aim(a Approach, firstErrors, secondErrors float32) Aim {
	alpha, first, second := q.split(a)
	return Aim{
		alpha:  alpha,
		first:  q.stretch*(q.base+(0.5-q.codec.meanBit())*q.prefixSum) + firstErrors*first,
		second: q.base + (0.5*q.prefixSum - q.sum) + secondErrors*second,
	}
}

// split returns the query's share of a centroid, and the standard errors that the rest of the query
// gives the two estimates, for a scale of 1.
func (q *Query) split(a Approach) (alpha, first, second float32) {
	across := q.square
	if a.Square > negligible*1e-6 {
		alpha = a.Dot / a.Square
		across = max(0, across-alpha*a.Dot) + 1e-4*q.square
	}
	const own = onePlaneError * onePlaneError
	first = sqrt((own+q.leftOut(own+1/(onePlaneScale*onePlaneScale)))*across + q.stretch*q.stretch*q.noise)
	second = sqrt(twoPlanesError*twoPlanesError*across + q.noise)
	return alpha, first, second
}

// Errors returns the standard errors of the scan's estimate and of the last one, for a typical row of a cell.
func (q *Query) Errors(a Approach, radius float32) (first, last float32) {
	_, first, last = q.split(a)
	coordinate := sqrt((a.Square + radius*radius) / float32(q.codec.Dim))
	first *= coordinate * onePlaneScale
	if !q.codec.Refines() {
		return first, first
	}
	return first, last * coordinate * twoPlanesScale
}

// Scan sets the tables and terms of a run over a cell's blocks.
func (q *Query) Scan(run *simd.Run, aim Aim) {
	c := q.codec
	if c.Coarse != Hamming {
		run.Tables, run.Step, run.Offset, run.Alpha = q.tables, q.stretch*q.step, aim.first, aim.alpha
		return
	}
	// The cosine is about 1 at distance 0, and 0 at the distance of unrelated codes.
	step := q.Length / (unrelatedLevels * float32(c.Dim))
	run.Tables, run.Step, run.Alpha = q.levelTables, step, 0
	run.Offset = q.Length - step*float32(2*c.groups()*simd.GroupBits)
}

// Refines reports whether tails hold a second plane, for TailDots and Refine.
func (c *Codec) Refines() bool { return c.Coarse == Nitrox2 }

// TailDots scores the bits of each tail.
func (q *Query) TailDots(dst []int32, tails []*byte) {
	var planes [128]*byte
	for len(tails) > 0 {
		n := min(len(tails), len(planes))
		for i, tail := range tails[:n] {
			planes[i] = (*byte)(unsafe.Add(unsafe.Pointer(tail), tailPlane))
		}
		simd.BitDots(dst[:n], q.forTails, planes[:n])
		dst, tails = dst[n:], tails[n:]
	}
}

// Refine returns the estimate from both planes, given the scan's sum and what TailDots gave.
func (q *Query) Refine(aim *Aim, tail *byte, sum, tailDot int32) float32 {
	h := (*tailHeader)(unsafe.Pointer(tail))
	dot := float32(sum)*q.step + float32(tailDot)*q.Scale + aim.second
	return dot*fromHalf(h.scale) + aim.alpha*fromHalf(h.correction) + h.bias
}
