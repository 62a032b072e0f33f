package qdrant

import (
	"cmp"
	"slices"

	"github.com/segivf/segivf/server/internal/service"
)

// Update is the body of a request that changes points.
type Update interface {
	Operation() (service.Operation, error)
}

// Updates is the body of points/batch.
type Updates struct {
	List []struct {
		Upsert           *Upsert           `json:"upsert"`
		Delete           *Delete           `json:"delete"`
		SetPayload       *SetPayload       `json:"set_payload"`
		OverwritePayload *OverwritePayload `json:"overwrite_payload"`
		DeletePayload    *DeletePayload    `json:"delete_payload"`
		ClearPayload     *ClearPayload     `json:"clear_payload"`
		UpdateVectors    *UpdateVectors    `json:"update_vectors"`
		DeleteVectors    *DeleteVectors    `json:"delete_vectors"`
	} `json:"operations"`
}

// Operations translates the request.
func (u *Updates) Operations() ([]service.Operation, error) {
	if u.List == nil {
		return nil, invalid("operations is missing")
	}
	operations := make([]service.Operation, len(u.List))
	return operations, service.Operations.Each(len(u.List), func(i int) (err error) {
		o := u.List[i]
		set := slices.Concat(given(o.Upsert), given(o.Delete), given(o.SetPayload), given(o.OverwritePayload),
			given(o.DeletePayload), given(o.ClearPayload), given(o.UpdateVectors), given(o.DeleteVectors))
		if len(set) != 1 {
			return invalid("an operation must be an object with one field, such as upsert or delete")
		}
		operations[i], err = set[0].Operation()
		return err
	})
}

func given[T Update](field *T) []Update {
	if field == nil {
		return nil
	}
	return []Update{*field}
}

// Upsert replaces whole points.
type Upsert struct {
	Points []struct {
		point
		Payload service.Payload `json:"payload"`
	} `json:"points"`
	Batch  *columns `json:"batch"`
	Filter *Filter  `json:"update_filter"`
	Mode   string   `json:"update_mode"`
	unsharded
}

type point struct {
	ID         service.ID            `json:"id"`
	Vectors    named[service.Vector] `json:"vector"`
	OldVectors named[service.Vector] `json:"vectors"`
}

func (p point) with(payload service.Payload) service.Point {
	if p.Vectors == nil {
		p.Vectors = p.OldVectors
	}
	return service.Point{ID: p.ID, Vectors: service.Vectors(p.Vectors), Payload: payload}
}

// Operation translates the request, whichever form it has.
func (u Upsert) Operation() (_ service.Operation, err error) {
	op := service.Upsert{If: u.Filter, NoInsert: u.Mode == "update_only", NoUpdate: u.Mode == "insert_only"}
	switch {
	case u.Mode != "" && u.Mode != "upsert" && !op.NoInsert && !op.NoUpdate:
		return nil, invalid("unknown update_mode %.40q", u.Mode)
	case u.Batch != nil && u.Points != nil:
		return nil, invalid("give either points or batch")
	case u.Batch != nil:
		op.Points, err = u.Batch.points()
	}
	for _, p := range u.Points {
		op.Points = append(op.Points, p.with(p.Payload))
	}
	return op, err
}

// columns are the points of an upsert, as one list for each of their parts.
type columns struct {
	IDs      []service.ID            `json:"ids"`
	Vectors  named[[]service.Vector] `json:"vectors"`
	Payloads []service.Payload       `json:"payloads"`
}

func (b *columns) points() ([]service.Point, error) {
	switch {
	case b.Vectors == nil:
		return nil, invalid("batch.vectors is missing")
	case b.Payloads != nil && len(b.Payloads) != len(b.IDs):
		return nil, invalid("batch has %d ids but %d payloads", len(b.IDs), len(b.Payloads))
	}
	for name, column := range b.Vectors {
		if len(column) != len(b.IDs) {
			return nil, invalid("batch has %d ids but %d vectors named %.40q", len(b.IDs), len(column), name)
		}
	}
	points := make([]service.Point, len(b.IDs))
	for i, id := range b.IDs {
		points[i] = service.Point{ID: id, Vectors: make(service.Vectors, len(b.Vectors))}
		for name, column := range b.Vectors {
			points[i].Vectors[name] = column[i]
		}
		if b.Payloads != nil {
			points[i].Payload = b.Payloads[i]
		}
	}
	return points, nil
}

// UpdateVectors replaces some vectors of stored points.
type UpdateVectors struct {
	Points []struct {
		point
		Payload ignored `json:"payload"` // some clients send whole points
	} `json:"points"`
	Filter *Filter `json:"update_filter"`
	unsharded
}

// Operation translates the request.
func (u UpdateVectors) Operation() (service.Operation, error) {
	op := service.SetVectors{If: u.Filter}
	for _, p := range u.Points {
		op.Points = append(op.Points, p.with(nil))
	}
	return op, nil
}

// selector chooses points by id or by filter.
type selector struct {
	Points []service.ID `json:"points"`
	Filter *Filter      `json:"filter"`
	unsharded
}

// selected takes the ids if there is a filter too, as Qdrant does.
func (s selector) selected() service.Selector {
	if s.Points != nil {
		s.Filter = nil
	}
	return service.Selector{IDs: s.Points, Filter: s.Filter}
}

// Delete deletes points.
type Delete struct{ selector }

// Operation translates the request. An empty should matches every point, but in older versions of Qdrant none.
func (d Delete) Operation() (service.Operation, error) {
	if emptyShould, tests := cmp.Or(d.Filter, &Filter{}).survey(); emptyShould && !tests && d.Points == nil {
		return nil, invalid("an empty should would delete every point: to do that, send an empty filter")
	}
	return service.Delete{Selector: d.selected()}, nil
}

// DeleteVectors removes some vectors of stored points.
type DeleteVectors struct {
	Names    []string `json:"vector"`
	OldNames []string `json:"vectors"`
	selector
}

// Operation translates the request.
func (d DeleteVectors) Operation() (service.Operation, error) {
	both := service.Selector{IDs: d.Points, Filter: d.Filter} // in this operation alone, Qdrant applies both
	return service.DeleteVectors{Selector: both, Names: append(d.Names, d.OldNames...)}, nil
}

// SetPayload merges into payloads.
type SetPayload struct {
	Payload service.Payload `json:"payload"`
	Key     service.Path    `json:"key"`
	selector
}

// Operation translates the request.
func (s SetPayload) Operation() (service.Operation, error) {
	op := service.MergePayload{Selector: s.selected(), Payload: s.Payload, Key: s.Key}
	return op, needs("payload", s.Payload != nil)
}

// OverwritePayload replaces whole payloads. As in Qdrant, its key has no effect.
type OverwritePayload SetPayload

// Operation translates the request.
func (o OverwritePayload) Operation() (service.Operation, error) {
	return service.ReplacePayload{Selector: o.selected(), Payload: o.Payload}, needs("payload", o.Payload != nil)
}

// ClearPayload empties payloads.
type ClearPayload struct{ selector }

// Operation translates the request.
func (c ClearPayload) Operation() (service.Operation, error) {
	return service.ReplacePayload{Selector: c.selected()}, nil
}

// DeletePayload removes keys from payloads.
type DeletePayload struct {
	Keys keyList `json:"keys"`
	selector
}

// Operation translates the request.
func (d DeletePayload) Operation() (service.Operation, error) {
	return service.DeleteKeys{Selector: d.selected(), Keys: d.Keys}, needs("keys", d.Keys != nil)
}
