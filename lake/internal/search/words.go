package search

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// TextPlan says where the words of a snapshot's text column are. It covers every live row, whatever the filter,
// since all count in BM25's statistics.
type TextPlan struct {
	generation.Store
	Column table.Column `json:"column"`
	// Index has dead rows masked. Without an index it holds only the language.
	Index *generation.Generation `json:"index"`
	// Scan is the files that no shard answers for.
	Scan []generation.Covered `json:"scan"`
}

// words is a TextPlan as one of the engine's sets.
type words struct {
	set segment.Current
	// numbers finds a file of the Plan by its TextName.
	numbers map[string]uint32
	// where is the rows that the Plan's filter passes, or nil.
	where *mask

	mu     sync.Mutex
	opened Probed
}

// loadText follows applyWhere.
func (s *Searcher) loadText(ctx context.Context) error {
	if s.plan.Text == nil {
		return nil
	}
	s.words.numbers = map[string]uint32{}
	positions := map[uint32]bitset.Set{}
	for _, f := range s.files() {
		s.words.numbers[f.TextName()] = f.Number
		if s.plan.Where != nil {
			rows, err := s.rowsOf(ctx, f.File)
			if err != nil {
				return err
			}
			positions[f.Number] = roaring.Flip(f.Deleted.Get(), 0, uint64(rows)).ToDense()
		}
	}
	if s.plan.Where != nil {
		s.words.where = s.newMask("where", positions)
	}
	return s.openText(ctx, s.plan.Text.Index.Shards, nil)
}

// openText opens some shards, and analyses the files that they, or one that can't be opened, don't answer for.
func (s *Searcher) openText(ctx context.Context, shards []generation.Shard, warnings []string) error {
	plan := s.plan.Text
	schema, err := plan.Index.Schema()
	if err != nil {
		return err
	}
	members, faults := make([]segment.Member, len(shards)), make([]error, len(shards))
	err = storage.Each(ctx, shards, func(i int, shard generation.Shard) error {
		members[i], faults[i] = s.openShard(ctx, plan.Store, schema, shard)
		return ctx.Err()
	})
	state, open := segment.State{Schema: schema}, map[string]bool{"": true}
	for i, m := range members {
		if m.Segment != nil {
			defer m.Release()
			state.Members, open[shards[i].File] = append(state.Members, m), true
		} else if err == nil {
			warnings, err = s.giveUp(warnings, faults[i])
		}
	}
	if err != nil {
		return err
	}
	files := slices.DeleteFunc(slices.Clone(plan.Index.Files), func(f generation.Covered) bool { return open[f.Shard] })
	files = append(files, plan.Scan...)
	opened := Probed{Shards: len(state.Members), Scanned: len(files), Warnings: warnings}
	analysed := make([]segment.Member, len(files))
	err = parallel.For(ctx, runtime.GOMAXPROCS(0), len(files), 1, func(_, i, _ int) (err error) {
		analysed[i], err = s.analyse(ctx, schema, files[i].File)
		return err
	})
	for _, m := range analysed {
		if m.Segment != nil {
			defer m.Release()
			state.Members = append(state.Members, m)
		}
	}
	if err == nil {
		s.words.opened = opened
		s.words.set.Replace(segment.NewSet(state))
	}
	return err
}

// analysisBytes bounds the working memory of one file's analysis, beyond its texts.
const analysisBytes = 256 << 20

// analyse returns a file's texts as a segment in memory, which the caller releases. The segment is nil if there
// are none. It also has the deleted rows, so that it serves any snapshot.
func (s *Searcher) analyse(ctx context.Context, schema segment.Schema, f generation.File) (segment.Member, error) {
	built, err := hold(&s.held, s.plan.Text.keyOf(f), func() (*segment.Segment, error) {
		data, err := s.open(ctx, f)
		if err != nil {
			return nil, err
		}
		whole := f
		whole.Deleted = generation.Bitmap{}
		rows, _, err := whole.ReadTexts(ctx, data, s.plan.Text.Column)
		if len(rows) == 0 || err != nil {
			return nil, err
		}
		built, _, err := segbuild.InMemory(ctx, segbuild.Job{Schema: schema, Name: segment.NewID(), Buffer: rows,
			OmitFields: true, Workers: 1, Memory: analysisBytes, Scratch: generation.HeapScratch}, nil)
		return built, err
	})
	if built == nil || err != nil {
		return segment.Member{}, err
	}
	var dead []uint32
	for position := range roaring.Values(f.Deleted.Get()) {
		if row, ok := built.Find(f.TextID(position)); ok {
			dead = append(dead, uint32(row))
		}
	}
	return segment.Member{Segment: built, Deletes: segment.Deletes{}.With(dead...)}, nil
}

// keyOf names a file's segment among those that are held. The folder tells the column and the language.
func (p *TextPlan) keyOf(f generation.File) string { return p.Folder + " " + f.Path }

// withText calls use with the words. If a shard turns out to be damaged, it analyses every file and calls use again.
func (s *Searcher) withText(ctx context.Context, use func(reader.Reader) error) error {
	set, err := s.words.set.Acquire()
	if err != nil {
		return err
	}
	defer set.Release()
	fault := use(reader.Reader{State: &set.State, Context: ctx})
	isShard := func(m segment.Member) bool { return m.File != "" }
	if !storage.Lost(fault) || !slices.ContainsFunc(set.Members, isShard) {
		return fault
	}
	if err := s.abandonText(ctx, fault); err != nil {
		return err
	}
	return s.withText(ctx, use)
}

func (s *Searcher) abandonText(ctx context.Context, fault error) error {
	s.words.mu.Lock()
	defer s.words.mu.Unlock()
	if s.words.opened.Shards == 0 {
		return nil // Another search has done so.
	}
	s.plan.Text.Forget(s.plan.Text.Index.Shards...)
	warnings, err := s.giveUp(slices.Clone(s.words.opened.Warnings), fault)
	if err != nil {
		return err
	}
	return s.openText(ctx, nil, warnings)
}

// TextProbe says where the words of some queries are looked up. It is zero if they have none.
func (s *Searcher) TextProbe(queries []Query) Probed {
	texts := len(slices.DeleteFunc(slices.Clone(queries), func(q Query) bool { return !q.hasText() }))
	if texts == 0 {
		return Probed{}
	}
	s.words.mu.Lock()
	defer s.words.mu.Unlock()
	p := s.words.opened
	p.Visits = p.Shards * texts
	return p
}
