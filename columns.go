package segivf

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/writer"
)

const (
	maxColumns    = 64
	maxColumnName = 255

	defaultLanguage = "english"
)

// Kind is what a column holds. All kinds share one set of names.
type Kind uint8

// The kinds of column.
const (
	DenseColumn       Kind = iota // the default: a vector of Dim values
	TextColumn                    // the words of a stored field, ranked by BM25
	SparseColumn                  // a SparseVector, ranked by the dot product
	MultivectorColumn             // 1 to 8,192 vectors of Dim values, ranked by MaxSim
)

var kinds = []segment.Kind{segment.DenseKind, segment.TextKind, segment.SparseKind, segment.MultivectorKind}

// String returns dense, text, sparse or multivector.
func (k Kind) String() string {
	if int(k) >= len(kinds) {
		return strconv.Itoa(int(k))
	}
	return string(kinds[k])
}

// AddColumn adds a column, in which no document has a vector yet, even if an earlier column had its
// name. The change is visible at once. Like a write, it becomes durable with the next Commit, and
// Rollback undoes it.
//
// A text column holds the fields of the documents that are already there, so adding one rewrites every segment.
// Searches and writes go on meanwhile. After an error or a crash the index is as it was.
func (ix *Index) AddColumn(ctx context.Context, name string, c Column) error {
	return ix.change(ctx, func(w *writer.Writer, ctx context.Context) error {
		column, err := c.create(name)
		if err != nil {
			return err
		}
		add := func(schema *segment.Schema) error { return insert(schema, column) }
		if c.Kind == TextColumn {
			return w.AlterAndRewrite(ctx, add)
		}
		return w.Alter(ctx, add)
	})
}

// DropColumn removes a column and its vectors, and leaves the documents. The change is visible and
// durable as AddColumn's is. Snapshots keep the column, and merges give its space back.
func (ix *Index) DropColumn(ctx context.Context, name string) error {
	return ix.alter(ctx, func(schema *segment.Schema) error {
		at, err := schema.Need(name)
		if err == nil {
			schema.Columns = slices.Delete(schema.Columns, at, at+1)
		}
		return err
	})
}

func (ix *Index) alter(ctx context.Context, edit func(*segment.Schema) error) error {
	return ix.change(ctx, func(w *writer.Writer, ctx context.Context) error { return w.Alter(ctx, edit) })
}

// insert gives a schema a new column.
func insert(schema *segment.Schema, column segment.SchemaColumn) error {
	at, exists := slices.BinarySearchFunc(schema.Columns, column.Name, func(c segment.SchemaColumn, name string) int {
		return strings.Compare(c.Name, name)
	})
	switch {
	case exists:
		return errs.Invalid("the index already has a column %q", column.Name)
	case len(schema.Columns) == maxColumns:
		return errs.Invalid("an index has at most %d columns", maxColumns)
	}
	schema.Columns = slices.Insert(schema.Columns, at, column)
	return nil
}

// create returns the new column that c describes.
func (c Column) create(name string) (column segment.SchemaColumn, err error) {
	if len(name) > maxColumnName || !utf8.ValidString(name) {
		return column, errs.Invalid("the column name %.64q is not UTF-8 of at most %d bytes", name, maxColumnName)
	}
	if err := c.checkKind(name); err != nil {
		return column, err
	}
	column = segment.SchemaColumn{ID: segment.NewID(), Name: name, Kind: kinds[c.Kind], IDF: c.IDF}
	switch c.Kind {
	case DenseColumn:
		column.Codec, err = c.codec(name, codec.Spec{Metric: Cosine, Precision: Int8, Coarse: Nitrox2})
	case MultivectorColumn:
		c.NoCentre = true
		column.Codec, err = c.codec(name, codec.Spec{Metric: Cosine, Precision: Int8, Coarse: RaBitQ})
	case TextColumn:
		field := cmp.Or(c.Field, filter.Field{name}.String())
		column.Text, err = segment.NewText(field, cmp.Or(c.Language, defaultLanguage))
		if err != nil {
			err = fmt.Errorf("column %q: %w", name, err)
		}
	}
	column.Fixed = column.Codec != nil && !column.Codec.Raw()
	return column, err
}

// checkKind refuses the fields that c's kind has no use for.
func (c Column) checkKind(name string) error {
	var misplaced string
	switch {
	case int(c.Kind) >= len(kinds):
		return errs.Invalid("column %q has the unknown kind %d", name, c.Kind)
	case c.Kind != TextColumn && (c.Field != "" || c.Language != ""):
		misplaced = "Field or Language"
	case c.Kind != SparseColumn && c.IDF:
		misplaced = "IDF"
	case c.Kind != DenseColumn && (c.Coarse != 0 || c.Centre != nil || c.NoCentre):
		misplaced = "Coarse, Centre or NoCentre"
	case c.Kind != DenseColumn && c.Kind != MultivectorColumn && (c.Dim != 0 || c.Metric != 0 || c.Precision != 0):
		misplaced = "Dim, Metric or Precision"
	default:
		return nil
	}
	return errs.Invalid("column %q is a %v column, which takes no %s", name, c.Kind, misplaced)
}

// onlyDense reports whether c says nothing that a dense column cannot have.
func (c Column) onlyDense() bool { return c.Kind == DenseColumn && c.checkKind("") == nil }

// agrees refuses a description that contradicts a stored column, unless both are dense.
func (c Column) agrees(stored segment.SchemaColumn, dir string) error {
	has := describe(stored)
	c.Kind = cmp.Or(c.Kind, has.Kind)
	if c.Kind != has.Kind {
		return errs.Invalid("column %q of %s is a %v column, and the options ask for a %v one",
			stored.Name, dir, has.Kind, c.Kind)
	}
	return cmp.Or(c.checkKind(stored.Name),
		same(stored.Name, dir, "Dim", has.Dim, c.Dim),
		same(stored.Name, dir, "Metric", has.Metric, c.Metric),
		same(stored.Name, dir, "Precision", has.Precision, c.Precision),
		same(stored.Name, dir, "Field", has.Field, c.Field),
		same(stored.Name, dir, "Language", has.Language, c.Language),
		same(stored.Name, dir, "IDF", has.IDF, c.IDF))
}

func same[T comparable](column, dir, field string, stored, asked T) error {
	if cmp.Or(asked, stored) == stored {
		return nil
	}
	return errs.Invalid("column %q of %s has the %s %v, and the options ask for %v", column, dir, field, stored, asked)
}

// describe returns a column as programs see it.
func describe(stored segment.SchemaColumn) Column {
	c := Column{Kind: Kind(slices.Index(kinds, stored.Kind)), IDF: stored.IDF}
	if code := stored.Codec; code != nil {
		c.Dim, c.Metric, c.Precision = code.Dim, code.Metric, code.Precision
	}
	switch c.Kind {
	case DenseColumn:
		c.Coarse, c.Centre = stored.Codec.Coarse, slices.Clone(stored.Codec.Centre())
	case TextColumn:
		c.Field, c.Language = stored.Text.Field, stored.Text.Analyzer.Name()
	}
	return c
}

// codec returns the codec that c asks for, with its zero fields taken from base.
func (c Column) codec(name string, base codec.Spec) (*codec.Codec, error) {
	spec := codec.Spec{
		Dim: cmp.Or(c.Dim, base.Dim), Metric: cmp.Or(c.Metric, base.Metric),
		Precision: cmp.Or(c.Precision, base.Precision),
	}
	if spec.Metric == L1 && c.Precision == 0 && spec.Precision == Int8 {
		spec.Precision = Float32
	}
	spec.Coarse = cmp.Or(c.Coarse, codec.CoarseFor(spec.Precision, base.Coarse))
	if spec.Dim == base.Dim && spec.Coarse == base.Coarse {
		spec.Prefix = base.Prefix // as it is stored
	} else {
		spec = spec.WithPrefix()
	}
	if c.NoCentre && c.Centre != nil {
		return nil, errs.Invalid("column %q has both Centre and NoCentre", name)
	}
	code, err := codec.New(spec, c.Centre)
	if err == nil && c.NoCentre {
		code, err = codec.New(spec, make([]float32, spec.Dim))
	}
	if err != nil && name != "" {
		err = fmt.Errorf("column %q: %w", name, err)
	}
	return code, err
}
