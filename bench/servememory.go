package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/segivf/segivf/bench/report"
)

// ServedMemory is the memory that a server took under a budget.
type ServedMemory struct {
	Machine Machine   `json:"machine"`
	Data    Shape     `json:"data"`
	Budget  int64     `json:"budget_bytes"`
	Peaks   []int64   `json:"peak_bytes"` // in each round
	Paced   Outcome   `json:"paced"`
	Bursts  []Outcome `json:"bursts"` // by kind
}

const (
	// The paced load has a request this often, and writes to so many small collections besides the main one.
	pacedInterval, pacedCollections = 10 * time.Millisecond, 50
	// A round has a burst of each kind. They fill one part in burstPart of it, but at least shortestBurst each if
	// there is the time, since a shorter one would not fill the server.
	roundLength, burstPart, shortestBurst = 2 * time.Minute, 12, 1500 * time.Millisecond
	// largePoints is how many points, hits or values a large request has, for each MiB of the server's memory.
	largePoints = 4
)

const memoryMethod = "All the rows are upserted first. Throughout, 100 requests a second query that collection, and " +
	"upsert to it and to 50 small ones. Every two minutes, the connections send a burst of each kind without pause " +
	"and without heeding Retry-After. Memory is the server's resident anonymous memory, read every 20 ms."

// burst is a kind of request that overloads the server.
type burst struct {
	name string
	send func(n int) error
}

func bursts(ctx context.Context, h *host, d *Data, large int) []burst {
	post := func(path, format string, args ...any) func(int) error {
		body := fmt.Appendf(nil, format, args...)
		return func(int) error { return h.call(ctx, http.MethodPost, path, body) }
	}
	var upserts [][]byte
	for i := range writers {
		upserts = append(upserts, upsertBody(d, i*large, (i+1)*large))
	}
	queries, vector := queryBodies(d), appendVector(nil, d.queries[0])
	values, _ := json.Marshal(idsFrom(0, 10*large)) // numbers always encode
	return []burst{
		{"large upserts", func(n int) error { return h.put(ctx, upserts[n%writers]) }},
		{"small queries and upserts", func(n int) error {
			if n%mixedWrites == 0 {
				return h.upsert(ctx, d, n, n+mixedBatch)
			}
			return h.query(ctx, queries[n%len(queries)])
		}},
		{"long filters", func(n int) error {
			const format = `{"filter":{"must":{"key":"row","match":{"any":[%d,%s}}}}`
			return h.call(ctx, http.MethodPost, "/points/count", fmt.Appendf(nil, format, -n, values[1:]))
		}},
		{"upserts to many collections", func(n int) error {
			return h.numbered(n%pacedCollections).put(ctx, upserts[0])
		}},
		{"deep searches", post("/points/query", `{"query":%s,"limit":%d,"with_vector":true}`, vector, large)},
		{"edits by filter", post("/points/payload",
			`{"payload":{"seen":true},"filter":{"must":{"key":"row","range":{"lt":%d}}}}`, large/10)},
	}
}

// ServeMemory measures the server's memory under a paced load with bursts of overload.
func (r Runner) ServeMemory(ctx context.Context, d *Data, o ServeOptions) (*ServedMemory, error) {
	result := &ServedMemory{Machine: thisMachine(), Data: d.Shape, Budget: int64(o.MemoryMiB) << 20}
	return result, o.inScratch(func(o hosting) error {
		return o.with("--memory", strconv.Itoa(o.MemoryMiB)).run(ctx, func(h *host) error {
			err := h.create(ctx, d)
			for n := 0; n < pacedCollections && err == nil; n++ {
				err = h.numbered(n).create(ctx, d)
			}
			if err == nil {
				err = r.timeUpserts(ctx, h, d, 0, &UpsertRate{Batch: 512, Points: d.Rows})
			}
			if err == nil {
				r.overload(ctx, h, d, o.ServeOptions, result)
			}
			return cmp.Or(err, ctx.Err())
		})
	})
}

func (r Runner) overload(ctx context.Context, h *host, d *Data, o ServeOptions, m *ServedMemory) {
	queries, kinds := queryBodies(d), bursts(ctx, h, d, largePoints*o.MemoryMiB)
	rounds := max(int(o.Duration/roundLength), 1)
	peaks, start := r.watchMemory("Overloading", h, o.Duration, rounds), time.Now()
	var paced sync.WaitGroup
	paced.Go(func() {
		steady := traffic{connections: writers, duration: o.Duration, interval: pacedInterval}
		m.Paced = steady.run(ctx, func(n int) error {
			switch n % 10 {
			case 0:
				return h.upsert(ctx, d, d.Rows+n/10, d.Rows+n/10+1)
			case 1:
				return h.numbered(n/10%pacedCollections).upsert(ctx, d, n, n+1)
			}
			return h.query(ctx, queries[n%len(queries)])
		})
	})
	m.Bursts = make([]Outcome, len(kinds))
	period := o.Duration / time.Duration(rounds*len(kinds))
	flood := traffic{connections: o.Connections, duration: max(period/burstPart, min(period/2, shortestBurst))}
	for i := range rounds * len(kinds) {
		if sleep(ctx, time.Duration(i)*period-time.Since(start)) != nil {
			break
		}
		kind, outcome := kinds[i%len(kinds)], &m.Bursts[i%len(kinds)]
		outcome.Name = kind.name
		outcome.add(flood.run(ctx, kind.send))
	}
	paced.Wait()
	m.Peaks = peaks()
}

// Page lays out the result.
func (m *ServedMemory) Page() report.Page {
	memory := figures("Memory", "budget", megabytes(m.Budget)+" MB", "peak in each round", listMegabytes(m.Peaks),
		"peak, over the budget", times(ratio(float64(slices.Max(m.Peaks)), float64(m.Budget))))
	requests := figures("Requests", "paced", m.Paced.String())
	for _, outcome := range m.Bursts {
		requests.Add(outcome.Name, outcome.String())
	}
	return page("segivf: the server's memory", m.Machine, m.Data.section(nil, memory, requests), hostMethod,
		memoryMethod)
}
