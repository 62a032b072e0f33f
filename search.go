package segivf

import (
	"context"
	"strings"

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
	// WithFields returns each hit's fields.
	WithFields bool

	// Recall is the share of the true nearest documents to aim at, on average. The default is 0.95.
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
}

// Hit is a document that a search found.
type Hit struct {
	ID     string
	Score  float32        // cosine similarity, the dot product, or the unsquared L2 distance
	Fields map[string]any // if the query asked for them
}

func (q *Query) inner() reader.Query {
	return reader.Query{
		Vector: q.Vector, Column: q.Column, K: q.K, Filter: q.Filter.f, Threshold: q.Threshold,
		Recall: q.Recall, Exact: q.Exact, Probes: q.Probes, Rerank: q.Rerank, Margin: q.Margin, Threads: q.Threads,
	}
}

// hitsOf copies hits out of their segments, with all the ids in one allocation.
func hitsOf(r reader.Reader, found []reader.Hit, withFields bool) (hits []Hit, err error) {
	size := 0
	for _, h := range found {
		size += len(r.Members[h.Member].ID(int(h.Row)))
	}
	var ids strings.Builder
	ids.Grow(size)
	hits = make([]Hit, len(found))
	for i, h := range found {
		start := ids.Len()
		ids.Write(r.Members[h.Member].ID(int(h.Row)))
		hits[i] = Hit{ID: ids.String()[start:], Score: h.Score}
		if withFields {
			if hits[i].Fields, err = fieldsOf(r.Members[h.Member], int(h.Row)); err != nil {
				return nil, err
			}
		}
	}
	return hits, nil
}

func search(ctx context.Context, r reader.Reader, q *Query) (hits []Hit, err error) {
	inner := q.inner()
	err = r.Search(ctx, &inner, func(found []reader.Hit) (err error) {
		hits, err = hitsOf(r, found, q.WithFields)
		return err
	})
	return hits, err
}

// Search returns the best hits first, and breaks ties by id.
func (v view) Search(ctx context.Context, q Query) (hits []Hit, err error) {
	err = v.read(func(r reader.Reader) (err error) {
		hits, err = search(ctx, r, &q)
		return err
	})
	return hits, err
}

// SearchBatch returns what Search would for each query, all from one view. It runs on the caller's
// goroutine. Queries that scan over a megabyte in one round read each cell once between them.
func (v view) SearchBatch(ctx context.Context, queries []Query) ([][]Hit, error) {
	inner, all := make([]reader.Query, len(queries)), make([][]Hit, len(queries))
	for i := range queries {
		inner[i] = queries[i].inner()
	}
	err := v.read(func(r reader.Reader) error {
		return r.SearchBatch(ctx, inner, func(i int, found []reader.Hit) (err error) {
			all[i], err = hitsOf(r, found, queries[i].WithFields)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}
