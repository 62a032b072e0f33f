// Package segbuild turns encoded rows and a seed into one segment. Flushes and merges both call it.
//
// A build orders its rows by id, and then for each column clusters them, places them in cells and
// writes them. The bytes written don't depend on the number of workers.
package segbuild

import (
	"bytes"
	"container/heap"
	"context"
	"io"
	"sync"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// Job describes one build. No id is live twice among its Buffer and Inputs, and at least one is live.
// The segment gets the schema's columns and centres, whichever the rows had.
type Job struct {
	Schema segment.Schema
	Name   segment.ID

	Buffer Buffer           // new rows, which the build reorders
	Inputs []segment.Member // verified, and then their live rows are copied
	Peers  []segment.Member // to seed from, if no input can
	Seed   *Seed            // for a schema of one column, if no peer can either

	// OmitFields stores no fields, though text columns still take their words from them.
	OmitFields bool

	Refit   bool // moves the seed's centroids even if they still fit: slower to build, faster to search
	Workers int
	Memory  int64                                     // a bound on the build's heap
	Scratch func(size int64) (*iopath.Mapping, error) // for working memory beyond that
}

// Bytes is about the size of the job's live rows.
func (j *Job) Bytes() (size int64) {
	for _, row := range j.Buffer {
		size += row.Bytes()
	}
	for _, m := range j.Inputs {
		size += int64(float64(m.Size) * float64(m.Live()) / float64(m.Rows()))
	}
	return size
}

// Result is what a build did.
type Result struct {
	Rows             int
	Size             int64
	ClusterTime      time.Duration
	Visited, Skipped int64 // rows that k-means scored, and that movement pruning passed over
}

// checkEvery is how many rows a quick loop handles between two looks at its context.
const checkEvery = 1 << 14

// origin is where a row comes from.
type origin struct{ source, row uint32 }

type builder struct {
	Job
	Result
	views   []segment.Member // of Inputs, and so of the first sources
	sources []source
	order   []origin // by row of the new segment

	writer   *segment.Writer
	heap     int64
	mappings []*iopath.Mapping
}

// Build writes the job's segment to out.
func Build(ctx context.Context, out io.Writer, job Job) (Result, error) {
	b := &builder{Job: job}
	err := b.run(ctx, out)
	return b.Result, err
}

var outputs = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// InMemory builds a small segment on the heap, and opens it. The caller holds one reference.
func InMemory(ctx context.Context, job Job, reads *iopath.Reads) (*segment.Segment, Result, error) {
	b, out := &builder{Job: job}, outputs.Get().(*bytes.Buffer)
	defer outputs.Put(out)
	out.Reset()
	if err := b.run(ctx, out); err != nil {
		return nil, b.Result, err
	}
	built, err := b.writer.Open(job.Schema, bytes.Clone(out.Bytes()), reads)
	return built, b.Result, err
}

func (b *builder) run(ctx context.Context, out io.Writer) error {
	defer b.close()
	err := parallel.Guard(func() error { return b.build(ctx, out) })
	for _, m := range append(b.views, b.Peers...) {
		err = m.Blame(err)
	}
	return err
}

func (b *builder) build(ctx context.Context, out io.Writer) error {
	if err := b.open(ctx); err != nil {
		return err
	}
	if err := b.sort(ctx); err != nil {
		return err
	}
	w, err := segment.NewWriter(ctx, out, segment.Contents{
		Index: b.Schema.Index, Segment: b.Name, Rows: b.Rows, Memory: b.Memory / 2, Alloc: b.alloc,
		Tenant: b.Schema.Tenant,
		ID:     func(row int) []byte { s, at := b.origin(row); return s.ID(at) },
		Fields: b.storedFields,
	})
	if err != nil {
		return err
	}
	for _, column := range b.Schema.Columns {
		heap, mappings := b.heap, len(b.mappings)
		switch column.Kind {
		case segment.DenseKind:
			err = b.dense(ctx, w, column)
		case segment.TextKind, segment.SparseKind:
			err = b.postings(ctx, w, column)
		case segment.MultivectorKind:
			err = b.multivector(ctx, w, column)
		default:
			err = errs.Invalid("column %q has the unknown kind %q", column.Name, column.Kind)
		}
		if err != nil {
			return err
		}
		b.free(heap, mappings)
	}
	b.writer = w
	b.Size, err = w.Finish()
	return err
}

// open verifies the inputs, since damage that was copied would get a fresh, valid checksum.
func (b *builder) open(ctx context.Context) error {
	for _, m := range b.Inputs {
		view, err := m.Verified(ctx)
		if err != nil {
			return err
		}
		m.Segment = view
		b.views = append(b.views, m)
		if err := m.Deletes.Verify(); err != nil {
			return err
		}
		b.sources = append(b.sources, view)
		b.Rows += m.Live()
	}
	b.sources = append(b.sources, sorted(b.Buffer.Sort()))
	b.Rows += len(b.Buffer)
	if b.Rows > segment.MaxRows {
		return errs.Invalid("a segment holds at most %d rows, not %d", segment.MaxRows, b.Rows)
	}
	return nil
}

// cursor is the next live row of a source.
type cursor struct {
	origin
	id []byte
}

type cursors []*cursor

func (c cursors) Len() int           { return len(c) }
func (c cursors) Less(i, j int) bool { return bytes.Compare(c[i].id, c[j].id) < 0 }
func (c cursors) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(x any)        { *c = append(*c, x.(*cursor)) }
func (c *cursors) Pop() any          { *c = (*c)[:len(*c)-1]; return nil }

// sort merges the live rows of the sources by id.
func (b *builder) sort(ctx context.Context) (err error) {
	b.order, err = array[origin](b, b.Rows)
	if err != nil {
		return err
	}
	skipDeleted := func(c *cursor) bool {
		for s := b.sources[c.source]; int(c.row) < s.Rows(); c.row++ {
			if int(c.source) == len(b.views) || !b.views[c.source].Deletes.Has(int(c.row)) {
				c.id = s.ID(int(c.row))
				return true
			}
		}
		return false
	}
	var next cursors
	for i := range b.sources {
		if c := (&cursor{origin: origin{source: uint32(i)}}); skipDeleted(c) {
			heap.Push(&next, c)
		}
	}
	for row := range b.order {
		if row%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		b.order[row] = next[0].origin
		next[0].row++
		if skipDeleted(next[0]) {
			heap.Fix(&next, 0)
		} else {
			heap.Pop(&next)
		}
	}
	return nil
}

func (b *builder) origin(row int) (source, int) {
	return b.sources[b.order[row].source], int(b.order[row].row)
}

func (b *builder) storedFields(row int) []byte {
	if b.OmitFields {
		return nil
	}
	s, at := b.origin(row)
	return s.Fields(at)
}

// alloc returns zeroed memory: from the heap while that takes under an eighth of the budget, and
// then from scratch files. Clustering has half, and the collector needs room above both.
func (b *builder) alloc(size int64) ([]byte, error) {
	if b.heap+size <= b.Memory/8 || size < 64<<10 {
		b.heap += size
		return make([]byte, size), nil
	}
	m, err := b.Scratch(size)
	if err != nil {
		return nil, err
	}
	b.mappings = append(b.mappings, m)
	return m.Bytes(), nil
}

func array[T any](b *builder, n int) ([]T, error) {
	memory, err := b.alloc(int64(n) * segment.SizeOf[T]())
	return segment.As[T](memory), err
}

// free gives back all that was allocated since the counts had these values.
func (b *builder) free(heap int64, mappings int) {
	for _, m := range b.mappings[mappings:] {
		_ = m.Close() // scratch holds nothing of value
	}
	b.heap, b.mappings = heap, b.mappings[:mappings]
}

func (b *builder) close() {
	b.free(0, 0)
	for _, view := range b.views {
		view.Release()
	}
}
