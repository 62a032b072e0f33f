package segment

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/simd"
)

// fewMatches is the number of rows for each match from which marking all the matches' slots costs
// less than reading the rows of the cells that one search looks at.
const fewMatches = 20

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
func (s *Segment) SlotMask(ctx context.Context, m *Match, c *Dense) *SlotMask {
	if c.own != nil { // that of a tenant's cells serves only one search
		return newSlotMask(nil, c, m.Rows, false)
	}
	kept := &m.masks[slices.Index(s.dense, c)]
	mask := kept.mask.Load()
	if mask == nil {
		few := fewMatches*m.Count <= s.rows
		if few {
			c.fetchSlots(ctx, m.Rows)
		}
		mask = newSlotMask(kept.spare.Swap(nil), c, m.Rows, few)
		kept.mask.Store(mask)
	}
	return mask
}

// keptMask is a match's mask for one column, once a search has wanted it.
type keptMask struct {
	mask  atomic.Pointer[SlotMask]
	spare atomic.Pointer[SlotMask] // that of a forgotten match, for its memory
}

// newSlotMask takes the memory of a spare mask of the same column, if there is one.
func newSlotMask(spare *SlotMask, c *Dense, rows bitset.Set, few bool) *SlotMask {
	m := &SlotMask{column: c, rows: rows}
	if spare != nil {
		m.blocks = spare.blocks
	} else {
		m.blocks = make([]uint16, c.Slots/simd.BlockSlots)
	}
	if few {
		clear(m.blocks)
		m.markRows()
	} else {
		m.marked = make([]atomic.Uint32, len(m.blocks)/32+1)
	}
	return m
}

func (m *SlotMask) markRows() {
	c, blocks := m.column, m.blocks
	for at, word := range m.rows {
		for word &= c.Present[at]; word != 0; word &= word - 1 {
			for _, slot := range c.peekSlots(64*at + bits.TrailingZeros64(word)) {
				if block := int(slot / simd.BlockSlots); block < len(blocks) {
					blocks[block] |= 1 << (slot % simd.BlockSlots)
				}
			}
		}
	}
}

// Of returns the slots that match in each block of a cell.
func (m *SlotMask) Of(cell *Cell) []uint16 {
	if m.lacks(cell) {
		m.marking.Lock()
		defer m.marking.Unlock()
		m.mark(cell, m.column.rowsOfSlots())
	}
	return m.blocks[cell.FirstBlock:][:cell.Blocks()]
}

// Expect readies the masks of some cells. That is quicker than one by one, since it fetches their rows ahead.
func (m *SlotMask) Expect(cells []uint32) {
	all := m.column.Cells
	if !slices.ContainsFunc(cells, func(at uint32) bool { return m.lacks(&all[at]) }) {
		return
	}
	rows := m.column.rowsOfSlots()
	m.marking.Lock()
	defer m.marking.Unlock()
	for i := range len(cells) + cellsAhead {
		if i < len(cells) && rows != nil {
			prefetchRows(rows[all[cells[i]].FirstBlock:][:all[cells[i]].Blocks()])
		}
		if i >= cellsAhead {
			m.mark(&all[cells[i-cellsAhead]], rows)
		}
	}
}

// cellsAhead is how many cells' rows are on their way. Marking that many takes about as long as a trip to memory.
const cellsAhead = 3

func prefetchRows(rows []blockRows) {
	var lines [16]*byte // the processor foresees the rest
	n := min(len(rows), len(lines))
	for i := range n {
		lines[i] = (*byte)(unsafe.Pointer(&rows[i]))
	}
	simd.Prefetch(lines[:n])
}

func (m *SlotMask) lacks(cell *Cell) bool {
	return m.marked != nil && cell.Slots > 0 && m.marked[cell.FirstBlock/32].Load()>>(cell.FirstBlock%32)&1 == 0
}

// mark works out a cell's mask, unless another search has. rows is what rowsOfSlots gives.
// The caller holds the lock.
func (m *SlotMask) mark(cell *Cell, rows []blockRows) {
	if !m.lacks(cell) {
		return
	}
	first, blocks := int(cell.FirstBlock), m.blocks[cell.FirstBlock:][:cell.Blocks()]
	if rows != nil {
		simd.Members(blocks, fetch(context.Background(), m.column.extent, rows[first:][:len(blocks)]), m.rows)
	} else {
		size := m.column.Codec.TailSize()
		tails := fetch(context.Background(), m.column.extent, m.column.rowsOfCell(cell))
		var rows [1]blockRows
		for block := range blocks {
			for lane := range rows[0] {
				rows[0][lane] = codec.TailRow(&tails[(block*simd.BlockSlots+lane)*size])
			}
			simd.Members(blocks[block:block+1], rows[:], m.rows)
		}
	}
	blocks[len(blocks)-1] &= math.MaxUint16 >> (-cell.Slots % simd.BlockSlots)
	m.marked[first/32].Or(1 << (first % 32))
}

// blockRows is the row in each lane of a block.
type blockRows = [simd.BlockSlots]uint32

// rowsOfSlots returns the rows of all the blocks, or nil if they lie only among the other bytes of the tails.
func (c *Dense) rowsOfSlots() []blockRows {
	switch {
	case !c.Codec.Refines(): // the tails hold nothing else
		return As[blockRows](c.Coarse().Tails)
	case c.own != nil:
		return nil
	}
	return As[blockRows](c.slotRows.of(c.coarseBytes()))
}

// slotRows writes the row of each slot.
func (w *Writer) slotRows(list sections, c DenseContents) {
	w.section(list, "slotRows", func() {
		var rows blockRows
		for ordinals := range slices.Chunk(c.SlotOrdinals, simd.BlockSlots) {
			for lane, ordinal := range ordinals {
				rows[lane] = Padding
				if ordinal != Padding {
					rows[lane] = c.Rows[ordinal]
				}
			}
			w.put(bytesOf(rows[:]))
		}
	})
}
