package segivf

import "github.com/segivf/segivf/fields/filter"

// Place is a point on the Earth, in degrees. In a document's fields it is an object with the numbers lat and lon,
// which is also how a Place is stored.
type Place struct {
	Lat float64 `json:"lat"`
	Lon float64 `json:"lon"`
}

// Distance returns the metres to another place, along a sphere of the Earth's mean radius.
func (p Place) Distance(to Place) float64 { return filter.Place(p).Distance(filter.Place(to)) }

// InRadius matches documents with a place at path whose [Place.Distance] from centre is less than metres.
func InRadius(path string, centre Place, metres float64) Filter {
	return Filter{filter.InRadius(path, filter.Place(centre), metres)}
}

// InBox matches documents with a place at path that lies between two corners, and not on an edge.
// If southWest has the greater longitude, the box crosses the antimeridian.
func InBox(path string, southWest, northEast Place) Filter {
	return Filter{filter.InBox(path, filter.Place(southWest), filter.Place(northEast))}
}

// InPolygon matches documents with a place at path that lies inside the outline, in no hole, and on no edge.
// Edges are straight in latitude and longitude, and the last corner joins the first.
// To cross the antimeridian, go on past 180: from 170 to 190, say.
func InPolygon(path string, outline []Place, holes ...[]Place) Filter {
	rings := make([][]filter.Place, 1+len(holes))
	for i, ring := range append([][]Place{outline}, holes...) {
		for _, corner := range ring {
			rings[i] = append(rings[i], filter.Place(corner))
		}
	}
	return Filter{filter.InPolygon(path, rings[0], rings[1:]...)}
}
