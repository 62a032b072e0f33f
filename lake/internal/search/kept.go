package search

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/segment"
)

// kept is what a searcher shares with those of later snapshots.
type kept struct {
	memory    *memory
	maskBytes int64

	mu    sync.Mutex
	users int
	// shards are by the index's folder. Those that are searched together must come from one.
	shards map[string]generation.Shards
}

func newKept() *kept {
	return &kept{memory: newMemory(memoryBytes), maskBytes: maskBytes, users: 1, shards: map[string]generation.Shards{}}
}

func (k *kept) shardsOf(store generation.Store) (generation.Shards, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if shards, ok := k.shards[store.Folder]; ok {
		return shards, nil
	}
	shards, err := store.Shards()
	if err == nil {
		k.shards[store.Folder] = shards
	}
	return shards, err
}

func (k *kept) retain() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.users++
}

func (k *kept) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.users--
	if k.users == 0 {
		for _, shards := range k.shards {
			shards.Done()
		}
	}
}

// counted is a segment or a graph, which stays open while it has references.
type counted interface {
	Retain()
	Release()
}

// held is what a searcher has opened or built, with a reference on each.
type held struct {
	mu   sync.Mutex
	open map[string]counted
}

// peek returns what has a key, with a reference for the caller, or else nil.
func (h *held) peek(key string) counted {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := h.open[key]
	if found != nil {
		found.Retain()
	}
	return found
}

// hold is peek, but calls open for what isn't held. That may return nil.
func hold[T interface {
	counted
	comparable
}](h *held, key string, open func() (T, error)) (none T, err error) {
	if found := h.peek(key); found != nil {
		return found.(T), nil
	}
	opened, err := open()
	if opened == none || err != nil {
		return none, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open[key] == nil {
		opened.Retain()
		h.open[key] = opened
	}
	return opened, nil
}

func (h *held) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, one := range h.open {
		one.Release()
	}
	clear(h.open)
}

func keyOfShard(store generation.Store, shard generation.Shard) string {
	return fmt.Sprint(store.Folder, shard.Blobs())
}

// openShard returns a shard with its tombstones. The caller releases it.
func (s *Searcher) openShard(
	ctx context.Context, store generation.Store, schema segment.Schema, shard generation.Shard,
) (segment.Member, error) {
	opened, err := hold(&s.held, keyOfShard(store, shard), func() (*segment.Segment, error) {
		shards, err := s.kept.shardsOf(store)
		if err != nil {
			return nil, err
		}
		m, err := shards.Open(ctx, schema, shard)
		return m.Segment, err
	})
	if err != nil {
		return segment.Member{}, err
	}
	return shard.Member(opened), nil
}

// Next is New for a later plan of the same search. It keeps the shards, the words and the footers that both need,
// and what filters have read. s must be open, and then either may be closed first.
func (s *Searcher) Next(plan *Plan) *Searcher {
	next := New(plan)
	next.kept = s.kept
	s.kept.retain()
	for _, f := range next.numbered {
		if footer, ok := s.footers.Load(f.Path); ok {
			next.footers.Store(f.Path, footer)
		}
	}
	for _, key := range plan.heldKeys() {
		if !s.Sound() {
			break // A shard that is opened again may have been mended.
		}
		if found := s.held.peek(key); found != nil {
			next.held.open[key] = found
		}
	}
	return next
}

// heldKeys names all that a searcher of the plan may hold, if its shards are sound.
func (p *Plan) heldKeys() (keys []string) {
	for _, shard := range p.Index.Shards {
		keys = append(keys, keyOfShard(p.Store, shard))
	}
	if p.Text != nil {
		for _, shard := range p.Text.Index.Shards {
			keys = append(keys, keyOfShard(p.Text.Store, shard))
		}
		for _, f := range p.Text.Scan {
			keys = append(keys, p.Text.keyOf(f.File))
		}
	}
	return keys
}

// Known returns the files whose deletes have been read for a plan.
func (p *Plan) Known() []generation.Covered {
	if p.Text != nil {
		return slices.Concat(p.Text.Index.Files, p.Text.Scan)
	}
	return slices.Concat(p.Index.Files, p.Scan)
}
