package segment

import (
	"math/bits"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/iopath"
)

// Kind is what a column holds. A kind has a file of its own here, which reads and writes its
// sections, and one in package segbuild. Segment.openColumn and the builder choose between them.
type Kind string

// The kinds of column.
const (
	DenseKind       Kind = "dense"       // a vector of a fixed dimension
	TextKind        Kind = "text"        // the words of a stored field
	SparseKind      Kind = "sparse"      // a vector that lists only some of its values
	MultivectorKind Kind = "multivector" // several vectors of a fixed dimension
)

var kinds = []Kind{DenseKind, TextKind, SparseKind, MultivectorKind}

type columnMeta struct {
	ID       ID       `json:"id"`
	Kind     Kind     `json:"kind"`
	Ordinals int      `json:"ordinals"`
	Sections sections `json:"sections"`
	denseMeta
}

// Column is what all kinds of column have in a segment: the rows that have a value. Values are
// numbered in the order of their rows, and stored by that ordinal, so a row with none takes one bit.
type Column struct {
	ID      ID
	Present bitset.Set

	extent   *iopath.Extent
	ordinals int
	before   []uint32 // the ordinals before each word of Present; nil if each row is its own ordinal
}

// Ordinal returns the ordinal of a row's value. For a row with none, which only damage leads
// to, it returns another's.
func (c *Column) Ordinal(row int) int {
	if c.before == nil {
		return row
	}
	within := bits.OnesCount64(c.Present[uint(row)/64] & (1<<(uint(row)%64) - 1))
	return min(int(c.before[uint(row)/64])+within, c.ordinals-1)
}

func (s *Segment) openColumn(c *cutter, m columnMeta, of SchemaColumn) {
	c.use(m.Sections)
	column := Column{ID: m.ID, Present: cut[uint64](c, "present", bitset.Words(s.rows)), ordinals: m.Ordinals}
	column.extent = c.extent
	if m.Kind == MultivectorKind { // whose Column numbers its rows, and not its vectors
		column.ordinals = column.Present.Count()
	}
	count := 0
	for _, word := range column.Present {
		if column.ordinals != s.rows {
			column.before = append(column.before, uint32(count))
		}
		count += bits.OnesCount64(word)
	}
	// In format version 1 every row is an ordinal, though it has no value.
	if m.Kind != of.Kind || count == 0 || column.ordinals > s.rows || count != column.ordinals && c.version > 1 ||
		m.Ordinals > MaxRows {
		c.refuse("the kind or the rows of column %q are wrong", of.Name)
		return
	}
	s.present[m.ID] = column.Present
	switch m.Kind {
	case DenseKind:
		d := c.dense(column, count, m.denseMeta, of)
		if c.err == nil {
			c.fingerprints(d, s.rows)
		}
		if s.tenants.field != "" {
			c.tenantCells(d, m.denseMeta, of)
		}
		s.dense = append(s.dense, d)
	case TextKind, SparseKind:
		s.postings = append(s.postings, c.postings(column, m.Kind, s.rows))
	case MultivectorKind:
		v := c.multivector(column, m, of)
		s.multivectors, s.dense = append(s.multivectors, v), append(s.dense, v.Vectors)
	}
}

// column starts a column in which some rows, in ascending order, have a value.
func (w *Writer) column(of SchemaColumn, rows []uint32) (columnMeta, error) {
	m := columnMeta{ID: of.ID, Kind: of.Kind, Ordinals: len(rows), Sections: sections{}}
	w.align = alignment(len(rows))
	return m, w.bitmap(m.Sections, "present", rows, func(int) bool { return true })
}

// bitmap writes a section that has those of the rows whose ordinal is chosen, if any is.
func (w *Writer) bitmap(list sections, kind string, rows []uint32, chosen func(ordinal int) bool) error {
	words, err := w.contents.Alloc(8 * int64(bitset.Words(w.contents.Rows)))
	if err != nil {
		return err
	}
	set := bitset.Set(As[uint64](words))
	for ordinal, row := range rows {
		if chosen(ordinal) {
			set.Add(int(row))
		}
	}
	if set.Count() > 0 {
		w.bytes(list, kind, words)
	}
	return w.err
}
