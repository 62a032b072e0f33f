package qdrant

import (
	"bytes"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Vector is a dense vector. Once decoded, it is not nil and every element is finite.
type Vector []float32

// UnmarshalJSONFrom splits the list at its commas, which is several times faster than
// reading a token for each element.
func (v *Vector) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	raw, err := d.ReadValue()
	if err != nil {
		return err
	}
	switch raw.Kind() {
	case '[':
	case '{':
		return Unsupported("sparse vectors and inference objects")
	default:
		return Invalid("expected a vector: a list of numbers")
	}
	rest := bytes.TrimSpace(raw[1 : len(raw)-1])
	if len(rest) > 0 && rest[0] == '[' {
		return Unsupported("multivectors")
	}
	n := bytes.Count(rest, []byte{','}) + 1
	if n > MaxSize {
		return Invalid("a vector has %d dimensions, but the limit is %d", n, MaxSize)
	}
	out := make(Vector, 0, n)
	for len(rest) > 0 {
		text := rest
		if comma := bytes.IndexByte(rest, ','); comma >= 0 {
			text, rest = rest[:comma], rest[comma+1:]
		} else {
			rest = nil
		}
		x, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), 32)
		if err != nil {
			return Invalid("position %d of a vector is %.40s, not a finite float32", len(out), bytes.TrimSpace(text))
		}
		out = append(out, float32(x))
	}
	*v = out
	return nil
}

// MarshalJSONTo writes the shortest text that reads back as the same float32s.
func (v Vector) MarshalJSONTo(e *jsontext.Encoder) error {
	b := append(slices.Grow(e.AvailableBuffer(), 12*len(v)), '[')
	for i, x := range v {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendFloat(b, float64(x), 32)
	}
	return e.WriteValue(append(b, ']'))
}

// appendFloat writes x so that no reader takes it for an integer.
func appendFloat(b []byte, x float64, bits int) []byte {
	start := len(b)
	b = jsontext.AppendFloat(b, x, bits)
	if number := b[start:]; bytes.IndexByte(number, '.') < 0 && bytes.IndexByte(number, 'e') < 0 {
		b = append(b, ".0"...)
	}
	return b
}

// Score is a hit's score.
type Score float32

// MarshalJSONTo writes the score as a float.
func (s Score) MarshalJSONTo(e *jsontext.Encoder) error {
	return e.WriteValue(appendFloat(e.AvailableBuffer(), float64(s), 32))
}

// Vectors are a point's vectors by name. A bare list is the vector named "".
type Vectors map[string][]float32

// UnmarshalJSONFrom reads a list, or an object of lists.
func (v *Vectors) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*v = Vectors{}
	return eachNamed(d, func(name string) error {
		var one Vector
		err := json.UnmarshalDecode(d, &one)
		(*v)[name] = one
		return err
	})
}

// eachNamed calls read for each member of an object, or with "" for any other value.
func eachNamed(d *jsontext.Decoder, read func(name string) error) error {
	if d.PeekKind() != '{' {
		return read("")
	}
	names := 0
	return eachMember(d, func(name string) error {
		if names++; names > MaxVectors {
			return outOfBounds("more than %d named vectors", MaxVectors)
		}
		return read(name)
	})
}

// MarshalJSONTo writes a bare list if the only vector is the unnamed one.
func (v Vectors) MarshalJSONTo(e *jsontext.Encoder) error {
	if unnamed, ok := v[""]; ok && len(v) == 1 {
		return Vector(unnamed).MarshalJSONTo(e)
	}
	return writeObject(e, v, func(one []float32) error { return Vector(one).MarshalJSONTo(e) })
}

func writeObject[T any](e *jsontext.Encoder, members map[string]T, write func(T) error) error {
	if err := e.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if err := e.WriteToken(jsontext.String(name)); err != nil {
			return err
		}
		if err := write(members[name]); err != nil {
			return err
		}
	}
	return e.WriteToken(jsontext.EndObject)
}

// vectorColumns are the vectors of a column-wise upsert, by name.
type vectorColumns map[string][]Vector

func (v *vectorColumns) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*v = vectorColumns{}
	return eachNamed(d, func(name string) error {
		var column []Vector
		err := json.UnmarshalDecode(d, &column)
		(*v)[name] = column
		return err
	})
}
