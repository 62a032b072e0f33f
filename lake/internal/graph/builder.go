package graph

import (
	"context"
	"io"
	"runtime"
	"slices"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// Builder is a graph in memory. Load an old one if there is one, add rows, Link them, and then write the result.
// After an error it is of no more use.
type Builder struct {
	codec  *codec.Codec
	layout layout
	// codes and points have every row, and links has Degree places for each row that is linked.
	codes, points []byte
	links         []uint32
	// floats has the float records of the rows that are to be written, which are those from kept on.
	floats [][]byte
	kept   int
}

// NewBuilder returns an empty graph, with room for so many rows.
func NewBuilder(c *codec.Codec, rows int) *Builder {
	// A section is read in whole blocks.
	room := func(size int) []byte { return iopath.HugeBytes(rows*size + iopath.BlockSize) }
	return &Builder{codec: c, layout: vectorsLayout(c), codes: room(c.CodeSize)[:0], points: room(c.PointSize())[:0],
		links: segment.As[uint32](room(linksSize))[:0]}
}

// Rows returns how many rows the graph has.
func (b *Builder) Rows() int { return len(b.codes) / b.codec.CodeSize }

func (b *Builder) code(row uint32) []byte {
	return b.codes[int(row)*b.codec.CodeSize:][:b.codec.CodeSize]
}

// Load reads a stored graph into an empty builder. Its first so many blobs of vectors are to be kept as they are,
// so their floats aren't read. The rows of the others will be written again.
func (b *Builder) Load(links Blob, vectors []Blob, keep int) error {
	for i, blob := range vectors {
		floats, err := b.read(blob, i >= keep)
		if err != nil {
			return err
		}
		b.floats = append(b.floats, floats)
		if i < keep {
			b.kept = b.Rows()
		}
	}
	stored, err := links.appendSection(bytesOf(b.links[:cap(b.links)])[:0], linksLayout, 0)
	if err != nil {
		return err
	}
	b.links = segment.As[uint32](stored[:cap(stored)])[:len(stored)/4]
	if links.Rows != b.Rows() {
		return errs.Corrupt(links.Path, "it has the links of %d rows, not of %d", links.Rows, b.Rows())
	}
	return nil
}

// read appends a blob's codes and points, and returns its floats if they are wanted.
func (b *Builder) read(blob Blob, wantFloats bool) (floats []byte, err error) {
	b.codes, err = blob.appendSection(b.codes, b.layout, codesSection)
	if err == nil {
		b.points, err = blob.appendSection(b.points, b.layout, pointsSection)
	}
	if err != nil || !wantFloats || !b.codec.Floats() {
		return nil, err
	}
	return blob.appendSection(nil, b.layout, floatsSection)
}

// Copy adds some rows of a stored graph, in the given order, without their links.
func (b *Builder) Copy(vectors []Blob, rows []uint32) error {
	old, floats := NewBuilder(b.codec, 0), column{size: b.codec.RecordSize}
	for _, blob := range vectors {
		data, err := old.read(blob, true)
		if err != nil {
			return err
		}
		floats.add(nil, data, blob.Rows)
	}
	for _, row := range rows {
		b.codes = append(b.codes, old.code(row)...)
		b.points = append(b.points, old.points[int(row)*b.codec.PointSize():][:b.codec.PointSize()]...)
		if b.codec.Floats() {
			record, _ := floats.at(row)
			b.floats = append(b.floats, record)
		}
	}
	return nil
}

// Add adds rows, each a fine record and then a code, and keeps their memory.
func (b *Builder) Add(ctx context.Context, rows [][]byte) error {
	c, from := b.codec, len(b.points)
	for _, row := range rows {
		b.codes = append(b.codes, row[c.RecordSize:]...)
		if c.Floats() {
			b.floats = append(b.floats, row[:c.RecordSize])
		}
	}
	b.points = slices.Grow(b.points, len(rows)*c.PointSize())[:b.Rows()*c.PointSize()]
	scratch := make([]codec.Scratch, runtime.GOMAXPROCS(0))
	return parallel.For(ctx, len(scratch), len(rows), 256, func(worker, start, end int) error {
		for i := start; i < end; i++ {
			c.Point(&scratch[worker], rows[i][:c.RecordSize], b.points[from+i*c.PointSize():][:c.PointSize()])
		}
		return nil
	})
}

// NewRows returns how many rows WriteVectors writes.
func (b *Builder) NewRows() int { return b.Rows() - b.kept }

// WriteVectors writes a blob of the rows that lie in no blob that is kept, and returns its Sums.
func (b *Builder) WriteVectors(w io.Writer) (segment.ID, error) {
	return writeBlob(w, [][]byte{b.codes[b.kept*b.codec.CodeSize:]}, [][]byte{b.points[b.kept*b.codec.PointSize():]},
		b.floats)
}

// WriteLinks writes the blob of all rows' links, and returns its Sums.
func (b *Builder) WriteLinks(w io.Writer) (segment.ID, error) {
	return writeBlob(w, [][]byte{bytesOf(b.links)})
}

// places returns the room for a row's links.
func (b *Builder) places(row uint32) []uint32 { return b.links[int(row)*Degree:][:Degree:Degree] }

// unpackLinks returns each row's links, which can grow in place. The rows that are new have none.
func (b *Builder) unpackLinks() [][]uint32 {
	linked, lists := uint32(len(b.links)/Degree), make([][]uint32, b.Rows())
	b.links = slices.Grow(b.links, len(lists)*Degree-len(b.links))[:len(lists)*Degree]
	for row := range uint32(len(lists)) {
		places, n := b.places(row), 0
		for row < linked && n < Degree && places[n] < linked {
			n++
		}
		lists[row] = padded(places[:n])
	}
	return lists
}

// padded marks the places that a row's links leave unused.
func padded(links []uint32) []uint32 {
	unused := links[len(links):Degree]
	for i := range unused {
		unused[i] = simd.NoCell
	}
	return links
}
