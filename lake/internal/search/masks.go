package search

import (
	"context"
	"encoding/binary"
	"maps"
	"math"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
)

// Mask is a filter that its caller evaluates.
type Mask struct {
	// Key is equal for two masks of one Searcher only if they pass the same rows.
	Key string
	// Of returns the positions that pass in a file, and may be called for several files at once.
	Of func(generation.Covered) *roaring.Bitmap
}

// mask is the rows that one query's own filter passes. A nil *mask passes all.
type mask struct {
	// positions are by the file's number.
	positions map[uint32]bitset.Set
	// filter passes the same rows in shards.
	filter filter.Filter
}

// filter returns a query's own filter as the engine applies it to shards, or zero if it has none.
func (b *batch) filter(query int) filter.Filter {
	if b.masks[query] == nil {
		return filter.Filter{}
	}
	return b.masks[query].filter
}

// admits reports whether a row passes a query's own filter.
func (b *batch) admits(query int, file, position uint32) bool {
	return b.masks[query] == nil || b.masks[query].positions[file].Has(int(position))
}

// maskKey is equal for queries that pass the same rows, and "" for one that passes all.
func (q Query) maskKey() string {
	key := q.Filter.Key()
	if q.Mask != nil {
		key = "mask " + q.Mask.Key
	}
	if q.hasClauses() {
		key += "clauses " + q.Text
	}
	return key
}

// maskBytes bounds the masks that a batch holds at once. With less, it would scan its files more often.
const maskBytes = 128 << 20

// inGroups calls do for the chosen queries, by their places in b, with as many at once as have room for their masks.
func (b *batch) inGroups(ctx context.Context, chosen func(Query) bool, do func(*batch, []int) error) error {
	byKey := map[string][]int{}
	for i, q := range b.asked {
		if key := q.maskKey(); chosen(q) {
			byKey[key] = append(byKey[key], i)
		}
	}
	keys := slices.Sorted(maps.Keys(byKey))
	room, err := b.roomForMasks(ctx, len(keys))
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(keys, room) {
		distinct := make([]Query, len(keys))
		for i, key := range keys {
			distinct[i] = b.asked[byKey[key][0]]
		}
		masks, err := b.masksOf(ctx, b.reads, distinct)
		if err != nil {
			return err
		}
		group, places := &batch{Searcher: b.Searcher, Options: b.Options, raw: b.raw}, []int(nil)
		for i, key := range keys {
			for _, place := range byKey[key] {
				q := b.asked[place]
				group.asked, group.queries = append(group.asked, q), append(group.queries, q.Vector)
				group.masks, places = append(group.masks, masks[i]), append(places, place)
			}
		}
		if err := do(group, places); err != nil {
			return err
		}
	}
	return nil
}

// roomForMasks returns how many of the wanted masks may be held at once.
func (s *Searcher) roomForMasks(ctx context.Context, wanted int) (int, error) {
	if wanted <= 1 {
		return 1, nil
	}
	const perFile = 64 // a mask's entry
	files := s.files()
	sizes := make([]int64, len(files))
	err := storage.Each(ctx, files, func(i int, f generation.Covered) error {
		rows, err := s.rowsOf(ctx, f.File)
		sizes[i] = rows/8 + perFile
		return err
	})
	size := int64(1)
	for _, n := range sizes {
		size += n
	}
	return int(max(s.kept.maskBytes/size, 1)), err
}

// files returns those that may have hits.
func (s *Searcher) files() []generation.Covered {
	return slices.Concat(s.plan.Index.Files, s.plan.Scan)
}

// masksOf evaluates the queries' filters, which read w's columns.
func (s *Searcher) masksOf(ctx context.Context, w *Where, queries []Query) ([]*mask, error) {
	masks := make([]*mask, len(queries))
	if len(queries) == 1 && queries[0].maskKey() == "" {
		return masks, nil
	}
	files, identity := s.files(), w.identity()
	passing := make([][]bitset.Set, len(files))
	err := parallel.For(ctx, runtime.GOMAXPROCS(0), len(files), 1, func(_, i, _ int) (err error) {
		passing[i], err = s.passing(ctx, w, identity, files[i], queries)
		return err
	})
	if err != nil {
		return nil, err
	}
	for q, query := range queries {
		if key := query.maskKey(); key != "" {
			positions := make(map[uint32]bitset.Set, len(files))
			for i, f := range files {
				positions[f.Number] = passing[i][q]
			}
			if query.hasClauses() {
				err = s.applyClauses(ctx, query, positions)
			}
			if err != nil {
				return nil, err
			}
			masks[q] = s.newMask(key, positions)
		}
	}
	return masks, nil
}

// passing returns, for each query that has a filter, the positions in a file that pass it.
func (s *Searcher) passing(
	ctx context.Context, w *Where, identity string, f generation.Covered, queries []Query,
) ([]bitset.Set, error) {
	var rows *indexedRows
	passing := make([]bitset.Set, len(queries))
	for i, q := range queries {
		if q.Mask != nil {
			passing[i] = q.Mask.Of(f).ToDense()
			continue
		}
		if q.Filter.IsZero() && !q.hasClauses() {
			continue
		}
		truth, err := w.partial(q.Filter, f.Constants)
		if err == nil && truth == filter.Maybe && rows == nil {
			rows, err = remember(s.kept.memory, "rows", f.Path+identity, func() (*indexedRows, int, error) {
				return s.indexRows(ctx, w, f.File)
			})
		}
		switch {
		case err != nil:
		case truth == filter.Maybe:
			passing[i], err = rows.matching(ctx, q.Filter)
		case truth == filter.Yes:
			passing[i], err = s.everyPosition(ctx, f.File)
		}
		if err != nil {
			return nil, err
		}
	}
	return passing, nil
}

// everyPosition may also have some that lie past the file's end.
func (s *Searcher) everyPosition(ctx context.Context, f generation.File) (bitset.Set, error) {
	rows, err := s.rowsOf(ctx, f)
	return slices.Repeat(bitset.Set{math.MaxUint64}, bitset.Words(int(rows))), err
}

// The id of a shard's row is a name for its file, and then its position.
const positionBytes = 4

func splitID(id []byte) (file []byte, position uint32) {
	if len(id) < positionBytes {
		return nil, 0
	}
	return id[:len(id)-positionBytes], binary.BigEndian.Uint32(id[len(id)-positionBytes:])
}

// fileNamed returns the number of the file that a row's id names.
func (s *Searcher) fileNamed(name string) (number uint32, ok bool) {
	number, _, ok = generation.ParseRowID(append([]byte(name), make([]byte, positionBytes)...))
	if !ok {
		number, ok = s.words.numbers[name]
	}
	return number, ok
}

func (s *Searcher) newMask(key string, positions map[uint32]bitset.Set) *mask {
	in := func(name string) bitset.Set {
		if number, ok := s.fileNamed(name); ok {
			return positions[number]
		}
		return nil
	}
	test := func(id []byte) bool {
		file, position := splitID(id)
		return in(string(file)).Has(int(position))
	}
	all := func(shard filter.Segment) []uint64 {
		rows := make(bitset.Set, bitset.Words(shard.Rows()))
		for _, run := range s.runsOf(shard) {
			run.translate(in(run.file), rows)
		}
		return rows
	}
	// Shards remember a filter's rows by its name, and outlast the searcher whose files it was evaluated in.
	return &mask{positions, filter.SelectIDs(s.name+key, test, all)}
}

// run is the rows that a shard has of one file. They lie side by side, since they are in the order of their ids.
type run struct {
	file      string
	first     int
	positions []uint32
}

// runsOf reads a shard's ids, or recalls them. Call it under Guard.
func (s *Searcher) runsOf(shard filter.Segment) []run {
	runs, _ := remember(s.kept.memory, "runs", shard.Path(), func() ([]run, int, error) {
		const perRun = 64
		var runs []run
		positions := make([]uint32, shard.Rows())
		for row, id := range shard.IDs() {
			var file []byte
			file, positions[row] = splitID(id)
			if row == 0 || runs[len(runs)-1].file != string(file) {
				runs = append(runs, run{file: string(file), first: row})
			}
			last := &runs[len(runs)-1]
			last.positions = positions[last.first : row+1]
		}
		return runs, 4*len(positions) + perRun*len(runs), nil
	})
	return runs
}

// translate adds to rows those of the run whose positions are wanted.
func (r run) translate(wanted, rows bitset.Set) {
	for i, position := range r.positions {
		if int(position/64) >= len(wanted) {
			return
		}
		row := uint(r.first + i)
		rows[row/64] |= wanted[position/64] >> (position % 64) & 1 << (row % 64)
	}
}

// narrowed returns a file with the rows deleted that none of some queries' own filters pass.
func (b *batch) narrowed(f generation.Covered, rows int64, queries []int) generation.Covered {
	wanted := make(bitset.Set, bitset.Words(int(rows)))
	for _, q := range queries {
		if b.masks[q] == nil {
			return f
		}
		positions := b.masks[q].positions[f.Number]
		for i, word := range positions[:min(len(positions), len(wanted))] {
			wanted[i] |= word
		}
	}
	rejected := roaring.Flip(roaring.FromDense(wanted, false), 0, uint64(rows))
	f.Deleted = generation.NewBitmap(roaring.Or(rejected, f.Deleted.Get()))
	return f
}

// mayAdmit reports whether any row of a file passes a query's own filter.
func (b *batch) mayAdmit(query int, file uint32) bool {
	isSet := func(word uint64) bool { return word != 0 }
	return b.masks[query] == nil || slices.ContainsFunc(b.masks[query].positions[file], isSet)
}
