package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
)

// ServeOptions shape the server's workloads.
type ServeOptions struct {
	// Host is a command that runs Host, or segivf serve, with the arguments that are appended to it.
	Host        []string
	Connections int           // of an overload
	Duration    time.Duration // of the load that a workload is named for
	Collections int           // of ServeCollections
	MemoryMiB   int           // of ServeMemory
	Kills       int           // of ServeKills
}

// ServeResult is the cost of using an index through the server.
type ServeResult struct {
	Machine Machine      `json:"machine"`
	Data    Shape        `json:"data"`
	Upserts []UpsertRate `json:"upserts"`
	Library Latency      `json:"library"`
	HTTP    Latency      `json:"http"`
	Added   Latency      `json:"added"` // of the differences between the two, query by query
	Empty   Latency      `json:"empty"` // of a request that does nothing

	GRPC      Latency `json:"grpc"`
	GRPCAdded Latency `json:"grpc_added"`
	GRPCEmpty Latency `json:"grpc_empty"`

	Mixed MixedLoad `json:"mixed"`
}

// UpsertRate is the speed of one connection that waits for each batch's commit.
type UpsertRate struct {
	Batch           int     `json:"batch"`
	Points          int     `json:"points"`
	PointsPerSecond float64 `json:"points_per_second"`
	Seconds         float64 `json:"seconds"`
	CPUSeconds      float64 `json:"cpu_seconds"` // the server's, merges included
}

// MixedLoad is what many connections got from the server.
type MixedLoad struct {
	Connections int     `json:"connections"`
	Seconds     float64 `json:"seconds"`
	Queries     int     `json:"queries"`
	Upserts     int     `json:"upserts"`
	QueryTime   Latency `json:"query_latency"`
	UpsertTime  Latency `json:"upsert_latency"`
	Refused     int     `json:"refused"` // with 429 or 503
	Errors      int     `json:"errors"`
	FirstError  string  `json:"first_error,omitempty"`
	Lost        int     `json:"lost"`         // acknowledged points that are absent after a kill
	Memory      []int64 `json:"memory_bytes"` // the server's peak in each sixth of the time
}

// In the mixed load, one request in mixedWrites is an upsert of mixedBatch new points.
const mixedWrites, mixedBatch = 5, 16

const hostMethod = "The server is another process on the same cores, reached over loopback."

const serveMethod = "It has default options. " +
	"Upserts come from one connection that waits for each commit, and their time leaves out the client's encoding. " +
	"The collection is then compacted. " +
	"In the mixed load no connection pauses, and one request in 5 upserts 16 new points. " +
	"It ends by killing the server and looking for every acknowledged point. Memory is resident anonymous memory."

// Serve loads the data through the server, times queries beside the library's, and then
// overloads it. The server chooses its own index options.
func (r Runner) Serve(ctx context.Context, d *Data, o ServeOptions) (*ServeResult, error) {
	result := &ServeResult{Data: d.Shape}
	return result, o.inScratch(func(o hosting) error { return r.serve(ctx, d, o, result) })
}

func (r Runner) serve(ctx context.Context, d *Data, o hosting, result *ServeResult) error {
	folder := filepath.Join(o.dir, servedName)
	opened := func(options segivf.Options, work func(*index) error) error {
		ix, err := segivf.Open(folder, options)
		if err != nil {
			return err
		}
		return errors.Join(work(&index{Index: ix, data: d}), ix.Close())
	}

	if err := o.run(ctx, func(h *host) error { return r.upload(ctx, h, d, result) }); err != nil {
		return err
	}
	r.progress("Compacting", 0, 1)
	compact := func(ix *index) error { return errors.Join(ix.Compact(ctx, 1), ix.awaitIdle(ctx)) }
	if err := opened(segivf.Options{}, compact); err != nil {
		return err
	}
	var acknowledged []int
	readOnly := segivf.Options{ReadOnly: true}
	err := o.run(ctx, func(h *host) error {
		err := opened(readOnly, func(ix *index) error { return r.timeQueries(ctx, h, ix, result) })
		if err == nil {
			result.Mixed, acknowledged = r.mixedLoad(ctx, h, d, o.ServeOptions)
		}
		return cmp.Or(err, ctx.Err())
	})
	if err != nil {
		return err
	}
	return opened(readOnly, func(ix *index) (err error) {
		result.Mixed.Lost, err = lostPoints(ctx, ix, acknowledged)
		return err
	})
}

// upload sends a tenth of the rows in the batches that LangChain and LlamaIndex use, and the rest in large ones.
func (r Runner) upload(ctx context.Context, h *host, d *Data, result *ServeResult) error {
	if err := h.create(ctx, d); err != nil {
		return err
	}
	first := 0
	for _, rate := range []UpsertRate{{Batch: 64, Points: d.Rows / 10}, {Batch: 512, Points: d.Rows - d.Rows/10}} {
		if err := r.timeUpserts(ctx, h, d, first, &rate); err != nil {
			return err
		}
		first, result.Upserts = first+rate.Points, append(result.Upserts, rate)
	}
	return nil
}

// timeUpserts sends the rate's points, with ids from first on, and fills in their time.
func (r Runner) timeUpserts(ctx context.Context, h *host, d *Data, first int, rate *UpsertRate) error {
	before := h.cpuSeconds()
	for sent := 0; sent < rate.Points; sent += rate.Batch {
		r.progress(fmt.Sprint("Upserting by ", rate.Batch), sent, rate.Points)
		body, start := upsertBody(d, first+sent, first+min(sent+rate.Batch, rate.Points)), time.Now()
		if err := h.put(ctx, body); err != nil {
			return err
		}
		rate.Seconds += time.Since(start).Seconds()
	}
	rate.PointsPerSecond, rate.CPUSeconds = ratio(float64(rate.Points), rate.Seconds), h.cpuSeconds()-before
	return nil
}

// mixedLoad also returns the first id of each batch that the server acknowledged.
func (r Runner) mixedLoad(ctx context.Context, h *host, d *Data, o ServeOptions) (_ MixedLoad, acknowledged []int) {
	var mu sync.Mutex
	var queries, upserts []time.Duration
	bodies, peaks := queryBodies(d), r.watchMemory("Mixed load", h, o.Duration, 6)
	all := traffic{connections: o.Connections, duration: o.Duration}.run(ctx, func(n int) (err error) {
		first, writes, start := d.Rows+n/mixedWrites*mixedBatch, n%mixedWrites == 0, time.Now()
		if writes {
			err = h.upsert(ctx, d, first, first+mixedBatch)
		} else {
			err = h.query(ctx, bodies[n%len(bodies)])
		}
		took := time.Since(start)
		mu.Lock()
		defer mu.Unlock()
		if err == nil && writes {
			upserts, acknowledged = append(upserts, took), append(acknowledged, first)
		} else if err == nil {
			queries = append(queries, took)
		}
		return err
	})
	return MixedLoad{
		Connections: o.Connections, Seconds: all.Seconds, Memory: peaks(),
		Queries: len(queries), QueryTime: percentiles(queries), Upserts: len(upserts), UpsertTime: percentiles(upserts),
		Refused: all.Refused, Errors: all.Errors, FirstError: all.FirstError,
	}, acknowledged
}

func lostPoints(ctx context.Context, ix *index, batches []int) (int, error) {
	wanted := map[int]bool{}
	for _, first := range batches {
		for i := range mixedBatch {
			wanted[first+i] = true
		}
	}
	uploaded := 0
	for doc, err := range ix.Scroll(ctx, segivf.Scroll{}) {
		if err != nil {
			return 0, err
		}
		id, err := strconv.Atoi(doc.ID)
		if err != nil {
			return 0, err
		}
		if delete(wanted, id); id < ix.data.Rows {
			uploaded++
		}
	}
	return len(wanted) + ix.data.Rows - uploaded, nil
}

// Page lays out the result.
func (s *ServeResult) Page() report.Page {
	upserts := newTable("Upserts", "batch", "points", "seconds", "points/s")
	for _, u := range s.Upserts {
		upserts.Add(strconv.Itoa(u.Batch), strconv.Itoa(u.Points), figure(u.Seconds), figure(u.PointsPerSecond))
	}
	m := s.Mixed
	mixed := figures(fmt.Sprintf("%d connections for %s s", m.Connections, figure(m.Seconds)),
		"queries", fmt.Sprintf("%s/s, %s", figure(ratio(float64(m.Queries), m.Seconds)), m.QueryTime),
		"upserts", fmt.Sprintf("%s/s, %s", figure(ratio(float64(m.Upserts), m.Seconds)), m.UpsertTime),
		"refused with 429 or 503", strconv.Itoa(m.Refused),
		"other errors", strings.TrimSpace(strconv.Itoa(m.Errors)+" "+m.FirstError),
		"points lost", strconv.Itoa(m.Lost),
		"peak memory in each sixth", listMegabytes(m.Memory))
	section := s.Data.section(nil, upserts, s.queryTable(), mixed)
	return page("segivf: the server", s.Machine, section, hostMethod, serveMethod, queryMethod)
}
