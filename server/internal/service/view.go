package service

import (
	"maps"
	"slices"

	"github.com/segivf/segivf"
)

// View says which parts of each point an answer shows. The others are nil.
type View struct {
	Payload PayloadView
	Vectors VectorView
}

// of returns the parts of doc that v shows. It may change doc's maps.
func (v View) of(doc segivf.Doc) Point {
	p := Point{ID: ID(doc.ID)}
	if v.Payload.On {
		p.Payload = payloadOf(doc)
	}
	if v.Payload.paths != nil {
		v.Payload.prune(doc.Fields, v.Payload.paths)
	}
	if v.Vectors.On {
		p.Vectors = vectorsOf(doc)
	}
	if names := v.Vectors.Names; names != nil {
		maps.DeleteFunc(p.Vectors, func(name string, _ Vector) bool { return !slices.Contains(names, name) })
	}
	return p
}

func payloadOf(doc segivf.Doc) Payload {
	if doc.Fields == nil {
		return Payload{}
	}
	return doc.Fields
}

// VectorView selects vectors: none, all, or those named.
type VectorView struct {
	On    bool
	Names []string // nil for all
}

// PayloadView selects a part of a payload.
type PayloadView struct {
	On      bool
	paths   pathTree // nil for all
	exclude bool
}

// pathTree joins paths by their first steps. A nil subtree stands for all that lies below.
type pathTree map[step]pathTree

func (t pathTree) add(p Path) {
	below, seen := t[p[0]]
	switch {
	case len(p) == 1:
		t[p[0]] = nil
	case !seen:
		t[p[0]] = pathTree{}
		t[p[0]].add(p[1:])
	case below != nil:
		below.add(p[1:])
	}
}

// Select returns a view of what lies at some keys, or of all else.
func Select(keys []Path, exclude bool) PayloadView {
	v := PayloadView{On: true, paths: pathTree{}, exclude: exclude}
	for _, key := range keys {
		v.paths.add(key)
	}
	return v
}

func (v PayloadView) prune(value any, tree pathTree) any {
	drops := func(below pathTree, listed bool) bool {
		if v.exclude {
			return listed && below == nil
		}
		return !listed
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if below, listed := tree[step{name, byName}]; drops(below, listed) {
				delete(value, name)
			} else if below != nil {
				value[name] = v.prune(member, below)
			}
		}
	case []any:
		if below, listed := tree[step{index: every}]; drops(below, listed) {
			return []any{}
		} else if below != nil {
			for i := range value {
				value[i] = v.prune(value[i], below)
			}
		}
	}
	return value
}
