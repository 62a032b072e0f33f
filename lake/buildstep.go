package lake

import (
	"context"
	"fmt"
	"slices"

	"github.com/segivf/segivf/lake/internal/build"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/step"
)

// A build's first stage, "build-shard", has a task for each of the plan's. One that names a layer sends its rows to
// their regions, which are the tasks of "build-region" from 1 on. Task 0 there passes the first stage's results on to
// "commit".

type sharedByTasks struct {
	build.Job
	Index  *generation.Generation `json:"index"`
	Layers []build.Layer          `json:"layers"`
}

// buildTask is a task of either stage.
type buildTask struct {
	// Number is the place of its result.
	Number int64      `json:"number"`
	Task   build.Task `json:"task"`
	// Layer is that of a region.
	Layer string `json:"layer"`
}

func (r *request) planBuild(ctx context.Context, t *Table) (_ any, err error) {
	var p *pendingBuild
	if r.Statement != nil {
		p, err = t.planStatement(ctx, *r.Statement, r.Index.Snapshot, r.Parallelism)
	} else {
		p, err = t.planBuild(ctx, r.Index, r.Parallelism)
	}
	if err != nil {
		return nil, err
	}
	var stages []step.Stage
	if p.Plan != nil && len(p.Plan.Tasks) > 0 {
		job := sharedByTasks{p.Plan.Job, p.Plan.Next.Part(), p.Plan.Layers}
		shared := message{"config": r.Config.forTasks(t), "shared": job}
		shards, regions := buildTasks(p.Plan)
		stages = append(stages, step.Stage{Step: "build-shard", Shared: shared, Tasks: shards})
		if len(regions) > 1 {
			stages = append(stages, step.Stage{Step: "build-region", Shared: shared, Tasks: regions})
		}
	}
	commit := step.Stage{Step: "commit", Shared: message{"config": r.Config, "build": p, "statement": r.Statement}}
	return message{"stages": append(stages, commit), "index": p.Pointer.Index}, nil
}

func buildTasks(p *build.Plan) (shards, regions []any) {
	for i, task := range p.Tasks {
		shards = append(shards, buildTask{Number: int64(i), Task: task})
	}
	regions = []any{buildTask{}}
	for _, layer := range p.Layers {
		for range layer.Regions {
			regions = append(regions, buildTask{Number: int64(len(shards) + len(regions)), Layer: layer.Name})
		}
	}
	return shards, regions
}

func (r *request) buildShard(ctx context.Context) (err error) {
	var result build.Result
	if r.Task.Layer == "" {
		result, err = r.Shared.Run(ctx, r.Shared.Index, r.Task)
	} else {
		result, err = r.sort(ctx)
	}
	if err != nil {
		return err
	}
	return r.pipe.Send(step.Address{Order: r.Number}, result)
}

func (r *request) sort(ctx context.Context) (build.Result, error) {
	layers := r.Shared.Layers
	at := slices.IndexFunc(layers, func(l build.Layer) bool { return l.Name == r.Task.Layer })
	if at < 0 {
		return build.Result{}, fmt.Errorf("the build has no layer %q", r.Task.Layer)
	}
	first, order := 1, r.Number<<32
	for _, earlier := range layers[:at] {
		first += earlier.Regions
	}
	return r.Shared.Sort(ctx, r.Shared.Index, layers[at], r.Task, func(region int, rows []byte) error {
		order++
		return r.pipe.Write(step.Record{Address: step.Address{Task: int32(first + region), Order: order}, Data: rows})
	})
}

func (r *request) buildRegion(ctx context.Context) error {
	if r.Layer == "" {
		return r.pipe.Each(r.pipe.Write)
	}
	result, err := r.Shared.BuildRegion(ctx, r.Shared.Index, r.Layer, func(yield func([]byte, error) bool) {
		for record, err := range r.pipe.Records() {
			if !yield(record.Data, err) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	return r.pipe.Send(step.Address{Order: r.Number}, result)
}

func (r *request) commit(ctx context.Context, t *Table) (any, error) {
	var results []build.Result
	err := r.pipe.Each(func(record step.Record) error {
		results = append(results, build.Result{})
		return step.Decode(record.Data, &results[len(results)-1])
	})
	if err != nil {
		return nil, err
	}
	report, err := t.commit(ctx, r.Build, results)
	if err == nil && r.Statement != nil && r.Statement.Column != "" {
		err = t.define(ctx, r.Build.Pointer.Index, r.Statement.definition)
	}
	return report, err
}
