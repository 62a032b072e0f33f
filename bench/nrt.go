package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
)

// A Stream describes a flow of changes, and the searches beside it.
type Stream struct {
	Intervals   int           // how many refreshes it lasts for
	Interval    time.Duration // between refreshes
	CommitEvery int           // in intervals; 0 for never
	Rate        float64       // rows written a second; 0 for as many as the index takes
	QPS         float64       // searches a second
}

// NRTResult follows an index through a Stream.
type NRTResult struct {
	Machine       Machine   `json:"machine"`
	Data          Shape     `json:"data"`
	RowsPerSecond float64   `json:"rows_per_second"` // adds and overwrites
	StallSeconds  float64   `json:"stall_seconds"`
	Idle          Latency   `json:"idle"`
	Busy          Latency   `json:"busy"`
	P99OverIdle   float64   `json:"p99_over_idle"`
	Samples       []Sample  `json:"samples"`
	Reads         ReadsUsed `json:"reads"`
}

// A Sample describes one interval of a Stream, and the index after its refresh.
type Sample struct {
	Seconds       float64 `json:"seconds"`
	RowsPerSecond float64 `json:"rows_per_second"`
	Latency       Latency `json:"latency"`
	Recall        float64 `json:"recall"`
	Rows          int     `json:"rows"`
	Segments      int     `json:"segments"`
	// WriteAmplification is the bytes that flushes and merges have written so far, over those of flushes.
	WriteAmplification float64 `json:"write_amplification"`
}

const (
	streamBatch   = 100 // rows written at a time: a third are new, and as many others are deleted
	sampleQueries = 100 // for a Sample's recall
)

// NRT starts from an index of three quarters of the rows, and streams adds, overwrites and deletes
// into it beside searches with k = 10.
func (r Runner) NRT(ctx context.Context, d *Data, s Stream) (_ *NRTResult, err error) {
	if s.Intervals < 1 || s.Interval <= 0 || !(s.QPS > 0) || !(s.Rate >= 0) || s.CommitEvery < 0 {
		return nil, errors.New("a stream needs intervals and searches, and no rate may be negative")
	}
	if err := d.atLeast(4 * streamBatch); err != nil {
		return nil, err
	}
	c := &churn{rows: sequence(d.Rows), live: d.Rows * 3 / 4, random: rand.New(rand.NewPCG(1, 1))}
	ix, err := r.load(ctx, d, c.rows[:c.live], nil)
	if err != nil {
		return nil, err
	}
	defer ix.release(&err)
	r.progress("Searching the idle index", 0, 1)
	if err := ix.readIn(ctx); err != nil {
		return nil, err
	}
	reads := ix.watchReads()
	idleFor := min(3, time.Duration(s.Intervals)) * s.Interval
	idle, err := ix.searchDuring(ctx, s.QPS, func() error { return sleep(ctx, idleFor) })
	if err != nil {
		return nil, err
	}

	result := &NRTResult{Machine: ix.machine(), Data: d.Shape, Idle: percentiles(idle)}
	sampled := d.withQueries(d.queries[:min(sampleQueries, d.Queries)])
	var (
		busy    []time.Duration
		found   [][][]int
		live    []subset
		written int
	)
	before, start := ix.Stats(), time.Now()
	for i := range s.Intervals {
		r.progress("Streaming", i, s.Intervals)
		began, writtenBefore := time.Now(), written
		calls, err := ix.searchDuring(ctx, s.QPS, func() error {
			for ; time.Since(began) < s.Interval || written == writtenBefore; written += streamBatch {
				due := time.Duration(ratio(float64(written), s.Rate) * float64(time.Second))
				if err := sleep(ctx, time.Until(start.Add(due))); err != nil {
					return err
				}
				upserts, deletes := c.next(streamBatch)
				if err := ix.change(ctx, upserts, deletes); err != nil {
					return err
				}
			}
			if s.CommitEvery > 0 && (i+1)%s.CommitEvery == 0 {
				return ix.Commit(ctx)
			}
			return ix.Refresh(ctx)
		})
		if err != nil {
			return nil, err
		}
		// Nothing is written here, so the rows that are visible are known. They are judged afterwards.
		p, err := ix.search(ctx, segivf.Query{K: 10}, sampled.Queries, nil)
		if err != nil {
			return nil, err
		}
		busy, found, live = append(busy, calls...), append(found, p.rows), append(live, members(d, c.rows[:c.live]))

		now := ix.Stats()
		flushed := float64(now.BytesFlushed - before.BytesFlushed)
		result.Samples = append(result.Samples, Sample{
			Seconds:       time.Since(start).Seconds(),
			RowsPerSecond: float64(written-writtenBefore) / time.Since(began).Seconds(),
			Latency:       percentiles(calls), Rows: now.Rows, Segments: len(now.Segments),
			WriteAmplification: ratio(flushed+float64(now.BytesMerged-before.BytesMerged), flushed),
		})
	}
	result.RowsPerSecond = float64(written) / time.Since(start).Seconds()
	result.StallSeconds = (ix.Stats().StallTime - before.StallTime).Seconds()
	path, reason := reads()
	result.Reads = ReadsUsed{path: reason}
	result.Busy = percentiles(busy)
	result.P99OverIdle = ratio(result.Busy.P99, result.Idle.P99)

	truths, err := r.exact(ctx, sampled, live...)
	for i, t := range truths {
		result.Samples[i].Recall = t.recall(found[i], 10)
	}
	return result, err
}

// churn picks changes that keep the number of live rows steady.
type churn struct {
	rows   []int // those that are live come first
	live   int
	random *rand.Rand
}

// next returns so many rows to write, of which a third are new, and as many others to delete.
func (c *churn) next(batch int) (upserts, deletes []int) {
	// Each pick moves to the front of its part, so that no row is picked twice.
	pick := func(part []int, n int) []int {
		for i := range n {
			j := i + c.random.IntN(len(part)-i)
			part[i], part[j] = part[j], part[i]
		}
		return part[:n]
	}
	turnover := batch / 3
	old, added := pick(c.rows[:c.live], batch), pick(c.rows[c.live:], turnover)
	upserts, deletes = slices.Concat(added, old[turnover:]), slices.Clone(old[:turnover])
	copy(old, added)
	copy(added, deletes)
	return upserts, deletes
}

// searchDuring searches at a steady rate until work returns, and gives each search's time.
func (ix *index) searchDuring(ctx context.Context, qps float64, work func() error) ([]time.Duration, error) {
	var calls []time.Duration
	stop := repeat(max(time.Duration(float64(time.Second)/qps), 1), func() error {
		start := time.Now()
		_, err := ix.Search(ctx, segivf.Query{Vector: ix.data.queries[rand.IntN(ix.data.Queries)], K: 10})
		calls = append(calls, time.Since(start))
		return err
	})
	err := cmp.Or(work(), stop())
	return calls, err
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Page lays out the result.
func (n *NRTResult) Page() report.Page {
	over := newTable("Over time", "s", "rows/s", "recall", "p50 ms", "p99 ms", "segments", "write amplification")
	p50, p99 := report.Series{Name: "p50"}, report.Series{Name: "p99"}
	recall, rate := report.Series{Name: "k = 10"}, report.Series{Name: "adds and overwrites"}
	segments, amplification := report.Series{Name: "segments"}, report.Series{Name: "write amplification"}
	for _, s := range n.Samples {
		over.Add(strconv.FormatFloat(s.Seconds, 'f', 1, 64), figure(s.RowsPerSecond), share(s.Recall),
			figure(s.Latency.P50), figure(s.Latency.P99), strconv.Itoa(s.Segments), times(s.WriteAmplification))
		p50.Add(s.Seconds, s.Latency.P50)
		p99.Add(s.Seconds, s.Latency.P99)
		recall.Add(s.Seconds, s.Recall)
		rate.Add(s.Seconds, s.RowsPerSecond)
		segments.Add(s.Seconds, float64(s.Segments))
		amplification.Add(s.Seconds, s.WriteAmplification)
	}
	section := n.Data.section(n.Reads.notes(), over, figures("In all",
		"ingest", fmt.Sprintf("%s rows/s, stalled for %s s", figure(n.RowsPerSecond), figure(n.StallSeconds)),
		"idle searches", n.Idle.String(),
		"searches beside writes", n.Busy.String(),
		"p99 over idle", times(n.P99OverIdle)))
	section.Charts = []report.Chart{
		{Title: "Search latency", X: "seconds", Y: "ms", LogY: true, Series: []report.Series{p99, p50}},
		{Title: "Recall", X: "seconds", Y: "recall", Series: []report.Series{recall}},
		{Title: "Ingest", X: "seconds", Y: "rows per second", Series: []report.Series{rate}},
		{Title: "Merging", X: "seconds", Series: []report.Series{segments, amplification}},
	}
	return page("segivf: searches beside writes", n.Machine, section,
		"The index starts with three quarters of the rows. Each batch adds 33 rows, overwrites 67 and deletes "+
			"33, all at random; deletes don't count towards rows/s. One goroutine sends default queries with k = 10 "+
			"at a steady rate, and times each call. Recall is that of 100 queries after each refresh, against an "+
			"exact search of the rows then live.")
}
