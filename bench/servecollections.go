package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/segivf/segivf/bench/report"
)

// CollectionsResult is the cost of many small collections.
type CollectionsResult struct {
	Machine     Machine    `json:"machine"`
	Data        Shape      `json:"data"`
	Collections int        `json:"collections"`
	Descriptors int        `json:"descriptors"`
	Made        Outcome    `json:"made"`
	Writer      ManyServed `json:"writer"`
	Replica     ManyServed `json:"replica"`
}

// ManyServed is what one server did with those collections.
type ManyServed struct {
	StartSeconds float64 `json:"start_seconds"`
	ListSeconds  float64 `json:"list_seconds"`
	Read         Outcome `json:"read"`
	ReadTime     Latency `json:"read_latency"`
	MetricsBytes int     `json:"metrics_bytes"`
	IdleBytes    int64   `json:"idle_bytes"`
	IdleCores    float64 `json:"idle_cores"`
}

const smallCollection, usualDescriptors = 10, 1024

const collectionsMethod = "16 connections make the collections, and upsert 10 points into each. The server is " +
	"killed. Another is started, and then a read-only one. A start lasts until the first answer to a query. Each " +
	"server lists the collections, is asked for every collection's points, and then idles for half of the " +
	"duration, while its CPU time and its peak of resident anonymous memory are measured."

// ServeCollections serves many small collections under the usual limit on descriptors.
func (r Runner) ServeCollections(ctx context.Context, d *Data, o ServeOptions) (*CollectionsResult, error) {
	return r.serveCollections(ctx, d, o, usualDescriptors)
}

func (r Runner) serveCollections(ctx context.Context, d *Data, o ServeOptions, limit int) (*CollectionsResult, error) {
	if o.Collections < 1 {
		return nil, errors.New("the workload needs at least one collection")
	}
	result := &CollectionsResult{Machine: thisMachine(), Data: d.Shape, Collections: o.Collections, Descriptors: limit}
	return result, o.inScratch(func(o hosting) error {
		o.descriptors = limit
		r.progress("Making collections", 0, 1)
		err := o.run(ctx, func(h *host) error {
			result.Made = o.eachCollection(ctx, func(n int) error {
				if err := h.numbered(n).create(ctx, d); err != nil {
					return err
				}
				return h.numbered(n).upsert(ctx, d, n*smallCollection, (n+1)*smallCollection)
			})
			return ctx.Err()
		})
		if err == nil {
			err = r.serveMany(ctx, d, o, &result.Writer)
		}
		if err == nil {
			err = r.serveMany(ctx, d, o.with("--read-only"), &result.Replica)
		}
		return err
	})
}

func (o hosting) eachCollection(ctx context.Context, send func(n int) error) Outcome {
	return traffic{connections: min(writers, o.Connections), requests: o.Collections}.run(ctx, send)
}

func (r Runner) serveMany(ctx context.Context, d *Data, o hosting, m *ManyServed) error {
	query, start := queryBodies(d)[0], time.Now()
	return o.run(ctx, func(h *host) error {
		if err := h.numbered(0).query(ctx, query); err != nil {
			return err
		}
		m.StartSeconds, start = time.Since(start).Seconds(), time.Now()
		listing, err := h.send(ctx, http.MethodGet, "/collections", nil)
		if listed := bytes.Count(listing, []byte(`"name"`)); err != nil || listed != o.Collections {
			return cmp.Or(err, fmt.Errorf("the server lists %d of %d collections", listed, o.Collections))
		}
		m.ListSeconds = time.Since(start).Seconds()

		r.progress("Reading collections", 0, 1)
		m.Read = o.eachCollection(ctx, func(n int) error {
			found, err := h.numbered(n).count(ctx, idsFrom(n*smallCollection, smallCollection))
			if err == nil && found != smallCollection {
				err = fmt.Errorf("collection %d has %d of its points", n, found)
			}
			return err
		})
		m.ReadTime = percentiles(m.Read.times)
		metrics, err := h.send(ctx, http.MethodGet, "/metrics", nil)
		m.MetricsBytes = len(metrics)

		idle := o.Duration / 2
		before, peaks := h.cpuSeconds(), r.watchMemory("Idling", h, idle, 1)
		err = cmp.Or(err, sleep(ctx, idle))
		m.IdleBytes, m.IdleCores = peaks()[0], (h.cpuSeconds()-before)/idle.Seconds()
		return err
	})
}

func idsFrom(first, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = first + i
	}
	return ids
}

// Page lays out the result.
func (c *CollectionsResult) Page() report.Page {
	title := fmt.Sprintf("%d collections, under a limit of %d descriptors", c.Collections, c.Descriptors)
	tables := []report.Table{figures(title, "made and filled", c.Made.String())}
	for i, m := range []ManyServed{c.Writer, c.Replica} {
		tables = append(tables, figures([]string{"The writer", "The replica"}[i],
			"start", figure(m.StartSeconds)+" s", "first listing", figure(m.ListSeconds)+" s",
			"read", m.Read.String()+", "+m.ReadTime.String(), "size of /metrics", strconv.Itoa(m.MetricsBytes)+" bytes",
			"idle memory", megabytes(m.IdleBytes)+" MB", "idle CPU", figure(100*m.IdleCores)+"% of a core"))
	}
	return page("segivf: many collections", c.Machine, c.Data.section(nil, tables...), hostMethod, collectionsMethod)
}
