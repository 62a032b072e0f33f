package segment

import (
	"context"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/postings"
)

// Postings is a segment's part of a text column or of a sparse one.
type Postings struct {
	Column
	Index *postings.Index
	// Irregular has the rows of a text column whose terms don't show all the words that filter.HasPhrase sees.
	Irregular bitset.Set

	values blobs // of a sparse column, by ordinal
}

// Postings returns the segment's part of a text or sparse column, or nil if none of its rows has a value.
func (s *Segment) Postings(column ID) *Postings {
	for _, p := range s.postings {
		if p.ID == column {
			return p
		}
	}
	return nil
}

// Value returns the document of a row that has a sparse vector, for postings.DecodeSparse.
func (p *Postings) Value(row int) []byte { return p.values.at(context.Background(), p.Ordinal(row)) }

func (k Kind) postings() postings.Kind {
	if k == TextKind {
		return postings.Text
	}
	return postings.Sparse
}

func (c *cutter) postings(column Column, kind Kind, rows int) *Postings {
	p := &Postings{Column: column, values: c.blobs("values", "valueEnds", column.ordinals)}
	if _, ok := c.list["irregular"]; ok {
		p.Irregular = cut[uint64](c, "irregular", len(p.Present))
	}
	if data := cut[byte](c, "postings", anySize); c.err == nil {
		p.Index, c.err = postings.OpenRemote(c.ctx, c.extent, c.path, data, kind.postings(), rows)
	}
	return p
}

// PostingsContents is what a text or sparse column is written from.
type PostingsContents struct {
	Rows []uint32 // that have a value, ascending; at least one

	// These are as in a postings.Job.
	Inputs   []postings.Input
	Document func(row int) []byte

	Value     func(ordinal int) []byte // of a sparse column
	Irregular func(ordinal int) bool   // of a text column
}

// Postings writes a text or sparse column.
func (w *Writer) Postings(ctx context.Context, of SchemaColumn, c PostingsContents) error {
	m, err := w.column(of, c.Rows)
	if err != nil {
		return err
	}
	w.meta.Columns = append(w.meta.Columns, m)
	if of.Kind == SparseKind {
		w.blobs(m.Sections, "values", "valueEnds", len(c.Rows), c.Value)
	} else if err := w.bitmap(m.Sections, "irregular", c.Rows, c.Irregular); err != nil {
		return err
	}
	w.section(m.Sections, "postings", func() {
		err = postings.Write(ctx, w.sealer, postings.Job{
			Kind: of.Kind.postings(), Rows: w.contents.Rows, Inputs: c.Inputs, Document: c.Document,
			Memory: w.contents.Memory, Alloc: w.contents.Alloc,
		})
	})
	if err != nil {
		return err
	}
	return w.err
}

// liveRows is a segment's rows under some deletes, with what searches have counted among them.
type liveRows struct {
	deletes Deletes
	subset  *postings.Subset
	charge  *iopath.Charge
}

// forget takes the rows, which may be nil, out of the budget.
func (l *liveRows) forget() {
	if l != nil {
		l.charge.Refund()
	}
}

// LiveRows returns the rows that are not deleted. The segment remembers its last answer, since the statistics of
// those rows are kept with it. That counts against the budget as a filter's matches do. Call it under Guard.
func (m Member) LiveRows() *postings.Subset {
	if m.Deletes.Count() == 0 {
		return nil
	}
	live := m.live.Load()
	if live == nil || live.deletes != m.Deletes {
		deleted := make(bitset.Set, bitset.Words(m.rows))
		for row := range m.Deletes.All() {
			deleted.Add(row)
		}
		fresh := &liveRows{deletes: m.Deletes, subset: postings.Except(deleted)}
		fresh.charge = m.matches.reads.Charge(8*int64(len(deleted)), func() { m.live.CompareAndSwap(fresh, nil) })
		m.live.Swap(fresh).forget()
		live = fresh
	}
	live.charge.Use()
	return live.subset
}
