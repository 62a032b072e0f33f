package build

import (
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"runtime"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/hotstart"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

const (
	// overfull is how many times a full shard's rows a region's shard may have. Cutting more regions in two would
	// bound memory more tightly, but a query that needs one half needs the other.
	overfull = 2
	// A region has up to mostZones zones. Twice as many spare a query about one shard in twenty, and double
	// what it reads and rates before it opens any.
	mostZones = 64
	// A zone has at least zoneRows rows, and is trained on up to zoneSample.
	zoneRows   = 16
	zoneSample = 256
)

// BuildRegion makes the shard of a region, out of all that the layer's tasks have emitted for it. It takes over each
// chunk. A region that is far larger than a shard, as one of duplicates may be, makes several.
func (j Job) BuildRegion(
	ctx context.Context, g *generation.Generation, layer string, chunks iter.Seq2[[]byte, error],
) (result Result, err error) {
	schema, err := g.Schema()
	if err != nil {
		return Result{}, err
	}
	c := schema.Columns[0].Codec
	size, most := idSize+segbuild.EncodedSize(c), min(overfull*fullRows(g, c), segment.MaxRows)
	var buffer segbuild.Buffer
	flush := func() error {
		job := newJob(schema)
		job.Buffer, buffer = buffer.Sort(), nil
		zones, err := zonesOf(ctx, c, job.Buffer)
		if err != nil {
			return err
		}
		shard, err := j.putRegion(ctx, job, generation.Shard{Layer: layer, Zones: zones})
		result.Regions = append(result.Regions, shard)
		return err
	}
	for chunk, err := range chunks {
		if err != nil {
			return Result{}, err
		}
		if len(chunk)%size != 0 {
			return Result{}, fmt.Errorf("a chunk of %d bytes holds no rows of %d", len(chunk), size)
		}
		for row := range slices.Chunk(chunk, size) {
			values := []segbuild.Value{{Column: generation.ColumnID, Codec: c, Bytes: row[idSize:]}}
			buffer = append(buffer, &segbuild.Row{ID: string(row[:idSize]), Values: values})
			if int64(len(buffer)) < most {
				continue
			}
			if err := flush(); err != nil {
				return Result{}, err
			}
		}
	}
	if buffer != nil {
		err = flush()
	}
	return result, err
}

// putRegion stores what a job builds, as a shard with the layer and the zones of like.
func (j Job) putRegion(ctx context.Context, job segbuild.Job, like generation.Shard) (generation.Shard, error) {
	var built segbuild.Result
	blob, err := j.PutShard(ctx, j.Origin, func(w io.Writer) (err error) {
		built, err = segbuild.Build(ctx, w, job)
		return err
	})
	return generation.Shard{
		Blob: blob, Segment: job.Name, Rows: int64(built.Rows), Layer: like.Layer, Zones: like.Zones,
	}, err
}

// renewRegion copies a region's shard without its dead rows.
func (j Job) renewRegion(ctx context.Context, g *generation.Generation, old generation.Shard) (Result, error) {
	schema, err := g.Schema()
	if err != nil {
		return Result{}, err
	}
	shards, err := j.Shards()
	if err != nil {
		return Result{}, err
	}
	defer shards.Done()
	var shard generation.Shard
	m, err := shards.Open(ctx, schema, old)
	if err == nil {
		defer m.Release()
		job := newJob(schema)
		job.Inputs = []segment.Member{m}
		shard, err = j.putRegion(ctx, job, old)
	}
	if storage.Lost(err) {
		err = fmt.Errorf("%w: %w", err, ErrLostRegion)
	}
	return Result{Regions: []generation.Shard{shard}}, err
}

// zonesOf describes a region by a sample of its rows. It returns nil if those are all zero.
func zonesOf(ctx context.Context, c *codec.Codec, rows segbuild.Buffer) (zones []byte, err error) {
	step := max(len(rows)/(mostZones*zoneSample), 1)
	sample := pointList{codec: c}
	for i := 0; i < len(rows); i += step {
		sample.add(rows[i].Values[0].Bytes[:c.RecordSize])
	}
	points := sample.points()
	if points.N == 0 {
		return nil, nil
	}
	config := hotstart.Config{Cells: min(points.N/zoneRows+1, mostZones), Workers: runtime.GOMAXPROCS(0)}
	model, err := hotstart.Train(ctx, points, nil, config)
	if err != nil {
		return nil, err
	}
	centroids := generation.NewPoints(c, model.Table.Records)
	counts, squares := make([]float64, centroids.Len()), make([]float64, centroids.Len())
	for point := range slices.Chunk(sample.records, c.PointSize()) {
		zone, distance := centroids.Nearest(point)
		counts[zone]++
		squares[zone] += float64(distance)
	}
	for zone, count := range counts {
		if count > 0 {
			centroid := model.Table.Records[zone*c.PointSize():][:c.PointSize()]
			radius := math.Sqrt(squares[zone] / count)
			zones = generation.AppendZone(zones, centroid, float32(count)*float32(step), float32(radius))
		}
	}
	return zones, nil
}
