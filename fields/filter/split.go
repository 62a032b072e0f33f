package filter

import (
	"slices"
	"strings"

	"github.com/segivf/segivf/fields"
)

// Keys calls visit with the key of each boolean, number and string that Eq would test at the path.
// A key is valid only during the call.
func (p Path) Keys(encoded []byte, visit func(key []byte)) {
	var body [maxBody]byte
	key := make([]byte, 0, 64)
	p.Visit(encoded, func(v fields.Value) {
		if class, body := KeyOf(body[:0], v); class >= ClassBool {
			visit(append(append(key, class), body...))
		}
	})
}

// Split is a filter taken apart into a condition that a value at a path equals one operand, and all else that it asks.
type Split struct {
	Equal Filter
	Rest  Filter    // zero if there is nothing else
	Keys  [2]string // that equal the operand: a number has one as an integer, and one as a float
}

// Split reports false unless f needs one boolean, number or string at the path, in a condition of its top And.
func (f Filter) Split(p Path) (Split, bool) {
	conditions, steps := []*Node{f.Root()}, p.Elements()
	if f.Root().IsAnd() {
		conditions = f.Root().Children
	}
	at := slices.IndexFunc(conditions, func(n *Node) bool {
		return n.Op == OpIn && len(n.Spans) == 1 && n.Spans[0].isOneValue() && slices.Equal(n.Steps, steps)
	})
	if at < 0 {
		return Split{}, false
	}
	span := conditions[at].Spans[0]
	s := Split{Equal: Filter{root: conditions[at]}, Keys: [2]string{span.Lo, span.Hi[:len(span.Hi)-1]}}
	var rest []Filter
	for i, n := range conditions {
		if i != at {
			rest = append(rest, Filter{root: n})
		}
	}
	if rest != nil {
		s.Rest = And(rest...)
	}
	return s, true
}

// isOneValue reports whether the span is that of point or numberSpan, for a class that Keys gives.
func (s Span) isOneValue() bool {
	last, closed := strings.CutSuffix(s.Hi, "\x00")
	if !closed || s.Lo[0] < ClassBool || s.Lo[0] > ClassString {
		return false
	}
	return last == s.Lo || string(Canonical([]byte(last))) == s.Lo
}
