package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/simd"
)

// LimitsResult sets each stage of a search beside the least time that this machine allows it.
type LimitsResult struct {
	Machine    Machine    `json:"machine"`
	Data       Shape      `json:"data"`
	Memory     []Memory   `json:"memory"` // by rising size
	Arithmetic Arithmetic `json:"arithmetic"`
	Searches   []Staged   `json:"searches"`
}

// Staged is the mean search of one k, at the least Query.Recall that reaches a recall of 0.95.
type Staged struct {
	K      int     `json:"k"`
	Recall float64 `json:"recall"`
	Stages []Stage `json:"stages"`
}

// A Stage has its time, and the least times that its reads and its arithmetic need. Those two can overlap.
type Stage struct {
	Name         string  `json:"name"`
	Bytes        float64 `json:"bytes"`
	US           float64 `json:"us"`
	MemoryUS     float64 `json:"memory_us"`
	ArithmeticUS float64 `json:"arithmetic_us"`
}

// Limits measures the machine, with working sets of up to so many bytes, and then the stages of a search.
func (r Runner) Limits(ctx context.Context, d *Data, largest int) (_ *LimitsResult, err error) {
	const smallest = 16 << 10
	if largest < smallest || largest > math.MaxInt32 {
		return nil, fmt.Errorf("the largest working set is %d bytes, and must be from 16 KiB to under 2 GiB", largest)
	}
	t, err := r.truth(ctx, d)
	if err != nil {
		return nil, err
	}
	ix, err := r.build(ctx, d, nil)
	if err != nil {
		return nil, err
	}
	defer ix.release(&err)
	l := &LimitsResult{Machine: ix.machine(), Data: d.Shape, Arithmetic: r.measureArithmetic(d.Dim)}
	var sizes []int
	for size := smallest; size <= largest; size *= 4 {
		sizes = append(sizes, size)
	}
	l.Memory, err = r.measureMemory(ctx, sizes)
	if err != nil {
		return nil, err
	}
	c := ix.byRecall("", t)
	if err := ix.readIn(ctx); err != nil {
		return nil, err
	}
	if err := c.qualify(ctx, noCurve); err != nil {
		return nil, err
	}
	for _, pair := range c.brackets {
		r.progress("Timing searches", len(l.Searches), len(c.brackets))
		at := pair[len(pair)-1]
		total, err := ix.explain(ctx, segivf.Query{K: at.K, Recall: at.setting.efforts[at.rung]}, r.Timing/5)
		if err != nil {
			return nil, err
		}
		l.Searches = append(l.Searches, Staged{at.K, at.Recall, l.stages(ix, total)})
	}
	return l, nil
}

// explain sums the explanations of every query, each from the pass in which it was fastest.
func (ix *index) explain(ctx context.Context, q segivf.Query, span time.Duration) (total segivf.Explanation, _ error) {
	took := func(e segivf.Explanation) time.Duration { return e.Prepare + e.Route + e.Scan + e.Refine + e.Rerank }
	best := make([]segivf.Explanation, ix.data.Queries)
	q.Explain = new(segivf.Explanation)
	for passes, start := 0, time.Now(); passes < 2 || time.Since(start) < span; passes++ {
		for i, vector := range ix.data.queries {
			q.Vector = vector
			if _, err := ix.Search(ctx, q); err != nil {
				return total, err
			}
			if passes == 0 || took(*q.Explain) < took(best[i]) {
				best[i] = *q.Explain
			}
		}
	}
	for _, e := range best {
		total.Cells += e.Cells
		total.Rows += e.Rows
		total.Refined += e.Refined
		total.Records += e.Records
		total.Prepare += e.Prepare
		total.Route += e.Route
		total.Scan += e.Scan
		total.Refine += e.Refine
		total.Rerank += e.Rerank
	}
	return total, nil
}

// memoryOf returns the figures of the smallest working set that holds so many bytes, or else of the largest.
func (l *LimitsResult) memoryOf(bytes float64) Memory {
	at := slices.IndexFunc(l.Memory, func(m Memory) bool { return float64(m.Bytes) >= bytes })
	if at < 0 {
		at = len(l.Memory) - 1
	}
	return l.Memory[at]
}

// recordBits are what a rerank reads for each dimension.
var recordBits = map[segivf.Precision]float64{segivf.Int6: 6, segivf.Int8: 8, segivf.Float16: 16, segivf.Float32: 32}

// stages works out the mean search's stages from the sum of all.
func (l *LimitsResult) stages(ix *index, total segivf.Explanation) []Stage {
	mean := func(sum int) float64 { return float64(sum) / float64(l.Data.Queries) }
	// stage is one that reads so many bytes of a working set, from so many places.
	stage := func(name string, took time.Duration, set, bytes, places, arithmeticNS float64) Stage {
		m := l.memoryOf(set)
		memoryNS := max(bytes/m.GBPerSecond, places*m.RandomNS)
		return Stage{name, bytes, mean(int(took.Nanoseconds())) / 1000, memoryNS / 1000, arithmeticNS / 1000}
	}
	inLines := func(bytes float64) float64 { return cacheLine * math.Ceil(bytes/cacheLine) }
	dim, centroids, whole := float64(l.Data.Dim), float64(ix.cells()), float64(ix.built.Bytes)
	cells, rows, refined, records := mean(total.Cells), mean(total.Rows), mean(total.Refined), mean(total.Records)
	coarse := codec.CoarseFor(ix.precision(), cmp.Or(ix.runner.Options.Coarse, segivf.Nitrox2))
	spec := codec.Spec{Dim: l.Data.Dim, Coarse: coarse}
	scanned := float64(cmp.Or(spec.WithPrefix().Prefix, spec.Dim))
	code, record := scanned/8+simd.TermBytes/simd.BlockSlots, dim*recordBits[ix.precision()]/8
	tail := (2*dim - scanned) / 8 // what a scan leaves of a code's two planes
	scanNS, productsNS := scanned/l.Arithmetic.ScannedBits, dim/l.Arithmetic.Products
	// Three rounds of rotation, and four table entries for each dimension, in floats of four bytes.
	prepareNS := (3*math.Log2(dim) + 4) * 4 * productsNS
	return []Stage{
		stage("prepare", total.Prepare, 0, 4*dim, 1, prepareNS),
		stage("route", total.Route, centroids*(code+dim), centroids*code+cells*dim, cells,
			centroids*scanNS+cells*productsNS),
		stage("scan", total.Scan, whole, rows*code, cells, rows*scanNS),
		stage("shortlist", total.Refine, whole, refined*inLines(tail), refined, refined*productsNS),
		stage("rerank", total.Rerank, whole, records*inLines(record), records, records*productsNS*max(record/dim, 1)),
	}
}

// Page lays out the result.
func (l *LimitsResult) Page() report.Page {
	memory := newTable("One core's reads", "working set, KiB", "in order, GB/s", "dependent, ns", "independent, ns")
	for _, m := range l.Memory {
		memory.Add(fmt.Sprint(m.Bytes>>10), figure(m.GBPerSecond), figure(m.LatencyNS), figure(m.RandomNS))
	}
	tables := []report.Table{memory, figures("One core's kernels, in cache",
		"bits of code scanned by byte shuffles", figure(l.Arithmetic.ScannedBits)+" per ns",
		"products of bytes", figure(l.Arithmetic.Products)+" per ns")}
	for _, s := range l.Searches {
		table := newTable(fmt.Sprintf("A search at k = %d, with a recall of %s", s.K, share(s.Recall)),
			"stage", "KB read", "µs", "least for memory", "least for arithmetic", "over the least", "gap, µs")
		for _, stage := range s.Stages {
			least := max(stage.MemoryUS, stage.ArithmeticUS)
			table.Add(stage.Name, figure(stage.Bytes/1000), figure(stage.US), figure(stage.MemoryUS),
				figure(stage.ArithmeticUS), times(ratio(stage.US, least)), fmt.Sprintf("%.1f", stage.US-least))
		}
		tables = append(tables, table)
	}
	return page("segivf: the machine's limits", l.Machine, l.Data.section(nil, tables...),
		"Each figure of the machine is the best of many short runs on one core, in huge pages where the system has "+
			"them. A stage's time comes from Query.Explain, with each query at its fastest.",
		"The least for memory is the longer of reading the stage's bytes in order, and making one independent read "+
			"for each cell or row that it visits. Routing's working set is the centroids, and the later stages' is "+
			"the whole index. Rows that many queries share stay in the cache, so a stage can beat that figure. "+
			"The least for arithmetic is the kernels' time in cache. Neither counts choosing the best cells and rows.")
}
