package filter

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/segivf/segivf/fields"
)

// IDs matches the rows with these ids.
func IDs(ids ...string) Filter { return seal(&Node{Op: OpIDs, Names: sortedSet(slices.Clone(ids))}) }

// MatchID matches rows whose id passes test. name tells that test from any other.
func MatchID(name string, test func(id string) bool) Filter {
	if test == nil {
		return Invalid(errors.New("filter on ids: the test is nil"))
	}
	passes := func(id []byte) bool { return test(string(id)) }
	return seal(&Node{Op: OpIDTest, Names: []string{name}, Text: passes, cost: costRows})
}

// Segment is the rows among which a Node's Select chooses.
type Segment interface {
	// Path tells it from any other.
	Path() string
	Rows() int
	// IDs yields each row with its id.
	IDs() iter.Seq2[int, []byte]
}

// SelectIDs is MatchID with a quicker way to test a whole segment: all returns the bitset of the rows that pass.
func SelectIDs(name string, test func(id []byte) bool, all func(Segment) []uint64) Filter {
	return seal(&Node{Op: OpIDTest, Names: []string{name}, Text: test, Select: all})
}

// HasVector matches rows that have a vector in the column.
func HasVector(column string) Filter { return seal(&Node{Op: OpHasVector, Names: []string{column}}) }

func invalidAt(path string, err error) Filter {
	return Invalid(fmt.Errorf("filter on %.120q: %w", path, err))
}

// at completes a condition on the values that steps picks from a path. err is what was wrong with its operands.
func at(path string, steps func(Path) []Step, n *Node, err error) Filter {
	if err != nil {
		return invalidAt(path, err)
	}
	p, err := ParsePath(path)
	if err != nil {
		return Invalid(err)
	}
	n.Steps = steps(p)
	return seal(n)
}

// whole returns the steps to the path's values, with an array at the end left as it is.
func (p Path) whole() []Step { return p.steps }

// Eq matches rows with a value at path that equals value: nil, a bool, a number, a string or a time.Time.
func Eq(path string, value any) Filter {
	span, err := spanOf(value)
	return at(path, Path.Elements, &Node{Op: OpIn, Spans: []Span{span}}, err)
}

// In matches rows with a value at path that equals one of values. A slice among them stands for its elements.
func In(path string, values ...any) Filter {
	spans, err := spansOf(values)
	return at(path, Path.Elements, &Node{Op: OpIn, Spans: spans}, err)
}

// Except matches rows with a value at path that is neither null nor one of values, which are as for In.
func Except(path string, values ...any) Filter {
	spans, err := spansOf(values)
	return at(path, Path.Elements, &Node{Op: OpExcept, Spans: spans}, err)
}

func spansOf(values []any) ([]Span, error) {
	operands := make([]any, 0, len(values))
	for _, value := range values {
		value, err := fields.Plain(value)
		if err != nil {
			return nil, err
		}
		if list := reflect.ValueOf(value); list.Kind() == reflect.Slice {
			for _, element := range list.Seq2() {
				operands = append(operands, element.Interface())
			}
		} else {
			operands = append(operands, value)
		}
	}
	spans := make([]Span, len(operands))
	for i, operand := range operands {
		span, err := spanOf(operand)
		if err != nil {
			return nil, err
		}
		spans[i] = span
	}
	// Only a number and the same Integer overlap. They start together, and the wider is kept.
	slices.SortFunc(spans, func(a, b Span) int {
		if a.Lo == b.Lo {
			return strings.Compare(b.Hi, a.Hi)
		}
		return strings.Compare(a.Lo, b.Lo)
	})
	return slices.CompactFunc(spans, func(a, b Span) bool { return a.Lo == b.Lo }), nil
}

// Bounds are the limits of a range: all numbers, all times or all strings. A nil limit is absent.
type Bounds struct{ Gt, Gte, Lt, Lte any }

// Range matches rows where one value at path meets all the bounds.
func Range(path string, b Bounds) Filter {
	span, err := b.span()
	return at(path, Path.Elements, &Node{Op: OpIn, Spans: []Span{span}}, err)
}

func (b Bounds) span() (Span, error) {
	var within Span
	var class byte
	for i, bound := range [...]any{b.Gt, b.Gte, b.Lt, b.Lte} {
		if bound == nil {
			continue
		}
		if integer, ok := bound.(Integer); ok {
			bound = int64(integer)
		}
		equal, err := spanOf(bound)
		switch {
		case err != nil:
			return Span{}, err
		case equal.Lo[0] < ClassNumber:
			return Span{}, fmt.Errorf("a bound must be a number, a time or a string, not %v", bound)
		case within == Span{}:
			class = equal.Lo[0]
			within = Classes(class, class)
		case equal.Lo[0] != class:
			return Span{}, errors.New("the bounds are of different types")
		}
		// Gt and Lte cut after the keys that equal the bound; Gte and Lt cut before them.
		if cut := [...]string{equal.Hi, equal.Lo, equal.Lo, equal.Hi}[i]; i < 2 {
			within.Lo = max(within.Lo, cut)
		} else {
			within.Hi = min(within.Hi, cut)
		}
	}
	if within == (Span{}) {
		return Span{}, errors.New("a range needs a bound that is not nil")
	}
	within.Hi = max(within.Lo, within.Hi)
	return within, nil
}

// Exists matches rows with a value at path that is neither null nor an empty array.
func Exists(path string) Filter {
	span := Classes(ClassArray, ClassString)
	span.Lo = string(appendNumber([]byte{ClassArray}, number{floor: 1}))
	return at(path, Path.whole, &Node{Op: OpIn, Spans: []Span{span}}, nil)
}

// IsNull matches rows where a value at path is itself null.
func IsNull(path string) Filter {
	return at(path, Path.whole, &Node{Op: OpIn, Spans: []Span{Classes(ClassNull, ClassNull)}}, nil)
}

// ValueCount matches rows where the count of a value at path meets the bounds. An array counts as its length,
// null or nothing as 0, and any other value as 1.
func ValueCount(path string, b Bounds) Filter {
	span, err := b.span()
	if err == nil && span.Lo[0] != ClassNumber {
		err = errors.New("the bounds of a count must be numbers")
	}
	return at(path, Path.whole, &Node{Op: OpCount, Spans: []Span{span}}, err)
}

// Nested matches rows where one object at path matches all of f, whose paths start from that object.
func Nested(path string, f Filter) Filter {
	if f.Err() != nil {
		return f
	}
	objects := func(p Path) []Step {
		if p.strict && p.steps[len(p.steps)-1].Kind == Each {
			return p.whole()
		}
		return p.Elements()
	}
	return at(path, objects, &Node{Op: OpNested, Children: []*Node{f.Root()}, cost: costRows}, nil)
}
