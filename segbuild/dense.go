package segbuild

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/hotstart"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/spill"
)

const (
	oneCellRows = 1024 // up to here, scanning every row costs less than routing
	minCellRows = 32   // with fewer, padding and routing outweigh the scan
)

// Seed is a table of centroids that lies outside any segment.
type Seed struct {
	segment.Clustering
	hotstart.Seed
}

// Cells is the number of cells that a segment of n rows aims at.
func Cells(layout segment.Layout, n int) int {
	if n <= oneCellRows {
		return 1
	}
	return max(1, min(int(layout.OrDefault().CellFactor*math.Sqrt(float64(n))), n/minCellRows))
}

// placement is a row's place in one cell.
type placement struct {
	cell     uint32 // counted from 1, so that 0 means no copy
	biases   codec.Corrections
	distance float32 // squared, to the centroid
}

type denseBuilder struct {
	*builder
	*vectors
	segment.DenseContents
	coded      []uint32    // the ordinals that have a coarse code; a position here is a point
	codes      []byte      // by ordinal
	placements []placement // by ordinal, as RowSlots is
}

// dense writes a column of vectors, if any row has one.
func (b *builder) dense(ctx context.Context, w *segment.Writer, column segment.SchemaColumn) error {
	v, err := b.gather(ctx, column)
	if err != nil || len(v.rows) == 0 {
		return err
	}
	contents, err := b.place(ctx, v)
	if err != nil {
		return err
	}
	if err := w.Dense(column, contents); err != nil || len(contents.Cells) <= 1 {
		return err
	}
	return b.tenantCells(ctx, w, column, v)
}

// place clusters some vectors, and gives them their slots.
func (b *builder) place(ctx context.Context, v *vectors) (segment.DenseContents, error) {
	c := &denseBuilder{builder: b, vectors: v, DenseContents: segment.DenseContents{Rows: v.rows, Record: v.record}}
	err := c.fill(ctx)
	return c.DenseContents, err
}

func (c *denseBuilder) fill(ctx context.Context) (err error) {
	b, v := c.builder, c.vectors
	c.coded, err = array[uint32](b, len(v.rows))
	if err != nil {
		return err
	}
	c.coded = c.coded[:0]
	for ordinal := 0; ordinal < len(v.rows) && !c.Codec.Raw(); ordinal++ {
		if ordinal%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if !c.Codec.Bypasses(v.record(ordinal)) {
			c.coded = append(c.coded, uint32(ordinal))
		}
	}
	if len(c.coded) == 0 {
		return nil
	}
	start := time.Now()
	if err := c.cluster(ctx); err != nil {
		return err
	}
	b.ClusterTime += time.Since(start)
	return c.layOut()
}

var scratches = sync.Pool{New: func() any { return new(codec.Scratch) }}

func (c *denseBuilder) points() hotstart.Points {
	return hotstart.Points{N: len(c.coded), Dim: c.Codec.Width, Read: func(point int, dst []byte) {
		scratch := scratches.Get().(*codec.Scratch)
		c.Codec.Point(scratch, c.record(int(c.coded[point])), dst)
		scratches.Put(scratch)
	}}
}

// cluster trains the centroids, and then places each row and copies its code.
func (c *denseBuilder) cluster(ctx context.Context) (err error) {
	layout := c.Schema.Layout.For(c.Codec.Precision)
	config := hotstart.Config{
		Cells: Cells(layout, len(c.coded)), Workers: c.Workers, Memory: c.Memory / 2, NoKeeping: c.Refit,
	}
	var (
		seed *hotstart.Seed
		rule spill.Rule
	)
	c.Clustering = segment.Clustering{Lineage: c.Name, Table: c.Name}
	if config.Cells > 1 {
		rule = spill.Rule{Copies: max(layout.Spill, 0), Margin: layout.SpillMargin}
		seed = c.seed()
	}
	model, err := hotstart.Train(ctx, c.points(), seed, config)
	if err != nil {
		return err
	}
	if !model.Kept {
		c.Clustering.Table = c.Name
	}
	c.Clustering.Spread, c.Clustering.Copies = model.Spread, rule.Copies
	c.Centroids, c.Graph = model.Table.Records, model.Graph
	c.Visited, c.Skipped = c.Visited+model.Visited, c.Skipped+model.Skipped

	centroids := make([]codec.Centroid, model.Table.Cells())
	c.Cells = make([]segment.Cell, len(centroids))
	for i := range centroids {
		centroids[i] = c.Codec.Centroid(c.Centroids[i*c.Codec.PointSize():])
		c.Cells[i].Scale, c.Cells[i].Square = centroids[i].Scale, centroids[i].Square
	}
	c.codes, err = array[byte](c.builder, len(c.rows)*c.Codec.CodeSize)
	if err != nil {
		return err
	}
	c.placements, err = array[placement](c.builder, len(c.rows)*(rule.Copies+1))
	if err != nil {
		return err
	}
	return model.Assign(ctx, c.points(), rule, func(_, at int, point []byte, cells []uint32) {
		ordinal := int(c.coded[at])
		c.copyCode(ordinal, c.code(ordinal))
		for i, cell := range cells {
			biases, distance := c.Codec.Place(&centroids[cell], point, c.code(ordinal))
			c.placements[ordinal*(rule.Copies+1)+i] = placement{cell + 1, biases, distance}
		}
	})
}

func (c *denseBuilder) code(ordinal int) []byte {
	return c.codes[ordinal*c.Codec.CodeSize:][:c.Codec.CodeSize]
}

// seed takes the table of the largest input, or else of the largest peer, and joins its lineage.
// Only those with the same centre count, since centroids are relative to it.
func (c *denseBuilder) seed() *hotstart.Seed {
	if c.cold {
		return nil
	}
	family := c.views
	donor := c.largest(family)
	if donor == nil {
		family = c.Peers
		donor = c.largest(family)
	}
	if donor == nil && c.Seed == nil {
		return nil
	} else if donor == nil {
		c.Clustering.Lineage, c.Clustering.Table = c.Seed.Lineage, c.Seed.Clustering.Table
		return &c.Seed.Seed
	}
	c.Clustering.Lineage, c.Clustering.Table = donor.Lineage, donor.Table
	shares := func(other *segment.Dense) bool {
		return other != nil && other.Table == donor.Table && len(other.Cells) == len(donor.Cells)
	}
	seed := &hotstart.Seed{
		Table:       hotstart.Table{Dim: c.Codec.Width, Records: donor.LastingCentroids(context.Background())},
		Populations: make([]int, len(donor.Cells)),
		Spread:      donor.Spread,
	}
	for _, m := range family {
		d := m.Dense(c.column)
		if !shares(d) {
			continue
		}
		for i, cell := range d.Cells {
			seed.Populations[i] += (int(cell.Rows)*m.Live() + m.Rows() - 1) / m.Rows()
		}
	}
	seed.Carried = func(point int) int {
		from := c.from(int(c.coded[point]))
		if d := c.inputs[from.source]; shares(d) {
			return d.PrimaryCell(int(from.row))
		}
		return -1
	}
	return seed
}

func (c *denseBuilder) largest(members []segment.Member) (donor *segment.Dense) {
	most := 0
	for _, m := range members {
		d := m.Dense(c.column)
		if d != nil && len(d.Cells) > 1 && min(d.Vectors, m.Live()) > most && segment.SameCentre(d.Codec, c.Codec) {
			donor, most = d, min(d.Vectors, m.Live())
		}
	}
	return donor
}

// layOut gives each placement a slot. A cell's slots are in the order of their rows.
func (c *denseBuilder) layOut() (err error) {
	stride := c.Clustering.Copies + 1
	squares := make([]float64, len(c.Cells))
	for i, p := range c.placements {
		if p.cell != 0 {
			c.Cells[p.cell-1].Slots++
			squares[p.cell-1] += float64(p.distance)
			if i%stride == 0 {
				c.Cells[p.cell-1].Rows++
			}
		}
	}
	next, blocks := make([]segment.Slot, len(c.Cells)), 0
	for i := range c.Cells {
		cell := &c.Cells[i]
		cell.FirstBlock, next[i] = uint32(blocks), segment.Slot(blocks*simd.BlockSlots)
		cell.Radius = float32(math.Sqrt(squares[i] / float64(max(cell.Slots, 1))))
		blocks += cell.Blocks()
	}
	if blocks >= int(segment.NoSlot/simd.BlockSlots) {
		return errs.Invalid("a segment cannot hold %d blocks of slots", blocks)
	}
	c.RowSlots, err = array[segment.Slot](c.builder, len(c.placements))
	if err != nil {
		return err
	}
	c.SlotOrdinals, err = array[uint32](c.builder, blocks*simd.BlockSlots)
	if err != nil {
		return err
	}
	for slot := range c.SlotOrdinals {
		c.SlotOrdinals[slot] = segment.Padding
	}
	for i, p := range c.placements {
		c.RowSlots[i] = segment.NoSlot
		if p.cell != 0 {
			c.RowSlots[i], c.SlotOrdinals[next[p.cell-1]] = next[p.cell-1], uint32(i/stride)
			next[p.cell-1]++
		}
	}
	c.Slot = func(slot segment.Slot) ([]byte, codec.Corrections) {
		ordinal := int(c.SlotOrdinals[slot])
		at := ordinal * stride
		for c.RowSlots[at] != slot {
			at++
		}
		return c.code(ordinal), c.placements[at].biases
	}
	return nil
}
