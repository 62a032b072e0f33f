package datafile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// span is a byte range of a column chunk.
type span struct{ offset, length int64 }

// located is a data page, and the rows of its row group that it touches.
type located struct {
	span
	first, end int64
	// begun is the number of rows that begin before the page.
	begun int64
}

// chunk is one leaf's part of one row group.
type chunk struct {
	*parquet.FileColumnChunk
	span
	source     io.ReaderAt
	base, rows int64
}

// pages passes each page that holds one of rows to visit, with the position of
// the first row that begins in it. A nil rows means all. width, unless it is 0,
// promises that every row is null or has that many values.
func (f *File) pages(ctx context.Context, l *leaf, rows *roaring.Bitmap, width int, visit func(p parquet.Page, next int64) error) error {
	source := f.files.Reader(ctx, f.uri, f.parquet.Size())
	var base int64
	for i, group := range f.parquet.RowGroups() {
		meta := &f.parquet.Metadata().RowGroups[i].Columns[l.Index()].MetaData
		c := chunk{group.ColumnChunks()[l.Index()].(*parquet.FileColumnChunk), span{meta.DataPageOffset, meta.TotalCompressedSize}, source, base, group.NumRows()}
		if meta.DictionaryPageOffset != 0 {
			c.offset = meta.DictionaryPageOffset
		}
		base += c.rows
		if c.rows == 0 || rows != nil && !rows.IntersectsWithInterval(uint64(c.base), uint64(base)) {
			continue
		}
		var layout []located
		// With most rows wanted, so are all pages.
		if rows != nil && int64(rows.GetCardinality()) < f.Rows()/2 && c.length > footerGuess {
			var err error
			if layout, err = f.layout(c, width); err != nil {
				return err
			}
		}
		if err := c.read(layout, rows, visit); err != nil {
			return err
		}
	}
	return nil
}

// layout returns nil if only decoding a chunk's pages can tell their rows.
func (f *File) layout(c chunk, width int) (layout []located, err error) {
	if known, ok := f.layouts.Load(c.FileColumnChunk); ok {
		return known.([]located), nil
	}
	index, err := c.OffsetIndexFrom(c.source)
	switch {
	case err == nil:
		layout = c.fromIndex(index)
	case !errors.Is(err, parquet.ErrMissingOffsetIndex):
		return nil, err
	case width == 0 || c.NumValues() != c.rows*int64(width):
		return nil, nil
	default:
		if layout, err = c.fromHeaders(int64(width)); err != nil {
			return nil, err
		}
	}
	f.layouts.Store(c.FileColumnChunk, layout)
	return layout, nil
}

func (c chunk) fromIndex(index parquet.OffsetIndex) []located {
	layout := make([]located, index.NumPages())
	for i := range layout {
		first := index.FirstRowIndex(i)
		layout[i] = located{span{index.Offset(i), index.CompressedPageSize(i)}, first, c.rows, first}
		if i > 0 {
			layout[i-1].end = first
		}
	}
	return layout
}

// fromHeaders hops from page header to page header. With rows of one width,
// counting values counts rows. pyarrow writes no offset index by default.
func (c chunk) fromHeaders(width int64) ([]located, error) {
	var layout []located
	var values int64
	buffer := bufio.NewReaderSize(nil, 256)
	for at, end := c.offset, c.offset+c.length; at < end; {
		section := io.NewSectionReader(c.source, at, end-at)
		buffer.Reset(section)
		var header format.PageHeader
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(buffer)).Decode(&header); err != nil {
			return nil, fmt.Errorf("page header at byte %d: %w", at, err)
		}
		read, _ := section.Seek(0, io.SeekCurrent) // can't fail
		length := read - int64(buffer.Buffered()) + int64(max(header.CompressedPageSize, 0))
		if header.Type != format.DictionaryPage {
			n := int64(header.DataPageHeader.V.NumValues + header.DataPageHeaderV2.V.NumValues)
			layout = append(layout, located{span{at, length}, values / width, (values + n + width - 1) / width, (values + width - 1) / width})
			values += n
		}
		at += length
	}
	return layout, nil
}

// read decodes the pages of layout that hold one of rows, or all pages if there is no layout.
func (c chunk) read(layout []located, rows *roaring.Bitmap, visit func(p parquet.Page, next int64) error) error {
	wanted := &splice{source: c.source, at: c.offset}
	if len(layout) == 0 {
		wanted.add(c.span)
	} else {
		wanted.add(span{c.offset, layout[0].offset - c.offset}) // the dictionary
		layout = slices.DeleteFunc(slices.Clone(layout), func(p located) bool {
			return !rows.IntersectsWithInterval(uint64(c.base+p.first), uint64(c.base+p.end))
		})
		for _, p := range layout {
			wanted.add(p.span)
		}
	}
	pages := c.PagesFrom(wanted)
	defer pages.Close()
	next := c.base
	for i := 0; ; i++ {
		if len(layout) == 0 && rows != nil && next > int64(rows.Maximum())+1 || len(layout) > 0 && i == len(layout) {
			return nil
		}
		p, err := pages.ReadPage()
		if errors.Is(err, io.EOF) && len(layout) == 0 && next == c.base+c.rows {
			return nil
		}
		if err != nil {
			return fmt.Errorf("the page after row %d: %w", next, err)
		}
		if len(layout) > 0 {
			next = c.base + layout[i].begun
		}
		err = visit(p, next)
		next += p.NumRows()
		parquet.Release(p)
		if err != nil {
			return err
		}
	}
}

// splice presents chosen spans of a chunk as if they were all of it, so that
// the library's sequential reader, which reads ahead, fetches nothing else.
type splice struct {
	source io.ReaderAt
	// at is where the chunk begins, and ends[i] where spans[i] appears to end.
	at    int64
	spans []span
	ends  []int64
	// window is the bytes that appear to begin at windowAt.
	window   []byte
	windowAt int64
}

func (s *splice) add(p span) {
	if p.length <= 0 {
		return
	}
	last := len(s.spans) - 1
	switch {
	case last < 0:
		s.spans, s.ends = []span{p}, []int64{s.at + p.length}
	case s.spans[last].offset+s.spans[last].length == p.offset:
		s.spans[last].length += p.length
		s.ends[last] += p.length
	default:
		s.spans, s.ends = append(s.spans, p), append(s.ends, s.ends[last]+p.length)
	}
}

func (s *splice) ReadAt(p []byte, at int64) (n int, err error) {
	for n < len(p) {
		if at < s.windowAt || at >= s.windowAt+int64(len(s.window)) {
			if err := s.fill(at); err != nil {
				return n, err
			}
		}
		copied := copy(p[n:], s.window[at-s.windowAt:])
		n, at = n+copied, at+int64(copied)
	}
	return n, nil
}

func (s *splice) fill(at int64) error {
	i := sort.Search(len(s.ends), func(i int) bool { return s.ends[i] > at })
	if i == len(s.ends) {
		return io.EOF
	}
	left := s.ends[i] - at
	n := int(min(left, readAhead))
	s.window, s.windowAt = slices.Grow(s.window[:0], n)[:n], at
	_, err := s.source.ReadAt(s.window, s.spans[i].offset+s.spans[i].length-left)
	if err != nil {
		s.window = nil
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// runs cuts a page into runs of levels that belong to one row. next is the
// position of the first row that begins in the page; levels before it go on
// with the row before.
func runs(p parquet.Page, next int64, visit func(row int64, from, to int) error) error {
	repetition := p.RepetitionLevels()
	for from, n := 0, int(p.NumValues()); from < n; {
		to := from + 1
		if repetition != nil {
			if length := bytes.IndexByte(repetition[to:], 0); length >= 0 {
				to += length
			} else {
				to = n
			}
		}
		if repetition == nil || repetition[from] == 0 {
			next++
		}
		if err := visit(next-1, from, to); err != nil {
			return err
		}
		from = to
	}
	return nil
}
