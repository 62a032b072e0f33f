package parquetfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A span is a byte range of a file.
type span struct{ offset, length int64 }

func (s span) end() int64 { return s.offset + s.length }

func (s span) within(outer span) bool {
	return s.offset >= outer.offset && s.length >= 0 && s.length <= outer.end()-s.offset
}

func (s span) of(r io.ReaderAt) io.Reader { return io.NewSectionReader(r, s.offset, s.length) }

// A chunk is one scalar column's part of one row group.
type chunk struct {
	*parquet.FileColumnChunk
	span
	meta       *format.ColumnChunk
	base, rows int64 // the group's first row, and its count
}

// A located page is a data page, and the rows of the file that it touches.
type located struct {
	span
	first, end int64
	begun      int64 // the number of rows that begin before it
}

// layout returns nil if only decoding a chunk's pages can tell their rows.
func (f *File) layout(c chunk, s Scan) (layout []located, err error) {
	if known, ok := f.layouts.Load(c.meta); ok {
		return known.([]located), nil
	}
	switch {
	case c.meta.OffsetIndexOffset != 0:
		layout, err = c.fromIndex(s.Source, f.parquet.Size())
	case s.Width > 0 && c.NumValues() == c.rows*int64(s.Width):
		layout, err = c.fromHeaders(s.Source, int64(s.Width))
	default:
		return nil, nil
	}
	if err == nil {
		f.layouts.Store(c.meta, layout)
	}
	return layout, err
}

func (c chunk) fromIndex(source io.ReaderAt, size int64) ([]located, error) {
	stored, err := readPiece(source, size, span{c.meta.OffsetIndexOffset, int64(c.meta.OffsetIndexLength)})
	if err == nil {
		err = checkThrift(stored.data)
	}
	var index format.OffsetIndex
	if err == nil {
		err = thrift.Unmarshal(new(thrift.CompactProtocol), stored.data, &index)
	}
	layout := make([]located, len(index.PageLocations))
	for i, p := range index.PageLocations {
		first := c.base + p.FirstRowIndex
		layout[i] = located{span{p.Offset, int64(p.CompressedPageSize)}, first, c.base + c.rows, first}
		if !layout[i].within(c.span) {
			err = errors.New("a page lies outside its column")
		}
		if i > 0 {
			layout[i-1].end = first
		}
	}
	return layout, damaged("its offset index", err)
}

// fromHeaders hops from page header to page header. With rows of one width,
// counting values counts rows. pyarrow writes no offset index by default.
func (c chunk) fromHeaders(source io.ReaderAt, width int64) (layout []located, _ error) {
	begun := func(values int64) int64 { return c.base + (values+width-1)/width }
	g := c.guard(bufio.NewReaderSize(nil, usualHeader))
	for at := c.offset; g.values > 0; at += g.passing {
		g.in.Reset(span{at, c.end() - at}.of(source))
		before := c.NumValues() - g.values
		if _, err := g.admit(); err != nil {
			return nil, err
		}
		if after := c.NumValues() - g.values; after > before {
			layout = append(layout, located{span{at, g.passing}, c.base + before/width, begun(after), begun(before)})
		}
	}
	return layout, nil
}

// dictionaryPerPeek is the bytes of a dictionary that are worth one more read, of a page's header, to avoid.
const dictionaryPerPeek = 256 << 10

// canDoWithout reports whether a dictionary is large, and none of some pages uses it. Writers turn to plain pages
// once it is full, so that holds for most pages of a long column of distinct values.
func (c chunk) canDoWithout(dictionary span, pages []located, source io.ReaderAt) bool {
	if dictionary.length < dictionaryPerPeek*int64(len(pages)) {
		return false
	}
	g := c.guard(bufio.NewReaderSize(nil, usualHeader))
	return !slices.ContainsFunc(pages, func(page located) bool {
		g.in.Reset(page.of(source))
		h, _, err := g.peekHeader() // Reading the page reports its error.
		//nolint:staticcheck // Old files have the deprecated encoding.
		uses := func(e format.Encoding) bool { return e == format.RLEDictionary || e == format.PlainDictionary }
		return err != nil || uses(h.DataPageHeader.V.Encoding) || uses(h.DataPageHeaderV2.V.Encoding)
	})
}

const (
	// A page header takes about 30 bytes and its statistics. Arrow's reader
	// has the same limit.
	usualHeader, longestHeader = 256, 16 << 20

	// A page may claim as many bytes or values as zstd can unpack from its size,
	// and freeClaim more, since a long run of nulls takes a few bytes.
	greatestRatio, freeClaim = 1 << 15, 64 << 20
)

// A guard passes pages on to the library, which allocates whatever their
// headers claim, once it has held the claims to the footer and the file's size.
// The pages in it may be any of a chunk's, in order.
type guard struct {
	in *bufio.Reader
	// at is where the library believes the next byte to be.
	at int64
	// passing is what is left of the page that was last admitted.
	passing int64
	// What the footer leaves for the pages to come, and for any one when unpacked.
	bytes, values, unpacked int64
}

func (c chunk) guard(in *bufio.Reader) *guard {
	return &guard{in: in, at: c.offset,
		bytes: c.length, values: c.NumValues(), unpacked: c.meta.MetaData.TotalUncompressedSize}
}

func (g *guard) ReadAt(b []byte, at int64) (n int, err error) {
	if at != g.at {
		return 0, errors.New("the dictionary page is missing") // The library has gone back for it.
	}
	for n < len(b) && err == nil {
		if g.passing == 0 {
			err = g.admitUseful()
			continue
		}
		var read int
		read, err = g.in.Read(b[n:min(int64(len(b)), int64(n)+g.passing)])
		n, g.passing = n+read, g.passing-int64(read)
	}
	g.at += int64(n)
	return n, err
}

// admitUseful drops a page that has no values. pyarrow writes such pages, and
// the library fails on them.
func (g *guard) admitUseful() error {
	before := g.values
	kind, err := g.admit()
	if err == nil && kind != format.DictionaryPage && g.values == before {
		_, err = g.in.Discard(int(g.passing))
		g.passing = 0
	}
	return err
}

// admit checks the header that comes next, and leaves it unread.
func (g *guard) admit() (format.PageType, error) {
	h, length, err := g.peekHeader()
	if err != nil {
		return 0, err
	}
	stored, unpacked := int64(h.CompressedPageSize), int64(h.UncompressedPageSize)
	v1, v2 := int64(h.DataPageHeader.V.NumValues), int64(h.DataPageHeaderV2.V.NumValues)
	entries, plausible := int64(h.DictionaryPageHeader.V.NumValues), freeClaim+stored*greatestRatio
	if min(stored, v1, v2) < 0 || length+stored > g.bytes || v1+v2 > min(g.values, plausible) ||
		unpacked > min(g.unpacked, plausible) || entries > 8*unpacked { // A boolean takes a bit.
		return 0, fmt.Errorf("a page claims more than its column holds: %d values in %d bytes, or %d unpacked",
			v1+v2+entries, stored, unpacked)
	}
	g.passing = length + stored
	g.bytes, g.values = g.bytes-g.passing, g.values-v1-v2
	return h.Type, nil
}

func (g *guard) peekHeader() (h format.PageHeader, length int64, err error) {
	for n := usualHeader; ; n *= 4 {
		g.in = bufio.NewReaderSize(g.in, n) // the same one, if it is large enough
		b, short := g.in.Peek(n)
		r := new(thrift.CompactProtocol).NewReaderFromBytes(b)
		err = thrift.NewDecoder(r).Decode(&h)
		switch {
		case err == nil:
			return h, int64(r.BytesRead()), nil
		case short != nil && !errors.Is(short, io.EOF):
			return h, 0, short
		case short != nil || n >= longestHeader:
			return h, 0, damaged("a page header", err)
		}
	}
}
