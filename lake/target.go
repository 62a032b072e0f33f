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
	pointers, err := t.format.Pointers(ctx)
	if err != nil {
		return state{}, err
	}
	s := state{pointers: map[string][]table.Pointer{}}
	for _, p := range pointers {
		s.pointers[p.Index] = append(s.pointers[p.Index], p)
	}
	s.History, err = t.format.History(ctx)
	return s, err
}

var metrics = []Metric{Cosine, Dot, L2}

// indexName identifies an index. A column has at most one for each metric.
func indexName(c table.Column, m Metric) string { return c.Key + "-" + m.String() }

func (t *Table) store(index string) generation.Store {
	return generation.Store{Files: t.info.Files, Folder: storage.Join(t.folder, index), Cache: t.cache}
}

// target is the snapshot, column and index that a build or a search is about.
type target struct {
	state
	// snapshot has no ID if the table has never been written to.
	snapshot table.Snapshot
	schema   table.Schema
	column   table.Column
	// A column of vectors has a metric, and one of texts a language.
	metric   Metric
	language string
	index    string
}

// target returns that of a column of vectors.
func (t *Table) target(ctx context.Context, column, snapshot string, metric Metric) (*target, error) {
	g, err := t.at(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	return t.ofVectors(ctx, g, column, metric)
}

// at returns a target that has no column yet.
func (t *Table) at(ctx context.Context, snapshot string) (target, error) {
	s, err := t.state(ctx)
	if err != nil {
		return target{}, err
	}
	found, ok := s.Retained[cmp.Or(snapshot, s.Current)]
	if !ok && snapshot != "" {
		return target{}, fmt.Errorf("table %s has no snapshot %q: it never had, or that snapshot has expired",
			t.info.Name, snapshot)
	}
	schema, err := t.format.Schema(ctx, snapshot)
	return target{state: s, snapshot: found, schema: schema}, err
}

func (t *Table) ofVectors(ctx context.Context, g target, column string, metric Metric) (*target, error) {
	c, err := g.schema.Column(ctx, column)
	if err != nil {
		return nil, err
	}
	if !c.Vector {
		return nil, fmt.Errorf("column %q of table %s has the type %s, and vectors are lists of float or double",
			column, t.info.Name, c.Type)
	}
	if metric == 0 {
		unindexed := func(m Metric) bool { return g.pointers[indexName(c, m)] == nil }
		indexed := slices.DeleteFunc(slices.Clone(metrics), unindexed)
		if len(indexed) > 1 {
			return nil, fmt.Errorf("column %q has indexes for the metrics %v: choose one", column, indexed)
		}
		metric = append(indexed, Cosine)[0]
	}
	if !slices.Contains(metrics, metric) {
		return nil, fmt.Errorf("a table can't be searched by the metric %v: use one of %v", metric, metrics)
	}
	g.column, g.metric, g.index = c, metric, indexName(c, metric)
	return &g, nil
}

// ancestorTries bounds the search for a generation that can be read, which a
// wrong store would otherwise take through every pointer.
const ancestorTries = 3

// ancestor is the generation that serves a snapshot.
type ancestor struct {
	// Generation is nil if there is none.
	*generation.Generation
	pointer table.Pointer
	// warnings describe the nearer generations that were lost.
	warnings []string
}

// nearest reads an index's generation for the nearest ancestor of a snapshot, passing over lost ones.
func (t *Table) nearest(ctx context.Context, s state, index, snapshot string) (ancestor, error) {
	var lost []string
	pointers := slices.Clone(s.pointers[index])
	for range ancestorTries {
		p, ok := s.Nearest(snapshot, pointers)
		if !ok {
			break
		}
		found, err := t.store(index).Get(ctx, p.Generation)
		if !storage.Lost(err) {
			return ancestor{found, p, lost}, err
		}
		lost = append(lost, err.Error())
		pointers = slices.DeleteFunc(pointers, func(other table.Pointer) bool { return other == p })
	}
	return ancestor{warnings: lost}, nil
}

func (t *Table) liveFiles(ctx context.Context, snapshot string) ([]table.File, error) {
	if snapshot == "" {
		return nil, nil
	}
	return t.format.Files(ctx, snapshot)
}
