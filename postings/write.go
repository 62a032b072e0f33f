package postings

import (
	"bytes"
	"context"
	"io"
	"math"
	"slices"
)

// Dropped is in Input.Rows for a row that the new index leaves out.
const Dropped = math.MaxUint32

// Input is an index whose postings are copied.
type Input struct {
	Index *Index
	Rows  []uint32 // for each of its rows the new row, which ascend, or Dropped
}

// Job describes an index to write. Each row comes from at most one input, or else from Document.
type Job struct {
	Kind   Kind
	Rows   int
	Inputs []Input

	// Document, if not nil, is called once for each row in order. It returns what AppendText or AppendSparse made,
	// or nil. It may reuse the bytes at its next call.
	Document func(row int) []byte

	Memory int64                            // about the most heap to take
	Alloc  func(size int64) ([]byte, error) // zeroed working memory beyond that, which the caller frees
}

// A run takes this much heap at least, so that runs are few, and at most, so that it can count in 32 bits.
const (
	minRunBytes = 1 << 20
	maxRunBytes = 1 << 30
)

// checkEvery is how many rows or terms a quick loop handles between two looks at its context.
const checkEvery = 1 << 10

// source is terms in order, with their postings in the order of the new rows.
type source interface {
	// nextTerm returns nil at the end. A term is valid until the next call.
	nextTerm() []byte
	// copyBefore adds the term's postings before a row, and returns the row of the next, or noRow.
	copyBefore(e *encoder, limit uint32) uint32
	err() error
}

// Write writes an index. Its bytes depend only on the rows' documents, and not on where each came from.
func Write(ctx context.Context, out io.Writer, job Job) error {
	memory, err := job.Alloc(int64(lengthsSize(job.Rows)))
	if err != nil {
		return err
	}
	e := &encoder{out: out, kind: job.Kind, lengths: view[uint16](memory)}
	runs, err := job.invert(ctx, e.lengths)
	if err != nil {
		return err
	}
	var sources []source
	groups := 0
	for _, r := range runs {
		sources = append(sources, r)
		groups += len(r.terms)/groupSize + 1
	}
	for _, in := range job.Inputs {
		for old, row := range in.Rows {
			if row != Dropped {
				e.lengths[row] = in.Index.lengths[old]
			}
		}
		sources = append(sources, &merged{rows: in.Rows, terms: dictionary{x: in.Index}})
		groups += len(in.Index.groups)
	}
	memory, err = job.Alloc(16 * int64(groups))
	if err != nil {
		return err
	}
	e.groups, e.totals = view[group](memory)[:0], totalsOf(e.lengths)
	e.offset = e.lengthOffset()
	if err := join(ctx, e, sources); err != nil {
		return err
	}
	return e.finish()
}

func totalsOf(lengths []uint16) (t totals) {
	for _, length := range lengths {
		t.count(length)
	}
	return t
}

func (t *totals) count(length uint16) {
	t.documents += int64(min(length, 1))
	t.length += int64(length)
}

// invert turns the job's documents into runs, and notes their lengths.
func (job *Job) invert(ctx context.Context, lengths []uint16) (runs []*run, err error) {
	if job.Document == nil {
		return nil, nil
	}
	v := newInverter()
	limit := min(max(job.Memory/2, minRunBytes), maxRunBytes)
	for row := range job.Rows {
		if row%checkEvery == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if document := job.Document(row); len(document) > 0 {
			lengths[row], err = v.add(job.Kind, row, document)
			if err != nil {
				return nil, err
			}
		}
		if v.tokens > 0 && (v.heap() > limit || row == job.Rows-1) {
			r, err := v.seal(job.Kind, job.Alloc)
			if err != nil {
				return nil, err
			}
			runs, v = append(runs, r), newInverter()
		}
	}
	return runs, nil
}

// head is a source with its current term and, while that term is joined, its next row.
type head struct {
	source
	term []byte
	row  uint32
}

func byFallingTerm(x, y *head) int { return bytes.Compare(y.term, x.term) }

// join encodes the terms of all sources.
func join(ctx context.Context, e *encoder, sources []source) error {
	var waiting, least []*head // waiting is in descending order of terms
	for _, s := range sources {
		least = append(least, &head{source: s})
	}
	for terms := 0; e.err == nil; terms++ {
		if terms%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		for _, h := range least {
			h.term = h.nextTerm()
			if err := h.err(); err != nil {
				return err
			}
			if h.term != nil {
				at, _ := slices.BinarySearchFunc(waiting, h, byFallingTerm)
				waiting = slices.Insert(waiting, at, h)
			}
		}
		if len(waiting) == 0 {
			break
		}
		from := len(waiting) - 1
		term := waiting[from].term
		for from > 0 && bytes.Equal(waiting[from-1].term, term) {
			from--
		}
		waiting, least = waiting[:from], append(least[:0], waiting[from:]...)
		joinRows(e, least)
		e.endTerm(term)
	}
	return e.err
}

// joinRows encodes one term's postings, from the sources that have it.
func joinRows(e *encoder, heads []*head) {
	for _, h := range heads {
		h.row = h.copyBefore(e, 0)
	}
	for {
		first, limit := heads[0], uint32(noRow)
		for _, h := range heads[1:] {
			limit = min(limit, max(h.row, first.row))
			if h.row < first.row {
				first = h
			}
		}
		if first.row == noRow {
			return
		}
		first.row = first.copyBefore(e, max(limit, first.row+1))
	}
}

// merged is an Input as a source.
type merged struct {
	rows   []uint32
	terms  dictionary
	cursor cursor
	at     int // in the cursor's block
}

func (m *merged) nextTerm() []byte {
	if m.cursor.damaged || !m.terms.next() {
		return nil
	}
	m.cursor.open(m.terms.x, m.terms.list)
	m.at = 0
	return m.terms.term()
}

func (m *merged) copyBefore(e *encoder, limit uint32) uint32 {
	c := &m.cursor
	for ; c.decode(); c.step(c.block + 1) {
		for ; m.at < c.n; m.at++ {
			row := m.rows[c.rows[m.at]]
			if row == Dropped {
				continue
			}
			if row >= limit {
				return row
			}
			if e.kind == Text {
				for i, end := c.steps(m.at); i < end; i++ {
					e.steps = append(e.steps, c.positionStep(i))
				}
			}
			e.add(row, c.value(m.at))
		}
		m.at = 0
	}
	return noRow
}

func (m *merged) err() error {
	if m.cursor.damaged {
		return m.cursor.err()
	}
	return m.terms.err()
}
