package bench

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/segivf/segivf"
)

// search runs the first n queries one after another. Each is a copy of q, with its own vector,
// after prepare, which may be nil, has had its say outside the timing.
func (ix *index) search(ctx context.Context, q segivf.Query, n int, prepare func(*segivf.Query) error) (pass, error) {
	p := pass{calls: make([]time.Duration, n), rows: make([][]int, n)}
	reads := ix.watchReads()
	for i := range n {
		q.Vector = ix.data.queries[i]
		if prepare != nil {
			if err := prepare(&q); err != nil {
				return pass{}, err
			}
		}
		start := time.Now()
		hits, err := ix.Search(ctx, q)
		p.calls[i] = time.Since(start)
		if err != nil {
			return pass{}, fmt.Errorf("query %d: %w", i, err)
		}
		p.seconds += p.calls[i].Seconds()
		p.rows[i] = rowsOf(hits)
	}
	p.reads, p.reason = reads()
	return p, nil
}

func (ix *index) searchBatch(ctx context.Context, q segivf.Query, n int) (pass, error) {
	batch := make([]segivf.Query, n)
	for i := range batch {
		batch[i] = q
		batch[i].Vector = ix.data.queries[i]
	}
	reads, start := ix.watchReads(), time.Now()
	results, err := ix.SearchBatch(ctx, batch)
	p := pass{seconds: time.Since(start).Seconds()}
	p.reads, p.reason = reads()
	for _, hits := range results {
		p.rows = append(p.rows, rowsOf(hits))
	}
	return p, err
}

// rowsOf gives -1, which is never right, for an id that is no row's.
func rowsOf(hits []segivf.Hit) []int {
	rows := make([]int, len(hits))
	for i, hit := range hits {
		row, err := strconv.Atoi(hit.ID)
		if err != nil {
			row = -1
		}
		rows[i] = row
	}
	return rows
}

// The ways in which an index enters a contest.

// recallTargets are the values of Query.Recall on a curve. On easy data even the least reach about 0.9.
var recallTargets = []float64{0.02, 0.05, 0.1, 0.2, 0.5, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99}

func (ix *index) byRecall(name string, t *truth) *contender {
	return ix.byRecallOf(name, t, ks, func(ctx context.Context, q segivf.Query, n int) (pass, error) {
		return ix.search(ctx, q, n, nil)
	})
}

// byRecallOf sweeps Recall for any way to run the first n queries as copies of q.
func (ix *index) byRecallOf(
	name string, t *truth, ks []int, run func(ctx context.Context, q segivf.Query, n int) (pass, error),
) *contender {
	c := &contender{name: name, truth: t, index: ix}
	for _, k := range ks {
		c.settings = append(c.settings, setting{k: k, knob: "Recall", efforts: recallTargets,
			run: func(ctx context.Context, effort float64, n int, _ bool) (pass, error) {
				return run(ctx, segivf.Query{K: k, Recall: effort, Threads: 1}, n)
			}})
	}
	return c
}

// byProbes sweeps Probes for each of the queries, or for a plain one of each k if there are none.
func (ix *index) byProbes(name string, t *truth, queries ...segivf.Query) *contender {
	if queries == nil {
		for _, k := range ks {
			queries = append(queries, segivf.Query{K: k})
		}
	}
	c := &contender{name: name, truth: t, index: ix}
	for _, q := range queries {
		// With fewer probes than hold k rows, a search widens of its own accord.
		cells := max(ix.cells(), 1)
		s := setting{k: q.K, knob: "Probes", efforts: ladder(q.K*cells/max(ix.Stats().Rows, 1)+1, cells)}
		if q.Rerank > 0 {
			s.name = fmt.Sprint("Rerank ", q.Rerank)
		}
		s.run = func(ctx context.Context, effort float64, n int, _ bool) (pass, error) {
			q.Probes = int(effort)
			return ix.search(ctx, q, n, nil)
		}
		c.settings = append(c.settings, s)
	}
	return c
}

// byEither takes the faster of the two knobs. Query.Recall alone may never fall as low as a target.
func (ix *index) byEither(name string, t *truth) *contender {
	c := ix.byRecall(name, t)
	c.settings = append(c.settings, ix.byProbes(name, t).settings...)
	return c
}

func (ix *index) byDefault(name string, t *truth) *contender {
	return ix.fixed(name, t, ks, func(ctx context.Context, k, n int) (pass, error) {
		return ix.search(ctx, segivf.Query{K: k}, n, nil)
	})
}

func (ix *index) byBatch(name string, t *truth) *contender {
	return ix.fixed(name, t, ks, func(ctx context.Context, k, n int) (pass, error) {
		return ix.searchBatch(ctx, segivf.Query{K: k, Threads: 1}, n)
	})
}
