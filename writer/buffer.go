package writer

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// About what a buffered row, and each of its values, take beyond their own bytes.
const (
	rowOverhead   = 136
	valueOverhead = 48
)

// buffer is some writes. Each of its ids replaces that id in older buffers and in the segments.
type buffer struct {
	rows       map[string]*segbuild.Row // nil for a delete
	raw        map[segment.ID]int       // vectors that wait for a centre, by column
	bytes      int64
	checkpoint *[]byte // nil if no batch set one
	batches    uint64  // that had been applied when it was sealed
}

func newBuffer() *buffer { return &buffer{rows: map[string]*segbuild.Row{}, raw: map[segment.ID]int{}} }

func (b *buffer) empty() bool { return len(b.rows) == 0 && b.checkpoint == nil }

func (b *buffer) put(id string, row *segbuild.Row) {
	b.count(b.rows[id], -1)
	b.count(row, 1)
	b.rows[id] = row
	// A replaced row's bytes are not given back, since its batch's other rows keep them alive.
	if row != nil {
		b.bytes += rowOverhead + valueOverhead*int64(len(row.Values)) + row.Bytes()
	} else {
		b.bytes += rowOverhead + int64(len(id))
	}
}

func (b *buffer) count(row *segbuild.Row, by int) {
	if row == nil {
		return
	}
	for _, v := range row.Values {
		if v.Codec != nil && v.Codec.Raw() {
			b.raw[v.Column] += by
		}
	}
}

// live returns the rows that are not deletes.
func (b *buffer) live() segbuild.Buffer {
	rows := make(segbuild.Buffer, 0, len(b.rows))
	for _, row := range b.rows {
		if row != nil {
			rows = append(rows, row)
		}
	}
	return rows
}

// supersede deletes the buffer's ids from a state, and gives it the checkpoint. Call it under Guard.
func (b *buffer) supersede(state *segment.State) {
	state.Delete(maps.Keys(b.rows))
	if b.checkpoint != nil {
		state.Checkpoint = *b.checkpoint
	}
}

// buffers owns the writes that no set holds yet. Its lock puts the batches in order.
type buffers struct {
	current *segment.Current
	account *account
	now     func() time.Time
	batches atomic.Uint64 // applied since the writer was opened
	ids     atomic.Int64

	mu       sync.Mutex
	layers   []*buffer // the open one, and then any that is being flushed or was left by a failed flush
	discards int
}

func newBuffers(current *segment.Current, account *account) *buffers {
	return &buffers{current: current, account: account, now: time.Now, layers: []*buffer{newBuffer()}}
}

// unlock brings up to date the figures that others read without the lock.
func (b *buffers) unlock() {
	var size, ids int64
	for _, layer := range b.layers {
		size, ids = size+layer.bytes, ids+int64(len(layer.rows))
	}
	b.account.setBuffered(size)
	b.ids.Store(ids)
	b.mu.Unlock()
}

// snapshot returns the latest rows as they are now. The caller releases its set.
func (b *buffers) snapshot() (latest, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	layers := slices.Clone(b.layers)
	layers[0] = &buffer{rows: maps.Clone(layers[0].rows)}
	set, err := b.current.Acquire()
	return latest{set, layers, b.discards, b.now()}, err
}

// rawVectors counts the vectors of a column that wait for its centre.
func (b *buffers) rawVectors(column segment.ID) (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, layer := range b.layers {
		count += layer.raw[column]
	}
	return count
}

func sameColumn(a, b segment.SchemaColumn) bool {
	return a.ID == b.ID && a.Codec == b.Codec && a.Next == b.Next && a.IDF == b.IDF
}

// write applies a batch whole, with the rows that encode made of it for a schema. Its filters may be
// slow, so they run on a snapshot before it takes the lock.
func (b *buffers) write(ctx context.Context, schema segment.Schema, batch Batch, rows []segbuild.Row) error {
	t := transaction{ops: batch.Ops, rows: rows, skipAbsent: batch.SkipAbsent}
	var before latest
	if slices.ContainsFunc(batch.Ops, func(op Op) bool { return op.filters() }) {
		var err error
		before, err = b.snapshot()
		if err != nil {
			return err
		}
		defer before.set.Release()
		if !slices.EqualFunc(schema.Columns, before.set.Columns, sameColumn) {
			return errAgain
		}
		if err := before.set.Guard(func() error { return t.findMatches(ctx, before) }); err != nil {
			return err
		}
	}

	b.mu.Lock()
	defer b.unlock()
	set, err := b.current.Acquire()
	if err != nil {
		return err
	}
	defer set.Release()
	if !slices.EqualFunc(schema.Columns, set.Columns, sameColumn) ||
		before.set != nil && before.discards != b.discards {
		return errAgain
	}
	apply := func() error { return t.apply(latest{set: set, layers: b.layers, now: b.now()}) }
	if err := set.Guard(apply); err != nil {
		return err
	}
	if batch.Checkpoint != nil {
		b.layers[0].checkpoint = new(bytes.Clone(*batch.Checkpoint))
	}
	b.batches.Add(1)
	return nil
}

// seal returns the next buffer to flush, which changes no more: one that a failed flush has left,
// or else the open one. Transactions see it until it is dropped.
func (b *buffers) seal() (sealed *buffer, left bool) {
	b.mu.Lock()
	defer b.unlock()
	if len(b.layers) > 1 {
		return b.layers[1], true
	}
	b.layers[0].batches = b.batches.Load()
	b.layers = []*buffer{newBuffer(), b.layers[0]}
	return b.layers[1], false
}

// dropSealed forgets the sealed buffer, which the current set holds by now.
func (b *buffers) dropSealed() {
	b.mu.Lock()
	defer b.unlock()
	b.layers = []*buffer{b.layers[0]}
}

// discard forgets all writes. Before any other is applied, it tells then how many batches there have been.
func (b *buffers) discard(then func(batches uint64)) {
	b.mu.Lock()
	defer b.unlock()
	b.layers = []*buffer{newBuffer()}
	b.discards++
	then(b.batches.Load())
}
