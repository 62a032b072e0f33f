package search

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/graph"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/reader"
)

// graphsAtOnce is how many shards one query may wait for side by side, however few the processors.
const graphsAtOnce = 16

// graphs is the open shards of an index whose shards are graphs. The zero value has none.
type graphs struct {
	shards []graphShard
	// scratch holds *graphScratch values.
	scratch sync.Pool
}

type graphShard struct {
	*sharedGraph
	// files are in the order of their rows.
	files      []generation.Covered
	dead       bitset.Set
	rows, live int
}

// sharedGraph is a shard that the searchers of several snapshots may use. The last to release it closes it.
type sharedGraph struct {
	*graph.Shard
	users atomic.Int64
}

func (g *sharedGraph) Retain() { g.users.Add(1) }

func (g *sharedGraph) Release() {
	if g.users.Add(-1) == 0 {
		g.Close()
	}
}

func (s *Searcher) openGraph(ctx context.Context, shard generation.Shard) (*sharedGraph, error) {
	return hold(&s.held, keyOfShard(s.plan.Store, shard), func() (*sharedGraph, error) {
		opened, err := s.shards.opener.OpenGraph(ctx, s.shards.codec, shard)
		shared := &sharedGraph{Shard: opened}
		shared.Retain()
		return shared, err
	})
}

// within returns the shard with the rows dead that a mask doesn't pass.
func (g graphShard) within(m *mask) graphShard {
	if m == nil {
		return g
	}
	dead := slices.Repeat(bitset.Set{math.MaxUint64}, bitset.Words(g.rows))
	g.live = 0
	for _, f := range g.files {
		row, passing := int(f.First), m.positions[f.Number]
		f.Held.Get().Iterate(func(position uint32) bool {
			if passing.Has(int(position)) && !g.dead.Has(row) {
				dead[row/64] &^= 1 << (row % 64)
				g.live++
			}
			row++
			return true
		})
	}
	g.dead = dead
	return g
}

type graphScratch struct {
	*graph.Searcher
	query codec.Query
	hits  []graph.Hit
}

// openGraphs opens the index's shards. The files of one that can't be opened will be scanned.
func (s *Searcher) openGraphs(ctx context.Context) error {
	index, g := s.plan.Index, &s.shards.graphs
	opened, faults := make([]*sharedGraph, len(index.Shards)), make([]error, len(index.Shards))
	err := storage.Each(ctx, index.Shards, func(i int, shard generation.Shard) error {
		opened[i], faults[i] = s.openGraph(ctx, shard)
		return ctx.Err()
	})
	for i, shard := range index.Shards {
		files := index.Part(shard).Files
		if opened[i] != nil {
			slices.SortFunc(files, func(a, b generation.Covered) int { return cmp.Compare(a.First, b.First) })
			dead := bitset.Set(shard.Tombstones.Get().ToDense())
			g.shards = append(g.shards, graphShard{opened[i], files, dead, int(shard.Rows), int(shard.Live())})
		} else if err == nil {
			s.warnings, err = s.giveUp(s.warnings, faults[i])
			s.lost[shard.File] = true
		}
	}
	return err
}

// searchGraphs searches the shards in waves, each as large as all before it. The hits so far are a floor for the next
// wave, whose beams can then be narrow; and the shards of a wave wait for the store side by side.
func (b *batch) searchGraphs(ctx context.Context) ([][]Candidate, error) {
	g := &b.shards.graphs
	tops := make([]top, len(b.queries))
	for q := range tops {
		tops[q] = top{n: b.shortlist(), floor: float32(math.Inf(-1))}
	}
	for done := 0; done < len(g.shards); {
		wave := g.shards[done:min(max(2*done, 1), len(g.shards))]
		found, masked := make([][]Candidate, len(wave)*len(tops)), b.masked(wave)
		workers := max(runtime.GOMAXPROCS(0), min(len(wave), graphsAtOnce))
		err := parallel.For(ctx, workers, len(found), 1, func(_, i, _ int) (err error) {
			q := i % len(tops)
			found[i], err = b.searchGraph(ctx, masked[i](), q, tops[q].floor)
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, candidates := range found {
			tops[i%len(tops)].add(candidates...)
		}
		for q := range tops {
			tops[q].trim()
		}
		done += len(wave)
	}
	candidates := make([][]Candidate, len(tops))
	for q, t := range tops {
		candidates[q] = t.kept
	}
	return candidates, nil
}

// masked returns each shard as each query sees it. Queries with one filter are neighbours, and share that work.
func (b *batch) masked(shards []graphShard) (views []func() graphShard) {
	for _, shard := range shards {
		for q, m := range b.masks {
			if q > 0 && m == b.masks[q-1] {
				views = append(views, views[len(views)-1])
			} else {
				views = append(views, sync.OnceValue(func() graphShard { return shard.within(m) }))
			}
		}
	}
	return views
}

func (b *batch) searchGraph(ctx context.Context, shard graphShard, q int, floor float32) ([]Candidate, error) {
	set := b.shards
	s, ok := set.graphs.scratch.Get().(*graphScratch)
	if !ok {
		s = &graphScratch{Searcher: graph.NewSearcher(set.codec)}
	}
	defer set.graphs.scratch.Put(s)
	err := s.query.Prepare(set.codec, b.queries[q])
	if err != nil {
		return nil, err
	}
	s.hits, err = s.Search(ctx, s.hits[:0], shard.Shard, graph.Request{Query: &s.query, K: b.shortlist(),
		Recall: cmp.Or(b.Recall, reader.DefaultRecall), Floor: floor, Dead: shard.dead, Live: shard.live})
	if err != nil {
		return nil, err
	}
	candidates := make([]Candidate, len(s.hits))
	for i, hit := range s.hits {
		// A row that isn't dead is a live row of one of the files.
		f := &shard.files[sort.Search(len(shard.files), func(i int) bool { return shard.files[i].First > hit.Row })-1]
		position, err := f.Held.Get().Select(hit.Row - f.First)
		if err != nil {
			return nil, err
		}
		candidates[i] = Candidate{File: f.Number, Position: position, Similarity: hit.Similarity, Rough: b.rough()}
	}
	return candidates, nil
}
