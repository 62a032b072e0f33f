package points

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/reader"
)

// Vector implements segment.Outside.
func (v *version) Vector(ctx context.Context, member, row int) ([]float32, error) {
	p := v.parts[member]
	at := p.places[row]
	return v.Searcher.Vector(ctx, v.live[p.files[at.file].Path], at.position, v.exact.Dim)
}

// tuning are what the queries of one of the table's batches have in common.
type tuning struct {
	search.Options
	exact bool
}

// batchSize bounds the masks that one call holds, each of which has about a bit for every row of the table. A larger
// one would scan new files less often.
const batchSize = 64

// Nearest implements reader.Outside.
func (v *version) Nearest(ctx context.Context, queries []reader.Query) ([][]reader.Hit, error) {
	alike := map[tuning][]int{}
	for i, q := range queries {
		how := tuning{search.Options{K: q.K, Recall: q.Recall}, q.Exact}
		alike[how] = append(alike[how], i)
	}
	hits := make([][]reader.Hit, len(queries))
	for how, all := range alike {
		for places := range slices.Chunk(all, batchSize) {
			if err := v.searchSome(ctx, queries, places, how, hits); err != nil {
				return nil, err
			}
		}
	}
	return hits, nil
}

// searchSome fills in the hits at some places.
func (v *version) searchSome(
	ctx context.Context, queries []reader.Query, places []int, how tuning, hits [][]reader.Hit,
) (err error) {
	batch := make([]search.Query, len(places))
	for i, at := range places {
		batch[i].Vector = queries[at].Vector
		batch[i].Mask, err = v.maskOf(ctx, queries[at].Filter)
		if err != nil {
			return err
		}
	}
	found, probed, err := v.Searcher.Nearest(ctx, batch, how.Options, how.exact)
	if err != nil {
		return err
	}
	if len(probed.Warnings) > 0 {
		v.warned.Do(func() { v.log.Warn("the index can't be used in full", "warnings", probed.Warnings) })
	}
	work := reader.Explanation{Plan: reader.PlanCells, Segments: probed.Shards, Searches: 1}
	if probed.Shards == 0 {
		work.Plan, work.Stopped, work.Recall = reader.PlanExact, reader.StoppedExact, 1
	}
	for i, at := range places {
		for _, hit := range found[i] {
			h, ok := v.homes[hit.File]
			row := uint32(noRow)
			if ok {
				row = v.parts[h.part].files[h.file].rowAt(uint32(hit.Position))
			}
			if row == noRow {
				return fmt.Errorf("row %d of data file %s was found, and is no point", hit.Position, hit.File)
			}
			hits[at] = append(hits[at],
				reader.Hit{Member: uint32(h.part), Row: row, Score: hit.Score, Similarity: v.exact.Score(hit.Score)})
		}
		if explanation := queries[at].Explain; explanation != nil {
			explanation.Add(work)
		}
	}
	return nil
}

// maskOf returns the positions of the points that pass a filter, or nil if all live rows do.
func (v *version) maskOf(ctx context.Context, f filter.Filter) (*search.Mask, error) {
	if f.IsZero() && v.hidden == 0 {
		return nil, nil
	}
	if f.IsZero() {
		f = filter.And() // which all pass
	}
	key := f.Key()
	if known := v.masks.find(key); known != nil {
		return known, nil
	}
	passing := make(map[string]*roaring.Bitmap, len(v.homes))
	for i := range v.parts {
		if err := v.state.Guard(func() error { return v.addPassing(ctx, i, f, passing) }); err != nil {
			return nil, err
		}
	}
	mask := &search.Mask{Key: key, Of: func(f generation.Covered) *roaring.Bitmap {
		if positions := passing[f.Path]; positions != nil {
			return positions
		}
		return roaring.New()
	}}
	v.masks.add(mask)
	return mask, nil
}

// addPassing notes the positions of a part's points that pass a filter, by the paths of their files.
func (v *version) addPassing(ctx context.Context, part int, f filter.Filter, passing map[string]*roaring.Bitmap) error {
	p := v.parts[part]
	match, err := p.Match(ctx, v.state.Schema, f)
	if err != nil {
		return err
	}
	defer match.Release()
	positions := make([]bitset.Set, len(p.files))
	for row := range match.Rows.All() {
		if at := p.places[row]; !v.dead[part].Has(row) {
			if positions[at.file] == nil {
				positions[at.file] = make(bitset.Set, bitset.Words(len(p.files[at.file].rows)))
			}
			positions[at.file].Add(int(at.position))
		}
	}
	for file, set := range positions {
		if set != nil {
			passing[p.files[file].Path] = roaring.FromDense(set, true)
		}
	}
	return nil
}

// keptMasks is as many filters as a segment remembers.
const keptMasks = 16

// masks are the latest that a version has made.
type masks struct {
	mu   sync.Mutex
	kept [keptMasks]*search.Mask
	next int
}

func (m *masks) find(key string) *search.Mask {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mask := range m.kept {
		if mask != nil && mask.Key == key {
			return mask
		}
	}
	return nil
}

func (m *masks) add(mask *search.Mask) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept[m.next], m.next = mask, (m.next+1)%keptMasks
}
