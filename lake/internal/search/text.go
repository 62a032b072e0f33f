package search

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

func (q Query) hasText() bool { return q.Text != "" }

// hasClauses reports whether the query's text needs or excludes some words, which then holds for all of its hits.
func (q Query) hasClauses() bool {
	if q.Match != query.Syntax || len(q.Text) > query.MaxText {
		return false
	}
	_, clauses := query.ParseSyntax(q.Text)
	return len(clauses) > 0
}

// depth returns how many candidates the query's vector, and its text, must bring for k hits.
func (q Query) depth(k int) int {
	if q.hasText() && q.hasVector() {
		return q.Fusion.Depth(k)
	}
	return k
}

// applyClauses removes the positions that a query's clauses rule out.
func (s *Searcher) applyClauses(ctx context.Context, q Query, positions map[uint32]bitset.Set) error {
	return s.withText(ctx, func(r reader.Reader) error {
		_, clauses, err := query.Text(r.Schema, q.Text, q.Match, nil)
		if err != nil {
			return err
		}
		// Rows with no text are in no segment, so find the rows that fare otherwise than they do.
		nullsPass := clauses.Matches(filter.Row{})
		if nullsPass {
			clauses = filter.Not(clauses)
		}
		others, err := s.positionsOf(ctx, r, clauses, positions)
		if err != nil {
			return err
		}
		for file, set := range positions {
			for i, word := range others[file] {
				if nullsPass {
					word = ^word
				}
				set[i] &= word
			}
		}
		return nil
	})
}

// positionsOf returns the positions of the texts that pass a filter, in sets as long as those of like.
func (s *Searcher) positionsOf(
	ctx context.Context, r reader.Reader, f filter.Filter, like map[uint32]bitset.Set,
) (map[uint32]bitset.Set, error) {
	found := make(map[uint32]bitset.Set, len(like))
	for file, set := range like {
		found[file] = make(bitset.Set, len(set))
	}
	return found, r.Guard(func() error {
		for _, m := range r.Members {
			match, err := m.Match(ctx, r.Schema, f)
			if err != nil {
				return err
			}
			for _, run := range s.runsOf(m.Source(ctx, r.Schema).(filter.Segment)) {
				file, known := s.fileNamed(run.file)
				set := found[file]
				for i, position := range run.positions {
					if known && int(position/64) < len(set) && match.Rows.Has(run.first+i) {
						set.Add(int(position))
					}
				}
			}
			match.Release()
		}
		return nil
	})
}

// A ranking is the parts of one query, and their candidates. In these, Member is a file's number and Row a position.
type ranking struct {
	parts []query.Part
	lists [][]reader.Hit
}

// rankByText replaces the candidates of each query that has a text by its best rows, with their final scores.
// Those of a hybrid query are at first its vector's, in order.
func (b *batch) rankByText(ctx context.Context, candidates [][]Candidate) error {
	if !slices.ContainsFunc(b.asked, Query.hasText) {
		return nil
	}
	rankings := make([]ranking, len(b.asked))
	err := b.inGroups(ctx, Query.hasText, func(group *batch, places []int) error {
		return b.eachText(ctx, places, func(r reader.Reader, i int) (err error) {
			rankings[places[i]], err = group.searchText(ctx, r, i)
			return err
		})
	})
	if err != nil {
		return err
	}

	// The table is read once for the vectors of all the rows that only words have brought.
	var places []int
	unscored := make([][]Candidate, len(b.asked))
	for i, q := range b.asked {
		if q.hasText() {
			places = append(places, i)
		}
		if q.hasText() && q.hasVector() && q.Fusion == query.Balanced && len(candidates[i]) == q.depth(b.K) {
			unscored[i] = rankings[i].besides(candidates[i])
		}
	}
	if err := b.scoreAny(ctx, unscored); err != nil {
		return err
	}
	ranked := slices.Clone(candidates)
	err = b.eachText(ctx, places, func(r reader.Reader, i int) (err error) {
		at := places[i]
		ranked[at], err = b.fuse(ctx, r, b.asked[at], rankings[at], candidates[at], unscored[at])
		return err
	})
	copy(candidates, ranked)
	return err
}

// eachText calls do for each of the queries at some places, side by side.
func (s *Searcher) eachText(ctx context.Context, places []int, do func(r reader.Reader, i int) error) error {
	if len(places) == 0 {
		return nil
	}
	return s.withText(ctx, func(r reader.Reader) error {
		return parallel.For(ctx, runtime.GOMAXPROCS(0), len(places), 1, func(_, i, _ int) error {
			if err := do(r, i); err != nil {
				return fmt.Errorf("query %d: %w", places[i], err)
			}
			return nil
		})
	})
}

// searchText searches the parts that one query's text gives it.
func (b *batch) searchText(ctx context.Context, r reader.Reader, i int) (ranking, error) {
	q, within := b.asked[i], b.filter(i)
	if b.words.where != nil {
		within = query.Both(b.words.where.filter, within)
	}
	words, _, err := query.Text(r.Schema, q.Text, q.Match, nil)
	if err != nil {
		return ranking{}, err
	}
	found := ranking{parts: []query.Part{{Of: words, Weight: 1}}}
	if q.hasVector() && q.Fusion == query.Balanced && q.Match != postings.Phrase {
		if identifiers := words.Identifiers(); identifiers != nil {
			found.parts = append(found.parts, query.Part{Of: identifiers, Weight: 1, Decisive: true})
		}
	}
	for _, part := range found.parts {
		hits, err := part.Of.Top(ctx, r, q.depth(b.K), within)
		if err == nil {
			err = b.toFiles(ctx, r, hits)
		}
		if err != nil {
			return ranking{}, err
		}
		found.lists = append(found.lists, hits)
	}
	return found, nil
}

// toFiles gives hits in the words' segments their files' numbers and their positions.
func (s *Searcher) toFiles(ctx context.Context, r reader.Reader, hits []reader.Hit) error {
	return r.Guard(func() error {
		r.FetchHits(ctx, hits, segment.Parts{ID: true})
		for i, hit := range hits {
			m := r.Members[hit.Member]
			name, position := splitID(m.ID(int(hit.Row)))
			file, known := s.words.numbers[string(name)]
			if !known {
				return errs.Corrupt(m.Path(), "row %d points at no data file", hit.Row)
			}
			hits[i].Member, hits[i].Row = file, position
		}
		return nil
	})
}

// scoreText returns those of some rows of files that a part matches, with their scores.
func (s *Searcher) scoreText(
	ctx context.Context, r reader.Reader, part query.Scorer, rows []reader.Hit,
) (hits []reader.Hit, err error) {
	err = r.Guard(func() error {
		for _, row := range rows {
			if member, at, ok := r.Lookup(s.numbered[row.Member].TextID(row.Row)); ok {
				hits = append(hits, reader.Hit{Member: uint32(member), Row: uint32(at)})
			}
		}
		return nil
	})
	slices.SortFunc(hits, func(a, b reader.Hit) int {
		return cmp.Or(cmp.Compare(a.Member, b.Member), cmp.Compare(a.Row, b.Row))
	})
	if err == nil {
		hits, err = part.Score(ctx, r, hits)
	}
	if err != nil {
		return nil, err
	}
	return hits, s.toFiles(ctx, r, hits)
}

// besides returns the ranking's rows that aren't among some candidates, each once and with the similarity NaN.
func (r ranking) besides(candidates []Candidate) (others []Candidate) {
	seen := map[[2]uint32]bool{}
	for _, c := range candidates {
		seen[[2]uint32{c.File, c.Position}] = true
	}
	for _, hit := range slices.Concat(r.lists...) {
		if row := [2]uint32{hit.Member, hit.Row}; !seen[row] {
			seen[row] = true
			others = append(others, Candidate{hit.Member, hit.Row, float32(math.NaN()), true})
		}
	}
	return others
}

func hitsOf(candidates []Candidate) (hits []reader.Hit) {
	for _, c := range candidates {
		if !math.IsNaN(float64(c.Similarity)) {
			hits = append(hits, reader.Hit{Member: c.File, Row: c.Position, Similarity: c.Similarity})
		}
	}
	return hits
}

// fuse returns a query's best rows. If it has a vector, nearest are that part's candidates, and others has its
// scores for the rest.
func (b *batch) fuse(
	ctx context.Context, r reader.Reader, q Query, text ranking, nearest, others []Candidate,
) (ranked []Candidate, err error) {
	hits := text.lists[0]
	if q.hasVector() {
		fusion := query.Fusion{Parts: append([]query.Part{{Weight: 1}}, text.parts...),
			Method: q.Fusion, RankConstant: query.DefaultRankConstant}
		lists := append([][]reader.Hit{hitsOf(nearest)}, text.lists...)
		hits, err = fusion.Fuse(lists, b.K, func(part int, rows []reader.Hit) ([]reader.Hit, error) {
			if words, ok := fusion.Parts[part].Of.(query.Scorer); ok {
				return b.scoreText(ctx, r, words, rows)
			}
			return hitsOf(others), nil
		})
	}
	for _, hit := range hits {
		ranked = append(ranked, Candidate{File: hit.Member, Position: hit.Row, Similarity: hit.Similarity})
	}
	// Files' numbers depend on the index, and their paths don't.
	slices.SortFunc(ranked, func(x, y Candidate) int {
		return cmp.Or(cmp.Compare(y.Similarity, x.Similarity),
			strings.Compare(b.numbered[x.File].Path, b.numbered[y.File].Path), cmp.Compare(x.Position, y.Position))
	})
	return ranked[:min(b.K, len(ranked))], err
}
