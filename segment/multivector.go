package segment

import "encoding/binary"

// Multivector is a segment's part of a column in which a row has several vectors.
type Multivector struct {
	Column
	// Vectors holds them all, as a dense column does whose rows are their ordinals. Its Present is empty,
	// so that nothing takes it for a column of the segment's own rows.
	Vectors *Dense

	// SlotRows has the row of each of their slots. A search reads it, and not the tails, which lie farther apart.
	SlotRows []uint32

	ends []uint32 // for each row that is present, the ordinal after its last
}

// Multivector returns the segment's part of a column of that kind, or nil if none of its rows has a value.
func (s *Segment) Multivector(column ID) *Multivector {
	for _, m := range s.multivectors {
		if m.ID == column {
			return m
		}
	}
	return nil
}

func (c *cutter) multivector(column Column, m columnMeta, of SchemaColumn) *Multivector {
	v := &Multivector{Column: column, ends: cut[uint32](c, "ends", column.ordinals)}
	v.Vectors = c.dense(Column{ID: column.ID, extent: c.extent, ordinals: m.Ordinals}, m.Ordinals, m.denseMeta, of)
	v.SlotRows = cut[uint32](c, "slotRows", v.Vectors.Slots)
	return v
}

// Span returns the ordinals of a row that is present. There are none where the offsets are damaged.
func (m *Multivector) Span(row int) (from, to int) {
	at := m.Ordinal(row)
	if at > 0 {
		from = int(m.ends[at-1])
	}
	to = int(m.ends[at])
	if from > to || to > m.Vectors.Vectors {
		return 0, 0
	}
	return from, to
}

// Decode returns the vectors of a row that is present.
func (m *Multivector) Decode(row int) (vectors [][]float32) {
	for ordinal, to := m.Span(row); ordinal < to; ordinal++ {
		vectors = append(vectors, m.Vectors.Decode(ordinal))
	}
	return vectors
}

// Rows counts the rows that are present, deleted or not.
func (m *Multivector) Rows() int { return len(m.ends) }

// agrees reports whether a row that is present has vectors, and whether their slots name it.
func (m *Multivector) agrees(row int) bool {
	from, to := m.Span(row)
	for ordinal := from; ordinal < to; ordinal++ {
		for _, slot := range m.Vectors.RowSlots(ordinal) {
			if slot != NoSlot && (!m.Vectors.Holds(slot) || int(m.SlotRows[slot]) != row) {
				return false
			}
		}
	}
	return from < to
}

// Multivector writes a column in which c.Rows has a row once for each of its vectors.
func (w *Writer) Multivector(of SchemaColumn, c DenseContents) error {
	m, err := w.vectors(of, c)
	if err != nil {
		return err
	}
	var word [4]byte
	put := func(n uint32) { w.put(binary.LittleEndian.AppendUint32(word[:0], n)) }
	w.section(m.Sections, "ends", func() {
		for ordinal, row := range c.Rows {
			if ordinal+1 == len(c.Rows) || c.Rows[ordinal+1] != row {
				put(uint32(ordinal + 1))
			}
		}
	})
	w.slotRows(m.Sections, c)
	if len(c.Cells) > 0 {
		w.coarse(m.Sections, of.Codec, c)
	}
	return w.err
}
