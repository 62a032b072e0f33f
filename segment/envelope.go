// Package segment defines every file of an index, and the lifetime of open segments and of
// immutable sets of them. The pages under docs/formats describe the bytes.
//
// The package may change between releases, but its file formats stay compatible.
package segment

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
)

// Version is the newest format that this code reads, and the one that it writes.
const Version = 2

const (
	magic        = "segivf"
	headerSize   = 64
	trailerSize  = 24
	pageSize     = 4096
	hugePageSize = 2 << 20
)

type fileKind uint16

const (
	segmentKind fileKind = iota + 1
	deletesKind
	manifestKind
)

// ID names an index, a column, a segment, a file, a lineage or a table of centroids. IDs are random,
// so that none is used twice, even after a crash.
type ID uint64

// NewID returns an ID that is not zero.
func NewID() ID {
	var b [8]byte
	_, _ = rand.Read(b[:]) // documented never to fail
	return ID(binary.LittleEndian.Uint64(b[:]) | 1)
}

func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// MarshalText gives 16 hexadecimal digits.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText undoes MarshalText.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*id = ID(n)
	return err
}

// sealer writes the envelope that all files share: a header, a body, JSON metadata and a trailer.
// The first error sticks, and finish returns it.
type sealer struct {
	out    *bufio.Writer
	sum    *xxhash.Digest
	blocks blockSums
	header [headerSize]byte
	size   int64
	align  int64
	err    error
}

// pagedRows is the size from which sections are aligned to pages. Below it, padding would outweigh them.
const pagedRows = 4096

func alignment(rows int) int64 {
	if rows >= pagedRows {
		return pageSize
	}
	return 64
}

func newSealer(w io.Writer, k fileKind, index, owner ID, rows int) *sealer {
	s, buffer := &sealer{sum: xxhash.New(), align: alignment(rows)}, 16<<10
	if rows >= pagedRows {
		buffer = hugePageSize // whole huge pages let the page cache keep them whole
	}
	s.out = bufio.NewWriterSize(io.MultiWriter(w, s.sum, &s.blocks), buffer)
	copy(s.header[:], magic)
	binary.LittleEndian.PutUint16(s.header[6:], uint16(k))
	binary.LittleEndian.PutUint32(s.header[8:], Version)
	binary.LittleEndian.PutUint64(s.header[16:], uint64(index))
	binary.LittleEndian.PutUint64(s.header[24:], uint64(owner))
	s.put(s.header[:])
	return s
}

func (s *sealer) put(p []byte) {
	s.size += int64(len(p))
	for len(p) > 0 && s.err == nil {
		n := min(len(p), s.out.Size()) // more would bypass the buffer, and lose its alignment
		_, s.err = s.out.Write(p[:n])
		p = p[n:]
	}
}

func (s *sealer) Write(p []byte) (int, error) {
	s.put(p)
	return len(p), s.err
}

var padding [pageSize]byte

func (s *sealer) finish(meta any) error {
	text, err := json.Marshal(meta)
	if s.err == nil {
		s.err = err
	}
	if s.err == nil {
		s.err = s.out.Flush()
	}
	text = binary.LittleEndian.AppendUint64(text, uint64(len(text)))
	text = binary.LittleEndian.AppendUint64(text, s.sum.Sum64())
	s.put(binary.LittleEndian.AppendUint64(text, metaSum(s.header[:], text)))
	if s.err != nil {
		return s.err
	}
	return s.out.Flush()
}

func metaSum(header, meta []byte) uint64 {
	sum := xxhash.New()
	_, _ = sum.Write(header)
	_, _ = sum.Write(meta)
	return sum.Sum64()
}

// envelope is a file whose header, metadata and trailer are sound.
type envelope struct {
	path         string
	version      uint32
	index, owner ID
	body         []byte // from the header's start
	meta         []byte
	bodySum      uint64
	extent       *iopath.Extent // that the body lies in, if it is remote
}

func unseal(path string, data []byte, k fileKind) (envelope, error) {
	e := envelope{path: path}
	if len(data) < headerSize+trailerSize {
		return e, errs.Corrupt(path, "it has only %d bytes", len(data))
	}
	if string(data[:len(magic)]) != magic || fileKind(binary.LittleEndian.Uint16(data[6:])) != k {
		return e, errs.Corrupt(path, "it starts with %q, which is not the header of this kind of file", data[:8])
	}
	end := len(data) - trailerSize
	length := binary.LittleEndian.Uint64(data[end:])
	if length > uint64(end-headerSize) {
		return e, errs.Corrupt(path, "its trailer is missing or wrong")
	}
	start := end - int(length)
	if metaSum(data[:headerSize], data[start:end+16]) != binary.LittleEndian.Uint64(data[end+16:]) {
		return e, errs.Corrupt(path, "its metadata fails its checksum")
	}
	// Every version has this envelope, so only a version that passed the checksum is believed.
	e.version = binary.LittleEndian.Uint32(data[8:])
	if e.version < 1 || e.version > Version {
		return e, newer(path, fmt.Sprint("has format version ", e.version))
	}
	e.index, e.owner = ID(binary.LittleEndian.Uint64(data[16:])), ID(binary.LittleEndian.Uint64(data[24:]))
	e.body, e.meta, e.bodySum = data[:start], data[start:end], binary.LittleEndian.Uint64(data[end+8:])
	return e, nil
}

// newer is the error for a sound file that this release cannot use.
func newer(path, what string) error {
	return fmt.Errorf("%s %s, which needs a newer release of segivf", path, what)
}

func (e envelope) decode(meta any) error {
	if err := json.Unmarshal(e.meta, meta); err != nil {
		return errs.Corrupt(e.path, "its metadata is unreadable: %w", err)
	}
	return nil
}

func (e envelope) belongsTo(index, owner ID) error {
	if e.index != index || e.owner != owner {
		return errs.Corrupt(e.path, "it belongs to segment %s of index %s, not to segment %s of index %s",
			e.owner, e.index, owner, index)
	}
	return nil
}

// verify checks the body's checksum.
func (e envelope) verify(ctx context.Context) error {
	sum := xxhash.New()
	if err := copyPieces(ctx, sum, e.body); err != nil {
		return err
	}
	if sum.Sum64() != e.bodySum {
		return errs.Corrupt(e.path, "its contents fail their checksum")
	}
	return nil
}

// copyPieces writes data in pieces, so that it stops soon after ctx ends.
func copyPieces(ctx context.Context, w io.Writer, data []byte) error {
	for piece := range slices.Chunk(data, hugePageSize) {
		if _, err := (cancellable{ctx, w}).Write(piece); err != nil {
			return err
		}
	}
	return nil
}

type cancellable struct {
	ctx context.Context
	io.Writer
}

func (c cancellable) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Writer.Write(p)
}
