package segivf

import (
	"errors"
	"math"
	"strings"
	"testing"
)

func parsed(text string, values ...any) Filter {
	f, _ := BindFilter(text, values...)
	return f
}

func TestDistance(t *testing.T) {
	const quarter = 10_007_557.2 // of the way around
	for _, c := range []struct {
		from, to Place
		want     float64
	}{
		{Place{}, Place{Lat: 90, Lon: 33}, quarter},
		{Place{Lon: 135}, Place{Lon: -135}, quarter},
		{Place{Lat: 45}, Place{Lat: 45, Lon: 180}, quarter},
		{Place{Lat: 10, Lon: 20}, Place{Lat: -10, Lon: -160}, 2 * quarter},
	} {
		if got := c.from.Distance(c.to); math.Abs(got-c.want) > 1 {
			t.Errorf("%v to %v: %v, want %v", c.from, c.to, got, c.want)
		}
	}
}

func TestAreas(t *testing.T) {
	square := func(half float64) []Place { return []Place{{-half, -half}, {-half, half}, {half, half}, {half, -half}} }
	filterCases{
		"0": {
			InRadius("at", Place{}, 1), InBox("at", Place{-2, -2}, Place{2, 2}), InPolygon("at", square(2)),
			parsed("at within 5 km of (0.01, -0.01)"), parsed("at WITHIN ? m OF (?, ?)", 100, 0, 0.0),
		},
		"0 1": {InRadius("at", Place{}, 315_000), parsed("at within box ((-3, -3), (3, 3))")},
		"1": {
			InPolygon("at", square(3), square(1)),
			parsed("at within polygon ((-9, 0), (9, 9), (9, -9)) except ((-1, 0), (1, 1), (1, -1))"),
		},
		"2 3": {
			InRadius("at", Place{Lon: 180}, 60_000), InBox("at", Place{-1, 179}, Place{1, -179}),
			InPolygon("at", []Place{{-1, 179}, {-1, 181}, {5, 180}}),
		},
		"3 4":       {InRadius("at", Place{89.9, 0}, 30_000), InRadius("at", Place{90, -77}, 12_000)},
		"0 1 2 3 4": {InRadius("at", Place{}, math.Inf(1))},
		"":          {InPolygon("at", square(3), square(2)), InRadius("at", Place{}, 0)},
	}.check(t, `{"at":{"lat":0,"lon":0}}`, `{"at":{"lat":2,"lon":2.0,"name":"x"}}`, `{"at":{"lat":0,"lon":179.5}}`,
		`{"at":[{"lat":0,"lon":-179.5},{"lat":89.9,"lon":180}]}`, `{"at":{"lat":90,"lon":5}}`,
		`{"at":[{"lat":0},{"lon":0},{"lat":"0","lon":0},{"lat":0,"lon":360},[0,0]]}`)
}

func TestBadAreas(t *testing.T) {
	for cause, f := range map[string]Filter{
		"lat 91":             InRadius("at", Place{Lat: 91}, 1),
		"NaN":                InRadius("at", Place{}, math.NaN()),
		"lon 181":            InBox("at", Place{}, Place{Lon: 181}),
		"three corners":      InPolygon("at", []Place{{}, {1, 1}, {0, 1}}, nil),
		"expected m or km":   parsed("at within 5 of (1, 2)"),
		"expected a longitu": parsed("at within 5 m of (1, east)"),
		"two places":         parsed("at within box ((1, 2))"),
		"? needs a number":   parsed("at within ? m of (1, 2)", "far"),
	} {
		if err := f.Err(); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}
