package bench

import (
	"context"
	"fmt"

	"github.com/segivf/segivf"
)

// The filters of a comparison, as bench/peers/peer.py has them too. Each row has a tag that says nothing
// of its vector, and each query keeps its own range of tags.

const (
	tags = 10_000
	// filteredQueries is fewer than all, since each needs true neighbours of its own.
	filteredQueries = 200
)

// percents are the shares of the rows that the filters keep.
var percents = []int{1, 10, 50}

func tagOf(row int) int { return row % tags * 7919 % tags }

func tagged(row int) map[string]any { return map[string]any{"tag": tagOf(row)} }

// window returns the first tag that a query keeps, and the one after its last.
func window(query, percent int) (low, high int) {
	width := tags * percent / 100
	low = query * 613 % (tags - width + 1)
	return low, low + width
}

// filters times segivf beside the peers that have filters. It returns nothing if there are none.
func (m *meeting) filters(ctx context.Context) (_ map[int]Contest, err error) {
	if m.running.contenders(m.truth, keeping(percents[0])) == nil {
		return nil, nil
	}
	d := m.truth.data
	d = d.withQueries(d.queries[:min(filteredQueries, d.Queries)])
	truths, err := m.windowTruths(ctx, d)
	if err != nil {
		return nil, err
	}
	ix, err := m.beside("tagged").build(ctx, d, tagged)
	if err != nil {
		return nil, err
	}
	defer ix.release(&err)
	contests, r := map[int]Contest{}, m.Runner
	r.Timing /= 8
	for i, percent := range percents {
		contenders := append([]*contender{ix.byWindows(truths[i], percent)},
			m.running.contenders(truths[i], keeping(percent))...)
		contests[percent], err = r.contest(ctx, noCurve, contenders...)
		if err != nil {
			return nil, err
		}
	}
	return contests, nil
}

func (ix *index) byWindows(t *truth, percent int) *contender {
	passes := 0
	return ix.byRecallOf(singleName, t, ks[:1], func(ctx context.Context, q segivf.Query, n int) (pass, error) {
		// Tags are whole numbers, so this changes no match. It keeps any pass from meeting an earlier one's filters.
		passes++
		query, shift := 0, 1/float64(passes+1)
		return ix.search(ctx, q, n, func(q *segivf.Query) error {
			low, high := window(query, percent)
			q.Filter = segivf.And(segivf.Gte("tag", float64(low)-shift), segivf.Lt("tag", high))
			query++
			return nil
		})
	})
}

// windowTruths finds, for each of percents, every query's true neighbours within its window.
func (r Runner) windowTruths(ctx context.Context, d *Data) ([]*truth, error) {
	var truths []*truth
	for _, percent := range percents {
		truths = append(truths, &truth{data: d, among: everyRow, name: fmt.Sprintf("%d%% of the rows", percent),
			keeps: func(query, row int) bool {
				low, high := window(query, percent)
				return low <= tagOf(row) && tagOf(row) < high
			}})
	}
	return truths, r.findNearest(ctx, d, truths)
}
