package centroidgraph

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/internal/vamana"
)

// Build returns the graph over centroids of dim values each. Its bytes don't depend on the number
// of workers. Every pair of centroids is compared, which for a multiple of sqrt(n) cells costs as
// much as a few dozen cells for each of n rows.
func Build(ctx context.Context, dim int, records []byte, workers int) ([]byte, error) {
	g, err := layout(dim, records)
	if err != nil {
		return nil, err
	}
	data := make([]byte, line+g.cells*g.size)
	*(*[line]byte)(data), g.nodes = g.header(), data[line:]
	b := &builder{ctx: ctx, workers: max(workers, 1), links: make([][]uint32, g.cells)}
	err = parallel.Guard(func() error {
		b.centroids = simd.NewCentroids(dim, records)
		if err := b.encode(g); err != nil {
			return err
		}
		if err := b.linkNearest(); err != nil {
			return err
		}
		if err := b.linkBack(); err != nil {
			return err
		}
		return vamana.Connect(ctx, b.centroids, b.links, b.centroids.All(), degree)
	})
	if err != nil {
		return nil, err
	}
	for cell, links := range b.links {
		dst := g.links(uint32(cell))
		for i := range degree {
			to := uint32(simd.NoCell)
			if i < len(links) {
				to = links[i]
			}
			binary.LittleEndian.PutUint32(dst[4*i:], to)
		}
	}
	return data, nil
}

type builder struct {
	ctx       context.Context
	workers   int
	centroids *simd.Centroids
	links     [][]uint32
}

// encode writes each node's code and terms.
func (b *builder) encode(g *Graph) error {
	return parallel.For(b.ctx, b.workers, g.cells, 256, func(_, from, to int) error {
		values := make([]float32, g.dim)
		for cell := uint32(from); cell < uint32(to); cell++ {
			record, node := g.record(cell), g.node(cell)
			square := simd.RecordDot(record, record)
			if !(square <= math.MaxFloat32/4) {
				return fmt.Errorf("centroid graph: the length of centroid %d is out of range", cell)
			}
			clear(values)
			simd.AddRecord(values, record)
			cut := float32(0.5 * math.Sqrt(square/float64(g.dim)))
			// Values above the upper cut count once, and those below the lower cut negated.
			product := simd.Bits(node, values, -cut) + simd.Bits(node[g.plane:], values, cut)
			for _, v := range values {
				product -= v
			}
			if product > 0 {
				binary.LittleEndian.PutUint32(node[2*g.plane:], math.Float32bits(float32(square/float64(product))))
			}
			binary.LittleEndian.PutUint32(node[2*g.plane+4:], math.Float32bits(float32(square/2)))
		}
		return nil
	})
}

// linkNearest links each cell to a diverse few of its nearest. It also offers it the nearest of
// ever sparser subsets, which give the long links that lead out of a cluster.
func (b *builder) linkNearest() error {
	subsets := [][]uint32{b.centroids.All()}
	for stride := 16; stride < len(b.links); stride *= 16 {
		var subset []uint32
		for cell := stride / 2; cell < len(b.links); cell += stride {
			subset = append(subset, uint32(cell))
		}
		subsets = append(subsets, subset)
	}
	// Several tiles meet one block of centroids while it is in the cache.
	const tileCount, blockBytes = 16, 128 << 10
	block := (blockBytes/len(b.centroids.Record(0))/8 + 1) * 8
	return parallel.For(b.ctx, b.workers, len(b.links), tileCount*simd.TileRows, func(_, from, to int) error {
		var records [][]byte
		for cell := from; cell < to; cell++ {
			records = append(records, b.centroids.Record(uint32(cell)))
		}
		batches := slices.Collect(slices.Chunk(records, simd.TileRows))
		tiles, candidates := make([]simd.Tile, len(batches)), make([][]uint32, to-from)
		keep := simd.MaxKeep
		for _, subset := range subsets {
			keep = min(keep, len(subset))
			for i, batch := range batches {
				tiles[i].Load(batch, keep)
			}
			for cells := range slices.Chunk(subset, block) {
				for i := range tiles {
					tiles[i].Rank(b.centroids, cells)
				}
			}
			for at := range candidates {
				for i := range keep {
					candidates[at] = append(candidates[at], tiles[at/simd.TileRows].Cells[i][at%simd.TileRows])
				}
			}
			keep = degree / 2
		}
		var p vamana.Pruner
		for at := range candidates {
			b.links[from+at] = p.Prune(make([]uint32, degree), b.centroids, uint32(from+at), candidates[at], degree)
		}
		return nil
	})
}

// linkBack offers each cell the cells that link to it.
func (b *builder) linkBack() error {
	back := make([][]uint32, len(b.links))
	for cell, links := range b.links {
		for _, to := range links {
			back[to] = append(back[to], uint32(cell))
		}
	}
	return parallel.For(b.ctx, b.workers, len(b.links), 256, func(_, from, to int) error {
		var p vamana.Pruner
		for cell := from; cell < to; cell++ {
			others := append(back[cell], b.links[cell]...)
			b.links[cell] = p.Prune(b.links[cell], b.centroids, uint32(cell), others, degree)
		}
		return nil
	})
}
