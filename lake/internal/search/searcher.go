package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// ErrNoIndex is what a strict plan gives where another would scan.
var ErrNoIndex = errors.New("no usable index")

// Options are lake.QueryOptions.
type Options struct {
	K        int     `json:"k"`
	Recall   float64 `json:"recall"`
	Refine   int     `json:"refine"`
	MaxFiles int     `json:"max_files"`
}

// Complete checks the options, and fills in the defaults.
func (o *Options) Complete() error {
	if o.K < 0 || o.Refine < 0 || o.MaxFiles < 0 {
		return errs.Invalid("k (%d), refine (%d) and max files (%d) can't be negative", o.K, o.Refine, o.MaxFiles)
	}
	if !(o.Recall >= 0 && o.Recall <= 1) {
		return errs.Invalid("recall is a share between 0 and 1, not %v", o.Recall)
	}
	o.K, o.Refine = cmp.Or(o.K, 10), cmp.Or(o.Refine, 2)
	return nil
}

// Searcher runs a plan. After Load it is safe for concurrent use.
type Searcher struct {
	plan     Plan
	numbered map[uint32]generation.Covered
	// footers holds a *datafile.File by path.
	footers  sync.Map
	shards   segment.Current
	warnings []string
}

// New returns a searcher that can Finish. To Probe, it must first Load.
func New(plan *Plan) *Searcher {
	s := &Searcher{plan: *plan, numbered: map[uint32]generation.Covered{}}
	for _, f := range slices.Concat(plan.Index.Files, plan.Scan) {
		s.numbered[f.Number] = f
	}
	return s
}

// Load masks the rows that the filter rejects, and opens the shards that still
// have rows. The files of a shard that can't be opened will be scanned.
func (s *Searcher) Load(ctx context.Context) error {
	if err := s.applyWhere(ctx); err != nil {
		return err
	}
	index := s.plan.Index
	schema, err := index.Schema()
	if err != nil && len(index.Shards) > 0 {
		return err
	}
	shards, err := s.plan.Shards()
	if err != nil {
		return err
	}
	defer shards.Done()
	state := segment.State{Schema: schema}
	members, faults := make([]segment.Member, len(index.Shards)), make([]error, len(index.Shards))
	err = storage.Each(ctx, index.Shards, func(i int, shard generation.Shard) error {
		members[i], faults[i] = shards.Open(ctx, schema, shard)
		return ctx.Err()
	})
	for i, m := range members {
		if m.Segment != nil {
			defer m.Release()
			state.Members = append(state.Members, m)
		} else if err == nil {
			s.warnings, err = s.giveUp(s.warnings, faults[i])
			s.plan.Scan = slices.Concat(s.plan.Scan, index.Part(index.Shards[i]).Files)
		}
	}
	if err == nil {
		s.shards.Replace(segment.NewSet(state))
	}
	return err
}

// giveUp adds a warning of the fault that a scan makes up for, unless the plan forbids that.
func (s *Searcher) giveUp(warnings []string, fault error) ([]string, error) {
	if s.plan.Strict {
		return nil, fmt.Errorf("%w: %w", ErrNoIndex, fault)
	}
	warning := fmt.Sprintf("%v; its files were scanned", fault)
	if storage.Lost(fault) {
		warning += ", and index --verify repairs it"
	}
	return append(warnings, warning), nil
}

// Close releases the shards, once the probes that have begun are done.
func (s *Searcher) Close() { s.shards.Replace(nil) }

func (s *Searcher) open(ctx context.Context, f generation.File) (*datafile.File, error) {
	if known, ok := s.footers.Load(f.Path); ok {
		return known.(*datafile.File), nil
	}
	data, err := datafile.Open(ctx, s.plan.Files, f.Path, f.Size)
	if err == nil {
		s.footers.Store(f.Path, data)
	}
	return data, err
}

// batch is queries that have been checked, with their options completed.
type batch struct {
	*Searcher
	Options
	queries [][]float32
	// raw scores exactly.
	raw *codec.Codec
}

// newBatch returns nil for no queries.
func (s *Searcher) newBatch(queries [][]float32, o Options) (*batch, error) {
	if err := o.Complete(); err != nil || len(queries) == 0 {
		return nil, err
	}
	spec := s.plan.Index.Spec
	spec.Dim, spec.Precision = cmp.Or(spec.Dim, len(queries[0])), codec.Float32
	raw, err := codec.New(spec, nil)
	if err != nil {
		return nil, fmt.Errorf("query 0: %w", err)
	}
	var prepared codec.Query
	for i, query := range queries {
		if len(query) != spec.Dim {
			return nil, errs.Invalid("query %d has %d values, but the vectors of column %q have %d",
				i, len(query), s.plan.Column.Name, spec.Dim)
		}
		if err := prepared.Prepare(raw, query); err != nil {
			return nil, fmt.Errorf("query %d: %w", i, err)
		}
	}
	return &batch{s, o, queries, raw}, nil
}

// rough reports whether the shards' scores must be replaced by the table's.
func (b *batch) rough() bool { return b.plan.Index.Spec.Precision != codec.Float32 }

// shortlist is how many candidates of a query go on to the rerank.
func (b *batch) shortlist() int {
	if b.rough() {
		return min(b.K, math.MaxInt/b.Refine) * b.Refine
	}
	return b.K
}

// Probed is the candidates that one plan has for each query, and how they were found.
type Probed struct {
	Candidates [][]Candidate `json:"candidates"`
	Shards     int           `json:"shards"`
	// Scanned files were read, and Pruned ones were ruled out by their centroids.
	Scanned  int      `json:"scanned"`
	Pruned   int      `json:"pruned"`
	Warnings []string `json:"warnings"`
}

// Probe searches the shards, and scans the files that they don't answer for.
func (s *Searcher) Probe(ctx context.Context, queries [][]float32, o Options) (Probed, error) {
	b, err := s.newBatch(queries, o)
	if b == nil {
		return Probed{}, err
	}
	set, err := s.shards.Acquire()
	if err != nil {
		return Probed{}, err
	}
	defer set.Release()

	p, scan := Probed{Shards: len(set.Members), Warnings: slices.Clone(s.warnings)}, s.plan.Scan
	p.Candidates, err = b.searchShards(ctx, set)
	if storage.Lost(err) {
		s.plan.Forget(s.plan.Index.Shards...)
		p.Shards, p.Candidates, scan = 0, make([][]Candidate, len(queries)), s.everyFile()
		p.Warnings, err = s.giveUp(p.Warnings, err)
	}
	if err != nil {
		return Probed{}, err
	}

	// Rough similarities must not rule out rows whose exact similarities would beat them.
	tops := make([]top, len(queries))
	for q := range tops {
		tops[q] = top{n: b.K, floor: float32(math.Inf(-1))}
		if !b.rough() {
			tops[q].kept, p.Candidates[q] = p.Candidates[q], nil
			tops[q].trim()
		}
	}
	p.Scanned, err = b.scan(ctx, scan, tops)
	if err != nil {
		return Probed{}, err
	}
	p.Pruned = len(scan) - p.Scanned
	for q, t := range tops {
		p.Candidates[q] = append(p.Candidates[q], best(t.kept, b.K)...)
	}
	return p, nil
}

// everyFile returns the files to scan if no shard can be trusted.
func (s *Searcher) everyFile() []generation.Covered {
	files := slices.Concat(s.plan.Scan, withVectors(s.plan.Index.Files))
	slices.SortFunc(files, func(a, b generation.Covered) int { return cmp.Compare(a.Number, b.Number) })
	return slices.CompactFunc(files, func(a, b generation.Covered) bool { return a.Number == b.Number })
}

// searchShards runs the engine's plan over all shards as one set.
func (b *batch) searchShards(ctx context.Context, set *segment.Set) ([][]Candidate, error) {
	found := make([][]Candidate, len(b.queries))
	if len(set.Members) == 0 {
		return found, nil
	}
	queries := make([]reader.Query, len(b.queries))
	for i, vector := range b.queries {
		queries[i] = reader.Query{Vector: vector, K: b.shortlist(), Recall: b.Recall}
	}
	workers := runtime.GOMAXPROCS(0)
	share := (len(queries) + workers - 1) / workers
	return found, parallel.For(ctx, workers, len(queries), share, func(_, from, to int) error {
		return reader.Reader{State: &set.State}.Search(ctx, queries[from:to], func(q int, hits []reader.Hit) error {
			found[from+q] = make([]Candidate, len(hits))
			for rank, hit := range hits {
				m := set.Members[hit.Member]
				file, position, ok := generation.ParseRowID(m.ID(int(hit.Row)))
				if _, known := b.numbered[file]; !ok || !known {
					return errs.Corrupt(m.Path(), "row %d points at no data file", hit.Row)
				}
				found[from+q][rank] = Candidate{file, position, b.raw.Score(hit.Score), b.rough()}
			}
			return nil
		})
	})
}
