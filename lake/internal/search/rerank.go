package search

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/table"
	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// Hit is a lake.Hit, and its values in the columns that were asked for.
type Hit struct {
	ID       string
	Score    float32
	File     string
	Position int64
	Values   []any
}

// place locates a candidate among those of a batch.
type place struct{ query, rank int }

// wanted is what a batch needs of one file.
type wanted struct {
	file   generation.Covered
	rows   *roaring.Bitmap
	places map[uint32][]place
}

// byFile groups candidates, so that each page is read once for a whole batch.
func (s *Searcher) byFile(candidates [][]Candidate, chosen func(Candidate) bool) ([]*wanted, error) {
	files := map[uint32]*wanted{}
	for q, list := range candidates {
		for rank, c := range list {
			if !chosen(c) {
				continue
			}
			w := files[c.File]
			if w == nil {
				file, ok := s.numbered[c.File]
				if !ok {
					return nil, fmt.Errorf("a candidate lies in file %d, which the plan lacks", c.File)
				}
				w = &wanted{file, roaring.New(), map[uint32][]place{}}
				files[c.File] = w
			}
			w.rows.Add(c.Position)
			w.places[c.Position] = append(w.places[c.Position], place{q, rank})
		}
	}
	return slices.Collect(maps.Values(files)), nil
}

// Finish merges each query's candidates, from any number of probes, ranks them
// exactly, and names the best.
func (s *Searcher) Finish(
	ctx context.Context, queries []Query, probes []Probed, o Options, columns ...table.Column,
) ([][]Hit, error) {
	b, err := s.newBatch(ctx, queries, o)
	if b == nil {
		return nil, err
	}
	candidates := make([][]Candidate, len(queries))
	for _, p := range probes {
		if asked := cmp.Or(len(p.Queries), len(queries)); len(p.Candidates) != asked {
			return nil, fmt.Errorf("a probe answers %d queries, not %d", len(p.Candidates), asked)
		}
		if err := gather(candidates, p.Candidates, p.Queries); err != nil {
			return nil, err
		}
	}
	for q := 0; q < len(candidates) && len(probes) > 1; q++ {
		candidates[q] = distinct(candidates[q])
	}
	if err := b.keepNearest(ctx, candidates); err != nil {
		return nil, err
	}
	if err := b.rankByText(ctx, candidates); err != nil {
		return nil, err
	}
	hits := make([][]Hit, len(queries))
	for q := range candidates {
		hits[q] = make([]Hit, len(candidates[q]))
		for rank, c := range candidates[q] {
			hits[q][rank] = Hit{Score: c.Similarity, File: s.numbered[c.File].Path, Position: int64(c.Position)}
		}
	}
	if err := b.describe(ctx, candidates, hits, columns); err != nil {
		return nil, err
	}
	for q, list := range hits {
		slices.SortStableFunc(list, func(x, y Hit) int {
			return cmp.Or(cmp.Compare(y.Score, x.Score), strings.Compare(x.ID, y.ID))
		})
		for i := 0; i < len(list) && !queries[q].hasText(); i++ {
			list[i].Score = b.raw.Score(list[i].Score)
		}
	}
	return hits, nil
}

// keepNearest leaves each query as many candidates as it needs, in order and with exact similarities.
func (b *batch) keepNearest(ctx context.Context, candidates [][]Candidate) error {
	deep := *b
	deep.K = deepest(b.asked, b.K)
	for q := range candidates {
		candidates[q] = shortlisted(candidates[q], deep.shortlist())
	}
	if err := b.rerank(ctx, candidates, true); err != nil {
		return err
	}
	for q := range candidates {
		candidates[q] = best(candidates[q], b.asked[q].depth(b.K))
	}
	return nil
}

// scoreAny is rerank for rows that may have no vector, or a bad one. Those keep the similarity that they have.
func (b *batch) scoreAny(ctx context.Context, candidates [][]Candidate) error {
	// If a shard fails, the table still has the vectors.
	if b.shards != nil && !b.rough() && b.shards.acquire(0) == nil {
		state := b.shards.opened()
		_ = parallel.For(ctx, runtime.GOMAXPROCS(0), len(candidates), 1, func(_, q, _ int) error {
			return b.scoreInShards(ctx, state, q, candidates[q])
		})
		b.shards.release()
	}
	return b.rerank(ctx, candidates, false)
}

// scoreInShards gives exact similarities to those of a query's candidates that some Float32 shards have.
func (b *batch) scoreInShards(ctx context.Context, state *segment.State, q int, candidates []Candidate) error {
	r, nearest := reader.Reader{State: state, Context: ctx}, query.Nearest{Vector: b.queries[q]}
	return r.Guard(func() error {
		for i, c := range candidates {
			member, row, ok := r.Lookup(generation.RowID(c.File, c.Position))
			if !ok {
				continue
			}
			scored, err := nearest.Score(ctx, r, []reader.Hit{{Member: uint32(member), Row: uint32(row)}})
			if err != nil || len(scored) == 0 {
				return err
			}
			candidates[i].Similarity, candidates[i].Rough = scored[0].Similarity, false
		}
		return nil
	})
}

// rerank replaces rough similarities by those of the table's own vectors, which every row has if it was indexed.
func (b *batch) rerank(ctx context.Context, candidates [][]Candidate, indexed bool) error {
	files, err := b.byFile(candidates, func(c Candidate) bool { return c.Rough })
	if err != nil {
		return err
	}
	column := b.plan.Column
	column.SkipBad = !indexed
	return b.eachFile(ctx, len(files), func(scorer *scorer, i int) error {
		w := files[i]
		data, err := b.open(ctx, w.file.File)
		if err != nil {
			return err
		}
		dim := b.width(w.file, data)
		score := func(position uint32, vector []float32) error {
			defer scorer.reset()
			if err := scorer.add(position, vector); err != nil {
				return err
			}
			for _, p := range w.places[position] {
				candidates[p.query][p.rank].Similarity = scorer.score(p.query)[0]
			}
			delete(w.places, position)
			return nil
		}
		err = data.Vectors(ctx, column, w.rows, dim, generation.Skipping(column, b.raw, roaring.New(), score))
		if err == nil && indexed && len(w.places) > 0 {
			return fmt.Errorf("data file %s lacks %d vectors that it had when it was indexed",
				w.file.Path, len(w.places))
		}
		return err
	})
}

// width returns the length of all the vectors in a file, or 0 if that is unknown.
func (s *Searcher) width(f generation.Covered, data *datafile.File) int {
	// Only the rows that a shard holds are known to have the right length.
	if f.Held.Len() == data.Rows() {
		return s.plan.Index.Spec.Dim
	}
	return 0
}
