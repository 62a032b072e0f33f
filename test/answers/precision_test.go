package answers_test

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/segivf/segivf"
)

var everyPrecision = []segivf.Precision{segivf.Int8, segivf.Float32, segivf.Float16, segivf.Int6}

func TestExactBatchesEqualSingleSearches(t *testing.T) {
	perMetricIfLong(t, func(t *testing.T, metric segivf.Metric) {
		for _, precision := range everyPrecision {
			data := newCloud(t, 90, 40, 5, 0.5)
			c := newCorpus(t, segivf.Options{Dim: 40, Metric: metric, Precision: precision})
			c.addSegments(data, 100, 2100, 300)
			c.put(segivf.Doc{ID: "zero", Vector: make([]float32, 40)})
			c.put(segivf.Doc{ID: "twin", Vector: c.docs["000700"].Vector})
			c.remove("000003", "000900")
			c.refresh()
			queries := make([]segivf.Query, 120)
			for i, v := range data.draw(len(queries)) {
				queries[i] = segivf.Query{Vector: v, K: 1 + i%7*i%40, Exact: i%50 != 49}
				if i >= 90 {
					queries[i].Filter = segivf.Lt("n", 1000+i/110)
				}
				if i%9 == 0 {
					queries[i].Threshold = &c.search(segivf.Query{Vector: v, K: 6, Exact: true})[5].Score
				}
			}
			queries[1].Vector, queries[2].K = c.docs["twin"].Vector, math.MaxInt
			for i, hits := range must(c.SearchBatch(t.Context(), queries)) {
				if want := c.search(queries[i]); !reflect.DeepEqual(hits, want) {
					c.errorf("%v: query %d finds %v in a batch, and %v alone", precision, i, hits, want)
				}
				// With room for every row, none is ruled out before it has its score.
				all := queries[i]
				if all.K = math.MaxInt; all.Exact && i%4 == 1 && !reflect.DeepEqual(hits, c.search(all)[:len(hits)]) {
					c.errorf("%v: the hits of query %d are not the first of all rows", precision, i)
				}
			}
		}
	})
}

func TestAnExactBatchKeepsFewOfTheRowsThatTie(t *testing.T) {
	const rows = 20_000
	c := newCorpus(t, segivf.Options{Dim: 20, Metric: segivf.Dot})
	c.addSegments(newCloud(t, 93, 20, 0, 1), rows)
	c.put(segivf.Doc{ID: "000001", Vector: c.docs["000001"].Vector}) // in a later segment
	c.refresh()
	// Every row scores 0.
	queries := slices.Repeat([]segivf.Query{{Vector: make([]float32, 20), K: 3, Exact: true}}, 200)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	found := must(c.SearchBatch(t.Context(), queries))
	runtime.ReadMemStats(&after)
	for _, hits := range found {
		if got, want := hitIDs(hits), "000000 000001 000002"; got != want {
			t.Fatalf("found %q, want %q", got, want)
		}
	}
	if each := int(after.TotalAlloc-before.TotalAlloc) / len(queries); each > 4*rows {
		t.Errorf("each query takes %d bytes, among %d rows", each, rows)
	}
}

func TestPackedRecordsKeepTheirScoresAndVectors(t *testing.T) {
	for precision, loss := range map[segivf.Precision]float64{segivf.Float16: 3e-4, segivf.Int6: 0.04} {
		for _, dim := range []int{17, 96, 100} {
			t.Run(fmt.Sprint(precision, "/", dim), func(t *testing.T) {
				data := newCloud(t, 91, dim, 0, 1)
				c := newCorpus(t, segivf.Options{Dim: dim, Metric: segivf.L2, Precision: precision, NoCentre: true})
				c.addSegments(data, 1100, 30)
				q := segivf.Query{Vector: data.draw(1)[0], K: 2000, Exact: true, WithVectors: true}
				want := c.search(q)
				for _, h := range want {
					given := c.docs[h.ID].Vector
					most := 1.5 * loss * math.Sqrt(trueScore(segivf.Dot, given, given))
					if trueScore(segivf.L2, h.Vector, given) > most ||
						math.Abs(trueScore(segivf.L2, q.Vector, h.Vector)-float64(h.Score)) > 1e-4 {
						t.Fatalf("%v comes back as %v, with a score of %v", given, h.Vector, h.Score)
					}
				}
				var edits segivf.Batch
				edits.EditWhere(segivf.Lt("n", 50), func(fields map[string]any) error { return nil })
				c.ok(c.Write(t.Context(), &edits))
				same := func() {
					if !reflect.DeepEqual(c.search(q), want) {
						c.errorf("scores or vectors have changed")
					}
					c.wantOwnVectors(9)
				}
				c.inEveryState(same)
				c.reopen(segivf.Options{Reads: segivf.ReadRing})
				same()
			})
		}
	}
}

func TestFloat16RoundsToEvenAndRefusesWhatItCannotHold(t *testing.T) {
	c := newCorpus(t, segivf.Options{Dim: 20, Metric: segivf.Dot, Precision: segivf.Float16})
	padded := func(values ...float32) []float32 { return append(values, make([]float32, 20-len(values))...) }
	for _, x := range []float32{65505, -1e9, 6e-5} {
		wantInvalid(t, c.Upsert(t.Context(), segivf.Doc{ID: "out", Vector: padded(x)}), "float16", "65504")
	}
	wantInvalid(t, c.Upsert(t.Context(), segivf.Doc{ID: "nan", Vector: padded(1, float32(math.NaN()))}), "position 1")
	c.put(segivf.Doc{ID: "a", Vector: padded(-65504, 2049, 2051, 0.1, 0x1p-14, 0x3p-25, -0x5p-25, 0x1p-26)})
	c.inEveryState(func() {
		want := padded(-65504, 2048, 2052, 0x666p-14, 0x1p-14, 0x2p-24, -0x2p-24, 0)
		if got := must(c.Get(t.Context(), "a")).Vector; !slices.Equal(got, want) {
			c.errorf("got %v, want %v", got, want)
		}
		c.wantHits(segivf.Query{Vector: padded(1e9), K: 2}, "a")
	})
}

func TestPackedRecordsAreSmall(t *testing.T) {
	want := map[segivf.Precision]int64{segivf.Int8: 260, segivf.Float32: 1024, segivf.Float16: 512, segivf.Int6: 164}
	for precision, size := range want {
		c := newCorpus(t, segivf.Options{Dim: 256, Precision: precision, NoCentre: true})
		c.addSegments(newCloud(t, 92, 256, 0, 1), 50)
		if got := c.Stats().Segments[0].Columns[""].FineBytes; got != 50*size {
			t.Errorf("50 records of %v take %d bytes, want %d", precision, got, 50*size)
		}
	}
}

func TestInt6NeedsRaBitQ(t *testing.T) {
	_, err := segivf.Open(t.TempDir(), segivf.Options{Dim: 32, Precision: segivf.Int6, Coarse: segivf.Nitrox2})
	wantInvalid(t, err, "int6", "rabitq")
}
