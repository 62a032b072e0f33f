package segbuild

import (
	"maps"
	"slices"

	"github.com/segivf/segivf/segment"
)

// Nexts has a bit for each column, by position, in which a row or a segment is about the second centre.
type Nexts uint64

// NextsOf returns the columns in which all the members are.
func NextsOf(schema segment.Schema, members ...segment.Member) (n Nexts) {
	for i, c := range schema.Columns {
		if !slices.ContainsFunc(members, func(m segment.Member) bool { return !c.InNext(m.Segment) }) {
			n |= 1 << i
		}
	}
	return n
}

// Nexts returns the columns in which the row has been encoded about the second centre.
func (r *Row) Nexts(schema segment.Schema) (n Nexts) {
	for i, c := range schema.Columns {
		if v := r.Value(c.ID); v != nil && c.Next != nil && v.Codec == c.Next {
			n |= 1 << i
		}
	}
	return n
}

// Of returns the schema for a build, which encodes about each column's Codec.
func (n Nexts) Of(schema segment.Schema) segment.Schema {
	schema.Columns = slices.Clone(schema.Columns)
	for i := range schema.Columns {
		if n>>i&1 != 0 {
			schema.Columns[i].Codec = schema.Columns[i].Next
		}
	}
	return schema
}

// Apart splits rows or members into the groups that share their centres.
func Apart[T any](items []T, key func(T) Nexts) (keys []Nexts, groups map[Nexts][]T) {
	groups = map[Nexts][]T{}
	for _, item := range items {
		n := key(item)
		groups[n] = append(groups[n], item)
	}
	return slices.Sorted(maps.Keys(groups)), groups
}
