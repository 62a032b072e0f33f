package vecfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/segivf/segivf/fields/filter"
)

// A selector picks a column of each row, or a value nested in one.
type selector struct {
	column int
	rest   []filter.Step // members and elements within the column
	name   string        // as an option would give it
}

var noColumn = selector{column: -1}

// parseSelector reads an option: the name of a column, or else a path as filters write it.
func parseSelector(columns []string, option string) (selector, error) {
	i, missing := needColumn(columns, option)
	if missing == nil {
		return selector{column: i, name: columns[i]}, nil
	}
	steps, err := parseSteps(option)
	if err != nil {
		return noColumn, fmt.Errorf("%w; nor is it a %w", missing, err)
	}
	i = findColumn(columns, steps[0].Name)
	if i < 0 {
		return noColumn, missing
	}
	return selector{column: i, rest: steps[1:], name: option}, nil
}

// parseSteps returns a path's members and elements. The first is a member.
func parseSteps(text string) ([]filter.Step, error) {
	path, err := filter.ParsePath(text)
	return slices.DeleteFunc(slices.Clone(path.Steps()), func(s filter.Step) bool {
		return s.Kind != filter.Member && s.Kind != filter.Element
	}), err
}

// memberNames returns the members in an option's path, or nil if it is none.
func memberNames(option string) (names []string) {
	steps, _ := parseSteps(option)
	for _, step := range steps {
		if step.Kind == filter.Member {
			names = append(names, step.Name)
		}
	}
	return names
}

// pathText writes members as a path.
func pathText(names ...string) string {
	parts := slices.Clone(names)
	for i, name := range parts {
		if name == "" || strings.ContainsAny(name, `.[]"`) {
			parts[i] = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
	}
	return strings.Join(parts, ".")
}

func (c candidate) selector(columns []string) selector {
	s := selector{column: c.column, name: columns[c.column]}
	if len(c.names) > 0 {
		s.name = pathText(s.name) + "." + pathText(c.names...)
	}
	for _, name := range c.names {
		s.rest = append(s.rest, filter.Step{Kind: filter.Member, Name: name})
	}
	return s
}

func (s selector) reaches(c candidate) bool {
	return s.column == c.column &&
		slices.EqualFunc(s.rest, c.names, func(step filter.Step, name string) bool { return step.Name == name })
}

// isWhole reports whether the selector takes all of a column.
func (s selector) isWhole(column int) bool { return s.column == column && len(s.rest) == 0 }

// idBeside selects an id in the same nested object as the selected vector, where Weaviate has it.
func (s selector) idBeside(value any) selector {
	if dot := strings.LastIndex(s.name, "."); len(s.rest) == 1 && dot > 0 {
		id := selector{s.column, []filter.Step{{Kind: filter.Member, Name: "id"}}, s.name[:dot] + ".id"}
		if found, _ := id.find(value); found != nil {
			return id
		}
	}
	return noColumn
}

// A choice is where a table's ids and vectors are.
type choice struct{ id, vector selector }

// otherColumn stands for any column that is not chosen.
const otherColumn = -2

// take gives a row the id and the vector within a column's value, and returns what is left as a field.
func (c choice) take(row *Row, column int, value any) (field any, err error) {
	if column == c.id.column {
		id, err := c.id.find(value)
		if err == nil {
			row.ID, err = idOf(id)
			_, row.TextID = id.(string)
		}
		if err != nil || c.id.isWhole(column) && column != c.vector.column {
			return nil, err
		}
	}
	if column != c.vector.column {
		return value, nil
	}
	if len(c.vector.rest) > 0 {
		value = openJSONText(value)
	}
	vector, err := c.vector.find(value)
	if err == nil {
		row.Vector, err = vectorOf(row.Vector[:0], vector)
	}
	return c.vector.without(value), err
}

// find returns the selected part of the column's value. Text that holds JSON is
// opened, and a member is sought in the one element of a list.
func (s selector) find(value any) (any, error) {
	for _, step := range s.rest {
		value = openJSONText(value)
		items, isList := value.([]any)
		switch {
		case step.Kind == filter.Element && step.Index < len(items):
			value = items[step.Index]
			continue
		case step.Kind == filter.Element:
			return nil, fmt.Errorf("expected a list with an element [%d], found %s", step.Index, describe(value))
		case isList && len(items) > 1:
			return nil, fmt.Errorf("expected one %q, found a list of %d; choose as in [0].%[1]s", step.Name, len(items))
		case len(items) == 1:
			value = items[0]
		}
		object, _ := value.(map[string]any)
		member, ok := object[step.Name]
		if !ok {
			return nil, fmt.Errorf("expected an object with %q, found %s", step.Name, describe(value))
		}
		value = member
	}
	return value, nil
}

// without removes the selected part from the column's value, so that a vector
// isn't stored again as a field. It returns nil if nothing is left.
func (s selector) without(value any) any {
	if len(s.rest) == 0 {
		return nil
	}
	step, inner := s.rest[0], selector{rest: s.rest[1:]}
	switch v := openJSONText(value).(type) {
	case map[string]any:
		v[step.Name] = inner.without(v[step.Name])
		if v[step.Name] == nil {
			delete(v, step.Name)
		}
		if len(v) > 0 {
			return v
		}
	case []any:
		if step.Kind == filter.Member {
			inner = s
		}
		if step.Index < len(v) {
			v[step.Index] = inner.without(v[step.Index])
		}
		if len(v) > 1 || len(v) == 1 && v[0] != nil {
			return v
		}
	}
	return nil
}

// openJSONText decodes text that is a JSON object or array, and returns any other value as it is.
func openJSONText(value any) any {
	if text, _ := value.(string); strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		if opened, err := jsonField([]byte(text)); err == nil {
			return opened
		}
	}
	return value
}

// describe shows a value in a message.
func describe(value any) string {
	switch v := value.(type) {
	case nil:
		return `"null"`
	case map[string]any:
		return "an object with " + list(slices.Sorted(maps.Keys(v)))
	case []any:
		return fmt.Sprintf("a list of %d", len(v))
	}
	return quote(fmt.Sprint(value))
}

func floatOf(value any) (_ float64, ok bool) {
	switch v := value.(type) {
	case float64:
		return v, true
	case int64:
		return float64(v), true
	case uint64:
		return float64(v), true
	}
	return 0, false
}

// searchDepth is how many objects deep vectors are sought. Replies of known services need four.
const searchDepth = 8

// candidatesIn returns the parts of a column's first value that may be the vector.
func candidatesIn(column int, value any, names ...string) (found []candidate) {
	c := candidate{column: column, names: names}
	switch v := value.(type) {
	case nil:
		return []candidate{c}
	case string:
		if isPrintedList(v) {
			c.holds, c.length = holdsFloats, countNumbers(v)
		} else if opened, ok := openJSONText(v).(map[string]any); ok {
			return candidatesIn(column, opened, names...)
		}
		return []candidate{c}
	case []any:
		if len(v) == 0 {
			return []candidate{c}
		}
		first := v[max(slices.IndexFunc(v, func(item any) bool { return item != nil }), 0)]
		if _, ok := floatOf(first); ok {
			c.holds, c.length = holdsFloats, len(v)
			return []candidate{c}
		}
		return candidatesIn(column, first, names...)
	case map[string]any:
		if len(names) == searchDepth {
			return nil
		}
		for _, name := range slices.Sorted(maps.Keys(v)) {
			found = append(found, candidatesIn(column, v[name], append(slices.Clip(names), name)...)...)
		}
		if !slices.ContainsFunc(found, candidate.isList) {
			found = append(found, c) // perhaps a sparse vector's weights, by index
		}
	}
	return found
}

var errListOfLists = errors.New("expected a list of numbers, found a list of lists")

// vectorOf appends the numbers of a list, of a list of one list, or of a printed one.
func vectorOf(vector []float32, value any) ([]float32, error) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			number, ok := floatOf(item)
			switch _, nested := item.([]any); {
			case nested && len(v) == 1:
				return vectorOf(vector, item)
			case nested:
				return vector, errListOfLists
			case item == nil:
				return vector, fmt.Errorf("position %d: expected a number, found null or NaN", len(vector))
			case !ok:
				return vector, fmt.Errorf("position %d: expected a number, found %s", len(vector), describe(item))
			case overflows(number):
				return vector, tooLarge(len(vector), number)
			}
			vector = append(vector, float32(number))
		}
		return vector, nil
	case string:
		if listStart.MatchString(v) {
			return appendList(vector, v)
		}
		return vector, fmt.Errorf("expected a list of numbers, found the string %s; "+
			"if that is base64, export floats instead", quote(v))
	case map[string]any:
		if isSparse(v) {
			return vector, fmt.Errorf("found %s: %w", describe(v), errSparse)
		}
	}
	return vector, fmt.Errorf("expected a list of numbers, found %s", describe(value))
}

// isSparse reports whether an object has a list of indices, or a weight under each index.
func isSparse(object map[string]any) bool {
	for name, value := range object {
		_, isWeight := floatOf(value)
		_, err := strconv.Atoi(name)
		if isWeight && err == nil || value != nil && isNamed(name, sparseIndices) {
			return true
		}
	}
	return false
}
