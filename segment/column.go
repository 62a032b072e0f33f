package segment

import (
	"sort"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/centroidgraph"
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
)

// Slot numbers the places in a column's cells. With spill, a row has several.
type Slot uint32

// NoSlot stands for a copy that a row does not have.
const NoSlot = ^Slot(0)

// MaxCopies bounds the spill copies of a row.
const MaxCopies = 3

// Cell is a run of blocks, whose rows lie near one centroid.
type Cell struct {
	FirstBlock uint32
	Slots      uint32  // padding left out
	Rows       uint32  // for which this is the primary cell
	Radius     float32 // the root mean square of the slots' distances to the centroid
	Scale      float32 // of the centroid
	Square     float32 // of the centroid's length
}

// Blocks is the number of blocks in the cell.
func (c *Cell) Blocks() int { return (int(c.Slots) + simd.BlockSlots - 1) / simd.BlockSlots }

// Clustering says where a column's cells came from.
type Clustering struct {
	Lineage ID      `json:"lineage"` // shared by all that grew from one cold start
	Table   ID      `json:"table"`   // shared by segments that have the very same centroids
	Spread  float64 `json:"spread"`  // mean squared distance to the centroid when the table was trained
	Copies  int     `json:"copies"`  // the most spill copies of a row
}

type columnMeta struct {
	Name    string `json:"name"`
	Raw     bool   `json:"raw"`
	Vectors int    `json:"vectors"`
	Clustering
	Records   span `json:"records"`
	Present   span `json:"present"`
	Zeros     span `json:"zeros"`
	RowSlots  span `json:"rowSlots"`
	Graph     span `json:"graph"`
	Cells     span `json:"cells"`
	CellsSum  ID   `json:"cellsSum"`
	Centroids span `json:"centroids"`
	Routes    span `json:"routes"`
	Blocks    span `json:"blocks"`
	Tails     span `json:"tails"`
}

// Column is one vector column of a segment.
type Column struct {
	Clustering
	Codec   *codec.Codec
	Vectors int        // rows that have one, deleted or not
	Slots   int        // padding included
	Present bitset.Set // the rows that have a vector
	Zeros   bitset.Set // those of them that bypass the codes; nil if there are none
	Cells   []Cell     // empty if the column is raw, or all its rows bypass the codes
	Tier    *iopath.Tier

	// Graph opens the graph over the centroids. It is nil if there are too few for one.
	Graph func() (*centroidgraph.Graph, error)

	meta     columnMeta
	records  []byte
	rowSlots []Slot
	coarse   []byte // from the centroids to the tails
}

// Coarse is what a search reads before it reranks.
type Coarse struct {
	Centroids []byte // a point for each cell
	Routes    []byte // the centroids' signs, in blocks
	Blocks    []byte
	Tails     []byte
}

func (c *cutter) column(m columnMeta, code *codec.Codec, rows int) *Column {
	col := &Column{Clustering: m.Clustering, Codec: code, Vectors: m.Vectors, meta: m}
	col.records = cut[byte](c, "records", m.Records, rows*code.RecordSize)
	col.Present = cut[uint64](c, "presence", m.Present, bitset.Words(rows))
	if m.Zeros[1] != 0 {
		col.Zeros = cut[uint64](c, "zero rows", m.Zeros, bitset.Words(rows))
	}
	col.Cells = cut[Cell](c, "cells", m.Cells, anySize)
	sound := m.Vectors > 0 && m.Vectors <= rows && m.Copies >= 0 && m.Copies <= MaxCopies
	blocks := 0
	for i := range col.Cells {
		sound = sound && !m.Raw && int(col.Cells[i].FirstBlock) == blocks
		blocks += col.Cells[i].Blocks()
	}
	if c.err == nil && (!sound || col.Cells != nil && ID(xxhash.Sum64(bytesOf(col.Cells))) != m.CellsSum) {
		c.err = errs.Corrupt(c.path, "the cells of column %q do not add up", m.Name)
	}
	if col.Cells == nil {
		return col
	}

	col.Slots = blocks * simd.BlockSlots
	col.rowSlots = cut[Slot](c, "row slots", m.RowSlots, rows*(m.Copies+1))
	centroids := cut[byte](c, "centroids", m.Centroids, len(col.Cells)*code.PointSize())
	cut[byte](c, "routes", m.Routes, (len(col.Cells)+simd.BlockSlots-1)/simd.BlockSlots*code.RouteBlockSize())
	cut[byte](c, "blocks", m.Blocks, blocks*code.BlockSize())
	cut[byte](c, "tails", m.Tails, col.Slots*code.TailSize())
	start, end := m.Centroids[0], m.Tails[0]+m.Tails[1]
	for _, s := range []span{m.Centroids, m.Routes, m.Blocks, m.Tails} {
		if c.err == nil && (s[0] < start || s[0]+s[1] > end) {
			c.err = errs.Corrupt(c.path, "the sections of column %q are out of order", m.Name)
		}
	}
	col.coarse = cut[byte](c, "coarse", span{start, end - start}, anySize)
	if graph, path := cut[byte](c, "graph", m.Graph, anySize), c.path; graph != nil {
		col.Graph = sync.OnceValues(func() (*centroidgraph.Graph, error) {
			g, err := centroidgraph.Open(graph, code.Width, centroids)
			if err != nil {
				return nil, errs.Corrupt(path, "%w", err)
			}
			return g, nil
		})
	}
	return col
}

// Coarse returns the coarse sections, from their pinned copy once there is one.
func (c *Column) Coarse() Coarse {
	all := c.coarse
	if c.Tier != nil {
		all = c.Tier.Coarse()
	}
	part := func(s span) []byte { return all[s[0]-c.meta.Centroids[0]:][:s[1]] }
	return Coarse{part(c.meta.Centroids), part(c.meta.Routes), part(c.meta.Blocks), part(c.meta.Tails)}
}

// CoarseBytes is the size of the coarse sections.
func (c *Column) CoarseBytes() int64 { return int64(len(c.coarse)) }

// FineBytes is the size of the fine records.
func (c *Column) FineBytes() int64 { return int64(len(c.records)) }

// Record returns the place of a row's fine record, which holds zeros if the row has no vector.
func (c *Column) Record(row int) []byte {
	return c.records[row*c.Codec.RecordSize:][:c.Codec.RecordSize]
}

// RowSlots returns a row's slots, the primary one first. Use only those that pass Holds.
func (c *Column) RowSlots(row int) []Slot {
	if c.rowSlots == nil {
		return nil
	}
	return c.rowSlots[row*(c.Copies+1):][:c.Copies+1]
}

// Holds reports whether the column has a slot.
func (c *Column) Holds(slot Slot) bool { return int(slot) < c.Slots }

// CellOf returns the cell of a slot that the column holds.
func (c *Column) CellOf(slot Slot) int {
	block := uint32(slot / simd.BlockSlots)
	return sort.Search(len(c.Cells), func(i int) bool { return c.Cells[i].FirstBlock > block }) - 1
}

// PrimaryCell returns the cell that a row belongs to, or -1.
func (c *Column) PrimaryCell(row int) int {
	if slots := c.RowSlots(row); slots != nil && c.Holds(slots[0]) {
		return c.CellOf(slots[0])
	}
	return -1
}

func (c *Column) tail(slot Slot) []byte {
	size := c.Codec.TailSize()
	return c.coarse[c.meta.Tails[0]-c.meta.Centroids[0]:][int(slot)*size:][:size]
}

func (c *Column) code(row int, dst []byte) {
	slots := c.RowSlots(row)
	if slots == nil || !c.Holds(slots[0]) {
		clear(dst)
		return
	}
	size := c.Codec.BlockSize()
	block := c.coarse[c.meta.Blocks[0]-c.meta.Centroids[0]:][int(slots[0]/simd.BlockSlots)*size:][:size]
	c.Codec.GetCode(dst, block, int(slots[0]%simd.BlockSlots), c.tail(slots[0]))
}

// slotsAgree reports whether a row has slots just if it should, and whether they name it.
func (c *Column) slotsAgree(row int) bool {
	slots := c.RowSlots(row)
	for _, slot := range slots {
		if slot != NoSlot && (!c.Holds(slot) || int(codec.TailRow(&c.tail(slot)[0])) != row) {
			return false
		}
	}
	coded := c.Present.Has(row) && !c.Zeros.Has(row) && !c.meta.Raw
	return coded == (slots != nil && slots[0] != NoSlot)
}
