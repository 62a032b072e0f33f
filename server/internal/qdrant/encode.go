package qdrant

import (
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// Record is a point in a response. With a version and a score it is a hit.
type Record struct {
	ID      ID              `json:"id"`
	Version *int            `json:"version,omitzero"`
	Score   *score          `json:"score,omitzero"`
	Payload service.Payload `json:"payload,omitzero"`
	Vectors vectors         `json:"vector,omitzero"`
	Order   orderValue      `json:"order_value,omitzero"`
}

// RecordOf returns a point that is not a hit.
func RecordOf(p service.Point) *Record {
	return &Record{ID: ID(p.ID), Payload: p.Payload, Vectors: vectors(p.Vectors), Order: orderValue{p.OrderValue}}
}

// Records is a list whose points are read as they are written.
type Records struct {
	Points service.Points
	Scored bool
}

// MarshalJSONTo writes the list.
func (r Records) MarshalJSONTo(e *jsontext.Encoder) error {
	if err := e.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	err := r.Points(func(p service.Point) error {
		record := RecordOf(p)
		if r.Scored {
			record.Version, record.Score = new(0), new(score(p.Score))
		}
		return json.MarshalEncode(e, record)
	})
	if err != nil {
		return err
	}
	return e.WriteToken(jsontext.EndArray)
}

// ID is a point's id in a response.
type ID service.ID

// MarshalJSONTo writes the id as Qdrant does, and none as null. One that another program stored is a string.
func (id ID) MarshalJSONTo(e *jsontext.Encoder) error {
	if id == "" {
		return e.WriteToken(jsontext.Null)
	}
	if n, ok := service.ID(id).Number(); ok {
		return e.WriteToken(jsontext.Uint(n))
	}
	return e.WriteToken(jsontext.String(service.ID(id).String()))
}

type score float32

func (s score) MarshalJSONTo(e *jsontext.Encoder) error {
	return e.WriteValue(service.AppendFloat(e.AvailableBuffer(), float64(s), 32))
}

// vectors are a bare list if the only one is the unnamed one, and is a list.
type vectors service.Vectors

var vectorOptions = json.JoinOptions(json.Deterministic(true), json.WithMarshalers(json.MarshalToFunc(writeVector)))

func (v vectors) MarshalJSONTo(e *jsontext.Encoder) error {
	if unnamed, ok := v[""]; ok && len(v) == 1 && unnamed.Sparse == nil {
		return writeVector(e, unnamed)
	}
	return json.MarshalEncode(e, service.Vectors(v), vectorOptions)
}

func writeVector(e *jsontext.Encoder, v service.Vector) error {
	b := e.AvailableBuffer()
	switch {
	case v.Sparse != nil:
		b = appendList(append(b, `{"indices":`...), v.Sparse.Indices, appendIndex)
		b = append(appendFloats(append(b, `,"values":`...), v.Sparse.Values), '}')
	case v.Multi != nil:
		b = appendList(b, v.Multi, appendFloats)
	default:
		b = appendFloats(b, v.Dense)
	}
	return e.WriteValue(b)
}

func appendIndex(b []byte, index uint32) []byte { return strconv.AppendUint(b, uint64(index), 10) }

// appendFloats writes the shortest text that reads back as the same float32s.
func appendFloats(b []byte, v vector) []byte {
	return appendList(slices.Grow(b, 12*len(v)), v, func(b []byte, x float32) []byte {
		return service.AppendFloat(b, float64(x), 32)
	})
}

func appendList[T any](b []byte, list []T, appendOne func([]byte, T) []byte) []byte {
	b = append(b, '[')
	for i, element := range list {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendOne(b, element)
	}
	return append(b, ']')
}
