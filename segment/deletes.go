package segment

import (
	"context"
	"io"
	"iter"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

// Deletes is the immutable set of a segment's deleted rows. Most lie in a mapped file. The recent
// ones lie in memory and in the manifest, so that a small commit needs no file for them.
// The zero value is empty.
type Deletes struct {
	folded *Folded
	recent *roaring.Bitmap // disjoint from folded
	count  int
}

// Folded is an open file of deletes.
type Folded struct {
	File string

	envelope
	rows    bitset.Set
	count   int
	refs    atomic.Int64
	mapping *iopath.Mapping
}

type deletesMeta struct {
	Sections sections `json:"sections"`
}

// Count returns the number of deleted rows.
func (d Deletes) Count() int { return d.count }

// Recent returns the number of deleted rows that are not in a file.
func (d Deletes) Recent() int {
	if d.folded == nil {
		return d.count
	}
	return d.count - d.folded.count
}

// File names the file that holds the other rows, if there is one.
func (d Deletes) File() string {
	if d.folded == nil {
		return ""
	}
	return d.folded.File
}

// Has reports whether a row is deleted.
func (d Deletes) Has(row int) bool {
	return d.count != 0 &&
		(d.folded != nil && d.folded.rows.Has(row) || d.recent != nil && d.recent.Contains(uint32(row)))
}

// All yields the deleted rows, in no particular order.
func (d Deletes) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		if d.folded != nil {
			for row := range d.folded.rows.All() {
				if !yield(row) {
					return
				}
			}
		}
		if d.recent != nil {
			d.recent.Iterate(func(row uint32) bool { return yield(int(row)) })
		}
	}
}

// With returns d and the given rows.
func (d Deletes) With(rows ...uint32) Deletes {
	if len(rows) == 0 {
		return d
	}
	next := Deletes{d.folded, roaring.New(), d.count}
	if d.recent != nil {
		next.recent = d.recent.Clone()
	}
	for _, row := range rows {
		if !d.Has(int(row)) && next.recent.CheckedAdd(row) {
			next.count++
		}
	}
	return next
}

// On returns the same rows, with f as their file. f holds all of d's present file, and no row
// that d lacks.
func (d Deletes) On(f *Folded) Deletes {
	return Deletes{folded: f, count: f.count}.With(d.recentRows()...)
}

// recentRows returns those that are not in a file, in ascending order.
func (d Deletes) recentRows() []uint32 {
	if d.recent == nil {
		return nil
	}
	return d.recent.ToArray()
}

// Unfolded returns the same rows, with none in a file.
func (d Deletes) Unfolded() Deletes {
	var rows []uint32
	for row := range d.All() {
		rows = append(rows, uint32(row))
	}
	return Deletes{}.With(rows...)
}

// CopyFileTo verifies the deletes' file and writes its bytes.
func (d Deletes) CopyFileTo(w io.Writer) error {
	return d.guard(func() error {
		err := d.verify()
		if err == nil {
			_, err = w.Write(d.folded.mapping.Bytes())
		}
		return err
	})
}

// WriteDeletes writes all of a member's deletes as a file.
func WriteDeletes(w io.Writer, m Member) error {
	rows := make(bitset.Set, bitset.Words(m.Rows()))
	err := m.Deletes.guard(func() error {
		for row := range m.Deletes.All() {
			rows.Add(row)
		}
		return m.Deletes.verify()
	})
	if err != nil {
		return err
	}
	s, meta := newSealer(w, deletesKind, m.index, m.Name, 0), deletesMeta{sections{}}
	s.bytes(meta.Sections, "deleted", bytesOf(rows))
	return s.finish(meta)
}

// OpenFolded maps and verifies a file of a segment's deletes. The caller holds one reference.
func OpenFolded(dir iopath.Dir, name string, of *Segment) (*Folded, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	f := &Folded{File: name, envelope: envelope{path: dir.Path(name)}}
	if file.Size() == 0 {
		return nil, errs.Corrupt(f.path, "it is empty")
	}
	f.mapping, err = f.mapWhole(file, of)
	if err != nil {
		return nil, err
	}
	f.refs.Store(1)
	if err := f.Guard(func() error { return f.parse(of) }); err != nil {
		f.Release()
		return nil, err
	}
	return f, nil
}

// mapWhole maps the file. A remote one stays in the cache until the mapping is closed.
func (f *Folded) mapWhole(file iopath.File, of *Segment) (*iopath.Mapping, error) {
	remote, ok := file.(*iopath.RemoteFile)
	if !ok {
		return file.Map(0, file.Size())
	}
	ctx := context.Background()
	extent, err := remote.Extent(ctx, 0, file.Size(), describe(ctx, f.path, deletesKind, of.index, of.Name))
	if err != nil {
		return nil, err
	}
	defer extent.Close()
	return extent.Whole(ctx, false)
}

func (f *Folded) parse(of *Segment) (err error) {
	f.envelope, err = unseal(f.path, f.mapping.Bytes(), deletesKind)
	if err != nil {
		return err
	}
	if err := f.belongsTo(of.index, of.Name); err != nil {
		return err
	}
	var meta deletesMeta
	if f.version == 1 {
		meta, err = f.version1Deletes()
	} else {
		err = f.decode(&meta)
	}
	c := &cutter{envelope: f.envelope, err: err}
	c.use(meta.Sections)
	f.rows = cut[uint64](c, "deleted", bitset.Words(of.rows))
	if c.err != nil {
		return c.err
	}
	if of.rows%64 != 0 && f.rows[len(f.rows)-1]>>(of.rows%64) != 0 {
		return errs.Corrupt(f.path, "it deletes rows that its segment lacks")
	}
	f.count = f.rows.Count()
	return Deletes{folded: f}.verify()
}

// Guard runs read, and turns a fault in the file's mapping into an error that names it.
func (f *Folded) Guard(read func() error) error { return Deletes{folded: f}.guard(read) }

// Release gives up a reference. The last one unmaps the file.
func (f *Folded) Release() {
	if f != nil && f.refs.Add(-1) == 0 {
		_ = f.mapping.Close()
	}
}

func (f *Folded) retain() {
	if f != nil {
		f.refs.Add(1)
	}
}

func (d Deletes) verify() error {
	if d.folded == nil {
		return nil
	}
	return d.folded.verify(context.Background())
}

// Verify checks the checksum of the deletes' file.
func (d Deletes) Verify() error { return d.guard(d.verify) }

func (d Deletes) guard(read func() error) error { return d.blame(parallel.Guard(read)) }

func (d Deletes) blame(err error) error {
	if d.folded == nil {
		return err
	}
	return blame(err, d.folded.path, d.folded.mapping.Bytes())
}
