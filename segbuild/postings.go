package segbuild

import (
	"context"
	"slices"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/postings"
	"github.com/segivf/segivf/segment"
)

// postingsBuilder writes a text or sparse column. It joins the postings of the inputs that have the column. Other
// rows bring their documents: those of the buffer, and those of an input that is older than a text column.
type postingsBuilder struct {
	*builder
	contents segment.PostingsContents
	column   segment.SchemaColumn
	inputs   []*segment.Postings // by source; nil for the buffer, and for an input without the column
}

// postings writes a text or sparse column, if any row has a value.
func (b *builder) postings(ctx context.Context, w *segment.Writer, column segment.SchemaColumn) error {
	c := &postingsBuilder{builder: b, column: column, inputs: make([]*segment.Postings, len(b.sources))}
	if err := c.mapInputs(); err != nil {
		return err
	}
	present, err := array[uint32](b, b.Rows)
	if err != nil {
		return err
	}
	c.contents.Rows = present[:0]
	texts := &analysis{postingsBuilder: c, ctx: ctx}
	if column.Kind == segment.SparseKind {
		c.findVectors()
	} else if err := texts.findTexts(); err != nil {
		return err
	}
	if len(c.contents.Rows) == 0 {
		return nil
	}
	if err := w.Postings(ctx, column, c.contents); err != nil {
		return err
	}
	return texts.err
}

// mapInputs says which new row each row of an input becomes.
func (c *postingsBuilder) mapInputs() (err error) {
	moved := make([][]uint32, len(c.sources))
	for i, m := range c.views {
		c.inputs[i] = m.Postings(c.column.ID)
		if c.inputs[i] == nil {
			continue
		}
		moved[i], err = array[uint32](c.builder, m.Rows())
		if err != nil {
			return err
		}
		for row := range moved[i] {
			moved[i][row] = postings.Dropped
		}
		c.contents.Inputs = append(c.contents.Inputs, postings.Input{Index: c.inputs[i].Index, Rows: moved[i]})
	}
	for row, from := range c.order {
		if moved[from.source] != nil {
			moved[from.source][from.row] = uint32(row)
		}
	}
	return nil
}

// buffered returns the sparse vector of a row that comes from the buffer, or nil.
func (c *postingsBuilder) buffered(row int) *Value {
	if from := c.order[row]; int(from.source) == len(c.views) {
		return c.Buffer[from.row].Value(c.column.ID)
	}
	return nil
}

// findVectors completes the contents of a sparse column.
func (c *postingsBuilder) findVectors() {
	contents := &c.contents
	for row, from := range c.order {
		if p := c.inputs[from.source]; c.buffered(row) != nil || p != nil && p.Present.Has(int(from.row)) {
			contents.Rows = append(contents.Rows, uint32(row))
		}
	}
	contents.Document = func(row int) []byte {
		if v := c.buffered(row); v != nil {
			return v.Bytes
		}
		return nil
	}
	contents.Value = func(ordinal int) []byte {
		row := int(contents.Rows[ordinal])
		if from := c.order[row]; c.inputs[from.source] != nil {
			return c.inputs[from.source].Value(int(from.row))
		}
		return c.buffered(row).Bytes
	}
}

// analysis makes the documents of a text column, for a run of rows at a time and on all the workers.
type analysis struct {
	*postingsBuilder
	ctx       context.Context
	first     int // of the run
	documents [][]byte
	err       error
}

const (
	// A run of texts ends at this many rows or bytes of fields. More would save little in starting the workers.
	runRows  = 4096
	runBytes = 1 << 20
	// analysisGrain is the rows that a worker takes at once. Their documents share an allocation.
	analysisGrain = 32
)

// stringsOf returns the strings of a row that no input's postings cover, in the memory of room.
func (a *analysis) stringsOf(room [][]byte, row int) [][]byte {
	if a.inputs[a.order[row].source] != nil {
		return room[:0]
	}
	s, at := a.origin(row)
	return a.column.Text.Strings(room[:0], s.Fields(at))
}

// findTexts completes the contents of a text column.
func (a *analysis) findTexts() error {
	words, err := array[uint64](a.builder, bitset.Words(len(a.order)))
	if err != nil {
		return err
	}
	contents, irregular := &a.contents, bitset.Set(words)
	var values [][]byte
	for row, from := range a.order {
		if row%checkEvery == 0 && a.ctx.Err() != nil {
			return a.ctx.Err()
		}
		values = a.stringsOf(values, row)
		p := a.inputs[from.source]
		if len(values) > 0 || p != nil && p.Present.Has(int(from.row)) {
			contents.Rows = append(contents.Rows, uint32(row))
		}
		if segment.Irregular(values) || p != nil && p.Irregular.Has(int(from.row)) {
			irregular.Add(row)
		}
	}
	contents.Document = a.document
	contents.Irregular = func(ordinal int) bool { return irregular.Has(int(contents.Rows[ordinal])) }
	return nil
}

// document is called for each row in order.
func (a *analysis) document(row int) []byte {
	if a.inputs[a.order[row].source] != nil || a.err != nil {
		return nil
	}
	if row >= a.first+len(a.documents) {
		a.analyseFrom(row)
	}
	return a.documents[row-a.first]
}

func (a *analysis) analyseFrom(first int) {
	rows := 0
	for size := 0; first+rows < len(a.order) && rows < runRows && size < runBytes; rows++ {
		s, at := a.origin(first + rows)
		size += len(s.Fields(at))
	}
	a.first, a.documents = first, slices.Grow(a.documents[:0], rows)[:rows]
	clear(a.documents)
	a.err = parallel.For(a.ctx, a.Workers, rows, analysisGrain, func(_, from, to int) error {
		var values [][]byte
		size := 0
		for i := from; i < to; i++ {
			values = a.stringsOf(values, first+i)
			for _, value := range values {
				size += len(value)
			}
		}
		all := make([]byte, 0, 2*size)
		for i := from; i < to; i++ {
			if values = a.stringsOf(values, first+i); len(values) > 0 {
				start := len(all)
				all = postings.AppendText(all, a.column.Text.Analyzer, values...)
				a.documents[i] = all[start:]
			}
		}
		return nil
	})
}
