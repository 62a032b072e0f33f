package segivf

import (
	"errors"
	"maps"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/writer"
)

// idForm is how an open index spells the ids that it takes and gives. It matters only for an index that the server
// has made, which is a collection, or that it serves. Documents keep the order of their stored ids in any form.
type idForm uint8

const (
	// storedIDs, the default, are as stored. A collection pads 42 to 20 digits, and puts "uuid:" before a UUID.
	storedIDs idForm = iota
	// clientIDs are a collection's as its clients write them, and any other index's as they are stored.
	clientIDs
	// pointIDs are any index's as a collection would store them, which is how the server works. An id that is neither
	// a number nor a UUID is shown as a UUID, with the id itself in the field segivf_id.
	pointIDs
)

// spelling translates between the ids of an idForm and those that are stored.
type spelling struct {
	form   idForm
	padded bool // whether the index is a collection
	// respelled, if it is not nil, has the filters so far, by their keys. The pointer keeps a Snapshot comparable.
	respelled *map[string]filter.Filter
}

// remembering returns a spelling for one call that may meet the same filter many times, and respells it once.
func (s spelling) remembering() spelling {
	if s.form != storedIDs {
		s.respelled = &map[string]filter.Filter{}
	}
	return s
}

func (s spelling) known(key string) (f filter.Filter, ok bool) {
	if s.respelled != nil {
		f, ok = (*s.respelled)[key]
	}
	return f, ok
}

// literal returns the stored spelling of an id, taking no UUID for an alias.
func (s spelling) literal(id string) string {
	switch {
	case s.form == clientIDs && s.padded:
		id, _ = pointid.Pad(pointid.Normalise(id))
	case s.form == pointIDs && !s.padded:
		id, _ = pointid.Unpad(id)
	}
	return id
}

// stored returns the stored spelling of an id. An alias stands for a live row, unless another has that very UUID.
// Call it under Guard.
func (s spelling) stored(r reader.Reader, id string) string {
	if s.form == storedIDs {
		return id
	}
	id = s.literal(id)
	if own, ok := s.unalias(r, id); ok {
		if _, _, live := r.Lookup(own); live {
			return own
		}
	}
	return id
}

func (s spelling) unalias(r reader.Reader, literal string) (own string, ok bool) {
	digest, ok := pointid.AliasDigest(literal)
	if !ok {
		return "", false
	}
	if _, _, live := r.Lookup(literal); live {
		return "", false
	}
	return r.Unalias(digest, s.padded)
}

// start returns the stored id from which a scroll goes on.
func (s spelling) start(r reader.Reader, from string) (stored string, err error) {
	if s.form == storedIDs {
		return from, nil
	}
	stored = s.literal(from)
	err = r.Guard(func() error {
		_, _, live := r.Lookup(stored)
		if _, mayBeAlias := pointid.AliasDigest(stored); live || !mayBeAlias || !r.HasAliases(s.padded) {
			return nil
		}
		if own, ok := s.unalias(r, stored); ok {
			stored = own
		} else if s.form == pointIDs {
			return errs.Invalid("a scroll can't go on from %s, which has gone: start it again", from)
		}
		return nil
	})
	return stored, err
}

// show respells a document's stored id.
func (s spelling) show(d *Doc, withFields bool) {
	switch {
	case s.form == clientIDs && s.padded:
		d.ID, _ = pointid.Unpad(d.ID)
	case s.form != pointIDs:
	case pointid.NeedsAlias(d.ID, s.padded):
		if withFields {
			put(&d.Fields, pointid.Field, any(d.ID))
		}
		d.ID = pointid.UUIDPrefix + pointid.Alias(d.ID)
	case !s.padded:
		d.ID, _ = pointid.Pad(d.ID)
	}
}

// filter respells the ids that a filter names.
func (s spelling) filter(r reader.Reader, f filter.Filter) filter.Filter {
	if s.form == storedIDs || !f.HasIDs() {
		return f
	}
	key := f.Key()
	if known, ok := s.known(key); ok {
		return known
	}
	var failure error
	stored := func(id string) string {
		if s.padded {
			id, _ = pointid.Pad(pointid.Normalise(id)) // a condition in text has ids as clients write them
		}
		if failure == nil {
			failure = r.Guard(func() error {
				id = s.stored(r, id)
				return nil
			})
		}
		return id
	}
	f = f.MapIDs(stored, func(id string) string {
		d := Doc{ID: id}
		s.show(&d, false)
		return d.ID
	})
	if failure != nil {
		return filter.Invalid(failure)
	}
	if s.respelled != nil {
		(*s.respelled)[key] = f
	}
	return f
}

// query respells the ids in a query, which is the caller's own copy, and in those that it holds. It returns how many
// more of those there may be: the rest are refused later, and a query may hold itself.
func (s spelling) query(r reader.Reader, q *Query, room int) int {
	if s.form == storedIDs { // and then it may be no copy
		return room
	}
	q.Filter.f, q.Corpus.f = s.filter(r, q.Filter.f), s.filter(r, q.Corpus.f)
	room -= len(q.From)
	if room <= 0 {
		return room
	}
	q.From = slices.Clone(q.From)
	for i := range q.From {
		room = s.query(r, &q.From[i], room)
	}
	return room
}

// batch returns a batch with the stored spelling of each id.
func (s spelling) batch(r reader.Reader, b writer.Batch) (writer.Batch, error) {
	b.Ops = slices.Clone(b.Ops)
	return b, r.Guard(func() error {
		for i := range b.Ops {
			op := &b.Ops[i]
			op.ID, op.Filter = s.stored(r, op.ID), s.filter(r, op.Filter)
			if s.form == pointIDs {
				s.takeOwnID(r, op)
			}
		}
		return nil
	})
}

// takeOwnID undoes show for a document that comes back with its own id among its fields, as in a copy.
func (s spelling) takeOwnID(r reader.Reader, op *writer.Op) {
	if edit, id := op.Edit, op.ID; op.Kind == writer.Edit && edit != nil && pointid.NeedsAlias(id, s.padded) {
		op.Edit = func(fields map[string]any) error {
			defer delete(fields, pointid.Field)
			return edit(fields)
		}
	}
	own, _ := op.Fields[pointid.Field].(string)
	if own == "" || !pointid.NeedsAlias(own, s.padded) {
		return
	}
	_, _, taken := r.Lookup(op.ID)
	if op.ID == own || !taken && op.ID == s.literal(pointid.UUIDPrefix+pointid.Alias(own)) {
		op.ID, op.Fields = own, maps.Clone(op.Fields)
		delete(op.Fields, pointid.Field)
	}
}

// blame makes an error about one of a batch's operations name its id as the caller did.
func blame(err error, b writer.Batch) error {
	if row, ok := errors.AsType[*RowError](err); ok && row.ID != "" && row.Row < len(b.Ops) {
		row.ID = b.Ops[row.Row].ID
	}
	return err
}
