package parquetfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go"
)

// A Scan says where a file's bytes come from, and which rows will be read.
type Scan struct {
	Source io.ReaderAt
	// Rows is nil for all of them.
	Rows *roaring.Bitmap
	// Width, unless it is 0, says that every list that isn't null has that
	// many values, which lets pages be skipped in a file with no offset index.
	Width int
	// ReadAhead is the most bytes that one read fetches, unless a page is larger. Each
	// scalar column being read holds that much, and its pages cost one more copy.
	ReadAhead int64
}

func (s Scan) wants(first, end int64) bool {
	return first < end && (s.Rows == nil || s.Rows.IntersectsWithInterval(uint64(first), uint64(end)))
}

// A pager gives the pages of a scalar column that a scan needs, with one row
// group open at a time.
type pager struct {
	Scan
	file   *File
	column *Column
	buffer *bufio.Reader

	group  int // the number of row groups begun
	chunk  chunk
	pages  *parquet.FilePages
	page   parquet.Page
	layout []located // the chunk's pages that are still to come, or nil for all
	values int64     // in the chunk, and not yet given
	begun  int64     // the number of rows that begin before the next page
}

// more reports whether the row group has a page to come.
func (p *pager) more() bool { return len(p.layout) > 0 || p.layout == nil && p.values > 0 }

// next returns a page, which is valid until the next call, and the number of
// rows that begin before it.
func (p *pager) next() (_ parquet.Page, begun int64, err error) {
	for !p.more() && err == nil {
		if p.group == len(p.file.parquet.RowGroups()) {
			return nil, 0, errors.New("it ends before the last row")
		}
		err = p.nextGroup()
	}
	if err == nil {
		begun, err = p.readPage()
	}
	if err != nil {
		return nil, 0, damaged(fmt.Sprintf("row group %d", p.group-1), err)
	}
	return p.page, begun, nil
}

func (p *pager) readPage() (begun int64, err error) {
	if p.layout != nil {
		p.begun, p.layout = p.layout[0].begun, p.layout[1:]
	}
	parquet.Release(p.page)
	p.page, err = p.pages.ReadPage()
	if err != nil {
		return 0, err
	}
	begun, end := p.begun, p.chunk.base+p.chunk.rows
	p.begun, p.values = begun+p.page.NumRows(), p.values-p.page.NumValues()
	if p.begun > end || p.values == 0 && p.begun < end {
		return 0, fmt.Errorf("it claims %d rows, and its pages have %d", p.chunk.rows, p.begun-p.chunk.base)
	}
	return begun, nil
}

// nextGroup leaves no page to come if the scan needs none of the group.
func (p *pager) nextGroup() (err error) {
	p.close()
	index, group := p.column.leaf.Index(), p.file.parquet.RowGroups()[p.group]
	c := chunk{FileColumnChunk: group.ColumnChunks()[index].(*parquet.FileColumnChunk),
		meta: &p.file.parquet.Metadata().RowGroups[p.group].Columns[index],
		base: p.chunk.base + p.chunk.rows, rows: group.NumRows()}
	c.span = span{c.meta.MetaData.DataPageOffset, c.meta.MetaData.TotalCompressedSize}
	if dictionary := c.meta.MetaData.DictionaryPageOffset; dictionary != 0 {
		c.offset = dictionary
	}
	p.group, p.chunk, p.layout, p.values, p.begun = p.group+1, c, nil, 0, c.base
	if !p.wants(c.base, c.base+c.rows) {
		return nil
	}
	if size := p.file.parquet.Size(); !c.within(span{0, size}) {
		return fmt.Errorf("it claims %d bytes at offset %d, but the file has %d", c.length, c.offset, size)
	}
	spans, err := p.choosePages()
	if err != nil {
		return err
	}
	var parts []io.Reader
	var longest int64
	for _, s := range spans {
		parts, longest = append(parts, s.of(p.Source)), max(longest, s.length)
	}
	if size := int(min(longest, p.ReadAhead)) + usualHeader; p.buffer == nil || p.buffer.Size() < size {
		p.buffer = bufio.NewReaderSize(nil, size)
	}
	p.buffer.Reset(io.MultiReader(parts...))
	p.pages, p.values = c.PagesFrom(c.guard(p.buffer)), c.NumValues()
	return nil
}

// choosePages sets the layout, and returns the parts of the chunk to fetch.
func (p *pager) choosePages() ([]span, error) {
	c := p.chunk
	// With most rows wanted, so are all pages.
	if p.Rows == nil || int64(p.Rows.GetCardinality()) >= p.file.Rows()/2 || c.length <= smallRead {
		return []span{c.span}, nil
	}
	all, err := p.file.layout(c, p.Scan)
	if len(all) == 0 || err != nil {
		return []span{c.span}, err
	}
	p.layout = slices.DeleteFunc(slices.Clone(all), func(page located) bool { return !p.wants(page.first, page.end) })
	spans := []span{{c.offset, all[0].offset - c.offset}} // the dictionary
	if c.canDoWithout(spans[0], p.layout, p.Source) {
		spans[0].length = 0
	}
	for _, page := range p.layout {
		if last := &spans[len(spans)-1]; last.end() == page.offset {
			last.length += page.length
		} else {
			spans = append(spans, page.span)
		}
	}
	return spans, nil
}

// close gives the library's buffers back to its pools.
func (p *pager) close() {
	parquet.Release(p.page)
	if p.pages != nil {
		_ = p.pages.Close() // It has nothing open, and never fails.
	}
	p.page, p.pages = nil, nil
}
