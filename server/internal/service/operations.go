package service

import (
	"cmp"
	"maps"
)

// Upsert adds points, or wholly replaces those with the same ids.
type Upsert struct {
	Points             []Point
	If                 Filter // a stored point is replaced only if it matches
	NoInsert, NoUpdate bool
}

func (u Upsert) prepare(ch *change) error {
	return ch.put(u.Points, u.If, u.NoInsert || u.NoUpdate, func(p Point, exists, matches bool) {
		if matches && !u.NoUpdate || !exists && !u.NoInsert {
			ch.batch.Upsert(p.doc())
		}
	})
}

// SetVectors replaces some vectors of stored points.
type SetVectors struct {
	Points []Point
	If     Filter
}

func (s SetVectors) prepare(ch *change) error {
	err := ch.put(s.Points, s.If, false, func(p Point, exists, matches bool) {
		if matches || !exists { // a point that is absent stays in the batch, where it is an error
			ch.batch.SetVectorsOf(p.doc())
		}
	})
	for i := 0; i < len(s.Points) && err == nil; i++ {
		err = ch.copies(s.Points[i].ID, 0)
	}
	return err
}

// Selector chooses points by id and by filter. Beside a filter, an id that is absent is no error.
type Selector struct {
	IDs    []ID
	Filter Filter
}

// Delete deletes points. An id that is absent is no error.
type Delete struct{ Selector }

func (d Delete) prepare(ch *change) error {
	filter, err := ch.selection(d.Selector)
	if err != nil {
		return err
	}
	if !filter.IsZero() {
		ch.batch.DeleteWhere(filter)
	}
	for _, id := range d.IDs {
		ch.batch.Delete(string(id))
	}
	return nil
}

// DeleteVectors removes some vectors of stored points.
type DeleteVectors struct {
	Selector
	Names []string
}

func (d DeleteVectors) prepare(ch *change) error {
	if len(d.Names) == 0 {
		return Violation("vector", "must specify vector names to delete")
	}
	removed := map[string][]float32{}
	for _, name := range d.Names {
		removed[name] = nil
	}
	remove := func(id string) { ch.batch.SetVectors(id, removed) }
	return cmp.Or(ch.hasColumns(d.Names...), ch.rewrite(d.Selector, 0, nil, remove))
}

// MergePayload merges into payloads, under a key if there is one. A null deletes its member.
type MergePayload struct {
	Selector
	Payload Payload
	Key     Path
}

// maxCopied limits what a key with [] adds to one point: it makes a copy for each element of a list.
const maxCopied = 64 << 20

func (m MergePayload) prepare(ch *change) error {
	size := weight(map[string]any(m.Payload))
	return ch.edit(m.Selector, m.Payload, func(fields map[string]any) error {
		copied := -size
		m.Key.set(fields, func(object map[string]any) {
			copied += size
			if copied <= maxCopied {
				m.Payload.merge(object)
			}
		})
		if copied > maxCopied {
			return OutOfBounds.Errorf("the copies of the payload at %s would take more than %d bytes", m.Key, maxCopied)
		}
		return nil
	})
}

// ReplacePayload replaces whole payloads.
type ReplacePayload struct {
	Selector
	Payload Payload
}

func (r ReplacePayload) prepare(ch *change) error {
	return ch.edit(r.Selector, r.Payload, func(fields map[string]any) error {
		clear(fields)
		maps.Copy(fields, r.Payload)
		return nil
	})
}

// DeleteKeys removes keys from payloads.
type DeleteKeys struct {
	Selector
	Keys []Path
}

func (d DeleteKeys) prepare(ch *change) error {
	return ch.edit(d.Selector, nil, func(fields map[string]any) error {
		for _, key := range d.Keys {
			key.remove(fields)
		}
		return nil
	})
}
