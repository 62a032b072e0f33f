package postings

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"sort"
	"unsafe"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/text"
)

const (
	blockSize   = simd.PostingBlock
	groupSize   = 16 // terms in a group of the dictionary: more make it smaller, and a look-up slower
	trailerSize = 32
	headerSize  = 3    // of a block: the widths of its rows, values and positions
	bitmapWidth = 0xFF // in place of the rows' width, if they are a bitmap
	maxRows     = 1 << 30
)

// group locates a run of the dictionary.
type group struct {
	key    uint64 // of its first term
	offset uint64
}

// skip describes a block of a term's postings.
type skip struct {
	last   uint32
	peak   float32 // the greatest strength among its postings
	offset uint64  // from the term's first block
}

// totals are what BM25 needs to know of some rows.
type totals struct {
	documents int64 // the rows that have a term
	length    int64
}

// lengthOffset is what the strength of a text's posting adds to the row's length. The strength is
// count / (length + lengthOffset), and BM25 rises with it.
func (t totals) lengthOffset() float32 { return float32(t.meanLength() * (1 - b) / b) }

func (t totals) meanLength() float64 { return float64(max(t.length, 1)) / float64(max(t.documents, 1)) }

// Index is the postings of one column in one segment. It is safe for concurrent use.
type Index struct {
	path    string
	kind    Kind
	rows    int
	data    []byte   // postings and dictionary, and then simd.PackedOverrun bytes
	lengths []uint16 // by row, and one to spare
	groups  []group
	extent  *iopath.Extent // that all of these lie in, if they are remote
	totals
}

// Open reads in place what Write wrote, which must be aligned to 8 bytes. Path is for errors. Open takes constant
// time, so damage may show only later, as an error or a wrong result. Verify looks at everything.
func Open(path string, data []byte, kind Kind, rows int) (*Index, error) {
	x := &Index{path: path, kind: kind, rows: rows}
	rest := len(data) - trailerSize - lengthsSize(rows)
	if rows < 0 || rows > maxRows || rest < simd.PackedOverrun || len(data)%8 != 0 {
		return nil, x.damaged("size")
	}
	trailer := view[uint64](data[len(data)-trailerSize:])
	groups, documents, length := trailer[0], trailer[1], trailer[2]
	if groups > uint64(rest-simd.PackedOverrun)/16 || documents > uint64(rows) ||
		length < documents || length > documents*math.MaxUint16 || trailer[3] != uint64(kind) {
		return nil, x.damaged("trailer")
	}
	end := rest - 16*int(groups)
	x.data, x.groups = data[:end], view[group](data[end:rest])
	x.lengths = view[uint16](data[rest:])[:rows+1]
	x.totals = totals{int64(documents), int64(length)}
	return x, nil
}

// lengthsSize is the bytes that the rows' lengths take, with at least one to spare.
func lengthsSize(rows int) int { return (rows/4 + 1) * 8 }

func (x *Index) damaged(part string) error {
	return errs.Corrupt(x.path, "its postings have a wrong %s", part)
}

// view gives aligned bytes as values with no pointers, which every supported platform stores little-endian.
func view[T any](p []byte) []T {
	n := len(p) / int(unsafe.Sizeof(*new(T)))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&p[0])), n)
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// keyOf returns a term's first 8 bytes, as a number that sorts as they do.
func keyOf(term []byte) uint64 {
	if cap(term) >= 8 {
		return binary.BigEndian.Uint64(term[:8]) &^ (math.MaxUint64 >> (8 * uint(len(term))))
	}
	var padded [8]byte
	copy(padded[:], term)
	return binary.BigEndian.Uint64(padded[:])
}

// list locates a term's postings. The zero value has none.
type list struct {
	start, end int
	count      int
	peak       float32 // at least that of each block
}

func (l list) blocks() int { return (l.count + blockSize - 1) / blockSize }

// dictionary reads the terms of an index in order.
type dictionary struct {
	x       *Index
	group   int    // the next to open
	left    int    // terms in this group
	entries []byte // from the next term's on
	limit   int    // where the group's postings end
	list    list
	size    int // of the term
	room    [text.MaxTermBytes]byte
	damaged bool
}

func (d *dictionary) term() []byte { return d.room[:d.size] }

// next moves to the next term. It reports false at the end, and at damage.
func (d *dictionary) next() bool {
	if d.left == 0 && !d.open() {
		return false
	}
	d.left--
	e := d.entries
	if len(e) < simd.PackedOverrun {
		return d.fail()
	}
	shared, added := int(e[0]), int(e[1])
	if shared > d.size || shared+added > len(d.room) || added+simd.PackedOverrun > len(e) {
		return d.fail()
	}
	d.size = shared + copy(d.room[shared:], e[2:2+added])
	count, e := uvarint(e[2+added:])
	size, e := uvarint(e)
	start := d.list.end
	if count == 0 || count > uint64(d.x.rows) || size > uint64(d.limit-start) {
		return d.fail()
	}
	d.list = list{start, start + int(size), int(count), math.Float32frombits(uint32(e[0])<<16 | uint32(e[1])<<24)}
	d.entries = e[2:]
	return true
}

func (d *dictionary) open() bool {
	if d.damaged || d.group == len(d.x.groups) {
		return false
	}
	offset := d.x.groups[d.group].offset
	if offset > uint64(len(d.x.data)-simd.PackedOverrun) {
		return d.fail()
	}
	size, e := uvarint(d.x.data[offset:])
	if size > offset || e[0] == 0 || e[0] > groupSize {
		return d.fail()
	}
	d.group++
	d.left, d.entries, d.size = int(e[0]), e[1:], 0
	d.limit, d.list.end = int(offset), int(offset-size)
	return true
}

func (d *dictionary) fail() bool {
	d.damaged, d.left = true, 0
	return false
}

func (d *dictionary) err() error {
	if d.damaged {
		return d.x.damaged("dictionary")
	}
	return nil
}

// uvarint splits off a number. One that is malformed is too large for any use.
func uvarint(p []byte) (uint64, []byte) {
	if p[0] < 0x80 {
		return uint64(p[0]), p[1:]
	}
	value, size := binary.Uvarint(p)
	if size <= 0 {
		return math.MaxUint64, p
	}
	return value, p[size:]
}

// lookUp returns a term's postings.
func (x *Index) lookUp(ctx context.Context, term []byte) (list, error) {
	key := keyOf(term)
	from := func(group int) dictionary {
		if x.extent != nil {
			x.extent.Need(ctx, x.entriesOf(group))
		}
		return dictionary{x: x, group: group}
	}
	after := sort.Search(len(x.groups), func(i int) bool {
		if x.groups[i].key != key {
			return x.groups[i].key > key
		}
		first := from(i)
		return first.next() && bytes.Compare(first.term(), term) > 0
	})
	if after == 0 {
		return list{}, nil
	}
	d := from(after - 1)
	for d.next() {
		if string(d.term()) == string(term) {
			return d.list, nil
		}
		if d.left == 0 {
			break
		}
	}
	return list{}, d.err()
}
