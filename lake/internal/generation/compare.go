package generation

import (
	"context"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
)

// Compare brings g up to date with a snapshot's live files, as far as masks
// can. It returns a copy of g that covers only live files and tombstones every
// dead row, and the files that it doesn't cover, sorted by path and numbered
// from g.NextFile on.
//
// The result is right for any g and any snapshot of its table, related or not.
// Delete files are read only for data files whose deletes have changed.
func (g *Generation) Compare(ctx context.Context, live []table.File) (*Generation, []Covered, error) {
	known := make(map[string]*Covered, len(g.Files))
	for i := range g.Files {
		known[g.Files[i].Path] = &g.Files[i]
	}
	files := make([]File, len(live))
	err := storage.Each(ctx, live, func(i int, f table.File) (err error) {
		files[i], err = resolve(ctx, f, known[f.Path])
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })

	next := *g
	next.Files = nil
	var uncovered []Covered
	for _, f := range files {
		// A row that has come back to life may be missing from its shard.
		was := known[f.Path]
		if was != nil && was.Size == f.Size && roaring.AndNot(was.Deleted.Get(), f.Deleted.Get()).IsEmpty() {
			now := *was
			now.File = f
			next.Files = append(next.Files, now)
		} else {
			uncovered = append(uncovered, Covered{File: f, Number: next.NextFile})
			next.NextFile++
		}
	}
	next.Mask()
	return &next, uncovered, nil
}

func resolve(ctx context.Context, live table.File, was *Covered) (f File, err error) {
	f = File{Path: live.Path, Size: live.Size, Rows: live.Rows, Constants: live.Constants, Sequence: live.Sequence}
	if live.Deletes == nil {
		return f, nil
	}
	f.DeleteKey = live.Deletes.Key()
	if was != nil && was.DeleteKey == f.DeleteKey {
		f.Deleted = was.Deleted
		return f, nil
	}
	deleted, err := live.Deletes.Positions(ctx)
	f.Deleted = NewBitmap(deleted)
	return f, err
}

// WithKnownDeletes returns live files whose deletes won't be read again where one of known has the same.
func WithKnownDeletes(live []table.File, known []Covered) []table.File {
	byPath := make(map[string]File, len(known))
	for _, f := range known {
		byPath[f.Path] = f.File
	}
	live = slices.Clone(live)
	for i, f := range live {
		if was, ok := byPath[f.Path]; ok && f.Deletes != nil && f.Deletes.Key() == was.DeleteKey {
			live[i].Deletes = knownDeletes{was}
		}
	}
	return live
}

type knownDeletes struct{ of File }

func (d knownDeletes) Key() string { return d.of.DeleteKey }

func (d knownDeletes) Positions(context.Context) (*roaring.Bitmap, error) {
	return d.of.Deleted.Get().Clone(), nil
}

// Mask sets the tombstones of each shard that follows files to the rows that are not live rows of
// g.Files, and drops the shards and layers that have no others. It replaces g.Shards,
// which copies of g may therefore share.
func (g *Generation) Mask() {
	dead, alive := make(map[string]*roaring.Bitmap, len(g.Shards)), map[string]bool{}
	for _, s := range g.Shards {
		if s.Layer == "" {
			dead[s.File] = roaring.New()
			dead[s.File].AddRange(0, uint64(s.Rows))
		}
	}
	for _, f := range g.Files {
		if rows := dead[f.Shard]; rows != nil {
			rows.AndNot(f.LiveRows())
		}
		alive[f.Shard] = alive[f.Shard] || f.LiveCount() > 0
	}
	var shards []Shard
	for _, s := range g.Shards {
		if s.Layer == "" {
			s.Tombstones = NewBitmap(dead[s.File])
		}
		if s.Live() > 0 && alive[s.Home()] {
			shards = append(shards, s)
		}
	}
	g.Shards = shards
	for i, f := range g.Files {
		if f.Shard != "" && f.LiveCount() == 0 {
			g.Files[i].Shard, g.Files[i].Held = "", Bitmap{}
		}
	}
}

// LiveRows returns the rows of its shard that hold the file's live vectors.
func (f Covered) LiveRows() *roaring.Bitmap {
	held, rows := f.Held.Get(), roaring.New()
	rows.AddRange(uint64(f.First), uint64(f.First)+held.GetCardinality())
	roaring.And(held, f.Deleted.Get()).Iterate(func(position uint32) bool {
		rows.Remove(f.First + uint32(held.Rank(position)) - 1)
		return true
	})
	return rows
}

// Part returns a copy of g with only the given shards, and the files that they cover.
func (g *Generation) Part(shards ...Shard) *Generation {
	part := *g
	part.Shards, part.Files = shards, nil
	for _, f := range g.Files {
		if slices.ContainsFunc(shards, func(s Shard) bool { return s.Home() == f.Shard }) {
			part.Files = append(part.Files, f)
		}
	}
	return &part
}
