package qdrant

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// CreateIndex declares a payload index.
type CreateIndex struct {
	Field  service.Path `json:"field_name"`
	Schema indexParams  `json:"field_schema"`
}

// indexParams are the name of a type, or an object with the type and its settings.
type indexParams struct {
	service.FieldIndex
	Nested refused        `json:"nested"`
	Tuning jsontext.Value `json:",embed"`
}

func (p *indexParams) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return json.UnmarshalDecode(d, &p.Type)
	}
	type fields indexParams
	return json.UnmarshalDecode(d, (*fields)(p))
}

// payloadSchema describes a collection's payload indexes.
func payloadSchema(info *service.Info) object {
	schema := object{}
	for key, field := range info.Indexes {
		described := object{"data_type": field.Type, "points": info.Indexed[key]}
		if params := field.Params(); params != nil {
			described["params"] = params
		}
		schema[key] = described
	}
	return schema
}
