package writer

import (
	"context"
	"math"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// dueForCentre returns the positions of the raw columns that have enough vectors with those of the ops.
func (w *Writer) dueForCentre(schema segment.Schema, ops []Op) (columns []int) {
	for i, c := range schema.Columns {
		if c.Kind != segment.DenseKind || !c.Codec.Raw() {
			continue
		}
		vectors := w.buffers.rawVectors(c.ID)
		for _, m := range w.Current.Peek().Members {
			if stored := m.Dense(c.ID); stored != nil {
				vectors += min(stored.Vectors, m.Live())
			}
		}
		for at := 0; at < len(ops) && vectors < codec.CentreRows; at++ {
			if ops[at].vector(c.Name) != nil {
				vectors++
			}
		}
		if vectors >= codec.CentreRows {
			columns = append(columns, i)
		}
	}
	return columns
}

// writeAndFreeze applies a batch that brings some raw columns enough vectors for a centre. The
// centres, and the segments encoded about them, become current only if the batch is accepted.
// The caller holds committing, so that no commit has them without the batch, and flushing.
func (w *Writer) writeAndFreeze(ctx context.Context, b Batch) error {
	before := w.Current.Peek().Schema
	due := w.dueForCentre(before, b.Ops)
	if due == nil {
		return errAgain
	}
	schema, err := w.withCentres(due, b.Ops)
	if err != nil {
		return err
	}
	rows, err := encode(ctx, schema, b.Ops, w.Workers)
	if err != nil {
		return err
	}

	// The raw vectors are few, but their segments may be large, with other columns.
	raw := func(m segment.Member) bool {
		return slices.ContainsFunc(due, func(i int) bool { return m.Dense(schema.Columns[i].ID) != nil })
	}
	defer w.files.sweep()
	defer w.scheduler.pause()()
	set := w.sets.acquire()
	defer set.Release()
	var encoded []segment.Member
	for _, m := range set.Members {
		if !raw(m) {
			continue
		}
		job := segbuild.Job{Schema: segbuild.NextsOf(schema, m).Of(schema), Inputs: []segment.Member{m}}
		built, err := w.buildForFlush(ctx, job)
		if err != nil {
			return err
		}
		defer w.release(built)
		encoded = append(encoded, segment.Member{Segment: built})
	}
	if err := w.buffers.write(ctx, before, b, rows); err != nil {
		return err
	}
	return w.sets.change(func(state *segment.State) error {
		state.Members = append(slices.DeleteFunc(state.Members, raw), encoded...)
		for _, i := range due {
			state.Columns[i].Codec = schema.Columns[i].Codec
		}
		return nil
	})
}

// withCentres returns a copy of the schema in which some raw columns have centres. Each is that of
// the column's vectors, and of some thousands from all over the ops.
func (w *Writer) withCentres(columns []int, ops []Op) (segment.Schema, error) {
	now, err := w.buffers.snapshot()
	if err != nil {
		return segment.Schema{}, err
	}
	defer now.set.Release()
	var buffered segbuild.Buffer
	for _, b := range now.layers {
		buffered = append(buffered, b.live().Sort()...)
	}
	schema := now.set.Clone().Schema
	return schema, now.set.Guard(func() error {
		for _, i := range columns {
			c := &schema.Columns[i]
			incoming := vectorsOf(ops, c.Name)
			vectors := sample(now.set.Members, buffered, c.ID, math.MaxInt)
			for at := 0; at < len(incoming); at += 1 + len(incoming)/codec.SampleRows {
				vectors = append(vectors, incoming[at])
			}
			c.Codec, err = c.Codec.WithCentre(vectors)
			if err != nil {
				return err
			}
		}
		return nil
	})
}
