package segivf

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/reader"
)

// Query is a search for the best documents. Only K and one of Vector, Text, Sparse, Multivector, Examples and From are
// needed. With several of the first five it is a hybrid query, which fuses their rankings.
type Query struct {
	Vector []float32
	Column string // the column to search; in a hybrid query, that of Vector, or else Multivector, or else Sparse
	K      int    // the number of hits; there are fewer only if fewer documents qualify
	Filter Filter

	// Threshold, if set, keeps only hits with a strictly better score.
	Threshold *float32
	// WithFields returns each hit's fields, and WithVectors its vectors.
	WithFields, WithVectors bool
	// OnlyFields, if not nil, returns just the top-level fields of these names, and OnlyVectors just the vectors of
	// these columns. They need no WithFields or WithVectors.
	OnlyFields, OnlyVectors []string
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
	// Each hit then has its Shares too.
	Explain *Explanation

	// Text ranks the documents that match it by BM25. If it is empty or has only stop words, it finds nothing.
	Text  string
	Match Match
	// TextColumns names the text columns to search, each with a weight above 0. The default is all, with the weight 1.
	TextColumns map[string]float32
	// TenantStatistics scores texts, and sparse vectors with IDF, as if the index held only the documents of the
	// tenant that Filter needs. Other tenants then have no effect on the scores. It holds for the queries in From too.
	TenantStatistics bool
	// WithHighlights returns where the words of Text, and of the texts in From, lie in each hit.
	WithHighlights bool

	// Sparse ranks the documents that share an index with it, by the dot product. Multivector ranks by MaxSim: the
	// sum, over its vectors, of the best score with any of the document's. Neither needs a Column if the index has
	// just one of its kind.
	Sparse      SparseVector
	Multivector [][]float32
	// Corpus, unless it is zero, is the documents that count in the statistics of this query's Text, and of its sparse
	// vectors with IDF. It does not say which documents can be hits.
	Corpus Filter

	// Examples ranks by several vectors or documents at once, in Column, which an index with one column of vectors
	// doesn't need. It takes the place of Vector.
	Examples *Examples
	MMR      *MMR // makes the hits less alike

	// From holds queries that bring candidates, from the same view and under this query's Filter. If this query has
	// a vector or text of its own, it rescores them, and otherwise it fuses their rankings. Each brings its K best;
	// with a K of 0, as many as this query needs. They may have a From of their own, up to 256 queries in all.
	// Their Explain, WithFields, WithVectors and WithHighlights are ignored.
	From         []Query
	Fusion       Fusion
	RankConstant int     // of RRF; the default is 60
	Weight       float32 // of a query in From, above 0; the default is 1

	// A query with no vector or text of its own may have one of these three. Rescore gives each candidate of From its
	// score, which must be finite. It runs on the caller's goroutine, and its error ends the search.
	Rescore func(Candidate) (float32, error) `json:"-"`
	// Order lists documents by a field, or by id if it is zero, and Random takes them at random. With a From, only its
	// candidates are listed. Every hit has the score 0.
	Order  *Order
	Random bool
}

// Hit is a document that a search found.
type Hit struct {
	ID     string
	Score  float32        // cosine similarity, the dot product, a distance, BM25, or a sum of shares
	Fields map[string]any // if the query asked for them

	// These are as Get gives them, if the query asked for vectors.
	Vector       []float32               `json:",omitzero"`
	Vectors      map[string][]float32    `json:",omitzero"`
	Sparse       map[string]SparseVector `json:",omitzero"`
	Multivectors map[string][][]float32  `json:",omitzero"`

	// OrderValue is as in [Sorted], if the query has an Order by a field. Of several, it is the first in that order.
	OrderValue any `json:",omitzero"`

	Highlights []Highlight `json:",omitzero"` // if the query asked for them
	Shares     []Share     `json:",omitzero"` // of Score, if the query has Explain and is more than a vector
}

func (q *Query) parts() parts { return parts{q.WithFields, q.WithVectors, q.OnlyFields, q.OnlyVectors} }

// treeOf translates a query, which it may change.
func (v view) treeOf(r reader.Reader, q *Query) (tree, error) {
	if err := q.parts().check(&r.Schema); err != nil {
		return tree{}, err
	}
	v.ids.query(r, q, maxQueries)
	return q.tree(r, v.ids)
}

// hitsOf copies hits out of their segments, with all the ids in one allocation. Call it under Guard.
func (v view) hitsOf(ctx context.Context, r reader.Reader, q *Query, t *tree, found []reader.Hit) ([]Hit, error) {
	r.FetchHits(ctx, found, q.parts().fetched(q.WithHighlights))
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
		if p := q.parts(); p.hasFields() || p.hasVectors() || v.ids.form != storedIDs {
			d := Doc{ID: hit.ID}
			if err := v.complete(&d, r, int(h.Member), int(h.Row), p); err != nil {
				return nil, err
			}
			hit.ID, hit.Fields, hit.Vector, hit.Vectors = d.ID, d.Fields, d.Vector, d.Vectors
			hit.Sparse, hit.Multivectors = d.Sparse, d.Multivectors
		}
		if q.Order != nil && q.Order.Path != "" {
			hit.OrderValue = t.order.Value(h)
		}
		if q.WithHighlights {
			hit.Highlights = highlightsOf(query.Highlights(t.texts, r.Members[h.Member].Fields(int(h.Row))))
		}
		if t.ledger != nil {
			shares, err := t.ledger.Shares(ctx, r, t.root, h)
			if err != nil {
				return nil, err
			}
			hit.Shares = sharesOf(shares)
		}
	}
	return hits, nil
}

// Search returns the best hits first, and breaks ties by id.
func (v view) Search(ctx context.Context, q Query) (hits []Hit, err error) {
	err = v.read(ctx, func(r reader.Reader) error {
		t, err := v.treeOf(r, &q)
		if err != nil {
			return err
		}
		return query.Run(ctx, r, []query.Request{{Tree: t.root, K: q.K}}, func(_ int, found []reader.Hit) error {
			v.offer(r, &q, found)
			hits, err = v.hitsOf(ctx, r, &q, &t, found)
			return err
		})
	})
	return hits, err
}

// SearchBatch returns what Search would for each query, all from one view. It runs on the caller's
// goroutine. Queries that scan over a megabyte in one round read each cell once between them.
// Neighbours in the list that score every match of the same filter, as under Exact, do so as one matrix product.
func (v view) SearchBatch(ctx context.Context, queries []Query) ([][]Hit, error) {
	if v.ids.form != storedIDs {
		queries, v.ids = slices.Clone(queries), v.ids.remembering()
	}
	requests, all := make([]query.Request, len(queries)), make([][]Hit, len(queries))
	err := v.read(ctx, func(r reader.Reader) (err error) {
		trees := make([]tree, len(queries))
		for i := range queries {
			trees[i], err = v.treeOf(r, &queries[i])
			if err != nil {
				return fmt.Errorf("query %d: %w", i, err)
			}
			requests[i] = query.Request{Tree: trees[i].root, K: queries[i].K}
		}
		return query.Run(ctx, r, requests, func(i int, found []reader.Hit) (err error) {
			v.offer(r, &queries[i], found)
			all[i], err = v.hitsOf(ctx, r, &queries[i], &trees[i], found)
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
	return v.searchGroups(ctx, q, query.Grouping{Path: path, Size: size})
}

func (v view) searchGroups(ctx context.Context, q Query, grouping query.Grouping) ([]Group, error) {
	if q.Offset != 0 {
		return nil, errs.Invalid("Offset is %d, and groups have no pages", q.Offset)
	}
	var groups []Group
	err := v.read(ctx, func(r reader.Reader) error {
		t, err := v.treeOf(r, &q)
		if err != nil {
			return err
		}
		grouping.Of, grouping.InOrder = t.root, q.lists()
		grouping.Partial = grouping.Keywords && len(q.From) > 0 || q.MMR != nil
		if grouping.Keywords && q.Vector == nil && q.onlyVector() {
			grouping.Of = query.ByID{Filter: q.Filter.f}
		}
		found, err := grouping.Top(ctx, r, q.K)
		if err != nil {
			return err
		}
		return r.Guard(func() error {
			for _, group := range found {
				hits, err := v.hitsOf(ctx, r, &q, &t, group.Hits)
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

// offer lets the audit sample a search. A later page is not meant to hold the best hits, so it has no recall.
func (v view) offer(r reader.Reader, q *Query, found []reader.Hit) {
	if v.audit != nil && !q.Exact && q.Offset == 0 && q.Vector != nil && q.onlyVector() {
		asked := reader.Query{Vector: q.Vector, Column: q.Column, K: q.K, Filter: q.Filter.f, Threshold: q.Threshold}
		v.audit.Offer(r, asked, found)
	}
}
