package qdrant

import (
	"bytes"
	"cmp"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/service"
)

// vector is a dense vector. Once decoded, it is not nil and every element is finite.
type vector = []float32

// readVector splits the list at its commas, which is several times faster than reading a token for each element.
func readVector(d *jsontext.Decoder) (vector, error) {
	raw, err := d.ReadValue()
	if err != nil {
		return nil, err
	}
	if raw.Kind() != '[' {
		return nil, invalid("expected a vector: a list of numbers")
	}
	return readNumbers(raw[1 : len(raw)-1])
}

// readNumbers reads what lies between a vector's brackets, which need not be valid JSON.
func readNumbers(rest []byte) (vector, error) {
	n := bytes.Count(rest, []byte{','}) + 1
	if n > maxSize {
		return nil, invalid("a vector has %d dimensions, but the limit is %d", n, maxSize)
	}
	if len(bytes.TrimLeft(rest, spaces)) == 0 {
		return vector{}, nil
	}
	out := make(vector, n)
	for i := range out {
		for len(rest) > 0 && (rest[0] == ' ' || rest[0] == '\n') {
			rest = rest[1:]
		}
		x, length := quickFloat(rest)
		if length > 0 && length < len(rest) && rest[length] == ',' {
			out[i], rest = x, rest[length+1:]
			continue
		}
		var text []byte
		text, rest, _ = bytes.Cut(rest, []byte{','})
		text = bytes.Trim(text, spaces)
		wide, err := strconv.ParseFloat(string(text), 32)
		if err != nil || !jsontext.Value(text).IsValid() {
			return nil, invalid("position %d of a vector is %.40s, not a finite float32", i, text)
		}
		out[i] = float32(wide)
	}
	return out, nil
}

const spaces = " \t\r\n"

// readAnyVector reads a list of numbers, a list of such lists, a sparse vector or a document.
func readAnyVector(d *jsontext.Decoder) (v service.Vector, err error) {
	switch {
	case d.PeekKind() == '{':
		return readVectorObject(d)
	case startsListOfLists(d):
		err = json.UnmarshalDecode(d, &v.Multi)
	default:
		err = json.UnmarshalDecode(d, &v.Dense)
	}
	return v, err
}

// startsListOfLists looks ahead in a decoder that has the whole body.
func startsListOfLists(d *jsontext.Decoder) bool {
	if d.PeekKind() != '[' {
		return false
	}
	_, inside, _ := bytes.Cut(d.UnreadBuffer(), []byte{'['})
	return jsontext.Value(inside).Kind() == '['
}

// vectorObject is a vector that is written as an object. A query, which may be such an object, can embed it.
type vectorObject struct {
	Indices indexList       `json:"indices"`
	Values  vector          `json:"values"`
	Text    *string         `json:"text"`
	Model   string          `json:"model"`
	Options service.Payload `json:"options"`
	Image   refused         `json:"image"`
	Object  refused         `json:"object"`
}

func readVectorObject(d *jsontext.Decoder) (service.Vector, error) {
	var o vectorObject
	if err := json.UnmarshalDecode(d, &o); err != nil {
		return service.Vector{}, err
	}
	return o.vector()
}

func (o *vectorObject) vector() (service.Vector, error) {
	switch {
	case o.Indices != nil && o.Values != nil && o.Text == nil:
		return service.Vector{Sparse: &segivf.SparseVector{Indices: o.Indices, Values: o.Values}}, nil
	case o.Indices == nil && o.Values == nil && o.Text != nil:
		return service.Vector{Document: &service.Document{Text: *o.Text, Model: o.Model, Options: o.Options}}, nil
	}
	return service.Vector{}, invalid("a sparse vector needs indices and values, and a document a text and a model")
}

// indexList is the indices of a sparse vector.
type indexList []uint32

func readIndices(d *jsontext.Decoder, spend service.Spend) (indexList, error) {
	raw, err := d.ReadValue()
	if err != nil {
		return nil, err
	}
	if raw.Kind() != '[' {
		return nil, invalid("expected the indices of a sparse vector: a list of integers")
	}
	rest := bytes.TrimSpace(raw[1 : len(raw)-1])
	n := bytes.Count(rest, []byte{','}) + 1
	if err := cmp.Or(service.AtMost("indices", n, maxSize), spend(indexCost*n)); err != nil {
		return nil, err
	}
	indices := make(indexList, 0, n)
	for len(rest) > 0 {
		var text []byte
		text, rest, _ = bytes.Cut(rest, []byte{','})
		index, err := strconv.ParseUint(string(bytes.TrimSpace(text)), 10, 32)
		if err != nil {
			const format = "position %d of the indices is %.40s, not an unsigned 32-bit integer"
			return nil, invalid(format, len(indices), bytes.TrimSpace(text))
		}
		indices = append(indices, uint32(index))
	}
	return indices, nil
}

// named is an object of values by the names of vectors. A bare value belongs to the vector named "".
type named[T any] map[string]T

func (n *named[T]) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*n = named[T]{}
	member := func(name string) error {
		if len(*n) == maxVectors {
			return outOfBounds("more than %d named vectors", maxVectors)
		}
		var value T
		err := json.UnmarshalDecode(d, &value)
		(*n)[name] = value
		return err
	}
	if d.PeekKind() != '{' {
		return member("")
	}
	return eachMember(d, member)
}
