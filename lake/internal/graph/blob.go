// Package graph is a Vamana graph over the rows of a shard: how it grows, how it is stored, and how it is searched.
//
// A graph is one blob of links, and one or more blobs of vectors, each with the next run of rows. So rows are added
// without writing the old vectors again. docs/formats/lake.md describes both kinds.
package graph

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

const (
	// Degree is the most links that a row has.
	Degree    = 64
	linksSize = 4 * Degree
)

// Check refuses the choices that a graph can't have.
func Check(spec codec.Spec) error {
	if spec.Precision != codec.Float32 && spec.Precision != codec.Int8 {
		return fmt.Errorf("a graph has the precision %s or %s, not %s", codec.Float32, codec.Int8, spec.Precision)
	}
	if spec.Coarse != codec.Nitrox2 && spec.Coarse != codec.RaBitQ {
		return fmt.Errorf("a graph has the coarse code %s or %s, not %s", codec.Nitrox2, codec.RaBitQ, spec.Coarse)
	}
	return nil
}

// RowSize returns about how many bytes a row takes.
func RowSize(c *codec.Codec) int {
	size := linksSize + c.Width/4 + c.PointSize() // The code is about two bits for each value.
	if c.Precision == codec.Float32 {
		size += 4 * c.Width
	}
	return size
}

// Blob is a stored blob of either kind, which has no header.
type Blob struct {
	// Path is for messages.
	Path string
	Size int64
	Rows int
	// Sums is the checksum of its blocks' sums.
	Sums segment.ID
	// Reader serves a Builder, and File a Shard. File has the blob from Offset on.
	Reader io.ReaderAt
	File   *iopath.RemoteFile
	Offset int64
}

// The sections of a blob of vectors. A blob of links has one.
const (
	codesSection = iota
	pointsSection
	floatsSection
)

// layout has the size of a row in each section of a blob. Each section fills whole blocks, and the blocks' sums follow.
type layout []int

var linksLayout = layout{linksSize}

func vectorsLayout(c *codec.Codec) layout {
	if c.Floats() {
		return layout{c.CodeSize, c.PointSize(), c.RecordSize}
	}
	return layout{c.CodeSize, c.PointSize()}
}

func wholeBlocks(size int) int {
	return (size + iopath.BlockSize - 1) / iopath.BlockSize * iopath.BlockSize
}

// start returns where a section starts. The sums count as the one after the last.
func (l layout) start(section, rows int) (at int) {
	for _, size := range l[:section] {
		at += wholeBlocks(rows * size)
	}
	return at
}

// sumsAt returns where the sums start, once the blob has the size that its rows give.
func (b Blob) sumsAt(l layout) (int, error) {
	at := l.start(len(l), b.Rows)
	if b.Rows <= 0 || b.Size != int64(at+at/iopath.BlockSize*8) {
		return 0, errs.Corrupt(b.Path, "%d bytes can't hold %d rows of a graph", b.Size, b.Rows)
	}
	return at, nil
}

func (b Blob) parseSums(data []byte) ([]uint64, error) {
	if segment.ID(xxhash.Sum64(data)) != b.Sums {
		return nil, errs.Corrupt(b.Path, "its sums fail their checksum")
	}
	sums := make([]uint64, len(data)/8)
	_, err := binary.Decode(data, binary.LittleEndian, sums)
	return sums, err
}

// open returns the blob, to be read by range.
func (b Blob) open(ctx context.Context, l layout) (*iopath.Extent, error) {
	at, err := b.sumsAt(l)
	if err != nil {
		return nil, err
	}
	return b.File.Extent(ctx, b.Offset, b.Size, func(data []byte, from int64) ([]uint64, int64, error) {
		if from > int64(at) {
			return nil, int64(at), nil
		}
		sums, err := b.parseSums(data[at:])
		return sums, from, err
	})
}

// appendSection reads one section, past the cache, and checks it.
func (b Blob) appendSection(dst []byte, l layout, section int) ([]byte, error) {
	at, err := b.sumsAt(l)
	if err != nil {
		return nil, err
	}
	stored := make([]byte, b.Size-int64(at))
	if _, err := b.Reader.ReadAt(stored, int64(at)); err != nil {
		return nil, err
	}
	sums, err := b.parseSums(stored)
	if err != nil {
		return nil, err
	}
	start, size := l.start(section, b.Rows), b.Rows*l[section]
	dst = slices.Grow(dst, wholeBlocks(size))
	blocks := dst[len(dst):][:wholeBlocks(size)]
	if _, err := b.Reader.ReadAt(blocks, int64(start)); err != nil {
		return nil, err
	}
	for block := range slices.Chunk(blocks, iopath.BlockSize) {
		if iopath.BlockSum(block) != sums[start/iopath.BlockSize] {
			return nil, errs.Corrupt(b.Path, "its block at byte %d fails its checksum", start)
		}
		start += iopath.BlockSize
	}
	return dst[:len(dst)+size], nil
}

// writeBlob writes sections, each from its parts, and returns the checksum of their sums.
func writeBlob(w io.Writer, sections ...[][]byte) (segment.ID, error) {
	var sums []byte
	block := make([]byte, iopath.BlockSize)
	for _, parts := range sections {
		readers := make([]io.Reader, len(parts))
		for i, part := range parts {
			readers[i] = bytes.NewReader(part)
		}
		section := io.MultiReader(readers...)
		for {
			n, _ := io.ReadFull(section, block) // Memory can only end.
			if n == 0 {
				break
			}
			clear(block[n:])
			sums = binary.LittleEndian.AppendUint64(sums, iopath.BlockSum(block))
			if _, err := w.Write(block); err != nil {
				return 0, err
			}
		}
	}
	_, err := w.Write(sums)
	return segment.ID(xxhash.Sum64(sums)), err
}

func bytesOf(links []uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(links))), 4*len(links))
}
