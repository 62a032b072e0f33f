package filter

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/segivf/segivf/fields"
)

// StepKind says how a Step leads from one value to others.
type StepKind uint8

// The kinds of step.
const (
	Member  StepKind = iota // an object's member called Name
	Element                 // an array's element at Index
	Each                    // an array's elements
	Spread                  // an array's elements, or any other value itself
	Flatten                 // like Spread, through arrays of any depth
)

// Step is one move from a value to the values within it.
type Step struct {
	Kind  StepKind
	Name  string
	Index int
}

// Path names values within a row's fields.
type Path struct {
	steps  []Step
	strict bool
}

// ParsePath reads a path such as a.b, a[].b, a[0].b or a."x.y". A dot steps into arrays, and an array at the end
// stands for its elements at any depth. After the prefix "$." a path is strict: only brackets step into
// arrays, and an array at the end is opened by one level.
func ParsePath(text string) (Path, error) {
	p, err := parsePath(text)
	if err != nil {
		return Path{}, fmt.Errorf("path %.120q: %w", text, err)
	}
	return p, nil
}

func parsePath(text string) (p Path, err error) {
	text, p.strict = strings.CutPrefix(text, "$.")
	p.steps = make([]Step, 0, 2)
	for depth := 0; depth < fields.MaxDepth; depth++ {
		var step Step
		switch {
		case depth == 0:
			step.Name, text, err = cutName(text)
		case text[0] == '.':
			if !p.strict {
				p.steps = append(p.steps, Step{Kind: Flatten})
			}
			step.Name, text, err = cutName(text[1:])
		case text[0] == '[':
			step, text, err = cutBrackets(text[1:])
		default:
			err = fmt.Errorf("expected a dot before %.20q", text)
		}
		p.steps = append(p.steps, step)
		if err != nil || text == "" {
			return p, err
		}
	}
	return p, fmt.Errorf("more than %d steps", fields.MaxDepth)
}

func cutName(text string) (name, rest string, err error) {
	if strings.HasPrefix(text, `"`) {
		return CutQuoted(text)
	}
	end := strings.IndexAny(text, `.[]"`)
	if end < 0 {
		end = len(text)
	}
	if end == 0 {
		return "", "", errors.New("a name is missing")
	}
	return text[:end], text[end:], nil
}

// CutQuoted splits off the quoted text that starts s, whose first byte is the quote. As in SQL, a doubled quote
// stands for itself.
func CutQuoted(s string) (text, rest string, err error) {
	quote := s[:1]
	for end := 1; ; end++ {
		i := strings.Index(s[end:], quote)
		if i < 0 {
			return "", "", fmt.Errorf("the closing %s is missing", quote)
		}
		end += i + 1
		if !strings.HasPrefix(s[end:], quote) {
			return strings.ReplaceAll(s[1:end-1], quote+quote, quote), s[end:], nil
		}
	}
}

func cutBrackets(text string) (step Step, rest string, err error) {
	inside, rest, closed := strings.Cut(text, "]")
	if !closed {
		return Step{}, "", errors.New("the closing ] is missing")
	}
	if inside == "" {
		return Step{Kind: Each}, rest, nil
	}
	index, err := strconv.ParseUint(inside, 10, 31)
	if err != nil {
		return Step{}, "", fmt.Errorf("%.20q is not an array index", inside)
	}
	return Step{Kind: Element, Index: int(index)}, rest, nil
}

// Elements returns the steps to the path's values with arrays opened.
func (p Path) Elements() []Step {
	last := Step{Kind: Flatten}
	if p.strict {
		last.Kind = Spread
	}
	return append(slices.Clip(p.steps), last)
}

// Values returns copies of the booleans, numbers and strings at the path, in order, with arrays opened.
// It also reports whether there are other values.
func (p Path) Values(encoded []byte) (values []any, others bool) {
	walk(fields.Root(encoded), p.Elements(), 0, func(v fields.Value) bool {
		if scalar := v.Scalar(); scalar != nil {
			values = append(values, scalar)
		} else {
			others = true
		}
		return false
	})
	return values, others
}

// AppendStrings appends the strings that some steps reach in a row's fields, among which they lie.
func AppendStrings(dst [][]byte, encoded []byte, steps []Step) [][]byte {
	walk(fields.Root(encoded), steps, 0, func(v fields.Value) bool {
		if v.Kind == fields.String {
			dst = append(dst, v.Data)
		}
		return false
	})
	return dst
}

// walk visits the values that steps reach from v, and reports whether a visit returned true, which ends it.
// depth counts the arrays entered, so that damaged bytes can't exhaust the stack.
func walk(v fields.Value, steps []Step, depth int, visit func(fields.Value) bool) bool {
	for i := range steps {
		switch step := &steps[i]; {
		case step.Kind == Member:
			member, ok := v.Member(step.Name)
			if !ok {
				return false
			}
			v = member
		case v.Kind == fields.Array:
			return depth < fields.MaxDepth && walkArray(v.Data, steps[i:], depth+1, visit)
		case step.Kind == Element, step.Kind == Each:
			return false
		}
	}
	return visit(v)
}

func walkArray(data []byte, steps []Step, depth int, visit func(fields.Value) bool) bool {
	step, next := &steps[0], steps[1:]
	if step.Kind == Flatten {
		next = steps
	}
	for i := 0; ; i++ {
		v, rest, ok := fields.NextElement(data)
		switch {
		case !ok:
			return false
		case step.Kind != Element:
			if walk(v, next, depth, visit) {
				return true
			}
		case i == step.Index:
			return walk(v, next, depth, visit)
		}
		data = rest
	}
}

// Steps returns the path's steps, which the caller must not change.
func (p Path) Steps() []Step { return p.steps }
