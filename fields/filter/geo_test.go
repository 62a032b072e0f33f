package filter

import (
	"math"
	"math/rand/v2"
	"testing"
)

// A polygon whose corners lie on a circle holds what is nearer to the centre than its edges are, and none of them.
func TestPolygonsOfManyCorners(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	at := func(radius, angle float64) Place { return Place{radius * math.Sin(angle), radius * math.Cos(angle)} }
	for _, n := range []int{15, 16, 17, 1000, 65_536} {
		var outline, hole []Place
		for i := range n {
			angle := 2 * math.Pi * float64(i) / float64(n)
			outline, hole = append(outline, at(10, angle)), append(hole, at(5, -angle))
		}
		holds := InPolygon("at", outline, hole).Root().Area
		for range 200 {
			angle, corner := 2*math.Pi*random.Float64(), random.IntN(n)
			if holds(at(4.8, angle)) || !holds(at(5.01, angle)) || !holds(at(9.7, angle)) || holds(at(10.01, angle)) {
				t.Fatalf("with %d corners, it is wrong at the angle %v", n, angle)
			}
			if holds(outline[corner]) || holds(hole[corner]) {
				t.Fatalf("with %d corners, it holds corner %d", n, corner)
			}
		}
	}
}
