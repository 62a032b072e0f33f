package qdrant

import (
	"bytes"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// vector is a dense vector. Once decoded, it is not nil and every element is finite.
type vector = []float32

// readVector splits the list at its commas, which is several times faster than reading a token for each element.
func readVector(d *jsontext.Decoder) (vector, error) {
	raw, err := d.ReadValue()
	if err != nil {
		return nil, err
	}
	switch raw.Kind() {
	case '[':
	case '{':
		return nil, unsupported("sparse vectors and inference objects")
	default:
		return nil, invalid("expected a vector: a list of numbers")
	}
	rest := bytes.TrimSpace(raw[1 : len(raw)-1])
	if len(rest) > 0 && rest[0] == '[' {
		return nil, unsupported("multivectors")
	}
	n := bytes.Count(rest, []byte{','}) + 1
	if n > maxSize {
		return nil, invalid("a vector has %d dimensions, but the limit is %d", n, maxSize)
	}
	out := make(vector, 0, n)
	for len(rest) > 0 {
		x, length := quickFloat(rest)
		if length == 0 {
			text, _, _ := bytes.Cut(rest, []byte{','})
			wide, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), 32)
			if err != nil {
				const format = "position %d of a vector is %.40s, not a finite float32"
				return nil, invalid(format, len(out), bytes.TrimSpace(text))
			}
			x, length = float32(wide), len(text)
		}
		for length < len(rest) && (rest[length] == ',' || rest[length] <= ' ') {
			length++
		}
		out, rest = append(out, x), rest[length:]
	}
	return out, nil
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
