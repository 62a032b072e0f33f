package answers_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/simd"
)

// widened mixes vectors into more dimensions. Their neighbours then stand out as an embedding's do.
func widened(vectors, axes [][]float32) [][]float32 {
	wide := make([][]float32, len(vectors))
	for i, v := range vectors {
		wide[i] = make([]float32, len(axes[0]))
		for axis, x := range v {
			for j, y := range axes[axis] {
				wide[i][j] += x * y
			}
		}
	}
	return wide
}

// From 1,152 dimensions on, a scan reads only a prefix of each code.
func TestRecallHoldsInWideColumns(t *testing.T) {
	skipIfShort(t)
	const latent, tenants = 24, 3
	for _, test := range []struct {
		dim, rows int
		metric    segivf.Metric
	}{{1153, 3300, segivf.Cosine}, {1536, 2200, segivf.Dot}, {2050, 2200, segivf.L2}, {16384, 400, segivf.L2}} {
		t.Run(fmt.Sprint(test.metric, "/", test.dim), func(t *testing.T) {
			data, axes := newCloud(t, 95, latent, 20, 1), newCloud(t, 96, test.dim, 0, 1).draw(latent)
			options := segivf.Options{Dim: test.dim, Metric: test.metric, Tenant: "tenant", NoCentre: test.rows < 2048}
			c := newCorpus(t, options)
			add := func(rows int) {
				c.addWith(widened(data.draw(rows), axes), func(n int) map[string]any {
					return map[string]any{"n": n, "tenant": n % tenants}
				})
				c.ok(c.Commit(t.Context()))
			}
			add(test.rows)
			add(30) // to the log
			queries := widened(data.draw(30), axes)
			exams := []*exam{c.exam(queries), c.examWhere(queries, segivf.Query{Filter: segivf.Eq("tenant", 0)},
				func(d segivf.Doc) bool { return numberOf(d)%tenants == 0 })}
			q := segivf.Query{K: 10, Margin: keepToCells}
			holds := func() {
				for _, e := range exams {
					e.wantRecall(q, 0.93)
					// With few rows to rerank, nothing makes up for misread codes.
					e.wantRecall(segivf.Query{K: 10, Probes: 1000, Rerank: 20}, 0.93)
				}
				if test.metric != segivf.Dot { // under which a vector need not be its own best hit
					c.wantOwnVectors(97)
				}
			}
			holds()
			c.state = "recentred"
			c.ok(c.CompactWith(t.Context(), segivf.CompactOptions{Recentre: true}))
			c.reopen(segivf.Options{})
			c.reopen(options)
			c.ok(c.Check(t.Context()))
			holds()

			q.Vector = queries[0]
			want, explained := c.explained(q)
			if explained.ExactSegments > 0 || explained.Records > test.rows/4 {
				t.Errorf("the codes rule out too little: %+v", explained)
			}
			for _, set := range simd.Available() {
				restore := simd.Use(set)
				got := c.search(q)
				restore()
				if !reflect.DeepEqual(got, want) {
					t.Errorf("%v finds %v, want %v", set, got, want)
				}
			}
		})
	}
}
