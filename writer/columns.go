package writer

import (
	"context"
	"slices"

	"github.com/segivf/segivf/merge"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// Alter adds or drops columns, by an edit of a copy of the schema. The change is visible at once.
// Like a write, it is durable with the next commit, and a rollback undoes it. No segment is touched:
// builds leave out what belongs to no column.
func (w *Writer) Alter(ctx context.Context, edit func(*segment.Schema) error) error {
	// With committing held, no commit can have the change and lack an earlier write.
	return w.call(ctx, func(context.Context) error {
		defer w.scheduler.poke()
		return w.sets.change(func(state *segment.State) error { return edit(&state.Schema) })
	}, w.committing, w.flushing)
}

// AlterAndRewrite is Alter for an edit that adds a column whose values come from the rows, and so builds every
// segment again. Writes go on meanwhile, and flushes wait only for the segments that came last. edit is called
// several times, and must add the same column each time.
func (w *Writer) AlterAndRewrite(ctx context.Context, edit func(*segment.Schema) error) error {
	return w.call(ctx, func(ctx context.Context) error {
		r := &rewrite{Writer: w, edit: edit, built: map[segment.ID]*segment.Segment{}}
		defer w.files.sweep()
		defer r.forget()
		// The second pass takes what flushes and merges have made during the first.
		for range 2 {
			if err := r.pass(ctx, w.buildAsMerge); err != nil {
				return err
			}
		}
		return holding(ctx, r.finish, w.committing, w.flushing)
	}, w.compacting)
}

// rewrite is the segments that have been built again for an edited schema.
type rewrite struct {
	*Writer
	edit    func(*segment.Schema) error
	columns []segment.SchemaColumn          // that they have
	built   map[segment.ID]*segment.Segment // by the name of their input
}

func (r *rewrite) forget() {
	for _, built := range r.built {
		r.release(built)
	}
	clear(r.built)
}

// pass builds the current members that it has not built yet. It keeps their deleted rows, which a rollback may
// bring back.
func (r *rewrite) pass(ctx context.Context, build func(context.Context, segbuild.Job) (*segment.Segment, error)) error {
	set := r.sets.acquire()
	defer set.Release()
	schema := set.Clone().Schema
	if err := r.edit(&schema); err != nil {
		return err
	}
	if !slices.EqualFunc(r.columns, schema.Columns, sameColumn) {
		r.forget()
		r.columns = schema.Columns
	}
	for _, m := range set.Members {
		if r.built[m.Name] != nil {
			continue
		}
		whole := segment.Member{Segment: m.Segment}
		job := segbuild.Job{Schema: segbuild.NextsOf(schema, m).Of(schema), Inputs: []segment.Member{whole}}
		built, err := build(ctx, job)
		if err != nil {
			return err
		}
		r.built[m.Name] = built
	}
	return nil
}

// finish builds the last members while no other can come, and publishes all with the schema.
func (r *rewrite) finish(ctx context.Context) error {
	defer r.scheduler.pause()()
	if err := r.pass(ctx, r.buildForFlush); err != nil {
		return err
	}
	return r.sets.change(func(state *segment.State) error {
		for _, m := range slices.Clone(state.Members) {
			built := r.built[m.Name]
			err := built.Guard(func() error {
				state.Members = merge.Replace(state.Members, []segment.Member{{Segment: m.Segment}}, built)
				return nil
			})
			if err != nil {
				return err
			}
		}
		return r.edit(&state.Schema)
	})
}

// buildAsMerge is build, in one of the budget's slots for merges.
func (w *Writer) buildAsMerge(ctx context.Context, job segbuild.Job) (built *segment.Segment, err error) {
	job.Workers, job.Memory = w.Workers, min(w.Memory/buildShare, w.Budget.perMerge)
	err = w.scheduler.inTurn(ctx, liveRows(job.Inputs), true, func(ctx *paced) (err error) {
		built, err = w.buildPaced(ctx, job)
		return err
	})
	return built, err
}
