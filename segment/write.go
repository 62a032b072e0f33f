package segment

import (
	"context"
	"io"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/fields/fieldindex"
)

// MaxRows bounds a segment, so that its slots can be numbered in 32 bits.
const MaxRows = 1 << 29

// Contents is what a segment is written from. Its functions are called on one goroutine.
type Contents struct {
	Index, Segment ID
	Rows           int
	ID             func(row int) []byte // in ascending byte order
	Fields         func(row int) []byte
	Tenant         string // the path of that field, or empty

	Memory int64                            // a bound on the heap that writing takes
	Alloc  func(size int64) ([]byte, error) // zeroed working memory, which the caller frees
}

// Writer writes one segment in a single pass.
type Writer struct {
	*sealer
	contents Contents
	meta     segmentMeta
	byTenant tenants
}

// NewWriter writes the rows' ids and fields. Write each column that has a value, and then call Finish.
func NewWriter(ctx context.Context, out io.Writer, c Contents) (*Writer, error) {
	w := &Writer{contents: c, meta: segmentMeta{Rows: c.Rows, Sections: sections{}}}
	w.sealer = newSealer(cancellable{ctx, out}, segmentKind, c.Index, c.Segment, c.Rows)
	words, err := c.Alloc(8 * int64(bloomWords(c.Rows)))
	if err != nil {
		return nil, err
	}
	filter := bloom(As[uint64](words))
	for row := range c.Rows {
		at, mask := filter.place(xxhash.Sum64(c.ID(row)))
		filter[at] |= mask
	}
	w.bytes(w.meta.Sections, "bloom", words)
	w.blobs(w.meta.Sections, "ids", "idEnds", c.Rows, c.ID)
	w.blobs(w.meta.Sections, "fields", "fieldEnds", c.Rows, c.Fields)
	if _, ok := w.meta.Sections["fields"]; ok {
		w.section(w.meta.Sections, "fieldIndex", func() {
			err = fieldindex.Write(ctx, w.sealer, c.Rows, c.Fields, c.Memory, c.Alloc)
		})
	}
	if err == nil && c.Tenant != "" {
		err = w.tenants(ctx, c.Tenant)
	}
	if err != nil {
		return nil, err
	}
	return w, w.err
}

// Finish completes the segment, and returns its size.
func (w *Writer) Finish() (int64, error) {
	w.align = 64
	w.blockSums(w.meta.Sections)
	err := w.finish(w.meta)
	return w.size, err
}
