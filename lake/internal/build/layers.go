package build

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/segment"
)

// Layer is a layer that a plan makes. Its tasks sort rows into regions, and then each region is built.
type Layer struct {
	Name string `json:"name"`
	// Regions is at least 1. The first takes any row that has no direction.
	Regions int `json:"regions"`
	Codebook
}

// These trade the bytes that refreshes rewrite against the shards that searches visit.
// layers_test.go holds both within bounds.
const (
	// Files are sorted into regions once they would fill so many shards.
	leastRegions = 4
	// A new layer takes in each old one of up to so many times its rows.
	absorbs = 2
	// A layer is sorted again when its shards have shrunk to under one in so many of a full one's rows.
	shrunkShare = 4
	// Unless regions were asked for, files that would fill over so many shards each stay whole. A full shard that
	// is far smaller than a file asks for a shard for each file, and not for thousands of regions.
	mostRegionsPerFile = 32
)

// A codebook is trained on regionRuns runs of regionRunRows rows for each region. More rows would make the regions
// a little more even, and each run costs a page of the table.
const (
	regionRuns    = 4
	regionRunRows = 64
)

// pile is files that are sorted together: those of one layer, or those of a partition that are in none.
type pile struct {
	files  []generation.Covered
	rows   int64
	shards int64 // of the layer
}

func (p *pile) add(rows int64, files ...generation.Covered) {
	p.files, p.rows = append(p.files, files...), p.rows+rows
}

// worthSorting reports whether files that are in no layer are to make one.
func (p *pile) worthSorting(regions generation.Regions, full int64) bool {
	return p.rows >= leastRegions*full && (regions != "" || p.rows/int64(len(p.files)) <= mostRegionsPerFile*full)
}

// chooseLayers returns the files that are to make each new layer. Files of different partitions share none.
func chooseLayers(
	g *generation.Generation, uncovered []generation.Covered, partitions map[string]string, full int64,
) (chosen []pile) {
	layers := map[string]*pile{}
	for _, s := range g.Shards {
		if s.Layer != "" {
			layers[s.Layer] = cmp.Or(layers[s.Layer], &pile{})
			layers[s.Layer].shards++
		}
	}
	fresh, sorted := map[string]*pile{}, map[string][]*pile{}
	for i, f := range slices.Concat(uncovered, g.Files) {
		rows, partition := f.LiveCount(), partitions[f.Path]
		if i < len(uncovered) {
			rows = liveRows(uncovered[i : i+1])
		}
		fresh[partition] = cmp.Or(fresh[partition], &pile{})
		to := cmp.Or(layers[f.Shard], fresh[partition])
		if to.shards > 0 && to.files == nil {
			sorted[partition] = append(sorted[partition], to)
		}
		if rows > 0 {
			to.add(rows, f)
		}
	}
	for _, partition := range slices.Sorted(maps.Keys(fresh)) {
		var next pile
		if unsorted := fresh[partition]; unsorted.worthSorting(g.Regions, full) {
			next = *unsorted
		}
		slices.SortStableFunc(sorted[partition], func(a, b *pile) int { return cmp.Compare(a.rows, b.rows) })
		for _, old := range sorted[partition] {
			if old.rows <= absorbs*next.rows || old.shards > 1 && old.rows*shrunkShare < old.shards*full {
				next.add(old.rows, old.files...)
			}
		}
		if next.rows > 0 {
			chosen = append(chosen, next)
		}
	}
	return chosen
}

// planLayers adds the tasks that sort files into regions, and takes those files out of Next.
// It returns the uncovered files that are left.
func (p *Plan) planLayers(
	ctx context.Context, live []table.File, uncovered []generation.Covered, full int64, tasks int,
) ([]generation.Covered, error) {
	g := p.Next
	if g.FilesOnly || g.Regions == generation.NoRegions {
		return uncovered, nil
	}
	partitions := map[string]string{}
	for _, f := range live {
		if g.Regions != generation.ByTable {
			partitions[f.Path] = f.Partition
		}
	}
	taken := map[uint32]bool{}
	for _, chosen := range chooseLayers(g, uncovered, partitions, full) {
		layer, err := p.trainLayer(ctx, chosen.files, int((chosen.rows+full-1)/full))
		if err != nil {
			return nil, err
		}
		p.Layers = append(p.Layers, layer)
		for _, task := range sortTasks(*g, chosen.files, full, tasks) {
			task.Layer = layer.Name
			p.Tasks = append(p.Tasks, task)
		}
		for _, f := range chosen.files {
			taken[f.Number] = true
		}
	}
	isTaken := func(f generation.Covered) bool { return taken[f.Number] }
	g.Files = slices.DeleteFunc(g.Files, isTaken)
	g.Mask()
	return slices.DeleteFunc(uncovered, isTaken), nil
}

// sortTasks returns tasks that between them meet each live row of some files once: in its shard, if it has one.
func sortTasks(g generation.Generation, files []generation.Covered, full int64, most int) (tasks []Task) {
	byHome := map[string][]generation.Covered{}
	for _, f := range files {
		byHome[f.Shard] = append(byHome[f.Shard], f)
	}
	for _, group := range groupFiles(byHome[""], full, most) {
		tasks = append(tasks, Task{Files: group})
	}
	g.Files = slices.Clone(files)
	g.Mask()
	for _, s := range g.Shards {
		// The first of a layer's shards answers for its files.
		tasks = append(tasks, Task{Files: byHome[s.Home()], Shards: []generation.Shard{s}})
		delete(byHome, s.Home())
	}
	return tasks
}

// trainLayer divides the space into so many regions, by a sample of some files.
func (p *Plan) trainLayer(ctx context.Context, files []generation.Covered, regions int) (Layer, error) {
	layer := Layer{Name: "layer-" + segment.NewID().String()}
	files = slices.Clone(files)
	if err := p.countRows(ctx, files); err != nil {
		return layer, err
	}
	sample, err := p.sampleRuns(ctx, files, &p.Next.Spec, max(regionRuns*regions, sampleRuns), regionRunRows)
	if err != nil {
		return layer, err
	}
	c, err := codec.New(p.Next.Spec, p.Next.Centre)
	if err != nil {
		return layer, err
	}
	layer.Codebook, err = trainCodebook(ctx, c, sample, regions)
	layer.Regions = max(len(layer.Handicaps), 1)
	return layer, err
}

// maskLayers makes the tombstones of Next's layers exact. It adds to lost the layers whose ids can't be read.
func (p *Plan) maskLayers(ctx context.Context, lost map[string]bool) error {
	g, store := p.Next, p.Store
	unmasked := g.Unmasked()
	behind := func(s generation.Shard) bool { return unmasked[s.Layer] > 0 && !lost[s.Layer] }
	if !slices.ContainsFunc(g.Shards, behind) {
		return nil
	}
	schema, err := g.Schema()
	if err != nil {
		return err
	}
	store.Cache.Limit = 0 // This process may never search.
	shards, err := store.Shards()
	if err != nil {
		return err
	}
	defer shards.Done()
	faults := make([]error, len(g.Shards))
	err = storage.Each(ctx, g.Shards, func(i int, s generation.Shard) error {
		if !behind(s) {
			return nil
		}
		m, err := shards.Open(ctx, schema, s)
		if err == nil {
			defer m.Release()
			dead, fault := g.Dead(ctx, s.Layer, m.Segment)
			g.Shards[i].Tombstones, err = generation.NewBitmap(dead), fault
		}
		if storage.Lost(err) {
			faults[i], err = err, nil
		}
		return err
	})
	p.noteLost(faults, lost)
	return err
}
