package bench

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/segivf/segivf/bench/report"
)

// WritesResult is the cost of small upserts, to their clients and to queries.
type WritesResult struct {
	Machine Machine    `json:"machine"`
	Data    Shape      `json:"data"`
	Batches UpsertRate `json:"batches"`
	Single  []Outcome  `json:"single"` // upserts of one point
	Idle    Latency    `json:"idle"`
	Beside  Latency    `json:"beside"` // the steady writer
	Steady  Outcome    `json:"steady"`
}

const (
	// writers is the connections, or the collections, among which concurrent upserts are spread.
	writers = 16
	// The steady writer sends a point this often.
	steadyInterval = 5 * time.Millisecond
	// Queries are timed idle and beside the writer in so many turns each, so that the machine's moods fall on both.
	queryTurns = 5
)

const writesMethod = "All the rows are upserted in batches of 64 from one connection; the time leaves out the " +
	"client's encoding. Then, for half of the duration, one connection sends queries for 10 hits with payloads, in " +
	"turns alone and beside a writer that upserts a new point every 5 ms. Every query counts. Last, connections " +
	"upsert one new point at a time without pause, each kind for a sixth of the duration."

// ServeWrites times small upserts, and queries beside them.
func (r Runner) ServeWrites(ctx context.Context, d *Data, o ServeOptions) (*WritesResult, error) {
	result := &WritesResult{Machine: thisMachine(), Data: d.Shape, Batches: UpsertRate{Batch: 64, Points: d.Rows}}
	return result, o.inScratch(func(o hosting) error {
		return o.run(ctx, func(h *host) error {
			if err := h.create(ctx, d); err != nil {
				return err
			}
			if err := r.timeUpserts(ctx, h, d, 0, &result.Batches); err != nil {
				return err
			}
			if err := r.queryBesideWrites(ctx, h, d, o.Duration/2, result); err != nil {
				return err
			}
			return r.singleUpserts(ctx, h, d, o.Duration/6, result)
		})
	})
}

func (r Runner) queryBesideWrites(ctx context.Context, h *host, d *Data, all time.Duration, w *WritesResult) error {
	bodies, turn := queryBodies(d), all/(2*queryTurns+1)
	queries := func() Outcome {
		return traffic{connections: 1, duration: turn}.run(ctx, func(n int) error {
			return h.query(ctx, bodies[n%len(bodies)])
		})
	}
	queries() // while the upload's merges end
	var idle, beside Outcome
	for i := range queryTurns {
		r.progress("Querying beside a writer", i, queryTurns)
		idle.add(queries())
		var writer sync.WaitGroup
		writer.Go(func() {
			first := d.Rows + w.Steady.Done
			steady := traffic{connections: 1, duration: turn, interval: steadyInterval}
			w.Steady.add(steady.run(ctx, func(n int) error { return h.upsert(ctx, d, first+n, first+n+1) }))
		})
		beside.add(queries())
		writer.Wait()
	}
	w.Idle, w.Beside = percentiles(idle.times), percentiles(beside.times)
	return cmp.Or(ctx.Err(), idle.failure(), beside.failure(), w.Steady.failure())
}

func (r Runner) singleUpserts(ctx context.Context, h *host, d *Data, each time.Duration, w *WritesResult) error {
	for n := range writers {
		if err := h.numbered(n).create(ctx, d); err != nil {
			return err
		}
	}
	first, same := d.Rows+w.Steady.Done, func(int) *host { return h }
	for _, kind := range []struct {
		name        string
		connections int
		to          func(n int) *host
	}{
		{"1 connection", 1, same},
		{fmt.Sprint(writers, " connections"), writers, same},
		{fmt.Sprint(writers, " connections and collections"), writers, func(n int) *host {
			return h.numbered(n % writers)
		}},
	} {
		r.progress("Upserting from "+kind.name, 0, 1)
		outcome := traffic{connections: kind.connections, duration: each}.run(ctx, func(n int) error {
			return kind.to(n).upsert(ctx, d, first+n, first+n+1)
		})
		outcome.Name = kind.name
		first, w.Single = first+outcome.Done, append(w.Single, outcome)
	}
	return ctx.Err()
}

// Page lays out the result.
func (w *WritesResult) Page() report.Page {
	cpu := ratio(w.Batches.CPUSeconds, float64(w.Batches.Points))
	upserts := figures("Upserts", "batches of 64", figure(w.Batches.PointsPerSecond)+" points/s",
		"the server's CPU time for each point", figure(1e6*cpu)+" µs")
	for _, outcome := range w.Single {
		upserts.Add("one point, from "+outcome.Name, outcome.String())
	}
	queries := figures("Queries", "idle", w.Idle.String(), "beside the writer", w.Beside.String(),
		"p99 beside it, over idle", times(ratio(w.Beside.P99, w.Idle.P99)), "its upserts", w.Steady.String())
	return page("segivf: small writes", w.Machine, w.Data.section(nil, upserts, queries), hostMethod, writesMethod)
}
