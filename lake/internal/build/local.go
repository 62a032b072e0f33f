package build

import (
	"context"
	"iter"

	"github.com/segivf/segivf/lake/internal/generation"
)

// RunAll does a plan's tasks in this process, one at a time, and returns the results for Finish. The rows of a new
// layer wait in a temporary file, so memory holds those of one shard.
func (p *Plan) RunAll(ctx context.Context) (results []Result, err error) {
	results = make([]Result, len(p.Tasks))
	for i, task := range p.Tasks {
		if task.Layer != "" {
			continue
		}
		results[i], err = p.Run(ctx, p.Next, task)
		if err != nil {
			return nil, err
		}
	}
	for _, layer := range p.Layers {
		regions, err := p.runLayer(ctx, layer, results)
		if err != nil {
			return nil, err
		}
		results = append(results, regions...)
	}
	return results, nil
}

// runLayer fills in the results of a layer's tasks, and returns those of its regions.
func (p *Plan) runLayer(ctx context.Context, layer Layer, results []Result) ([]Result, error) {
	file, remove, err := generation.TempFile()
	if err != nil {
		return nil, err
	}
	defer remove()
	type span struct{ offset, length int64 }
	spans, end := make([][]span, layer.Regions), int64(0)
	spill := func(region int, rows []byte) error {
		n, err := file.Write(rows)
		spans[region], end = append(spans[region], span{end, int64(n)}), end+int64(n)
		return err
	}
	chunks := func(region int) iter.Seq2[[]byte, error] {
		return func(yield func([]byte, error) bool) {
			for _, s := range spans[region] {
				rows := make([]byte, s.length)
				if _, err := file.ReadAt(rows, s.offset); !yield(rows, err) {
					return
				}
			}
		}
	}
	for i, task := range p.Tasks {
		if task.Layer != layer.Name {
			continue
		}
		results[i], err = p.Sort(ctx, p.Next, layer, task, spill)
		if err != nil {
			return nil, err
		}
	}
	regions := make([]Result, layer.Regions)
	for region := range regions {
		regions[region], err = p.BuildRegion(ctx, p.Next, layer.Name, chunks(region))
		if err != nil {
			return nil, err
		}
	}
	return regions, nil
}
