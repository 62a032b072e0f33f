package segivf

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/segivf/segivf/audit"
	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
)

// view has the reading methods of both Index and Snapshot.
type view struct {
	current *segment.Current
	reads   *iopath.Reads
	audit   *audit.Auditor // nil if it is off
	ids     spelling
}

// read runs do on the current set, without the rows that have expired.
func (v view) read(ctx context.Context, do func(reader.Reader) error) error {
	return v.readAt(ctx, v.current.Clock, do)
}

// inspect is read for what expiry doesn't alter. Finding the expired rows can fail in a damaged segment.
func (v view) inspect(do func(reader.Reader) error) error {
	return v.readAt(context.Background(), nil, do)
}

func (v view) readAt(ctx context.Context, clock func() time.Time, do func(reader.Reader) error) error {
	set, err := v.current.Acquire()
	if err != nil {
		return err
	}
	defer set.Release()
	state, err := set.At(clock)
	if err != nil {
		return err
	}
	return do(reader.Reader{State: state, Reads: v.reads, Context: ctx})
}

// parts says what of a document is read, besides its id.
type parts struct {
	fields, vectors         bool
	onlyFields, onlyVectors []string
}

func (p parts) hasFields() bool  { return p.fields || p.onlyFields != nil }
func (p parts) hasVectors() bool { return p.vectors || p.onlyVectors != nil }

func (p parts) check(schema *segment.Schema) error {
	for _, name := range p.onlyVectors {
		if _, err := schema.Need(name); err != nil {
			return err
		}
	}
	return nil
}

func (p parts) fieldsOf(m segment.Member, row int) (decoded map[string]any, err error) {
	if p.onlyFields == nil {
		decoded, err = fields.Decode(m.Fields(row))
	} else {
		decoded, err = fields.DecodeOnly(m.Fields(row), p.onlyFields)
	}
	if err != nil {
		return nil, errs.Corrupt(m.Path(), "row %d: %v", row, err)
	}
	return decoded, nil
}

// fetched returns what copying documents reads of their rows.
func (p parts) fetched(highlights bool) segment.Parts {
	return segment.Parts{ID: true, Fields: p.hasFields() || highlights, Vectors: p.hasVectors()}
}

// docOf copies a document out of its segment. Call it under Guard.
func (v view) docOf(r reader.Reader, member, row int, p parts) (d Doc, err error) {
	r.FetchRow(member, row, p.fetched(false))
	d.ID = string(r.Members[member].ID(row))
	err = v.complete(&d, r, member, row, p)
	return d, err
}

// complete gives a document that has its stored id the rest of its parts, and the id that callers know.
func (v view) complete(d *Doc, r reader.Reader, member, row int, p parts) (err error) {
	m := r.Members[member]
	for i := 0; p.hasVectors() && i < len(r.Columns); i++ {
		if p.onlyVectors != nil && !slices.Contains(p.onlyVectors, r.Columns[i].Name) {
			continue
		}
		if err := d.readVector(r, member, row, &r.Columns[i]); err != nil {
			return err
		}
	}
	if p.hasFields() {
		d.Fields, err = p.fieldsOf(m, row)
	}
	v.ids.show(d, p.hasFields())
	return err
}

// readVector gives the document what a row has in one column.
func (d *Doc) readVector(r reader.Reader, member, row int, c *segment.SchemaColumn) (err error) {
	switch m := &r.Members[member]; {
	case c.Kind == segment.TextKind:
	case !m.Present(c.ID).Has(row):
		if d.Vector == nil && d.Vectors == nil {
			d.Vectors = map[string][]float32{} // so that Upsert takes the document back
		}
	case c.Kind == segment.SparseKind:
		indices, values, ok := postings.DecodeSparse(m.Postings(c.ID).Value(row))
		if !ok {
			return errs.Corrupt(m.Path(), "row %d: its sparse vector in column %q has a wrong size", row, c.Name)
		}
		put(&d.Sparse, c.Name, SparseVector{Indices: indices, Values: values})
	case c.Kind == segment.MultivectorKind:
		put(&d.Multivectors, c.Name, m.Multivector(c.ID).Decode(row))
	case c.Name == "":
		d.Vector, err = r.Vector(r.Context, c.ID, member, row)
	default:
		var vector []float32
		vector, err = r.Vector(r.Context, c.ID, member, row)
		put(&d.Vectors, c.Name, vector)
	}
	return err
}

// put sets a key in a map, which it makes if need be.
func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// Get returns a document, or ErrNotFound. With Float32 its vectors are exact. With Int8 they may be
// off by about 1% of their distance from the centre, and under Cosine may be scaled to unit length.
func (v view) Get(ctx context.Context, id string) (d Doc, err error) {
	if err := ctx.Err(); err != nil {
		return d, err
	}
	err = v.read(ctx, func(r reader.Reader) error {
		return r.Guard(func() (err error) {
			member, row, ok := r.Lookup(v.ids.stored(r, id))
			if !ok {
				return fmt.Errorf("%w: %.64q", ErrNotFound, id)
			}
			d, err = v.docOf(r, member, row, parts{fields: true, vectors: true})
			return err
		})
	})
	return d, err
}

// Count returns the number of documents that match. The zero Filter matches all.
func (v view) Count(ctx context.Context, f Filter) (count int, err error) {
	err = v.read(ctx, func(r reader.Reader) (err error) {
		count, err = r.Count(ctx, v.ids.filter(r, f.f))
		return err
	})
	return count, err
}

// Scroll says which documents to list, and what of them.
type Scroll struct {
	From        string // the least id, which need not exist
	Filter      Filter
	WithFields  bool
	WithVectors bool
}

func (s *Scroll) parts() parts { return parts{fields: s.WithFields, vectors: s.WithVectors} }

// Scroll yields documents in the byte order of their ids, from the view as it is when the loop
// starts. An error is the last thing that it yields. A loop that stops early costs only the documents
// that it passed, unless under about 3% of them match; the filter is then evaluated on the whole index.
func (v view) Scroll(ctx context.Context, s Scroll) iter.Seq2[Doc, error] {
	return func(yield func(Doc, error) bool) {
		err := v.read(ctx, func(r reader.Reader) error {
			from, err := v.ids.start(r, s.From)
			if err != nil {
				return err
			}
			cursor, err := r.Scroll(ctx, from, v.ids.filter(r, s.Filter.f))
			if err != nil {
				return err
			}
			cursor.Parts = s.parts().fetched(false)
			return v.yieldDocs(ctx, r, cursor.Next, s.parts(), func(d Doc) bool { return yield(d, nil) })
		})
		if err != nil {
			yield(Doc{}, err)
		}
	}
}

// yieldDocs yields the documents at a cursor's rows. It reads under Guard, but doesn't yield under it.
func (v view) yieldDocs(
	ctx context.Context, r reader.Reader, next func() (member, row int, ok bool, err error), p parts,
	yield func(Doc) bool,
) error {
	for {
		var d Doc
		var more bool
		err := r.Guard(func() (err error) {
			var member, row int
			member, row, more, err = next()
			if more {
				d, err = v.docOf(r, member, row, p)
			}
			return err
		})
		if err != nil || !more || !yield(d) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// Checkpoint returns that of the last visible batch that had one. It is nil if none had, and after Close.
func (v view) Checkpoint() (checkpoint []byte) {
	_ = v.inspect(func(r reader.Reader) error {
		checkpoint = bytes.Clone(r.Checkpoint)
		return nil
	})
	return checkpoint
}

// Columns describes the columns, by name. Centre is nil until it is frozen. After Close it returns nil.
func (v view) Columns() (columns map[string]Column) {
	_ = v.inspect(func(r reader.Reader) error {
		columns = map[string]Column{}
		for _, c := range r.Columns {
			columns[c.Name] = describe(c)
		}
		return nil
	})
	return columns
}

// Check reads every visible segment through, and returns an error that names each damaged file.
func (v view) Check(ctx context.Context) error {
	return v.inspect(func(r reader.Reader) error { return r.Check(ctx) })
}
