package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/generation"
)

// scorer gives exact similarities, by the kernels that score a shard's Float32
// records. It serves one goroutine.
type scorer struct {
	*batch
	prepared []*codec.Query
	scratch  codec.Scratch
	matrix   codec.Scorer

	// The block of rows that is being scored.
	block        []byte
	records      []*byte
	positions    []uint32
	similarities []float32
}

func (s *scorer) add(position uint32, vector []float32) error {
	record := s.block[len(s.records)*s.raw.RecordSize:][:s.raw.RecordSize]
	clear(record)
	s.records, s.positions = append(s.records, &record[0]), append(s.positions, position)
	return s.raw.Encode(&s.scratch, vector, record, nil)
}

func (s *scorer) reset() { s.records, s.positions = s.records[:0], s.positions[:0] }

// prepare readies a query that has been checked.
func (s *scorer) prepare(query int) *codec.Query {
	if s.prepared[query] == nil {
		s.prepared[query] = new(codec.Query)
		_ = s.prepared[query].Prepare(s.raw, s.queries[query]) // checked
	}
	return s.prepared[query]
}

// score returns the block's similarities for a query.
func (s *scorer) score(query int) []float32 {
	s.prepare(query).Similarities(s.similarities, s.records)
	return s.similarities[:len(s.records)]
}

// eachFile calls fn for n files, giving each goroutine a scorer.
func (b *batch) eachFile(ctx context.Context, n int, fn func(s *scorer, i int) error) error {
	scorers, rows := make([]*scorer, runtime.GOMAXPROCS(0)), codec.ScorerRecords
	return parallel.For(ctx, len(scorers), n, 1, func(worker, i, _ int) error {
		if scorers[worker] == nil {
			scorers[worker] = &scorer{batch: b, prepared: make([]*codec.Query, len(b.queries)),
				block: make([]byte, rows*b.raw.RecordSize), similarities: make([]float32, rows)}
		}
		return fn(scorers[worker], i)
	})
}

// visit is a file to scan, and for each query the similarity that its rows can't exceed.
type visit struct {
	generation.Covered
	bounds  []float32
	nearest float64
}

// orderVisits puts the files that are nearest to some query first, so that
// their hits rule others out. Beyond a query's MaxFiles nearest, unless that
// is 0, files with a ball are ruled out for it from the start.
func (b *batch) orderVisits(files []generation.Covered) []visit {
	visits := make([]visit, len(files))
	var balls []int
	for i, f := range files {
		visits[i] = visit{f, slices.Repeat([]float32{float32(math.Inf(1))}, len(b.queries)), math.Inf(1)}
		if f.Ball != nil {
			balls, visits[i].nearest = append(balls, i), math.Inf(-1)
		}
	}
	similarities := make([]float64, len(files))
	for q, query := range b.queries {
		for _, i := range balls {
			similarity, bound := files[i].Ball.Similarities(b.raw.Metric, query)
			similarities[i], visits[i].bounds[q] = similarity, float32(bound)
			visits[i].nearest = max(visits[i].nearest, similarity)
		}
		if b.MaxFiles > 0 && b.MaxFiles < len(balls) {
			slices.SortFunc(balls, func(i, j int) int { return cmp.Compare(similarities[j], similarities[i]) })
			for _, i := range balls[b.MaxFiles:] {
				visits[i].bounds[q] = float32(math.Inf(-1))
			}
		}
	}
	slices.SortStableFunc(visits, func(v, w visit) int { return cmp.Compare(w.nearest, v.nearest) })
	return visits
}

// scan adds the files' rows to each query's top, reading each file once at
// most, and returns how many files it read and how many vectors it skipped.
func (b *batch) scan(ctx context.Context, files []generation.Covered, tops []top) (read int, bad int64, err error) {
	visits := b.orderVisits(files)
	var mu sync.Mutex
	scanOne := func(scorer *scorer, v visit) error {
		found := map[int]*top{}
		mu.Lock()
		for q, bound := range v.bounds {
			if bound > tops[q].floor && b.mayAdmit(q, v.Number) {
				found[q] = &top{n: tops[q].n, floor: tops[q].floor}
			}
		}
		mu.Unlock()
		if len(found) == 0 {
			return nil
		}
		skipped, err := scorer.scanFile(ctx, v.Covered, found)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		read, bad = read+1, bad+skipped.Len()
		for q, t := range found {
			if tops[q].add(t.kept...); len(t.kept) > 0 && len(tops[q].kept) >= tops[q].n {
				tops[q].trim()
			}
		}
		return nil
	}
	// The other files wait for the nearest, whose hits may spare reading them.
	lead := slices.IndexFunc(visits, func(v visit) bool { return v.Ball != nil }) + 1
	for _, wave := range [][]visit{visits[:lead], visits[lead:]} {
		if err == nil {
			err = b.eachFile(ctx, len(wave), func(s *scorer, i int) error { return scanOne(s, wave[i]) })
		}
	}
	if _, ok := errors.AsType[generation.LengthError](err); ok {
		err = fmt.Errorf("%w: every vector must be as long as the query, which has %d", err, b.raw.Dim)
	}
	return read, bad, err
}

func (s *scorer) scanFile(ctx context.Context, f generation.Covered, found map[int]*top) (generation.Bitmap, error) {
	data, err := s.open(ctx, f.File)
	if err != nil {
		return generation.Bitmap{}, err
	}
	asking := slices.Collect(maps.Keys(found))
	f = s.narrowed(f, data.Rows(), asking)
	var (
		queries []*codec.Query
		tops    []*top
	)
	for _, q := range asking {
		queries, tops = append(queries, s.prepare(q)), append(tops, found[q])
	}
	s.matrix.Reset(queries)
	for q, t := range tops {
		s.matrix.Floors[q] = t.floor
	}
	flush := func() {
		s.matrix.Score(s.records, func(q, i int, similarity float32) {
			if !s.admits(asking[q], f.Number, s.positions[i]) {
				return
			}
			tops[q].add(Candidate{File: f.Number, Position: s.positions[i], Similarity: similarity})
			s.matrix.Floors[q] = tops[q].floor
		})
		s.reset()
	}
	bad, err := f.ReadVectors(ctx, data, s.plan.Column, s.raw, func(position uint32, vector []float32) error {
		if len(s.records) == len(s.similarities) {
			flush()
		}
		return s.add(position, vector)
	})
	if err == nil && len(s.records) > 0 {
		flush()
	}
	return bad, err
}
