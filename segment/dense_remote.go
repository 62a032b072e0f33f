package segment

import (
	"context"
	"slices"
	"unsafe"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
)

// Extent returns what a remote column lies in, for asking for its Coarse sections. It is nil for any other.
func (c *Column) Extent() *iopath.Extent { return c.extent }

// WantRecord asks for all that scoring a row that has a vector reads. Call it again after each Await that had to wait.
func (c *Dense) WantRecord(w *iopath.Wants, row int) {
	if c.extent == nil {
		return
	}
	w.Add(c.extent, unsafe.Slice(c.Stored(row), c.Codec.StoredSize))
	if c.Codec.NeedsSigns() && c.rowSlots != nil && w.Add(c.extent, bytesOf(c.peekSlots(row))) {
		w.Add(c.extent, c.blockOf(c.coarseBytes(), c.peekSlots(row)[0]))
	}
}

// WantRecords is Dense.WantRecord for each vector of a row that is present.
func (m *Multivector) WantRecords(w *iopath.Wants, row int) {
	for ordinal, to := m.Span(row); ordinal < to; ordinal++ {
		m.Vectors.WantRecord(w, ordinal)
	}
}

// WantSlotRows asks for the SlotRows of a cell.
func (m *Multivector) WantSlotRows(w *iopath.Wants, cell *Cell) {
	w.Add(m.extent, bytesOf(m.SlotRows[cell.FirstSlot():][:cell.Slots]))
}

// WantGraph asks for what Graph, and a walk through it, read besides the centroids.
func (c *Dense) WantGraph(w *iopath.Wants) {
	w.Add(c.extent, c.graph)
	if c.Graph != nil && c.own == nil {
		w.Add(c.extent, c.centroids.of(c.coarse)) // and not their pinned copy
	}
}

// LastingCentroids returns a point for each cell. They stay valid as long as the segment, even outside Guard.
func (c *Dense) LastingCentroids(ctx context.Context) []byte {
	if c.extent == nil {
		return c.Coarse().Centroids
	}
	hold := c.extent.Hold()
	defer hold.Release()
	return slices.Clone(fetch(ctx, c.extent, c.Coarse().Centroids))
}

// fetchSlots fetches the slots of those of some rows that have a vector.
func (c *Dense) fetchSlots(ctx context.Context, rows bitset.Set) {
	if c.extent == nil || c.rowSlots == nil {
		return
	}
	var w iopath.Wants
	for row := range rows.All() {
		if c.Present.Has(row) {
			w.Add(c.extent, bytesOf(c.peekSlots(row)))
		}
	}
	w.Await(ctx)
}

// Want asks for what marking a cell reads, unless it is marked.
func (m *SlotMask) Want(w *iopath.Wants, cell *Cell) {
	if m.lacks(cell) {
		w.Add(m.column.extent, m.column.rowsOfCell(cell))
	}
}

// rowsOfCell returns the bytes that name the rows of a cell's slots.
func (c *Dense) rowsOfCell(cell *Cell) []byte {
	if rows := c.rowsOfSlots(); rows != nil {
		return bytesOf(rows[cell.FirstBlock:][:cell.Blocks()])
	}
	size := simd.BlockSlots * c.Codec.TailSize()
	return c.Coarse().Tails[int(cell.FirstBlock)*size:][:cell.Blocks()*size]
}

// WantRows asks for the Rows of a Share again, under another hold.
func (s *Segment) WantRows(w *iopath.Wants, rows []uint32) { w.Add(s.extent, bytesOf(rows)) }
