// Package commitlog keeps the small commits that follow a manifest, in a file that only grows, and opens the
// commit that the two add up to. docs/formats/log.md describes the bytes.
//
// A record names rows by their ids, so merges may go on beneath it. It holds their values as a segment does,
// whatever their kind, so a row has the same scores before and after a replay.
//
// The package may change between releases, but its file format stays compatible.
package commitlog

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// The limits of one log. Larger ones mean fewer manifests, and a longer replay for whoever opens the index.
const (
	MaxBytes = 4 << 20
	MaxIDs   = 1 << 14
)

const (
	headSize = 12 // the mark, and the size of the body
	sumSize  = 8
)

var le = binary.LittleEndian

// Tail is where a log ends. The zero value is that of a manifest with no log.
type Tail struct {
	File string
	Size int64 // of its whole records
	IDs  int   // that they write or delete, with repeats
}

// mark starts the record at the tail. It tells a record from other bytes, and from one that has been moved.
func (t Tail) mark() uint64 { return xxhash.Sum64String(t.File) + uint64(t.Size) }

// How a record gives its checkpoint.
const (
	sameCheckpoint = iota
	noCheckpoint
	newCheckpoint
)

// codecs lists those that a logged value of a column may have. A record gives a position here.
func codecs(c *segment.SchemaColumn) []*codec.Codec { return []*codec.Codec{nil, c.Codec, c.Next} }

func appendBytes(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// Change is what a commit alters in a state, whose columns and centres it leaves as they are.
type Change struct {
	Generation uint64
	Checkpoint []byte
	IDs        []string
	Row        func(id string) *segbuild.Row // nil for a delete
}

// Record returns the record of a change to a state, and the tail after it. It returns no record if the log cannot
// take the change.
func (t Tail) Record(of *segment.State, c Change) (record []byte, after Tail) {
	if t.IDs+len(c.IDs) > MaxIDs {
		return nil, t
	}
	record = binary.AppendUvarint(make([]byte, headSize, 2048), c.Generation)
	switch {
	case bytes.Equal(of.Checkpoint, c.Checkpoint) && (of.Checkpoint == nil) == (c.Checkpoint == nil):
		record = append(record, sameCheckpoint)
	case c.Checkpoint == nil:
		record = append(record, noCheckpoint)
	default:
		record = appendBytes(append(record, newCheckpoint), c.Checkpoint)
	}
	start := len(record)
	for i, id := range c.IDs {
		if i == 1 { // the others are probably about as large as the first
			record = slices.Grow(record, min(len(c.IDs)*(len(record)-start), MaxBytes))
		}
		record = appendRow(appendBytes(record, []byte(id)), of.Schema, c.Row(id))
		if record == nil || t.Size+int64(len(record)+sumSize) > MaxBytes {
			return nil, t
		}
	}
	le.PutUint64(record, t.mark())
	le.PutUint32(record[8:], uint32(len(record)-headSize))
	record = le.AppendUint64(record, xxhash.Sum64(record))
	after = Tail{t.File, t.Size + int64(len(record)), t.IDs + len(c.IDs)}
	if after.Size > MaxBytes {
		return nil, t
	}
	return record, after
}

// appendRow returns nil if a value has lost its column, or is about a centre that its column has left.
func appendRow(record []byte, schema segment.Schema, row *segbuild.Row) []byte {
	if row == nil {
		return append(record, 0)
	}
	record = appendBytes(binary.AppendUvarint(record, uint64(1+len(row.Values))), row.Fields)
	for _, v := range row.Values {
		by := -1
		if column := schema.Column(v.Column); column != nil {
			by = slices.Index(codecs(column), v.Codec)
		}
		if by < 0 {
			return nil
		}
		record = appendBytes(append(le.AppendUint64(record, uint64(v.Column)), byte(by)), v.Bytes)
	}
	return record
}

// replay is the sum of some records.
type replay struct {
	rows       map[string]*segbuild.Row // nil for a delete
	checkpoint []byte
	generation uint64
}

// read adds the records in data, which follows the tail, and moves the tail past them. Only the last
// record of a log can be torn, since each is synced before the next is written.
func (c *replay) read(path string, schema segment.Schema, t *Tail, data []byte) error {
	for len(data) > 0 {
		body, whole := t.unframe(data)
		if !whole {
			break
		}
		ids, sound := c.add(schema, body)
		if !sound {
			return errs.Corrupt(path, "its record at offset %d doesn't fit the manifest", t.Size)
		}
		size := headSize + len(body) + sumSize
		t.Size, t.IDs, data = t.Size+int64(size), t.IDs+ids, data[size:]
	}
	if t.Size == 0 { // that one was synced before the manifest
		return errs.Corrupt(path, "its first record is missing or fails its checksum")
	}
	for at, mark := 1, t.mark(); at+8 <= len(data); at++ {
		if le.Uint64(data[at:]) == mark+uint64(at) {
			return errs.Corrupt(path, "its record at offset %d fails its checksum, and is not the last", t.Size)
		}
	}
	return nil
}

// unframe returns the body of the record at the tail, with which data should start.
func (t Tail) unframe(data []byte) (body []byte, whole bool) {
	if len(data) < headSize+sumSize || le.Uint64(data) != t.mark() {
		return nil, false
	}
	end := headSize + int64(le.Uint32(data[8:]))
	if end+sumSize > int64(len(data)) || xxhash.Sum64(data[:end]) != le.Uint64(data[end:]) {
		return nil, false
	}
	return data[headSize:end], true
}

// add applies a record's body if that is sound, and counts its ids.
func (c *replay) add(schema segment.Schema, body []byte) (ids int, sound bool) {
	d, rows := decoder{rest: body}, map[string]*segbuild.Row{}
	generation, checkpoint := d.number(), c.checkpoint
	switch d.number() {
	case sameCheckpoint:
	case noCheckpoint:
		checkpoint = nil
	case newCheckpoint:
		checkpoint = bytes.Clone(d.bytes())
	default:
		d.failed = true
	}
	for ; len(d.rest) > 0 && !d.failed; ids++ {
		id := string(d.bytes())
		rows[id] = d.row(schema, id)
	}
	if d.failed || generation < c.generation {
		return 0, false
	}
	maps.Copy(c.rows, rows)
	c.generation, c.checkpoint = generation, checkpoint
	return ids, true
}

// decoder takes a body apart. Once it has failed, what it returns means nothing.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	number, size := binary.Uvarint(d.rest)
	d.rest, d.failed = d.rest[max(size, 0):], d.failed || size <= 0
	return number
}

func (d *decoder) take(size uint64) (taken []byte) {
	if size > uint64(len(d.rest)) {
		d.failed = true
		return make([]byte, 8)
	}
	taken, d.rest = d.rest[:size:size], d.rest[size:]
	return taken
}

func (d *decoder) bytes() []byte { return d.take(d.number()) }

func (d *decoder) row(schema segment.Schema, id string) *segbuild.Row {
	count := d.number()
	if count == 0 {
		return nil
	}
	row := &segbuild.Row{ID: id, Fields: d.bytes()}
	for ; count > 1 && !d.failed; count-- {
		column, by, value := schema.Column(segment.ID(le.Uint64(d.take(8)))), d.number(), d.bytes()
		if column == nil || by >= uint64(len(codecs(column))) {
			d.failed = true
			break
		}
		v := segbuild.Value{Column: column.ID, Codec: codecs(column)[by], Bytes: value}
		if !v.Fits(column.Kind) {
			d.failed = true
		}
		row.Values = append(row.Values, v)
	}
	return row
}
