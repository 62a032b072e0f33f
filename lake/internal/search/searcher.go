package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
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
	// footers holds a *datafile.File by path, and columns a table.Column by name.
	footers sync.Map
	columns sync.Map
	shards  *shardSet
	// lost has the homes of the shards that Load couldn't open.
	lost     map[string]bool
	warnings []string
	// name tells it from the searchers of other snapshots, with which it shares what is kept.
	name string
	// faulty is set once a shard has failed.
	faulty atomic.Bool
	kept   *kept
	held   held
	words  words
}

// New returns a searcher that can Finish. To Probe, or if the plan has Text, it must first Load.
// The caller closes it, once.
func New(plan *Plan) *Searcher {
	s := &Searcher{plan: *plan, numbered: map[uint32]generation.Covered{}, name: segment.NewID().String(),
		kept: newKept(), held: held{open: map[string]counted{}}}
	for _, f := range slices.Concat(plan.Index.Files, plan.Scan) {
		s.numbered[f.Number] = f
	}
	return s
}

// Load masks the rows that the filter rejects, and opens the shards that every query visits.
// The files of a shard that can't be opened will be scanned.
func (s *Searcher) Load(ctx context.Context) error {
	if err := s.applyWhere(ctx); err != nil {
		return err
	}
	if err := s.loadText(ctx); err != nil {
		return err
	}
	set, err := newShardSet(s)
	if err != nil {
		return err
	}
	s.shards, s.lost = set, map[string]bool{}
	if set.index.Graphs {
		return s.openGraphs(ctx)
	}
	return s.openAlways(ctx)
}

func (s *Searcher) openAlways(ctx context.Context) error {
	set := s.shards
	faults := make([]error, len(set.always))
	err := storage.Each(ctx, set.always, func(i, at int) error {
		faults[i] = set.open(ctx, at)
		return ctx.Err()
	})
	for i, fault := range faults {
		if fault != nil && err == nil {
			s.lost[set.index.Shards[set.always[i]].Home()] = true
			s.warnings, err = s.giveUp(s.warnings, fault)
		}
	}
	return err
}

// giveUp adds a warning of the fault that a scan makes up for, unless the plan forbids that.
func (s *Searcher) giveUp(warnings []string, fault error) ([]string, error) {
	s.faulty.Store(true)
	if s.plan.Strict {
		return nil, fmt.Errorf("%w: %w", ErrNoIndex, fault)
	}
	warning := fmt.Sprintf("%v; its files were scanned", fault)
	if storage.Lost(fault) {
		warning += ", and index --verify repairs it"
	}
	return append(warnings, warning), nil
}

// Sound reports whether every shard has served so far.
func (s *Searcher) Sound() bool { return !s.faulty.Load() }

// Close releases the shards, once the probes that have begun are done.
func (s *Searcher) Close() {
	s.shards.close()
	s.words.set.Replace(nil)
	s.held.release()
	s.kept.release()
}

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
	// Queries has the positions in their batch of the queries that it answers. A scheduler sets it, if they aren't all.
	Queries []int `json:"queries,omitempty"`
	// Sightings is by query, if the plan is a Region.
	Sightings [][]Sighting `json:"sightings,omitempty"`
	// Shards were visited by some query, and Visits adds up each query's.
	Shards int `json:"shards"`
	Visits int `json:"visits"`
	// Scanned files were read, and Pruned ones were ruled out by their centroids.
	Scanned int `json:"scanned"`
	Pruned  int `json:"pruned"`
	// Bad counts the vectors that the scans skipped.
	Bad      int64    `json:"bad"`
	Warnings []string `json:"warnings"`
}

// probe is Probe for a group of queries that all have vectors.
func (b *batch) probe(ctx context.Context) (Probed, error) {
	s, queries := b.Searcher, b.queries
	p := Probed{Warnings: slices.Clone(s.warnings)}
	unserved, err := b.visitShards(ctx, &p)
	if err != nil {
		return Probed{}, err
	}
	scan := slices.Concat(s.plan.Scan, unserved)

	// Rough similarities must not rule out rows whose exact similarities would beat them.
	tops := make([]top, len(queries))
	for q := range tops {
		tops[q] = top{n: b.K, floor: float32(math.Inf(-1))}
		if !b.rough() {
			tops[q].kept, p.Candidates[q] = p.Candidates[q], nil
			tops[q].trim()
		}
	}
	p.Scanned, p.Bad, err = b.scan(ctx, scan, tops)
	if err != nil {
		return Probed{}, err
	}
	p.Pruned = len(scan) - p.Scanned
	for q, t := range tops {
		p.Candidates[q] = append(p.Candidates[q], best(t.kept, b.K)...)
	}
	return p, nil
}
