package search

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// evidenceRecall is what a search for evidence aims at. Less would be cheaper, but would miss just the rows that
// lie in poor zones.
const evidenceRecall = 0.9

// visitShards fills in what the shards give for a batch. It returns the files whose shards have failed.
func (b *batch) visitShards(ctx context.Context, p *Probed) (scan []generation.Covered, err error) {
	set := b.shards
	if err := set.acquire(len(b.queries)); err != nil {
		return nil, err
	}
	defer set.release()
	lost := maps.Clone(b.lost)
	for {
		fault := b.searchShards(ctx, lost, p)
		if fault == nil || ctx.Err() != nil {
			return filesIn(set.index, lost), fault
		}
		if shard, ok := errors.AsType[unopened](fault); ok {
			lost[shard.home] = true
		} else if storage.Lost(fault) {
			b.plan.Forget(set.index.Shards...)
			for _, s := range set.index.Shards {
				lost[s.Home()] = true
			}
		} else {
			return nil, fault
		}
		p.Warnings, err = b.giveUp(p.Warnings, fault)
		if err != nil {
			return nil, err
		}
	}
}

// filesIn returns the files whose vectors lie in some shards or layers.
func filesIn(g *generation.Generation, homes map[string]bool) (files []generation.Covered) {
	for _, f := range g.Files {
		if homes[f.Shard] {
			files = append(files, f)
		}
	}
	return files
}

// searchShards runs the engine's plan over each query's shards as one set, leaving out the lost homes.
func (b *batch) searchShards(ctx context.Context, lost map[string]bool, p *Probed) (err error) {
	if index := b.plan.Index; index.Graphs && len(lost) < len(index.Shards) {
		p.Shards = len(b.shards.graphs.shards)
		p.Visits = p.Shards * len(b.queries)
		p.Candidates, err = b.searchGraphs(ctx)
		return err
	}
	workers, visits := runtime.GOMAXPROCS(0), make([][]int, len(b.queries))
	err = parallel.For(ctx, workers, len(visits), 1, func(_, q, _ int) (err error) {
		visits[q], err = b.chooseShards(ctx, q, lost)
		return err
	})
	if err != nil {
		return err
	}
	p.Candidates, p.Sightings, p.Visits = make([][]Candidate, len(visits)), nil, 0
	if b.plan.Region != nil {
		p.Sightings = make([][]Sighting, len(visits))
	}
	order, visited := make([]int, len(visits)), map[int]bool{}
	for q, shards := range visits {
		order[q], p.Visits = q, p.Visits+len(shards)
		for _, at := range shards {
			visited[at] = true
		}
	}
	p.Shards = len(visited)
	// Queries that visit the same shards are one batch for the engine.
	slices.SortStableFunc(order, func(q, r int) int { return slices.Compare(visits[q], visits[r]) })
	var groups [][]int
	for share := (len(order) + workers - 1) / workers; len(order) > 0; {
		n := 1
		for n < min(share, len(order)) && slices.Equal(visits[order[n]], visits[order[0]]) {
			n++
		}
		groups, order = append(groups, order[:n]), order[n:]
	}
	return parallel.For(ctx, workers, len(groups), 1, func(_, i, _ int) error {
		return b.searchGroup(ctx, groups[i], visits[groups[i][0]], p)
	})
}

// chooseShards returns the shards that a query is to visit, in order.
func (b *batch) chooseShards(ctx context.Context, q int, lost map[string]bool) ([]int, error) {
	set := b.shards
	isLost := func(at int) bool { return lost[set.index.Shards[at].Home()] }
	shards := slices.DeleteFunc(slices.Clone(set.always), isLost)
	for _, l := range set.layers {
		if isLost(l.regions[0].shard) {
			continue
		}
		o, err := set.outlook(l, b.queries[q])
		if err != nil {
			return nil, err
		}
		first := shardsOf(o.first)
		state, err := set.state(ctx, first)
		if err != nil {
			return nil, err
		}
		var seen []Sighting
		query := []reader.Query{b.engineQuery(q, b.evidence(), evidenceRecall)}
		err = reader.Reader{State: state}.Search(ctx, query, func(_ int, hits []reader.Hit) error {
			seen = set.sightings(state, first, hits)
			return nil
		})
		if err != nil {
			return nil, err
		}
		shards = slices.Concat(shards, first, shardsOf(o.further(seen, b.Options)))
	}
	slices.Sort(shards)
	return shards, nil
}

func (b *batch) engineQuery(q, k int, recall float64) reader.Query {
	return reader.Query{Vector: b.queries[q], K: k, Recall: recall, Filter: b.filter(q)}
}

// searchGroup fills in the candidates of some queries, from the same shards.
func (b *batch) searchGroup(ctx context.Context, group, shards []int, p *Probed) error {
	if len(shards) == 0 {
		return nil
	}
	state, err := b.shards.state(ctx, shards)
	if err != nil {
		return err
	}
	k, recall := b.shortlist(), b.Recall
	if len(b.shards.layers) > 0 {
		recall = b.recallWithin()
	}
	if p.Sightings != nil {
		k, recall = max(k, b.evidence()), b.recallWithin()
	}
	queries := make([]reader.Query, len(group))
	for i, q := range group {
		queries[i] = b.engineQuery(q, k, recall)
	}
	return reader.Reader{State: state}.Search(ctx, queries, func(i int, hits []reader.Hit) error {
		if p.Sightings != nil {
			p.Sightings[group[i]] = b.shards.sightings(state, shards, hits)
		}
		found := make([]Candidate, min(len(hits), b.shortlist()))
		for rank, hit := range hits[:len(found)] {
			m := state.Members[hit.Member]
			file, position, ok := generation.ParseRowID(m.ID(int(hit.Row)))
			if _, known := b.numbered[file]; !ok || !known {
				return errs.Corrupt(m.Path(), "row %d points at no data file", hit.Row)
			}
			found[rank] = Candidate{file, position, b.raw.Score(hit.Score), b.rough()}
		}
		p.Candidates[group[i]] = found
		return nil
	})
}

// sightings finds the zones of hits in a state of some regions' shards. Call it under the state's Guard.
func (r *router) sightings(state *segment.State, shards []int, hits []reader.Hit) (seen []Sighting) {
	var scratch codec.Scratch
	point := make([]byte, r.codec.PointSize())
	for _, hit := range hits {
		m, zones := state.Members[hit.Member], r.zones[shards[hit.Member]]
		record := m.Dense(generation.ColumnID).Record(int(hit.Row))
		if zones == nil || r.codec.Bypasses(record) {
			continue
		}
		r.codec.Point(&scratch, record, point)
		zone, _ := zones.Nearest(point)
		seen = append(seen, Sighting{m.Name, zone, hit.Similarity})
	}
	return seen
}
