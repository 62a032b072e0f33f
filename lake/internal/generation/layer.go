package generation

// A layer is a set of data files whose vectors have been sorted into regions of the space, with a shard for each
// region. Only a shard's ids say which of those vectors it has.

import (
	"cmp"
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segment"
)

// Regions says which files may share a layer.
type Regions string

// The values of Regions. lake.Regions documents them.
const (
	ByPartition Regions = "partition"
	ByTable     Regions = "table"
	NoRegions   Regions = "none"
)

// Home is what the files whose rows the shard holds have as their Shard.
func (s Shard) Home() string { return cmp.Or(s.Layer, s.File) }

// Unmasked counts, for each layer, the dead rows that its shards' tombstones lack.
func (g *Generation) Unmasked() map[string]int64 {
	rows := map[string]int64{}
	for _, s := range g.Shards {
		if s.Layer != "" {
			rows[s.Layer] += s.Live()
		}
	}
	for _, f := range g.Files {
		if _, layered := rows[f.Shard]; layered {
			rows[f.Shard] -= f.LiveCount()
		}
	}
	return rows
}

// LiveCount counts the held positions that aren't deleted.
func (f Covered) LiveCount() int64 {
	return f.Held.Len() - int64(f.Held.Get().AndCardinality(f.Deleted.Get()))
}

// Dead reads the ids of a layer's shard, and returns the rows that are no live rows of g.Files.
func (g *Generation) Dead(ctx context.Context, layer string, s *segment.Segment) (*roaring.Bitmap, error) {
	deleted := map[uint32]*roaring.Bitmap{}
	for _, f := range g.Files {
		if f.Shard == layer {
			deleted[f.Number] = f.Deleted.Get()
		}
	}
	dead := roaring.New()
	return dead, s.Guard(func() error {
		s.FetchIDs(ctx)
		for row := range s.Rows() {
			file, position, ok := ParseRowID(s.ID(row))
			if !ok {
				return errs.Corrupt(s.Path(), "row %d points at no data file", row)
			}
			if positions := deleted[file]; positions == nil || positions.Contains(position) {
				dead.Add(uint32(row))
			}
		}
		return nil
	})
}
