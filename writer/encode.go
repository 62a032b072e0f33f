package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// Limits on a batch's contents, in bytes.
const (
	MaxID         = 1024
	MaxCheckpoint = 1 << 20
)

// Kind is what an Op does.
type Kind uint8

// The kinds of Op. The root package's Batch documents them.
const (
	Upsert Kind = iota
	Delete
	DeleteWhere
	Edit
	EditWhere
	SetVectors
)

// Op is one step of a batch.
type Op struct {
	Kind         Kind
	ID           string
	Vector       []float32 // of the column named ""
	Vectors      map[string][]float32
	Sparse       map[string]SparseVector
	Multivectors map[string][][]float32
	Fields       map[string]any
	Filter       filter.Filter
	Edit         func(map[string]any) error
}

// SparseVector lists some of a vector's values. The others are zero.
type SparseVector struct {
	Indices []uint32  // distinct, in any order
	Values  []float32 // one for each index
}

// Batch is applied in order, and whole or not at all.
type Batch struct {
	Ops        []Op
	Checkpoint *[]byte // nil leaves the checkpoint as it is
	SkipAbsent bool    // an Edit or a SetVectors of an absent id is no error
}

func (op *Op) vector(column string) []float32 {
	if column == "" && op.Vector != nil {
		return op.Vector
	}
	return op.Vectors[column]
}

func (op *Op) filters() bool { return op.Kind == DeleteWhere || op.Kind == EditWhere }

func (op *Op) validate(schema segment.Schema) error {
	if op.filters() {
		if op.Filter.IsZero() {
			return errs.Invalid("the filter is empty; And() matches every document")
		}
		if err := reader.CheckFilter(schema, op.Filter); err != nil {
			return err
		}
	} else if op.Kind != Delete && (op.ID == "" || len(op.ID) > MaxID) {
		return errs.Invalid("the id has %d bytes, and must have 1 to %d", len(op.ID), MaxID)
	}
	switch {
	case (op.Kind == Edit || op.Kind == EditWhere) && op.Edit == nil:
		return errs.Invalid("the edit function is nil")
	case op.Kind == Upsert && op.lacksVectors() && slices.ContainsFunc(schema.Columns, holdsVectors):
		return errs.Invalid("the document has no vector")
	case op.Vector != nil && op.Vectors[""] != nil:
		return errs.Invalid(`both Vector and Vectors[""] are set`)
	}
	return op.checkColumns(schema)
}

func holdsVectors(c segment.SchemaColumn) bool { return c.Kind != segment.TextKind }

func (op *Op) lacksVectors() bool {
	return op.Vector == nil && op.Vectors == nil && op.Sparse == nil && op.Multivectors == nil
}

// checkColumns refuses a value whose column is missing, or of another kind.
func (op *Op) checkColumns(schema segment.Schema) (first error) {
	need := func(name string, kind segment.Kind) {
		if first == nil {
			_, first = schema.NeedKind(name, kind)
		}
	}
	if op.Vector != nil {
		need("", segment.DenseKind)
	}
	for name, v := range op.Vectors {
		// Nil stands for no vector of any kind.
		if at := schema.Find(name); v != nil || at < 0 || !holdsVectors(schema.Columns[at]) {
			need(name, segment.DenseKind)
		}
	}
	for name := range op.Sparse {
		need(name, segment.SparseKind)
	}
	for name := range op.Multivectors {
		need(name, segment.MultivectorKind)
	}
	return first
}

var scratches = sync.Pool{New: func() any { return new(codec.Scratch) }}

// encodeGrain is the ops that a worker takes at once. Their rows share their allocations.
const encodeGrain = 128

// encode validates the ops, and returns the encoded row of each that brings vectors or fields.
// The error is that of the first bad op.
func encode(ctx context.Context, schema segment.Schema, ops []Op, workers int) ([]segbuild.Row, error) {
	rows, refused := make([]segbuild.Row, len(ops)), make([]error, len(ops)/encodeGrain+1)
	err := parallel.For(ctx, workers, len(ops), encodeGrain, func(_, from, to int) error {
		e := newEncoder(schema, ops[from:to])
		defer scratches.Put(e.scratch)
		for i := from; i < to; i++ {
			if err := e.encode(&ops[i], &rows[i]); err != nil {
				refused[from/encodeGrain] = &errs.RowError{Row: i, ID: ops[i].ID, Err: err}
				return refused[from/encodeGrain]
			}
		}
		return nil
	})
	return rows, cmp.Or(cmp.Or(refused...), err)
}

// encoder has room for just the values that some ops bring.
type encoder struct {
	schema  segment.Schema
	codecs  []*codec.Codec // by column
	scratch *codec.Scratch
	values  []segbuild.Value
	bytes   []byte
}

func newEncoder(schema segment.Schema, ops []Op) encoder {
	e := encoder{schema: schema, scratch: scratches.Get().(*codec.Scratch)}
	values, size := 0, 0
	for _, c := range schema.Columns {
		vectors, by := vectorsOf(ops, c.Name), c.Codec
		if len(vectors) > 0 && movable(c) && (c.Next != nil || crowded(c.Codec, vectors)) {
			by = rawCodec(by.Spec) // which leaves the choice of a centre to the flush
		}
		e.codecs = append(e.codecs, by)
		if c.Kind == segment.DenseKind {
			values, size = values+len(vectors), size+len(vectors)*segbuild.EncodedSize(by)
		}
	}
	for i := range ops {
		values += len(ops[i].Sparse) + len(ops[i].Multivectors)
	}
	e.values, e.bytes = make([]segbuild.Value, values), make([]byte, size)
	return e
}

func vectorsOf(ops []Op, column string) (vectors [][]float32) {
	for i := range ops {
		if v := ops[i].vector(column); v != nil {
			vectors = append(vectors, v)
		}
	}
	return vectors
}

// rawCodecs are shared, by their specs, since each buffered row keeps its codec alive.
var rawCodecs sync.Map

func rawCodec(spec codec.Spec) *codec.Codec {
	known, ok := rawCodecs.Load(spec)
	if !ok {
		raw, _ := codec.New(spec, nil) // the spec is that of another codec
		known, _ = rawCodecs.LoadOrStore(spec, raw)
	}
	return known.(*codec.Codec)
}

func (e *encoder) encode(op *Op, row *segbuild.Row) (err error) {
	if err := op.validate(e.schema); err != nil {
		return err
	}
	row.ID = strings.Clone(op.ID) // it may be a small part of a large string
	n := 0
	for i, c := range e.schema.Columns {
		encoded, err := e.value(op, c.Name, e.codecs[i])
		switch {
		case err != nil && c.Name != "":
			return fmt.Errorf("column %q: %w", c.Name, err)
		case err != nil:
			return err
		case encoded != nil:
			e.values[n] = segbuild.Value{Column: c.ID, Codec: e.codecs[i], Bytes: encoded}
			n++
		}
	}
	row.Values, e.values = e.values[:n:n], e.values[n:]
	row.Fields, err = encodeFields(op.Fields)
	return err
}

// value returns the bytes of a valid op's value in a column, or nil if it has none.
func (e *encoder) value(op *Op, column string, by *codec.Codec) ([]byte, error) {
	if v := op.vector(column); v != nil {
		size := segbuild.EncodedSize(by)
		encoded := e.bytes[:size:size]
		e.bytes = e.bytes[size:]
		return encoded, segbuild.Encode(by, e.scratch, v, encoded)
	}
	if v, ok := op.Sparse[column]; ok {
		return postings.AppendSparse([]byte{}, v.Indices, v.Values)
	}
	vectors := op.Multivectors[column]
	if len(vectors) == 0 {
		return nil, nil
	}
	if len(vectors) > codec.MaxMultivector {
		return nil, errs.Invalid("it has %d vectors, and the limit is %d", len(vectors), codec.MaxMultivector)
	}
	size := segbuild.EncodedSize(by)
	encoded := make([]byte, len(vectors)*size)
	for i, v := range vectors {
		if err := segbuild.Encode(by, e.scratch, v, encoded[i*size:][:size]); err != nil {
			return nil, fmt.Errorf("vector %d: %w", i, err)
		}
	}
	return encoded, nil
}

func encodeFields(m map[string]any) ([]byte, error) {
	encoded, err := fields.Append(nil, m)
	if err != nil && !errors.Is(err, errs.ErrInvalid) {
		err = errs.Invalid("%w", err)
	}
	return encoded, err
}
