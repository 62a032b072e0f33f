package segment

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/simd"
)

// fewMatches is the number of rows for each match from which marking all the matches' slots costs
// less than reading the rows of the cells that one search looks at.
const fewMatches = 16

// SlotMask says which slots of a column match a filter. It is safe for concurrent use.
type SlotMask struct {
	blocks []uint16

	// Where many rows match, a cell is marked when a search first asks for it.
	marked  []atomic.Uint32 // a bit for each cell's first block; nil if all are marked
	marking sync.Mutex
	column  *Dense
	rows    bitset.Set
}

// SlotMask returns the mask of a match of s, for one of its columns.
func (s *Segment) SlotMask(m *Match, c *Dense) *SlotMask {
	kept := new(atomic.Pointer[SlotMask]) // that of a tenant's cells serves only one search
	if c.own == nil {
		kept = &m.masks[slices.Index(s.dense, c)]
	}
	if mask := kept.Load(); mask != nil {
		return mask
	}
	mask := &SlotMask{blocks: make([]uint16, c.Slots/simd.BlockSlots), column: c, rows: m.Rows}
	if fewMatches*m.Count > s.rows || c.own != nil {
		mask.marked = make([]atomic.Uint32, len(mask.blocks)/32+1)
	} else {
		mask.markRows()
	}
	kept.Store(mask)
	return mask
}

func (m *SlotMask) markRows() {
	for row := range m.rows.All() {
		if !m.column.Present.Has(row) {
			continue
		}
		for _, slot := range m.column.RowSlots(row) {
			if m.column.Holds(slot) {
				m.blocks[slot/simd.BlockSlots] |= 1 << (slot % simd.BlockSlots)
			}
		}
	}
}

// Of returns the slots that match in each block of a cell.
func (m *SlotMask) Of(cell *Cell) []uint16 {
	blocks := m.blocks[cell.FirstBlock:][:cell.Blocks()]
	if m.marked != nil && len(blocks) > 0 && !m.isMarked(cell) {
		m.markCell(cell, blocks)
	}
	return blocks
}

func (m *SlotMask) isMarked(cell *Cell) bool {
	return m.marked[cell.FirstBlock/32].Load()>>(cell.FirstBlock%32)&1 != 0
}

func (m *SlotMask) markCell(cell *Cell, blocks []uint16) {
	m.marking.Lock()
	defer m.marking.Unlock()
	if m.isMarked(cell) {
		return
	}
	size, rows := m.column.Codec.TailSize(), m.rows
	tails := m.column.Coarse().Tails[int(cell.FirstBlock)*simd.BlockSlots*size:]
	for block := range blocks {
		var slots uint64
		for lane := range min(simd.BlockSlots, int(cell.Slots)-block*simd.BlockSlots) {
			if row := codec.TailRow(&tails[(block*simd.BlockSlots+lane)*size]); int(row/64) < len(rows) {
				slots |= rows[row/64] >> (row % 64) & 1 << (lane % simd.BlockSlots)
			}
		}
		blocks[block] = uint16(slots)
	}
	m.marked[cell.FirstBlock/32].Or(1 << (cell.FirstBlock % 32))
}
