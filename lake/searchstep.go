package lake

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/lake/internal/step"
)

// A search's stages are "route", "probe" and "finish". If the index has regions, what a batch finds in its first ones
// says which others it needs, so "reroute" and another "probe" come before "finish".

// sqlFilter says that a search's Where is SQL's, and has the values of its parameters.
type sqlFilter struct {
	Values []any `json:"values"`
}

func (r *request) planSearch(ctx context.Context, t *Table) (any, error) {
	if err := r.Query.Complete(); err != nil {
		return nil, err
	}
	at, err := t.at(ctx, r.Search.Snapshot)
	if err != nil {
		return nil, err
	}
	p := &planner{Table: t, options: r.Search, sql: r.SQL, at: at}
	if err := p.run(ctx, nil); err != nil {
		return nil, err
	}
	if err := p.plan.Pack(ctx, r.Columns, r.Filtered); err != nil {
		return nil, err
	}
	stages, err := r.searchStages(ctx, r.Config.forTasks(t), p.plan, p.report)
	method := p.report.with(search.Probed{Shards: len(p.plan.Index.Shards), Scanned: len(p.plan.Scan)}).Method
	return message{"stages": stages, "report": p.report, "method": method, "columns": p.plan.Columns}, err
}

func (r *request) searchStages(
	ctx context.Context, config Config, plan *search.Plan, report SearchReport,
) ([]step.Stage, error) {
	parallelism := max(r.Parallelism, 1)
	scans := parallelism
	// The nearest files can be chosen only among all of them, and texts are searched when a batch is finished.
	if r.Query.MaxFiles > 0 || r.Search.Column == "" {
		scans = 1
	}
	parts, routes, err := plan.Split(ctx, scans)
	if err != nil {
		return nil, err
	}
	// A part stays with a few tasks, so that few executors fetch its shard.
	lanes := max(parallelism/max(len(parts), 1), 1)
	var probes []any
	for _, part := range parts {
		if r.Match != segivf.Syntax || r.Search.Column == "" {
			part.Text = nil
		}
		probes = append(probes, slices.Repeat([]any{message{"plan": part}}, lanes)...)
	}
	if probes == nil {
		probes = slices.Repeat([]any{message{}}, lanes) // These only pass the batches on.
	}
	stage := func(name string, tasks []any, shared message) step.Stage {
		shared["config"], shared["query"], shared["match"] = config, r.Query, r.Match
		shared["parallelism"], shared["lanes"] = parallelism, lanes
		return step.Stage{Step: name, Shared: shared, Tasks: tasks}
	}
	whole, collectors := plan.ForFinish(), slices.Repeat([]any{message{}}, parallelism)
	stages := []step.Stage{stage("route", nil, message{"routes": routes})}
	if slices.ContainsFunc(routes.Index.Shards, func(s generation.Shard) bool { return s.Layer != "" }) {
		probe := stage("probe", probes, message{"whole": whole})
		stages = append(stages, probe, stage("reroute", collectors, message{"routes": routes}), probe)
	} else {
		stages = append(stages, stage("probe", probes, message{}))
	}
	return append(stages, stage("finish", collectors, message{"plan": whole, "report": report})), nil
}

// route begins a round: it sends a visit to each part that a batch needs, and the batch along with one of them.
func (r *request) route(p parcel) error {
	queries, err := p.Batch.queries(r.Match)
	if err != nil {
		return err
	}
	chosen, err := r.Routes.Route(queries, p.Probes, r.Query)
	if err != nil {
		return err
	}
	to := p.ID.to(0, r.Lanes)
	for part, positions := range chosen {
		if len(positions) == 0 {
			continue
		}
		to = p.ID.to(part*r.Lanes, r.Lanes)
		p.Awaited++
		if err := r.pipe.Send(to, parcel{ID: p.ID, Visit: p.Batch.only(positions), Positions: positions}); err != nil {
			return err
		}
	}
	return r.pipe.Send(to, p)
}

// probe opens its part once, if any batch visits it.
func (r *request) probe(ctx context.Context) error {
	defer r.closeSearcher()
	return eachParcel(r.pipe, func(p parcel) error {
		if p.Visit != nil {
			queries, err := r.prepare(ctx, p.Visit, r.Plan.Column.Name != "")
			if err != nil {
				return err
			}
			probed, err := r.searcher.Probe(ctx, queries, r.Query)
			if err != nil {
				return err
			}
			probed.Queries = p.Positions
			p = parcel{ID: p.ID, Probes: []search.Probed{probed}}
		}
		return r.pipe.Send(p.ID.to(0, r.Parallelism), p)
	})
}

// finish merges and reranks each batch's candidates, and writes its Answer with what it carried.
func (r *request) finish(ctx context.Context) error {
	defer r.closeSearcher()
	return eachProbedBatch(r.pipe, func(p parcel) error {
		queries, err := r.prepare(ctx, p.Batch, false)
		if err != nil {
			return err
		}
		hits, err := r.searcher.Finish(ctx, queries, p.Probes, r.Query, r.Plan.Columns...)
		if err != nil {
			return err
		}
		answer := answerOf(hits, r.Plan.Columns, r.Report.with(append(p.Probes, r.searcher.TextProbe(queries))...))
		for _, list := range answer.Fields {
			for rank, fields := range list {
				list[rank] = datafile.ForJSON(fields, true).(map[string]any)
			}
		}
		return r.pipe.Send(step.Address{}, struct {
			Answer
			Carried json.RawMessage `json:"carried"`
		}{answer, p.Batch.Carried})
	})
}

// prepare returns a batch's queries. The first call opens the plan's text index, and if asked its shards.
func (r *request) prepare(ctx context.Context, b *batch, shards bool) ([]search.Query, error) {
	if r.searcher != nil {
		return b.queries(r.Match)
	}
	if err := r.Plan.Join(r.Whole); err != nil {
		return nil, err
	}
	r.Plan.Files = r.Config.files()
	if r.Plan.Text != nil {
		r.Plan.Text.Files = r.Plan.Files
	}
	r.searcher = search.New(r.Plan)
	if shards || r.Plan.Text != nil {
		if err := r.searcher.Load(ctx); err != nil {
			return nil, err
		}
	}
	return b.queries(r.Match)
}

func (r *request) closeSearcher() {
	if r.searcher != nil {
		r.searcher.Close()
	}
}
