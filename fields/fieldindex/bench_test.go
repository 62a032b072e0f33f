package fieldindex

import (
	"fmt"
	"io"
	"testing"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
)

const benchRows = 342_000

// benchSource has three random fields: one of 100 strings, one of 10,000 integers, and a float.
func benchSource(b *testing.B, rows int) *source {
	g := newGenerator(b)
	return newSource(b, rows, func(int) map[string]any {
		return map[string]any{"tag": fmt.Sprint("tag", g.IntN(100)), "user": g.IntN(10_000), "score": g.Float64()}
	})
}

func BenchmarkWrite(b *testing.B) {
	for _, rows := range []int{100, benchRows} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			s := benchSource(b, rows)
			b.ReportAllocs()
			for b.Loop() {
				if err := Write(b.Context(), io.Discard, rows, s.Fields, 256<<20, dirtyScratch); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
			b.ReportMetric(float64(len(s.index))/float64(rows), "B/row")
		})
	}
}

func BenchmarkSelect(b *testing.B) {
	s, g := benchSource(b, benchRows), newGenerator(b)
	tags := func(n int) (names []string) {
		for _, i := range g.Perm(100)[:n] {
			names = append(names, fmt.Sprint("tag", i))
		}
		return names
	}
	share := func(width float64) filter.Filter {
		return filter.Range("score", filter.Bounds{Gte: 0.037, Lt: 0.037 + width})
	}
	for _, c := range []struct {
		name string
		f    filter.Filter
	}{
		{"Eq/user", filter.Eq("user", 77)},
		{"Eq/tag", filter.Eq("tag", "tag7")},
		{"In/10tags", filter.In("tag", tags(10))},
		{"In/50tags", filter.In("tag", tags(50))},
		{"In/90tags", filter.In("tag", tags(90))},
		{"In/100users", filter.In("user", g.Perm(10_000)[:100])},
		{"Range/0.01", share(0.0001)},
		{"Range/10", share(0.1)},
		{"Range/50", share(0.5)},
		{"Range/90", share(0.9)},
		{"And", filter.And(share(0.5), filter.Not(filter.Eq("tag", "tag7")))},
		{"Contains", filter.Contains("tag", "7")},
	} {
		b.Run(c.name, func(b *testing.B) {
			var set bitset.Set
			for b.Loop() {
				var err error
				set, err = Select(b.Context(), c.f, s)
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(100*float64(set.Count())/benchRows, "%matched")
		})
	}
}

func BenchmarkPlacesAndValues(b *testing.B) {
	g := newGenerator(b)
	s := newSource(b, 200_000, func(row int) map[string]any {
		at := map[string]any{"lat": 180*g.Float64() - 90, "lon": 360*g.Float64() - 180}
		return map[string]any{"at": at, "price": g.Float64(), "tag": row % 100}
	})
	b.Run("radius", func(b *testing.B) {
		for b.Loop() {
			if _, err := Select(b.Context(), filter.InRadius("at", filter.Place{Lat: 50}, 100_000), s); err != nil {
				b.Fatal(err)
			}
		}
	})
	for name, field := range map[string]string{"page": "price", "facet": "tag"} {
		path, _ := filter.ParsePath(field)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				v, err := NewValues(b.Context(), Walk{path, Scalars, true}, s, nil, everyThird)
				for i := 0; i < 100 && err == nil; i++ {
					_, err = v.Next()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
