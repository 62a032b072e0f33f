package server

import (
	"context"
	"errors"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/qdrant"
)

// change is one checked operation, as a batch for the engine.
type change struct {
	*collection
	batch segivf.Batch
	// fill, if set, makes the batch from what is stored, while no other write runs.
	fill func(ctx context.Context) error
	// bytes is the memory that the batch needs for points that the request only names.
	bytes int
}

func (ch *change) apply(ctx context.Context) error {
	if ch.fill == nil {
		ch.writing.RLock()
		defer ch.writing.RUnlock()
		return ch.index.Write(ctx, &ch.batch)
	}
	ch.writing.Lock()
	defer ch.writing.Unlock()
	if err := ch.index.Refresh(ctx); err != nil {
		return err
	}
	// A client that leaves must not stop an edit between two of its steps.
	ctx = context.WithoutCancel(ctx)
	if err := ch.fill(ctx); err != nil {
		return err
	}
	return ch.index.Write(ctx, &ch.batch)
}

func (ch *change) prepare(op *qdrant.Operation) error {
	if err := op.Check(); err != nil {
		return err
	}
	switch {
	case op.Upsert != nil:
		return ch.upsert(op.Upsert)
	case op.UpdateVectors != nil:
		return ch.updateVectors(op.UpdateVectors)
	case op.DeleteVectors != nil:
		return ch.deleteVectors(op.DeleteVectors)
	case op.Delete != nil:
		return ch.delete(op.Delete)
	case op.SetPayload != nil:
		return ch.edit(&op.SetPayload.Selector, op.SetPayload.Payload, op.SetPayload.Merge)
	case op.OverwritePayload != nil:
		return ch.edit(&op.OverwritePayload.Selector, op.OverwritePayload.Payload, op.OverwritePayload.Overwrite)
	case op.DeletePayload != nil:
		return ch.edit(&op.DeletePayload.Selector, nil, op.DeletePayload.Edit)
	}
	return ch.edit(op.ClearPayload, nil, (&qdrant.SetPayload{Payload: qdrant.Payload{}}).Overwrite)
}

// conformed returns a request's points, with vectors that fit the collection.
func (c *collection) conformed(rows func() ([]qdrant.Point, error)) ([]qdrant.Point, error) {
	points, err := rows()
	if err != nil {
		return nil, err
	}
	for i, p := range points {
		for name, v := range p.Vectors {
			if err := c.conform(name, v); err != nil {
				return nil, qdrant.In(err, "point", i)
			}
		}
	}
	return points, nil
}

// stored returns, for each of the points that exists, whether it matches f.
func (c *collection) stored(ctx context.Context, points []qdrant.Point, f segivf.Filter) (map[qdrant.ID]bool, error) {
	ids := make([]string, len(points))
	for i, p := range points {
		ids[i] = string(p.ID)
	}
	exists, matches := segivf.IDs(ids...), map[qdrant.ID]bool{}
	mark := func(f segivf.Filter, as bool) error {
		return c.eachID(ctx, f, func(id string) error {
			matches[qdrant.ID(id)] = as
			return nil
		})
	}
	return matches, errors.Join(mark(exists, false), mark(segivf.And(exists, f), true))
}

func (c *collection) eachID(ctx context.Context, f segivf.Filter, visit func(id string) error) error {
	for doc, err := range c.index.Scroll(ctx, segivf.Scroll{Filter: f}) {
		if err == nil {
			err = visit(doc.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (ch *change) upsert(request *qdrant.Upsert) error {
	points, err := ch.conformed(request.Rows)
	if err != nil {
		return err
	}
	put := func(p qdrant.Point) {
		doc := segivf.Doc{ID: string(p.ID), Vector: p.Vectors[""], Vectors: p.Vectors, Fields: p.Payload}
		delete(doc.Vectors, "")
		ch.batch.Upsert(doc)
	}
	if request.Filter == nil && request.Mode != qdrant.InsertOnly && request.Mode != qdrant.UpdateOnly {
		for _, p := range points {
			put(p)
		}
		return nil
	}
	filter, err := ch.filter(request.Filter)
	ch.fill = func(ctx context.Context) error {
		stored, err := ch.stored(ctx, points, filter)
		for _, p := range points {
			matches, exists := stored[p.ID]
			if matches && request.Mode != qdrant.InsertOnly || !exists && request.Mode != qdrant.UpdateOnly {
				put(p)
			}
		}
		return err
	}
	return err
}

func (ch *change) updateVectors(request *qdrant.UpdateVectors) error {
	points, err := ch.conformed(request.Rows)
	if err != nil {
		return err
	}
	ch.bytes = len(points) * ch.pointBytes()
	// A point that is absent stays in the batch, where it is an error.
	put := func(stored map[qdrant.ID]bool) {
		for _, p := range points {
			if matches, exists := stored[p.ID]; matches || !exists {
				ch.batch.SetVectors(string(p.ID), p.Vectors)
			}
		}
	}
	if request.Filter == nil {
		put(nil)
		return nil
	}
	filter, err := ch.filter(request.Filter)
	ch.fill = func(ctx context.Context) error {
		stored, err := ch.stored(ctx, points, filter)
		put(stored)
		return err
	}
	return err
}

func (ch *change) deleteVectors(request *qdrant.DeleteVectors) error {
	if len(request.Names) == 0 {
		return qdrant.Invalid("vector must name the vectors to delete")
	}
	removed := map[string][]float32{}
	for _, name := range request.Names {
		if _, err := ch.column(name); err != nil {
			return err
		}
		removed[name] = nil
	}
	return ch.rewrite(&request.Selector, 0, func(id string) { ch.batch.SetVectors(id, removed) })
}

func (ch *change) delete(s *qdrant.Selector) error {
	if s.Filter.OnlyEmptyShould() {
		return qdrant.Invalid("an empty should would delete every point: to do that, send an empty filter")
	}
	filter, err := ch.selection(s)
	if s.Filter != nil {
		ch.batch.DeleteWhere(filter)
	}
	for _, id := range s.Points {
		ch.batch.Delete(string(id))
	}
	return err
}

func (ch *change) edit(s *qdrant.Selector, added qdrant.Payload, makeEdit func() (qdrant.Edit, error)) error {
	edit, err := makeEdit()
	if err != nil {
		return err
	}
	return ch.rewrite(s, added.Weight(), func(id string) { ch.batch.Edit(id, edit) })
}

func (ch *change) selection(s *qdrant.Selector) (segivf.Filter, error) {
	if err := s.Check(); err != nil {
		return segivf.Filter{}, err
	}
	return ch.filter(s.Filter)
}

// stepBytes is about how much of a collection an edit by filter rewrites at a time.
const stepBytes = 64 << 20

// rewrite calls put for each selected point, which then grows by about the bytes added. The
// engine holds a batch's points in memory, so a filter that matches many is applied in steps.
func (ch *change) rewrite(s *qdrant.Selector, added int, put func(id string)) error {
	filter, err := ch.selection(s)
	if err != nil {
		return err
	}
	if s.Filter == nil {
		for _, id := range s.Points {
			put(string(id))
		}
		ch.bytes = len(s.Points) * (ch.pointBytes() + added)
		return nil
	}
	ch.fill = func(ctx context.Context) error {
		pending := 0
		return ch.eachID(ctx, filter, func(id string) (err error) {
			if pending >= stepBytes {
				err = ch.index.Write(ctx, &ch.batch)
				ch.batch, pending = segivf.Batch{}, 0
			}
			put(id)
			pending += ch.pointBytes() + added
			return err
		})
	}
	return nil
}

// pointBytes is about what a point takes in a batch, with a payload of ordinary size.
func (c *collection) pointBytes() int {
	n := 2 << 10
	for _, column := range c.columns {
		n += 5 * column.Dim
	}
	return n
}
