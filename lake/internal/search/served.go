package search

// This file has what package points needs in order to serve a snapshot.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
)

// Plan returns what the searcher runs, which the caller must not change.
func (s *Searcher) Plan() *Plan { return &s.plan }

// Files returns the snapshot's. Rows that the plan's filter rejects count as deleted.
func (s *Searcher) Files() []generation.Covered { return s.files() }

// Open returns a data file, whose footer is read only once.
func (s *Searcher) Open(ctx context.Context, f generation.File) (*datafile.File, error) {
	return s.open(ctx, f)
}

// IDOf returns the id of a row that has a value in the id column.
func IDOf(value any) (string, error) { return text(value) }

// Dim returns the index's dimension, or else the commonest length among the first vectors. It is 0 if there are none.
func (s *Searcher) Dim(ctx context.Context) (int, error) {
	const sample = 64
	dim, counts, enough := s.plan.Index.Spec.Dim, map[int]int{}, errors.New("enough")
	count := func(_ uint32, vector []float32) error {
		if n := len(vector); n > 0 {
			counts[n]++
		}
		if counts[len(vector)] > counts[dim] {
			dim = len(vector)
		}
		if counts[dim] == sample {
			return enough
		}
		return nil
	}
	for i := 0; dim == 0 && i < len(s.plan.Scan); i++ {
		f := s.plan.Scan[i]
		data, err := s.open(ctx, f.File)
		if err == nil {
			err = data.Vectors(ctx, s.plan.Column, roaring.Flip(f.Deleted.Get(), 0, uint64(data.Rows())), 0, count)
		}
		if err != nil && !errors.Is(err, enough) {
			return 0, err
		}
	}
	return dim, nil
}

// Nearest is Probe and Finish for vectors, and reads no ids. With exact, it scans the table and uses no shard.
func (s *Searcher) Nearest(ctx context.Context, queries []Query, o Options, exact bool) ([][]Hit, Probed, error) {
	if exact {
		plan := s.plan
		plan.Where, plan.Index = nil, s.plan.Index.Part() // Its files already lack the rows that the filter rejects.
		plan.Scan = slices.Concat(s.plan.Scan, withVectors(s.plan.Index.Files))
		s = s.Next(&plan)
		defer s.Close()
		if err := s.Load(ctx); err != nil {
			return nil, Probed{}, err
		}
	}
	probed, err := s.Probe(ctx, queries, o)
	if err != nil {
		return nil, probed, err
	}
	b, err := s.newBatch(ctx, queries, o)
	if b == nil {
		return nil, probed, err
	}
	if err := b.keepNearest(ctx, probed.Candidates); err != nil {
		return nil, probed, err
	}
	hits := make([][]Hit, len(queries))
	for q, list := range probed.Candidates {
		for _, c := range list {
			hit := Hit{Score: b.raw.Score(c.Similarity), File: s.numbered[c.File].Path, Position: int64(c.Position)}
			hits[q] = append(hits[q], hit)
		}
	}
	return hits, probed, nil
}

// Vector returns a copy of a live row's vector, which has dim values. Only Float32 shards spare a read of the table.
func (s *Searcher) Vector(ctx context.Context, f generation.Covered, position uint32, dim int) ([]float32, error) {
	if index := s.plan.Index; f.Shard != "" && index.Spec.Precision == codec.Float32 && !index.Graphs {
		// If a shard fails, the table still has the vector.
		if vector, err := s.vectorInShards(ctx, f, position); vector != nil && err == nil {
			return vector, nil
		}
	}
	rows := uint32(max(blockBytes/(4*dim), 1))
	first := position / rows * rows
	key := fmt.Sprintf("%s %d %d+%d", f.Path, s.plan.Column.FieldID, first, rows)
	block, err := remember(s.kept.memory, "vectors", key, func() ([][]float32, int, error) {
		block, err := s.readBlock(ctx, f, first, rows)
		return block, blockBytes, err
	})
	if err == nil && len(block[position-first]) != dim {
		err = fmt.Errorf("data file %s lacks the vector that row %d had", f.Path, position)
	}
	if err != nil {
		return nil, err
	}
	return slices.Clone(block[position-first]), nil
}

// blockBytes is how much of a file's vectors is kept when one is read. Its whole page has to be decoded in any case,
// and a scroll soon asks for the next.
const blockBytes = 256 << 10

// readBlock returns the vectors of so many rows from the first on, with nil for a null.
func (s *Searcher) readBlock(ctx context.Context, f generation.Covered, first, rows uint32) ([][]float32, error) {
	data, err := s.open(ctx, f.File)
	if err != nil {
		return nil, err
	}
	block, wanted := make([][]float32, rows), roaring.New()
	wanted.AddRange(uint64(first), uint64(first)+uint64(rows))
	keep := func(position uint32, vector []float32) error {
		block[position-first] = slices.Clone(vector)
		return nil
	}
	column := s.plan.Column
	column.SkipBad = true // The wanted row's neighbours may be bad, and deleted for that reason.
	return block, data.Vectors(ctx, column, wanted, s.width(f, data), keep)
}

// vectorInShards returns nil if none of the file's shards has the row.
func (s *Searcher) vectorInShards(
	ctx context.Context, f generation.Covered, position uint32,
) (vector []float32, err error) {
	set := s.shards
	if err := set.acquire(1); err != nil {
		return nil, err
	}
	defer set.release()
	var homes []int
	for at, shard := range set.index.Shards {
		if shard.Home() == f.Shard {
			homes = append(homes, at)
		}
	}
	state, err := set.state(ctx, homes)
	if err != nil {
		return nil, err
	}
	err = state.Guard(func() (err error) {
		if member, row, found := state.Locate(ctx, generation.RowID(f.Number, position)); found {
			vector, err = state.Vector(ctx, generation.ColumnID, member, row)
		}
		return err
	})
	return vector, err
}
