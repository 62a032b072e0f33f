package graph

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
	"github.com/segivf/segivf/iopath"
)

// column is one section of each of a graph's blobs of vectors.
type column struct {
	size int // of a row
	runs []*run
}

type run struct {
	extent *iopath.Extent
	data   []byte
	rows   uint32
	// needed is for Extent.NeedOften.
	needed atomic.Uint64
}

func (c *column) add(extent *iopath.Extent, data []byte, rows int) {
	c.runs = append(c.runs, &run{extent: extent, data: data, rows: uint32(rows)})
}

// at returns a row's bytes, and the extent that they must be asked of. Most rows lie in the first run.
func (c *column) at(row uint32) ([]byte, *iopath.Extent) {
	i := 0
	for ; row >= c.runs[i].rows; i++ {
		row -= c.runs[i].rows
	}
	return c.runs[i].data[int(row)*c.size:][:c.size], c.runs[i].extent
}

// Shard is a stored graph that is read by range. It is safe for concurrent use.
type Shard struct {
	path                  string
	rows                  int
	extents               []*iopath.Extent
	links, codes, records column
}

// Open fetches the sums of a graph's blobs, side by side. The caller closes the shard.
func Open(ctx context.Context, c *codec.Codec, links Blob, vectors []Blob) (*Shard, error) {
	blobs, l := append([]Blob{links}, vectors...), vectorsLayout(c)
	s := &Shard{path: links.Path, extents: make([]*iopath.Extent, len(blobs))}
	err := parallel.For(ctx, len(blobs), len(blobs), 1, func(_, i, _ int) (err error) {
		if i == 0 {
			s.extents[i], err = links.open(ctx, linksLayout)
		} else {
			s.extents[i], err = blobs[i].open(ctx, l)
		}
		return err
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	cut := func(into *column, blob int, l layout, section int) {
		extent, rows := s.extents[blob], blobs[blob].Rows
		into.size = l[section]
		into.add(extent, extent.Mapping().Bytes()[l.start(section, rows):][:rows*into.size], rows)
	}
	cut(&s.links, 0, linksLayout, 0)
	for i, blob := range vectors {
		cut(&s.codes, 1+i, l, codesSection)
		cut(&s.records, 1+i, l, len(l)-1)
		s.rows += blob.Rows
	}
	if s.rows != links.Rows {
		s.Close()
		return nil, errs.Corrupt(links.Path, "it has the links of %d rows, not of %d", links.Rows, s.rows)
	}
	return s, nil
}

// Close releases the shard, which no search may be using.
func (s *Shard) Close() {
	for _, e := range s.extents {
		if e != nil {
			e.Close()
		}
	}
}

// guard runs read with the codes at hand. What it asks for stays in the cache until it returns.
func (s *Shard) guard(ctx context.Context, read func()) error {
	hold := s.extents[0].Hold()
	defer hold.Release()
	err := parallel.Guard(func() error {
		// The first search asks for all runs in one round.
		var w iopath.Wants
		for _, r := range s.codes.runs {
			if r.needed.Load() == 0 {
				w.Add(r.extent, r.data)
			}
		}
		w.Await(ctx)
		for _, r := range s.codes.runs {
			r.extent.NeedOften(ctx, r.data, &r.needed)
		}
		read()
		return ctx.Err()
	})
	if _, ok := errors.AsType[*parallel.Fault](err); ok {
		return errs.Corrupt(s.path, "its graph was cut short while open, or the disk failed")
	}
	return err
}
