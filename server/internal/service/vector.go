package service

import (
	"fmt"
	"math"
	"slices"

	"github.com/segivf/segivf"
)

// Vector is a vector of any kind, or a document that stands for one. At most one field is set.
type Vector struct {
	Dense    []float32
	Multi    [][]float32
	Sparse   *segivf.SparseVector
	Document *Document
}

// Vectors are a point's vectors by name. The unnamed one is "".
type Vectors map[string]Vector

// IsZero reports whether v is no vector at all.
func (v Vector) IsZero() bool {
	return v.Dense == nil && v.Multi == nil && v.Sparse == nil && v.Document == nil
}

// flaw returns what is wrong with v in any collection, and the path of that within v. It is "" if nothing is.
func (v Vector) flaw() (path, why string) {
	switch {
	case v.Dense != nil && len(v.Dense) == 0:
		return "", "dense vector must not be empty"
	case v.Multi != nil && len(v.Multi) == 0:
		return ".data", "multi vector must not be empty"
	case v.Document != nil && v.Document.Model == "":
		return ".model", "must be at least 1 characters"
	case v.Sparse != nil && len(v.Sparse.Indices) != len(v.Sparse.Values):
		return ".values", "Validation error: must be the same length as indices [{}]"
	case v.Sparse != nil && repeats(v.Sparse.Indices):
		return ".indices", "Validation error: must be unique [{}]"
	}
	for _, part := range v.Multi {
		switch {
		case len(part) == 0:
			return ".data", "all vectors must be non-empty"
		case len(part) != len(v.Multi[0]):
			const format = "all vectors must have the same dimension, found vector with dimension %d"
			return ".data", fmt.Sprintf(format, len(part))
		}
	}
	return "", ""
}

func repeats(indices []uint32) bool {
	sorted := slices.Clone(indices)
	slices.Sort(sorted)
	return len(slices.Compact(sorted)) < len(indices)
}

func (c *Call) hasColumns(names ...string) error {
	for _, name := range names {
		if _, ok := c.columns[name]; !ok {
			return Invalid.Errorf("Wrong input: Not existing vector name error: %.255s", name)
		}
	}
	return nil
}

// hasVectors refuses a column whose points can't be compared with each other.
func (c *Call) hasVectors(name string) error {
	if c.columns[name].Kind == segivf.TextColumn {
		const format = "Wrong input: %.255q is the words of a payload field, " +
			"and takes only a nearest query with a document and no mmr"
		return Invalid.Errorf(format, name)
	}
	return c.hasColumns(name)
}

// conformQuery checks a query's vector against its column, and returns it in that column's kind: dense, multi or
// sparse, and a document for a text column. It may change v's numbers in place.
func (c *Call) conformQuery(name string, v Vector) (Vector, error) {
	if path, why := v.flaw(); why != "" {
		return v, Violation("query"+path, "%s", why)
	}
	if v.Document != nil && c.columns[name].Kind == segivf.TextColumn {
		return v, nil
	}
	return c.conform(name, v, true)
}

// conform is conformQuery for a vector without a flaw, which may also be one to store.
func (c *Call) conform(name string, v Vector, asQuery bool) (_ Vector, err error) {
	if err := c.hasColumns(name); err != nil {
		return v, err
	}
	column := c.columns[name]
	switch {
	case column.Kind == segivf.TextColumn:
		const format = "Wrong input: %.255q is the words of a payload field: " +
			"search it with a document, and write the field %s instead"
		return v, Invalid.Errorf(format, name, column.Field)
	case column.Kind == segivf.SparseColumn && v.Document != nil:
		sparse, err := c.documents.embed(v.Document, asQuery, c.spend)
		return Vector{Sparse: &sparse}, err
	case column.Kind == segivf.SparseColumn && v.Sparse != nil:
		return v, nil
	case column.Kind == segivf.DenseColumn && v.Dense != nil:
		return v, conformDense(column, v.Dense)
	case column.Kind == segivf.MultivectorColumn && v.Dense != nil:
		return Vector{Multi: [][]float32{v.Dense}}, conformDense(column, v.Dense)
	case column.Kind == segivf.MultivectorColumn && v.Multi != nil:
		for i := 0; i < len(v.Multi) && err == nil; i++ {
			err = conformDense(column, v.Multi[i])
		}
		return v, err
	case v.Multi != nil:
		const format = "Wrong input: Conversion between multi and regular vectors failed: %.255q takes no multivectors"
		return v, Invalid.Errorf(format, name)
	}
	const format = "Wrong input: Conversion between sparse and regular vectors failed: %.255q is a %v vector"
	return v, Invalid.Errorf(format, name, column.Kind)
}

// conformDense checks v's size. It rounds v to whole bytes, or under cosine scales it to unit length, in place.
func conformDense(column segivf.Column, v []float32) error {
	if len(v) != column.Dim {
		return Invalid.Errorf("Wrong input: Vector dimension error: expected dim: %d, got %d", column.Dim, len(v))
	}
	if column.Precision == segivf.Uint8 {
		for i, x := range v {
			v[i] = float32(uint8(min(max(x, 0), math.MaxUint8)))
		}
		return nil
	}
	if column.Metric != segivf.Cosine {
		return nil
	}
	// A vector that is already of unit length must read back as it was written.
	if norm := math.Sqrt(dot(v, v)); norm != 0 && math.Abs(norm-1) > 5e-7 {
		for i, x := range v {
			v[i] = float32(float64(x) / norm)
		}
	}
	return nil
}

func dot(a, b []float32) (sum float64) {
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}

// query returns the engine's query for what is nearest to v, which conforms to the column.
func (v Vector) query(column string) segivf.Query {
	switch {
	case v.Document != nil:
		return segivf.Query{Column: column, Text: v.Document.Text, TextColumns: map[string]float32{column: 1}}
	case v.Sparse != nil:
		return segivf.Query{Column: column, Sparse: *v.Sparse}
	}
	return segivf.Query{Column: column, Vector: v.Dense, Multivector: v.Multi}
}

// doc returns the point as the engine takes it. Its vectors conform to their columns.
func (p Point) doc() segivf.Doc {
	doc := segivf.Doc{ID: string(p.ID), Fields: p.Payload}
	if len(p.Vectors) == 0 {
		doc.Vectors = map[string][]float32{} // which says that it is meant to have none
	}
	for name, v := range p.Vectors {
		switch {
		case v.Sparse != nil:
			put(&doc.Sparse, name, *v.Sparse)
		case v.Multi != nil:
			put(&doc.Multivectors, name, v.Multi)
		case name == "":
			doc.Vector = v.Dense
		default:
			put(&doc.Vectors, name, v.Dense)
		}
	}
	return doc
}

// put sets a key in a map, which it makes if need be.
func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func vectorsOf(doc segivf.Doc) Vectors {
	vectors := Vectors{}
	if doc.Vector != nil {
		vectors[""] = Vector{Dense: doc.Vector}
	}
	for name, v := range doc.Vectors {
		vectors[name] = Vector{Dense: v}
	}
	for name, v := range doc.Multivectors {
		vectors[name] = Vector{Multi: v}
	}
	for name, v := range doc.Sparse {
		vectors[name] = Vector{Sparse: &v}
	}
	return vectors
}

// numberCost is about the memory of one number of a vector, on its way into or out of the engine.
const numberCost = 10

// weight is about the memory that a point with these fields takes, if it has only dense vectors.
func (c *Call) weight(fields map[string]any) int {
	n := weight(fields)
	for _, column := range c.columns {
		n += numberCost * column.Dim
	}
	return n
}

// weigh is weight for a point with vectors of any kind.
func (c *Call) weigh(doc segivf.Doc) int {
	n := c.weight(doc.Fields)
	for _, v := range doc.Sparse {
		n += 2 * numberCost * len(v.Indices)
	}
	for name, v := range doc.Multivectors {
		n += len(v) * (valueCost + numberCost*c.columns[name].Dim)
	}
	return n
}

// varies reports whether points have vectors whose size only reading them can tell.
func (c *Call) varies() bool {
	for _, column := range c.columns {
		if column.Kind == segivf.SparseColumn || column.Kind == segivf.MultivectorColumn {
			return true
		}
	}
	return false
}
