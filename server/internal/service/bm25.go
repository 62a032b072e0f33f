package service

import "github.com/segivf/segivf"

// Document is a text that a model turns into a vector.
type Document struct {
	Text    string
	Model   string
	Options Payload
}

// embedding makes a document's vector, as one to store or as a query.
type embedding func(*Document, Spend) (segivf.SparseVector, error)

func (d *Document) asQuery(spend Spend) (segivf.SparseVector, error) { return d.asStored(spend) }

func (d *Document) asStored(Spend) (segivf.SparseVector, error) {
	return segivf.SparseVector{}, Invalid.Errorf("not supported: the model %.100q", d.Model)
}
