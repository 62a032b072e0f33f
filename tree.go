package segivf

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

const (
	maxQueries = 256 // in one Query, with all that From holds
	maxPages   = 2   // queries with an Offset, one within another; each runs what it holds several times
	maxWeight  = 1e15
)

// tree is the retrievers and the steps that a Query stands for.
type tree struct {
	root   query.Node
	texts  []*query.Terms // for highlights
	ledger *query.Ledger  // nil unless the query is to be explained
	order  *query.ByField // the last that was translated, which is the root's own if that has an Order

	reader  reader.Reader
	ids     spelling
	schema  *segment.Schema
	explain *reader.Explanation
	queries int
	pages   int           // around the query that is being translated
	among   filter.Filter // the tenant whose statistics count in the query that is being translated
}

// tree translates the query for an index's columns, and empties its explanation.
func (q *Query) tree(r reader.Reader, ids spelling) (t tree, err error) {
	t.reader, t.ids, t.schema, t.explain = r, ids, &r.Schema, (*reader.Explanation)(q.Explain)
	if q.Explain != nil {
		*q.Explain, t.ledger = Explanation{}, new(query.Ledger)
	}
	t.root, err = t.paged(q)
	return t, err
}

// onlyVector reports whether nothing but Vector can rank the documents.
func (q *Query) onlyVector() bool {
	return q.Text == "" && !q.hasSparse() && q.Multivector == nil && len(q.From) == 0 &&
		q.Examples == nil && q.MMR == nil && q.Rescore == nil && !q.lists()
}

// vectors counts the query's own vectors.
func (q *Query) vectors() int {
	return countTrue(q.Vector != nil, q.hasSparse(), q.Multivector != nil, q.Examples != nil)
}

func (q *Query) lists() bool { return q.Order != nil || q.Random }

func (q *Query) hasSparse() bool { return q.Sparse.Indices != nil || q.Sparse.Values != nil }

func (t *tree) paged(q *Query) (query.Node, error) {
	if q.MMR != nil {
		return t.diverse(q)
	}
	if q.Offset == 0 {
		return t.node(q)
	}
	if t.pages == maxPages {
		return nil, errs.Invalid("at most %d queries that lie one within another can have an Offset", maxPages)
	}
	t.pages++
	node, err := t.node(q)
	t.pages--
	if err != nil {
		return nil, err
	}
	_, missesNothing := node.(*query.Terms)
	missesNothing = missesNothing || q.lists() || q.Exact && q.vectors() == 1 && q.Text == "" && len(q.From) == 0
	return query.Page{Of: node, Offset: q.Offset, Exact: missesNothing}, nil
}

func (t *tree) node(q *Query) (query.Node, error) {
	if q.TenantStatistics && t.among.IsZero() {
		tenant, ok := t.schema.TenantOf(q.Filter.f)
		if !ok {
			return nil, errs.Invalid("TenantStatistics needs a filter for one value of the tenant field, which is %q",
				t.schema.Tenant)
		}
		t.among = tenant.Equal
		defer func() { t.among = filter.Filter{} }()
	}
	if q.onlyVector() && (q.Vector != nil || !t.mayBeEmpty(q)) {
		return t.nearest(q, q.Column, query.Limits{Filter: q.Filter.f, Threshold: q.Threshold}), nil
	}
	if err := q.check(); err != nil {
		return nil, err
	}
	limits := query.Limits{Filter: q.Filter.f, Threshold: q.Threshold}
	own, err := t.retrievers(q, &limits)
	if err != nil {
		return nil, err
	}
	from, err := t.parts(q.From)
	switch {
	case err != nil:
		return nil, err
	case q.Rescore != nil:
		return t.rescoring(from, limits, q.Rescore), nil
	case q.lists():
		return t.listing(q, from), nil
	case len(own) == 1 && from == nil:
		return own[0].Of, nil
	case len(own) == 1:
		by := own[0].Of.(query.Scorer)
		return &query.Rescore{Parts: from, By: by, Name: own[0].Name, Filter: limits.Filter, Ledger: t.ledger}, nil
	case len(own) > 1 && from != nil:
		return nil, errs.Invalid("a query that rescores From has just one vector or text of its own")
	}
	return &query.Fusion{
		Parts: append(own, from...), Method: query.Method(q.Fusion), Limits: limits, Ledger: t.ledger,
		RankConstant: cmp.Or(q.RankConstant, query.DefaultRankConstant),
	}, nil
}

// mayBeEmpty reports whether a query that asks for nothing may be an empty text or sparse vector, and no mistake.
func (t *tree) mayBeEmpty(q *Query) bool {
	kind := t.kindOf(q.Column)
	return kind == segment.TextKind || kind == segment.SparseKind ||
		q.Column == "" && len(t.schema.Names(segment.TextKind))+len(t.schema.Names(segment.SparseKind)) > 0
}

func (t *tree) kindOf(column string) segment.Kind {
	if at := t.schema.Find(column); at >= 0 {
		return t.schema.Columns[at].Kind
	}
	return ""
}

func (q *Query) check() error {
	switch {
	case q.Match > Syntax || q.Fusion > WeightedSum:
		return errs.Invalid("Match (%d) or Fusion (%d) is unknown", q.Match, q.Fusion)
	case q.RankConstant < 0:
		return errs.Invalid("RankConstant is %d, and cannot be negative", q.RankConstant)
	case q.Examples != nil && q.Vector != nil:
		return errs.Invalid("a query has either Vector or Examples")
	case countTrue(q.Rescore != nil, q.Order != nil, q.Random, q.vectors() > 0 || q.Text != "") > 1:
		return errs.Invalid("a query with Rescore, Order or Random has nothing else to rank by")
	case q.Rescore != nil && len(q.From) == 0:
		return errs.Invalid("Rescore needs a From")
	case q.Order != nil && q.Order.Path == "" && (q.Order.Descending || q.Order.From != nil):
		return errs.Invalid("an Order that is Descending or has a From needs a Path")
	case q.lists() && q.Threshold != nil:
		return errs.Invalid("a query with Order or Random has no scores, and so no Threshold")
	}
	return nil
}

// parts translates the queries that bring candidates.
func (t *tree) parts(from []Query) (parts []query.Part, err error) {
	t.queries += len(from)
	if t.queries >= maxQueries {
		return nil, errs.Invalid("a query holds at most %d queries, itself included", maxQueries)
	}
	for i := range from {
		q := &from[i]
		part := query.Part{Name: fmt.Sprintf("From[%d]", i), K: q.K, Weight: cmp.Or(q.Weight, 1)}
		err = checkWeight(q.Weight)
		if err == nil {
			part.Of, err = t.paged(q)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", part.Name, err)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func checkWeight(weight float32) error {
	if weight >= 0 && weight <= maxWeight {
		return nil
	}
	return errs.Invalid("Weight is %v, and must be above 0 and at most %g", weight, maxWeight)
}

// listing translates a query that has Order or Random.
func (t *tree) listing(q *Query, from []query.Part) query.Node {
	var list query.Node = query.ByID{Filter: q.Filter.f}
	switch {
	case q.Random:
		list = query.Sample{Filter: q.Filter.f}
	case q.Order.Path != "":
		order := reader.Order{Path: q.Order.Path, Descending: q.Order.Descending, From: q.Order.From}
		t.order = &query.ByField{Order: order, Filter: q.Filter.f}
		list = t.order
	}
	if from != nil {
		list = &query.Among{Parts: from, By: list, Filter: q.Filter.f}
	}
	return list
}

// retrievers translates the query's own vectors and text. It adds to limits what the text's syntax asks for. If
// there is just one retriever, that takes the limits.
func (t *tree) retrievers(q *Query, limits *query.Limits) (parts []query.Part, err error) {
	const usualParts = 3
	parts = make([]query.Part, 0, usualParts)
	var words *query.Terms
	if q.Text != "" {
		words, err = t.words(q, &limits.Filter)
		if err != nil {
			return nil, err
		}
	}
	if q.Examples != nil {
		limits.Filter = query.Both(limits.Filter, t.ids.filter(t.reader, q.Examples.others()))
	}
	vectors := q.vectors()
	if q.Column != "" && vectors == 0 && words != nil {
		if _, err := t.schema.NeedKind(q.Column, segment.TextKind); err != nil {
			return nil, err
		}
	}
	var each query.Limits
	if vectors+countTrue(words != nil) == 1 {
		each = *limits
	}
	add := func(name string, node query.Node) { parts = append(parts, query.Part{Name: name, Of: node, Weight: 1}) }
	column := q.Column // that of the first vector
	if q.Vector != nil {
		add("Vector", t.nearest(q, column, each))
		column = ""
	}
	if q.Examples != nil {
		like, err := t.like(q, each)
		if err != nil {
			return nil, err
		}
		add("Examples", like)
		column = ""
	}
	if q.Multivector != nil {
		nearest := t.nearest(q, t.columnOf(segment.MultivectorKind, column), each)
		add("Multivector", &query.MaxSim{Nearest: *nearest, Vectors: q.Multivector})
		column = ""
	}
	if q.hasSparse() {
		column = t.columnOf(segment.SparseKind, column)
		sparse, err := query.Sparse(*t.schema, column, q.Sparse.Indices, q.Sparse.Values)
		if err != nil {
			return nil, err
		}
		sparse.Limits, sparse.Explain, sparse.Among, sparse.Corpus = each, t.explain, t.among, q.Corpus.f
		add("Sparse", sparse)
	}
	if words != nil {
		words.Limits = each
		add("Text", words)
	}
	if len(parts) > 1 && words != nil && q.Fusion == Balanced && q.Match != Phrase {
		if identifiers := words.Identifiers(); identifiers != nil {
			parts = append(parts, query.Part{Name: "Identifiers", Of: identifiers, Weight: 1, Decisive: true})
		}
	}
	return parts, nil
}

func countTrue(all ...bool) int {
	return len(slices.DeleteFunc(all, func(is bool) bool { return !is }))
}

// columnOf returns the name, unless that is empty and the index has just one column of the kind.
func (t *tree) columnOf(kind segment.Kind, name string) string {
	if names := t.schema.Names(kind); name == "" && len(names) == 1 {
		return names[0]
	}
	return name
}

func (t *tree) nearest(q *Query, column string, limits query.Limits) *query.Nearest {
	return &query.Nearest{
		Vector: q.Vector, Column: column, Filter: limits.Filter, Threshold: limits.Threshold,
		Recall: q.Recall, Exact: q.Exact, Probes: q.Probes, Rerank: q.Rerank, Margin: q.Margin, Threads: q.Threads,
		Explain: t.explain,
	}
}

// words translates the query's text, and narrows a filter by its syntax.
func (t *tree) words(q *Query, narrowed *filter.Filter) (*query.Terms, error) {
	weights := q.TextColumns
	if len(weights) == 0 && q.Vector == nil && t.kindOf(q.Column) == segment.TextKind {
		weights = map[string]float32{q.Column: 1}
	}
	words, asked, err := query.Text(*t.schema, q.Text, postings.Mode(q.Match), weights)
	if err != nil {
		return nil, err
	}
	words.Explain, words.Among, words.Corpus, t.texts = t.explain, t.among, q.Corpus.f, append(t.texts, words)
	*narrowed = query.Both(*narrowed, asked)
	return words, nil
}
