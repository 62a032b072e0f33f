package build

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// textShardRows is a full shard of texts. At 2 KiB for each, a task holds as much as it does of vectors.
const textShardRows = 1 << 18

// forText completes the plan of a text index, which needs no training. It returns nil if there has never been a file.
func (p *Plan) forText(uncovered []generation.Covered, o Options) *Plan {
	if p.Next.NextFile == 0 {
		return nil
	}
	p.Next.Index = cmp.Or(p.Next.Index, segment.NewID())
	p.addTasks(uncovered, min(cmp.Or(p.Next.ShardRows, textShardRows), segment.MaxRows), o)
	return p
}

// readTexts returns the files' rows, and fills in their held positions.
func (j Job) readTexts(ctx context.Context, list []generation.Covered) (segbuild.Buffer, error) {
	buffers := make([]segbuild.Buffer, len(list))
	err := parallel.For(ctx, runtime.GOMAXPROCS(0), len(list), 1, func(_, i, _ int) error {
		f := &list[i]
		data, err := datafile.Open(ctx, j.Files, f.Path, f.Size)
		if err == nil {
			buffers[i], f.Held, err = f.ReadTexts(ctx, data, table.Column{Column: j.Column, Key: j.Key})
		}
		return err
	})
	return slices.Concat(buffers...), err
}
