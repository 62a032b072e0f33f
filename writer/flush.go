package writer

import (
	"context"
	"io"
	"time"

	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

const (
	// memoryBytes is the size of input up to which a new segment stays in memory until a commit.
	// Below it, a sync would take longer than the build.
	memoryBytes = 2 << 20
	// flushHeapRatio is how many times the size of its rows a flush may take of the heap.
	flushHeapRatio = 4
)

// Refresh makes all that has been written visible.
func (w *Writer) Refresh(ctx context.Context) error { return w.call(ctx, w.flush, w.flushing) }

// flushIfFull waits for its turn, and flushes unless another flush has made room meanwhile.
func (w *Writer) flushIfFull(ctx context.Context) error {
	return holding(ctx, func(ctx context.Context) error {
		if !w.account.full() {
			return nil
		}
		return w.flush(ctx)
	}, w.flushing)
}

func (w *Writer) stall(ctx context.Context) error {
	waited, err := w.scheduler.stall(ctx)
	w.meter.add(func(t *Totals) { t.StallTime += waited })
	return err
}

// flush publishes the buffer, after any that an earlier flush failed to. The caller holds flushing.
func (w *Writer) flush(ctx context.Context) error { return w.flushAnd(ctx, nil) }

// beforeBuild is told of a small buffer, the schema that it leads to, and the jobs that are about to build its rows.
type beforeBuild func(*buffer, segment.Schema, []segbuild.Job)

// flushAnd is flush, and calls before if there is just one buffer.
func (w *Writer) flushAnd(ctx context.Context, before beforeBuild) error {
	defer w.files.sweep()
	for {
		b, left := w.buffers.seal()
		if left {
			before = nil
		}
		if !b.empty() {
			if err := w.stall(ctx); err != nil {
				return err
			}
			start := time.Now()
			err := w.flushSealed(ctx, b, before)
			w.account.flushed(time.Since(start), err != nil && ctx.Err() == nil)
			if err != nil {
				clear(w.reviews.unseen) // the next try must come to the same centres
				return err
			}
		}
		w.sets.reach(b.batches)
		w.buffers.dropSealed()
		if !left {
			return nil
		}
	}
}

func (w *Writer) flushSealed(ctx context.Context, b *buffer, before beforeBuild) error {
	start, set, rows := time.Now(), w.sets.acquire(), b.live().Sort()
	defer set.Release()
	schema, err := w.centresFor(set, b, rows)
	if err != nil {
		return err
	}
	event := Event{Rows: len(rows)}
	var added []segment.Member
	keys, groups := segbuild.Apart(rows, func(row *segbuild.Row) segbuild.Nexts { return rowNexts(schema, row) })
	jobs := make([]segbuild.Job, len(keys))
	for i, key := range keys {
		jobs[i] = segbuild.Job{Schema: key.Of(schema), Buffer: groups[key], Peers: set.Members}
	}
	if before != nil && w.fitsInMemory(segbuild.Job{Buffer: rows}) {
		before(b, schema, jobs)
	}
	for _, job := range jobs {
		built, err := w.buildForFlush(ctx, job)
		if err != nil {
			return err
		}
		defer w.release(built)
		added, event.Bytes = append(added, segment.Member{Segment: built}), event.Bytes+built.Size
	}
	err = w.sets.flushed(b, func(state *segment.State) error {
		takeCentres(state, schema)
		b.supersede(state)
		state.Members = append(state.Members, added...)
		return nil
	})
	if err != nil {
		return err
	}
	w.buffers.dropSealed()
	w.scheduler.poke()
	event.Duration = time.Since(start)
	w.meter.add(func(t *Totals) {
		t.Flushes++
		t.BytesFlushed += event.Bytes
		t.FlushTime += event.Duration
	})
	w.reportMoves(set.Schema, schema)
	w.report("flushed", w.Events.Flushed, event)
	return nil
}

// buildForFlush is build, in the memory that the budget has for flushes. A small one never waits for that.
func (w *Writer) buildForFlush(ctx context.Context, job segbuild.Job) (*segment.Segment, error) {
	job.Workers, job.Memory = w.Workers, w.Memory/buildShare
	if !w.fitsInMemory(job) {
		need := min(flushHeapRatio*job.Bytes(), job.Memory)
		if err := w.Budget.flushes.Acquire(ctx, need); err != nil {
			return nil, err
		}
		defer w.Budget.flushes.Release(need)
	}
	return w.build(ctx, job)
}

// fitsInMemory reports whether a job's segment may stay in memory.
func (w *Writer) fitsInMemory(job segbuild.Job) bool {
	// The few live rows of an input may be its large ones, so count it whole.
	size := job.Bytes()
	for _, m := range job.Inputs {
		size += m.Size * int64(m.Deletes.Count()) / int64(m.Rows())
	}
	return size <= min(memoryBytes, w.Memory/segmentShare/2) && w.account.fitsSegments(size-heapBytes(job.Inputs))
}

// build makes a job's segment: in memory if it is small, and otherwise as a synced file.
// The caller releases it, whether or not it has been published.
func (w *Writer) build(ctx context.Context, job segbuild.Job) (built *segment.Segment, err error) {
	job.Name, job.Scratch = segment.NewID(), w.Dir.Scratch
	var result segbuild.Result
	defer w.meter.add(func(t *Totals) {
		t.ClusterTime += result.ClusterTime
		t.Visited += result.Visited
		t.Skipped += result.Skipped
	})
	if w.fitsInMemory(job) {
		built, result, err = segbuild.InMemory(ctx, job, w.Reads)
		return built, err
	}
	name, err := w.files.create(segment.SegmentFile, func(out io.Writer) (err error) {
		result, err = segbuild.Build(ctx, out, job)
		return err
	})
	if err != nil {
		return nil, err
	}
	err = send(ctx, w.Dir, name)
	if err == nil {
		place := segment.Place{Name: job.Name, File: name, Size: result.Size}
		built, err = segment.Open(w.Dir, job.Schema, place, w.Reads)
	}
	if err != nil {
		w.files.drop(name)
	}
	return built, err
}

// release gives up build's reference on a segment, and its hold on the file.
func (w *Writer) release(built *segment.Segment) {
	w.files.drop(built.File)
	built.Release()
}
