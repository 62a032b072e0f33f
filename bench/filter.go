package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
)

// selectivities are the shares of the rows that filters match.
var selectivities = []float64{0.0001, 0.001, 0.01, 0.03, 0.1, 0.5, 0.9}

// FilterResult is the cost of a default Query under filters.
type FilterResult struct {
	Machine    Machine    `json:"machine"`
	Data       Shape      `json:"data"`
	Unfiltered Point      `json:"unfiltered"`
	Filters    []Filtered `json:"filters"`
	Disturbed  bool       `json:"disturbed"`
	Reads      ReadsUsed  `json:"reads"`
}

// Filtered gives the figures of one filter.
type Filtered struct {
	Field    string  `json:"field"` // "independent" of the vectors, or "correlated" with them
	Share    float64 `json:"share"`
	Matches  int     `json:"matches"`
	Repeated Point   `json:"repeated"` // every query has the same filter, which the index may cache
	Fresh    Point   `json:"fresh"`    // no two queries have the same filter
}

// Filter sweeps the selectivity of a range filter over two fields. One ranks the rows at random,
// and the other by topic, so that its matches lie together, and far from most queries.
func (r Runner) Filter(ctx context.Context, d *Data, k int) (_ *FilterResult, err error) {
	if !slices.Contains(ks, k) {
		return nil, fmt.Errorf("k is %d, and must be one of %v", k, ks)
	}
	order, _, err := r.byTopic(ctx, d)
	if err != nil {
		return nil, err
	}
	ranks := map[string][]int{
		"independent": rand.New(rand.NewPCG(1, 1)).Perm(d.Rows), "correlated": make([]int, d.Rows),
	}
	for rank, row := range order {
		ranks["correlated"][row] = rank
	}
	result := &FilterResult{Data: d.Shape}
	subsets := []subset{everyRow}
	for _, field := range []string{"independent", "correlated"} {
		for _, share := range selectivities {
			rank, matches := ranks[field], int(math.Ceil(share*float64(d.Rows)))
			result.Filters = append(result.Filters, Filtered{Field: field, Share: share, Matches: matches})
			subsets = append(subsets, func(row int) bool { return rank[row] < matches })
		}
	}
	truths, err := r.exact(ctx, d, subsets...)
	if err != nil {
		return nil, err
	}
	ix, err := r.build(ctx, d, func(row int) map[string]any {
		return map[string]any{"independent": ranks["independent"][row], "correlated": ranks["correlated"][row]}
	})
	if err != nil {
		return nil, err
	}
	defer ix.release(&err)

	filtered := func(t *truth, filter segivf.Filter, prepare func(*segivf.Query) error) *contender {
		return ix.fixed("filter", t, []int{k}, func(ctx context.Context, k, n int) (pass, error) {
			return ix.search(ctx, segivf.Query{K: k, Filter: filter}, n, prepare)
		})
	}
	contenders := []*contender{filtered(truths[0], segivf.Filter{}, nil)}
	random := rand.New(rand.NewPCG(2, 2))
	for i, f := range result.Filters {
		// Ranks are whole numbers, so any bound between two of them matches the same rows.
		vary := func(q *segivf.Query) error {
			q.Filter = segivf.Lt(f.Field, float64(f.Matches)-random.Float64()/2)
			return nil
		}
		contenders = append(contenders, filtered(truths[i+1], segivf.Lt(f.Field, f.Matches), nil),
			filtered(truths[i+1], segivf.Filter{}, vary))
	}
	contest, err := r.contest(ctx, 1, contenders...)
	if err != nil {
		return nil, err
	}
	result.Machine, result.Disturbed, result.Unfiltered = ix.machine(), contest.Disturbed, contest.Entries[0].point(k)
	result.Reads = contest.Reads
	for i := range result.Filters {
		result.Filters[i].Repeated = contest.Entries[1+2*i].point(k)
		result.Filters[i].Fresh = contest.Entries[2+2*i].point(k)
	}
	return result, nil
}

// Page lays out the result.
func (f *FilterResult) Page() report.Page {
	base := f.Unfiltered
	table := newTable(fmt.Sprintf("A default Query, k = %d", base.K), "field", "share", "matches",
		"recall, repeated", "ms", "over unfiltered", "recall, fresh", "ms", "over unfiltered")
	table.Add("no filter", "100%", strconv.Itoa(f.Data.Rows), share(base.Recall), figure(base.MS), "", "", "", "")
	speed := report.Chart{Title: "Time", X: "% of rows that match", Y: "ms per query", LogX: true, LogY: true}
	recall := report.Chart{Title: "Recall", X: speed.X, Y: "recall", LogX: true}
	for sweep := range slices.Chunk(f.Filters, len(selectivities)) {
		repeated := report.Series{Name: sweep[0].Field + ", repeated"}
		fresh := report.Series{Name: sweep[0].Field + ", fresh"}
		recalls := report.Series{Name: sweep[0].Field}
		for _, at := range sweep {
			row := []string{at.Field, fmt.Sprintf("%.3g%%", 100*at.Share), strconv.Itoa(at.Matches)}
			for _, p := range []Point{at.Repeated, at.Fresh} {
				row = append(row, share(p.Recall), figure(p.MS), times(ratio(p.MS, base.MS)))
			}
			table.Add(row...)
			repeated.Add(100*at.Share, at.Repeated.MS)
			fresh.Add(100*at.Share, at.Fresh.MS)
			recalls.Add(100*at.Share, min(at.Repeated.Recall, at.Fresh.Recall))
		}
		speed.Series, recall.Series = append(speed.Series, repeated, fresh), append(recall.Series, recalls)
	}
	section := f.Data.section(Contest{Disturbed: f.Disturbed, Reads: f.Reads}.notes(), table)
	section.Charts = []report.Chart{speed, recall}
	return page("segivf: filters", f.Machine, section,
		"Each filter is a range of one integer field. The independent field ranks the rows at random. The "+
			"correlated one ranks them by topic, so that its matches lie together, and far from most queries. A "+
			"repeated filter is the same for every query. A fresh one has a new bound each time, and the same "+
			"matches. Searches run on one thread, and the filters alternate.")
}
