package reader

import (
	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
)

// recordReader is the working memory for reading fine records.
type recordReader struct {
	records, signs []*byte
	tiers          []*iopath.Tier
	fetch          iopath.Batch
	unpacker       codec.Unpacker
}

// forget drops the references to segments.
func (r *recordReader) forget() {
	clear(r.records[:cap(r.records)])
	clear(r.signs[:cap(r.signs)])
	clear(r.tiers[:cap(r.tiers)])
}

// unpackedBytes is how much is unpacked at once for one query. It stays in the first cache until it is scored.
const unpackedBytes = 24 << 10

// UnpackedRun is how many records to unpack at once.
func UnpackedRun(c *codec.Codec) int { return max(1, unpackedBytes/c.RecordSize) }

// readRecords calls use for consecutive runs of the records of some rows, which have one codec. It gives the
// position of the run's first row, and pointers that are valid during the call. Packed records are unpacked, so
// many at a time.
func (s *search) readRecords(c *codec.Codec, rows []ref, run int, use func(from int, records []*byte)) error {
	s.records = resize(s.records, len(rows))
	for i, r := range rows {
		s.records[i] = s.parts[r.part()].Stored(int(r.row()))
	}
	if !c.Packs() {
		return s.fetchRecords(c, rows, use)
	}
	simd.Prefetch(s.records) // they come while the signs are looked up
	s.signs = resize(s.signs, len(rows))
	for i := 0; c.NeedsSigns() && i < len(rows); i++ {
		s.signs[i] = s.parts[rows[i].part()].Signs(int(rows[i].row()))
	}
	return s.fetchRecords(c, rows, func(from int, packed []*byte) {
		for at := 0; at < len(packed); at += run {
			use(from+at, s.unpacker.Unpack(c, packed[at:min(at+run, len(packed))], s.signs[from+at:]))
		}
	})
}

// fetchRecords passes on the stored records, from their mappings or from a batch of reads.
func (s *search) fetchRecords(c *codec.Codec, rows []ref, use func(from int, stored []*byte)) error {
	if s.Reads == nil || s.Reads.Direct() {
		use(0, s.records)
		return nil
	}
	s.tiers = resize(s.tiers, len(rows))
	for i, r := range rows {
		s.tiers[i] = s.parts[r.part()].Tier
	}
	return s.Reads.Fetch(s.ctx, &s.fetch, s.tiers, s.records, c.StoredSize, use)
}
