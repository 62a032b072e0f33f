package search

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/fields/where"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/parquetfile"
)

// Where is a filter, and the columns that it reads. The engine's evaluator
// gives it its meaning, over a row of just those columns. A nil *Where passes all rows.
type Where struct {
	Text    string    `json:"text"`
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
}

// ParseWhere returns nil for an empty text. id is nil if rows have no id column.
func ParseWhere(text string, id *table.Column, lookUp func(name string) (table.Column, error)) (*Where, error) {
	if text == "" {
		return nil, nil
	}
	f := where.Parse(text)
	if f.Err() != nil {
		return nil, f.Err()
	}
	w := &Where{Text: text}
	seen := map[string]bool{}
	for nodes := []*filter.Node{f.Root()}; len(nodes) > 0; nodes = nodes[1:] {
		node := nodes[0]
		path := pathOf(node)
		key := strings.Join(path, "\x00")
		switch {
		case node.Op == filter.OpHasVector, node.Op == filter.OpWords:
			return nil, fmt.Errorf("the filter %q must be about the table's columns", text)
		case node.Op == filter.OpIDs && id == nil:
			return nil, fmt.Errorf("the filter %q has id(), and the table has no key: name one with --id-column", text)
		case node.Op == filter.OpIDs:
			w.ID = id
		case path == nil:
			nodes = append(nodes, node.Children...)
		case !seen[key]:
			c, err := lookUp(strings.Join(path, "."))
			if err != nil && strings.EqualFold(key, "id") && id != nil {
				err = fmt.Errorf("%w. A hit's id is the column %q, which id() also reads", err, id.Name)
			}
			if err != nil {
				return nil, fmt.Errorf("filter: %w", err)
			}
			seen[key], w.Columns = true, append(w.Columns, Operand{path, c})
		}
		if node.Op == filter.OpIn && len(node.Spans) > 0 {
			w.checkType(w.columnOf(node), node.Spans)
		}
	}
	return w, nil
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
		w.Warnings = append(w.Warnings, warning)
	}
}

// columnOf returns the column that a node with a path reads.
func (w *Where) columnOf(node *filter.Node) table.Column {
	path := pathOf(node)
	return w.Columns[slices.IndexFunc(w.Columns, func(o Operand) bool { return slices.Equal(o.Path, path) })].Column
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
	row[o.Path[len(o.Path)-1]] = finite(value)
}

// finite suits a value to the evaluator, whose numbers are JSON's.
func finite(value any) any {
	switch v := value.(type) {
	case float64:
		if math.IsNaN(v) {
			return nil
		}
		return max(min(v, math.MaxFloat64), -math.MaxFloat64)
	case []any:
		for i := range v {
			v[i] = finite(v[i])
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
	f := where.Parse(w.Text)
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
	if node.Op != filter.OpIn {
		return true
	}
	column := w.columnOf(node)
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

// inFile returns how to read a column in a file, which may leave its partition columns out.
func inFile(c table.Column, f generation.File) datafile.Column {
	if value, ok := f.Constants[c.Key]; ok {
		c.Default = value
	}
	return c.Column
}

// applyWhere treats the rows that the filter rejects as deleted.
func (s *Searcher) applyWhere(ctx context.Context) error {
	w := s.plan.Where
	if w == nil {
		return nil
	}
	f, index := where.Parse(w.Text), *s.plan.Index
	files := slices.Concat(index.Files, s.plan.Scan)
	none := make([]bool, len(files))
	err := parallel.For(ctx, runtime.GOMAXPROCS(0), len(files), 1, func(_, i, _ int) error {
		file := &files[i].File
		if truth, err := w.partial(f, file.Constants); truth == filter.Yes || err != nil {
			return err
		}
		data, err := s.open(ctx, *file)
		if err != nil {
			return err
		}
		rejected, err := w.rejected(ctx, f, data, *file)
		if err != nil {
			return err
		}
		rejected.Or(file.Deleted.Get())
		file.Deleted, none[i] = generation.NewBitmap(rejected), int64(rejected.GetCardinality()) == data.Rows()
		return nil
	})
	covered := len(index.Files)
	index.Files, s.plan.Index, s.plan.Scan = nil, &index, nil
	for i, file := range files {
		switch {
		case none[i]:
		case i < covered:
			index.Files = append(index.Files, file)
		default:
			s.plan.Scan = append(s.plan.Scan, file)
		}
	}
	index.Mask()
	return err
}

// rejected returns the positions of the rows that don't match.
func (w *Where) rejected(
	ctx context.Context, f filter.Filter, data *datafile.File, file generation.File,
) (*roaring.Bitmap, error) {
	var wanted []datafile.Column
	for _, o := range w.Columns {
		wanted = append(wanted, inFile(o.Column, file))
	}
	if w.ID != nil {
		wanted = append(wanted, inFile(*w.ID, file))
	}
	values, err := data.Columns(ctx, wanted...)
	if err != nil {
		return nil, err
	}
	var row filter.Row
	rejected, columns := roaring.New(), map[string]any{}
	for position := range uint32(data.Rows()) {
		for i, o := range w.Columns {
			o.set(columns, values[i][position])
		}
		row.Fields, err = fields.Append(row.Fields[:0], columns)
		if w.ID != nil && err == nil {
			var id string
			id, err = text(values[len(w.Columns)][position])
			row.ID = append(row.ID[:0], id...)
		}
		if err != nil {
			return nil, fmt.Errorf("data file %s: row %d: %w", file.Path, position, err)
		}
		if !f.Matches(row) {
			rejected.Add(position)
		}
	}
	return rejected, nil
}
