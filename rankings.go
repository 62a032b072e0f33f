package segivf

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/query"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// This file has the rankings that go beyond a vector and a text: by examples, for diversity, and by a function.

// Examples ranks the documents of a vector column by how like some examples they are, and how unlike others.
// There may be up to 1,024. No document that one of them names is a hit.
type Examples struct {
	Positive, Negative []Example
	Strategy           Strategy
	Target             *Example // only for Pairs
}

// Example is a document's id, or else a vector of the column's kind. An absent id gives ErrNotFound.
type Example struct {
	ID          string
	Vector      []float32
	Sparse      SparseVector
	Multivector [][]float32
	Weight      float32 // under SumScores, above 0; the default is 1
}

// Strategy is how examples rank documents. It builds on a document's similarity to each example, which is its score
// for that vector; but under L2 it is minus the squared distance, and under L1 minus the distance.
// The similarity to a zero vector under Cosine is 0. Below, s(x) is (x / (1 + |x|) + 1) / 2, which lies from 0 to 1.
type Strategy uint8

// The strategies.
const (
	// Average, the default, is a plain search for the mean of the positive examples, plus its difference from the
	// mean of the negative ones. Multivectors are joined instead, with the negative ones negated.
	// Under Cosine a longer Vector weighs more, and a document's counts as being of unit length.
	Average Strategy = iota
	// BestScore is s of the similarity to the closest example, negated if that is a negative one.
	BestScore
	// SumScores adds the similarities to the positive examples and subtracts the others, each times its Weight.
	SumScores
	// Pairs takes the examples in pairs, Positive[i] with Negative[i]. With a Target, each pair adds 1 for a document
	// that is closer to its positive example and -1 for one that is closer to the other, and s of the similarity to
	// the target is added. With none, a pair adds only for a document that is closer to its negative example by some
	// d, and adds -d / (1 + d). All documents on the right side of every pair thus tie at 0.
	Pairs
)

// MMR reorders the hits of a query that has just one of Vector, Sparse and Multivector, by maximal marginal relevance.
// The best comes first. Each next one has the most of (1 - Diversity) × its similarity to the query - Diversity × its
// highest similarity to a hit before it. Similarities are as for a Strategy, with no IDF. Hits keep their scores.
type MMR struct {
	Diversity  float32 // from 0 to 1
	Candidates int     // how many of the best documents to choose from; the default is 4 × K
}

// space returns the vector column that a query names, which may be the index's only one.
func (t *tree) space(q *Query) (query.Space, error) {
	column := q.Column
	if column == "" && t.schema.Find("") < 0 {
		var names []string
		for _, kind := range []segment.Kind{segment.DenseKind, segment.SparseKind, segment.MultivectorKind} {
			names = append(names, t.schema.Names(kind)...)
		}
		if len(names) == 1 {
			column = names[0]
		}
	}
	space, err := query.NewSpace(*t.schema, *t.nearest(q, column, query.Limits{}))
	space.Among, space.Corpus = t.among, q.Corpus.f
	return space, err
}

// all returns the examples in the order that the engine takes.
func (e *Examples) all() []Example {
	all := slices.Concat(e.Positive, e.Negative)
	if e.Target != nil {
		all = append(all, *e.Target)
	}
	return all
}

// others matches the documents that no example names.
func (e *Examples) others() filter.Filter {
	var ids []string
	for _, example := range e.all() {
		if example.ID != "" {
			ids = append(ids, example.ID)
		}
	}
	if ids == nil {
		return filter.Filter{}
	}
	return filter.Not(filter.IDs(ids...))
}

// like translates a query's examples.
func (t *tree) like(q *Query, limits query.Limits) (query.Node, error) {
	space, err := t.space(q)
	if err != nil {
		return nil, err
	}
	all := q.Examples.all()
	if len(all) > query.MaxExamples {
		return nil, errs.Invalid("the query has %d examples, and the limit is %d", len(all), query.MaxExamples)
	}
	e := query.Examples{
		Strategy: query.Strategy(q.Examples.Strategy),
		Positive: len(q.Examples.Positive), Negative: len(q.Examples.Negative),
	}
	for i, example := range all {
		v, err := t.vectorOf(&space, example)
		if err != nil {
			return nil, fmt.Errorf("example %d: %w", i, err)
		}
		weight := float64(cmp.Or(example.Weight, 1))
		if i >= e.Positive {
			weight = -weight
		}
		e.Vectors, e.Weights = append(e.Vectors, v), append(e.Weights, weight)
	}
	return space.Like(e, limits)
}

func (e *Example) given() query.Vector {
	return query.Vector{Dense: e.Vector, Multi: e.Multivector, Indices: e.Sparse.Indices, Values: e.Sparse.Values}
}

func (t *tree) vectorOf(space *query.Space, e Example) (query.Vector, error) {
	if err := checkWeight(e.Weight); err != nil || e.ID == "" {
		return e.given(), err
	}
	var member, row int
	var found bool
	err := t.reader.Guard(func() error {
		member, row, found = t.reader.Lookup(t.ids.stored(t.reader, e.ID))
		return nil
	})
	if err != nil || !found {
		return query.Vector{}, cmp.Or(err, fmt.Errorf("%w: %.64q", ErrNotFound, e.ID))
	}
	stored, found, err := space.Stored(t.reader, member, row)
	if err == nil && !found {
		err = fmt.Errorf("%w: %.64q has no vector in column %q", ErrNotFound, e.ID, space.Column)
	}
	return stored, err
}

// diverse translates a query that has MMR.
func (t *tree) diverse(q *Query) (query.Node, error) {
	const candidatesPerHit = 4
	mmr := *q.MMR
	mmr.Candidates = cmp.Or(mmr.Candidates, candidatesPerHit*min(q.K, math.MaxInt32/candidatesPerHit))
	switch {
	case q.Text != "" || q.Examples != nil || q.vectors() != 1:
		return nil, errs.Invalid("MMR needs a query with just one of Vector, Sparse and Multivector")
	case !(mmr.Diversity >= 0 && mmr.Diversity <= 1) || mmr.Candidates < 1 || q.Offset < 0:
		return nil, errs.Invalid("MMR needs a Diversity (%v) from 0 to 1, Candidates (%d) or a K above 0, "+
			"and an Offset (%d) that is not negative", mmr.Diversity, mmr.Candidates, q.Offset)
	}
	// The vector serves as an example, as each hit's will.
	own, plain := Example{Vector: q.Vector, Sparse: q.Sparse, Multivector: q.Multivector}, *q
	plain.Vector, plain.Sparse, plain.Multivector, plain.MMR = nil, SparseVector{}, nil, nil
	plain.Examples = &Examples{Positive: []Example{own}}
	if q.hasSparse() {
		plain.Column = t.columnOf(segment.SparseKind, q.Column)
	} else if q.Multivector != nil {
		plain.Column = t.columnOf(segment.MultivectorKind, q.Column)
	}
	of, err := t.node(&plain)
	if err != nil {
		return nil, err
	}
	space, err := t.space(&plain)
	return &query.Diverse{
		Of: of, Space: space, Vector: own.given(),
		Diversity: float64(mmr.Diversity), Candidates: mmr.Candidates, Offset: q.Offset,
	}, err
}

// Candidate is a document that a query's From has brought to its Rescore. It is valid only during that call.
type Candidate struct {
	ID     string
	Fields map[string]any
	// Scores has its score in each of From, or NaN where that query did not bring it.
	Scores []float32

	passes func(Filter) (bool, error)
}

// Matches reports whether the document matches a filter.
func (c Candidate) Matches(f Filter) (bool, error) { return c.passes(f) }

// rescoring returns the step that ranks the candidates of some parts by a caller's function.
func (t *tree) rescoring(from []query.Part, limits query.Limits, rescore func(Candidate) (float32, error)) query.Node {
	v := view{ids: t.ids.remembering()}
	score := func(ctx context.Context, r reader.Reader, row reader.Hit, scores []float32) (float32, error) {
		var d Doc
		err := r.Guard(func() (err error) {
			d, err = v.docOf(r, int(row.Member), int(row.Row), parts{fields: true})
			return err
		})
		if err != nil {
			return 0, err
		}
		passes := func(f Filter) (bool, error) { return query.Passes(ctx, r, row, v.ids.filter(r, f.f)) }
		return rescore(Candidate{d.ID, d.Fields, scores, passes})
	}
	return &query.Custom{Parts: from, Limits: limits, Score: score}
}
