package vecfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"
)

// A pager reads one leaf column page by page, with one row group open at a time.
type pager struct {
	file   *parquet.File
	leaf   *parquet.Column
	group  int // the next
	pages  parquet.Pages
	page   parquet.Page
	values int64 // left in this row group
}

func (s *source) newPager(f *parquet.File, leaf *parquet.Column) *pager {
	p := &pager{file: f, leaf: leaf}
	s.closers = append(s.closers, p.close)
	return p
}

func (p *pager) close() error {
	parquet.Release(p.page)
	pages := p.pages
	if p.page, p.pages = nil, nil; pages != nil {
		return pages.Close()
	}
	return nil
}

// next returns a page that is valid until the next call, or io.EOF.
func (p *pager) next() (_ parquet.Page, err error) {
	for p.values <= 0 {
		if err := p.close(); err != nil {
			return nil, err
		}
		if p.group == len(p.file.RowGroups()) {
			return nil, io.EOF
		}
		meta := &p.file.Metadata().RowGroups[p.group].Columns[p.leaf.Index()].MetaData
		if err := checkPageHeaders(p.file, meta); err != nil {
			return nil, damagedGroup(p.group, err)
		}
		p.pages, p.values = p.file.RowGroups()[p.group].ColumnChunks()[p.leaf.Index()].Pages(), meta.NumValues
		p.group++
	}
	parquet.Release(p.page)
	if p.page, err = p.pages.ReadPage(); err != nil {
		return nil, damagedGroup(p.group-1, err)
	}
	p.values -= p.page.NumValues()
	return p.page, nil
}

// damagedGroup never wraps io.EOF, which would pass for the end of the file.
func damagedGroup(group int, err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("row group %d is damaged: %w", group, err)
}

// checkPageHeaders holds a chunk's pages to the footer's totals and the file's
// size, because parquet-go allocates whatever a page header claims.
func checkPageHeaders(f *parquet.File, meta *pq.ColumnMetaData) error {
	at := meta.DataPageOffset
	if meta.DictionaryPageOffset != 0 {
		at = meta.DictionaryPageOffset
	}
	if meta.NumValues == 0 {
		return nil
	}
	if at < 0 || meta.TotalCompressedSize < 0 || meta.TotalCompressedSize > f.Size()-at {
		return fmt.Errorf("it claims %d bytes at offset %d, but the file has %d", meta.TotalCompressedSize, at, f.Size())
	}
	buffer := bufio.NewReaderSize(nil, 256)
	for end, values := at+meta.TotalCompressedSize, meta.NumValues; values > 0; {
		rest := &io.LimitedReader{R: io.NewSectionReader(f, at, end-at), N: end - at}
		buffer.Reset(rest)
		var h pq.PageHeader
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(buffer)).Decode(&h); err != nil {
			return fmt.Errorf("the page header at offset %d: %w", at, err)
		}
		n := int64(h.DataPageHeader.V.NumValues) + int64(h.DataPageHeaderV2.V.NumValues)
		next := end - rest.N - int64(buffer.Buffered()) + int64(h.CompressedPageSize)
		if h.CompressedPageSize < 0 || next > end || n < 0 || n > values ||
			int64(h.UncompressedPageSize) > meta.TotalUncompressedSize || h.DictionaryPageHeader.V.NumValues > h.UncompressedPageSize {
			return fmt.Errorf("the page at offset %d claims more than its column holds", at)
		}
		at, values = next, values-n
	}
	return nil
}

// onlyLeaf returns the one leaf under a column, or nil if there are several.
func onlyLeaf(c *parquet.Column) *parquet.Column {
	for !c.Leaf() {
		if len(c.Columns()) != 1 {
			return nil
		}
		c = c.Columns()[0]
	}
	return c
}

// elementOf returns the type of a leaf's numbers, which isn't valid if it holds
// anything else.
func elementOf(leaf *parquet.Column) element {
	t := leaf.Type()
	kind := byte('i')
	if logical := t.LogicalType(); logical != nil {
		switch l := logical.Value.(type) {
		case *pq.IntType:
			if !l.IsSigned {
				kind = 'u'
			}
		case nil, *pq.Float16Type:
		default:
			return element{}
		}
	}
	switch t.Kind() {
	case parquet.Int32:
		return element{kind: kind, size: 4}
	case parquet.Int64:
		return element{kind: kind, size: 8}
	case parquet.Float:
		return float32LE
	case parquet.Double:
		return element{kind: 'f', size: 8}
	case parquet.FixedLenByteArray:
		if t.Length() == 2 { // parquet-go drops the Float16 annotation
			return element{kind: 'f', size: 2}
		}
	}
	return element{}
}

// A listReader reads a column of lists of numbers straight from its pages.
type listReader struct {
	element
	name  string
	pages *pager

	// What is left of the current page.
	repetition, definition, values []byte
	expanded                       []byte // the values of a dictionary-encoded page
}

func (s *source) newListReader(f *parquet.File, c *parquet.Column) (*listReader, error) {
	leaf := onlyLeaf(c)
	switch {
	case leaf == nil || leaf.MaxRepetitionLevel() == 0 || !elementOf(leaf).valid():
		return nil, fmt.Errorf("column %s: expected a list of numbers, found %v", c.Name(), describeColumn(c))
	case leaf.MaxRepetitionLevel() > 1:
		return nil, fmt.Errorf("column %s: expected a list of numbers, found a list of lists", c.Name())
	}
	return &listReader{element: elementOf(leaf), name: c.Name(), pages: s.newPager(f, leaf)}, nil
}

func describeColumn(c *parquet.Column) string {
	switch leaf := onlyLeaf(c); {
	case leaf == nil:
		return "a struct or map"
	case leaf.MaxRepetitionLevel() > 0:
		return "a list of " + leaf.Type().String()
	default:
		return leaf.Type().String()
	}
}

func (l *listReader) load() error {
	for len(l.repetition) == 0 {
		page, err := l.pages.next()
		if err != nil {
			return err
		}
		data := page.Data()
		l.repetition, l.definition = page.RepetitionLevels(), page.DefinitionLevels()
		if page.Dictionary() == nil {
			l.values, _ = data.Data()
			continue
		}
		entries := page.Dictionary().Page().Data()
		dictionary, _ := entries.Data()
		l.expand(dictionary, data.Int32())
	}
	return nil
}

func (l *listReader) expand(dictionary []byte, indexes []int32) {
	dictionary = slices.Clip(dictionary)
	l.expanded = slices.Grow(l.expanded[:0], len(indexes)*l.size)[:len(indexes)*l.size]
	l.values = l.expanded
	if l.size == 4 {
		for i, at := range indexes {
			le.PutUint32(l.expanded[4*i:], le.Uint32(dictionary[4*int(at):]))
		}
		return
	}
	for i, at := range indexes {
		copy(l.expanded[l.size*i:], dictionary[l.size*int(at):][:l.size])
	}
}

// next hands the next list to take, in one piece for each page that it lies on.
func (l *listReader) next(take func(values []byte) error) error {
	if err := l.pieces(take); err != nil {
		return fmt.Errorf("column %s: %w", l.name, err)
	}
	return nil
}

func (l *listReader) pieces(take func(values []byte) error) error {
	present := []byte{byte(l.pages.leaf.MaxDefinitionLevel())}
	for taken := 0; ; {
		// A list can't run on into the next row group, whose faults belong to later rows.
		if taken > 0 && len(l.repetition) == 0 && l.pages.values <= 0 {
			return nil
		}
		switch err := l.load(); {
		case errors.Is(err, io.EOF):
			return errors.New("it ends before the last row")
		case err != nil:
			return err
		case taken > 0 && l.repetition[0] == 0:
			return nil
		}
		n := bytes.IndexByte(l.repetition[1:], 0) + 1
		if n == 0 {
			n = len(l.repetition)
		}
		if levels := l.definition[:n]; bytes.Count(levels, present) != n {
			return l.explainNull(levels, taken)
		}
		if taken += n; taken > MaxDim {
			return fmt.Errorf("the list has more than %d values", MaxDim)
		}
		if err := take(l.values[: n*l.size : len(l.values)]); err != nil {
			return err
		}
		l.repetition, l.definition, l.values = l.repetition[n:], l.definition[n:], l.values[n*l.size:]
	}
}

func (l *listReader) explainNull(levels []byte, before int) error {
	leaf := l.pages.leaf
	at := slices.IndexFunc(levels, func(level byte) bool { return int(level) != leaf.MaxDefinitionLevel() })
	missing := leaf.MaxDefinitionLevel() - int(levels[at])
	if leaf.Optional() {
		missing--
	}
	switch missing {
	case 0:
		return fmt.Errorf("position %d: expected a number, found null", before+at)
	case 1:
		return errors.New("the list is empty")
	}
	return errors.New("expected a list, found null")
}
