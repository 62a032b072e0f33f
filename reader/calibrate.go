package reader

import (
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/segment"
)

const (
	trialQueries = 384
	trialGroup   = 48 // queries that share their scans
	deepTrials   = 4  // one query in so many goes to the largest k, which has many neighbours to learn from
	shareTrials  = 16 // queries that measure the share of slots scanned
)

var trialKs = [...]int{1, 10, 100, 1000}

// Stale reports whether a column has cells to choose among and has changed enough to need
// Calibrate: it has doubled or halved, so has its largest segment, or as many rows have been
// written as it had.
func Stale(s *segment.State, column int) bool {
	routed := slices.ContainsFunc(s.Members, func(m segment.Member) bool {
		return m.Columns[column] != nil && len(m.Columns[column].Cells) > 1
	})
	c := s.Columns[column].Calibration
	all, largest := s.Vectors(column)
	apart := func(a, b int) bool { return a > 2*b || b > 2*a }
	return routed && (apart(all, c.Vectors) || apart(largest, c.Largest) || s.Written-c.Written > int64(max(c.Vectors, 1024)))
}

// trial is a row that serves as a query, and what it showed.
type trial struct {
	Hit
	bars    [len(trialKs)]float32   // the estimate of the k-th neighbour
	reaches [len(trialKs)][]float32 // for each of the k neighbours, the reach that finds it
}

// Calibrate measures how far searches of a column must reach. A few hundred rows serve as queries,
// each leaving itself out. A scan of every cell finds their neighbours, and each neighbour's cells
// say what reach would have found it.
func (r Reader) Calibrate(ctx context.Context, column, workers int) (segment.Calibration, error) {
	c := segment.Calibration{Written: r.Written}
	c.Vectors, c.Largest = r.Vectors(column)
	var (
		trials  []trial
		queries []Query
	)
	err := r.Guard(func() error {
		trials, queries = r.chooseTrials(column)
		err := parallel.For(ctx, workers, len(trials), trialGroup, func(_, from, to int) error {
			var q codec.Query
			return r.SearchBatch(ctx, queries[from:to], func(i int, hits []Hit) error {
				if err := q.Prepare(r.Columns[column].Codec, queries[from+i].Vector); err != nil {
					return err
				}
				r.judge(&trials[from+i], &q, column, hits)
				return nil
			})
		})
		for i := 0; err == nil && i < len(trialKs); i++ {
			if curve, ok := fit(trials, i); ok {
				c.Curves = append(c.Curves, curve)
			}
		}
		if err != nil {
			return err
		}
		return r.measureShares(&c, column, trials, queries)
	})
	return c, err
}

// chooseTrials spreads its rows evenly over the column's live, coded rows.
func (r Reader) chooseTrials(column int) (trials []trial, queries []Query) {
	all, _ := r.Vectors(column)
	name, code := r.Columns[column].Name, r.Columns[column].Codec
	var (
		scratch codec.Scratch
		credit  int
	)
	for i, m := range r.Members {
		c := m.Columns[column]
		if c == nil || c.Cells == nil {
			continue
		}
		for row := range c.Present.All() {
			if row >= m.Rows() || c.Zeros.Has(row) || m.Deletes.Has(row) {
				continue
			}
			if credit += trialQueries; credit < all {
				continue
			}
			// Offsets that wander keep the choice from falling in step with a pattern in the ids.
			credit = int(uint32(row)*2654435761>>16)%(all/4+1) - all/8
			q := Query{Vector: code.Decode(c.Record(row)), Column: name, K: trialKs[len(trialKs)-2] + 1, Probes: math.MaxInt, Recall: 0.98}
			if len(trials)%deepTrials == 0 {
				q.K = trialKs[len(trialKs)-1] + 1
			}
			if len(trials) < 2*trialQueries && code.Validate(&scratch, q.Vector) == nil && simd.Peak(q.Vector) > 0 {
				trials, queries = append(trials, trial{Hit: Hit{Member: uint32(i), Row: uint32(row)}}), append(queries, q)
			}
		}
	}
	return trials, queries
}

// outlook is codec.Query.Outlook for a cell of a column.
func outlook(q *codec.Query, c *segment.Column, cell int) (typical, spread float32) {
	var dot [1]int32
	simd.ByteDots(dot[:], q.Bytes[:c.Codec.Width], []*byte{&c.Coarse().Centroids[cell*c.Codec.PointSize()]})
	at := &c.Cells[cell]
	return q.Outlook(codec.Approach{Dot: float32(dot[0]) * at.Scale * q.Scale, Square: at.Square}, at.Radius)
}

func (r Reader) judge(t *trial, q *codec.Query, column int, hits []Hit) {
	hits = slices.DeleteFunc(hits, func(h Hit) bool { return h.Member == t.Member && h.Row == t.Row })
	for i, k := range trialKs {
		if k <= len(hits) {
			t.bars[i] = q.Estimate(r.Columns[column].Codec.Score(hits[k-1].Score))
		}
	}
	for rank, h := range hits {
		c := r.Members[h.Member].Columns[column]
		if len(c.Cells) <= 1 || c.Zeros.Has(int(h.Row)) {
			continue // always found, and later merges will put it in cells like the others
		}
		var needs [len(trialKs)]float32
		for i := range needs {
			needs[i] = 2 // past the triangle inequality
		}
		for _, slot := range c.RowSlots(int(h.Row)) {
			if !c.Holds(slot) {
				continue
			}
			typical, spread := outlook(q, c, c.CellOf(slot))
			for i, bar := range t.bars {
				if need := (bar - typical) / spread; need < needs[i] {
					needs[i] = max(need, 0)
				}
			}
		}
		for i, k := range trialKs {
			if rank < k && k <= len(hits) {
				t.reaches[i] = append(t.reaches[i], needs[i])
			}
		}
	}
}

// fit takes the quantiles of the reaches for the i-th k.
func fit(trials []trial, i int) (segment.Curve, bool) {
	var reaches []float32
	for _, t := range trials {
		reaches = append(reaches, t.reaches[i]...)
	}
	if len(reaches) < 32 {
		return segment.Curve{}, false
	}
	slices.Sort(reaches)
	curve := segment.Curve{K: trialKs[i]}
	for _, miss := range segment.MissShares {
		curve.Reach = append(curve.Reach, reaches[len(reaches)-1-int(miss*float64(len(reaches)))])
	}
	return curve, true
}

// measureShares finds how much of the index a default search scans, for the planner's costs.
func (r Reader) measureShares(c *segment.Calibration, column int, trials []trial, queries []Query) error {
	var (
		q       codec.Query
		scanned = make([]float64, len(c.Curves))
		all     float64
	)
	for at := 0; at < len(trials); at += deepTrials * max(1, len(trials)/deepTrials/shareTrials) {
		if err := q.Prepare(r.Columns[column].Codec, queries[at].Vector); err != nil {
			return err
		}
		reaches := make([]float32, len(c.Curves))
		for i, curve := range c.Curves {
			reaches[i], _ = lookUp(*c, float64(curve.K), RouteMiss*(1-DefaultRecall))
		}
		for _, m := range r.Members {
			col := m.Columns[column]
			for cell := 0; col != nil && cell < len(col.Cells); cell++ {
				typical, spread := outlook(&q, col, cell)
				all += float64(col.Cells[cell].Slots)
				for i, reach := range reaches {
					if typical+reach*spread > trials[at].bars[i] {
						scanned[i] += float64(col.Cells[cell].Slots)
					}
				}
			}
		}
	}
	for i := range c.Curves {
		c.Curves[i].Share = float32(scanned[i] / max(all, 1))
	}
	return nil
}
