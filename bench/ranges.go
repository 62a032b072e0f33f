package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
)

// Ranges says where and how to measure reads by range.
type Ranges struct {
	// Locate returns a folder of a bucket, which holds no other index, with a new client each time.
	// If it is nil, a temporary directory stands in for the bucket.
	Locate func(context.Context) (segivf.Location, error)
	// Delay is added to each request.
	Delay time.Duration
	// Starts is how many times the index is opened with an empty cache, each for another query.
	Starts int
}

// ColdStart is the cost of opening an index in a bucket with an empty cache, and of its first queries.
type ColdStart struct {
	OpenMs   float64 `json:"open_ms"`
	TotalMs  float64 `json:"total_ms"`  // with the first query
	SecondMs float64 `json:"second_ms"` // of another query, by itself
	// The rest is up to the end of the first query, for the segments alone.
	Waits    int64 `json:"waits"`
	Requests int64 `json:"requests"`
	Bytes    int64 `json:"bytes"`
}

// RangesResult compares an index in a bucket with the same on a disk, by a default Query with k = 10.
type RangesResult struct {
	Machine    Machine     `json:"machine"`
	Data       Shape       `json:"data"`
	DelayMs    float64     `json:"delay_ms"`
	IndexBytes int64       `json:"index_bytes"`
	Cold       []ColdStart `json:"cold"`
	// FillSeconds is from opening until the cache has the whole index.
	FillSeconds float64 `json:"fill_seconds"`
	// These are per query, with every byte in memory.
	LocalMs  float64 `json:"local_ms"`
	RemoteMs float64 `json:"remote_ms"`
}

// delayed is a store whose reads take longer.
type delayed struct {
	iopath.Store
	delay time.Duration
}

func (d delayed) Size(ctx context.Context, name string) (int64, error) {
	time.Sleep(d.delay)
	return d.Store.Size(ctx, name)
}

func (d delayed) Read(ctx context.Context, name string, offset, n int64) (io.ReadCloser, error) {
	time.Sleep(d.delay)
	return d.Store.Read(ctx, name, offset, n)
}

func (d delayed) List(ctx context.Context, folder string) ([]iopath.Object, error) {
	time.Sleep(d.delay)
	return d.Store.List(ctx, folder)
}

// Ranges copies an index to a bucket, and times it from an empty cache and from a full one. It fails if any
// query finds other rows than on the disk.
func (r Runner) Ranges(ctx context.Context, d *Data, o Ranges) (_ *RangesResult, err error) {
	if o.Starts < 1 || 2*o.Starts > d.Queries || o.Delay < 0 {
		return nil, fmt.Errorf("there must be 1 to %d starts, two queries for each, and no negative delay", d.Queries/2)
	}
	local, err := r.build(ctx, d, nil)
	if err != nil {
		return nil, err
	}
	defer local.release(&err)
	work, err := os.MkdirTemp("", "segbench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	if o.Locate == nil {
		o.Locate = func(context.Context) (segivf.Location, error) {
			at := segivf.Location{Path: work + "/bucket"}
			hidden.Of(&at).Store = iopath.LocalStore()
			return at, nil
		}
	}
	r.progress("Copying to the bucket", 0, 1)
	place, err := o.Locate(ctx)
	if err == nil {
		_, err = local.BackupTo(ctx, place, 1)
	}
	if err != nil {
		return nil, err
	}

	result := &RangesResult{Machine: local.machine(), Data: d.Shape, IndexBytes: local.built.Bytes}
	result.DelayMs = milliseconds(o.Delay)
	for i := 0; i <= o.Starts && err == nil; i++ {
		r.progress("Opening with an empty cache", i, o.Starts+1)
		err = o.withRemote(ctx, local, work, func(remote remoteIndex) error {
			if i == o.Starts {
				return result.timeWarm(ctx, local, remote)
			}
			return result.timeCold(ctx, local, remote, d.queries[2*i:])
		})
	}
	return result, err
}

func milliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }

// remoteIndex is an index in a bucket that has just been opened.
type remoteIndex struct {
	*index
	cache *segivf.Cache
	start time.Time
}

// withRemote opens the copy of an index as a new process would, with a new client and an empty cache.
func (o Ranges) withRemote(ctx context.Context, local *index, work string, use func(remoteIndex) error) error {
	dir, err := os.MkdirTemp(work, "cache-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	remote := remoteIndex{index: &index{runner: local.runner, data: local.data}, start: time.Now()}
	remote.cache, err = segivf.OpenCache(segivf.CacheOptions{Dir: dir, Size: 2*local.built.Bytes + 1<<30})
	if err != nil {
		return err
	}
	defer remote.cache.Close()
	place, err := o.Locate(ctx)
	if err != nil {
		return err
	}
	hidden.Of(&place).Store, place.Cache = delayed{hidden.Of(&place).Store, o.Delay}, remote.cache
	options := local.runner.Options
	remote.Index, err = place.Open(ctx, segivf.Options{ReadOnly: true, Reads: options.Reads, NoPin: options.NoPin})
	if err != nil {
		return err
	}
	return errors.Join(use(remote), remote.Close())
}

var errOtherRows = errors.New("the index in the bucket finds other rows than the one on the disk")

func (o *RangesResult) timeCold(ctx context.Context, local *index, remote remoteIndex, queries [][]float32) error {
	cold := ColdStart{OpenMs: milliseconds(time.Since(remote.start))}
	var found [2][]segivf.Hit
	for i := range found {
		start := time.Now()
		hits, err := remote.Search(ctx, segivf.Query{Vector: queries[i], K: 10})
		if err != nil {
			return err
		}
		found[i], cold.SecondMs = hits, milliseconds(time.Since(start))
		if stats := hidden.Of(remote.cache).Stats(); i == 0 {
			cold.TotalMs = milliseconds(time.Since(remote.start))
			cold.Waits, cold.Requests, cold.Bytes = stats.Waits, stats.Requests, stats.FetchedBytes
		}
	}
	for i, hits := range found {
		want, err := local.Search(ctx, segivf.Query{Vector: queries[i], K: 10})
		if err != nil {
			return err
		} else if !slices.Equal(rowsOf(hits), rowsOf(want)) {
			return errOtherRows
		}
	}
	o.Cold = append(o.Cold, cold)
	return nil
}

func (o *RangesResult) timeWarm(ctx context.Context, local *index, remote remoteIndex) error {
	for hidden.Of(remote.cache).Stats().Missing > 0 {
		if stats := hidden.Of(remote.cache).Stats(); ctx.Err() != nil || stats.Failures > stats.Requests/2 {
			return errors.Join(errors.New("the cache does not fill"), ctx.Err())
		}
		time.Sleep(10 * time.Millisecond)
	}
	o.FillSeconds = time.Since(remote.start).Seconds()
	if err := errors.Join(local.awaitIdle(ctx), remote.awaitIdle(ctx)); err != nil {
		return err
	}
	q, n := segivf.Query{K: 10}, local.data.Queries
	sides, least := [2]*index{local, remote.index}, [2]*float64{&o.LocalMs, &o.RemoteMs}
	o.LocalMs, o.RemoteMs = math.Inf(1), math.Inf(1)
	for turn, start := 0, time.Now(); turn < 2 || time.Since(start) < local.runner.Timing; turn++ {
		var rows [2][][]int
		for i, ix := range sides {
			p, err := ix.search(ctx, q, n, nil)
			if err != nil {
				return err
			}
			rows[i], *least[i] = p.rows, min(*least[i], 1000*p.seconds/float64(n))
		}
		if !slices.EqualFunc(rows[0], rows[1], slices.Equal) {
			return errOtherRows
		}
	}
	return nil
}

// Page lays out the result.
func (o *RangesResult) Page() report.Page {
	cold := newTable("From an empty cache, k = 10", "start", "open, ms", "open and first query, ms",
		"waits", "requests", "MiB", "of the index", "second query, ms")
	for i, c := range o.Cold {
		cold.Add(strconv.Itoa(i+1), figure(c.OpenMs), figure(c.TotalMs), fmt.Sprint(c.Waits), fmt.Sprint(c.Requests),
			figure(float64(c.Bytes)/(1<<20)), fmt.Sprintf("%.2f%%", 100*ratio(float64(c.Bytes), float64(o.IndexBytes))),
			figure(c.SecondMs))
	}
	warm := newTable("From a full cache, k = 10", "", "disk", "bucket", "bucket over disk")
	warm.Add("ms per query", figure(o.LocalMs), figure(o.RemoteMs), times(ratio(o.RemoteMs, o.LocalMs)))
	note := fmt.Sprintf("Each request takes %s ms longer. The index has %s MiB, which the cache had after %s s.",
		figure(o.DelayMs), figure(float64(o.IndexBytes)/(1<<20)), figure(o.FillSeconds))
	return page("segivf: reads by range", o.Machine, o.Data.section([]string{note}, cold, warm),
		"Each start has a new client, a new cache and queries of its own. Waits, requests and bytes are those for "+
			"segments, up to the end of the first query. With a full cache the two indexes take turns, and a time is "+
			"the mean per query of the fastest turn.")
}
