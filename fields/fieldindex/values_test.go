package fieldindex

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
)

func everyThird(row int) bool { return row%3 == 1 }

// countedByReading returns the rows that have each boolean, number and string at a path.
func (s *source) countedByReading(path filter.Path, wanted bitset.Set) map[any]int {
	counts := map[any]int{}
	for row, encoded := range s.fields {
		if everyThird(row) || wanted != nil && !wanted.Has(row) {
			continue
		}
		own := map[any]bool{}
		values, _ := path.Values(encoded)
		for _, value := range values {
			if x, ok := value.(float64); ok && x == math.Trunc(x) && math.Abs(x) < 1<<63 {
				value = int64(x)
			}
			own[value] = true
		}
		for value := range own {
			counts[value]++
		}
	}
	return counts
}

func TestValuesAgreeWithReading(t *testing.T) {
	g := newGenerator(t)
	for _, rows := range []int{0, 1, 300, 2500} {
		s := newSource(t, rows, func(int) map[string]any { return g.object(3) })
		for range 60 {
			text := g.path()
			path, _ := filter.ParsePath(text)
			var wanted bitset.Set
			if share := pick(g, 0, 2, 1000); share > 0 {
				wanted = make(bitset.Set, bitset.Words(rows))
				for row := 0; row < rows; row += share {
					wanted.Add(row)
				}
			}
			walk := Walk{path, Scalars, g.IntN(2) == 0}
			v, err := NewValues(t.Context(), walk, s, wanted, everyThird)
			got := map[any]int{}
			for last := []byte(nil); err == nil; last = bytes.Clone(v.Key) {
				var more bool
				if more, err = v.Next(); !more {
					break
				}
				if last != nil && walk.Compare(last, v.Key) >= 0 || !slices.IsSorted(v.Rows) {
					t.Fatalf("%q: %q follows %q, with the rows %v", text, v.Key, last, v.Rows)
				}
				v.Count(func(key []byte, rows int) { got[filter.ValueOf(key)] += rows })
			}
			if want := s.countedByReading(path, wanted); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%q in %d rows: %v\n got %v\nwant %v", text, rows, err, got, want)
			}
		}
	}
}

func TestValuesReadNoRowsAndSurviveDamage(t *testing.T) {
	s := newSource(t, 200, func(row int) map[string]any { return map[string]any{"n": []any{row % 70, -1}} })
	path, _ := filter.ParsePath("n")
	walkAll := func(descending bool) (values int, err error) {
		v, err := NewValues(t.Context(), Walk{path, Scalars, descending}, s, nil, everyThird)
		for more := err == nil; more; values++ {
			more, err = v.Next()
		}
		return values - 1, err
	}
	s.reads = 0
	if values, err := walkAll(true); values != 71 || err != nil || s.reads != 0 {
		t.Fatalf("%d values, from %d reads: %v", values, s.reads, err)
	}
	for i := range s.index {
		for _, flip := range []byte{1, 0x80} {
			s.index[i] ^= flip
			if _, err := walkAll(flip == 1); err != nil && !errors.Is(err, ErrDamaged) {
				t.Fatal(err)
			}
			s.index[i] ^= flip
		}
	}
}

// place favours the poles and the antimeridian, and whole degrees, which lie on edges.
func (g generator) place() filter.Place {
	degrees := func(most float64) float64 {
		x := pick(g, most, most-g.Float64(), most-5*g.Float64(), most*g.Float64(), float64(g.IntN(4)))
		return x * pick(g, -1.0, 1)
	}
	return filter.Place{Lat: degrees(90), Lon: degrees(180)}
}

func TestAreasAgreeWithEvaluator(t *testing.T) {
	g := newGenerator(t)
	stored := func() any {
		p := g.place()
		return map[string]any{"lat": p.Lat, "lon": p.Lon}
	}
	s := newSource(t, 1000, func(int) map[string]any {
		at := pick(g, stored(), stored(), any([]any{stored(), stored()}), g.value(1))
		return map[string]any{"at": at, "stops": []any{map[string]any{"at": stored()}}}
	})
	telling := 0
	for range 200 {
		path, turned := pick(g, "at", "$.at", "at[1]", "stops.at"), g.place()
		turned.Lon = math.Mod(turned.Lon+360, 360)
		f := pick(g, filter.InRadius(path, g.place(), math.Pow(10, 4+3.4*g.Float64())),
			filter.InBox(path, g.place(), g.place()),
			filter.InPolygon(path, []filter.Place{g.place(), g.place(), turned}))
		if path == "at" && g.IntN(3) == 0 {
			f = filter.Nested("stops", f)
		}
		if s.check(t, f, path) > 0 {
			telling++
		}
	}
	if telling < 100 {
		t.Errorf("only %d areas held a place", telling)
	}
}

func TestAnAreaReadsOnlyTheRowsInItsBox(t *testing.T) {
	s := newSource(t, 100*100, func(row int) map[string]any {
		return map[string]any{"at": map[string]any{"lat": row/100 - 50, "lon": (row%100+310)%360 - 180}}
	})
	s.reads = 0
	rows, err := Select(t.Context(), filter.InRadius("at", filter.Place{Lon: 180}, 230_000), s)
	if found := bitset.Set(rows).Count(); err != nil || found != 13 || s.reads != 25 {
		t.Errorf("%d rows, from %d reads: %v", found, s.reads, err)
	}
}
