package segment

import (
	"context"
	"sort"
	"sync"
	"unsafe"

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

// FirstSlot is the first slot of the cell.
func (c *Cell) FirstSlot() Slot { return Slot(c.FirstBlock) * simd.BlockSlots }

// Clustering says where a column's cells came from.
type Clustering struct {
	Lineage ID      `json:"lineage"` // shared by all that grew from one cold start
	Table   ID      `json:"table"`   // shared by segments that have the very same centroids
	Spread  float64 `json:"spread"`  // mean squared distance to the centroid when the table was trained
	Copies  int     `json:"copies"`  // the most spill copies of a row
}

type denseMeta struct {
	Centre ID `json:"centre"`
	Clustering
}

// Dense is a segment's part of a column of vectors.
type Dense struct {
	Column
	Clustering
	Codec   *codec.Codec // with this segment's centre; segments that share the centre share the pointer
	Vectors int          // rows that have one, deleted or not
	Slots   int          // padding included
	Zeros   bitset.Set   // the rows whose vectors bypass the codes; nil if there are none
	Cells   []Cell       // empty if the column is raw, or all its rows bypass the codes
	Tier    *iopath.Tier

	// Graph opens the graph over the centroids. It is nil if there are too few for one.
	Graph func() (*centroidgraph.Graph, error)

	fingerprints func() fingerprints // nil if the column needs none

	tenants *tenantCells // nil if the segment has no tenant field
	own     *Coarse      // of the tenant whose cells these are; nil in the whole column

	records   []byte // by ordinal
	recordsAt int64
	rowSlots  []Slot // by ordinal
	rowStride int    // in rowSlots
	allSlots  int    // of the whole column, which rowSlots name
	coarse    []byte // from the centroids on
	graph     []byte

	centroids, routes, blocks, tails, slotRows span // within coarse; the last may be empty
}

// Coarse is what a search reads before it reranks.
type Coarse struct {
	Centroids []byte // a point for each cell
	Routes    []byte // the centroids' signs, in blocks
	Blocks    []byte
	Tails     []byte
}

func (c *cutter) dense(column Column, vectors int, m denseMeta, of SchemaColumn) *Dense {
	d := &Dense{Column: column, Clustering: m.Clustering, Codec: of.codec(m.Centre), Vectors: vectors}
	if d.Codec == nil {
		c.refuse("its column %q has a centre that the index lacks", of.Name)
		return d
	}
	d.records, d.recordsAt = cut[byte](c, "records", d.ordinals*d.Codec.StoredSize), c.list["records"].At[0]
	if _, ok := c.list["zeros"]; ok {
		d.Zeros = cut[uint64](c, "zeros", len(d.Present))
	}
	d.Cells = cut[Cell](c, "cells", anySize)
	sound, blocks := m.Copies >= 0 && m.Copies <= MaxCopies, 0
	for i := range d.Cells {
		sound = sound && !d.Codec.Raw() && int(d.Cells[i].FirstBlock) == blocks
		blocks += d.Cells[i].Blocks()
	}
	if !sound {
		c.refuse("the cells of column %q do not add up", of.Name)
	} else if d.Cells != nil {
		d.Slots, d.allSlots = blocks*simd.BlockSlots, blocks*simd.BlockSlots
		c.coarse(d)
	}
	return d
}

func (c *cutter) coarse(d *Dense) {
	d.rowStride = d.Copies + 1
	d.rowSlots = cut[Slot](c, "rowSlots", d.ordinals*d.rowStride)
	start := c.list["centroids"].At[0]
	end := start
	next := func(kind string, size int) span {
		cut[byte](c, kind, size)
		at := c.list[kind].At
		if at[0] < end {
			c.refuse("its %s section is out of order", kind)
		}
		end = at[0] + at[1]
		return span{at[0] - start, at[1]}
	}
	d.centroids = next("centroids", len(d.Cells)*d.Codec.PointSize())
	d.routes = next("routes", (len(d.Cells)+simd.BlockSlots-1)/simd.BlockSlots*d.Codec.RouteBlockSize())
	d.blocks = next("blocks", d.Slots/simd.BlockSlots*d.Codec.BlockSize())
	d.tails = next("tails", d.Slots*d.Codec.TailSize())
	if c.list["slotRows"].At[0] > start { // a multivector column has its own, further back
		d.slotRows = next("slotRows", 4*d.Slots)
	}
	if c.err != nil {
		return
	}
	d.coarse = c.body[start:end]
	if graph, path := cut[byte](c, "graph", anySize), c.path; graph != nil {
		d.graph = graph
		d.Graph = sync.OnceValues(func() (*centroidgraph.Graph, error) {
			g, err := centroidgraph.Open(graph, d.Codec.Width, d.centroids.of(d.coarse))
			if err != nil {
				return nil, errs.Corrupt(path, "%w", err)
			}
			return g, nil
		})
	}
}

// coarseBytes returns the coarse sections, from their pinned copy once there is one.
func (c *Dense) coarseBytes() []byte {
	if c.Tier != nil {
		return c.Tier.Coarse()
	}
	return c.coarse
}

// Coarse returns the coarse sections, for a search. In a remote column it must ask for the parts that it reads.
func (c *Dense) Coarse() Coarse {
	if c.own != nil {
		return *c.own
	}
	all := c.coarseBytes()
	return Coarse{c.centroids.of(all), c.routes.of(all), c.blocks.of(all), c.tails.of(all)}
}

// CoarseBytes is the size of the coarse sections.
func (c *Dense) CoarseBytes() int64 { return int64(len(c.coarse)) }

// FineBytes is the size of the fine records.
func (c *Dense) FineBytes() int64 { return int64(len(c.records)) }

// Record returns the fine record of a row that has a vector. A packed one is unpacked into new memory.
func (c *Dense) Record(row int) []byte {
	record := c.Stored(row)
	fetch(context.Background(), c.extent, unsafe.Slice(record, c.Codec.StoredSize))
	if c.Codec.Packs() {
		record = new(codec.Unpacker).Unpack(c.Codec, []*byte{record}, []*byte{c.Signs(row)})[0]
	}
	return unsafe.Slice(record, c.Codec.RecordSize)
}

// Decode returns the vector of a row that has one.
func (c *Dense) Decode(row int) []float32 { return c.Codec.Decode(c.Record(row)) }

// Stored points at the fine record of a row that has a vector, in the form that the segment stores.
// It fetches nothing, so in a remote column it follows WantRecord.
func (c *Dense) Stored(row int) *byte { return &c.records[c.Ordinal(row)*c.Codec.StoredSize] }

// Signs points at what unpacking needs of the coarse code of a row that has a vector.
func (c *Dense) Signs(row int) *byte {
	slots := c.RowSlots(row)
	if slots == nil {
		return codec.NoSigns
	}
	block := c.blockOf(c.coarseBytes(), slots[0])
	if block == nil {
		return codec.NoSigns
	}
	return &fetch(context.Background(), c.extent, block)[slots[0]%simd.BlockSlots]
}

// blockOf returns a slot's block in the coarse sections or their copy, or nil if the column lacks the slot.
func (c *Dense) blockOf(coarse []byte, slot Slot) []byte {
	if !c.Holds(slot) {
		return nil
	}
	size := c.Codec.BlockSize()
	return c.blocks.of(coarse)[int(slot/simd.BlockSlots)*size:][:size]
}

// RowSlots returns the slots of a row that has a vector, the primary one first.
// Use only those that pass Holds.
func (c *Dense) RowSlots(row int) []Slot {
	if c.rowSlots == nil {
		return nil
	}
	return fetch(context.Background(), c.extent, c.peekSlots(row))
}

func (c *Dense) peekSlots(row int) []Slot {
	return c.rowSlots[c.Ordinal(row)*c.rowStride:][:c.rowStride]
}

// Holds reports whether the column has a slot.
func (c *Dense) Holds(slot Slot) bool { return int(slot) < c.allSlots }

// CellOf returns the cell of a slot that the column holds.
func (c *Dense) CellOf(slot Slot) int {
	block := uint32(slot / simd.BlockSlots)
	return sort.Search(len(c.Cells), func(i int) bool { return c.Cells[i].FirstBlock > block }) - 1
}

// PrimaryCell returns the cell that a row belongs to, or -1.
func (c *Dense) PrimaryCell(row int) int {
	if slots := c.RowSlots(row); slots != nil && c.Holds(slots[0]) {
		return c.CellOf(slots[0])
	}
	return -1
}

func (c *Dense) tail(slot Slot) []byte {
	size := c.Codec.TailSize()
	return fetch(context.Background(), c.extent, c.tails.of(c.coarse)[int(slot)*size:][:size])
}

// Code copies out the coarse code of a row that has a vector.
func (c *Dense) Code(row int, dst []byte) {
	slots := c.RowSlots(row)
	if slots == nil || !c.Holds(slots[0]) {
		clear(dst)
		return
	}
	block := fetch(context.Background(), c.extent, c.blockOf(c.coarse, slots[0]))
	c.Codec.GetCode(dst, block, int(slots[0]%simd.BlockSlots), c.tail(slots[0]))
}

// slotsAgree reports whether a row that has a vector has slots just if it should, and whether they name it.
func (c *Dense) slotsAgree(row int) bool {
	slots, listed := c.RowSlots(row), As[uint32](c.slotRows.of(c.coarse))
	for _, slot := range slots {
		if slot != NoSlot && (!c.Holds(slot) || int(codec.TailRow(&c.tail(slot)[0])) != row) {
			return false
		}
		if slot != NoSlot && listed != nil && int(listed[slot]) != row {
			return false
		}
	}
	coded := !c.Zeros.Has(row) && !c.Codec.Raw()
	return coded == (slots != nil && slots[0] != NoSlot)
}

// DenseContents is what a column of vectors is written from.
type DenseContents struct {
	Rows   []uint32 // by ordinal, ascending; at least one
	Record func(ordinal int) []byte

	// The rest is absent if no vector has a coarse code.
	Clustering   Clustering
	Cells        []Cell
	Centroids    []byte
	Graph        []byte
	RowSlots     []Slot   // Clustering.Copies+1 for each ordinal
	SlotOrdinals []uint32 // Padding for a slot that only fills its block
	Slot         func(slot Slot) (code []byte, corrections codec.Corrections)
}

// Padding marks a slot that only fills its block.
const Padding = ^uint32(0)

// vectors starts a column of vectors, and writes their records.
func (w *Writer) vectors(of SchemaColumn, c DenseContents) (columnMeta, error) {
	m, err := w.column(of, c.Rows)
	if err != nil {
		return m, err
	}
	m.denseMeta = denseMeta{centreID(of.Codec), c.Clustering}
	w.meta.Columns = append(w.meta.Columns, m)
	w.section(m.Sections, "records", func() {
		packed := make([]byte, of.Codec.StoredSize)
		for ordinal := 0; ordinal < len(c.Rows) && w.err == nil; ordinal++ {
			record := c.Record(ordinal)
			if of.Codec.Packs() {
				of.Codec.Pack(packed, record)
				record = packed
			}
			w.put(record)
		}
	})
	return m, w.err
}

// Dense writes a column of vectors, which the column's codec has encoded.
func (w *Writer) Dense(of SchemaColumn, c DenseContents) error {
	m, err := w.vectors(of, c)
	if err != nil {
		return err
	}
	err = w.bitmap(m.Sections, "zeros", c.Rows, func(ordinal int) bool {
		return !of.Codec.Raw() && (c.RowSlots == nil || c.RowSlots[ordinal*(m.Copies+1)] == NoSlot)
	})
	if err != nil || len(c.Cells) == 0 {
		return err
	}
	if err := w.fingerprints(m.Sections, of.Codec, c); err != nil {
		return err
	}
	w.coarse(m.Sections, of.Codec, c)
	// A filter's mask reads the rows of whole cells, which would take a trip to memory for each tail.
	if _, hasFields := w.meta.Sections["fields"]; hasFields && of.Codec.Refines() {
		w.slotRows(m.Sections, c)
	}
	return w.err
}

func (w *Writer) coarse(list sections, by *codec.Codec, c DenseContents) {
	w.bytes(list, "rowSlots", bytesOf(c.RowSlots))
	w.bytes(list, "graph", c.Graph)
	w.bytes(list, "cells", bytesOf(c.Cells))
	list.sum("cells", ID(xxhash.Sum64(bytesOf(c.Cells))))
	w.bytes(list, "centroids", c.Centroids)
	w.section(list, "routes", w.blocks(len(c.Cells), by.RouteBlockSize(), func(block []byte, lane, cell int) {
		centroid := by.Centroid(c.Centroids[cell*by.PointSize():])
		by.PutRoute(block, lane, &centroid, c.Cells[cell].Radius)
	}))
	w.section(list, "blocks", w.blocks(len(c.SlotOrdinals), by.BlockSize(), func(block []byte, lane, slot int) {
		if c.SlotOrdinals[slot] != Padding {
			code, corrections := c.Slot(Slot(slot))
			by.PutSlot(block, lane, code, corrections)
		}
	}))
	w.section(list, "tails", func() {
		tail := make([]byte, by.TailSize())
		for slot := 0; slot < len(c.SlotOrdinals) && w.err == nil; slot++ {
			clear(tail)
			if ordinal := c.SlotOrdinals[slot]; ordinal != Padding {
				code, corrections := c.Slot(Slot(slot))
				by.PutTail(tail, c.Rows[ordinal], code, corrections)
			}
			w.put(tail)
		}
	})
}

// blocks returns a function that writes count lanes, in blocks of a size.
func (w *Writer) blocks(count, size int, put func(block []byte, lane, i int)) func() {
	return func() {
		block := make([]byte, size)
		for first := 0; first < count && w.err == nil; first += simd.BlockSlots {
			codec.ClearBlock(block)
			for lane := range min(simd.BlockSlots, count-first) {
				put(block, lane, first+lane)
			}
			w.put(block)
		}
	}
}
