package graph

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/internal/vamana"
	"github.com/segivf/segivf/iopath"
)

// These trade the time of an insert against that of a search for a given recall.
const (
	// A new row's neighbours are looked for with a beam of insertWidth, insertStep rows at a step, and
	// with estimates that are too high by insertErrors standard errors.
	insertWidth  = 24
	insertStep   = 4
	insertErrors = 0.5
	// It gets up to newLinks links, and each is returned. A row that thus passes Degree is pruned to keptLinks,
	// which leaves room for the next few.
	newLinks  = 20
	keptLinks = 40
	// The rows of a batch are linked side by side, and don't see each other. So a batch has one row for every
	// batchShare new rows before it, and at most batchRows.
	batchShare = 16
	batchRows  = 512
)

// linker inserts rows.
type linker struct {
	*Builder
	table *simd.Centroids
	lists [][]uint32
	// order has the rows that are in the graph, and then those that are to be.
	order []uint32
	// stretches has, under dot, the factor by which each row's point in the table differs from its own.
	stretches []float32
}

// place fills in the points by whose distances rows are linked. Under dot they are directions from the centre:
// the long rows that make the best hits are far from all others, and would get few links by their own distances.
func (l *linker) place() {
	c, points := l.codec, l.points
	if c.Metric == codec.Dot {
		points = append(iopath.HugeBytes(len(points))[:0], points...)
		for point := range slices.Chunk(points, c.PointSize()) {
			stretch := float32(1 / max(math.Sqrt(simd.RecordDot(point, point)), codec.MinLength))
			l.stretches = append(l.stretches, stretch)
			binary.LittleEndian.PutUint32(point[c.Width:], math.Float32bits(c.ScaleOf(&point[0])*stretch))
		}
	}
	l.table = simd.NewCentroids(c.Width, points)
}

// Link inserts the rows that have been added. The result doesn't depend on the number of threads.
func (b *Builder) Link(ctx context.Context) error {
	old := len(b.links) / Degree
	l := &linker{Builder: b, lists: b.unpackLinks()}
	l.place()
	linked := 0
	for row := range uint32(len(l.lists)) {
		// A zero row has no place under cosine. A search that may want one scores every row.
		if b.codec.Metric == codec.Cosine && slices.Max(b.code(row)[:8]) == 0 {
			continue
		}
		l.order = append(l.order, row)
		if int(row) < old {
			linked++
		}
	}
	// In the order of a table, the first rows of a topic would link only to other topics.
	fresh := l.order[linked:]
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(fresh), func(i, j int) { fresh[i], fresh[j] = fresh[j], fresh[i] })
	inserters := make([]inserter, runtime.GOMAXPROCS(0))
	for done := 0; done < len(fresh); {
		n := min(max(done/batchShare, 1), batchRows, len(fresh)-done)
		if err := l.insert(ctx, inserters, l.order[:linked+done], fresh[done:][:n]); err != nil {
			return err
		}
		done += n
	}
	if len(fresh) == 0 {
		return nil
	}
	return vamana.Connect(ctx, l.table, l.lists, l.order, Degree)
}

// insert links a batch of rows to those that are in the graph, and then those back to them.
func (l *linker) insert(ctx context.Context, inserters []inserter, in, batch []uint32) error {
	var entries []uint32
	for at, stride := 0, entryStride(len(in)); at < len(in); at += stride {
		entries = append(entries, in[at])
	}
	// The latest rows lead to a topic that the old graph lacks.
	entries = append(entries, in[max(len(in)-insertStep, 0):]...)
	err := parallel.For(ctx, len(inserters), len(batch), 1, func(worker, i, _ int) error {
		inserters[worker].link(l, batch[i], entries)
		return nil
	})
	if err != nil {
		return err
	}
	// Each worker owns the rows with one remainder.
	workers := uint32(len(inserters))
	return parallel.For(ctx, len(inserters), len(inserters), 1, func(worker, remainder, _ int) error {
		for _, row := range batch {
			for _, to := range l.lists[row] {
				if to%workers == uint32(remainder) {
					inserters[worker].linkBack(l, to, row)
				}
			}
		}
		return nil
	})
}

// inserter is one goroutine's scratch, and the guide of its walk towards a new row.
type inserter struct {
	*linker
	walk       walk
	pruner     vamana.Pruner
	estimator  codec.Estimator
	point      []byte
	addresses  []*byte
	candidates []uint32
}

func (n *inserter) link(l *linker, row uint32, entries []uint32) {
	n.linker, n.point = l, l.table.Record(row)
	n.estimator.Reset(l.codec, simd.RecordValues(n.point), l.codec.ScaleOf(&n.point[0]), insertErrors)
	n.walk.start(n, len(l.lists), nil, insertWidth)
	n.walk.meet(entries...)
	n.walk.run(insertStep, math.MaxInt)
	n.candidates = n.candidates[:0]
	for _, key := range n.walk.followed {
		n.candidates = append(n.candidates, vamana.NodeOf(key))
	}
	l.lists[row] = padded(n.pruner.Prune(l.lists[row], l.table, row, n.candidates, newLinks))
}

func (n *inserter) linkBack(l *linker, from, to uint32) {
	if len(l.lists[from]) < Degree {
		l.lists[from] = append(l.lists[from], to)
		return
	}
	n.candidates = append(append(n.candidates[:0], l.lists[from]...), to)
	l.lists[from] = padded(n.pruner.Prune(l.lists[from], l.table, from, n.candidates, keptLinks))
}

func (n *inserter) estimate(dst []float32, rows []uint32) {
	n.addresses = resize(n.addresses, len(rows))
	for i, row := range rows {
		n.addresses[i] = &n.codes[int(row)*n.codec.CodeSize]
	}
	n.estimator.Estimates(dst, n.addresses)
	if n.stretches != nil {
		// Codes for dot have no bias, and that of a unit vector is -1/2.
		for i, row := range rows {
			dst[i] = float32(dst[i]*n.stretches[row]) - 0.5
		}
	}
}

func (n *inserter) score(dst []float32, rows []uint32) {
	n.addresses = n.addresses[:0]
	for _, row := range rows {
		places := bytesOf(n.places(row))
		n.addresses = append(n.addresses, &places[0], &places[64], &places[128], &places[192])
	}
	simd.Prefetch(n.addresses)
	n.table.Scores(dst, n.point, rows)
}

func (n *inserter) bar(score float32) float32 { return score }
func (n *inserter) links(row uint32) []uint32 { return n.places(row) }
