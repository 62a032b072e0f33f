package fields

import (
	"errors"
	"math"
	"slices"
)

var errDamaged = errors.New("stored fields are damaged")

// Decode returns a copy of the map that Append encoded, or nil for no bytes. Its values are nil, bool, int64,
// uint64 (only above the range of int64), float64, string, []any and map[string]any.
func Decode(encoded []byte) (map[string]any, error) {
	if len(encoded) == 0 {
		return nil, nil
	}
	return decodeObject(encoded, 1)
}

// DecodeOnly is Decode for the members with some names.
func DecodeOnly(encoded []byte, names []string) (map[string]any, error) {
	m := map[string]any{}
	for len(encoded) > 0 {
		name, v, rest, ok := NextMember(encoded)
		if !ok {
			return nil, errDamaged
		}
		encoded = rest
		if at := slices.Index(names, string(name)); at >= 0 {
			member, err := decode(v, 1)
			if err != nil {
				return nil, err
			}
			m[names[at]] = member
		}
	}
	return m, nil
}

func decodeObject(data []byte, depth int) (map[string]any, error) {
	m := map[string]any{}
	for last := ""; len(data) > 0; {
		name, v, rest, ok := NextMember(data)
		if !ok || len(m) > 0 && string(name) <= last {
			return nil, errDamaged
		}
		member, err := decode(v, depth)
		if err != nil {
			return nil, err
		}
		last, data = string(name), rest
		m[last] = member
	}
	return m, nil
}

func decodeArray(v Value, depth int) ([]any, error) {
	elements := make([]any, 0, v.Len())
	for data := v.Data; len(data) > 0; {
		next, rest, ok := NextElement(data)
		if !ok {
			return nil, errDamaged
		}
		element, err := decode(next, depth)
		if err != nil {
			return nil, err
		}
		elements, data = append(elements, element), rest
	}
	return elements, nil
}

// decode copies a value that lies inside depth containers.
func decode(v Value, depth int) (any, error) {
	switch {
	case !wellFormed(v, depth):
		return nil, errDamaged
	case v.Kind == Array:
		return decodeArray(v, depth+1)
	case v.Kind == Object:
		return decodeObject(v.Data, depth+1)
	default:
		return v.Scalar(), nil
	}
}

func wellFormed(v Value, depth int) bool {
	switch size := len(v.Data); v.Kind {
	case Null:
		return size == 0
	case Bool:
		return size <= 1
	case Int:
		return size <= 8
	case Uint:
		return size == 8 && v.Uint() > math.MaxInt64
	case Float:
		return size == 8 && finite(v.Float())
	case Array, Object:
		return depth < MaxDepth
	default:
		return true
	}
}
