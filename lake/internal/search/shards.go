package search

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segment"
)

// shardSet is the shards of a generation, each of which is opened and masked when it is first needed.
// It names them by their positions in the generation, and is safe for concurrent use.
type shardSet struct {
	*router
	index  *generation.Generation
	schema segment.Schema
	opener generation.Shards
	// searcher holds the shards, for those of later snapshots too.
	searcher *Searcher
	// unmasked is above 0 for the layers whose masks must come from their ids.
	unmasked map[string]int64
	slots    []slot
	graphs   graphs
	queries  atomic.Int64

	mu     sync.Mutex
	users  int
	closed bool
}

type slot struct {
	opening sync.Mutex
	member  atomic.Pointer[segment.Member]
}

// unopened is why a shard couldn't be opened.
type unopened struct {
	error
	home string
}

func (u unopened) Unwrap() error { return u.error }

// newShardSet opens no shard. The caller closes the set.
func newShardSet(s *Searcher) (*shardSet, error) {
	p := &s.plan
	schema, err := p.Index.Schema()
	if err != nil && len(p.Index.Shards) > 0 {
		return nil, err
	}
	opener, err := s.kept.shardsOf(p.Store)
	if err != nil {
		return nil, err
	}
	set := &shardSet{router: newRouter(schema.Columns[0].Codec, p.Index.Shards), index: p.Index, schema: schema,
		opener: opener, searcher: s, unmasked: p.Index.Unmasked(), slots: make([]slot, len(p.Index.Shards)), users: 1}
	if p.Region != nil {
		set.unmasked[p.Index.Shards[0].Layer] = p.Region.Unmasked
	}
	return set, nil
}

// acquire keeps the shards open until release, for so many queries. The first query fetches only what it needs.
// A second one shows that the rest of each open shard is worth having too.
func (set *shardSet) acquire(queries int) error {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.closed {
		return errs.ErrClosed
	}
	set.users++
	if set.queries.Add(int64(queries)) > 1 {
		set.opener.Fill()
	}
	return nil
}

func (set *shardSet) release() {
	set.mu.Lock()
	set.users--
	last := set.users == 0
	set.mu.Unlock()
	if !last {
		return
	}
	for i := range set.slots {
		if m := set.slots[i].member.Load(); m != nil {
			m.Release()
		}
	}
	for _, shard := range set.graphs.shards {
		shard.Release()
	}
}

// close releases the shards, once those who have acquired them are done. The set may be nil.
func (set *shardSet) close() {
	if set == nil {
		return
	}
	set.mu.Lock()
	again := set.closed
	set.closed = true
	set.mu.Unlock()
	if !again {
		set.release()
	}
}

// open opens a shard, unless that has been done. A failure is an unopened, and is not remembered.
func (set *shardSet) open(ctx context.Context, at int) error {
	slot, shard := &set.slots[at], set.index.Shards[at]
	slot.opening.Lock()
	defer slot.opening.Unlock()
	if slot.member.Load() != nil {
		return nil
	}
	m, err := set.searcher.openShard(ctx, set.searcher.plan.Store, set.schema, shard)
	if err != nil {
		return unopened{err, shard.Home()}
	}
	if set.unmasked[shard.Layer] > 0 {
		dead, err := set.index.Dead(ctx, shard.Layer, m.Segment)
		if err != nil {
			m.Release()
			return unopened{err, shard.Home()}
		}
		m.Deletes = segment.Deletes{}.With(dead.ToArray()...)
	}
	slot.member.Store(&m)
	return nil
}

// state returns some shards for the engine to search, and opens side by side those that are new.
func (set *shardSet) state(ctx context.Context, shards []int) (*segment.State, error) {
	isOpen := func(at int) bool { return set.slots[at].member.Load() != nil }
	wanted := slices.DeleteFunc(slices.Clone(shards), isOpen)
	if err := storage.Each(ctx, wanted, func(_, at int) error { return set.open(ctx, at) }); err != nil {
		return nil, err
	}
	state := &segment.State{Schema: set.schema, Members: make([]segment.Member, len(shards))}
	for i, at := range shards {
		state.Members[i] = *set.slots[at].member.Load()
	}
	return state, nil
}

// opened returns the shards that are open already.
func (set *shardSet) opened() *segment.State {
	state := &segment.State{Schema: set.schema}
	for i := range set.slots {
		if m := set.slots[i].member.Load(); m != nil {
			state.Members = append(state.Members, *m)
		}
	}
	return state
}
