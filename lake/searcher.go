package lake

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/search"
)

// Searcher searches one snapshot at a time. It keeps its shards open, so that it
// is the fast way to run many queries. It is safe for concurrent use.
type Searcher struct {
	table      *Table
	refreshing sync.Mutex

	mu sync.Mutex
	// now is nil once the searcher is closed.
	now *loaded
}

// loaded is a snapshot that is ready to be searched. Its last user closes it.
type loaded struct {
	*search.Searcher
	options SearchOptions
	report  SearchReport
	version []string
	known   []generation.Covered
	// passedOver is the planner's.
	passedOver bool
	users      atomic.Int64
}

func (l *loaded) release() {
	if l != nil && l.users.Add(-1) == 0 {
		l.Close()
	}
}

// Searcher plans the search of a snapshot, and fetches the shards that it needs.
func (t *Table) Searcher(ctx context.Context, o SearchOptions) (*Searcher, error) {
	at, err := t.at(ctx, o.Snapshot)
	if err != nil {
		return nil, err
	}
	p := &planner{Table: t, options: o, at: at}
	first, err := p.load(ctx, nil, search.New)
	if err != nil {
		return nil, err
	}
	return &Searcher{table: t, now: first}, nil
}

func (p *planner) load(
	ctx context.Context, known []generation.Covered, begin func(*search.Plan) *search.Searcher,
) (*loaded, error) {
	if err := p.run(ctx, known); err != nil {
		return nil, err
	}
	l := &loaded{options: p.options, report: p.report, version: p.at.version(), known: p.plan.Known()}
	l.Searcher, l.passedOver = begin(p.plan), p.passedOver
	l.users.Store(1)
	if err := l.Load(ctx); err != nil {
		l.release()
		return nil, err
	}
	return l, nil
}

// version changes with the snapshot, the names of the columns, and the table's generations.
func (g *target) version() []string {
	var generations []string
	for _, pointers := range g.pointers {
		for _, p := range pointers {
			generations = append(generations, p.Generation)
		}
	}
	slices.Sort(generations)
	return slices.Concat([]string{g.snapshot.ID}, g.schema.Names, generations)
}

// acquire returns the present snapshot, which the caller releases.
func (s *Searcher) acquire() (*loaded, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.now == nil {
		return nil, errs.ErrClosed
	}
	s.now.users.Add(1)
	return s.now, nil
}

// replace takes over the caller's use of next, which is nil to close. A closed searcher stays closed.
func (s *Searcher) replace(next *loaded) {
	s.mu.Lock()
	unused := next
	if s.now != nil {
		unused, s.now = s.now, next
	}
	s.mu.Unlock()
	unused.release()
}

// Refresh moves to the table's current snapshot, unless the options name one, and
// to the newest index that serves it. The Table must still be open.
//
// Searches go on meanwhile, and those that have begun finish on the old snapshot.
// Shards that both use stay open, and what filters have read is kept. The metric
// and the language don't change. After an error the old snapshot still serves.
func (s *Searcher) Refresh(ctx context.Context) error {
	s.refreshing.Lock()
	defer s.refreshing.Unlock()
	old, err := s.acquire()
	if err != nil {
		return err
	}
	defer old.release()
	at, err := s.table.at(ctx, old.options.Snapshot)
	if err != nil {
		return err
	}
	// What couldn't be read before may have been mended.
	if slices.Equal(at.version(), old.version) && !old.passedOver && old.Sound() {
		return nil
	}
	p := &planner{Table: s.table, options: old.options, at: at}
	next, err := p.load(ctx, old.known, old.Next)
	if err == nil {
		s.replace(next)
	}
	return err
}

// Search answers a batch of queries, and reads each Parquet page at most once for it.
func (s *Searcher) Search(ctx context.Context, queries [][]float32, o QueryOptions) (Answer, error) {
	batch := make([]Query, len(queries))
	for i, vector := range queries {
		batch[i].Vector = vector
	}
	return s.Find(ctx, batch, o)
}

// Find is Search for queries that may have texts and filters of their own. It gives
// each hit's values in some of the table's columns, in the Answer's Fields.
func (s *Searcher) Find(ctx context.Context, queries []Query, o QueryOptions, columns ...string) (Answer, error) {
	now, err := s.acquire()
	if err != nil {
		return Answer{}, err
	}
	defer now.release()
	wanted, err := now.Columns(ctx, columns)
	if err != nil {
		return Answer{}, err
	}
	batch := make([]search.Query, len(queries))
	for i, q := range queries {
		batch[i] = q.internal()
	}
	probed, err := now.Probe(ctx, batch, search.Options(o))
	if err != nil {
		return Answer{}, err
	}
	hits, err := now.Finish(ctx, batch, []search.Probed{probed}, search.Options(o), wanted...)
	if err != nil {
		return Answer{}, err
	}
	return answerOf(hits, wanted, now.report.with(probed, now.TextProbe(batch))), nil
}

// Close releases the shards, once searches that have begun are done with them.
func (s *Searcher) Close() error {
	s.replace(nil)
	return nil
}
