package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
)

// Writes says how much of each part of the workload of small writes to run.
type Writes struct {
	SmallRows int // of the index that the whole data's is set against
	Rounds    int // of the commits that are timed
	Upserts   int // whose bytes are counted
}

// SmallCommitsResult is the cost of small commits, beside that of appending the same vectors to a file.
type SmallCommitsResult struct {
	Machine Machine `json:"machine"`
	Data    Shape   `json:"data"`
	Writes  Writes  `json:"writes"`

	Bare  Latency `json:"append_and_sync"`
	Small Latency `json:"commit_to_small_index"`
	Large Latency `json:"commit_to_whole_index"`

	BatchRowsPerSecond float64 `json:"rows_per_second_in_batches"`

	BareBytes    int64   `json:"bare_bytes"`
	WrittenBytes int64   `json:"written_bytes"`
	Syncs        int64   `json:"syncs"`
	CPUPerCommit float64 `json:"cpu_ms_per_commit"`

	Idle   Latency `json:"search_idle"`
	Beside Latency `json:"search_beside_writer"`
}

const smallBatch = 64

// commit adds so many rows with new ids, and commits them.
func (ix *index) commit(ctx context.Context, next *int, rows int) error {
	picked := make([]int, rows)
	for i := range picked {
		picked[i] = (*next + i) % ix.data.Rows
	}
	docs := ix.docs(picked)
	for i := range docs {
		docs[i].ID = "+" + strconv.Itoa(*next+i)
	}
	*next += rows
	if err := ix.Upsert(ctx, docs...); err != nil {
		return err
	}
	return ix.Commit(ctx)
}

// bareSize is that of a row as its owner has it: float32 values and an id.
func bareSize(d *Data) int { return 4*d.Dim + 8 }

// Writes measures small commits.
func (r Runner) Writes(ctx context.Context, d *Data, w Writes) (_ *SmallCommitsResult, err error) {
	if w.SmallRows < 1 || w.Rounds < 1 || w.Upserts < 1 {
		return nil, errors.New("the small index's rows, the rounds and the upserts must each be at least 1")
	}
	w.SmallRows = min(w.SmallRows, d.Rows)
	large, err := r.load(ctx, d, sequence(d.Rows), nil)
	if err != nil {
		return nil, err
	}
	defer large.release(&err)
	small, err := r.load(ctx, d, sequence(w.SmallRows), nil)
	if err != nil {
		return nil, err
	}
	defer small.release(&err)

	result, next := &SmallCommitsResult{Machine: large.machine(), Data: d.Shape, Writes: w}, 0
	if err := result.timeCommits(ctx, small, large, &next); err != nil {
		return nil, err
	}
	if err := result.timeSearches(ctx, large, &next); err != nil {
		return nil, err
	}
	start := time.Now()
	for round := range w.Rounds {
		r.progress("Committing batches", round, w.Rounds)
		if err := small.commit(ctx, &next, smallBatch); err != nil {
			return nil, err
		}
	}
	result.BatchRowsPerSecond = ratio(float64(smallBatch*w.Rounds), time.Since(start).Seconds())
	if err := small.awaitIdle(ctx); err != nil {
		return nil, err
	}
	return result, result.countBytes(ctx, r, d)
}

// timeCommits lets a bare file and the two indexes take turns.
func (r *SmallCommitsResult) timeCommits(ctx context.Context, small, large *index, next *int) (err error) {
	bare, err := os.Create(filepath.Join(small.dir, "bare"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bare.Close()) }()
	row := make([]byte, bareSize(small.data))
	steps := []func() error{
		func() error {
			_, err := bare.Write(row)
			return errors.Join(err, bare.Sync())
		},
		func() error { return small.commit(ctx, next, 1) },
		func() error { return large.commit(ctx, next, 1) },
	}
	calls := make([][]time.Duration, len(steps))
	for round := range r.Writes.Rounds {
		small.runner.progress("Committing rows", round, r.Writes.Rounds)
		for i, step := range steps {
			start := time.Now()
			if err := step(); err != nil {
				return err
			}
			calls[i] = append(calls[i], time.Since(start))
		}
	}
	r.Bare, r.Small, r.Large = percentiles(calls[0]), percentiles(calls[1]), percentiles(calls[2])
	return nil
}

// timeSearches searches without a pause, by turns alone and beside a writer that commits row after row.
func (r *SmallCommitsResult) timeSearches(ctx context.Context, ix *index, next *int) error {
	const turns = 10
	var calls [2][]time.Duration
	for turn := range turns {
		ix.runner.progress("Searching", turn, turns)
		stop := func() error { return nil }
		if turn%2 == 1 {
			stop = repeat(time.Nanosecond, func() error { return ix.commit(ctx, next, 1) })
		}
		err := ix.searchFor(ctx, ix.runner.Timing/turns, &calls[turn%2])
		if err := errors.Join(err, stop(), ix.awaitIdle(ctx)); err != nil {
			return err
		}
	}
	r.Idle, r.Beside = percentiles(calls[0]), percentiles(calls[1])
	return nil
}

// searchFor goes through the queries until so much time has passed, and appends the time of each.
func (ix *index) searchFor(ctx context.Context, timing time.Duration, calls *[]time.Duration) error {
	for end := time.Now().Add(timing); ; {
		for _, vector := range ix.data.queries {
			start := time.Now()
			if _, err := ix.Search(ctx, segivf.Query{Vector: vector, K: 10}); err != nil {
				return err
			}
			*calls = append(*calls, time.Since(start))
		}
		if time.Now().After(end) {
			return nil
		}
	}
}

// countingDir counts what is written, and the syncs, which it leaves out.
type countingDir struct {
	iopath.LogDir
	bytes, syncs atomic.Int64
}

type countingWriter struct {
	iopath.Writer
	dir *countingDir
}

func (d *countingDir) Create(name string) (iopath.Writer, error) {
	w, err := d.LogDir.Create(name)
	return countingWriter{w, d}, err
}

func (d *countingDir) Append(name string, size int64) (iopath.Writer, error) {
	w, err := d.LogDir.Append(name, size)
	return countingWriter{w, d}, err
}

func (d *countingDir) Sync() error {
	d.syncs.Add(1)
	return nil
}

func (w countingWriter) Sync() error { return w.dir.Sync() }

func (w countingWriter) Write(p []byte) (int, error) {
	w.dir.bytes.Add(int64(len(p)))
	return w.Writer.Write(p)
}

// countBytes fills a new index row by row, and closes it.
func (r *SmallCommitsResult) countBytes(ctx context.Context, runner Runner, d *Data) (err error) {
	ix := &index{runner: runner, data: d, temporary: true}
	ix.dir, err = os.MkdirTemp("", "segbench-")
	if err != nil {
		return err
	}
	defer ix.release(&err)
	dir, options := &countingDir{LogDir: iopath.OS(ix.dir).(iopath.LogDir)}, runner.Options
	options.Dim, options.Metric = d.Dim, d.Metric
	var at segivf.Location
	hidden.Of(&at).Dir = dir
	ix.Index, err = at.Open(ctx, options)
	if err != nil {
		return err
	}
	usage := startUsage()
	for next := 0; next < r.Writes.Upserts; {
		runner.progress("Counting bytes", next, r.Writes.Upserts)
		if err := ix.commit(ctx, &next, 1); err != nil {
			return err
		}
	}
	err = errors.Join(ix.awaitIdle(ctx), ix.Close())
	ix.Index = nil
	r.CPUPerCommit = 1000 * usage().CPUSeconds / float64(r.Writes.Upserts)
	r.BareBytes, r.WrittenBytes, r.Syncs = int64(r.Writes.Upserts*bareSize(d)), dir.bytes.Load(), dir.syncs.Load()
	return err
}

// Page lays out the result.
func (r *SmallCommitsResult) Page() report.Page {
	against := func(l, base Latency) string { return fmt.Sprintf("%v: %s at p50", l, times(ratio(l.P50, base.P50))) }
	upserts := fmt.Sprintf("%d one-row commits to a new index: ", r.Writes.Upserts)
	table := figures("Small commits",
		"append and sync one vector", r.Bare.String(),
		fmt.Sprintf("commit one row to %d, against that", r.Writes.SmallRows), against(r.Small, r.Bare),
		fmt.Sprintf("commit one row to %d, against that", r.Data.Rows), against(r.Large, r.Small),
		fmt.Sprintf("rows a second, in commits of %d", smallBatch), figure(r.BatchRowsPerSecond),
		upserts+"MB written", fmt.Sprintf("%s: %s the vectors' own",
			megabytes(r.WrittenBytes), times(ratio(float64(r.WrittenBytes), float64(r.BareBytes)))),
		upserts+"syncs", strconv.FormatInt(r.Syncs, 10),
		upserts+"CPU ms for each", figure(r.CPUPerCommit),
		"search, idle", r.Idle.String(),
		"search, beside a steady writer",
		fmt.Sprintf("%v: %s at p99", r.Beside, times(ratio(r.Beside.P99, r.Idle.P99))))
	return page("segivf: small commits", r.Machine, r.Data.section(nil, table),
		"The bare file and the two indexes take turns. The steady writer commits one new row after another.",
		"Bytes, syncs and CPU time include merges and Close. In that part the syncs are counted, and not made.")
}
