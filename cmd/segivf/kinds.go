package main

// Export writes sparse vectors and multivectors as fields. Add can't read them back, and must not seem to.

import (
	"fmt"
	"maps"
	"strings"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/vecfile"
)

const sparseField = "sparse"

// exportedFields returns a row's fields, with its sparse vectors and multivectors as further ones.
func exportedFields(doc segivf.Doc) map[string]any {
	fields := map[string]any{}
	maps.Copy(fields, doc.Fields)
	if len(doc.Sparse) > 0 {
		fields[freeName(sparseField, fields)] = doc.Sparse
	}
	if len(doc.Multivectors) > 0 {
		fields[freeName(vecfile.Multivectors, fields)] = doc.Multivectors
	}
	return fields
}

func freeName(name string, fields map[string]any) string {
	if _, taken := fields[name]; taken {
		return freeName("_"+name, fields)
	}
	return name
}

// exportedKind returns the kind of column that a field's member looks to be exported from, or else DenseColumn.
func exportedKind(field string, member any) segivf.Kind {
	object, _ := member.(map[string]any)
	_, isList := member.([]any)
	switch field = strings.TrimLeft(field, "_"); {
	case field == sparseField && object["indices"] != nil:
		return segivf.SparseColumn
	case field == vecfile.Multivectors && isList:
		return segivf.MultivectorColumn
	}
	return segivf.DenseColumn
}

// checkExported refuses a row that brings vectors for one of the index's sparse or multivector columns. If the
// index has no such column they are plain fields, which a notice says once.
func (a *adder) checkExported(row vecfile.Row) error {
	for field, value := range row.Fields {
		members, _ := value.(map[string]any)
		for name, member := range members {
			switch kind := exportedKind(field, member); {
			case kind == segivf.DenseColumn:
			case a.ix.Columns()[name].Kind == kind:
				return fmt.Errorf("%s is for the %v column %q, which only programs can write", field, kind, name)
			case !a.notedExported:
				a.notedExported = true
				a.bar.note("sparse vectors and multivectors are stored as plain fields, which no search ranks by")
			}
		}
	}
	return nil
}
