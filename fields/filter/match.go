package filter

import (
	"sort"

	"github.com/segivf/segivf/fields"
)

// Row is what a filter sees of one row.
type Row struct {
	ID, Fields []byte
	// HasVector reports whether the row has a vector in a column. If it is nil, the row has none.
	HasVector func(column string) bool
	// HasWords reports whether the row meets an OpWords. If it is nil, the row meets none.
	HasWords func(*Node) bool
}

// Matches reports whether r meets the filter. It doesn't allocate, and takes damaged fields to end at the damage.
func (f Filter) Matches(r Row) bool { return f.Root().Matches(r) }

// Matches reports whether r meets the condition.
func (n *Node) Matches(r Row) bool {
	switch n.Op {
	case OpAtLeast:
		need := n.Min
		for i := 0; need > 0 && need <= len(n.Children)-i; i++ {
			if n.Children[i].Matches(r) {
				need--
			}
		}
		return need == 0
	case OpNot:
		return !n.Children[0].Matches(r)
	case OpIDs:
		i := sort.Search(len(n.Names), func(i int) bool { return n.Names[i] >= string(r.ID) })
		return i < len(n.Names) && n.Names[i] == string(r.ID)
	case OpIDTest:
		return n.Text(r.ID)
	case OpHasVector:
		return r.HasVector != nil && r.HasVector(n.Names[0])
	case OpWords:
		return r.HasWords != nil && r.HasWords(n)
	}
	reached := false
	passed := walk(fields.Root(r.Fields), n.Steps, 0, func(v fields.Value) bool {
		reached = true
		return n.passes(v, &r)
	})
	return passed || n.Op == OpCount && !reached && n.AllowsCount(0)
}

// passes tests one of the values that n's steps reach in r.
func (n *Node) passes(v fields.Value, r *Row) bool {
	switch n.Op {
	case OpIn:
		return n.lists(v)
	case OpExcept:
		return v.Kind != fields.Null && !n.lists(v)
	case OpCount:
		return n.AllowsCount(countOf(v))
	case OpText:
		return v.Kind == fields.String && n.Text(v.Data)
	case OpPlace:
		place, ok := PlaceOf(v)
		return ok && n.Area(place)
	default:
		return v.Kind == fields.Object && n.Children[0].Matches(Row{r.ID, v.Data, r.HasVector, r.HasWords})
	}
}

// lists reports whether one of v's keys lies in n's spans.
func (n *Node) lists(v fields.Value) bool {
	var buf [maxBody]byte
	if n.holds(KeyOf(buf[:0], v)) {
		return true
	}
	if v.Kind != fields.String || !n.ComparesTimes() {
		return false
	}
	body, ok := TimeKeyOf(buf[:0], v.Data)
	return ok && n.holds(ClassTime, body)
}

func (n *Node) holds(class byte, body []byte) bool {
	i := sort.Search(len(n.Spans)-1, func(i int) bool { return compareKey(class, body, n.Spans[i].Hi) < 0 })
	return i < len(n.Spans) && n.Spans[i].holds(class, body)
}

// ComparesTimes reports whether any of n's spans is of times.
func (n *Node) ComparesTimes() bool {
	return len(n.Spans) > 0 && n.Spans[len(n.Spans)-1].Lo[0] == ClassTime
}

// AllowsCount reports whether count meets the bounds of an OpCount.
func (n *Node) AllowsCount(count int) bool {
	var buf [maxBody]byte
	return n.holds(ClassNumber, appendNumber(buf[:0], number{floor: float64(count)}))
}

func countOf(v fields.Value) int {
	switch v.Kind {
	case fields.Null:
		return 0
	case fields.Array:
		return v.Len()
	default:
		return 1
	}
}

// Truth is an answer that may be unknown.
type Truth int8

// The answers of Partial.
const (
	No    Truth = -1
	Maybe Truth = 0
	Yes   Truth = 1
)

// Partial judges all the rows that agree on some top-level fields, such as those of a partition: No if none can
// match, Yes if all do. known says which names those are; encoded holds their values, and omits those that the
// rows lack. Ids and vectors are unknown.
func (f Filter) Partial(encoded []byte, known func(name string) bool) Truth {
	return f.Root().partial(encoded, known)
}

func (n *Node) partial(encoded []byte, known func(string) bool) Truth {
	switch {
	case n.Op == OpNot:
		return -n.Children[0].partial(encoded, known)
	case n.Op == OpAtLeast:
		sure, possible := 0, 0
		for _, child := range n.Children {
			truth := child.partial(encoded, known)
			if truth == Yes {
				sure++
			}
			if truth != No {
				possible++
			}
		}
		return verdict(sure >= n.Min, possible >= n.Min)
	case n.NeedsRow() || !known(n.Steps[0].Name):
		return Maybe
	default:
		matches := n.Matches(Row{Fields: encoded})
		return verdict(matches, matches)
	}
}

func verdict(sure, possible bool) Truth {
	switch {
	case sure:
		return Yes
	case possible:
		return Maybe
	default:
		return No
	}
}

// NeedsRow reports whether n asks about ids or columns.
func (n *Node) NeedsRow() (needs bool) {
	n.visit(func(n *Node) bool {
		needs = needs || n.Op == OpIDs || n.Op == OpIDTest || n.Op == OpHasVector || n.Op == OpWords
		return !needs
	})
	return needs
}
