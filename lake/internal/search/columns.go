package search

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// column finds a column by its name.
func (s *Searcher) column(ctx context.Context, name string) (table.Column, error) {
	if known, ok := s.columns.Load(name); ok {
		return known.(table.Column), nil
	}
	if s.plan.Schema.Column != nil {
		c, err := s.plan.Schema.Column(ctx, name)
		if err == nil {
			s.columns.Store(name, c)
		}
		return c, err
	}
	var names []string
	for _, c := range s.plan.Filterable {
		if c.Name == name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return table.Column{}, table.NoColumn(s.plan.Table, name, names)
}

// Columns finds the columns that hits are to bring, each once.
func (s *Searcher) Columns(ctx context.Context, names []string) (columns []table.Column, err error) {
	for i, name := range names {
		c, err := s.column(ctx, name)
		if err != nil {
			return nil, errs.Invalid("%w", err)
		}
		if !slices.Contains(names[:i], name) {
			columns = append(columns, c)
		}
	}
	return columns, nil
}

// Pack readies a plan to travel without its Schema. Its hits will bring some columns, and
// if it is filtered its queries may have filters on any.
func (p *Plan) Pack(ctx context.Context, columns []string, filtered bool) (err error) {
	for i := 0; filtered && i < len(p.Schema.Names); i++ {
		// A filter on a column that can't be read is told that it is missing.
		if c, err := p.Schema.Column(ctx, p.Schema.Names[i]); err == nil {
			p.Filterable = append(p.Filterable, c)
		}
	}
	s := New(p)
	defer s.Close()
	p.Columns, err = s.Columns(ctx, columns)
	return cmp.Or(err, ctx.Err())
}

// describe gives hits their ids and the values of some columns. It reads all columns of all files side by side.
func (b *batch) describe(ctx context.Context, candidates [][]Candidate, hits [][]Hit, columns []table.Column) error {
	for _, list := range hits {
		for i, hit := range list {
			list[i].Values = make([]any, len(columns))
			if b.plan.ID == nil {
				list[i].ID = hit.File + "#" + strconv.FormatInt(hit.Position, 10)
			}
		}
	}
	read, id := columns, -1
	if b.plan.ID != nil {
		id = slices.IndexFunc(columns, func(c table.Column) bool { return c.Name == b.plan.ID.Name })
		if id < 0 {
			read, id = append(slices.Clip(columns), *b.plan.ID), len(columns)
		}
	}
	files, err := b.byFile(candidates, func(Candidate) bool { return len(read) > 0 })
	if err != nil {
		return err
	}
	return storage.Each(ctx, files, func(_ int, w *wanted) error {
		data, err := b.open(ctx, w.file.File)
		if err != nil {
			return err
		}
		return storage.Each(ctx, read, func(i int, c table.Column) error {
			stored := w.file.Stored(c)
			if c.Name == b.plan.Column.Name {
				stored.Width = b.width(w.file, data)
			}
			return data.Values(ctx, stored, w.rows, func(position uint32, value any) (err error) {
				for _, p := range w.places[position] {
					hit := &hits[p.query][p.rank]
					if i < len(columns) {
						hit.Values[i] = c.Typed(value)
					}
					if i == id {
						hit.ID, err = text(value)
					}
				}
				return err
			})
		})
	})
}

func text(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", nil
	case []any, map[string]any:
		data, err := json.Marshal(value)
		return string(data), err
	}
	return fmt.Sprint(value), nil
}
