package hotstart

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"
)

func cellsFor(n int) int { return int(8 * math.Sqrt(float64(n))) }

// measure times Train and Assign, and reports the largest live heap beyond that at the start.
func measure(b *testing.B, points Points, seed *Seed) {
	live := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	base, done, peak := live(), make(chan struct{}), make(chan uint64)
	go func() {
		most := base
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-tick:
				runtime.GC()
				most = max(most, live())
			case <-done:
				peak <- most
				return
			}
		}
	}()
	defer func() {
		close(done)
		b.ReportMetric(float64(<-peak-base)/(1<<20), "heap-MiB")
	}()
	for b.Loop() {
		m, err := Train(b.Context(), points, seed, Config{Cells: cellsFor(points.N), Workers: runtime.GOMAXPROCS(0)})
		if err == nil {
			err = m.Assign(b.Context(), points, oneCopy, func(int, int, []byte, []uint32) {})
		}
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(100*float64(m.Skipped)/float64(max(m.Skipped+m.Visited, 1)), "%skipped")
	}
	b.ReportMetric(float64(b.N*points.N)/b.Elapsed().Seconds(), "rows/s")
}

// BenchmarkScale makes each row from the halves of two, so that many need little memory.
func BenchmarkScale(b *testing.B) {
	for _, size := range [][2]int{{1e5, 128}, {1e6, 128}, {1e7, 128}, {1e5, 1024}, {1e6, 1024}} {
		n, dim := size[0], size[1]
		b.Run(fmt.Sprintf("rows=%d/dim=%d", n, dim), func(b *testing.B) {
			const kinds, each = 100, 256
			halves := topics(1, kinds*each, dim, 0, kinds)
			measure(b, Points{N: n, Dim: dim, Read: func(row int, dst []byte) {
				h := mix(row)
				copy(dst[:dim/2], halves.record(int(h>>32%each*kinds+h%kinds)))
				copy(dst[dim/2:], halves.record(int(h>>48%each*kinds + h%kinds))[dim/2:])
			}}, nil)
		})
	}
}

func BenchmarkStart(b *testing.B) {
	const n = 200000
	rows := topics(1, n, 256, 0, 200)
	seed := func(b *testing.B, part int) *Seed {
		first := Table{rows.Dim, rows.Records[:part*(rows.Dim+4)]}
		return build(b, first, nil, Config{Cells: cellsFor(part), Workers: 2}, oneCopy).seed(part)
	}
	b.Run("cold", func(b *testing.B) { measure(b, rows.points(), nil) })
	b.Run("kept", func(b *testing.B) { measure(b, rows.points(), seed(b, n*2/3)) })
	b.Run("split", func(b *testing.B) { measure(b, rows.points(), seed(b, n/10)) })
}

func BenchmarkDegenerate(b *testing.B) {
	const n, dim = 50000, 128
	rng := rand.New(rand.NewPCG(1, 1))
	noise := encode(n, dim, func(_ int, v []float32) {
		for i := range v {
			v[i] = uniform(rng)
		}
	})
	for name, rows := range map[string]Table{
		"random":  noise,
		"copies":  {dim, slices.Concat(slices.Repeat(noise.record(100), n-100), noise.Records[:100*(dim+4)])},
		"five":    {dim, slices.Repeat(noise.Records[:5*(dim+4)], n/5)},
		"zeros":   encode(n, dim, func(int, []float32) {}),
		"outlier": join(noise, encode(1, dim, func(_ int, v []float32) { v[0] = 4e18 })),
	} {
		b.Run(name, func(b *testing.B) { measure(b, rows.points(), nil) })
	}
}
