package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"
)

// byteVectors returns n vectors with magnitudes up to peak. The first two have only the largest.
func byteVectors(random *rand.Rand, n, width, peak int) (vectors [][]int8, records []*byte) {
	for i := range n {
		v := make([]int8, width)
		for j := range v {
			v[j] = int8(random.IntN(2*peak+1) - peak)
			if i < 2 {
				v[j] = int8(peak - 2*i*peak)
			}
		}
		vectors, records = append(vectors, v), append(records, (*byte)(unsafe.Pointer(&v[0])))
	}
	return vectors, records
}

func dotOf(a, b []int8) (sum int32) {
	for i, x := range a {
		sum += int32(x) * int32(b[i])
	}
	return sum
}

func sumsOf(vectors [][]int8) []int32 {
	sums := make([]int32, len(vectors))
	for i, v := range vectors {
		for _, x := range v {
			sums[i] += int32(x)
		}
	}
	return sums
}

func TestPanelDots(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 1))
		var p Panel
		for range 100 {
			width, peak := 16*(1+random.IntN(12)), narrowPeak+random.IntN(2)*(127-narrowPeak)
			lanes, _ := byteVectors(random, 1+random.IntN(PanelLanes), width, peak)
			rows, records := byteVectors(random, random.IntN(40), width, 127)
			products, dots, squares := make([]Products, len(rows)), make([]int32, len(rows)), make([]int32, len(rows))
			p.Load(lanes)
			p.Dots(products, records, sumsOf(rows))
			for i, lane := range lanes {
				ByteDotsAndSquares(dots, squares, lane, records)
				for r, row := range rows {
					want := dotOf(lane, row)
					wantValues(t, "Panel.Dots and ByteDotsAndSquares",
						[]int32{products[r][i], dots[r], squares[r]}, want, want, dotOf(row, row))
				}
			}
		}
	})
}

func TestPanelKernelsStayWithinRecords(t *testing.T) {
	region := guarded(t, 1)
	onEverySet(t, func(t *testing.T) {
		for width := 16; width <= 144; width += 16 {
			last := region[len(region)-width:]
			last[width-1] = 3
			q, records := unsafe.Slice((*int8)(unsafe.Pointer(&last[0])), width), []*byte{&region[0], &last[0]}
			var p Panel
			products, dots, squares := make([]Products, 2), make([]int32, 2), make([]int32, 2)
			p.Load([][]int8{q})
			p.Dots(products, records, []int32{0, 3})
			ByteDotsAndSquares(dots, squares, q, records)
			wantValues(t, "the last record", []int32{products[1][0], dots[1], squares[1]}, 9, 9, 9)
		}
	})
}

func TestSift(t *testing.T) {
	onEverySet(t, func(t *testing.T) {
		var s Sieve
		products := make([]Products, 3)
		for i := range PanelLanes {
			s.Scales[i], s.Floors[i] = 0.5, 21
			products[0][i], products[1][i] = int32(i), int32(-i)
		}
		s.Floors[3] = float32(math.NaN())
		passed := make([]uint64, 3)
		s.Sift(passed, products, []float32{4, 2, 1}, []float32{1, 22, infinity})
		wantValues(t, "Sift", passed, math.MaxUint64&^(1<<10-1)|1<<3, 0b1011, math.MaxUint64)
	})
}

func BenchmarkPanelDots(b *testing.B) {
	for _, width := range []int{128, 768} {
		benchSets(b, fmt.Sprint(width), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 1))
			lanes, _ := byteVectors(random, PanelLanes, width, FastestPeak())
			rows, records := byteVectors(random, 4*PanelRecords, width, 127)
			products, sums := make([]Products, len(rows)), sumsOf(rows)
			var p Panel
			p.Load(lanes)
			for b.Loop() {
				p.Dots(products, records, sums)
			}
			b.ReportMetric(float64(b.N*PanelLanes*len(rows)*width)/float64(b.Elapsed()), "products/ns")
		})
	}
}
