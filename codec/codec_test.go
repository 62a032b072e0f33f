package codec

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/segivf/segivf/internal/simd"
)

var update = flag.Bool("update", false, "rewrite the golden file, which changes the file format")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pattern is a vector that is the same on every machine, with values from -1 to 1.
func pattern(dim, seed int) []float32 {
	v := make([]float32, dim)
	for i := range v {
		v[i] = float32((i*i*31+i*17+seed*57)%257-128) / 128
	}
	return v
}

func normal(random *rand.Rand, about []float32) []float32 {
	v := slices.Clone(about)
	for i := range v {
		v[i] += float32(random.NormFloat64())
	}
	return v
}

func dot(a, b []float32) (sum float64) {
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}

func rotated(v []float32) []float32 {
	src, dst := make([]float32, roundUp(len(v), 16)), make([]float32, roundUp(len(v), 16))
	copy(src, v)
	rotationFor(len(v)).apply(dst, src)
	return dst[:len(v)]
}

// slot is a vector in all its encoded forms, in one lane of a block.
type slot struct{ record, code, block, tail []byte }

func encode(t *testing.T, c *Codec, v []float32) (record, code, point []byte) {
	var scratch Scratch
	record, code, point = make([]byte, c.RecordSize), make([]byte, c.CodeSize), make([]byte, c.PointSize())
	if err := c.Encode(&scratch, v, record, code); err != nil {
		t.Fatal(err)
	}
	c.Point(&scratch, record, point)
	return record, code, point
}

func centroidAt(t *testing.T, c *Codec, v []float32) *Centroid {
	_, _, point := encode(t, c, v)
	return new(c.Centroid(point))
}

func place(t *testing.T, c *Codec, m *Centroid, v []float32, block []byte, lane int) slot {
	record, code, point := encode(t, c, v)
	s := slot{record, code, block, make([]byte, c.TailSize())}
	corrections, _ := c.Place(m, point, code)
	c.PutSlot(block, lane, code, corrections)
	c.PutTail(s.tail, uint32(1000+lane), code, corrections)
	return s
}

func emptyBlock(size int) []byte {
	block := make([]byte, size)
	ClearBlock(block)
	return block
}

func TestGeneratorIsSplitMix64(t *testing.T) {
	random := splitMix(0)
	for _, want := range []uint64{0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4, 0x06c45d188009454f} {
		if got := random.next(); got != want {
			t.Errorf("got %#x, want %#x", got, want)
		}
	}
}

func specOf(dim int, metric Metric, precision Precision, coarse Coarse) Spec {
	return Spec{Dim: dim, Metric: metric, Precision: precision, Coarse: coarse}.WithPrefix()
}

func goldenText(t *testing.T) string {
	var out strings.Builder
	for _, dim := range []int{1, 2, 3, 7, 100, 768, MaxDim} {
		v := rotated(pattern(dim, 1))
		fmt.Fprintf(&out, "rotation %d: %v... %.8x\n", dim, v[:min(dim, 3)], sha256.Sum256(fmt.Append(nil, v)))
	}
	for _, dim := range []int{3, 25, 100, 768, 1536} {
		for _, spec := range []Spec{
			specOf(dim, Cosine, Int8, Nitrox2), specOf(dim, Dot, Int8, Nitrox2), specOf(dim, L2, Float32, Nitrox2),
			specOf(dim, L2, Int8, RaBitQ), specOf(dim, Cosine, Float32, Hamming),
		} {
			centre := pattern(dim, 2)
			for i := range centre {
				centre[i] /= 64
			}
			c := must(New(spec, centre))
			m, route := centroidAt(t, c, pattern(dim, 3)), emptyBlock(c.RouteBlockSize())
			c.PutRoute(route, 5, m, 0.75)
			s := place(t, c, m, pattern(dim, 1), emptyBlock(c.BlockSize()), 5)
			fmt.Fprintf(&out, "%d %v %v %v: header %x",
				dim, spec.Metric, spec.Precision, spec.Coarse, s.code[:codeHeader])
			for _, part := range [][]byte{s.record, s.code, s.block, s.tail, route} {
				fmt.Fprintf(&out, " %d:%.4x", len(part), sha256.Sum256(part))
			}
			out.WriteByte('\n')
		}
	}
	for _, dim := range []int{25, 768} {
		for _, precision := range []Precision{Float16, Int6} {
			c := must(New(Spec{Dim: dim, Metric: L2, Precision: precision, Coarse: RaBitQ}, pattern(dim, 2)))
			record, _, _ := encode(t, c, scaled(pattern(dim, 1), 0.3))
			packed := make([]byte, c.StoredSize)
			c.Pack(packed, record)
			fmt.Fprintf(&out, "%d %v: packed %d:%.8x\n", dim, precision, len(packed), sha256.Sum256(packed))
		}
	}
	return out.String()
}

func TestEncodedBytesArePinned(t *testing.T) {
	const golden = "../testdata/codes.txt"
	if *update {
		if err := os.WriteFile(golden, []byte(goldenText(t)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want := strings.Fields(string(must(os.ReadFile(golden))))
	for _, set := range simd.Available() {
		restore := simd.Use(set)
		if got := goldenText(t); !slices.Equal(strings.Fields(got), want) {
			t.Errorf("the %v kernels differ from %s:\n%s", set, golden, got)
		}
		restore()
	}
}

func TestRotationIsOrthogonalAndMixes(t *testing.T) {
	for _, dim := range []int{1, 2, 3, 15, 16, 17, 100, 769, 4096, MaxDim} {
		var images [][]float32
		for axis := dim - 1; axis >= 0; axis -= 1 + dim/20 {
			v, back := make([]float32, dim), make([]float32, dim)
			v[axis] = 1
			image := rotated(v)
			for _, other := range images {
				if d := dot(image, other); math.Abs(d) > 1e-5 {
					t.Fatalf("dimension %d: axis %d has a dot product of %v with another", dim, axis, d)
				}
			}
			images = append(images, image)
			rotationFor(dim).undo(back, slices.Clone(image))
			if math.Abs(length(image)-1) > 1e-5 || math.Abs(float64(back[axis])-1) > 1e-5 ||
				math.Abs(length(back)-1) > 1e-5 {
				t.Fatalf("dimension %d: axis %d gets length %v, and comes back as %v",
					dim, axis, length(image), back[axis])
			}
			if peak := simd.Peak(image); dim >= 100 && peak > 6/sqrt(float32(dim)) {
				t.Errorf("dimension %d: axis %d keeps a coordinate of %v", dim, axis, peak)
			}
		}
	}
}

func TestSlotsGiveBackTheirCodes(t *testing.T) {
	for _, coarse := range []Coarse{Nitrox2, Hamming, RaBitQ} {
		for _, dim := range []int{1, 8, 31, 32, 33, 64, 65, 100, 769, 1153, 3072} {
			c := must(New(specOf(dim, L2, Int8, coarse), pattern(dim, 20)))
			m, block := centroidAt(t, c, pattern(dim, 21)), emptyBlock(c.BlockSize())
			var slots []slot
			for lane := range simd.BlockSlots {
				slots = append(slots, place(t, c, m, pattern(dim, lane), block, lane))
			}
			for lane, s := range slots {
				got := bytes.Repeat([]byte{0xff}, c.CodeSize)
				c.GetCode(got, block, lane, s.tail)
				if !bytes.Equal(got, s.code) || TailRow(&s.tail[0]) != uint32(1000+lane) {
					t.Fatalf("%v, lane %d: got %x, want %x", c.Spec, lane, got, s.code)
				}
			}
		}
	}
}

// An estimate's error, over the allowance that Aim makes for one standard error, should have a mean
// of 0 and a root mean square of 1.
func TestStandardErrorsAreAsStated(t *testing.T) {
	const seed = 1
	t.Logf("seed %d", seed)
	for _, spec := range []Spec{
		specOf(64, L2, Int8, Nitrox2), specOf(100, Dot, Int8, Nitrox2), specOf(384, L2, Float32, Nitrox2),
		specOf(100, L2, Int8, RaBitQ), specOf(1200, Dot, Int8, Nitrox2), specOf(1536, L2, Int8, Nitrox2),
	} {
		random, origin := rand.New(rand.NewPCG(seed, 0)), make([]float32, spec.Dim)
		c := must(New(spec, origin))
		var sums, squares, counts [2]float64
		for range 100 {
			middle := normal(random, origin)
			m, block, v := centroidAt(t, c, middle), emptyBlock(c.BlockSize()), normal(random, middle)
			var q Query
			if err := q.Prepare(c, v); err != nil {
				t.Fatal(err)
			}
			for lane := range simd.BlockSlots {
				row := normal(random, middle)
				s := place(t, c, m, row, block, lane)
				estimates := func(errors float32) (both [2]float32) {
					aim := q.Aim(Approach{float32(dot(v, middle)), m.Square}, errors, errors)
					run := simd.Run{Blocks: block, Cutoff: float32(math.Inf(-1))}
					pool := simd.Pool{
						Scores: make([]float32, 16), Sums: make([]int32, 16),
						Slots: make([]uint32, 16), Tags: make([]uint32, 16),
					}
					q.Scan(&run, aim)
					if simd.Scan(&run, &pool); pool.N != lane+1 {
						t.Fatalf("%d slots of %d passed", pool.N, lane+1)
					}
					if both[0] = pool.Scores[lane]; c.Refines() {
						var bits [1]int32
						q.TailDots(bits[:], []*byte{&s.tail[0]})
						both[1] = q.Refine(&aim, &s.tail[0], pool.Sums[lane], bits[0])
					}
					return both
				}
				plain, raised := estimates(0), estimates(1)
				for i := range c.planes() {
					z := (float64(plain[i]-c.bias(float32(dot(row, row)))) - dot(v, row)) / float64(raised[i]-plain[i])
					sums[i], squares[i], counts[i] = sums[i]+z, squares[i]+z*z, counts[i]+1
				}
			}
		}
		for i := range c.planes() {
			mean, size := sums[i]/counts[i], math.Sqrt(squares[i]/counts[i])
			t.Logf("%v, %d planes: mean %.2f, size %.2f", spec, i+1, mean, size)
			if !(math.Abs(mean) < 0.15 && size > 0.85 && size < 1.1) {
				t.Fail()
			}
		}
	}
}

func TestCentreLeavesOutZerosAndOutliers(t *testing.T) {
	sample := [][]float32{
		{1e6, 1e6}, {0, 0}, {0, 0}, {float32(math.NaN()), 1}, {1}, {9, 20}, {11, 20}, {10, 19}, {10, 21},
	}
	raw := must(New(specOf(2, L2, Int8, Nitrox2), nil))
	if got := must(raw.WithCentre(sample)).Centre(); !slices.Equal(got, []float32{10, 20}) {
		t.Errorf("the centre is %v", got)
	}
	if got := must(raw.WithCentre(sample[1:3])).Centre(); !slices.Equal(got, []float32{0, 0}) {
		t.Errorf("the centre of zero rows is %v", got)
	}
}
