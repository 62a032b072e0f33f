package build

import (
	"context"

	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// chooseRouting asks the largest new shard for its centroids, if half of its rows would have as many
// cells as the index has centroids now.
func (p *Plan) chooseRouting() {
	largest, rows := -1, int64(0)
	for i, task := range p.Tasks {
		if n := liveRows(task.Files); n >= rows && task.Layer == "" {
			largest, rows = i, n
		}
	}
	schema, err := p.Next.Schema()
	if largest < 0 || err != nil { // the tasks report that
		return
	}
	cells := segbuild.Cells(schema.Layout.For(p.Next.Spec.Precision), int(rows/2))
	p.Tasks[largest].Routing = cells*schema.Columns[0].Codec.PointSize() >= len(p.Next.Centroids)
}

// routingOf returns a shard's centroids, or nil if it is one cell.
func routingOf(
	ctx context.Context, store generation.Store, schema segment.Schema, shard generation.Shard,
) (*generation.Routing, error) {
	store.Cache.Limit = 0 // This process may never search.
	shards, err := store.Shards()
	if err != nil {
		return nil, err
	}
	defer shards.Done()
	m, err := shards.Open(ctx, schema, shard)
	if err != nil {
		return nil, err
	}
	defer m.Release()
	column := m.Dense(generation.ColumnID)
	if len(column.Cells) <= 1 {
		return nil, nil
	}
	routing := &generation.Routing{Clustering: column.Clustering}
	return routing, m.Guard(func() error {
		routing.Centroids = column.LastingCentroids(ctx)
		return nil
	})
}
