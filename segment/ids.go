package segment

import (
	"encoding/binary"
	"math/bits"
	"sort"

	"github.com/cespare/xxhash/v2"
)

// blobs is a list of byte strings, one for each row.
type blobs struct {
	data []byte
	ends []uint64 // empty if every string is
}

// at returns nothing where the offsets are damaged, which Check reports.
func (b blobs) at(row int) []byte {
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
		return blobs{b, cut[uint64](c, ends, rows)}
	}
	return blobs{}
}

// bloom is a Bloom filter that keeps five bits for an id in one word.
type bloom []uint64

// bloomWords gives about 13 bits to an id, for about 1% false positives.
func bloomWords(rows int) int { return rows/5 + 1 }

func (b bloom) place(hash uint64) (word *uint64, mask uint64) {
	at, _ := bits.Mul64(hash, uint64(len(b)))
	for shift := 0; shift < 30; shift += 6 {
		mask |= 1 << (hash >> shift & 63)
	}
	return &b[at], mask
}

// ID returns a row's id. Rows are in the byte order of their ids.
func (s *Segment) ID(row int) []byte { return s.ids.at(row) }

// Seek returns the first row whose id is not less than id, or Rows.
func (s *Segment) Seek(id string) int {
	return sort.Search(s.Rows(), func(row int) bool { return string(s.ID(row)) >= id })
}

// Find returns the row that has an id, deleted or not.
func (s *Segment) Find(id string) (row int, ok bool) { return s.find(id, xxhash.Sum64String(id)) }

func (s *Segment) find(id string, hash uint64) (row int, ok bool) {
	if word, mask := s.bloom.place(hash); *word&mask != mask {
		return 0, false
	}
	row = s.Seek(id)
	return row, row < s.Rows() && string(s.ID(row)) == id
}
