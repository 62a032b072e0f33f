package points

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/parquetfile"
	"github.com/segivf/segivf/segment"
)

// layout says how rows become points. The parts of one layout are of no use to another.
type layout struct {
	id      *table.Column // nil if rows go by file and position
	vectors datafile.Column
	payload []field
	// exact checks and scores vectors. It is nil until the table has had one.
	exact *codec.Codec
	// stored is the schema of the parts, which has only the text columns.
	stored segment.Schema
}

// field is a column of the payload. A struct's member lies in an object, as it does when the struct is served whole.
type field struct {
	table.Column
	path filter.Field
}

func (f field) set(payload map[string]any, value any) {
	last := len(f.path) - 1
	for _, name := range f.path[:last] {
		inner, ok := payload[name].(map[string]any)
		if !ok {
			inner = map[string]any{}
			payload[name] = inner
		}
		payload = inner
	}
	payload[f.path[last]] = datafile.ForJSON(f.Typed(value), false)
}

// pathOf splits a column's name after each struct that it lies in.
func pathOf(name string, schema table.Schema) (path filter.Field) {
	start := 0
	for i, r := range name {
		if r == '.' && slices.Contains(schema.Names, name[:i]) {
			path, start = append(path, name[start:i]), i+1
		}
	}
	return append(path, name[start:])
}

// vectorColumn is the collection's unnamed vector.
var vectorColumn = generation.ColumnID

// layoutOf returns the layout for a snapshot, which is the last one if that still fits. last may be nil.
func layoutOf(ctx context.Context, s Snapshot, o Options, last *layout) (*layout, error) {
	plan := s.Plan()
	l := &layout{id: plan.ID, vectors: plan.Column, stored: segment.Schema{Index: segment.NewID()}}
	var err error
	l.payload, err = payloadOf(ctx, s, o)
	if err != nil {
		return nil, err
	}
	dim, err := s.Dim(ctx)
	switch {
	case err != nil:
		return nil, err
	case last != nil && (dim == 0 || last.exact != nil && dim == last.exact.Dim):
		l.exact = last.exact
	case dim > 0:
		spec := plan.Index.Spec
		spec.Dim, spec.Precision = dim, codec.Float32
		l.exact, err = codec.New(spec, nil)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", plan.Column.Name, err)
		}
	}
	if last != nil && l.exact == last.exact && reflect.DeepEqual(l.id, last.id) &&
		reflect.DeepEqual(l.vectors, last.vectors) && reflect.DeepEqual(l.payload, last.payload) {
		return last, nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(o.Text))) {
		text, err := segment.NewText(pathOf(name, plan.Schema).String(), cmp.Or(o.Language, "english"))
		if err != nil {
			return nil, err
		}
		column := segment.SchemaColumn{ID: segment.NewID(), Name: name, Kind: segment.TextKind, Text: text}
		l.stored.Columns = append(l.stored.Columns, column)
	}
	return l, nil
}

// payloadOf returns the columns that were asked for, and those of the texts. The default is all at the top but the
// id, vectors, and Hudi's own.
func payloadOf(ctx context.Context, s Snapshot, o Options) (payload []field, err error) {
	plan, names := s.Plan(), slices.Clone(o.Columns)
	for _, name := range plan.Schema.Names {
		if o.Columns != nil || strings.HasPrefix(name, "_hoodie_") || len(pathOf(name, plan.Schema)) > 1 {
			continue
		}
		c, err := plan.Schema.Column(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("%w; --columns can leave it out", err)
		}
		if !c.Vector && (plan.ID == nil || c.Key != plan.ID.Key) {
			names = append(names, name)
		}
	}
	columns, err := s.Columns(ctx, append(names, o.Text...))
	for _, c := range columns {
		if slices.Contains(o.Text, c.Name) && c.As.Kind != parquetfile.String {
			return nil, fmt.Errorf("column %q has the type %s, and texts are strings", c.Name, c.Type)
		}
		holds := func(other table.Column) bool { return strings.HasPrefix(c.Name, other.Name+".") }
		if !slices.ContainsFunc(columns, holds) {
			payload = append(payload, field{c, pathOf(c.Name, plan.Schema)})
		}
	}
	return payload, err
}

// schema is that of the collection.
func (l *layout) schema() segment.Schema {
	schema := l.stored
	if l.exact != nil {
		dense := segment.SchemaColumn{ID: vectorColumn, Kind: segment.DenseKind, Codec: l.exact}
		schema.Columns = slices.Concat([]segment.SchemaColumn{dense}, schema.Columns)
	}
	return schema
}
