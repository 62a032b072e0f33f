package datafile

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/segivf/segivf/parquetfile"
)

// scalarTypes gives the table's type for each stored scalar of a column.
type scalarTypes map[*parquetfile.Column]parquetfile.Type

func (types scalarTypes) convert(stored *parquetfile.Column, b []byte) any {
	as := types[stored]
	return cast(storedAs(stored.Type, as), b, as)
}

// match notes the types of a column's scalars. It returns what gives the structs in
// a stored value the table's members, which may have been renamed, added or dropped.
func (types scalarTypes) match(c Column, stored *parquetfile.Column) (func(any) any, error) {
	switch {
	case c.Packed != "" && stored.Kind == parquetfile.List: // Spark's copy of a file slice has the vector unpacked.
		types[stored.Element()] = stored.Element().Type
		return func(value any) any { return value }, nil
	case c.Parts == nil:
		types[stored.Element()] = c.As
		return func(value any) any { return value }, nil
	case c.Shape != string(stored.Kind):
		return nil, fmt.Errorf("the table has a %s where the file has %v", c.Shape, stored)
	case stored.Kind == parquetfile.Struct:
		return types.matchMembers(c, stored)
	}
	// The last part is a list's element or a map's value.
	var reshapeEntry func(any) any
	for i, part := range c.Parts {
		reshape, err := types.match(part, stored.Children[i])
		if err != nil {
			return nil, err
		}
		reshapeEntry = reshape
	}
	return func(value any) any { return mapEntries(value, reshapeEntry) }, nil
}

func (types scalarTypes) matchMembers(c Column, stored *parquetfile.Column) (func(any) any, error) {
	readers := make([]func(object map[string]any) any, len(c.Parts))
	for i, member := range c.Parts {
		child := member.within(stored)
		if child == nil {
			readers[i] = func(map[string]any) any { return member.Default }
			continue
		}
		reshape, err := types.match(member, child)
		if err != nil {
			return nil, err
		}
		readers[i] = func(object map[string]any) any { return reshape(object[child.Name]) }
	}
	return func(value any) any {
		object, ok := value.(map[string]any)
		if !ok {
			return nil
		}
		members := make(map[string]any, len(readers))
		for i, read := range readers {
			members[c.Parts[i].Name] = read(object)
		}
		return members
	}, nil
}

// mapEntries returns a copy of a list or a map with each entry changed. It returns any other value as it is.
func mapEntries(value any, change func(any) any) any {
	switch v := value.(type) {
	case []any:
		list := make([]any, len(v))
		for i, entry := range v {
			list[i] = change(entry)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, entry := range v {
			object[key] = change(entry)
		}
		return object
	}
	return value
}

// Typed returns a copy of one of the column's values as applications get it: a
// float of four bytes is a float32, and a packed vector is a list of them.
func (c Column) Typed(value any) any {
	switch v := value.(type) {
	case float64:
		if c.As.Kind == parquetfile.Float && c.As.Size == 4 {
			return float32(v)
		}
	case json.Number:
		// A default or a partition's value that has travelled as JSON.
		if c.As.Kind != parquetfile.Decimal {
			return c.Typed(c.number(v))
		}
	case string:
		if c.Packed != "" {
			return c.unpacked(v)
		}
	case map[string]any:
		if c.Shape == string(parquetfile.Struct) {
			members := make(map[string]any, len(c.Parts))
			for _, member := range c.Parts {
				members[member.Name] = member.Typed(v[member.Name])
			}
			return members
		}
	}
	if c.Parts == nil {
		return value
	}
	return mapEntries(value, c.Parts[len(c.Parts)-1].Typed)
}

func (c Column) number(text json.Number) any {
	if n, err := text.Int64(); err == nil && c.As.Kind != parquetfile.Float {
		return n
	}
	x, _ := text.Float64() // It was one.
	return x
}

func (c Column) unpacked(text string) []any {
	b, _ := hex.DecodeString(text) // cast has encoded it
	var list []any
	if c.Packed == PackedFloat64 {
		for ; len(b) >= 8; b = b[8:] {
			list = append(list, parquetfile.Type{Kind: parquetfile.Float}.Decode(b[:8]))
		}
		return list
	}
	for _, x := range unpackers[c.Packed](nil, b) {
		list = append(list, x)
	}
	return list
}

// Holds reports whether some names lead to a part of the column, through its lists, its members and any key of a map.
func (c Column) Holds(names []string) bool {
	switch {
	case len(names) == 0:
		return true
	case c.Shape == string(parquetfile.List):
		return c.Parts[0].Holds(names)
	case c.Shape == string(parquetfile.Map):
		return c.Parts[1].Holds(names[1:])
	}
	at := slices.IndexFunc(c.Parts, func(member Column) bool { return member.Name == names[0] })
	return at >= 0 && c.Parts[at].Holds(names[1:])
}

// ForJSON returns a copy of a Typed value that JSON can hold: NaN and the infinities become strings,
// as Java spells them. So do decimals if they are to be quoted, for a reader that would round them.
func ForJSON(value any, quoteDecimals bool) any {
	switch v := value.(type) {
	case float32:
		if v-v != 0 {
			return javaText(float64(v), 32)
		}
	case float64:
		if v-v != 0 {
			return javaText(v, 64)
		}
	case json.Number:
		if quoteDecimals {
			return string(v)
		}
	}
	return mapEntries(value, func(entry any) any { return ForJSON(entry, quoteDecimals) })
}
