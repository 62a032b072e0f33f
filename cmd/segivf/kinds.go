package main

// Files have sparse vectors and multivectors as two fields, each an object by the names of columns.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/vecfile"
)

// exportedFields returns a row's fields, with its sparse vectors and multivectors as further ones.
func exportedFields(doc segivf.Doc) map[string]any {
	fields := map[string]any{}
	maps.Copy(fields, doc.Fields)
	if len(doc.Sparse) > 0 {
		fields[freeName(vecfile.Sparse, fields)] = doc.Sparse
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
	case field == vecfile.Sparse && object["indices"] != nil:
		return segivf.SparseColumn
	case field == vecfile.Multivectors && isList:
		return segivf.MultivectorColumn
	}
	return segivf.DenseColumn
}

// kinds is the sparse and multivector columns that a run of add is asked to fill, and to create if need be.
type kinds struct {
	sparse, multivectors []string
	idf                  bool

	served map[string]segivf.Column // of the collection, if the index is a server's URL
	seen   map[string]segivf.Kind
	noted  bool // that some were kept as plain fields
}

func (k *kinds) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&k.sparse, "sparse", nil, "take sparse vectors from sparse.`NAME`; may be repeated")
	flags.BoolVar(&k.idf, "idf", false, "weigh a new sparse column's indices by their rarity")
	flags.StringArrayVar(&k.multivectors, "multivector", nil,
		"take multivectors from multivectors.`NAME`; may be repeated")
}

func (k *kinds) names() []string { return slices.Concat(k.sparse, k.multivectors) }

func (k *kinds) asks(kind segivf.Kind, name string) bool {
	return kind == segivf.SparseColumn && slices.Contains(k.sparse, name) ||
		kind == segivf.MultivectorColumn && slices.Contains(k.multivectors, name)
}

// prepareKinds checks the flags, and lets rows come without a dense vector if they may have another.
func (a *adder) prepareKinds() error {
	asked := len(a.kinds.names()) > 0
	switch {
	case asked && a.file.SkipFields:
		return errors.New("--sparse and --multivector read fields, so they can't go with --no-fields")
	case a.kinds.idf && len(a.kinds.sparse) == 0:
		return errors.New("--idf goes with --sparse")
	case asked || a.ix != nil && a.column.Dim == 0 && len(columnsOf(a.ix, segivf.TextColumn)) < len(a.ix.Columns()):
		a.file.Text = append(a.file.Text, vecfile.Sparse, vecfile.Multivectors)
	}
	return nil
}

// checkKinds refuses a name that may be mistyped, since no row had it.
func (a *adder) checkKinds() error {
	for _, name := range a.kinds.names() {
		if a.kinds.seen[name] == segivf.DenseColumn && (a.ix == nil || a.added > 0) {
			const format = "no row has a vector for the column %q in %s or %s"
			return fmt.Errorf(format, name, vecfile.Sparse, vecfile.Multivectors)
		}
	}
	return nil
}

func (a *adder) takeAllKinds(b batch) (taken []segivf.Doc, err error) {
	taken = make([]segivf.Doc, len(b.rows))
	for i, row := range b.rows {
		taken[i], err = a.takeKinds(row)
		if err != nil {
			return nil, fmt.Errorf("%s: %v: %w", b.Name, row.Place, err)
		}
	}
	return taken, nil
}

// takeKinds moves out of a row's fields the vectors for the index's columns, and for those that it is asked to create.
// Any others stay plain fields, which a notice says once.
func (a *adder) takeKinds(row vecfile.Row) (taken segivf.Doc, err error) {
	for field, value := range row.Fields {
		members, _ := value.(map[string]any)
		for name, member := range members {
			kind := exportedKind(field, member)
			if kind == segivf.DenseColumn {
				continue
			}
			if a.kinds.seen[name] != kind && !a.kinds.asks(kind, name) && a.storedKind(name) != kind {
				if !a.kinds.noted {
					a.bar.note("%s.%s is stored as a plain field; see --sparse and --multivector", field, name)
				}
				a.kinds.noted = true
				continue
			}
			if err := a.takeVector(&taken, kind, name, member); err != nil {
				return taken, fmt.Errorf("%s.%s: %w", field, name, err)
			}
			delete(members, name)
			if len(members) == 0 {
				delete(row.Fields, field)
			}
		}
	}
	return taken, nil
}

// storedKind gives DenseColumn for a column that the index lacks.
func (a *adder) storedKind(name string) segivf.Kind {
	if a.ix == nil {
		return a.kinds.served[name].Kind
	}
	return a.ix.Columns()[name].Kind
}

// takeVector puts a field's value in the document, and creates its column if there is none.
func (a *adder) takeVector(doc *segivf.Doc, kind segivf.Kind, name string, value any) (err error) {
	column := segivf.Column{Kind: kind}
	if kind == segivf.SparseColumn {
		column.IDF = a.kinds.idf
		err = putAs(&doc.Sparse, name, value)
	} else {
		err = putAs(&doc.Multivectors, name, value)
		if len(doc.Multivectors[name]) == 0 { // which is no multivector
			delete(doc.Multivectors, name)
			return err
		}
		column.Dim = len(doc.Multivectors[name][0])
		column.Metric, column.Precision = a.wanted.Metric, a.wanted.Precision
	}
	if err != nil || a.kinds.seen[name] == kind {
		return err
	}
	if a.kinds.seen == nil {
		a.kinds.seen = map[string]segivf.Kind{}
	}
	a.kinds.seen[name] = kind
	if a.storedKind(name) == kind {
		return nil
	}
	return a.create(name, column)
}

// putAs converts a field's value, and sets a key of a map that it makes if need be.
func putAs[V any](m *map[string]V, name string, value any) error {
	var converted V
	text, err := json.Marshal(value)
	if err != nil || bytes.Contains(text, []byte("null")) || json.Unmarshal(text, &converted) != nil {
		return errors.New(`expected {"indices": [...], "values": [...]} or lists of numbers`)
	}
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[name] = converted
	return nil
}
