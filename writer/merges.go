package writer

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/merge"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// foldRows is how many recent deletes of one segment are worth a file. Until then, each commit
// writes them all into its manifest.
const foldRows = 4096

// merge builds a task's segment, and puts it in the place of the inputs.
func (w *Writer) merge(t *task) error {
	start := time.Now()
	w.report("merging", w.Events.MergeStarted, Event{Segments: len(t.inputs), Rows: liveRows(t.inputs)})
	job := segbuild.Job{
		Schema: segbuild.NextsOf(t.set.Schema, t.inputs...).Of(t.set.Schema), Inputs: t.inputs, Peers: t.set.Members,
		Refit: t.compact, Workers: w.Workers, Memory: min(w.Memory/buildShare/t.divisor, w.Budget.perMerge),
	}
	if !t.compact {
		job.Workers = max(1, w.Workers/2) // which leaves room for searches and flushes
	}
	built, err := w.buildPaced(t.paced.Load(), job)
	if errors.Is(err, errs.ErrCorrupt) {
		w.quarantine(t)
	}
	if err != nil {
		return err
	}
	defer w.release(built)
	err = w.sets.maintain(t.ctx, func(state *segment.State) error {
		return built.Blame(t.set.Guard(func() error {
			state.Members = merge.Replace(state.Members, t.inputs, built)
			return nil
		}))
	})
	if err != nil {
		return err
	}
	event := Event{Segments: len(t.inputs), Rows: built.Rows(), Bytes: built.Size, Duration: time.Since(start)}
	w.meter.add(func(t *Totals) {
		t.Merges++
		t.BytesMerged += event.Bytes
		t.MergeTime += event.Duration
	})
	w.report("merged", w.Events.Merged, event)
	return nil
}

func (w *Writer) buildPaced(ctx *paced, job segbuild.Job) (*segment.Segment, error) {
	if ctx.turn.borrowed {
		job.Memory /= sideMergeRatio
	}
	return w.build(ctx, job)
}

// quarantine keeps a failed merge's damaged inputs out of later ones.
func (w *Writer) quarantine(t *task) {
	for _, m := range t.inputs {
		if errors.Is(errors.Join(m.Check(t.ctx), m.Deletes.Verify()), errs.ErrCorrupt) {
			w.scheduler.quarantine(m.Name)
		}
	}
}

func (w *Writer) ended(err error) {
	if err != nil {
		w.report("background work failed", w.Events.Failed, Event{Err: err})
	}
	w.files.sweep()
}

func (w *Writer) chore(set *segment.Set, merging bool, damaged map[segment.ID]bool) func(context.Context) error {
	w.watchExpiry(set)
	for _, m := range set.Members {
		if m.Deletes.Recent() >= foldRows && !damaged[m.Name] {
			return func(ctx context.Context) error { return w.fold(ctx, m.Name) }
		}
	}
	switch {
	case w.reviews.first.Load():
		return w.firstReview
	case !merging && onlyUpkeep(w.sets.lag()):
		return w.commitUpkeep
	}
	return nil
}

// fold moves a segment's recent deletes off the heap and out of the manifest, into a file.
func (w *Writer) fold(ctx context.Context, of segment.ID) error {
	set := w.sets.acquire()
	defer set.Release()
	at := indexOf(set.Members, of)
	if at < 0 {
		return nil
	}
	m := set.Members[at]
	name, err := w.files.create(segment.DeletesFile, func(out io.Writer) error { return segment.WriteDeletes(out, m) })
	if err != nil {
		return err
	}
	defer w.files.drop(name)
	folded, err := segment.OpenFolded(w.Dir, name, m.Segment)
	if err != nil {
		return err
	}
	defer folded.Release()
	return w.sets.maintain(ctx, func(state *segment.State) error {
		return folded.Guard(func() error {
			if at := indexOf(state.Members, of); at >= 0 {
				state.Members[at].Deletes = state.Members[at].Deletes.On(folded)
			}
			return nil
		})
	})
}

// Compact refreshes, and merges what is then visible down to at most n segments, none with deleted
// rows or in an older form. The result is durable at once if all its rows were, and otherwise with
// the next commit. It first reviews the centres, and with recentre moves each that is off at all.
func (w *Writer) Compact(ctx context.Context, n int, recentre bool) error {
	if n < 1 {
		return errs.Invalid("cannot compact to %d segments", n)
	}
	return w.call(ctx, func(ctx context.Context) error {
		if err := holding(ctx, w.flush, w.flushing); err != nil {
			return err
		}
		w.sets.expire()
		review := func(ctx context.Context) error { return w.reviewCentres(ctx, recentre) }
		if err := holding(ctx, review, w.flushing); err != nil {
			return err
		}
		if err := w.compact(ctx, n); err != nil {
			return err
		}
		w.sets.wantManifest()
		return w.commitUpkeep(ctx)
	}, w.compacting)
}

func (w *Writer) compact(ctx context.Context, n int) error {
	for {
		resume := w.scheduler.pause()
		err := w.scheduler.compact(ctx, w.sets.acquire(), n, resume)
		// A freeze or a rollback cancels the merges, and leaves other segments to compact.
		if !errors.Is(err, context.Canceled) || ctx.Err() != nil {
			return err
		}
	}
}
