package query

import (
	"context"
	"maps"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// Vector is a vector of any kind. Its column says which of the fields count.
type Vector struct {
	Dense   []float32
	Multi   [][]float32
	Indices []uint32
	Values  []float32
}

// Space is a column of vectors of any kind, and how to search it.
type Space struct {
	Nearest                     // has no Vector, Filter or Threshold
	Among, Corpus filter.Filter // as for Terms

	column  *segment.SchemaColumn
	idf     bool
	subsets subsets
}

// NewSpace finds the column that settings names.
func NewSpace(schema segment.Schema, settings Nearest) (Space, error) {
	at := schema.Find(settings.Column)
	if at < 0 || schema.Columns[at].Kind == segment.TextKind {
		_, err := schema.NeedKind(settings.Column, segment.DenseKind)
		return Space{}, err
	}
	return Space{Nearest: settings, column: &schema.Columns[at], idf: schema.Columns[at].IDF, subsets: subsets{}}, nil
}

// Stored returns a row's vector, if it has one. Under cosine a dense one has unit length, whatever it was given with.
func (s *Space) Stored(r reader.Reader, member, row int) (v Vector, ok bool, err error) {
	m, id := &r.Members[member], s.column.ID
	err = r.Guard(func() error {
		ok = m.Present(id).Has(row)
		r.FetchRow(member, row, segment.Parts{Vectors: true})
		switch {
		case !ok:
		case s.column.Kind == segment.DenseKind:
			stored, err := r.Vector(r.Context, id, member, row)
			v.Dense = narrowedAll(s.point(stored))
			return err
		case s.column.Kind == segment.MultivectorKind:
			v.Multi = m.Multivector(id).Decode(row)
		default:
			v.Indices, v.Values, ok = postings.DecodeSparse(m.Postings(id).Value(row))
			if !ok {
				return errs.Corrupt(m.Path(), "row %d: its sparse vector in column %q has a wrong size", row, s.Column)
			}
		}
		return nil
	})
	return v, ok, err
}

// point returns a dense vector as the column compares it.
func (s *Space) point(v []float32) []float64 {
	point := make([]float64, len(v))
	addTo(point, 1, v)
	if s.column.Codec.Metric == codec.Cosine {
		normalise(point)
	}
	return point
}

// check refuses a vector that the column could not hold.
func (s *Space) check(v Vector) error {
	kind := s.column.Kind
	if (v.Dense != nil) != (kind == segment.DenseKind) || (len(v.Multi) > 0) != (kind == segment.MultivectorKind) {
		return errs.Invalid("column %q needs a vector of its own kind, which is %s", s.Column, kind)
	}
	if kind == segment.SparseKind {
		_, err := postings.SparseQuery(v.Indices, v.Values, false)
		return err
	}
	var q codec.Query
	for _, one := range append([][]float32{v.Dense}, v.Multi...) {
		if one != nil && !s.lacksDirection(one) {
			if err := q.Prepare(s.column.Codec, one); err != nil {
				return err
			}
		}
	}
	return nil
}

// lacksDirection reports whether v is a zero vector under cosine, whose similarity to any other counts as 0.
func (s *Space) lacksDirection(v []float32) bool {
	c := s.column.Codec
	nonzero := func(x float32) bool { return x != 0 }
	return c.Metric == codec.Cosine && len(v) == c.Dim && !slices.ContainsFunc(v, nonzero)
}

// retriever returns the node that ranks rows by their scores for v.
func (s *Space) retriever(v Vector, limits Limits) (Scorer, error) {
	nearest := s.Nearest
	nearest.Vector, nearest.Filter, nearest.Threshold = v.Dense, limits.Filter, limits.Threshold
	switch s.column.Kind {
	case segment.SparseKind:
		q, err := postings.SparseQuery(v.Indices, v.Values, s.idf)
		columns := []*segment.SchemaColumn{s.column}
		return &Terms{
			Limits: limits, Explain: s.Explain, Among: s.Among, Corpus: s.Corpus,
			query: q, columns: columns, subsets: s.subsets,
		}, err
	case segment.MultivectorKind:
		if vectors := slices.DeleteFunc(slices.Clone(v.Multi), s.lacksDirection); len(vectors) > 0 {
			return &MaxSim{Nearest: nearest, Vectors: vectors}, nil
		}
	default:
		if !s.lacksDirection(v.Dense) {
			return &nearest, nil
		}
	}
	return &tied{limits, s.column}, nil
}

// compare sets each of dst to the similarity of a retriever's vector to that row. The rows are in their own order,
// and all have vectors.
func (s *Space) compare(ctx context.Context, r reader.Reader, by Scorer, rows []reader.Hit, dst []float64) error {
	hits, err := by.Score(ctx, r, slices.Clone(rows))
	clear(dst) // a sparse vector has no score for a row with which it shares no index
	for i, h := range hits {
		if rowKey(rows[i]) != rowKey(h) {
			i = placeOf(rows, h)
		}
		dst[i] = s.similarity(h)
	}
	return err
}

// similarity is a hit's own, but under L2, where it is minus the square of the distance.
// The difference of two such similarities is then linear in a row's dense vector, as it is under Dot.
func (s *Space) similarity(h reader.Hit) float64 {
	x := float64(h.Similarity)
	if c := s.column.Codec; c != nil && c.Metric == codec.L2 {
		return -x * x
	}
	return x
}

// sum returns the sum of some dense or sparse vectors, each times its weight.
func (s *Space) sum(vectors []Vector, weights []float64) (total Vector) {
	if s.column.Kind == segment.DenseKind {
		sums := make([]float64, s.column.Codec.Dim)
		for i, v := range vectors {
			addTo(sums, weights[i], v.Dense)
		}
		return Vector{Dense: narrowedAll(sums)}
	}
	sums := map[uint32]float64{}
	for i, v := range vectors {
		for at, index := range v.Indices {
			sums[index] += weights[i] * float64(v.Values[at])
		}
	}
	total.Indices = slices.Sorted(maps.Keys(sums))
	for _, index := range total.Indices {
		total.Values = append(total.Values, narrowed(sums[index]))
	}
	return total
}

func addTo[T float32 | float64](sums []float64, weight float64, v []T) {
	for i, x := range v {
		sums[i] += weight * float64(x)
	}
}

func narrowedAll(v []float64) []float32 {
	out := make([]float32, len(v))
	for i, x := range v {
		out[i] = narrowed(x)
	}
	return out
}

// tied gives the score 0 to every row that has a value in a column.
type tied struct {
	Limits
	column *segment.SchemaColumn
}

// Top implements Node.
func (t *tied) Top(ctx context.Context, r reader.Reader, k int, within filter.Filter) ([]reader.Hit, error) {
	if !t.passes(0) {
		return nil, checkK(k)
	}
	return ByID{Both(t.Filter, filter.HasVector(t.column.Name))}.Top(ctx, r, k, within)
}

// Score implements Scorer.
func (t *tied) Score(ctx context.Context, r reader.Reader, rows []reader.Hit) ([]reader.Hit, error) {
	if !t.passes(0) {
		return nil, nil
	}
	for i := range rows {
		rows[i].Score, rows[i].Similarity = 0, 0
	}
	return t.admitted(ctx, r, rows, t.column.ID)
}
