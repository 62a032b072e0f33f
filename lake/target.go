package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// state is a table's snapshots and pointers.
type state struct {
	table.History
	// pointers are by index.
	pointers map[string][]table.Pointer
}

func (t *Table) state(ctx context.Context) (state, error) {
	// In this order, a pointer's snapshot is missing only if it has expired.
	pointers, err := t.source.Pointers(ctx)
	if err != nil {
		return state{}, err
	}
	s := state{pointers: map[string][]table.Pointer{}}
	for _, p := range pointers {
		s.pointers[p.Index] = append(s.pointers[p.Index], p)
	}
	s.History, err = t.source.History(ctx)
	return s, err
}

var metrics = []Metric{Cosine, Dot, L2}

// indexName identifies an index. A column has at most one for each metric.
func indexName(c table.Column, m Metric) string { return c.Key + "-" + m.String() }

func (t *Table) store(index string) generation.Store {
	return generation.Store{Files: t.files, Folder: storage.Join(t.folder, index)}
}

// target is the snapshot, column and index that a build or a search is about.
type target struct {
	history table.History
	// snapshot has no ID if the table has never been written to.
	snapshot table.Snapshot
	column   table.Column
	metric   Metric
	index    string
	pointers []table.Pointer
	store    generation.Store
}

func (t *Table) target(ctx context.Context, column, snapshot string, metric Metric) (*target, error) {
	s, err := t.state(ctx)
	if err != nil {
		return nil, err
	}
	found, ok := s.Retained[cmp.Or(snapshot, s.Current)]
	if !ok && snapshot != "" {
		return nil, fmt.Errorf("table %s has no snapshot %q: it never had, or that snapshot has expired", t.info.Name, snapshot)
	}
	c, err := t.source.Column(ctx, snapshot, column)
	if err != nil {
		return nil, err
	}
	if !c.Vector {
		return nil, fmt.Errorf("column %q of table %s has the type %s, and vectors are lists of float or double", column, t.info.Name, c.Type)
	}
	if metric == 0 {
		indexed := slices.DeleteFunc(slices.Clone(metrics), func(m Metric) bool { return s.pointers[indexName(c, m)] == nil })
		if len(indexed) > 1 {
			return nil, fmt.Errorf("column %q has indexes for the metrics %v: choose one", column, indexed)
		}
		metric = append(indexed, Cosine)[0]
	}
	index := indexName(c, metric)
	return &target{s.History, found, c, metric, index, s.pointers[index], t.store(index)}, nil
}

// ancestorTries bounds the search for a generation that can be read, which a
// wrong store would otherwise take through every pointer.
const ancestorTries = 3

// nearest reads the generation of the snapshot's nearest ancestor, passing over
// lost ones, which it describes. It returns nil if there is none.
func (g *target) nearest(ctx context.Context) (found *generation.Generation, from table.Pointer, lost []string, err error) {
	pointers := slices.Clone(g.pointers)
	for range ancestorTries {
		p, ok := g.history.Nearest(g.snapshot.ID, pointers)
		if !ok {
			break
		}
		found, err := g.store.Get(ctx, p.Generation)
		if !generation.Lost(err) {
			return found, p, lost, err
		}
		lost = append(lost, err.Error())
		pointers = slices.DeleteFunc(pointers, func(other table.Pointer) bool { return other == p })
	}
	return nil, table.Pointer{}, lost, nil
}

func (t *Table) liveFiles(ctx context.Context, snapshot string) ([]table.File, error) {
	if snapshot == "" {
		return nil, nil
	}
	return t.source.Files(ctx, snapshot)
}
