package answers_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/internal/simd"
)

// updating reads the -update flag, which all the golden files of this package share.
func updating() bool { return flag.Lookup("update").Value.String() == "true" }

func init() {
	if flag.Lookup("update") == nil {
		flag.Bool("update", false, "rewrite the golden files")
	}
}

// addSegments makes a segment of each size, and numbers its rows in the fields n and third.
func (c *corpus) addSegments(data *cloud, sizes ...int) {
	c.t.Helper()
	for _, size := range sizes {
		c.addWith(data.draw(size), func(n int) map[string]any { return map[string]any{"n": n, "third": n % 3} })
		c.refresh()
	}
	c.ok(hidden.Of(c.Index).AwaitIdle(c.t.Context()))
}

func TestRecallTargetsHold(t *testing.T) {
	skipIfShort(t)
	for shape, clusters := range map[string]int{"clustered": 40, "structureless": 0} {
		for _, metric := range everyMetric {
			t.Run(shape+"/"+metric.String(), func(t *testing.T) {
				data := newCloud(t, 40, 32, clusters, 1)
				c := newCorpus(t, segivf.Options{Dim: 32, Metric: metric, Precision: segivf.Float32})
				c.addSegments(data, 3500, 1500, 1300, 1100, 200)
				queries := data.draw(200)
				exams := []*exam{c.exam(queries), c.examWhere(queries, segivf.Query{Filter: segivf.Eq("third", 0)},
					func(d segivf.Doc) bool { return numberOf(d)%3 == 0 })}
				holds := func() {
					for _, e := range exams {
						for k, count := range map[int]int{1: 200, 10: 80, 100: 25} {
							some := *e
							some.similarities = e.similarities[:count]
							for _, target := range []float64{0.8, 0.95, 0.99, 1} {
								// Two standard errors of the sample, whose hits go together within a query.
								sample := float64(count * min(k, 5))
								slack := min(0.02, 0.4*(1-target)) + 2*math.Sqrt(target*(1-target)/sample)
								some.wantRecall(segivf.Query{K: k, Recall: target}, target-slack)
							}
						}
					}
				}
				holds()
				c.compact()
				holds()
			})
		}
	}
}

func TestRecallIsAsReviewed(t *testing.T) {
	skipIfShort(t)
	const golden, tolerance = "../../testdata/recall.txt", 0.02
	lines := []string{"metric precision code: recall@10 and recall@100 of a default Query, " +
		"then recall@10 with 4 Probes, with Rerank 20, and with Exact"}
	for _, metric := range everyMetric {
		var e *exam
		for _, precision := range []segivf.Precision{segivf.Int8, segivf.Float32} {
			for _, coarse := range []segivf.Coarse{segivf.Nitrox2, segivf.RaBitQ, segivf.Hamming} {
				data := newCloud(t, 41, 96, 10, 1)
				c := newCorpus(t, segivf.Options{Dim: 96, Metric: metric, Precision: precision, Coarse: coarse})
				c.addWith(data.draw(2500), func(int) map[string]any { return nil })
				if c.refresh(); e == nil {
					e = c.exam(data.draw(60))
				}
				e.corpus = c
				line := fmt.Sprintf("%-6v %-7v %-7v", metric, precision, coarse)
				for _, q := range []segivf.Query{
					{K: 10}, {K: 100}, {K: 10, Probes: 4}, {K: 10, Rerank: 20}, {K: 10, Exact: true},
				} {
					line += fmt.Sprintf(" %.3f", e.recall(q))
				}
				lines = append(lines, line)
			}
		}
	}
	got := strings.Join(lines, "\n") + "\n"
	if updating() {
		check(os.WriteFile(golden, []byte(got), 0o644))
	}
	want := string(must(os.ReadFile(golden)))
	if !slices.EqualFunc(strings.Fields(got), strings.Fields(want), func(a, b string) bool {
		x, errX := strconv.ParseFloat(a, 64)
		y, errY := strconv.ParseFloat(b, 64)
		return a == b || errX == nil && errY == nil && math.Abs(x-y) <= tolerance
	}) {
		t.Errorf("recall differs from %s by over %v. Review it, and run with -update:\n%s", golden, tolerance, got)
	}
}

func TestQueryOptions(t *testing.T) {
	skipIfShort(t)
	perMetric(t, func(t *testing.T, metric segivf.Metric) {
		data := newCloud(t, 42, 32, 10, 1)
		c := newCorpus(t, segivf.Options{Dim: 32, Metric: metric, Precision: segivf.Float32})
		c.addSegments(data, 4000)
		e := c.exam(data.draw(40))
		rises := func(name string, queries ...segivf.Query) {
			var recalls []float64
			for _, q := range queries {
				q.K = 10
				recalls = append(recalls, e.recall(q))
			}
			if last := recalls[len(recalls)-1]; !slices.IsSorted(recalls) || recalls[0] > 0.95 || last < 0.99 {
				t.Errorf("recall goes %.3f with %s", recalls, name)
			}
		}
		rises("Probes", segivf.Query{Probes: 2}, segivf.Query{Probes: 8}, segivf.Query{Probes: 1000})
		rises("Probes beside Recall", segivf.Query{Probes: 2, Recall: 1}, segivf.Query{Recall: 1})
		// Without Probes, more rows are scored on the way.
		rises("Rerank", segivf.Query{Probes: 1000, Rerank: 10}, segivf.Query{Probes: 1000, Rerank: 20},
			segivf.Query{Recall: 1, Rerank: 500})
		rises("Margin", segivf.Query{Recall: 1, Margin: 1}, segivf.Query{Recall: 1, Margin: 0.9},
			segivf.Query{Recall: 1, Margin: 0.1})
		e.wantRecall(segivf.Query{K: 100, Exact: true, Probes: 1, Rerank: 1, Recall: 0.1}, 1)

		worst, found := float32(similarityOf(metric, math.Inf(-1))), 0
		for _, v := range e.queries {
			all := c.search(segivf.Query{Vector: v, K: 200, Exact: true})
			c.wantHits(segivf.Query{Vector: v, K: math.MaxInt, Exact: true, Threshold: &all[20].Score},
				hitIDs(all[:20]))
			c.wantHits(segivf.Query{Vector: v, K: 5, Recall: 1, Threshold: &all[20].Score}, hitIDs(all[:5]))
			c.wantHits(segivf.Query{Vector: v, K: 5, Threshold: &all[0].Score}, "")
			c.wantHits(segivf.Query{Vector: v, K: 5, Threshold: new(-worst)}, "")
			found += len(c.search(segivf.Query{Vector: v, K: 1000, Threshold: &all[20].Score}))
			if hits := c.search(segivf.Query{Vector: v, K: 200, Probes: 1, Threshold: &worst}); len(hits) != 200 {
				t.Fatalf("a threshold that all pass leaves %d hits of 200", len(hits))
			}
		}
		if want := 20 * len(e.queries); found > want || found < want*93/100 {
			t.Errorf("found %d of the %d rows that pass their thresholds", found, want)
		}
	})
}

func TestEveryWayToSearchAgrees(t *testing.T) {
	for i, coarse := range []segivf.Coarse{segivf.Nitrox2, segivf.RaBitQ, segivf.Hamming} {
		t.Run(coarse.String(), func(t *testing.T) {
			sizes, count := []int{9000, 1500, 100}, 300
			if testing.Short() {
				sizes, count = []int{1100, 100}, 10
			}
			data := newCloud(t, 43, 40, 0, 1)
			c := newCorpus(t, segivf.Options{Dim: 40, Metric: everyMetric[i], Coarse: coarse, NoCentre: true})
			c.addSegments(data, sizes...)
			for n := 0; n < c.added; n += 11 {
				c.remove(numberedID(n))
			}
			c.reopen(segivf.Options{ReadOnly: true, Reads: segivf.ReadMapped, NoPin: true})
			kinds := []segivf.Query{
				{K: 1}, {K: 10, WithFields: true}, {K: 100}, {K: 10, Recall: 1}, {K: 10, Probes: 200, Rerank: 30},
				{K: 5, Exact: true},
				{K: 10, Filter: segivf.Eq("third", 1)}, {K: 10, Filter: segivf.Lt("n", 30)},
				{K: 10, Margin: 0.9}, {K: 20, Threshold: new(float32(0.3))},
			}
			var (
				queries []segivf.Query
				want    [][]segivf.Hit
			)
			for i, v := range data.draw(count) {
				q := kinds[i%len(kinds)]
				q.Vector = v
				queries, want = append(queries, q), append(want, c.search(q))
			}
			agree := func(way string, threads int) {
				for i, q := range queries[:min(count, 30)] {
					if q.Threads = threads; !reflect.DeepEqual(c.search(q), want[i]) {
						t.Errorf("%s: query %d finds %v, want %v", way, i, c.search(q), want[i])
					}
				}
			}
			if !reflect.DeepEqual(must(c.SearchBatch(t.Context(), queries)), want) {
				t.Error("SearchBatch differs from Search")
			}
			agree("8 threads", 8)
			for _, set := range simd.Available() {
				restore := simd.Use(set)
				agree(set.String(), 0)
				restore()
			}
			c.reopen(segivf.Options{ReadOnly: true, Reads: segivf.ReadRing})
			c.ok(hidden.Of(c.Index).AwaitIdle(t.Context()))
			agree("pinned, through the ring", 0)
		})
	}
}

func TestAHandfulOfAllocations(t *testing.T) {
	skipIfShort(t) // which also keeps it from the race detector, under which pools drop their contents
	data, c := newCloud(t, 44, 32, 0, 1), newCorpus(t, segivf.Options{Dim: 32, Audit: 0.5})
	c.addSegments(data, 4000, 1500, 100)
	v := data.draw(1)[0]
	for _, q := range []segivf.Query{
		{K: 10}, {K: 10, Probes: 1}, {K: 100, Probes: 1000}, {K: 10, Exact: true},
		{K: 10, Filter: segivf.Eq("third", 1)},
	} {
		q.Vector = v
		// The count is the whole process's, so one pass may include the audit's turn.
		pass := func() float64 { return testing.AllocsPerRun(50, func() { must(c.Search(t.Context(), q)) }) }
		if n := min(pass(), pass(), pass()); n > 6 {
			t.Errorf("K %d, Probes %d, Exact %v: %v allocations", q.K, q.Probes, q.Exact, n)
		}
	}
}

func TestStatsDescribeTheContents(t *testing.T) {
	data, c := newCloud(t, 45, 32, 0, 1), newCorpus(t, segivf.Options{Dim: 32, Metric: segivf.L2})
	c.addSegments(data, 2100)
	c.remove(numberedID(0), numberedID(1))
	c.refresh()
	s := c.Stats()
	column, cells := s.Columns[""], s.Segments[0].Columns[""]
	if s.Rows != 2098 || s.Deleted != 2 || column.Vectors != 2098 || !column.Frozen || column.Drift > 0.1 ||
		cells.Vectors != 2100 || cells.Slots < 2100 || cells.Cells < 2 || cells.LargestCell*cells.Cells < cells.Slots {
		t.Errorf("got %+v", s)
	}
	// Half the rows move 10 along each axis, so the mean lies 5 away and the typical row √51.
	c.add(stretched(data.draw(2100), 1, 10))
	c.refresh()
	if drift := c.Stats().Columns[""].Drift; math.Abs(drift-5/math.Sqrt(51)) > 0.05 {
		t.Errorf("the drift is %.3f", drift)
	}
}
