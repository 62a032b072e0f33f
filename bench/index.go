package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

// A Runner runs workloads. Its zero value uses segivf's defaults and temporary indexes.
type Runner struct {
	// Options are those of each index. The data gives the dimension and the metric.
	Options segivf.Options
	// Commits is how many commits a load makes; 0 means one.
	Commits int
	// NoCompact searches the segments that the load left.
	NoCompact bool
	// Keep is a folder in which the index stays. An index that an earlier run left there is
	// searched again if it has the same rows and options, and is an error if it hasn't.
	Keep string
	// Timing is about how long searches are timed for. Each is timed twice at least.
	Timing time.Duration
	// Progress is called, never concurrently, as each task advances.
	Progress func(task string, done, total int)
}

func (r Runner) progress(task string, done, total int) {
	if r.Progress != nil {
		r.Progress(task, done, total)
	}
}

// Build is the cost of making an index, from the first row to the last commit or saved file.
type Build struct {
	Variant string `json:"variant,omitempty"`
	Usage
	Bytes int64 `json:"bytes"`

	// The rest is known for segivf alone.
	Reused         bool     `json:"reused,omitempty"` // an earlier run built it, so there are no times
	RowsPerSecond  float64  `json:"rows_per_second,omitempty"`
	LoadSeconds    float64  `json:"load_seconds,omitempty"`    // to the last row's commit
	CompactSeconds float64  `json:"compact_seconds,omitempty"` // from then on
	FlushSeconds   float64  `json:"flush_seconds,omitempty"`
	MergeSeconds   *float64 `json:"merge_seconds,omitempty"` // in the background too
	ClusterSeconds float64  `json:"cluster_seconds,omitempty"`
	BytesPerVector float64  `json:"bytes_per_vector,omitempty"`
	PrunedShare    float64  `json:"pruned_share,omitempty"`
	Segments       int      `json:"segments,omitempty"`
	Cells          int      `json:"cells,omitempty"`
}

// A fieldsOf gives each row its fields. Nil gives none.
type fieldsOf func(row int) map[string]any

// An index is an open segivf index of a data set's rows.
type index struct {
	*segivf.Index
	runner    Runner
	data      *Data
	dir       string
	temporary bool
	fields    fieldsOf
	room      []float32 // for the vectors of one batch
	built     Build
	mapped    bool // it was on the mapped path when it was last read in
}

// prepare opens the index that the runner keeps, or else an empty temporary one, and has load fill it.
func (r Runner) prepare(d *Data, load func(*index) error) (_ *index, err error) {
	ix := &index{runner: r, data: d, dir: r.Keep, temporary: r.Keep == ""}
	if ix.temporary {
		ix.dir, err = os.MkdirTemp("", "segbench-")
	}
	if err == nil {
		err = ix.open()
	}
	if err == nil {
		err = load(ix)
	}
	if err != nil {
		ix.release(&err)
		return nil, err
	}
	return ix, nil
}

func (ix *index) open() error {
	options := ix.runner.Options
	options.Dim, options.Metric = ix.data.Dim, ix.data.Metric
	opened, err := segivf.Open(ix.dir, options)
	if err == nil {
		ix.Index = opened
	}
	return err
}

// reopen closes the index and opens it with its runner's options. It returns the time that Open took.
func (ix *index) reopen(ctx context.Context) (time.Duration, error) {
	if err := ix.Close(); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := ix.open(); err != nil {
		return 0, err
	}
	took := time.Since(start)
	return took, ix.awaitIdle(ctx)
}

func (ix *index) awaitIdle(ctx context.Context) error { return hidden.Of(ix.Index).AwaitIdle(ctx) }

// release closes the index, removes it if it is temporary, and adds any failure to *err.
func (ix *index) release(err *error) {
	if ix.Index != nil {
		if *err != nil {
			// Close would commit, and a kept index must not hold part of a load.
			_ = ix.Rollback(context.Background())
		}
		*err = cmp.Or(*err, ix.Close())
	}
	if ix.temporary {
		*err = errors.Join(*err, os.RemoveAll(ix.dir))
	}
}

// build returns an index of all the data's rows, ready to search.
func (r Runner) build(ctx context.Context, d *Data, fields fieldsOf) (*index, error) {
	return r.prepare(d, func(ix *index) error {
		ix.fields = fields
		return ix.fillOrReuse(ctx)
	})
}

// load returns a temporary index of some of the data's rows.
func (r Runner) load(ctx context.Context, d *Data, rows []int, fields fieldsOf) (*index, error) {
	r.Keep = ""
	return r.prepare(d, func(ix *index) error {
		ix.fields = fields
		return ix.fill(ctx, len(rows), func(i int) int { return rows[i] })
	})
}

func (ix *index) fillOrReuse(ctx context.Context) error {
	if ix.Stats().Rows == 0 && len(ix.Checkpoint()) == 0 {
		if err := ix.fill(ctx, ix.data.Rows, func(i int) int { return i }); err != nil || ix.temporary {
			return err
		}
		var mark segivf.Batch
		mark.SetCheckpoint([]byte(ix.fingerprint()))
		if err := ix.Write(ctx, &mark); err != nil {
			return err
		}
		return ix.Commit(ctx)
	}
	if string(ix.Checkpoint()) != ix.fingerprint() || ix.Stats().Rows != ix.data.Rows {
		return fmt.Errorf("%s holds an index of other rows or options: remove it, or name another folder", ix.dir)
	}
	ix.built.Reused = true
	return ix.describe(ctx)
}

// fingerprint identifies the options and a sample of the rows.
func (ix *index) fingerprint() string {
	r, d, sum, room := ix.runner, ix.data, xxhash.New(), make([]float32, ix.data.Dim)
	for row := 0; row < d.Rows; row += d.Rows/100 + 1 {
		_, _ = fmt.Fprint(sum, d.vector(row, room))
	}
	o := r.Options
	_, _ = fmt.Fprint(sum, d.Rows, o.Precision, o.Coarse, o.NoCentre, o.Layout,
		max(r.Commits, 1), r.NoCompact, ix.fields != nil)
	if o.Tenant != "" {
		_, _ = fmt.Fprint(sum, ix.fields(d.Rows-1), ix.fields(d.Rows/2))
	}
	return fmt.Sprintf("segbench %x", sum.Sum64())
}

// fill loads n rows into an empty index, commits and compacts as the runner says, and records the cost.
func (ix *index) fill(ctx context.Context, n int, rowAt func(i int) int) error {
	usage, commits := startUsage(), min(max(ix.runner.Commits, 1), n)
	for commit := range commits {
		for first, end := commit*n/commits, (commit+1)*n/commits; first < end; first += batchRows {
			ix.runner.progress("Adding rows", first, n)
			rows := make([]int, min(batchRows, end-first))
			for i := range rows {
				rows[i] = rowAt(first + i)
			}
			if err := ix.Upsert(ctx, ix.docs(rows)...); err != nil {
				return fmt.Errorf("adding the batch that starts with row %d: %w", rows[0], err)
			}
		}
		if err := ix.Commit(ctx); err != nil {
			return err
		}
	}
	loaded := usage()
	if !ix.runner.NoCompact {
		ix.runner.progress("Compacting", 0, 1)
		if err := ix.Compact(ctx, 1); err != nil {
			return err
		}
		if err := ix.Commit(ctx); err != nil {
			return err
		}
	}
	b := &ix.built
	b.Usage = usage()
	b.RowsPerSecond = ratio(float64(n), b.Seconds)
	b.LoadSeconds = loaded.Seconds
	b.CompactSeconds = b.Seconds - loaded.Seconds
	return ix.describe(ctx)
}

// describe waits for the index's background work, and records its shape.
func (ix *index) describe(ctx context.Context) error {
	if err := ix.awaitIdle(ctx); err != nil {
		return err
	}
	b, s := &ix.built, ix.Stats()
	b.FlushSeconds = s.FlushTime.Seconds()
	b.MergeSeconds = new(s.MergeTime.Seconds())
	b.ClusterSeconds = s.ClusterTime.Seconds()
	b.Bytes, b.BytesPerVector = s.Bytes, ratio(float64(s.Bytes), float64(s.Rows))
	b.PrunedShare, b.Segments, b.Cells = s.PrunedShare, len(s.Segments), ix.cells()
	return nil
}

func (ix *index) precision() segivf.Precision {
	return cmp.Or(ix.runner.Options.Precision, segivf.Int8)
}

func (ix *index) cells() (n int) {
	for _, segment := range ix.Stats().Segments {
		n += segment.Columns[""].Cells
	}
	return n
}

const batchRows = 1000

func (ix *index) docs(rows []int) []segivf.Doc {
	docs, dim := make([]segivf.Doc, len(rows)), ix.data.Dim
	if len(ix.room) < len(rows)*dim {
		ix.room = make([]float32, len(rows)*dim)
	}
	for i, row := range rows {
		docs[i] = segivf.Doc{ID: strconv.Itoa(row), Vector: ix.data.vector(row, ix.room[i*dim:][:dim])}
		if ix.fields != nil {
			docs[i].Fields = ix.fields(row)
		}
	}
	return docs
}

// change applies one batch.
func (ix *index) change(ctx context.Context, upserts, deletes []int) error {
	var batch segivf.Batch
	batch.Upsert(ix.docs(upserts)...)
	for _, row := range deletes {
		batch.Delete(strconv.Itoa(row))
	}
	return ix.Write(ctx, &batch)
}
