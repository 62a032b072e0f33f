package service

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/segivf/segivf"
)

// Operation is one change to a collection's points, which is applied whole or not at all.
type Operation interface {
	// prepare checks the operation, and makes the change's batch or says how to.
	prepare(*change) error
}

// Update checks all the operations, applies them until one fails, and commits those applied. It returns their
// numbers among the collection's operations.
func (c *Call) Update(operations ...Operation) (numbers []uint64, err error) {
	if err := c.findToWrite(); err != nil {
		return nil, err
	}
	changes := make([]change, len(operations))
	err = Operations.Each(len(operations), func(i int) error {
		changes[i].Call = c
		return operations[i].prepare(&changes[i])
	})
	if err == nil {
		err = c.admitWrites(operations)
	}
	if err != nil {
		return nil, err
	}
	for i := range changes {
		err = changes[i].apply()
		if err != nil {
			break
		}
		changes[i], numbers = change{}, append(numbers, c.folder.operations.Add(1))
	}
	defer c.wrote(c.heaviest)
	// What has been written is committed even after an error, or if its client has gone.
	return numbers, cmp.Or(c.committed(c.index.Commit(context.WithoutCancel(c.ctx))), err)
}

// change is one checked operation, as a batch for the engine.
type change struct {
	*Call
	batch   segivf.Batch
	vectors []string // the names of those that it writes
	// fill, if set, makes the batch from what is stored, while no other write runs.
	fill func(ctx context.Context) error
}

func (ch *change) apply() error {
	if ch.fill == nil {
		ch.writing.RLock()
		defer ch.writing.RUnlock()
		if err := ch.sameColumns(); err != nil {
			return err
		}
		return ch.index.Write(ch.ctx, &ch.batch)
	}
	ch.writing.Lock()
	defer ch.writing.Unlock()
	if err := cmp.Or(ch.sameColumns(), ch.index.Refresh(ch.ctx)); err != nil {
		return err
	}
	// A client that leaves must not stop an edit between two of its steps.
	ctx := context.WithoutCancel(ch.ctx)
	if err := ch.fill(ctx); err != nil {
		return err
	}
	return ch.index.Write(ctx, &ch.batch)
}

// pointCost is about the memory that a batch takes for each point that it names, apart from its contents.
const pointCost = 600

func (ch *change) names(points int) error {
	return cmp.Or(AtMost("points", points, MaxPoints), ch.spend(points*pointCost))
}

// copies spends for a stored point that the batch writes again, with added bytes.
func (ch *change) copies(id ID, added int) error {
	point := ch.stored(ch.ctx, segivf.IDs(string(id)))
	return each(point, func(doc segivf.Doc) error { return ch.spend(ch.weigh(doc) + added) })
}

// stored yields the points that match, with all that it takes to weigh them.
func (ch *change) stored(ctx context.Context, f segivf.Filter) iter.Seq2[segivf.Doc, error] {
	return ch.index.Scroll(ctx, segivf.Scroll{Filter: f, WithFields: true, WithVectors: ch.varies()})
}

// checkVectors refuses a vector that no collection could take.
func checkVectors(points []Point) error {
	for i, p := range points {
		for name, v := range p.Vectors {
			if path, why := v.flaw(); why != "" {
				err := Violation(fmt.Sprintf("points[%d].vector.?%s", i, path), "%s", why)
				return OutOfBounds.Errorf("%v (in the vector %.255q)", err, name)
			}
		}
	}
	return nil
}

// conformPoint puts a point's vectors in the forms that their columns store.
func (ch *change) conformPoint(p Point) (err error) {
	if p.ID == "" || p.Vectors == nil {
		return Invalid.Errorf("a point needs an id and a vector")
	}
	for name, v := range p.Vectors {
		p.Vectors[name], err = ch.conform(name, v, false)
		if err != nil {
			return err
		}
		if !slices.Contains(ch.vectors, name) {
			ch.vectors = append(ch.vectors, name)
		}
	}
	return nil
}

// put checks points, and adds each to the batch. If it matters, add is told whether the point is stored,
// and whether the stored one matches a condition.
func (ch *change) put(points []Point, condition Filter, matters bool, add func(p Point, exists, matches bool)) error {
	if len(points) == 0 {
		return Invalid.Errorf("empty update request: it has no points")
	}
	if err := ch.names(len(points)); err != nil {
		return err
	}
	if err := checkVectors(points); err != nil {
		return err
	}
	ids := make([]string, len(points))
	for i, p := range points {
		if err := ch.conformPoint(p); err != nil {
			return in(err, "point", i)
		}
		ids[i], ch.heaviest = string(p.ID), max(ch.heaviest, ch.weigh(p.doc()))
	}
	addAll := func(stored map[ID]bool) {
		for _, p := range points {
			matches, exists := stored[p.ID]
			add(p, exists, matches)
		}
	}
	filter, err := ch.compile(condition)
	if filter.IsZero() && !matters {
		addAll(nil)
		return err
	}
	ch.fill = func(ctx context.Context) error {
		named, stored := segivf.IDs(ids...), map[ID]bool{}
		mark := func(f segivf.Filter, matches bool) error {
			return each(ch.index.Scroll(ctx, segivf.Scroll{Filter: f}), func(doc segivf.Doc) error {
				stored[ID(doc.ID)] = matches
				return nil
			})
		}
		err := cmp.Or(mark(named, false), mark(segivf.And(named, filter), true))
		addAll(stored)
		return err
	}
	return err
}

// selection checks a selector, and returns its filter.
func (ch *change) selection(s Selector) (segivf.Filter, error) {
	filter, err := ch.compile(s.Filter)
	if err == nil && s.IDs == nil && filter.IsZero() {
		err = Invalid.Errorf("give points or filter")
	}
	return filter, cmp.Or(err, ch.names(len(s.IDs)))
}

func plainIDs(ids []ID) []string {
	plain := make([]string, len(ids))
	for i, id := range ids {
		plain[i] = string(id)
	}
	return plain
}

// edit changes the payload of each selected point, which may grow by that of added.
func (ch *change) edit(s Selector, added Payload, edit func(fields map[string]any) error) error {
	return ch.rewrite(s, weight(map[string]any(added)), edit, func(id string) { ch.batch.Edit(id, edit) })
}

// rewrite calls put for each selected point. The engine holds a batch's points in memory, so a
// filter that matches many is applied in steps. Since a step can't be undone, edit, if put
// uses one, is then first tried on a copy of every point.
func (ch *change) rewrite(s Selector, added int, edit func(map[string]any) error, put func(id string)) error {
	filter, err := ch.selection(s)
	ch.heaviest = max(ch.heaviest, added)
	if err == nil && !filter.IsZero() && s.IDs != nil {
		filter, s.IDs = segivf.Or(filter, segivf.IDs(plainIDs(s.IDs)...)), nil
	}
	for i := 0; i < len(s.IDs) && err == nil; i++ {
		put(string(s.IDs[i]))
		err = ch.copies(s.IDs[i], added)
	}
	if filter.IsZero() {
		return err
	}
	ch.fill = func(ctx context.Context) error {
		matches := ch.stored(ctx, filter)
		step, pending, spent, tried := ch.service.EditStep, 0, 0, edit == nil
		return each(matches, func(doc segivf.Doc) (err error) {
			if pending >= step && !tried {
				tried, err = true, each(matches, func(doc segivf.Doc) error { return edit(payloadOf(doc)) })
			}
			if pending >= step && err == nil {
				err = ch.index.Write(ctx, &ch.batch)
				ch.batch, pending = segivf.Batch{}, 0
			}
			ch.batch.SkipAbsent() // a point may expire before its step is written
			put(doc.ID)
			pending += ch.weigh(doc) + added
			// The first step spends for them all, so that none is refused once one has been taken.
			if more := min(pending, step) - spent; more > 0 && err == nil {
				spent += more
				err = ch.spend(more)
			}
			return err
		})
	}
	return err
}
