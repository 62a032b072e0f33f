package points

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/lake/internal/generation"
	"github.com/segivf/segivf/lake/internal/storage"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// part is a segment with the ids and payloads of some data files. Like them, it never changes.
type part struct {
	*segment.Segment
	files  []partFile
	places []place // by row
	load   load
	// hidden counts the rows that were left out, since a later row of the part has the same id.
	hidden int
	// repeats are the rows whose ids an earlier part has too.
	repeats []uint32
}

// partFile is a data file as it was when it was read.
type partFile struct {
	generation.File
	rows []uint32 // by position
}

// noRow is at a position that a part lacks.
const noRow = math.MaxUint32

// place locates a row among the files of a part.
type place struct{ file, position uint32 }

// compareAges orders two rows as they were written. Of the rows that have one id, the last is the point.
func compareAges(p *part, at place, q *part, other place) int {
	f, g := &p.files[at.file], &q.files[other.file]
	return cmp.Or(cmp.Compare(f.Sequence, g.Sequence), strings.Compare(f.Path, g.Path),
		cmp.Compare(at.position, other.position))
}

// load is the size of some data files.
type load struct{ rows, bytes int64 }

// A part takes no more files once it has so many rows, or its files so many bytes. Its payloads are in memory while it
// is made, and a filter has a small cost for each part.
const fullRows, fullBytes = 1 << 18, 1 << 30

func (l load) full() bool { return l.rows >= fullRows || l.bytes >= fullBytes }

func (l load) with(other load) load { return load{l.rows + other.rows, l.bytes + other.bytes} }

// newPart reads some files. It returns nil if they have no live row, and else the caller holds one reference.
func (l *layout) newPart(ctx context.Context, s Snapshot, files []generation.Covered, earlier []*part) (*part, error) {
	p, read := &part{files: make([]partFile, len(files))}, make([][]point, len(files))
	err := storage.Each(ctx, files, func(i int, f generation.Covered) (err error) {
		read[i], err = l.read(ctx, s, f, i)
		if n := len(read[i]); n > 0 {
			p.files[i].rows = slices.Repeat([]uint32{noRow}, int(read[i][n-1].position)+1)
		}
		p.files[i].File = f.File
		return err
	})
	all := slices.Concat(read...)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	slices.SortFunc(all, func(a, b point) int {
		if a.ID != b.ID {
			return strings.Compare(a.ID, b.ID)
		}
		return compareAges(p, b.place, p, a.place)
	})
	points := slices.CompactFunc(all, func(a, b point) bool { return a.ID == b.ID })
	p.hidden, p.places = len(all)-len(points), make([]place, len(points))
	buffer, present := make(segbuild.Buffer, len(points)), make(bitset.Set, bitset.Words(len(points)))
	for row := range points {
		one := &points[row]
		buffer[row], p.places[row], p.files[one.file].rows[one.position] = &one.Row, one.place, uint32(row)
		if one.hasVector {
			present.Add(row)
		}
		if slices.ContainsFunc(earlier, func(q *part) bool { _, found := q.Find(one.ID); return found }) {
			p.repeats = append(p.repeats, uint32(row))
		}
	}
	p.Segment, err = writeSegment(ctx, l.stored, buffer)
	if err != nil {
		return nil, err
	}
	p.SetPresent(vectorColumn, present)
	return p, nil
}

// buildBytes bounds the heap for sorting a part's values and words. Beyond it, scratch files are used.
const buildBytes = 256 << 20

// writeSegment puts rows in a temporary file that has no name once it is open, so that no crash leaves it behind.
func writeSegment(ctx context.Context, schema segment.Schema, rows segbuild.Buffer) (*segment.Segment, error) {
	file, err := os.CreateTemp("", "segivf-lake-points-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // it is only litter
	dir := iopath.OS(filepath.Dir(file.Name()))
	job := segbuild.Job{Schema: schema, Name: segment.NewID(), Buffer: rows,
		Workers: runtime.GOMAXPROCS(0), Memory: buildBytes, Scratch: dir.Scratch}
	built, err := segbuild.Build(ctx, file, job)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	at := segment.Place{Name: job.Name, File: filepath.Base(file.Name()), Size: built.Size}
	return segment.Open(dir, schema, at, nil)
}

// deadIn returns the part's rows that a snapshot's files lack, by their paths. It reports false if the part should be
// made again: since it lacks a row that is needed, or is mostly dead.
func (p *part) deadIn(live map[string]generation.Covered) (dead bitset.Set, serves bool) {
	dead = make(bitset.Set, bitset.Words(p.Rows()))
	for _, f := range p.files {
		now, ok := live[f.Path]
		if ok && (now.Size != f.Size || !roaring.AndNot(f.Deleted.Get(), now.Deleted.Get()).IsEmpty()) {
			return nil, false
		}
		gone := now.Deleted.Get()
		if !ok {
			gone = roaring.Flip(roaring.New(), 0, uint64(len(f.rows)))
		}
		for position := range roaring.Values(gone) {
			if row := f.rowAt(position); row != noRow {
				dead.Add(int(row))
			}
		}
	}
	n := dead.Count()
	return dead, n == 0 || p.hidden == 0 && n <= p.Rows()/2
}

func (f *partFile) rowAt(position uint32) uint32 {
	if int(position) >= len(f.rows) {
		return noRow
	}
	return f.rows[position]
}
