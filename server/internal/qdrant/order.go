package qdrant

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// OrderBy is a key, or an object with a key, a direction and a start.
type OrderBy service.Order

// UnmarshalJSONFrom reads either form. An empty object or list leaves the key nil.
func (o *OrderBy) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch d.PeekKind() {
	case '[':
		return json.UnmarshalDecode(d, &[0]string{})
	case '{':
	default:
		return json.UnmarshalDecode(d, &o.Key)
	}
	var fields struct {
		Key       service.Path `json:"key"`
		Direction *string      `json:"direction"`
		From      start        `json:"start_from"`
	}
	if err := json.UnmarshalDecode(d, &fields); err != nil {
		return err
	}
	direction := or(fields.Direction, "asc")
	if direction != "asc" && direction != "desc" {
		return invalid("direction is asc or desc, not %.40q", direction)
	}
	if fields.Key == nil && (fields.Direction != nil || fields.From.value != nil) {
		return invalid("order_by needs a key")
	}
	*o = OrderBy{Key: fields.Key, Descending: direction == "desc", From: fields.From.value}
	return nil
}

// start is nil, a number or a time.Time.
type start struct{ value any }

func (s *start) UnmarshalJSONFrom(d *jsontext.Decoder) (err error) {
	s.value, err = readScalar(d)
	switch v := s.value.(type) {
	case string:
		s.value, err = parseTime(v)
	case bool, []any:
		return invalid("start_from must be a number or a datetime")
	}
	return err
}

// Facet asks for the commonest values at a key. The counts are always exact.
type Facet struct {
	Key    service.Path `json:"key"`
	Limit  *int         `json:"limit"`
	Filter *Filter      `json:"filter"`
	Exact  bool         `json:"exact"`
	unsharded
}

// Size returns the number of values that are asked for.
func (f *Facet) Size() int { return or(f.Limit, defaultLimit) }
