package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/parallel"
)

// A subset tells which rows a search may return.
type subset func(row int) bool

func everyRow(int) bool { return true }

// A truth is the right answer to each query of a data set, among some of its rows.
type truth struct {
	data    *Data
	among   subset
	nearest [][]int
	// name and keeps are set if each query has a filter of its own.
	name  string
	keeps func(query, row int) bool
}

func (t *truth) allows(query, row int) bool {
	return row >= 0 && row < t.data.Rows && t.among(row) && (t.keeps == nil || t.keeps(query, row))
}

// truth returns the right answers among all rows, and computes them if the data came with none,
// or with wrong ones.
func (r Runner) truth(ctx context.Context, d *Data) (*truth, error) {
	if d.unchecked != "" {
		if err := r.checkTruth(ctx, d); err != nil {
			return nil, err
		}
	}
	if d.nearest == nil {
		t, err := r.truthAmong(ctx, d, everyRow)
		if err != nil {
			return nil, err
		}
		d.nearest = t.nearest
	}
	return &truth{data: d, among: everyRow, nearest: d.nearest}, nil
}

// truthAmong computes the right answers among some of the rows.
func (r Runner) truthAmong(ctx context.Context, d *Data, among subset) (*truth, error) {
	truths, err := r.exact(ctx, d, among)
	if err != nil {
		return nil, err
	}
	return truths[0], nil
}

// checkTruth drops a truth that an exact search for a few queries contradicts. Any row as near as
// the last true neighbour counts as a hit, so a wrong truth would raise recall.
func (r Runner) checkTruth(ctx context.Context, d *Data) error {
	const checked, agreement = 8, 0.95
	sample := d.withQueries(d.queries[:min(checked, d.Queries)])
	t, err := r.truthAmong(ctx, sample, everyRow)
	if err != nil {
		return err
	}
	if right := t.recall(d.nearest[:sample.Queries], depth); right < agreement {
		d.nearest = nil
		const warning = "%s has %.0f%% of the first queries' neighbours under %s, so the true ones are computed."
		d.Warnings = append(d.Warnings, fmt.Sprintf(warning, d.unchecked, 100*right, d.Metric))
	}
	d.unchecked = ""
	return nil
}

// recall is the mean share of the true k neighbours that were found.
func (t *truth) recall(found [][]int, k int) float64 {
	mean, _ := meanOf(t.recalls(found, k))
	return mean
}

// meanOf returns the mean of some values and its standard error, or zeros if there are none.
func meanOf(values []float64) (mean, standardError float64) {
	if len(values) == 0 {
		return 0, 0
	}
	mean, deviation := stat.PopMeanStdDev(values, nil)
	// Rounding must not put a recall just under a target that it meets.
	return math.Round(mean*1e12) / 1e12, stat.StdErr(deviation, float64(len(values)))
}

// recalls gives the recall of each query that has neighbours. A row that ties with the last of them counts as one.
func (t *truth) recalls(found [][]int, k int) (recalls []float64) {
	query, row := t.data.newExactVector(), t.data.newExactVector()
	for q, rows := range found {
		want := t.nearest[q][:min(k, len(t.nearest[q]))]
		if len(want) == 0 {
			continue
		}
		query.set(t.data.queries[q])
		last := row.load(want[len(want)-1]).cost(query)
		n := 0
		for _, at := range slices.Compact(slices.Sorted(slices.Values(rows))) {
			if slices.Contains(want, at) ||
				t.allows(q, at) && row.load(at).cost(query) <= last+1e-12*math.Abs(last) {
				n++
			}
		}
		recalls = append(recalls, float64(min(n, len(want)))/float64(len(want)))
	}
	return recalls
}

// An exactVector is a vector in float64, ready to be compared.
type exactVector struct {
	data   *Data
	room   []float32
	values []float64
	bias   float64
}

func (d *Data) newExactVector() *exactVector {
	return &exactVector{data: d, room: make([]float32, d.Dim), values: make([]float64, d.Dim)}
}

func (v *exactVector) load(row int) *exactVector { return v.set(v.data.vector(row, v.room)) }

func (v *exactVector) set(values []float32) *exactVector {
	for i, value := range values {
		v.values[i] = float64(value)
	}
	switch square := floats.Dot(v.values, v.values); {
	case v.data.Metric == segivf.L2:
		v.bias = square / 2
	case v.data.Metric == segivf.Cosine && square > 0:
		floats.Scale(1/math.Sqrt(square), v.values)
	}
	return v
}

// cost ranks rows for one query under the data's metric: the lowest is the best.
func (v *exactVector) cost(query *exactVector) float64 {
	return v.bias - floats.Dot(v.values, query.values)
}

type neighbour struct {
	cost float64
	row  int
}

func (a neighbour) compare(b neighbour) int {
	return cmp.Or(cmp.Compare(a.cost, b.cost), cmp.Compare(a.row, b.row))
}

func rowsOfNeighbours(neighbours []neighbour) (rows []int) {
	for _, n := range neighbours {
		rows = append(rows, n.row)
	}
	return rows
}

// A shortlist keeps at least the best depth neighbours that it was offered.
type shortlist struct {
	best []neighbour
	full bool // best[depth-1] is a cut-off
}

func (s *shortlist) offer(n neighbour) {
	if s.full && n.cost > s.best[depth-1].cost {
		return
	}
	s.best = append(s.best, n)
	if len(s.best) == 2*depth {
		s.trim()
	}
}

func (s *shortlist) trim() {
	slices.SortFunc(s.best, neighbour.compare)
	s.best, s.full = s.best[:min(depth, len(s.best))], len(s.best) >= depth
}

// exact finds the truth within each subset.
func (r Runner) exact(ctx context.Context, d *Data, subsets ...subset) ([]*truth, error) {
	var truths []*truth
	for _, among := range subsets {
		truths = append(truths, &truth{data: d, among: among})
	}
	return truths, r.findNearest(ctx, d, truths)
}

// findNearest fills in the truths, in one pass over the rows and in memory that doesn't grow with them.
func (r Runner) findNearest(ctx context.Context, d *Data, truths []*truth) error {
	queries := make([]*exactVector, d.Queries)
	for q := range queries {
		queries[q] = d.newExactVector().set(d.queries[q])
	}
	lists := make([][]shortlist, runtime.GOMAXPROCS(0)) // for each worker, by truth and then query
	for worker := range lists {
		lists[worker] = make([]shortlist, len(truths)*len(queries))
	}
	err := r.eachBlock(ctx, "Computing true neighbours", d, func(worker, first int, rows []*exactVector) {
		var within [blockRows][]int
		for i := range rows {
			for s, t := range truths {
				if t.among(first + i) {
					within[i] = append(within[i], s)
				}
			}
		}
		for q, query := range queries {
			for i, row := range rows {
				if within[i] == nil {
					continue
				}
				n := neighbour{row.cost(query), first + i}
				for _, s := range within[i] {
					if keeps := truths[s].keeps; keeps == nil || keeps(q, n.row) {
						lists[worker][s*len(queries)+q].offer(n)
					}
				}
			}
		}
	})
	if err != nil {
		return err
	}

	for s, t := range truths {
		t.nearest = make([][]int, len(queries))
		for q := range queries {
			var all shortlist
			for _, own := range lists {
				all.best = append(all.best, own[s*len(queries)+q].best...)
			}
			all.trim()
			t.nearest[q] = rowsOfNeighbours(all.best)
		}
	}
	return nil
}

// blockRows is few enough that a block stays in the nearest cache while every query meets it.
const blockRows = 8

// eachBlock shows every row once, in blocks, to visit, which runs on GOMAXPROCS workers.
func (r Runner) eachBlock(
	ctx context.Context, task string, d *Data, visit func(worker, first int, rows []*exactVector),
) error {
	blocks := make([][]*exactVector, runtime.GOMAXPROCS(0))
	return parallel.For(ctx, len(blocks), d.Rows, blockRows, func(worker, first, end int) error {
		for len(blocks[worker]) < blockRows {
			blocks[worker] = append(blocks[worker], d.newExactVector())
		}
		block := blocks[worker][:end-first]
		for i, row := range block {
			row.load(first + i)
		}
		visit(worker, first, block)
		if worker == 0 {
			r.progress(task, first, d.Rows)
		}
		return nil
	})
}

func sequence(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return values
}

// members returns the subset that holds these rows.
func members(d *Data, rows []int) subset {
	in := make([]bool, d.Rows)
	for _, row := range rows {
		in[row] = true
	}
	return func(row int) bool { return in[row] }
}
