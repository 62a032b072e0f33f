package build

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segbuild"
)

// ErrLostRegion means that a task has met damage in a layer, which only a plan that verifies its shards can repair.
var ErrLostRegion = errors.New("index --verify repairs it")

// Emit takes some rows of a region, and must not keep them. A row is its id, its record and its code.
// Calls come one at a time.
type Emit func(region int, rows []byte) error

// idSize is that of a generation.RowID.
const idSize = 8

// sortBytes is the memory for rows that wait for others of their region. More would make fewer, longer chunks.
const sortBytes = 16 << 20

// sorter gathers rows into a chunk for each region.
type sorter struct {
	codec     *codec.Codec
	points    *generation.Points
	handicaps []float32
	emit      Emit

	mu     sync.Mutex
	chunks [][]byte
}

// Sort does a task of a new layer: it passes each row to emit, by region. Rows from shards keep their codes.
func (j Job) Sort(ctx context.Context, g *generation.Generation, layer Layer, task Task, emit Emit) (Result, error) {
	c, err := codec.New(g.Spec, g.Centre)
	if err != nil {
		return Result{}, err
	}
	s := &sorter{codec: c, points: generation.NewPoints(c, layer.Points), handicaps: layer.Handicaps, emit: emit}
	s.chunks = make([][]byte, layer.Regions)
	result := Result{Files: slices.Clone(task.Files)}
	if task.Shards != nil {
		err = s.addShard(ctx, j.Store, g, task.Shards[0])
	}
	if storage.Lost(err) && task.Shards[0].Layer != "" {
		return Result{}, fmt.Errorf("%w: %w", err, ErrLostRegion)
	}
	if task.Shards == nil || storage.Lost(err) {
		err = j.encode(ctx, g, c, result.Files, func(int) rowVisitor { return s.adder() })
	}
	for region, rows := range s.chunks {
		if err == nil && len(rows) > 0 {
			err = emit(region, rows)
		}
	}
	for i := range result.Files {
		f := &result.Files[i]
		f.Shard, f.First, f.Held = layer.Name, 0, generation.NewBitmap(f.Live())
	}
	return result, err
}

// adder returns a function that adds rows, for one goroutine.
func (s *sorter) adder() rowVisitor {
	var scratch codec.Scratch
	point, chooser := make([]byte, s.codec.PointSize()), newChooser(s.points, s.handicaps)
	return func(id string, encoded []byte) error {
		region := 0
		if record := encoded[:s.codec.RecordSize]; s.points.Len() > 1 && !s.codec.Bypasses(record) {
			s.codec.Point(&scratch, record, point)
			region, _ = chooser.choose(point)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		rows := append(append(s.chunks[region], id...), encoded...)
		if len(rows) < sortBytes/len(s.chunks) {
			s.chunks[region] = rows
			return nil
		}
		s.chunks[region] = rows[:0]
		return s.emit(region, rows)
	}
}

// copyGrain is the rows that a worker takes at once: a few milliseconds of work.
const copyGrain = 1024

// addShard adds a shard's live rows. It finds any damage before it adds the first.
func (s *sorter) addShard(
	ctx context.Context, store generation.Store, g *generation.Generation, shard generation.Shard,
) error {
	schema, err := g.Schema()
	if err != nil {
		return err
	}
	shards, err := store.Shards()
	if err != nil {
		return err
	}
	defer shards.Done()
	m, err := shards.Open(ctx, schema, shard)
	if err != nil {
		return err
	}
	defer m.Release()
	view, err := m.Verified(ctx)
	if err != nil {
		return err
	}
	defer view.Release()
	return parallel.For(ctx, runtime.GOMAXPROCS(0), view.Rows(), copyGrain, func(_, from, to int) error {
		add := s.adder()
		for row := from; row < to; row++ {
			if m.Deletes.Has(row) {
				continue
			}
			copied := segbuild.CopyRow(view, schema.Columns, row)
			if err := add(copied.ID, copied.Values[0].Bytes); err != nil {
				return err
			}
		}
		return nil
	})
}
