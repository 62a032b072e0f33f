package filter

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/segivf/segivf/fields"
)

// Place is a point on the Earth, in degrees.
type Place struct{ Lat, Lon float64 }

const (
	earthRadius = 6_371_008.8 // the mean, in metres
	degree      = math.Pi / 180
	// roundingMargin widens the box about a circle, in degrees, so that rounding loses no place. It is about a metre.
	roundingMargin = 1e-5
)

// FloatOf returns a number as the nearest float64, and reports whether v is one.
func FloatOf(v fields.Value) (float64, bool) {
	switch v.Kind {
	case fields.Float:
		return v.Float(), true
	case fields.Int:
		return float64(v.Int()), true
	default:
		return float64(v.Uint()), v.Kind == fields.Uint
	}
}

// PlaceOf reads an object whose members lat and lon are numbers in their ranges.
func PlaceOf(v fields.Value) (p Place, ok bool) {
	lat, _ := v.Member("lat")
	lon, _ := v.Member("lon")
	var hasLat, hasLon bool
	p.Lat, hasLat = FloatOf(lat)
	p.Lon, hasLon = FloatOf(lon)
	return p, hasLat && hasLon && p.within(180)
}

func (p Place) within(mostLon float64) bool {
	return math.Abs(p.Lat) <= 90 && math.Abs(p.Lon) <= mostLon
}

func (p Place) check(mostLon float64) error {
	if p.within(mostLon) {
		return nil
	}
	return fmt.Errorf("the place with lat %v and lon %v is outside ±90 and ±%v", p.Lat, p.Lon, mostLon)
}

// Distance returns the metres from p to q along a sphere of the Earth's mean radius, by the haversine formula.
func (p Place) Distance(q Place) float64 {
	north, east := math.Sin((q.Lat-p.Lat)*degree/2), math.Sin((q.Lon-p.Lon)*degree/2)
	haversine := north*north + math.Cos(p.Lat*degree)*math.Cos(q.Lat*degree)*east*east
	return 2 * earthRadius * math.Asin(math.Sqrt(min(haversine, 1)))
}

// box is a range of latitudes and one of longitudes, which may run past ±180.
type box struct{ south, north, west, east float64 }

// filter returns the condition that the members of a place in b meet.
func (b box) filter() Filter {
	var longitudes []Filter
	for _, turn := range [...]float64{-360, 0, 360} {
		if west, east := b.west+turn-roundingMargin, b.east+turn+roundingMargin; west <= 180 && east >= -180 {
			longitudes = append(longitudes, Range("$.lon", Bounds{Gte: west, Lte: east}))
		}
	}
	return And(Range("$.lat", Bounds{Gte: b.south, Lte: b.north}), Or(longitudes...))
}

// inArea completes a condition on places. The area lies within b, and is told from any other by kind and numbers.
func inArea(path string, area func(Place) bool, b box, kind string, numbers ...float64) Filter {
	identity := []byte(kind)
	for _, x := range numbers {
		identity = binary.LittleEndian.AppendUint64(identity, math.Float64bits(x))
	}
	n := &Node{Op: OpPlace, Area: area, Box: b.filter().Root(), Names: []string{string(identity)}, cost: costRows}
	return at(path, Path.Elements, n, nil)
}

// InRadius matches rows with a place at path that is less than so many metres from centre.
func InRadius(path string, centre Place, metres float64) Filter {
	err := centre.check(180)
	if err == nil && !(metres >= 0) {
		err = fmt.Errorf("a radius can't be %v", metres)
	}
	if err != nil {
		return invalidAt(path, err)
	}
	reach := min(metres/earthRadius/degree, 180) + roundingMargin
	b := box{centre.Lat - reach, centre.Lat + reach, -180, 180}
	if b.south > -90 && b.north < 90 { // a circle over a pole has every longitude
		half := math.Asin(min(math.Sin(reach*degree)/math.Cos(centre.Lat*degree), 1)) / degree
		b.west, b.east = centre.Lon-half, centre.Lon+half
	}
	near := func(p Place) bool { return centre.Distance(p) < metres }
	return inArea(path, near, b, "circle", centre.Lat, centre.Lon, metres)
}

// InBox matches rows with a place at path that is north-east of one corner, and south-west of the other.
// If the first has the greater longitude, the box crosses the antimeridian.
func InBox(path string, southWest, northEast Place) Filter {
	if err := cmp.Or(southWest.check(180), northEast.check(180)); err != nil {
		return invalidAt(path, err)
	}
	b := box{southWest.Lat, northEast.Lat, southWest.Lon, northEast.Lon}
	crosses := b.west > b.east
	if crosses {
		b.east += 360
	}
	inside := func(p Place) bool {
		pastWest, beforeEast := p.Lon > southWest.Lon, p.Lon < northEast.Lon
		between := pastWest && beforeEast || crosses && (pastWest || beforeEast)
		return between && p.Lat > southWest.Lat && p.Lat < northEast.Lat
	}
	return inArea(path, inside, b, "box", southWest.Lat, southWest.Lon, northEast.Lat, northEast.Lon)
}

// InPolygon matches rows with a place at path that is inside the outline, and outside every hole. Edges are straight
// in latitude and longitude. Longitudes may run to ±360, which is how a polygon crosses the antimeridian.
func InPolygon(path string, outline []Place, holes ...[]Place) Filter {
	var (
		rings   []ring
		numbers []float64
	)
	for _, corners := range append([][]Place{outline}, holes...) {
		if len(corners) < 3 {
			return invalidAt(path, errors.New("a polygon and each of its holes need three corners or more"))
		}
		rings, numbers = append(rings, ringOf(corners)), append(numbers, float64(len(corners)))
		for _, corner := range corners {
			if err := corner.check(360); err != nil {
				return invalidAt(path, err)
			}
			numbers = append(numbers, corner.Lat, corner.Lon)
		}
	}
	b := box{90, -90, 360, -360}
	for _, p := range outline {
		b = box{min(b.south, p.Lat), max(b.north, p.Lat), min(b.west, p.Lon), max(b.east, p.Lon)}
	}
	inside := func(p Place) bool {
		for _, turn := range [...]float64{0, -360, 360} {
			if lon := p.Lon + turn; lon > b.west && lon < b.east && encloses(rings, Place{p.Lat, lon}) {
				return true
			}
		}
		return false
	}
	return inArea(path, inside, b, "polygon", numbers...)
}

// A ring is a closed line, in stretches. Few of those reach any one latitude, so a test passes over most edges.
type ring []stretch

// A stretch is the edges between some corners in a row.
type stretch struct {
	corners      []Place
	south, north float64
}

func ringOf(corners []Place) (r ring) {
	edges, closed := len(corners), append(slices.Clone(corners), corners[0])
	length := int(math.Sqrt(float64(edges)))
	for first := 0; first < edges; first += length {
		s := stretch{corners: closed[first : min(first+length, edges)+1], south: 90, north: -90}
		for _, corner := range s.corners {
			s.south, s.north = min(s.south, corner.Lat), max(s.north, corner.Lat)
		}
		r = append(r, s)
	}
	return r
}

// encloses reports whether p is inside the first ring, outside the others, and on none.
func encloses(rings []ring, p Place) bool {
	for i, r := range rings {
		inside := false // it is if an odd number of edges lie to its east
		for _, s := range r {
			if p.Lat < s.south || p.Lat > s.north {
				continue
			}
			odd, onEdge := s.eastOf(p)
			if onEdge {
				return false
			}
			inside = inside != odd
		}
		if inside != (i == 0) {
			return false
		}
	}
	return true
}

// eastOf reports whether an odd number of the edges lie east of p.
func (s stretch) eastOf(p Place) (odd, onEdge bool) {
	for i, b := range s.corners[1:] {
		a := s.corners[i]
		if p.Lat < min(a.Lat, b.Lat) || p.Lat > max(a.Lat, b.Lat) {
			continue
		}
		// The conversions keep processors that fuse a product with a sum from giving another answer.
		left := float64((b.Lon-a.Lon)*(p.Lat-a.Lat)) - float64((b.Lat-a.Lat)*(p.Lon-a.Lon))
		if left == 0 && p.Lon >= min(a.Lon, b.Lon) && p.Lon <= max(a.Lon, b.Lon) {
			return false, true
		}
		if (a.Lat > p.Lat) != (b.Lat > p.Lat) && (left > 0) == (b.Lat > a.Lat) {
			odd = !odd
		}
	}
	return odd, false
}
