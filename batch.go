package segivf

import (
	"slices"

	"github.com/segivf/segivf/writer"
)

// Doc is a document.
type Doc struct {
	// ID is any 1 to 1,024 bytes.
	ID string
	// Vector is the vector of the column named "", and Vectors holds those of other columns.
	// A document may lack some. One that is meant to have none sets Vectors to an empty map,
	// unless the index has no vector column.
	Vector  []float32
	Vectors map[string][]float32
	// Sparse and Multivectors hold the vectors of the columns of those kinds. An empty multivector is none.
	Sparse       map[string]SparseVector `json:",omitzero"`
	Multivectors map[string][][]float32  `json:",omitzero"`
	// Fields holds what encoding/json makes of each value: a time.Time is RFC 3339 text, a []byte is base64, a
	// struct is an object, and a Marshaler decides for itself. But floats and strings keep their exact values, and a
	// nil slice or map is an empty one. Values come back as nil, bool, int64, uint64, float64, string, []any and
	// map[string]any.
	Fields map[string]any
}

// SparseVector lists up to 65,535 of a vector's values, by distinct indices in any order. The others are zero.
type SparseVector struct {
	Indices []uint32  `json:"indices"`
	Values  []float32 `json:"values"` // one for each index
}

func (d *Doc) vectorsOp(kind writer.Kind) writer.Op {
	op := writer.Op{Kind: kind, ID: d.ID, Vector: d.Vector, Vectors: d.Vectors, Multivectors: d.Multivectors}
	if d.Sparse != nil {
		op.Sparse = make(map[string]writer.SparseVector, len(d.Sparse))
	}
	for column, v := range d.Sparse {
		op.Sparse[column] = writer.SparseVector(v)
	}
	return op
}

// Batch is a list of changes that Index.Write applies in order, whole or not at all. Each sees the
// earlier ones, and all earlier batches, refreshed or not. The zero value is empty. A Batch refers
// to the slices and maps that it was given, so leave them alone until it is written.
type Batch struct{ batch writer.Batch }

func (b *Batch) add(op writer.Op) { b.batch.Ops = append(b.batch.Ops, op) }

// Upsert adds documents, or wholly replaces those with the same ids.
func (b *Batch) Upsert(docs ...Doc) {
	b.batch.Ops = slices.Grow(b.batch.Ops, len(docs))
	for _, d := range docs {
		op := d.vectorsOp(writer.Upsert)
		op.Fields = d.Fields
		b.add(op)
	}
}

// Delete deletes documents. An id that is absent is no error.
func (b *Batch) Delete(ids ...string) {
	for _, id := range ids {
		b.add(writer.Op{Kind: writer.Delete, ID: id})
	}
}

// DeleteWhere deletes the documents that match. The zero Filter is refused; And() matches all.
// Other writes go on while the filter runs. A document that they make match stays, as if they had
// come later, and so does one that they make stop matching.
func (b *Batch) DeleteWhere(f Filter) { b.add(writer.Op{Kind: writer.DeleteWhere, Filter: f.f}) }

// Edit changes a document's fields, and leaves its vectors and scores exactly as they are.
// edit changes the map in place, and an error from it fails the batch. Other writes wait while it
// runs, so it must be quick and must not use the index. An absent id gives ErrNotFound.
func (b *Batch) Edit(id string, edit func(fields map[string]any) error) {
	b.add(writer.Op{Kind: writer.Edit, ID: id, Edit: edit})
}

// EditWhere is Edit for each document that matches, as DeleteWhere finds them.
func (b *Batch) EditWhere(f Filter, edit func(fields map[string]any) error) {
	b.add(writer.Op{Kind: writer.EditWhere, Filter: f.f, Edit: edit})
}

// SetVectors replaces some of a document's vectors, by column, and removes those that are nil.
// The others and the fields stay. An absent id gives ErrNotFound.
func (b *Batch) SetVectors(id string, vectors map[string][]float32) {
	b.add(writer.Op{Kind: writer.SetVectors, ID: id, Vectors: vectors})
}

// SetVectorsOf is SetVectors with the vectors of every kind that d has. It ignores d.Fields.
func (b *Batch) SetVectorsOf(d Doc) { b.add(d.vectorsOp(writer.SetVectors)) }

// SkipAbsent makes the batch's Edit and SetVectors pass over an absent id, such as one that has just expired.
func (b *Batch) SkipAbsent() { b.batch.SkipAbsent = true }

// SetCheckpoint stores up to 1 MiB with the batch, such as the queue offset that it reaches.
// After a crash, Checkpoint returns that of the last batch that survived.
func (b *Batch) SetCheckpoint(checkpoint []byte) { b.batch.Checkpoint = &checkpoint }
