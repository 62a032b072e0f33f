// Package build makes the next generation of an index in three steps: plan,
// build each shard, commit. Plans, tasks and results are plain JSON data, so
// the middle step can run anywhere, and more than once.
package build

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/segment"
)

// Job is what every step of one build needs.
type Job struct {
	generation.Store
	Origin generation.Origin `json:"origin"`
	Column datafile.Column   `json:"column"`
	// Key is the column's.
	Key string `json:"key"`
}

// Options shape a plan.
type Options struct {
	// Tasks is how many tasks are worth making, to keep workers busy.
	Tasks int
	// Verify reads every shard to find damage, and not only its size.
	Verify bool
}

// Plan is a generation that lacks only the results of its tasks.
type Plan struct {
	Job
	Next  *generation.Generation `json:"next"`
	Tasks []Task                 `json:"tasks"`
	// Layers are those that the tasks sort rows into.
	Layers []Layer `json:"layers,omitempty"`
	// Repairs says why shards are being made again from the table.
	Repairs []string `json:"repairs"`
}

// Task makes one shard, out of new data files or out of old shards, or sorts their rows for a layer.
type Task struct {
	Files  []generation.Covered `json:"files"`
	Shards []generation.Shard   `json:"shards,omitempty"`
	// Insert adds the new files to the one graph in Shards, which keeps its links and its dead rows.
	Insert bool `json:"insert,omitempty"`
	// Layer names the new layer that the rows go to. Such a task has at most one shard.
	Layer string `json:"layer,omitempty"`
	// Routing asks for the new shard's centroids, for later shards to start from.
	Routing bool `json:"routing,omitempty"`
}

const (
	// shardBytes bounds the records of a shard, which a task holds in memory.
	shardBytes = 512 << 20
	// minTaskRows keeps a small build from being cut into shards that the next refresh would merge.
	minTaskRows = 2 * tinyRows
)

// NewPlan plans the step from base to a snapshot's live files. To start afresh,
// base has only its Spec and FilesOnly set, and may lack the dimension. The
// plan is nil if the dimension is then still unknown, for want of any vector.
func (j Job) NewPlan(ctx context.Context, base *generation.Generation, live []table.File, o Options) (*Plan, error) {
	next, uncovered, err := base.Compare(ctx, live)
	if err != nil {
		return nil, err
	}
	next.Column = j.Column.Name
	p := &Plan{Job: j, Next: next}
	lost, err := p.checkShards(ctx, o.Verify)
	if err != nil {
		return nil, err
	}
	if err := p.maskLayers(ctx, lost); err != nil {
		return nil, err
	}
	outgrown, err := p.centreOutgrown(ctx, uncovered)
	if err != nil {
		return nil, err
	}
	again := uncover(next, func(f generation.Covered) bool { return outgrown || lost[f.Shard] })
	uncovered = append(uncovered, again...)
	if err := j.countRows(ctx, uncovered); err != nil {
		return nil, err
	}
	if next.IsText() {
		return p.forText(uncovered, o), nil
	}

	var sample [][]float32
	if next.CentreRows == 0 || outgrown {
		sample, err = j.sample(ctx, uncovered, &next.Spec)
		if sample == nil {
			return nil, err
		}
	}
	c, err := codec.New(next.Spec, next.Centre)
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", j.Column.Name, err)
	}
	if next.Graphs {
		return p, p.planGraphs(ctx, c, sample, uncovered, o)
	}
	full := fullRows(next, c)
	if sample != nil {
		if err := train(ctx, next, c, sample, len(groupFiles(uncovered, full, o.Tasks))); err != nil {
			return nil, err
		}
	}
	uncovered, err = p.planLayers(ctx, live, uncovered, full, o.Tasks)
	if err != nil {
		return nil, err
	}
	p.addTasks(uncovered, full, o)
	p.chooseRouting()
	return p, nil
}

// addTasks plans the merges, and the shards that follow new files.
func (p *Plan) addTasks(uncovered []generation.Covered, full int64, o Options) {
	for _, shards := range chooseMerges(p.Next.Shards, full) {
		task := Task{Shards: shards}
		if shards[0].Layer == "" {
			task.Files = p.Next.Part(shards...).Files
		}
		p.Tasks = append(p.Tasks, task)
	}
	for _, group := range groupFiles(uncovered, full, o.Tasks) {
		p.Tasks = append(p.Tasks, Task{Files: group})
	}
}

// fullRows returns the size at which a shard is full.
func fullRows(g *generation.Generation, c *codec.Codec) int64 {
	return min(cmp.Or(g.ShardRows, shardBytes/int64(c.StoredSize)), segment.MaxRows)
}

// checkShards returns the homes of the shards that are missing or damaged.
func (p *Plan) checkShards(ctx context.Context, verify bool) (map[string]bool, error) {
	shards := p.Next.Shards
	faults := make([]error, len(shards))
	err := storage.Each(ctx, shards, func(i int, s generation.Shard) error {
		faults[i] = p.Check(ctx, s, verify)
		if storage.Lost(faults[i]) {
			return nil
		}
		return faults[i]
	})
	lost := map[string]bool{}
	p.noteLost(faults, lost)
	return lost, err
}

// noteLost takes a fault or nil for each of Next's shards.
func (p *Plan) noteLost(faults []error, lost map[string]bool) {
	for i, fault := range faults {
		if fault != nil {
			lost[p.Next.Shards[i].Home()], p.Repairs = true, append(p.Repairs, fault.Error())
		}
	}
}

// uncover takes files out of g, to be read again.
func uncover(g *generation.Generation, chosen func(generation.Covered) bool) (files []generation.Covered) {
	g.Files = slices.DeleteFunc(g.Files, func(f generation.Covered) bool {
		if chosen(f) {
			files = append(files, generation.Covered{File: f.File, Number: g.NextFile})
			g.NextFile++
		}
		return chosen(f)
	})
	g.Mask()
	return files
}

// countRows fills in the row counts that the table didn't know.
func (j Job) countRows(ctx context.Context, list []generation.Covered) error {
	return storage.Each(ctx, list, func(i int, f generation.Covered) error {
		if f.Rows >= 0 {
			return nil
		}
		data, err := datafile.Open(ctx, j.Files, f.Path, f.Size)
		if err == nil {
			list[i].Rows = data.Rows()
		}
		return err
	})
}

func liveRows(files []generation.Covered) (rows int64) {
	for _, f := range files {
		rows += max(f.Rows-f.Deleted.Len(), 0)
	}
	return rows
}

// groupFiles cuts files into runs of about equal rows. Neighbours by path stay
// together, so a partition lies in few shards.
func groupFiles(files []generation.Covered, full int64, tasks int) (groups [][]generation.Covered) {
	left := liveRows(files)
	n := max((left+full-1)/full, min(int64(tasks), left/minTaskRows), 1)
	for ; len(files) > 0; n = max(n-1, 1) {
		end, rows := 1, liveRows(files[:1])
		// A file goes to the group that its middle falls in.
		for ; end < len(files); end++ {
			more := liveRows(files[end : end+1])
			if n > 1 && rows+more/2 > left/n || rows+more > full {
				break
			}
			rows += more
		}
		groups, files, left = append(groups, files[:end]), files[end:], left-rows
	}
	return groups
}
