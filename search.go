package segivf

import (
	"context"
	"strings"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/reader"
)

// Query is a search for the nearest documents. Only Vector and K are needed.
type Query struct {
	Vector []float32
	Column string // the vector column to search
	K      int    // the number of hits; there are fewer only if fewer documents qualify
	Filter Filter

	// Threshold, if set, keeps only hits with a strictly better score.
	Threshold *float32
	// WithFields returns each hit's fields, and WithVectors its vectors.
	WithFields, WithVectors bool
	// Offset skips that many hits. While the index is unchanged, no document is on two pages of the same K.
	// One that an early page missed comes on a later one, where it may beat the scores before it.
	Offset int

	// Recall is the share of the true nearest documents to aim at, on average, whatever the query and
	// the filter. The default is 0.95.
	Recall float64
	// Exact scores every document, at the column's precision.
	Exact bool
	// Probes fixes the number of cells scanned, over all segments, in place of Recall's choice.
	// Segments of one cell are always scanned, and so are more cells while there are under K hits.
	Probes int
	// Rerank fixes the number of documents that get their final score, at no less than K.
	// Without Probes, a few times K more are scored on the way, to learn where to stop.
	// By default, reranking goes on until the coarse codes' error bound rules out the rest.
	Rerank int
	// Margin, from 0 to 1, skips cells whose centroid is over 1/Margin times as far as the nearest.
	Margin float64
	// Threads lets one large search use that many goroutines. It changes no result.
	Threads int

	// Explain, if not nil, is overwritten with what the search did. That changes no hit, and costs a few microseconds.
	Explain *Explanation
}

// Hit is a document that a search found.
type Hit struct {
	ID     string
	Score  float32        // cosine similarity, the dot product, or the unsquared L2 distance
	Fields map[string]any // if the query asked for them

	// Vector and Vectors are as Get gives them, if the query asked for them.
	Vector  []float32
	Vectors map[string][]float32
}

// tree returns the retriever and the steps that the query stands for, and empties its explanation.
func (q *Query) tree() query.Node {
	if q.Explain != nil {
		*q.Explain = Explanation{}
	}
	nearest := &query.Nearest{
		Vector: q.Vector, Column: q.Column, Filter: q.Filter.f, Threshold: q.Threshold,
		Recall: q.Recall, Exact: q.Exact, Probes: q.Probes, Rerank: q.Rerank, Margin: q.Margin, Threads: q.Threads,
		Explain: (*reader.Explanation)(q.Explain),
	}
	if q.Offset == 0 {
		return nearest
	}
	return query.Page{Of: nearest, Offset: q.Offset, Exact: q.Exact}
}

// hitsOf copies hits out of their segments, with all the ids in one allocation. Call it under Guard.
func (q *Query) hitsOf(r reader.Reader, found []reader.Hit) ([]Hit, error) {
	size := 0
	for _, h := range found {
		size += len(r.Members[h.Member].ID(int(h.Row)))
	}
	var ids strings.Builder
	ids.Grow(size)
	hits := make([]Hit, len(found))
	for i, h := range found {
		hit, start := &hits[i], ids.Len()
		ids.Write(r.Members[h.Member].ID(int(h.Row)))
		hit.ID, hit.Score = ids.String()[start:], h.Score
		if q.WithFields || q.WithVectors {
			d, err := docOf(r, int(h.Member), int(h.Row), q.WithFields, q.WithVectors)
			if err != nil {
				return nil, err
			}
			hit.Fields, hit.Vector, hit.Vectors = d.Fields, d.Vector, d.Vectors
		}
	}
	return hits, nil
}

// Search returns the best hits first, and breaks ties by id.
func (v view) Search(ctx context.Context, q Query) (hits []Hit, err error) {
	err = v.read(func(r reader.Reader) error {
		return query.Run(ctx, r, []query.Request{{Tree: q.tree(), K: q.K}}, func(_ int, found []reader.Hit) error {
			v.offer(r, &q, found)
			hits, err = q.hitsOf(r, found)
			return err
		})
	})
	return hits, err
}

// SearchBatch returns what Search would for each query, all from one view. It runs on the caller's
// goroutine. Queries that scan over a megabyte in one round read each cell once between them.
// Neighbours in the list that score every match of the same filter, as under Exact, do so as one matrix product.
func (v view) SearchBatch(ctx context.Context, queries []Query) ([][]Hit, error) {
	requests, all := make([]query.Request, len(queries)), make([][]Hit, len(queries))
	for i := range queries {
		requests[i] = query.Request{Tree: queries[i].tree(), K: queries[i].K}
	}
	err := v.read(func(r reader.Reader) error {
		return query.Run(ctx, r, requests, func(i int, found []reader.Hit) (err error) {
			v.offer(r, &queries[i], found)
			all[i], err = queries[i].hitsOf(r, found)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Group is the best hits that share a value.
type Group struct {
	Key  any // a string, a bool or a number; a whole number is an int64 if it fits
	Hits []Hit
}

// SearchGroups returns the q.K best groups of documents with the same value at a path, each with up
// to size hits. Groups go by their best hit. A document with an array joins the group of each
// element, and one with no value joins none. Groups have no pages, so q.Offset must be 0.
func (v view) SearchGroups(ctx context.Context, q Query, path string, size int) ([]Group, error) {
	return v.searchGroups(ctx, q, query.Grouping{Of: q.tree(), Path: path, Size: size})
}

// SearchKeywordGroups is SearchGroups by Qdrant's rules. Only strings and integers are keys, and a document with
// any other value at the path joins no group. If q has no Vector, documents rank by id, with a score of 0.
func (v view) SearchKeywordGroups(ctx context.Context, q Query, path string, size int) ([]Group, error) {
	grouping := query.Grouping{Of: q.tree(), Path: path, Size: size, Keywords: true}
	if q.Vector == nil {
		grouping.Of = query.ByID{Filter: q.Filter.f}
	}
	return v.searchGroups(ctx, q, grouping)
}

func (v view) searchGroups(ctx context.Context, q Query, grouping query.Grouping) ([]Group, error) {
	if q.Offset != 0 {
		return nil, errs.Invalid("Offset is %d, and groups have no pages", q.Offset)
	}
	var groups []Group
	err := v.read(func(r reader.Reader) error {
		found, err := grouping.Top(ctx, r, q.K)
		if err != nil {
			return err
		}
		return r.Guard(func() error {
			for _, group := range found {
				hits, err := q.hitsOf(r, group.Hits)
				if err != nil {
					return err
				}
				groups = append(groups, Group{group.Key, hits})
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return groups, nil
}
