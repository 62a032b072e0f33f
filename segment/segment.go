package segment

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"unsafe"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

type segmentMeta struct {
	Rows     int          `json:"rows"`
	Sections sections     `json:"sections"`
	Columns  []columnMeta `json:"columns"`
	Tenant   string       `json:"tenant,omitempty"`
}

// Place says which segment this is, and where it lies. A file may hold several small segments.
type Place struct {
	Name   ID     `json:"name"`
	File   string `json:"file"` // empty while the segment is only in memory
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

// Segment is an open, immutable segment. The slices that it hands out point into its mapping:
// they are valid while a reference is held, and must be read under Guard.
type Segment struct {
	Place

	envelope
	schema     Schema // as it was when the segment was opened
	data       []byte
	rows       int
	bloom      bloom
	ids        blobs
	aliases    atomic.Pointer[aliases] // made when one is first looked for
	fields     blobs
	fieldIndex []byte
	tenants    tenants
	matches    matchCache

	indexFetched atomic.Uint64 // for Extent.NeedOften

	present      map[ID]bitset.Set // of each column, whatever its kind
	dense        []*Dense          // with the vectors of each multivector column
	multivectors []*Multivector
	postings     []*Postings
	live         atomic.Pointer[liveRows]
	dated        bool        // by an older format, or by a column that had been dropped
	unknown      unknownKeys // of its entry in the manifest

	refs    atomic.Int64
	file    iopath.File
	mapping *iopath.Mapping
	parent  *Segment // of a sequential view
}

// FromBytes opens a segment that lies in memory, and keeps data. The caller holds one reference.
func FromBytes(schema Schema, name ID, data []byte) (*Segment, error) {
	s := &Segment{Place: Place{Name: name, Size: int64(len(data))}}
	return s, s.parse(context.Background(), schema, "segment "+name.String(), data, nil)
}

// Open is FromBytes for what the writer has finished, whose metadata it needn't read again. The segment's cached
// matches count against the budget of reads, which may be nil.
func (w *Writer) Open(schema Schema, data []byte, reads *iopath.Reads) (*Segment, error) {
	s := &Segment{Place: Place{Name: w.contents.Segment, Size: int64(len(data))}}
	s.matches.reads = reads
	return s, s.parse(context.Background(), schema, "segment "+s.Name.String(), data, &w.meta)
}

// heldBytes is the size from which a segment keeps its descriptor. Batched reads of a smaller one gain nothing from
// that, and an index that takes small commits has a dozen such.
const heldBytes = 128 << 10

// Open maps a segment and checks its metadata. The caller holds one reference. With reads, the
// segment takes part in pinning and in the choice of read path, and counts against their budget.
func Open(dir iopath.Dir, schema Schema, at Place, reads *iopath.Reads) (*Segment, error) {
	file, err := dir.Open(at.File)
	if err != nil {
		return nil, err
	}
	if remote, ok := file.(*iopath.RemoteFile); ok {
		return OpenRemote(context.Background(), remote, dir.Path(at.File), schema, at, reads)
	}
	s, path := &Segment{Place: at, file: file}, dir.Path(at.File)
	if at.Offset < 0 || at.Offset%64 != 0 || at.Size <= 0 || at.Size > file.Size()-at.Offset {
		err = misplaced(path, file, at)
	} else {
		err = s.load(schema, path, file, iopath.Random)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	if reads != nil {
		keep := reads.Keep
		if at.Size < heldBytes {
			keep = iopath.Unheld
		}
		s.file, s.matches.reads = keep(dir, at.File, file), reads
		for _, d := range s.dense {
			d.Tier = reads.Add(s.file, d.records, at.Offset+d.recordsAt, d.coarse)
		}
	}
	return s, nil
}

func misplaced(path string, file iopath.File, at Place) error {
	return errs.Corrupt(path, "it has %d bytes, and should hold %d at offset %d", file.Size(), at.Size, at.Offset)
}

// Reopen opens a copy of the segment at another place, as Open does.
func (s *Segment) Reopen(dir iopath.Dir, at Place, reads *iopath.Reads) (*Segment, error) {
	moved, err := Open(dir, s.schema, at, reads)
	if err == nil {
		moved.unknown = s.unknown
	}
	return moved, err
}

// load maps and parses the segment, and says how its fine records will be read.
func (s *Segment) load(schema Schema, path string, file iopath.File, advice iopath.Advice) (err error) {
	s.mapping, err = file.Map(s.Offset, s.Size)
	if err != nil {
		return err
	}
	if err := s.parse(context.Background(), schema, path, s.mapping.Bytes(), nil); err != nil {
		return err
	}
	for _, d := range s.dense {
		s.mapping.Advise(d.records, advice)
	}
	return nil
}

func (s *Segment) parse(ctx context.Context, schema Schema, path string, data []byte, known *segmentMeta) error {
	s.refs.Store(1)
	s.schema, s.path, s.data, s.present = schema, path, data, map[ID]bitset.Set{}
	return s.Guard(func() error {
		s.fetchEnvelope(ctx)
		meta, err := s.unseal(known)
		if err != nil {
			return err
		}
		s.rows = meta.Rows
		if s.rows < 1 || s.rows > MaxRows {
			return errs.Corrupt(path, "it claims %d rows", s.rows)
		}
		c := &cutter{envelope: s.envelope, ctx: ctx, dated: s.version < Version}
		c.fetchForOpening(&meta)
		c.use(meta.Sections)
		s.bloom = cut[uint64](c, "bloom", bloomWords(s.rows))
		s.ids, s.fields = c.blobs("ids", "idEnds", s.rows), c.blobs("fields", "fieldEnds", s.rows)
		s.fieldIndex = cut[byte](c, "fieldIndex", anySize)
		s.tenants = c.tenants(meta.Tenant)
		for _, m := range meta.Columns {
			if of := schema.Column(m.ID); of != nil {
				s.openColumn(c, m, *of)
			} else {
				c.dated = true
			}
		}
		s.dated = c.dated
		return c.err
	})
}

func (s *Segment) unseal(known *segmentMeta) (meta segmentMeta, err error) {
	sealed, err := unseal(s.path, s.data, segmentKind)
	sealed.extent = s.extent
	s.envelope = sealed
	if err != nil {
		return meta, err
	}
	if err := s.belongsTo(s.schema.Index, s.Name); err != nil {
		return meta, err
	}
	if known != nil {
		return *known, nil
	}
	if s.version == 1 {
		return s.version1Segment(s.schema)
	}
	err = s.decode(&meta)
	return meta, err
}

// Verified reads the whole segment and checks its checksums. It returns a view for reading it from
// end to end, which the caller releases. That has a mapping of its own, since the one for searches
// turns read-ahead off. All of a view may be read, even if the segment is remote.
func (s *Segment) Verified(ctx context.Context) (*Segment, error) { return s.verified(ctx, false) }

// verified passes over the cached bytes of a remote segment if fresh.
func (s *Segment) verified(ctx context.Context, fresh bool) (*Segment, error) {
	if s.extent != nil {
		return s.verifiedRemote(ctx, fresh)
	}
	s.Retain()
	view := s
	if s.file != nil {
		view = &Segment{Place: s.Place, parent: s}
		err := view.load(s.schema, s.path, s.file, iopath.Sequential)
		if errors.Is(err, fs.ErrNotExist) {
			view = s // it gave up its descriptor, and its mapping is all that is left of the file
		} else if err != nil {
			view.close()
			return nil, err
		}
	}
	return view.orRelease(ctx)
}

// orRelease returns a view whose checksum holds, and releases any other.
func (s *Segment) orRelease(ctx context.Context) (*Segment, error) {
	if err := s.Guard(func() error { return s.verify(ctx) }); err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// EvictFine drops the fine records from the page cache, and returns how many of their pages stayed.
func (s *Segment) EvictFine() (resident int, err error) {
	for _, d := range s.dense {
		if s.file != nil && err == nil {
			var pages int
			pages, err = iopath.Evict(s.file, s.Offset+d.recordsAt, d.records)
			resident += pages
		}
	}
	return resident, err
}

// Retain takes another reference.
func (s *Segment) Retain() { s.refs.Add(1) }

// Release gives up a reference. The last one unmaps the segment.
func (s *Segment) Release() {
	if s.refs.Add(-1) == 0 {
		s.close()
	}
}

func (s *Segment) close() {
	s.matches.clear()
	s.live.Swap(nil).forget()
	for _, d := range s.dense {
		if d.Tier != nil {
			d.Tier.Close()
		}
	}
	// Nothing was written through these, so a failure to close them loses nothing.
	if s.mapping != nil {
		_ = s.mapping.Close()
	}
	if s.file != nil {
		_ = s.file.Close()
	}
	if s.parent != nil {
		s.parent.Release()
	}
}

// Rows counts the rows, deleted ones included.
func (s *Segment) Rows() int { return s.rows }

// FileSize is the size of the segment's file, which may hold others too, or 0 if it has none.
func (s *Segment) FileSize() int64 {
	if s.file == nil {
		return 0
	}
	return s.file.Size()
}

// Path names the segment in messages.
func (s *Segment) Path() string { return s.path }

// FieldBytes returns the size of all the rows' encoded fields.
func (s *Segment) FieldBytes() int { return len(s.fields.data) }

// Fields returns a row's encoded fields.
func (s *Segment) Fields(row int) []byte { return s.fields.at(context.Background(), row) }

// Present returns the rows that have a value in a column of any kind, or nil if none has.
func (s *Segment) Present(column ID) bitset.Set { return s.present[column] }

// Dense returns the segment's part of a column of vectors, or nil if none of its rows has one.
func (s *Segment) Dense(column ID) *Dense {
	for _, d := range s.dense {
		if d.ID == column {
			return d
		}
	}
	return nil
}

// Guard runs read, and turns a fault in the segment's mapping into an error that names the file.
// The bytes of a remote segment that read asks for stay in the cache until it returns.
func (s *Segment) Guard(read func() error) error {
	hold := s.extent.Hold()
	defer hold.Release()
	return s.Blame(parallel.Guard(read))
}

// Blame names the segment's file in err, if that is a fault in its mapping.
func (s *Segment) Blame(err error) error { return blame(err, s.path, s.data) }

func blame(err error, path string, data []byte) error {
	if err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*parallel.Fault](err); ok {
		if fault.Addr-uintptr(unsafe.Pointer(unsafe.SliceData(data))) < uintptr(len(data)) {
			return errs.Corrupt(path, "it was cut short while open, or the disk failed")
		}
	}
	return err
}

// CopyTo verifies the segment and writes its bytes.
func (s *Segment) CopyTo(ctx context.Context, w io.Writer) error {
	view, err := s.Verified(ctx)
	if err != nil {
		return err
	}
	defer view.Release()
	return view.Guard(func() error { return copyPieces(ctx, w, view.data) })
}

// Check verifies the segment's checksums, and that its parts agree. It reads a remote one from its store.
func (s *Segment) Check(ctx context.Context) error {
	view, err := s.verified(ctx, true)
	if err != nil {
		return err
	}
	defer view.Release()
	return view.Guard(func() error {
		if err := cmp.Or(view.checkSums(ctx), view.checkTenants(ctx)); err != nil {
			return err
		}
		for _, p := range view.postings {
			if err := p.Index.Verify(ctx); err != nil {
				return err
			}
		}
		for row := range view.rows {
			if row%4096 == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			if len(view.ID(row)) == 0 || row > 0 && bytes.Compare(view.ID(row-1), view.ID(row)) >= 0 {
				return errs.Corrupt(s.path, "the id of row %d is out of order", row)
			}
			for _, d := range view.dense {
				if d.Present.Has(row) && !d.slotsAgree(row) {
					name := s.schema.Column(d.ID).Name
					return errs.Corrupt(s.path, "the slots of row %d in column %q are wrong", row, name)
				}
			}
			for _, m := range view.multivectors {
				if m.Present.Has(row) && !m.agrees(row) {
					name := s.schema.Column(m.ID).Name
					return errs.Corrupt(s.path, "the vectors of row %d in column %q are wrong", row, name)
				}
			}
		}
		return nil
	})
}
