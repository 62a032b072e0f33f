package segment

// A segment in a store is a mapping with holes. Its small sections are copied to the heap on opening. For the others,
// an accessor fetches what it returns, and unwinds to its Guard if that fails. Guard also holds those bytes in the
// cache. A caller that knows its rows ahead asks for them through a Want method first: that takes one round of
// requests for all of them, and its wait ends with the caller's context.

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

// fetchedOnUse has the kinds of section that are not fetched on opening. Whatever reads one must ask for its bytes.
var fetchedOnUse = map[string]bool{
	"bloom": true, "ids": true, "idEnds": true, "fields": true, "fieldEnds": true, "fieldIndex": true,
	"tenants": true, "tenantRows": true,
	"records": true, "rowSlots": true, "fingerprints": true,
	"graph": true, "centroids": true, "routes": true, "blocks": true, "tails": true, "slotRows": true,
	"postings": true, "values": true, "valueEnds": true,
	"sums": true,
}

// OpenRemote is Open for a segment that is read by range, at any offset of its file. path is for messages.
func OpenRemote(
	ctx context.Context, file *iopath.RemoteFile, path string, schema Schema, at Place, reads *iopath.Reads,
) (*Segment, error) {
	if at.Offset < 0 || at.Size <= 0 || at.Size > file.Size()-at.Offset {
		return nil, misplaced(path, file, at)
	}
	extent, err := file.Extent(ctx, at.Offset, at.Size, describe(ctx, path, segmentKind, schema.Index, at.Name))
	if err != nil {
		return nil, err
	}
	s := &Segment{Place: at, file: file, mapping: extent.Mapping()}
	s.extent, s.matches.reads = extent, reads
	if err := s.parse(ctx, schema, path, s.mapping.Bytes(), nil); err != nil {
		s.close()
		return nil, err
	}
	for _, d := range s.dense {
		s.mapping.Advise(d.records, iopath.Random)
		if reads != nil {
			d.Tier = reads.AddExtent(extent, d.records, d.coarse)
		}
	}
	return s, nil
}

// fetchEnvelope fetches the header, the trailer and the metadata.
func (s *Segment) fetchEnvelope(ctx context.Context) {
	var w iopath.Wants
	for more := s.extent != nil; more; more = w.Await(ctx) {
		w.Add(s.extent, s.data[:headerSize])
		if w.Add(s.extent, s.data[len(s.data)-trailerSize:]) {
			w.Add(s.extent, s.data[metaStart(s.data):])
		}
	}
}

// fetchForOpening fetches in one round all that opening reads, and starts on what the first search will.
func (c *cutter) fetchForOpening(meta *segmentMeta) {
	if c.extent == nil {
		return
	}
	var w iopath.Wants
	c.wantForOpening(&w, meta.Sections)
	for _, m := range meta.Columns {
		c.wantForOpening(&w, m.Sections)
	}
	w.Await(c.ctx)
}

func (c *cutter) wantForOpening(w *iopath.Wants, list sections) {
	for kind, s := range list {
		switch bytes := c.within(s.At); {
		case !fetchedOnUse[kind] && formats[kind] != nil:
			w.Add(c.extent, bytes)
		case kind == "postings":
			w.Add(c.extent, bytes[max(0, len(bytes)-1024):]) // with its trailer
		case kind == "routes", kind == "centroids":
			w.Hint(c.extent, bytes)
		}
	}
}

// within returns the bytes of a span, or nothing if it leaves the body.
func (e envelope) within(s span) []byte {
	if s[0] < 0 || s[1] < 0 || s[1] > int64(len(e.body))-s[0] {
		return nil
	}
	return s.of(e.body)
}

// copied returns a section that is read at any time: from the heap, if its segment is remote.
func (c *cutter) copied(kind string, mapped []byte) []byte {
	if c.extent == nil || fetchedOnUse[kind] {
		return mapped
	}
	fetch(c.ctx, c.extent, mapped)
	words := make([]uint64, len(mapped)/8+1) // for their alignment
	return append(bytesOf(words)[:0], mapped...)
}

// fetch returns values of an extent, which may be nil, once they may be read.
func fetch[T any](ctx context.Context, e *iopath.Extent, values []T) []T {
	if e != nil {
		e.Need(ctx, bytesOf(values))
	}
	return values
}

// whole returns a view of all of a remote segment, which is yet to be verified. If fresh, it is as the store has it.
func (s *Segment) whole(ctx context.Context, fresh bool) (*Segment, error) {
	mapping, err := s.extent.Whole(ctx, fresh)
	if err != nil {
		return nil, err
	}
	s.Retain()
	view := &Segment{Place: s.Place, parent: s, mapping: mapping}
	if err := view.parse(ctx, s.schema, s.path, mapping.Bytes(), nil); err != nil {
		view.close()
		return nil, err
	}
	return view, nil
}

// verifiedRemote is Verified for a remote segment. It believes in damage only once a second copy has it too.
func (s *Segment) verifiedRemote(ctx context.Context, fresh bool) (view *Segment, err error) {
	for _, fresh := range [...]bool{fresh, true} {
		view, err = s.whole(ctx, fresh)
		if err == nil {
			view, err = view.orRelease(ctx)
		}
		if !errors.Is(err, errs.ErrCorrupt) {
			break
		}
	}
	return view, err
}

// Remote reports whether the segment is read by range.
func (s *Segment) Remote() bool { return s.extent != nil }

// Hold keeps in the cache the bytes that are asked for while it lasts. It is the zero value if no member is remote.
// The members of a state share one cache.
func (s *State) Hold() iopath.Hold {
	for i := range s.Members {
		if e := s.Members[i].extent; e != nil {
			return e.Hold()
		}
	}
	return iopath.Hold{}
}

// Cached reports whether every byte of the state is at hand, as far as that is known.
func (s *State) Cached() bool {
	for i := range s.Members {
		if !s.Members[i].extent.Complete() {
			return false
		}
	}
	return true
}

// Parts says what of a row is read.
type Parts struct {
	ID, Fields bool
	Vectors    bool // of every column
}

// WantRow asks for parts of a row. Some show where others lie, so call it again after each Await that had to wait.
func (s *Segment) WantRow(w *iopath.Wants, row int, p Parts) {
	if s.extent == nil {
		return
	}
	if p.ID {
		s.ids.want(w, row)
	}
	if p.Fields {
		s.fields.want(w, row)
	}
	if !p.Vectors {
		return
	}
	for _, d := range s.dense {
		if d.Present.Has(row) {
			d.WantRecord(w, row)
		}
	}
	for _, m := range s.multivectors {
		if m.Present.Has(row) {
			m.WantRecords(w, row)
		}
	}
	for _, sparse := range s.postings {
		if sparse.Present.Has(row) {
			sparse.values.want(w, sparse.Ordinal(row))
		}
	}
}

// FetchRow fetches parts of a row. Call it under Guard.
func (s *Segment) FetchRow(ctx context.Context, row int, p Parts) {
	var w iopath.Wants
	for more := s.extent != nil; more; more = w.Await(ctx) {
		s.WantRow(&w, row, p)
	}
}

// FetchRows fetches parts of some rows, side by side. Call it under Guard.
func (s *Segment) FetchRows(ctx context.Context, rows iter.Seq[int], p Parts) {
	var w iopath.Wants
	for more := s.extent != nil; more; more = w.Await(ctx) {
		for row := range rows {
			s.WantRow(&w, row, p)
		}
	}
}

// want asks for one string. Until its place is known, it goes by the mean length, which mostly saves a round.
func (b *blobs) want(w *iopath.Wants, row int) (has bool) {
	if len(b.ends) == 0 {
		return true
	}
	if w.Add(b.extent, bytesOf(b.ends[max(row-1, 0):row+1])) {
		return w.Add(b.extent, b.peek(row))
	}
	mean := float64(len(b.data)) / float64(len(b.ends))
	w.Hint(b.extent, b.data[int(mean*float64(row)):min(int(mean*float64(row+1))+1, len(b.data))])
	return false
}

// seekLevels is how many steps of a binary search are fetched in one round. Each more doubles the requests.
const seekLevels = 4

// fetchSteps fetches the id at which a binary search splits some rows. If that is lacking, it also fetches
// those of the next steps.
func (s *Segment) fetchSteps(ctx context.Context, from, to int) {
	var w iopath.Wants
	var wantSteps func(from, to, levels int)
	wantSteps = func(from, to, levels int) {
		if middle := (from + to) / 2; from < to && levels > 0 {
			s.ids.want(&w, middle)
			wantSteps(from, middle, levels-1)
			wantSteps(middle+1, to, levels-1)
		}
	}
	for !s.ids.want(&w, (from+to)/2) {
		wantSteps(from, to, seekLevels)
		w.Await(ctx)
	}
}

// Locate is Lookup, with a context for its waits.
func (s *State) Locate(ctx context.Context, id string) (member, row int, ok bool) {
	hash := xxhash.Sum64String(id)
	var w iopath.Wants
	for i := range s.Members {
		if m := &s.Members[i]; m.extent != nil {
			at, _ := m.bloom.place(hash)
			w.Add(m.extent, bytesOf(m.bloom[at:at+1]))
		}
	}
	w.Await(ctx)
	for i := range s.Members {
		m := &s.Members[i]
		if row, ok := m.find(ctx, id, hash); ok && !m.Deletes.Has(row) {
			return i, row, true
		}
	}
	return 0, 0, false
}

// lookUpsAtOnce is how many ids are looked for side by side. Their requests are shared.
const lookUpsAtOnce = 32

// fetchIDs fetches what looking for some ids will read, which one at a time would take several rounds for each.
func fetchIDs(ctx context.Context, ids []string, find func(id string)) {
	err := parallel.For(ctx, lookUpsAtOnce, len(ids), 1, func(_, i, _ int) error {
		find(ids[i])
		return nil
	})
	if err != nil {
		parallel.Abort(err)
	}
}

// FetchIDs fetches what Lookup will read for some ids. Call it under Guard.
func (s *State) FetchIDs(ctx context.Context, ids iter.Seq[string]) {
	if !s.Cached() {
		fetchIDs(ctx, slices.Collect(ids), func(id string) { s.Locate(ctx, id) })
	}
}

// ExpectRows implements fieldindex.Fetcher.
func (n named) ExpectRows(rows []uint64, withIDs bool) {
	if n.extent != nil {
		n.FetchRows(n.ctx, bitset.Set(rows).All(), Parts{ID: withIDs, Fields: true})
	}
}

// ExpectIDs implements fieldindex.Fetcher.
func (n named) ExpectIDs(ids []string) {
	if !n.extent.Complete() {
		fetchIDs(n.ctx, ids, func(id string) { n.Find(id) })
	}
}

// These are the segment's, with the source's context for their waits.

func (n named) ID(row int) []byte                 { return n.ids.at(n.ctx, row) }
func (n named) Fields(row int) []byte             { return n.fields.at(n.ctx, row) }
func (n named) Find(id string) (row int, ok bool) { return n.find(n.ctx, id, xxhash.Sum64String(id)) }

func (n named) FieldIndex() []byte {
	n.extent.NeedOften(n.ctx, n.fieldIndex, &n.indexFetched)
	return n.fieldIndex
}

// FetchIDs fetches the ids of all rows. Call it under Guard.
func (s *Segment) FetchIDs(ctx context.Context) {
	var w iopath.Wants
	w.Add(s.extent, s.ids.data)
	w.Add(s.extent, bytesOf(s.ids.ends))
	w.Await(ctx)
}
