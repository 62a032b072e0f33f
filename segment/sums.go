package segment

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
)

// blockSums takes the checksum of each block of what is written to it.
type blockSums struct {
	sums   []uint64 // of the whole blocks
	open   xxhash.Digest
	filled int
}

func (b *blockSums) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if b.filled == 0 {
			b.open.Reset()
		}
		n, _ := b.open.Write(rest[:min(len(rest), iopath.BlockSize-b.filled)])
		rest, b.filled = rest[n:], (b.filled+n)%iopath.BlockSize
		if b.filled == 0 {
			b.sums = append(b.sums, b.open.Sum64())
		}
	}
	return len(p), nil
}

// blockSums writes the last section, which lets a reader check any block before it. A small file is only read whole.
func (s *sealer) blockSums(list sections) {
	const kind = "sums"
	if s.size <= iopath.SmallExtent {
		return
	}
	var sums []uint64
	s.section(list, kind, func() {
		if s.err == nil {
			s.err = s.out.Flush()
		}
		sums = slices.Clip(s.blocks.sums)
		if s.blocks.filled > 0 {
			sums = append(sums, s.blocks.open.Sum64())
		}
		s.put(bytesOf(sums))
	})
	written := list[kind]
	written.Optional, written.Sum = true, ID(xxhash.Sum64(bytesOf(sums)))
	list[kind] = written
}

// sumsAt returns where a file's sums lie, unless it has none that can be read.
func (e envelope) sumsAt() (list sections, ok bool, err error) {
	var meta struct {
		Sections sections `json:"sections"`
	}
	if e.version > 1 {
		err = e.decode(&meta)
	}
	s := meta.Sections["sums"]
	if err != nil || s.format != newestFormat("sums") {
		return nil, false, err
	}
	if s.At[0] < headerSize || s.At[1] <= 0 || s.At[0]+s.At[1] != int64(len(e.body)) || s.Sum == 0 {
		return nil, false, errs.Corrupt(e.path, "its sums cannot have %d bytes at %d", s.At[1], s.At[0])
	}
	return sections{"sums": s}, true, nil
}

// storedSums returns the sums that sumsAt has found, once those from a block on hold.
func (e envelope) storedSums(ctx context.Context, list sections, first int64) ([]uint64, error) {
	c, summed := &cutter{envelope: e, list: list}, list["sums"].At[0]
	sums := cut[uint64](c, "sums", int((summed+iopath.BlockSize-1)/iopath.BlockSize))
	for block := first; block < int64(len(sums)) && c.err == nil; block++ {
		start := block * iopath.BlockSize
		if iopath.BlockSum(e.body[start:min(start+iopath.BlockSize, summed)]) != sums[block] {
			c.refuse("its block at byte %d fails its checksum", start)
		} else {
			c.err = ctx.Err()
		}
	}
	return sums, c.err
}

// checkSums verifies every block's sum, which only reads by range rely on.
func (e envelope) checkSums(ctx context.Context) error {
	list, ok, err := e.sumsAt()
	if ok {
		_, err = e.storedSums(ctx, list, 0)
	}
	return err
}

// metaStart returns where a file's trailer says that its metadata starts, or the file's size if that cannot be.
func metaStart(data []byte) int64 {
	if end := len(data) - trailerSize; end >= headerSize {
		if length := binary.LittleEndian.Uint64(data[end:]); length <= uint64(end-headerSize) {
			return int64(end) - int64(length)
		}
	}
	return int64(len(data))
}

// describe finds the sums of a remote file. One that stores none has to be read whole.
func describe(ctx context.Context, path string, k fileKind, index, owner ID) iopath.Describe {
	return func(data []byte, from int64) (sums []uint64, need int64, err error) {
		if start := metaStart(data); start < from {
			return nil, start, nil
		}
		e, err := unseal(path, data, k)
		if err != nil {
			return nil, 0, err
		}
		if err := e.belongsTo(index, owner); err != nil {
			return nil, 0, err
		}
		list, ok, err := e.sumsAt()
		if err != nil || !ok && from > 0 {
			return nil, 0, err
		} else if !ok {
			return nil, 0, e.verify(ctx)
		}
		// The last block that has a sum is cut short where the sums start, so it is checked here.
		whole := list["sums"].At[0] / iopath.BlockSize
		if whole*iopath.BlockSize < from {
			return nil, whole * iopath.BlockSize, nil
		}
		sums, err = e.storedSums(ctx, list, whole)
		if err != nil {
			return nil, 0, err
		}
		return slices.Clone(sums[:whole]), from, nil
	}
}
