package build

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segment"
)

// Finish stores the generation that a plan and its tasks' results make, and
// returns its name. The results of the new layers' regions follow those of the tasks.
// Publishing it is the caller's step.
func (p *Plan) Finish(ctx context.Context, results []Result) (string, *generation.Generation, error) {
	if len(results) < len(p.Tasks) {
		return "", nil, fmt.Errorf("the build has %d tasks, but %d results", len(p.Tasks), len(results))
	}
	next := *p.Next
	next.Features.Read = []segment.Kind{segment.DenseKind}
	if next.Graphs {
		next.Features.Read = []segment.Kind{generation.GraphFeature}
	}
	if next.IsText() {
		next.Features.Read = []segment.Kind{segment.TextKind}
	}
	next.Shards, next.Files = slices.Clone(next.Shards), nil
	samePath := func(a, b generation.Covered) bool { return a.Path == b.Path }
	remade := map[uint32]bool{}
	for i, result := range results[:len(p.Tasks)] {
		if !slices.EqualFunc(result.Files, p.Tasks[i].Files, samePath) {
			return "", nil, fmt.Errorf("result %d is not that of task %d", i, i)
		}
		for _, f := range result.Files {
			remade[f.Number] = true
		}
		next.Files = append(next.Files, result.Files...)
		if result.Routing != nil {
			next.Routing = *result.Routing
		}
		if result.Shard != nil {
			next.Shards = append(next.Shards, *result.Shard)
		}
	}
	for i, result := range results {
		if i < len(p.Tasks) && result.Regions != nil {
			renewed := func(s generation.Shard) bool { return s.File == p.Tasks[i].Shards[0].File }
			next.Shards = slices.DeleteFunc(next.Shards, renewed)
		}
		next.Shards = append(next.Shards, result.Regions...)
	}
	for _, f := range p.Next.Files {
		if !remade[f.Number] {
			next.Files = append(next.Files, f)
		}
	}
	slices.SortFunc(next.Files, func(a, b generation.Covered) int { return cmp.Compare(a.Number, b.Number) })
	if err := checkLayers(&next, p.Layers); err != nil {
		return "", nil, err
	}
	next.Mask()
	// A gc may have removed a shard meanwhile: a new one if it spares too
	// little, or a reused one if another builder has replaced its generation.
	err := storage.Each(ctx, next.Shards, func(_ int, s generation.Shard) error {
		return p.Check(ctx, s, false)
	})
	if storage.Lost(err) {
		err = fmt.Errorf("a shard of column %q was removed during the build, which must be run again: %w",
			p.Column.Name, err)
	}
	if err != nil {
		return "", nil, err
	}
	name, err := p.Put(ctx, p.Origin, &next)
	return name, &next, err
}

// checkLayers refuses new layers whose rows haven't all come through the sort, once.
func checkLayers(g *generation.Generation, layers []Layer) error {
	sorted, built := map[string]int64{}, map[string]int64{}
	for _, f := range g.Files {
		sorted[f.Shard] += f.LiveCount()
	}
	for _, s := range g.Shards {
		built[s.Layer] += s.Rows
	}
	for _, l := range layers {
		if sorted[l.Name] != built[l.Name] {
			return fmt.Errorf("%d rows were sorted into regions, but their shards have %d",
				sorted[l.Name], built[l.Name])
		}
	}
	return nil
}
