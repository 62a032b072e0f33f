package fieldindex

import (
	"container/heap"
	"context"
	"io"
	"slices"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
)

const (
	minMemory = 1 << 20
	// maxBatch keeps a sort within the processor's caches, which gains more than merging further runs costs.
	maxBatch = 4 << 20
	// checkEvery is how many rows or terms pass between looks at the context.
	checkEvery = 1024
)

// Write writes the index of a segment's rows, or nothing if none has fields. The bytes depend only on the rows.
//
// It calls rowFields once for each row, in order, and keeps no result past the next call. It takes about memory
// bytes of heap at most, or 1 MiB if that is more, and asks scratch for the rest. The caller frees that afterwards.
func Write(
	ctx context.Context, w io.Writer, rows int, rowFields func(row int) []byte, memory int64,
	scratch func(size int64) ([]byte, error),
) error {
	memory = max(memory, minMemory)
	room := &arena{allowance: memory / 4, scratch: scratch}
	c := collector{arena: room, limit: int(min(memory/8, maxBatch)), rows: rows}
	shape := make([]byte, 0, maxShape)
	for c.row = 0; c.row < rows && c.err == nil; c.row++ {
		if c.row%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		c.members(shape, rowFields(c.row))
	}
	c.flush()
	if c.err != nil || len(c.runs) == 0 {
		return c.err
	}
	e, err := newEncoder(w, rows, c.arena)
	if err != nil {
		return err
	}
	heap.Init(&c.runs)
	var lists [][]byte
	for terms := 0; len(c.runs) > 0; terms++ {
		if terms%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		var term []byte
		term, lists = c.runs.next(lists[:0])
		if err := e.add(term, lists); err != nil {
			return err
		}
	}
	return e.finish()
}

// collector turns rows into sorted runs of terms.
type collector struct {
	arena     *arena
	batch     batch
	limit     int // of the batch's records, in bytes
	row, rows int
	runs      runs
	err       error
}

func (c *collector) members(shape, data []byte) {
	for name, v, rest, ok := fields.NextMember(data); ok; name, v, rest, ok = fields.NextMember(rest) {
		if inner, fits := appendName(shape, name); fits {
			c.value(inner, v)
		}
	}
}

// indexKey is filter.KeyOf, but gives a long string the key of its hash.
func indexKey(buf []byte, v fields.Value) (class byte, body []byte) {
	class, body = filter.KeyOf(buf, v)
	if len(body) > maxText {
		return classLong, appendHash(buf, v.Data)
	}
	return class, body
}

func (c *collector) value(shape []byte, v fields.Value) {
	var buf [16]byte
	class, body := indexKey(buf[:0], v)
	c.add(shape, class, body)
	switch v.Kind {
	case fields.String:
		if body, ok := filter.TimeKeyOf(buf[:0], v.Data); ok {
			c.add(shape, filter.ClassTime, body)
		}
	case fields.Object:
		c.members(shape, v.Data)
	case fields.Array:
		inner, fits := appendEach(shape)
		for element, rest, ok := fields.NextElement(v.Data); ok && fits; element, rest, ok = fields.NextElement(rest) {
			c.value(inner, element)
		}
	}
}

func (c *collector) add(shape []byte, class byte, body []byte) {
	b := &c.batch
	if len(b.records)+maxRecord > c.limit {
		c.flush()
	}
	if len(b.records)+maxRecord > cap(b.records) {
		// Doubling, from a guess, leaves less garbage than append's growth would.
		size := min(max(2*cap(b.records), 64*c.rows+maxRecord), c.limit)
		b.records = slices.Grow(b.records[:len(b.records):len(b.records)], size-len(b.records))
	}
	b.add(shape, class, body, uint32(c.row))
}

func (c *collector) flush() {
	if c.err == nil && c.batch.count > 0 {
		var data []byte
		data, c.err = c.batch.sorted(c.arena)
		if c.err == nil {
			c.runs = append(c.runs, newRun(data, len(c.runs)))
		}
	}
	c.batch.reset()
}
