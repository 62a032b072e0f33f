package writer

// A column's vectors can leave its centre, as when another model's overwrite them. An INT8 record
// about a far centre has lost precision for good, so the writer acts in three steps:
//
//  1. Vectors that seem to have left stay float32 in the buffer.
//  2. Their flush gives the column a second centre, Next. Rows that prefer it get segments of
//     their own, which merge only with each other.
//  3. Once most live vectors prefer another centre, it becomes the column's, and the segments
//     about any other are stale.

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

const (
	// cloudRows is the size of a sample. It gives a share to within 2%, for as many reads at random.
	cloudRows = 512
	// A column's live vectors are sampled again after one change for so many of them.
	reviewShare = 8
)

// reviews says when each column's centre is due for a review.
type reviews struct {
	first  atomic.Bool        // whether the vectors that Open found still wait for one
	unseen map[segment.ID]int // changes since the last one, for the columns that have had one; under flushing
}

// due counts some changes, and reports whether they call for a review.
func (r *reviews) due(column segment.ID, vectors, changes int) bool {
	unseen, reviewed := r.unseen[column]
	if reviewed && unseen+changes < max(vectors/reviewShare, cloudRows) {
		r.unseen[column] += changes
		return false
	}
	r.unseen[column] = 0
	return true
}

func movable(c segment.SchemaColumn) bool {
	return c.Kind == segment.DenseKind && !c.Codec.Raw() && !c.Fixed
}

// sampled returns a cloud of a column's live vectors. Call it under Guard.
func sampled(members []segment.Member, buffered segbuild.Buffer, c *segment.SchemaColumn) pointCloud {
	return newCloud(c.Codec.Metric, sample(members, buffered, c.ID, cloudRows))
}

// liveCloud samples a column for a review. Without force, one with fewer vectors than a first centre
// needs gives nothing. Call it under Guard.
func liveCloud(members []segment.Member, buffered segbuild.Buffer, c *segment.SchemaColumn, force bool) pointCloud {
	if !force && countVectors(members, buffered, c.ID) < codec.CentreRows {
		return nil
	}
	return sampled(members, buffered, c)
}

// review moves a column's centre to that of its live vectors, if they prefer it or, with force, if it differs.
func review(c *segment.SchemaColumn, live pointCloud, force bool) {
	own := live.centred(c.Codec)
	switch {
	case own == nil, !force && !live.prefers(own, c.Codec):
		return
	case live.alike(own, c.Codec):
	case c.Next != nil && live.alike(own, c.Next):
		c.Codec = c.Next // whose segments can stay as they are
	default:
		c.Codec = own
	}
	c.Next = nil
}

// centresFor returns the set's schema, with the centres that it should have once a buffer is flushed.
// rows are the buffer's live ones, in order. The caller holds flushing.
func (w *Writer) centresFor(set *segment.Set, b *buffer, rows segbuild.Buffer) (segment.Schema, error) {
	after := set.Clone()
	supersede := sync.OnceFunc(func() { b.supersede(&after) })
	return after.Schema, set.Guard(func() error {
		for i := range after.Columns {
			c := &after.Columns[i]
			if !movable(*c) {
				continue
			}
			var live pointCloud
			if w.reviews.due(c.ID, int(countVectors(set.Members, nil, c.ID)), len(b.rows)) {
				supersede()
				live = liveCloud(after.Members, rows, c, false)
				review(c, live, false)
				if !slices.ContainsFunc(set.Members, func(m segment.Member) bool { return c.InNext(m.Segment) }) {
					c.Next = nil
				}
			}
			if c.Next == nil && withNext(after.Schema) >= maxNext {
				continue
			}
			if b.raw[c.ID] >= minCloud {
				nextFromFlush(c, &set.State, rows)
			}
			if c.Next == nil && len(live) > 0 {
				nextFromReview(c, live, rows)
			}
		}
		return nil
	})
}

// takeCentres gives a state the centres of a schema that has the same columns.
func takeCentres(state *segment.State, from segment.Schema) {
	for i, c := range from.Columns {
		state.Columns[i].Codec, state.Columns[i].Next = c.Codec, c.Next
	}
}

func (w *Writer) reportMoves(before, after segment.Schema) {
	for i, c := range after.Columns {
		if c.Codec != before.Columns[i].Codec {
			w.report(recentred, w.Events.Recentred, Event{Column: c.Name})
		}
	}
}

// reviewCentres reviews the stored vectors of each column, as upkeep. The caller holds flushing.
func (w *Writer) reviewCentres(ctx context.Context, force bool) error {
	w.reviews.first.Store(false)
	set := w.sets.acquire()
	defer set.Release()
	after := set.Clone().Schema
	err := set.Guard(func() error {
		for i, c := range after.Columns {
			if movable(c) && ctx.Err() == nil {
				review(&after.Columns[i], liveCloud(set.Members, nil, &c, force), force)
				w.reviews.unseen[c.ID] = 0
			}
		}
		return ctx.Err()
	})
	if err != nil || slices.EqualFunc(after.Columns, set.Columns, sameColumn) {
		return err
	}
	err = w.sets.maintain(ctx, func(state *segment.State) error {
		takeCentres(state, after)
		return nil
	})
	if err == nil {
		w.reportMoves(set.Schema, after)
	}
	return err
}

// firstReview is the chore of a writer that has just opened, since whoever wrote the index may have made none.
func (w *Writer) firstReview(ctx context.Context) error {
	return holding(ctx, func(ctx context.Context) error { return w.reviewCentres(ctx, false) }, w.flushing)
}
