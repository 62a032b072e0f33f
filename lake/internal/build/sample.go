package build

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/hotstart"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/lake/internal/datafile"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/segment"
)

// These were not tuned. A larger sample gives better centroids to start from, and delays every task.
const (
	// A sample is sampleRuns runs of neighbouring rows, spread evenly over the
	// files. Rows taken one by one would cost every page of the table.
	sampleRuns = 64
	sampleRows = 16384
	// sampleCellRows is how many rows of the sample train each centroid.
	sampleCellRows = 32
	// A centre from under poorCentre rows is off by over a sixteenth of their spread.
	poorCentre = 256
)

// centreOutgrown reports whether the centre came from a few vectors, and new
// files bring the index to the size at which the engine would freeze one.
func (p *Plan) centreOutgrown(ctx context.Context, uncovered []generation.Covered) (bool, error) {
	g := p.Next
	if g.FilesOnly || g.CentreRows == 0 || g.CentreRows >= poorCentre {
		return false, nil
	}
	held := liveInShards(g.Shards)
	if err := p.countRows(ctx, uncovered); err != nil || held+liveRows(uncovered) < codec.CentreRows {
		return false, err
	}
	// The new rows may be nulls.
	sample, err := p.sample(ctx, uncovered, &g.Spec)
	return len(sample) > 0 && held+int64(len(sample)) >= poorCentre, err
}

// sample returns nil if the files have no vector. It fills in a dimension of 0
// from the first vector.
func (j Job) sample(ctx context.Context, list []generation.Covered, spec *codec.Spec) ([][]float32, error) {
	return j.sampleRuns(ctx, list, spec, sampleRuns, sampleRows/sampleRuns)
}

// sampleRuns is sample, for so many runs of a length.
func (j Job) sampleRuns(
	ctx context.Context, list []generation.Covered, spec *codec.Spec, count, length int,
) ([][]float32, error) {
	type row struct {
		position uint32
		vector   []float32
	}
	found := make([][]row, len(list))
	read := func(i int, rows *roaring.Bitmap) error {
		rows.AndNot(list[i].Bad.Get())
		if rows.AndNot(list[i].Deleted.Get()); rows.IsEmpty() {
			return nil
		}
		data, err := datafile.Open(ctx, j.Files, list[i].Path, list[i].Size)
		if err != nil {
			return err
		}
		return data.Vectors(ctx, j.Column, rows, 0, func(position uint32, vector []float32) error {
			if len(found[i]) < count*length && (!j.Column.SkipBad || finite(vector)) {
				found[i] = append(found[i], row{position, slices.Clone(vector)})
			}
			return nil
		})
	}
	runs := spreadRuns(list, int64(count), int64(length))
	err := parallel.For(ctx, runtime.GOMAXPROCS(0), len(list), 1, func(_, i, _ int) error { return read(i, runs[i]) })
	// In a column that is mostly null, the runs may miss nearly all vectors.
	rows := len(slices.Concat(found...))
	for i := 0; err == nil && i < len(list) && rows < poorCentre; i++ {
		rows, found[i] = rows-len(found[i]), nil
		err = read(i, roaring.Flip(roaring.New(), 0, uint64(list[i].Rows)))
		rows += len(found[i])
	}
	if err != nil {
		return nil, err
	}

	var sample [][]float32
	if j.Column.SkipBad {
		for _, r := range slices.Concat(found...) {
			sample = append(sample, r.vector)
		}
		return withoutBad(sample, spec), nil
	}
	for i, rows := range found {
		for _, r := range rows {
			spec.Dim = cmp.Or(spec.Dim, len(r.vector))
			if len(r.vector) == 0 {
				return nil, fmt.Errorf("data file %s: row %d of column %q is an empty list",
					list[i].Path, r.position, j.Column.Name)
			}
			if err := generation.CheckLength(j.Column, r.position, r.vector, spec.Dim); err != nil {
				return nil, mixed(fmt.Errorf("data file %s: %w", list[i].Path, err))
			}
			sample = append(sample, r.vector)
		}
	}
	return sample, nil
}

// spreadRuns returns the positions to sample in each file.
func spreadRuns(list []generation.Covered, count, length int64) []*roaring.Bitmap {
	var total int64
	for _, f := range list {
		total += f.Rows
	}
	runs := make([]*roaring.Bitmap, len(list))
	var before, next int64
	for i, f := range list {
		runs[i] = roaring.New()
		n := int64(0)
		for ; next < count && next*total/count < before+f.Rows; next++ {
			n++
		}
		// A file's first run is at its start, which is cheapest to reach.
		for run := range n {
			start := run * f.Rows / n
			runs[i].AddRange(uint64(start), uint64(min(start+length, f.Rows)))
		}
		before += f.Rows
	}
	return runs
}

// train gives g its centre. If several shards are to be built, it also trains
// the centroids that they all start from. A lone shard trains its own.
func train(ctx context.Context, g *generation.Generation, c *codec.Codec, sample [][]float32, shards int) error {
	g.CentreRows = len(sample)
	if g.FilesOnly {
		return nil
	}
	c, err := c.WithCentre(sample)
	if err != nil {
		return err
	}
	g.Index, g.Centre, g.Routing = segment.NewID(), c.Centre(), generation.Routing{}
	if shards == 1 {
		return nil
	}
	list := pointList{codec: c}
	for _, vector := range sample {
		list.addVector(vector)
	}
	points := list.points()
	if points.N < 2*sampleCellRows {
		return nil
	}
	config := hotstart.Config{Cells: points.N / sampleCellRows, Workers: runtime.GOMAXPROCS(0)}
	model, err := hotstart.Train(ctx, points, nil, config)
	if err != nil {
		return err
	}
	id := segment.NewID()
	g.Clustering, g.Centroids = segment.Clustering{Lineage: id, Table: id, Spread: model.Spread}, model.Table.Records
	return nil
}

// pointList gathers rows to cluster.
type pointList struct {
	codec   *codec.Codec
	records []byte
	scratch codec.Scratch
}

// add takes a fine record, and leaves out one that has no direction.
func (l *pointList) add(record []byte) {
	if size := l.codec.PointSize(); !l.codec.Bypasses(record) {
		l.records = append(l.records, make([]byte, size)...)
		l.codec.Point(&l.scratch, record, l.records[len(l.records)-size:])
	}
}

// addVector reports whether it has added a vector. The task that meets an invalid one reports it, with its place.
func (l *pointList) addVector(vector []float32) bool {
	before, record := len(l.records), make([]byte, l.codec.RecordSize)
	if l.codec.Encode(&l.scratch, vector, record, make([]byte, l.codec.CodeSize)) == nil {
		l.add(record)
	}
	return len(l.records) > before
}

func (l *pointList) points() hotstart.Points {
	size := l.codec.PointSize()
	read := func(i int, dst []byte) { copy(dst, l.records[i*size:][:size]) }
	return hotstart.Points{N: len(l.records) / size, Dim: l.codec.Width, Read: read}
}
