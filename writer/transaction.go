package writer

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// latest is the latest version of each row. Call its methods under the set's Guard.
type latest struct {
	set      *segment.Set
	layers   []*buffer // the newest first
	discards int       // that the buffers had seen
	now      time.Time
}

// buffered returns the newest buffer's word on an id. A row that has expired is a delete.
func (l latest) buffered(id string) (row *segbuild.Row, ok bool) {
	for _, b := range l.layers {
		row, ok := b.rows[id]
		if row != nil && l.set.Expired(row.Fields, l.now) {
			return nil, true
		} else if ok {
			return row, true
		}
	}
	return nil, false
}

// row returns the row that has an id, or nil.
func (l latest) row(id string) *segbuild.Row {
	if row, ok := l.buffered(id); ok {
		return row
	}
	if member, row, ok := l.set.Lookup(id); ok {
		return segbuild.CopyRow(l.set.Members[member].Segment, l.set.Columns, row)
	}
	return nil
}

// version is all that a filter can see of a row, apart from its id.
type version struct {
	fields  []byte
	columns uint64 // a bit for each that it has a value in, by position
}

func (l latest) bufferedVersion(row *segbuild.Row) version {
	v := version{fields: row.Fields}
	for i, c := range l.set.Columns {
		if row.Value(c.ID) != nil || c.Text != nil && len(c.Text.Strings(nil, row.Fields)) > 0 {
			v.columns |= 1 << i
		}
	}
	return v
}

func (l latest) storedVersion(m segment.Member, row int) version {
	v := version{fields: m.Fields(row)}
	for i, c := range l.set.Columns {
		if m.Present(c.ID).Has(row) {
			v.columns |= 1 << i
		}
	}
	return v
}

func (l latest) version(id string) (v version, live bool) {
	if row, ok := l.buffered(id); row != nil {
		return l.bufferedVersion(row), true
	} else if ok {
		return v, false
	}
	if member, row, ok := l.set.Lookup(id); ok {
		return l.storedVersion(l.set.Members[member], row), true
	}
	return v, false
}

func (l latest) passes(f filter.Filter, id string, v version) bool {
	has := func(name string) bool { return v.columns>>l.set.Find(name)&1 != 0 }
	words := func(n *filter.Node) bool { return l.set.HasWords(n, v.fields) }
	return f.Matches(filter.Row{ID: []byte(id), Fields: v.fields, HasVector: has, HasWords: words})
}

// matching returns the rows that pass a filter, by id.
func (l latest) matching(ctx context.Context, f filter.Filter) (map[string]version, error) {
	found := map[string]version{}
	for _, b := range l.layers {
		for id, row := range b.rows {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if newest, _ := l.buffered(id); row == nil || newest != row {
				continue
			}
			if v := l.bufferedVersion(row); l.passes(f, id, v) {
				found[id] = v
			}
		}
	}
	for _, m := range l.set.Members {
		match, err := m.Match(ctx, l.set.Schema, f)
		if err != nil {
			return nil, err
		}
		for row := range match.Rows.All() {
			id := string(m.ID(row))
			if _, replaced := l.buffered(id); !replaced && !m.Deletes.Has(row) {
				found[id] = l.storedVersion(m, row)
			}
		}
	}
	return found, nil
}

// transaction is one batch on its way into the buffer.
type transaction struct {
	ops     []Op
	rows    []segbuild.Row             // by op
	matches map[int]map[string]version // by op, for those with a filter
	edited  map[string]bool            // by the ops so far, which findMatches could not foresee

	skipAbsent bool
}

// findMatches runs each filter on a snapshot, which it changes by the batch's earlier upserts.
func (t *transaction) findMatches(ctx context.Context, snapshot latest) error {
	t.matches = map[int]map[string]version{}
	for i, op := range t.ops {
		if op.Kind == Upsert {
			snapshot.layers[0].rows[op.ID] = &t.rows[i]
		} else if op.filters() {
			found, err := snapshot.matching(ctx, op.Filter)
			if err != nil {
				return &errs.RowError{Row: i, Err: err}
			}
			t.matches[i] = found
		}
	}
	return nil
}

// apply writes the ops to the newest buffer, all or none.
func (t *transaction) apply(l latest) error {
	into := l.layers[0]
	// Ops that read can fail, so a batch that has any is staged in a buffer of its own.
	staged := slices.ContainsFunc(t.ops, func(op Op) bool { return op.Kind != Upsert && op.Kind != Delete })
	if staged {
		l.layers, t.edited = append([]*buffer{newBuffer()}, l.layers...), map[string]bool{}
	}
	for i := range t.ops {
		if err := t.do(l, i); err != nil {
			return &errs.RowError{Row: i, ID: t.ops[i].ID, Err: err}
		}
	}
	if staged {
		for id, row := range l.layers[0].rows {
			into.put(id, row)
		}
	}
	return nil
}

func (t *transaction) do(l latest, i int) error {
	switch op, row := &t.ops[i], &t.rows[i]; op.Kind {
	case Upsert:
		l.layers[0].put(row.ID, row)
	case Delete:
		l.layers[0].put(row.ID, nil)
	case Edit, SetVectors:
		return t.change(l, op.ID, i)
	case DeleteWhere:
		for _, id := range t.confirmed(l, i) {
			l.layers[0].put(id, nil)
		}
	case EditWhere:
		for _, id := range t.confirmed(l, i) {
			if err := t.change(l, id, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// confirmed returns, in order, the ids that an op's filter found and that still pass it, and those
// that the batch's edits have made pass. It tests only the rows that have changed since.
func (t *transaction) confirmed(l latest, i int) []string {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(t.matches[i])), maps.Keys(t.edited))
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool {
		now, live := l.version(id)
		then, found := t.matches[i][id]
		unchanged := found && now.columns == then.columns && bytes.Equal(now.fields, then.fields)
		return !live || !unchanged && !l.passes(t.ops[i].Filter, id, now)
	})
}

// change writes a row again with other fields or vectors. The codes that stay are copied.
func (t *transaction) change(l latest, id string, i int) error {
	old := l.row(id)
	if old == nil && t.skipAbsent {
		return nil
	} else if old == nil {
		return errs.ErrNotFound
	}
	row := *old
	if op := &t.ops[i]; op.Kind == SetVectors {
		row.Values = slices.DeleteFunc(slices.Clone(row.Values), func(v segbuild.Value) bool {
			column := l.set.Column(v.Column)
			if column == nil {
				return true
			}
			_, named := op.Vectors[column.Name]
			return named || t.rows[i].Value(v.Column) != nil
		})
		row.Values = append(row.Values, t.rows[i].Values...)
	} else if err := editFields(&row, op.Edit); err != nil {
		return err
	}
	l.layers[0].put(row.ID, &row)
	t.edited[row.ID] = true
	return nil
}

func editFields(row *segbuild.Row, edit func(map[string]any) error) error {
	m, err := fields.Decode(row.Fields)
	if err != nil {
		return errs.Corrupt("the row", "%w", err)
	}
	if m == nil {
		m = map[string]any{}
	}
	if err := edit(m); err != nil {
		return err
	}
	row.Fields, err = encodeFields(m)
	return err
}
