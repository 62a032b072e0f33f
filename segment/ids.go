package segment

import (
	"context"
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/iopath"
)

// blobs is a list of byte strings, one for each row.
type blobs struct {
	data []byte
	ends []uint64 // empty if every string is

	extent *iopath.Extent
}

// at returns one string, which it fetches if need be.
func (b *blobs) at(ctx context.Context, row int) []byte {
	if b.extent == nil || len(b.ends) == 0 {
		return b.peek(row)
	}
	fetch(ctx, b.extent, b.ends[max(row-1, 0):row+1])
	return fetch(ctx, b.extent, b.peek(row))
}

// peek returns nothing where the offsets are damaged, which Check reports.
func (b *blobs) peek(row int) []byte {
	if len(b.ends) == 0 {
		return nil
	}
	start, end := uint64(0), b.ends[row]
	if row > 0 {
		start = b.ends[row-1]
	}
	if start > end || end > uint64(len(b.data)) {
		return nil
	}
	return b.data[start:end:end]
}

func (w *Writer) blobs(list sections, data, ends string, rows int, at func(row int) []byte) {
	w.section(list, data, func() {
		for row := 0; row < rows && w.err == nil; row++ {
			w.put(at(row))
		}
	})
	if _, written := list[data]; !written {
		return
	}
	w.section(list, ends, func() {
		end, word := uint64(0), make([]byte, 8)
		for row := 0; row < rows && w.err == nil; row++ {
			end += uint64(len(at(row)))
			binary.LittleEndian.PutUint64(word, end)
			w.put(word)
		}
	})
}

func (c *cutter) blobs(data, ends string, rows int) blobs {
	if b := cut[byte](c, data, anySize); b != nil {
		return blobs{b, cut[uint64](c, ends, rows), c.extent}
	}
	return blobs{}
}

// bloom is a Bloom filter that keeps five bits for an id in one word.
type bloom []uint64

// bloomWords gives about 13 bits to an id, for about 1% false positives.
func bloomWords(rows int) int { return rows/5 + 1 }

func (b bloom) place(hash uint64) (at, mask uint64) {
	at, _ = bits.Mul64(hash, uint64(len(b)))
	for shift := 0; shift < 30; shift += 6 {
		mask |= 1 << (hash >> shift & 63)
	}
	return at, mask
}

// ID returns a row's id. Rows are in the byte order of their ids.
func (s *Segment) ID(row int) []byte { return s.ids.at(context.Background(), row) }

// Seek returns the first row whose id is not less than id, or Rows.
func (s *Segment) Seek(ctx context.Context, id string) int {
	from, to := 0, s.Rows()
	for from < to && id != "" {
		if s.extent != nil {
			s.fetchSteps(ctx, from, to)
		}
		if middle := (from + to) / 2; string(s.ids.peek(middle)) < id {
			from = middle + 1
		} else {
			to = middle
		}
	}
	return from
}

// Find returns the row that has an id, deleted or not.
func (s *Segment) Find(id string) (row int, ok bool) {
	return s.find(context.Background(), id, xxhash.Sum64String(id))
}

func (s *Segment) find(ctx context.Context, id string, hash uint64) (row int, ok bool) {
	if at, mask := s.bloom.place(hash); fetch(ctx, s.extent, s.bloom[at:at+1])[0]&mask != mask {
		return 0, false
	}
	row = s.Seek(ctx, id)
	return row, row < s.Rows() && string(s.ids.at(ctx, row)) == id
}
