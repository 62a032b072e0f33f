package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/hotstart"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// Result is what a task made.
type Result struct {
	// Files are the task's, in the same order, as they are now covered.
	Files []generation.Covered `json:"files"`
	// Shard is nil if they have no vectors, or the index has no shards.
	Shard   *generation.Shard   `json:"shard"`
	Routing *generation.Routing `json:"routing,omitempty"`
	// Regions are new shards of a layer.
	Regions []generation.Shard `json:"regions,omitempty"`
}

// workingBytes bounds a build's memory for clustering and layout, beyond its rows.
const workingBytes = 1 << 30

// Run does a task of the index g that has no Layer. It writes one new file, which nothing
// refers to until the result is committed.
func (j Job) Run(ctx context.Context, g *generation.Generation, task Task) (Result, error) {
	if task.Shards != nil && task.Shards[0].Layer != "" {
		return j.renewRegion(ctx, g, task.Shards[0])
	}
	result, err := j.run(ctx, g, task)
	if task.Shards != nil && storage.Lost(err) {
		// A shard or its cached copy can't be merged, but the table still has the rows.
		j.Forget(task.Shards...)
		return j.run(ctx, g, Task{Files: task.Files, Routing: task.Routing})
	}
	return result, err
}

func (j Job) run(ctx context.Context, g *generation.Generation, task Task) (Result, error) {
	if g.Graphs {
		return j.runGraph(ctx, g, task)
	}
	schema, err := g.Schema()
	if err != nil {
		return Result{}, err
	}
	result := Result{Files: slices.Clone(task.Files)}
	job := newJob(schema)
	if len(g.Centroids) > 0 {
		table := hotstart.Table{Dim: schema.Columns[0].Codec.Width, Records: g.Centroids}
		seed := hotstart.Seed{Table: table, Spread: g.Clustering.Spread}
		job.Seed = &segbuild.Seed{Clustering: g.Clustering, Seed: seed}
	}
	if task.Shards == nil {
		j.Cache.Limit = 0 // which leaves its folder alone
	}
	shards, err := j.Shards()
	if err != nil {
		return Result{}, err
	}
	defer shards.Done()
	for _, shard := range task.Shards {
		m, err := shards.Open(ctx, schema, shard)
		if err != nil {
			return Result{}, err
		}
		defer m.Release()
		job.Inputs = append(job.Inputs, m)
	}
	switch {
	case job.Inputs != nil:
	case g.IsText():
		job.Buffer, err = j.readTexts(ctx, result.Files)
	default:
		job.Buffer, err = j.read(ctx, g, schema.Columns[0].Codec, result.Files)
	}
	if err != nil {
		return Result{}, err
	}
	shard := generation.Shard{Segment: job.Name, Rows: lay(g, result.Files)}
	if shard.Rows == 0 {
		return result, nil
	}
	shard.Blob, err = j.PutShard(ctx, j.Origin, func(w io.Writer) error {
		built, err := segbuild.Build(ctx, w, job)
		if err == nil && int64(built.Rows) != shard.Rows {
			err = fmt.Errorf("a shard has %d rows, but its files have %d", built.Rows, shard.Rows)
		}
		return err
	})
	if err != nil {
		return Result{}, err
	}
	result.Shard, job.Buffer = &shard, nil
	for i, f := range result.Files {
		if f.Held.Len() > 0 {
			result.Files[i].Shard = shard.File
		}
	}
	if task.Routing {
		result.Routing, err = routingOf(ctx, j.Store, schema, shard)
	}
	return result, err
}

func newJob(schema segment.Schema) segbuild.Job {
	return segbuild.Job{Schema: schema, Name: segment.NewID(), Workers: runtime.GOMAXPROCS(0), Memory: workingBytes,
		Scratch: generation.HeapScratch, OmitFields: true}
}

// lay gives files their places in a shard of their live rows, which sort by id,
// and returns the number of rows.
func lay(g *generation.Generation, files []generation.Covered) (rows int64) {
	order := make([]*generation.Covered, len(files))
	for i := range files {
		order[i] = &files[i]
	}
	slices.SortFunc(order, func(a, b *generation.Covered) int {
		if g.IsText() {
			return cmp.Compare(a.TextName(), b.TextName())
		}
		return cmp.Compare(a.Number, b.Number)
	})
	for _, f := range order {
		f.Shard, f.First, f.Held = "", uint32(min(rows, math.MaxUint32)), generation.NewBitmap(f.Live())
		rows += f.Held.Len()
	}
	return rows
}

// read is encode into memory.
func (j Job) read(
	ctx context.Context, g *generation.Generation, c *codec.Codec, list []generation.Covered,
) (segbuild.Buffer, error) {
	buffers := make([]segbuild.Buffer, len(list))
	err := j.encode(ctx, g, c, list, func(i int) rowVisitor {
		return func(id string, encoded []byte) error {
			values := []segbuild.Value{{Column: generation.ColumnID, Codec: c, Bytes: slices.Clone(encoded)}}
			buffers[i] = append(buffers[i], &segbuild.Row{ID: id, Values: values})
			return nil
		}
	})
	return slices.Concat(buffers...), err
}

// rowVisitor is given the bytes of a segbuild.Value, which it must not keep.
type rowVisitor func(id string, encoded []byte) error

// encode passes each file's vectors to a visitor of its own, and fills in the files' balls and held positions.
func (j Job) encode(
	ctx context.Context, g *generation.Generation, c *codec.Codec, list []generation.Covered,
	visitor func(file int) rowVisitor,
) error {
	return parallel.For(ctx, runtime.GOMAXPROCS(0), len(list), 1, func(_, i, _ int) error {
		f := &list[i]
		data, err := datafile.Open(ctx, j.Files, f.Path, f.Size)
		if err != nil {
			return err
		}
		var scratch codec.Scratch
		visit, encoded := visitor(i), make([]byte, segbuild.EncodedSize(c))
		held, ball := roaring.New(), generation.BallMaker{Spec: g.Spec}
		f.Bad, err = f.ReadVectors(ctx, data, j.Column, c, func(position uint32, vector []float32) error {
			ball.Add(vector)
			if g.FilesOnly {
				return c.Validate(&scratch, vector)
			}
			held.Add(position)
			clear(encoded)
			if err := segbuild.Encode(c, &scratch, vector, encoded); err != nil {
				return err
			}
			return visit(generation.RowID(f.Number, position), encoded)
		})
		f.Held, f.Ball = generation.NewBitmap(held), ball.Ball()
		return mixed(err)
	})
}

// mixed says what to do about a vector of the wrong length.
func mixed(err error) error {
	if _, ok := errors.AsType[generation.LengthError](err); ok {
		return fmt.Errorf("%w: an index needs rows of one length; "+
			"if all rows have a new one, rebuild it (--rebuild)", err)
	}
	return err
}
