package qdrant

import (
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf/server/internal/service"
)

// Record is a point in a response.
type Record struct {
	service.Point
	Scored bool // as a hit is
}

// RecordOf returns a point that is not a hit.
func RecordOf(p service.Point) *Record { return &Record{Point: p} }

// MarshalJSONTo writes the point as one value, which takes a third of the time of writing a struct.
func (r *Record) MarshalJSONTo(e *jsontext.Encoder) (err error) {
	b := ID(r.ID).append(append(e.AvailableBuffer(), `{"id":`...))
	if r.Scored {
		b = service.AppendFloat(append(b, `,"version":0,"score":`...), float64(r.Score), 32)
	}
	if r.Payload != nil {
		b, err = service.AppendJSON(append(b, `,"payload":`...), map[string]any(r.Payload))
	}
	if r.Vectors != nil {
		b = appendVectors(append(b, `,"vector":`...), r.Vectors)
	}
	if r.OrderValue != nil && err == nil {
		b, err = service.AppendJSON(append(b, `,"order_value":`...), r.OrderValue)
	}
	if err != nil {
		return err
	}
	return e.WriteValue(append(b, '}'))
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
	err := r.Points(func(p service.Point) error { return (&Record{p, r.Scored}).MarshalJSONTo(e) })
	if err != nil {
		return err
	}
	return e.WriteToken(jsontext.EndArray)
}

// ID is a point's id in a response.
type ID service.ID

// MarshalJSONTo writes the id as Qdrant does, and none as null. One that another program stored is a string.
func (id ID) MarshalJSONTo(e *jsontext.Encoder) error {
	return e.WriteValue(id.append(e.AvailableBuffer()))
}

func (id ID) append(b []byte) []byte {
	if id == "" {
		return append(b, "null"...)
	}
	if n, ok := service.ID(id).Number(); ok {
		return strconv.AppendUint(b, n, 10)
	}
	b, _ = jsontext.AppendQuote(b, service.ID(id).String()) // which mends any invalid UTF-8
	return b
}

type score float32

func (s score) MarshalJSONTo(e *jsontext.Encoder) error {
	return e.WriteValue(service.AppendFloat(e.AvailableBuffer(), float64(s), 32))
}

// appendVectors writes a bare list if the only vector is the unnamed one, and is a list.
func appendVectors(b []byte, all service.Vectors) []byte {
	if unnamed, ok := all[""]; ok && len(all) == 1 && unnamed.Sparse == nil {
		return appendVector(b, unnamed)
	}
	b = append(b, '{')
	for i, name := range slices.Sorted(maps.Keys(all)) {
		if i > 0 {
			b = append(b, ',')
		}
		b, _ = jsontext.AppendQuote(b, name) // as for an id
		b = appendVector(append(b, ':'), all[name])
	}
	return append(b, '}')
}

func appendVector(b []byte, v service.Vector) []byte {
	switch {
	case v.Sparse != nil:
		b = appendList(append(b, `{"indices":`...), v.Sparse.Indices, appendIndex)
		return append(appendFloats(append(b, `,"values":`...), v.Sparse.Values), '}')
	case v.Multi != nil:
		return appendList(b, v.Multi, appendFloats)
	}
	return appendFloats(b, v.Dense)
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
