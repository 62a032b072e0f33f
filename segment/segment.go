package segment

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

type segmentMeta struct {
	Rows       int          `json:"rows"`
	Bloom      span         `json:"bloom"`
	IDs        blobsMeta    `json:"ids"`
	Fields     blobsMeta    `json:"fields"`
	FieldIndex span         `json:"fieldIndex"`
	Columns    []columnMeta `json:"columns"`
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
	Columns []*Column // in the order of the schema's; nil where no row has a vector

	envelope
	schema     Schema
	data       []byte
	rows       int
	bloom      bloom
	ids        blobs
	fields     blobs
	fieldIndex []byte
	matches    matchCache

	refs    atomic.Int64
	file    iopath.File
	mapping *iopath.Mapping
	parent  *Segment // of a sequential view
}

// FromBytes opens a segment that lies in memory, and keeps data. The caller holds one reference.
func FromBytes(schema Schema, name ID, data []byte) (*Segment, error) {
	s := &Segment{Place: Place{Name: name, Size: int64(len(data))}}
	return s, s.parse(schema, "segment "+name.String(), data)
}

// Open maps a segment and checks its metadata. The caller holds one reference. With reads, the
// segment takes part in pinning and in the choice of read path.
func Open(dir iopath.Dir, schema Schema, at Place, reads *iopath.Reads) (*Segment, error) {
	file, err := dir.Open(at.File)
	if err != nil {
		return nil, err
	}
	s, path := &Segment{Place: at, file: file}, dir.Path(at.File)
	if at.Offset < 0 || at.Offset%64 != 0 || at.Size <= 0 || at.Size > file.Size()-at.Offset {
		err = errs.Corrupt(path, "it has %d bytes, and should hold %d at offset %d", file.Size(), at.Size, at.Offset)
	} else if s.mapping, err = file.Map(at.Offset, at.Size); err == nil {
		err = s.parse(schema, path, s.mapping.Bytes())
	}
	if err != nil {
		s.close()
		return nil, err
	}
	for _, c := range s.Columns {
		if c == nil {
			continue
		}
		s.mapping.Advise(c.records, iopath.Random)
		if reads != nil {
			c.Tier = reads.Add(file, c.records, at.Offset+c.meta.Records[0], c.coarse)
		}
	}
	return s, nil
}

func (s *Segment) parse(schema Schema, path string, data []byte) error {
	s.refs.Store(1)
	s.schema, s.path, s.data = schema, path, data
	return s.Guard(func() (err error) {
		var meta segmentMeta
		if s.envelope, err = unseal(path, data, segmentKind, &meta); err != nil {
			return err
		}
		if err := s.belongsTo(schema.Index, s.Name); err != nil {
			return err
		}
		if s.rows = meta.Rows; s.rows < 1 || s.rows > MaxRows {
			return errs.Corrupt(path, "it claims %d rows", s.rows)
		}
		c := &cutter{envelope: s.envelope}
		s.bloom = cut[uint64](c, "Bloom filter", meta.Bloom, bloomWords(s.rows))
		s.ids, s.fields = c.blobs("ids", meta.IDs, s.rows), c.blobs("fields", meta.Fields, s.rows)
		s.fieldIndex = cut[byte](c, "field index", meta.FieldIndex, anySize)
		s.Columns = make([]*Column, len(schema.Columns))
		for _, m := range meta.Columns {
			at := schema.Find(m.Name)
			if at < 0 || schema.Columns[at].Codec.Raw() != m.Raw {
				return errs.Corrupt(path, "its column %q differs from the index's", m.Name)
			}
			s.Columns[at] = c.column(m, schema.Columns[at].Codec, s.rows)
		}
		return c.err
	})
}

// Sequential returns a view for reading the segment from end to end, which the caller releases.
// It has a mapping of its own, since the one for searches turns read-ahead off.
func (s *Segment) Sequential() (*Segment, error) {
	s.Retain()
	if s.file == nil {
		return s, nil
	}
	view := &Segment{Place: s.Place, parent: s}
	var err error
	if view.mapping, err = s.file.Map(s.Offset, s.Size); err == nil {
		err = view.parse(s.schema, s.path, view.mapping.Bytes())
	}
	if err != nil {
		view.close()
		return nil, err
	}
	for _, c := range view.Columns {
		if c != nil {
			view.mapping.Advise(c.records, iopath.Sequential)
		}
	}
	return view, nil
}

// EvictFine drops the fine records from the page cache, and returns how many of their pages stayed.
func (s *Segment) EvictFine() (resident int, err error) {
	for _, c := range s.Columns {
		if c != nil && s.file != nil && err == nil {
			var pages int
			pages, err = iopath.Evict(s.file, s.Offset+c.meta.Records[0], c.records)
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
	for _, c := range s.Columns {
		if c != nil && c.Tier != nil {
			c.Tier.Close()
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

// Fields returns a row's encoded fields.
func (s *Segment) Fields(row int) []byte { return s.fields.at(row) }

// FieldIndex returns the section that package fieldindex reads.
func (s *Segment) FieldIndex() []byte { return s.fieldIndex }

// Presence returns the rows that have a vector in the named column.
func (s *Segment) Presence(column string) []uint64 {
	if at := s.schema.Find(column); at >= 0 && s.Columns[at] != nil {
		return s.Columns[at].Present
	}
	return nil
}

// Record returns a row's fine record in a column, or nil.
func (s *Segment) Record(column, row int) []byte {
	if c := s.Columns[column]; c != nil && c.Present.Has(row) {
		return c.Record(row)
	}
	return nil
}

// Code copies out the coarse code of a row that has a record in the column.
func (s *Segment) Code(column, row int, dst []byte) { s.Columns[column].code(row, dst) }

// Guard runs read, and turns a fault in the segment's mapping into an error that names the file.
func (s *Segment) Guard(read func() error) error { return s.Blame(parallel.Guard(read)) }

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

// Verify reads the whole segment and checks its checksums. Call it on a sequential view.
func (s *Segment) Verify(ctx context.Context) error {
	return s.Guard(func() error {
		if _, err := unseal(s.path, s.data, segmentKind, new(segmentMeta)); err != nil {
			return err
		}
		return s.verify(ctx.Err)
	})
}

// CopyTo verifies the segment and writes its bytes.
func (s *Segment) CopyTo(ctx context.Context, w io.Writer) error {
	view, err := s.Sequential()
	if err != nil {
		return err
	}
	defer view.Release()
	if err := view.Verify(ctx); err != nil {
		return err
	}
	return view.Guard(func() error {
		for piece := range slices.Chunk(view.data, 2<<20) {
			if _, err := (cancellable{ctx, w}).Write(piece); err != nil {
				return err
			}
		}
		return nil
	})
}

// Check verifies the segment's checksums, and that its parts agree.
func (s *Segment) Check(ctx context.Context) error {
	view, err := s.Sequential()
	if err != nil {
		return err
	}
	defer view.Release()
	if err := view.Verify(ctx); err != nil {
		return err
	}
	return view.Guard(func() error {
		for row := range view.rows {
			if row%4096 == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			if len(view.ID(row)) == 0 || row > 0 && bytes.Compare(view.ID(row-1), view.ID(row)) >= 0 {
				return errs.Corrupt(s.path, "the id of row %d is out of order", row)
			}
			for _, c := range view.Columns {
				if c != nil && !c.slotsAgree(row) {
					return errs.Corrupt(s.path, "the slots of row %d in column %q are wrong", row, c.meta.Name)
				}
			}
		}
		return nil
	})
}
