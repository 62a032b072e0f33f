package qdrant

import "maps"

// Operation is one change to a collection's points. Exactly one field is set.
type Operation struct {
	Upsert           *Upsert        `json:"upsert"`
	Delete           *Selector      `json:"delete"`
	SetPayload       *SetPayload    `json:"set_payload"`
	OverwritePayload *SetPayload    `json:"overwrite_payload"`
	DeletePayload    *DeletePayload `json:"delete_payload"`
	ClearPayload     *Selector      `json:"clear_payload"`
	UpdateVectors    *UpdateVectors `json:"update_vectors"`
	DeleteVectors    *DeleteVectors `json:"delete_vectors"`
}

// Check reports an operation that is of no kind, or of several.
func (o *Operation) Check() error {
	if countTrue(o.Upsert != nil, o.Delete != nil, o.SetPayload != nil, o.OverwritePayload != nil,
		o.DeletePayload != nil, o.ClearPayload != nil, o.UpdateVectors != nil, o.DeleteVectors != nil) != 1 {
		return Invalid("an operation must be an object with one field, such as upsert or delete")
	}
	return nil
}

func countTrue(facts ...bool) (n int) {
	for _, fact := range facts {
		if fact {
			n++
		}
	}
	return n
}

// Operations is the body of points/batch.
type Operations struct {
	List []Operation `json:"operations"`
}

// Check reports a list that is missing or too long.
func (o *Operations) Check() error {
	if o.List == nil {
		return Invalid("operations is missing")
	}
	return atMost("operations", len(o.List), MaxBatch)
}

// Point is a point in a request.
type Point struct {
	ID      ID      `json:"id"`
	Vectors Vectors `json:"vector"`
	Payload Payload `json:"payload"`
}

func checkPoints(points []Point) error {
	if len(points) == 0 {
		return Invalid("empty update request: it has no points")
	}
	for i, p := range points {
		if p.ID == "" || p.Vectors == nil {
			return In(Invalid("a point needs an id and a vector"), "point", i)
		}
	}
	return atMost("points", len(points), MaxPoints)
}

// Values of Upsert.Mode other than the default.
const (
	InsertOnly = "insert_only"
	UpdateOnly = "update_only"
)

// Upsert replaces whole points.
type Upsert struct {
	Points []Point `json:"points"`
	Batch  *struct {
		IDs      []ID          `json:"ids"`
		Vectors  vectorColumns `json:"vectors"`
		Payloads []Payload     `json:"payloads"`
	} `json:"batch"`
	Filter *Filter `json:"update_filter"` // a stored point is replaced only if it matches
	Mode   string  `json:"update_mode"`
	unsharded
}

// Rows checks the request and returns its points, whichever form it has.
func (u *Upsert) Rows() ([]Point, error) {
	if u.Mode != "" && u.Mode != "upsert" && u.Mode != InsertOnly && u.Mode != UpdateOnly {
		return nil, Invalid("unknown update_mode %.40q", u.Mode)
	}
	b := u.Batch
	switch {
	case b == nil:
		return u.Points, checkPoints(u.Points)
	case u.Points != nil:
		return nil, Invalid("give either points or batch")
	case b.Vectors == nil:
		return nil, Invalid("batch.vectors is missing")
	case b.Payloads != nil && len(b.Payloads) != len(b.IDs):
		return nil, Invalid("batch has %d ids but %d payloads", len(b.IDs), len(b.Payloads))
	}
	if err := atMost("batch.ids", len(b.IDs), MaxPoints); err != nil {
		return nil, err
	}
	for name, column := range b.Vectors {
		if len(column) != len(b.IDs) {
			return nil, Invalid("batch has %d ids but %d vectors named %.40q", len(b.IDs), len(column), name)
		}
	}
	points := make([]Point, len(b.IDs))
	for i, id := range b.IDs {
		points[i] = Point{ID: id, Vectors: make(Vectors, len(b.Vectors))}
		for name, column := range b.Vectors {
			points[i].Vectors[name] = column[i]
		}
		if b.Payloads != nil {
			points[i].Payload = b.Payloads[i]
		}
	}
	return points, checkPoints(points)
}

// UpdateVectors replaces some vectors of stored points.
type UpdateVectors struct {
	Points []struct {
		ID      ID      `json:"id"`
		Vectors Vectors `json:"vector"`
	} `json:"points"`
	Filter *Filter `json:"update_filter"`
	unsharded
}

// Rows checks the request and returns its points.
func (u *UpdateVectors) Rows() ([]Point, error) {
	points := make([]Point, len(u.Points))
	for i, p := range u.Points {
		points[i] = Point{ID: p.ID, Vectors: p.Vectors}
	}
	return points, checkPoints(points)
}

// Selector chooses points by id or by filter.
type Selector struct {
	Points []ID    `json:"points"`
	Filter *Filter `json:"filter"`
	unsharded
}

// Check reports a selector that is missing, ambiguous or too long.
func (s *Selector) Check() error {
	if (s.Points == nil) == (s.Filter == nil) {
		return Invalid("give either points or filter")
	}
	return atMost("points", len(s.Points), MaxPoints)
}

// DeleteVectors removes some vectors of stored points.
type DeleteVectors struct {
	Names []string `json:"vector"`
	Selector
}

// Edit changes one point's fields in place.
type Edit = func(fields map[string]any) error

// SetPayload merges into payloads, or overwrites them.
type SetPayload struct {
	Payload Payload `json:"payload"`
	Key     Path    `json:"key"`
	Selector
}

const maxCopied = 32 << 20

// Merge returns the edit that merges the payload, under the key if there is one.
func (s *SetPayload) Merge() (Edit, error) {
	if s.Payload == nil {
		return nil, Invalid("payload is missing")
	}
	size := s.Payload.Weight()
	return func(fields map[string]any) error {
		// A key with [] makes a copy for each element of a list, so a small request could make a huge point.
		copied := -size
		s.Key.set(fields, func(object map[string]any) {
			if copied += size; copied <= maxCopied {
				s.Payload.Merge(object)
			}
		})
		if copied > maxCopied {
			return outOfBounds("the copies of the payload at %s would take more than %d bytes", s.Key, maxCopied)
		}
		return nil
	}, nil
}

// Overwrite returns the edit that replaces the whole payload.
func (s *SetPayload) Overwrite() (Edit, error) {
	if s.Payload == nil {
		return nil, Invalid("payload is missing")
	}
	if s.Key != nil {
		return nil, Unsupported("key when overwriting a payload")
	}
	return func(fields map[string]any) error {
		clear(fields)
		maps.Copy(fields, s.Payload)
		return nil
	}, nil
}

// DeletePayload removes keys from payloads.
type DeletePayload struct {
	Keys keyList `json:"keys"`
	Selector
}

// Edit returns the edit that removes the keys.
func (d *DeletePayload) Edit() (Edit, error) {
	if d.Keys == nil {
		return nil, Invalid("keys is missing")
	}
	return func(fields map[string]any) error {
		for _, key := range d.Keys {
			key.remove(fields)
		}
		return nil
	}, nil
}
