package where

import (
	"strconv"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
)

// area reads what follows a path and WITHIN.
func (p *parser) area(path string) filter.Filter {
	switch start := p.next; {
	case p.accept("BOX"):
		corners := p.places()
		if len(corners) != 2 {
			p.fail(start, "a box has two places: its south-west corner, and then its north-east one")
			return filter.Filter{}
		}
		return filter.InBox(path, corners[0], corners[1])
	case p.accept("POLYGON"):
		rings := list(p, "EXCEPT", p.places)
		return filter.InPolygon(path, rings[0], rings[1:]...)
	}
	metres := p.number("BOX, POLYGON or a distance such as 5 km")
	if p.accept("km") {
		metres *= 1000
	} else if !p.accept("m") {
		p.expected("m or km")
	}
	p.require("OF")
	return filter.InRadius(path, p.place(), metres)
}

func (p *parser) places() []filter.Place {
	p.require("(")
	places := list(p, ",", p.place)
	p.require(")")
	return places
}

// place reads a latitude and a longitude, in parentheses.
func (p *parser) place() (place filter.Place) {
	p.require("(")
	place.Lat = p.number("a latitude")
	p.require(",")
	place.Lon = p.number("a longitude")
	p.require(")")
	return place
}

// number reads a number, or a parameter that is one.
func (p *parser) number(expected string) float64 {
	if at := p.next; at.kind == tokenParameter {
		encoded, _ := fields.Of(p.parameter())
		x, isNumber := filter.FloatOf(encoded)
		if !isNumber {
			p.fail(at, "%s needs a number", at.text)
		}
		return x
	}
	x, err := strconv.ParseFloat(p.next.text, 64)
	if err != nil || p.next.kind != tokenNumeral || !numberPattern.MatchString(p.next.text) {
		p.expected(expected)
	}
	p.advance()
	return x
}
