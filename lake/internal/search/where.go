package search

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/fields/where"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/parquetfile"
)

// Where is a filter, and the columns that it reads. The engine's evaluator
// gives it its meaning, over a row of just those columns. A nil *Where passes all rows.
type Where struct {
	Text string `json:"text"`
	// Values are those of the text's parameters.
	Values  []any     `json:"values,omitempty"`
	Columns []Operand `json:"columns"`
	// ID is the column that id() reads, or nil if the filter has no id().
	ID *table.Column `json:"id,omitempty"`
	// Warnings name the conditions that no value of their column's type can meet.
	Warnings []string `json:"-"`
}

// Operand is a column, and the names by which a filter reaches it through structs.
type Operand struct {
	Path   []string     `json:"path"`
	Column table.Column `json:"column"`
	// NaNIsGreatest is SQL's rule. Otherwise NaN counts as null.
	NaNIsGreatest bool `json:"nan_is_greatest,omitempty"`
}

// ParseWhere returns nil for an empty text. id is nil if rows have no id column.
func ParseWhere(text string, id *table.Column, lookUp func(name string) (table.Column, error)) (*Where, error) {
	return parse(text, nil, id, lookUp)
}

// ParseSQL is ParseWhere for a condition that comes from SQL, with a ? for each value.
func ParseSQL(text string, values []any, lookUp func(name string) (table.Column, error)) (*Where, error) {
	w, err := parse(text, values, nil, lookUp)
	for i := 0; w != nil && i < len(w.Columns); i++ {
		w.Columns[i].NaNIsGreatest = true
	}
	return w, err
}

func parse(text string, values []any, id *table.Column, lookUp func(string) (table.Column, error)) (*Where, error) {
	if text == "" {
		return nil, nil
	}
	w := &Where{Text: text, Values: values}
	f := w.filter()
	if f.Err() != nil {
		return nil, f.Err()
	}
	return w, w.add(f, id, lookUp)
}

func (w *Where) filter() filter.Filter { return where.Parse(w.Text, w.Values...) }

// add makes w read the columns of a filter.
func (w *Where) add(f filter.Filter, id *table.Column, lookUp func(name string) (table.Column, error)) error {
	for nodes := []*filter.Node{f.Root()}; len(nodes) > 0; nodes = nodes[1:] {
		node := nodes[0]
		path := pathOf(node)
		switch {
		case node.Op == filter.OpHasVector, node.Op == filter.OpWords:
			return errs.Invalid("a filter must be about the values of the table's columns")
		case node.Op == filter.OpIDs, node.Op == filter.OpIDTest:
			if id == nil {
				return errs.Invalid("the filter has id(), and the table has no key: name one with --id-column")
			}
			w.ID = id
		case path == nil:
			nodes = append(nodes, node.Children...)
		case !slices.ContainsFunc(w.Columns, func(o Operand) bool { return slices.Equal(o.Path, path) }):
			o, err := operandOf(path, lookUp)
			if err != nil && len(path) == 1 && strings.EqualFold(path[0], "id") && id != nil {
				err = fmt.Errorf("%w. A hit's id is the column %q, which id() also reads", err, id.Name)
			}
			if err != nil {
				return errs.Invalid("filter: %w", err)
			}
			if !slices.ContainsFunc(w.Columns, func(other Operand) bool { return slices.Equal(other.Path, o.Path) }) {
				w.Columns = append(w.Columns, o)
			}
		}
		if c, ok := w.columnOf(node); ok && node.Op == filter.OpIn && len(node.Spans) > 0 {
			w.checkType(c, node.Spans)
		}
	}
	return nil
}

// operandOf finds the column at a path, or the list or map that the path leads into.
func operandOf(path []string, lookUp func(name string) (table.Column, error)) (Operand, error) {
	for n := 1; ; n++ {
		c, err := lookUp(strings.Join(path[:n], "."))
		if n == len(path) || err == nil && c.Shape != string(parquetfile.Struct) && c.Holds(path[n:]) {
			return Operand{Path: path[:n], Column: c}, err
		}
	}
}

// checkType warns of a column that is compared only with values of another type, as one of strings is in id = 7.
func (w *Where) checkType(c table.Column, spans []filter.Span) {
	var foreign filter.Span
	var advice string
	switch c.As.Kind {
	case parquetfile.String, parquetfile.UUID, parquetfile.Bytes, parquetfile.Date, parquetfile.Timestamp:
		foreign = filter.Classes(filter.ClassNumber, filter.ClassNumber)
		advice = "no number matches it: put the value in single quotes"
	case parquetfile.Int, parquetfile.Float, parquetfile.Decimal, parquetfile.Time:
		foreign = filter.Classes(filter.ClassString, filter.ClassTime)
		advice = "no text matches it: write a number, without quotes"
	default:
		return
	}
	if !slices.ContainsFunc(spans, func(s filter.Span) bool { return s.Lo < foreign.Lo || s.Hi > foreign.Hi }) {
		warning := fmt.Sprintf("filter: column %q has the type %s, and %s", c.Name, c.Type, advice)
		w.Warnings = WithWarnings(w.Warnings, warning)
	}
}

// columnOf returns the column that a node reads, unless it reads none, or only a part of one.
func (w *Where) columnOf(node *filter.Node) (table.Column, bool) {
	path := pathOf(node)
	at := slices.IndexFunc(w.Columns, func(o Operand) bool { return slices.Equal(o.Path, path) })
	if at < 0 {
		return table.Column{}, false
	}
	return w.Columns[at].Column, true
}

func pathOf(node *filter.Node) (path []string) {
	for _, step := range node.Steps {
		if step.Kind == filter.Member {
			path = append(path, step.Name)
		}
	}
	return path
}

// set stores the operand's value in a row.
func (o Operand) set(row map[string]any, value any) {
	for _, name := range o.Path[:len(o.Path)-1] {
		inner, ok := row[name].(map[string]any)
		if !ok {
			inner = map[string]any{}
			row[name] = inner
		}
		row = inner
	}
	row[o.Path[len(o.Path)-1]] = o.finite(value)
}

// finite suits a value to the evaluator, whose numbers are JSON's.
func (o Operand) finite(value any) any {
	switch v := value.(type) {
	case float64:
		if math.IsNaN(v) && o.NaNIsGreatest {
			return math.MaxFloat64
		}
		if math.IsNaN(v) {
			return nil
		}
		return max(min(v, math.MaxFloat64), -math.MaxFloat64)
	case []any:
		for i := range v {
			v[i] = o.finite(v[i])
		}
	case map[string]any:
		for name, member := range v {
			v[name] = o.finite(member)
		}
	}
	return value
}

// partial judges a file by its partition values alone.
func (w *Where) partial(f filter.Filter, constants map[string]any) (filter.Truth, error) {
	row, unknown := map[string]any{}, map[string]bool{}
	for _, o := range w.Columns {
		if value, ok := constants[o.Column.Key]; ok {
			o.set(row, value)
		} else {
			unknown[o.Path[0]] = true
		}
	}
	encoded, err := fields.Append(nil, row)
	return f.Partial(encoded, func(name string) bool { return !unknown[name] }), err
}

// prune returns the files that may have a matching row.
func (w *Where) prune(live []table.File) ([]table.File, error) {
	if w == nil {
		return live, nil
	}
	f := w.filter()
	var kept []table.File
	for _, file := range live {
		truth, err := w.partial(f, file.Constants)
		if err != nil {
			return nil, fmt.Errorf("the partition of %s: %w", file.Path, err)
		}
		if truth != filter.No && w.inRange(f.Root(), file) {
			kept = append(kept, file)
		}
	}
	return kept, nil
}

// inRange reports whether a file's least and greatest values leave room for a
// match. This is what prunes a table that is partitioned by day or by month.
func (w *Where) inRange(node *filter.Node, file table.File) bool {
	if node.Op == filter.OpAtLeast {
		possible := 0
		for _, child := range node.Children {
			if w.inRange(child, file) {
				possible++
			}
		}
		return possible >= node.Min
	}
	column, whole := w.columnOf(node)
	if node.Op != filter.OpIn || !whole {
		return true
	}
	var low, high string
	if file.Range != nil {
		if least, greatest, ok := file.Range(column); ok {
			low, high = keyOf(least), keyOf(greatest)
		}
	}
	return slices.ContainsFunc(node.Spans, func(s filter.Span) bool {
		sameClass := low != "" && s.Lo[0] == low[0] && s.Hi <= filter.Classes(low[0], low[0]).Hi
		if sameClass && (s.Lo > high || low >= s.Hi) {
			return false
		}
		value, single := valueOf(s)
		return !single || file.MayHold == nil || file.MayHold(column, value)
	})
}

// valueOf returns the string or the int64 whose keys are the whole of a span.
func valueOf(s filter.Span) (value any, ok bool) {
	switch s.Lo[0] {
	case filter.ClassString:
		return s.Lo[1:], s.Hi == s.Lo+"\x00"
	case filter.ClassNumber:
		// Keys sort as their numbers do, so halving finds the least integer in the span.
		low, high := int64(math.MinInt64), int64(math.MaxInt64)
		for low < high {
			if middle := low + int64(uint64(high-low)/2); keyOf(middle) < s.Lo {
				low = middle + 1
			} else {
				high = middle
			}
		}
		return low, filter.Eq("n", low).Root().Spans[0] == s
	}
	return nil, false
}

// keyOf returns the evaluator's sort key of an int64, or of a date or a timestamp.
func keyOf(value any) string {
	if text, ok := value.(string); ok {
		body, _ := filter.TimeKeyOf(nil, []byte(text))
		return string(filter.ClassTime) + string(body)
	}
	number, _ := fields.Of(value) // An int64 is always accepted.
	class, body := filter.KeyOf(nil, number)
	return string(class) + string(body)
}
