package qdrant

import (
	"math"

	"github.com/segivf/segivf"
)

const (
	maxCorners = 65_536 // of all the polygons in one filter; a point in question is tested against each edge
	cornerCost = 400    // bytes
	// placeConditions is how many more conditions an area counts as, for those by which the index finds its box.
	placeConditions = 4
)

type place struct {
	Lat *float64 `json:"lat"`
	Lon *float64 `json:"lon"`
}

type geoRadius struct {
	Centre place    `json:"center"`
	Radius *float64 `json:"radius"`
}

type geoBox struct {
	TopLeft     place `json:"top_left"`
	BottomRight place `json:"bottom_right"`
}

type geoPolygon struct {
	Exterior  geoRing   `json:"exterior"`
	Interiors []geoRing `json:"interiors"`
}

type geoRing struct {
	Points []place `json:"points"`
}

func (c *compiler) place(p place) segivf.Place {
	at := segivf.Place{Lat: or(p.Lat, 0), Lon: or(p.Lon, 0)}
	if p.Lat == nil || p.Lon == nil {
		c.fail(invalid("a geo point needs lat and lon"))
	} else if math.Abs(at.Lat) > 90 || math.Abs(at.Lon) > 180 {
		c.fail(invalid("a geo point has lat %v and lon %v, which must be within ±90 and ±180", at.Lat, at.Lon))
	}
	return at
}

func (c *compiler) radius(path string, r *geoRadius) segivf.Filter {
	c.fail(needs("radius", r.Radius != nil))
	return segivf.InRadius(path, c.place(r.Centre), max(or(r.Radius, 0), 0))
}

func (c *compiler) box(path string, b *geoBox) segivf.Filter {
	southWest, northEast := c.place(b.TopLeft), c.place(b.BottomRight)
	southWest.Lat, northEast.Lat = northEast.Lat, southWest.Lat
	return segivf.InBox(path, southWest, northEast)
}

func (c *compiler) polygon(path string, p *geoPolygon) segivf.Filter {
	rings := [][]segivf.Place{c.ring(p.Exterior)}
	for _, hole := range p.Interiors {
		rings = append(rings, c.ring(hole))
	}
	if c.err != nil {
		return segivf.Filter{}
	}
	return segivf.InPolygon(path, rings[0], rings[1:]...)
}

func (c *compiler) ring(r geoRing) (corners []segivf.Place) {
	c.corners += len(r.Points)
	switch {
	case len(r.Points) < 4:
		c.fail(invalid("a polygon's line needs 4 points or more, and has %d", len(r.Points)))
	case c.corners > maxCorners:
		c.fail(outOfBounds("a filter's polygons have more than %d points", maxCorners))
	default:
		c.fail(c.spend(cornerCost * len(r.Points)))
	}
	if c.err != nil {
		return nil
	}
	for _, point := range r.Points {
		corners = append(corners, c.place(point))
	}
	if corners[0] != corners[len(corners)-1] {
		c.fail(invalid("a polygon's line must end at its first point"))
	}
	return corners
}
