package build

import (
	"cmp"
	"context"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/graph"
	"github.com/segivf/segivf/segment"
)

// planGraphs plans the tasks of an index whose shards are graphs. New files go first into the shards that are rebuilt
// anyway, then into the smallest that have room, and only then into new ones.
func (p *Plan) planGraphs(
	ctx context.Context, c *codec.Codec, sample [][]float32, files []generation.Covered, o Options,
) error {
	if err := graph.Check(c.Spec); err != nil {
		return err
	}
	if sample != nil {
		// As for a lone shard, only the centre is needed.
		if err := train(ctx, p.Next, c, sample, 1); err != nil {
			return err
		}
	}
	full := min(cmp.Or(p.Next.ShardRows, shardBytes/int64(graph.RowSize(c))), segment.MaxRows)
	// A task takes no more than its share of the new rows, so that all workers have some.
	share := max(liveRows(files)/int64(max(o.Tasks, 1)), minTaskRows)
	take := func(room int64) (taken []generation.Covered) {
		n := 0
		for rows := int64(0); n < len(files) && rows <= share && rows+liveRows(files[n:n+1]) <= room; n++ {
			rows += liveRows(files[n : n+1])
		}
		taken, files = files[:n], files[n:]
		return taken
	}
	others := slices.Clone(p.Next.Shards)
	for _, shards := range chooseMerges(p.Next.Shards, full) {
		added := take(full - liveInShards(shards))
		p.Tasks = append(p.Tasks, Task{Files: append(p.Next.Part(shards...).Files, added...), Shards: shards})
		others = slices.DeleteFunc(others, func(s generation.Shard) bool { return holds(shards, s.File) })
	}
	slices.SortStableFunc(others, func(a, b generation.Shard) int { return cmp.Compare(a.Rows, b.Rows) })
	for _, s := range others {
		if added := take(full - s.Rows); len(added) > 0 {
			task := Task{Files: append(p.Next.Part(s).Files, added...), Shards: []generation.Shard{s}, Insert: true}
			p.Tasks = append(p.Tasks, task)
		}
	}
	for _, group := range groupFiles(files, full, o.Tasks-len(p.Tasks)) {
		p.Tasks = append(p.Tasks, Task{Files: group})
	}
	return nil
}

func holds(shards []generation.Shard, name string) bool {
	return slices.ContainsFunc(shards, func(s generation.Shard) bool { return s.File == name })
}

// NewFiles returns the files that none of the task's shards holds. They come last.
func (t Task) NewFiles() []generation.Covered {
	old := 0
	for old < len(t.Files) && holds(t.Shards, t.Files[old].Shard) {
		old++
	}
	return t.Files[old:]
}

// runGraph makes one graph out of the task's shards and its new files.
func (j Job) runGraph(ctx context.Context, g *generation.Generation, task Task) (Result, error) {
	c, err := codec.New(g.Spec, g.Centre)
	if err != nil {
		return Result{}, err
	}
	task.Files = slices.Clone(task.Files)
	result, added := Result{Files: task.Files}, task.NewFiles()
	buffer, err := j.read(ctx, g, c, added)
	if err != nil || task.Insert && len(buffer) == 0 {
		return result, err
	}
	rows := len(buffer)
	for _, s := range task.Shards {
		rows += int(s.Rows)
	}
	b := graph.NewBuilder(c, rows)
	var kept []generation.Vectors
	if task.Insert {
		kept = keptVectors(task.Shards[0].Graph.Vectors, int64(len(buffer)))
		links, vectors := j.GraphBlobs(ctx, task.Shards[0])
		err = b.Load(links, vectors, len(kept))
	} else {
		err = j.copyLive(ctx, b, task)
	}
	if err != nil {
		return Result{}, err
	}
	first := int64(b.Rows())
	for i, f := range added {
		added[i].Shard, added[i].First = "", uint32(first)
		first += f.Held.Len()
	}
	if first == 0 {
		return result, nil
	}
	encoded := make([][]byte, len(buffer))
	for i, row := range buffer {
		encoded[i] = row.Values[0].Bytes
	}
	if err := b.Add(ctx, encoded); err != nil {
		return Result{}, err
	}
	if err := b.Link(ctx); err != nil {
		return Result{}, err
	}
	shard, err := j.PutGraph(ctx, j.Origin, b, kept)
	for i, f := range result.Files {
		if f.Held.Len() > 0 {
			result.Files[i].Shard = shard.File
		}
	}
	result.Shard = &shard
	return result, err
}

// keptVectors returns the blobs that stay as they are when so many rows are inserted. The others are written again
// with those rows. Each blob thus has at least twice the rows of the next, and a row is copied only a few times.
func keptVectors(vectors []generation.Vectors, rows int64) []generation.Vectors {
	for len(vectors) > 0 && vectors[len(vectors)-1].Rows < 2*rows {
		vectors, rows = vectors[:len(vectors)-1], rows+vectors[len(vectors)-1].Rows
	}
	return vectors
}

// copyLive adds the live rows of a task's shards to a builder, and gives their files those places.
func (j Job) copyLive(ctx context.Context, b *graph.Builder, task Task) error {
	for _, shard := range task.Shards {
		var rows []uint32
		for i := range task.Files {
			if f := &task.Files[i]; f.Shard == shard.File {
				first := uint32(b.Rows() + len(rows))
				rows = append(rows, f.LiveRows().ToArray()...)
				f.First, f.Held = first, generation.NewBitmap(f.Live())
			}
		}
		_, vectors := j.GraphBlobs(ctx, shard)
		if err := b.Copy(vectors, rows); err != nil {
			return err
		}
	}
	return nil
}
