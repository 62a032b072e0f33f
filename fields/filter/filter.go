// Package filter defines conditions on rows, and holds the one evaluator that says what they mean.
package filter

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

const (
	// MaxDepth is how deeply filters may nest. An And within an And, or an Or within an Or, adds no depth.
	MaxDepth = 256
	// MaxConditions is the most conditions in one filter. A list of values or of ids is one condition.
	MaxConditions = 100_000
)

// Filter is an immutable condition on rows. The zero Filter is no filter, and matches every row.
// Constructors never panic: a bad argument gives a Filter whose Err is set, as is that of any Filter built from it.
type Filter struct {
	root  *Node
	err   error
	chain *chain
}

// Op is what a Node tests.
type Op uint8

// The operations. Those from OpIn on test the values that Steps reach, and hold if any of them passes.
const (
	OpAtLeast   Op = iota // Min of Children hold: all for And, 1 for Or
	OpNot                 // Children[0] doesn't hold
	OpIDs                 // the row's id is among Names
	OpIDTest              // the row's id passes Text
	OpHasVector           // the row has a vector in the column Names[0]
	OpWords               // the text column Names[0] has the words of Names[1], as the postings.Mode in Min asks
	OpIn                  // one of the value's keys lies in Spans
	OpExcept              // the value is not null, and none of its keys lies in Spans
	OpCount               // the value's count lies in Spans; if there is no value, 0 does
	OpText                // the value is a string that passes Text
	OpNested              // the value is an object for which Children[0] holds
	OpPlace               // the value is a place in Area
)

// Node is one condition of a Filter. Field indexes read nodes to plan their work, and must not change them.
type Node struct {
	Op       Op
	Min      int
	Children []*Node // cheapest first
	Names    []string
	Steps    []Step
	Spans    []Span // sorted and disjoint
	Text     func(text []byte) bool
	Phrase   []string               // if Text is that of HasPhrase, its words
	Select   func(Segment) []uint64 // if not nil, gives at once the rows whose ids pass Text
	Area     func(Place) bool
	Box      *Node // what the members of any place in Area meet, which a field index can answer

	key         string
	cost        cost
	depth, size int
}

// cost ranks conditions, so that cheap ones leave fewer rows for the dear ones.
type cost uint8

const (
	costLookup cost = iota // a field index answers it
	costTerms              // it reads each distinct value
	costRows               // it reads rows
)

// Unwrap returns the Filter within one of the root package, which sets it.
var Unwrap func(public any) Filter

// IsZero reports whether f is the zero Filter.
func (f Filter) IsZero() bool { return f.root == nil && f.err == nil && f.chain == nil }

// Err returns what was wrong with the arguments that f was built from. Such a filter matches nothing.
func (f Filter) Err() error { return f.built().err }

// Invalid returns a Filter that carries err.
func Invalid(err error) Filter { return Filter{err: err} }

// Key returns a short binary identity for caching: filters with one key match the same rows. The order of
// operands and values doesn't affect it. It is empty for the zero Filter.
func (f Filter) Key() string {
	if f.IsZero() {
		return ""
	}
	return f.Root().key
}

var everything, nothing = seal(&Node{}).root, seal(&Node{Min: 1}).root

// Root returns the condition that f stands for. It is never nil.
func (f Filter) Root() *Node {
	f = f.built()
	switch {
	case f.err != nil:
		return nothing
	case f.root == nil:
		return everything
	default:
		return f.root
	}
}

// Columns returns the sorted names of the columns that f asks about.
func (f Filter) Columns() []string {
	var columns []string
	f.Root().visit(func(n *Node) bool {
		if n.Op == OpHasVector || n.Op == OpWords {
			columns = append(columns, n.Names[0])
		}
		return true
	})
	return sortedSet(columns)
}

// Words returns f's conditions on text columns.
func (f Filter) Words() (nodes []*Node) {
	f.Root().visit(func(n *Node) bool {
		if n.Op == OpWords {
			nodes = append(nodes, n)
		}
		return true
	})
	return nodes
}

// HasIDs reports whether f names or tests any id.
func (f Filter) HasIDs() (has bool) {
	f.Root().visit(func(n *Node) bool {
		has = has || n.Op == OpIDs || n.Op == OpIDTest
		return !has
	})
	return has
}

// MapIDs returns f with each id that it names replaced, and whose tests see each row's id as show gives it.
func (f Filter) MapIDs(replace, show func(id string) string) Filter {
	if !f.HasIDs() {
		return f
	}
	n := *f.Root()
	if n.Op == OpIDs {
		first := slices.IndexFunc(n.Names, func(id string) bool { return replace(id) != id })
		if first < 0 {
			return f
		}
		n.Names = slices.Clone(n.Names)
		for i := first; i < len(n.Names); i++ {
			n.Names[i] = replace(n.Names[i])
		}
		n.Names = sortedSet(n.Names)
	}
	if test := n.Text; n.Op == OpIDTest {
		n.Text, n.Select = func(id []byte) bool { return test([]byte(show(string(id)))) }, nil
	}
	n.Children, n.size = slices.Clone(n.Children), 0
	for i, child := range n.Children {
		n.Children[i] = Filter{root: child}.MapIDs(replace, show).root
	}
	return seal(&n)
}

// visit calls enter for n, and goes on to its children if that returns true.
func (n *Node) visit(enter func(*Node) bool) {
	if enter(n) {
		for _, child := range n.Children {
			child.visit(enter)
		}
	}
}

func sortedSet(s []string) []string {
	slices.Sort(s)
	return slices.Compact(s)
}

// And matches rows that match all of filters. Of none, it matches every row, but is not the zero Filter.
func And(filters ...Filter) Filter { return AtLeast(len(filters), filters...) }

// Or matches rows that match any of filters. Of none, it matches nothing.
func Or(filters ...Filter) Filter { return AtLeast(1, filters...) }

// AtLeast matches rows that match count or more of filters.
func AtLeast(count int, filters ...Filter) Filter {
	all := count == len(filters)
	if (all || count == 1) && slices.ContainsFunc(filters, func(f Filter) bool { return f.isLong(all) }) {
		return chained(all, filters)
	}
	return atLeast(count, filters)
}

func atLeast(count int, filters []Filter) Filter {
	all := count == len(filters)
	either := count == 1 && !all
	n := &Node{Min: count, Children: make([]*Node, 0, len(filters))}
	for _, f := range filters {
		switch child := f.Root(); {
		case f.Err() != nil:
			return f.built()
		case len(n.Children) > MaxConditions:
			return Invalid(errTooLarge)
		case all && child.IsAnd(), either && child.Op == OpAtLeast && child.Min == 1:
			n.Children = append(n.Children, child.Children...)
		default:
			n.Children = append(n.Children, child)
		}
	}
	slices.SortFunc(n.Children, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(a.cost, b.cost), strings.Compare(a.key, b.key))
	})
	if all || either {
		n.Children = slices.CompactFunc(n.Children, func(a, b *Node) bool { return a.key == b.key })
	}
	if all {
		n.Min = len(n.Children)
	}
	switch {
	case n.Min <= 0:
		return Filter{root: everything}
	case n.Min > len(n.Children):
		return Filter{root: nothing}
	case len(n.Children) == 1:
		return Filter{root: n.Children[0]}
	default:
		return seal(n)
	}
}

// IsAnd reports whether n holds just when all of its children do.
func (n *Node) IsAnd() bool { return n.Op == OpAtLeast && n.Min == len(n.Children) }

// Not matches exactly the rows that f doesn't.
func Not(f Filter) Filter {
	switch child := f.Root(); {
	case f.Err() != nil:
		return f
	case child.Op == OpNot:
		return Filter{root: child.Children[0]}
	default:
		return seal(&Node{Op: OpNot, Children: []*Node{child}})
	}
}

var (
	errTooDeep  = fmt.Errorf("filter is nested more than %d deep", MaxDepth)
	errTooLarge = fmt.Errorf("filter has more than %d conditions", MaxConditions)
)

// seal checks a new node against the limits, and gives it its key: a digest of its own parts and of its children's
// keys, so that a deep filter is hashed only once.
func seal(n *Node) Filter {
	b := make([]byte, 0, 256)
	number := func(i int) { b = binary.AppendUvarint(b, uint64(i)) }
	text := func(s string) { b = append(binary.AppendUvarint(b, uint64(len(s))), s...) }
	for _, i := range [...]int{int(n.Op), n.Min, len(n.Children), len(n.Names), len(n.Steps), len(n.Spans)} {
		number(i)
	}
	for _, child := range n.Children {
		text(child.key)
		n.cost, n.depth, n.size = max(n.cost, child.cost), max(n.depth, child.depth+1), n.size+child.size
	}
	for _, name := range n.Names {
		text(name)
	}
	for _, step := range n.Steps {
		number(int(step.Kind))
		number(step.Index)
		text(step.Name)
		if step.Kind == Element {
			n.cost = costRows
		}
	}
	for _, span := range n.Spans {
		text(span.Lo)
		text(span.Hi)
	}
	n.size = max(n.size, 1)
	switch {
	case n.depth > MaxDepth:
		return Invalid(errTooDeep)
	case n.size > MaxConditions:
		return Invalid(errTooLarge)
	}
	digest := sha256.Sum256(b)
	n.key = string(digest[:])
	return Filter{root: n}
}
