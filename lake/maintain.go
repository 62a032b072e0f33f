package lake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// Selection chooses some of a table's indexes. The zero value chooses all.
type Selection struct {
	Column string
	Metric Metric
}

// selected reads the table's state, and returns it with only the chosen indexes, and a test of their names.
func (t *Table) selected(ctx context.Context, which Selection) (state, func(index string) bool, error) {
	s, err := t.state(ctx)
	var column table.Column
	if which.Column != "" && err == nil {
		column, err = table.Find(ctx, t.format, "", which.Column)
	}
	chosen := func(index string) bool {
		if key, _, isText := strings.Cut(index, textInfix); isText {
			return which.Metric == 0 && (which.Column == "" || key == column.Key)
		}
		return slices.ContainsFunc(metrics, func(m Metric) bool {
			key, ok := strings.CutSuffix(index, "-"+m.String())
			return ok && (which.Metric == 0 || which.Metric == m) && (which.Column == "" || key == column.Key)
		})
	}
	maps.DeleteFunc(s.pointers, func(index string, _ []table.Pointer) bool { return !chosen(index) })
	return s, chosen, err
}

// Status says how well an index serves the current snapshot.
type Status struct {
	// Index is the name of its folder in the store.
	Index string `json:"index"`
	// Column is the column's name when the index was last refreshed.
	Column   string `json:"column"`
	Snapshot string `json:"snapshot"`
	// IndexSnapshot is the snapshot whose generation serves, or "" if none does.
	IndexSnapshot string `json:"index_snapshot"`
	Generations   int    `json:"generations"`
	// Contents has the current snapshot's dead files and rows masked.
	Contents
	// FilesUncovered is how many files a search has to scan.
	FilesUncovered int `json:"files_uncovered"`
	// Warnings name index files that are missing or damaged. Shards aren't read.
	Warnings []string `json:"warnings"`
}

// Status describes the chosen indexes.
func (t *Table) Status(ctx context.Context, which Selection) ([]Status, error) {
	s, _, err := t.selected(ctx, which)
	if err != nil {
		return nil, err
	}
	statuses := make([]Status, len(s.pointers))
	if len(statuses) == 0 {
		return statuses, nil
	}
	live, err := t.liveFiles(ctx, s.Current)
	if err != nil {
		return nil, err
	}
	for i, index := range slices.Sorted(maps.Keys(s.pointers)) {
		statuses[i], err = t.status(ctx, s, index, live)
		if err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

func (t *Table) status(ctx context.Context, at state, index string, live []table.File) (Status, error) {
	found, err := t.nearest(ctx, at, index, at.Current)
	s := Status{Index: index, Snapshot: at.Current, IndexSnapshot: found.pointer.Snapshot,
		Generations: len(at.pointers[index]), FilesUncovered: len(live), Warnings: found.warnings}
	if found.Generation == nil {
		return s, err
	}
	now, uncovered, err := found.Compare(ctx, live)
	if err != nil {
		return s, err
	}
	s.Column, s.Contents, s.FilesUncovered = now.Column, contentsOf(now), len(uncovered)
	for _, shard := range now.Shards {
		if err := t.store(index).Check(ctx, shard, false); err != nil {
			s.Warnings = append(s.Warnings, err.Error())
		}
	}
	return s, nil
}

// DefaultGrace is a safe GCOptions.Grace for builds that take under a day.
const DefaultGrace = 24 * time.Hour

// GCOptions say what GC may remove.
type GCOptions struct {
	Selection
	// Grace spares younger files, which may belong to a running build. Zero
	// means DefaultGrace, and a negative value spares none.
	Grace time.Duration
	// DryRun only counts.
	DryRun bool
}

// Removed counts what GC or Drop removed.
type Removed struct {
	Pointers int   `json:"pointers"`
	Files    int   `json:"files"`
	Bytes    int64 `json:"bytes"`
	// Spared counts the files that nothing needs, but that are too young.
	Spared int `json:"spared"`
}

// GC removes the pointers and index files that no retained snapshot needs. It
// leaves other files in the store alone.
func (t *Table) GC(ctx context.Context, o GCOptions) (Removed, error) {
	if o.Grace == 0 {
		o.Grace = DefaultGrace
	}
	return t.remove(ctx, o, false)
}

// Drop removes the chosen indexes whole. No build of them may be running.
func (t *Table) Drop(ctx context.Context, which Selection) (Removed, error) {
	return t.remove(ctx, GCOptions{Selection: which, Grace: -1}, true)
}

// remove removes the pointers that no snapshot needs, or all, and then the files that no pointer leads to.
func (t *Table) remove(ctx context.Context, o GCOptions, all bool) (Removed, error) {
	// Files are listed before pointers are read, so that a file published in between is seen as needed.
	cutOff := time.Now().Add(-max(o.Grace, 0))
	objects, err := t.info.Files.List(ctx, t.folder)
	if err != nil {
		return Removed{}, err
	}
	s, chosen, err := t.selected(ctx, o.Selection)
	if err != nil {
		return Removed{}, err
	}
	needed := map[string]bool{}
	var retract []table.Pointer
	for index, pointers := range s.pointers {
		var kept []table.Pointer
		if !all {
			kept = s.Needed(pointers)
		}
		isKept := func(p table.Pointer) bool { return slices.Contains(kept, p) }
		retract = append(retract, slices.DeleteFunc(pointers, isKept)...)
		if err := mark(ctx, t.store(index), kept, needed); err != nil {
			return Removed{}, fmt.Errorf("nothing was removed: %w", err)
		}
	}
	removed := Removed{Pointers: len(retract)}
	var garbage []string
	for _, object := range objects {
		index, name, _ := strings.Cut(object.Name, "/")
		uri, owned := storage.Join(t.folder, object.Name), generation.Owns(name) || all && name == nameFile
		switch {
		case !chosen(index) || !owned || needed[uri]:
		case o.Grace > 0 && object.Modified.After(cutOff):
			removed.Spared++
		default:
			garbage, removed.Files, removed.Bytes = append(garbage, uri), removed.Files+1, removed.Bytes+object.Size
		}
	}
	if o.DryRun {
		return removed, nil
	}
	// Pointers go first, so that none is ever left without its files.
	if len(retract) > 0 {
		if err := t.format.Retract(ctx, retract); err != nil {
			return Removed{}, err
		}
	}
	for _, uri := range garbage {
		if err := t.info.Files.Remove(ctx, uri); err != nil {
			return Removed{}, err
		}
	}
	if c, ok := t.format.(table.Collector); ok && o.Selection == (Selection{}) {
		return removed, c.Collect(ctx, cutOff)
	}
	return removed, nil
}

// mark adds the files of the pointers' generations to needed.
func mark(ctx context.Context, store generation.Store, pointers []table.Pointer, needed map[string]bool) error {
	for _, p := range pointers {
		g, err := store.Get(ctx, p.Generation)
		if storage.Lost(err) {
			continue // Nothing can reach its shards.
		}
		if err == nil {
			// A feature that only writers must know may have files of its own.
			err = g.Features.Writable(store.URI(p.Generation))
		}
		if err != nil {
			return err
		}
		needed[store.URI(p.Generation)] = true
		for _, shard := range g.Shards {
			for _, blob := range shard.Blobs() {
				needed[store.URI(blob.File)] = true
			}
		}
	}
	return nil
}
