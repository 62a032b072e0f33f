package segment

import (
	"context"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
)

// fingerprints finds a row by its own vector. Rows are assigned to cells approximately, so a few lie where
// no search for that vector would look.
//
// It is a hash table with linear probing. An entry has a row plus one in its low bits, as many as the
// segment's number of rows takes, and the fingerprint's top bits above them. An empty one is zero.
type fingerprints struct {
	entries []uint32
	rowMask uint32
	ofSlots bool // it was derived from the coarse codes, to leave the fine records on the disk
}

// mostTwins bounds the rows that are listed for one vector. With more, its later copies are still found when
// filters or deletes leave out the first ones, and the runs of entries that each lookup passes grow longer.
const mostTwins = 64

// hasFingerprints is false where every row is scanned anyway, and under dot, where a vector isn't its own best hit.
func hasFingerprints(c *codec.Codec, cells int) bool { return cells > 1 && c.Metric != codec.Dot }

func rowMask(rows int) uint32 { return 1<<bits.Len32(uint32(rows)) - 1 }

// fingerprintEntries is the size of a table that will be two thirds full.
func fingerprintEntries(vectors int) int { return vectors + vectors/2 + 1 }

// home returns where a fingerprint's entries start, and their top bits.
func (t fingerprints) home(f codec.Fingerprint) (at int, tag uint32) {
	return int(uint64(uint32(f)) * uint64(len(t.entries)) >> 32), uint32(f>>32) &^ t.rowMask
}

func (t fingerprints) next(at int) int {
	if at+1 == len(t.entries) {
		return 0
	}
	return at + 1
}

func (t fingerprints) add(f codec.Fingerprint, row uint32) {
	at, tag := t.home(f)
	for twins := 0; t.entries[at] != 0; at = t.next(at) {
		if t.entries[at]&^t.rowMask == tag {
			twins++
		}
		if twins == mostTwins {
			return
		}
	}
	t.entries[at] = tag | (row + 1)
}

// lookUp returns the table, and where the entries for a query start in it.
func (c *Dense) lookUp(q *codec.Query, v []float32) (t fingerprints, at int, tag uint32) {
	t, f := c.fingerprints(), q.Fingerprint(v)
	if t.ofSlots {
		f = q.SlotFingerprint()
	}
	at, tag = t.home(f)
	return t, at, tag
}

// ExpectTwins starts to fetch what Twins will read.
func (c *Dense) ExpectTwins(q *codec.Query, v []float32) {
	if c.fingerprints == nil {
		return
	}
	if t, at, _ := c.lookUp(q, v); at < len(t.entries) {
		simd.Prefetch([]*byte{(*byte)(unsafe.Pointer(&t.entries[at]))})
	}
}

// WantTwins asks for where Twins will start to read.
func (c *Dense) WantTwins(w *iopath.Wants, q *codec.Query, v []float32) {
	if c.fingerprints == nil {
		return
	}
	if t, at, _ := c.lookUp(q, v); at < len(t.entries) {
		w.Add(c.extent, bytesOf(t.entries[at:at+1]))
	}
}

// Twins appends the rows that may have been encoded from v, for which q is prepared, deleted or not.
// If any was, it is among them, or else others of the same vector are.
func (c *Dense) Twins(ctx context.Context, rows []uint32, q *codec.Query, v []float32) []uint32 {
	if c.fingerprints == nil {
		return rows
	}
	t, at, tag := c.lookUp(q, v)
	for left := len(t.entries); left > 0; left-- { // only damage fills it
		if fetch(ctx, c.extent, t.entries[at:at+1])[0] == 0 {
			break
		}
		row := t.entries[at]&t.rowMask - 1
		if t.entries[at]&^t.rowMask == tag && c.Present.Has(int(row)) {
			rows = append(rows, row)
		}
		at = t.next(at)
	}
	return rows
}

// deriveFingerprints makes the table of a segment that lacks it, as those of format version 1 do.
func (c *Dense) deriveFingerprints(rows int) fingerprints {
	t := fingerprints{make([]uint32, fingerprintEntries(c.Present.Count())), rowMask(rows), true}
	blocks, size := c.Coarse().Blocks, c.Codec.BlockSize()
	for row := range c.Present.All() {
		if slot := c.RowSlots(row)[0]; c.Holds(slot) {
			block := blocks[int(slot/simd.BlockSlots)*size:][:size]
			t.add(codec.SlotFingerprint(block, int(slot%simd.BlockSlots)), uint32(row))
		}
	}
	return t
}

// fingerprints gives a column its table, which is derived when it is first wanted if the segment lacks it.
func (c *cutter) fingerprints(d *Dense, rows int) {
	if !hasFingerprints(d.Codec, len(d.Cells)) {
		return
	}
	stored := fingerprints{entries: cut[uint32](c, "fingerprints", anySize), rowMask: rowMask(rows)}
	d.fingerprints = func() fingerprints { return stored }
	if stored.entries == nil {
		d.fingerprints = sync.OnceValue(func() fingerprints { return d.deriveFingerprints(rows) })
	}
	if stored.entries == nil && c.extent != nil { // now, while the whole of it has just been fetched
		fetch(c.ctx, c.extent, d.rowSlots)
		fetch(c.ctx, c.extent, d.Coarse().Blocks)
		d.fingerprints()
	}
}

func (w *Writer) fingerprints(list sections, by *codec.Codec, c DenseContents) error {
	if !hasFingerprints(by, len(c.Cells)) {
		return nil
	}
	room, err := w.contents.Alloc(4 * int64(fingerprintEntries(len(c.Rows))))
	if err != nil {
		return err
	}
	t := fingerprints{entries: As[uint32](room), rowMask: rowMask(w.contents.Rows)}
	for ordinal, row := range c.Rows {
		if c.RowSlots[ordinal*(c.Clustering.Copies+1)] != NoSlot {
			t.add(by.Fingerprint(c.Record(ordinal)), row)
		}
	}
	w.bytes(list, "fingerprints", room)
	return nil
}
