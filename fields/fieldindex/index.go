package fieldindex

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sort"
	"unsafe"

	"github.com/segivf/segivf/internal/bitset"
)

// ErrDamaged is Select's error for an index that contradicts itself. Other damage is for checksums to find.
var ErrDamaged = errors.New("the field index is damaged")

// index reads a field index in place, through a cursor over its terms. On damage it sets damaged, and the cursor
// goes to the end.
type index struct {
	lists                         []byte // runs on into the other parts, so any row can start an 8-byte read
	terms, pages, blocks, bitmaps []byte
	rows, width                   int
	end                           position
	damaged                       bool

	at     position // of the current term
	term   []byte   // empty at the end
	listed uint64   // the current term's listed rows
	rest   []byte   // the terms after it
	buf    [maxTerm]byte
}

// open takes the index of a segment of so many rows. No bytes are an index with no terms.
func (x *index) open(data []byte, rows int) error {
	x.rows, x.width = rows, rowWidth(rows)
	if len(data) == 0 {
		return nil
	}
	if len(data) < footerSize {
		return ErrDamaged
	}
	body, footer := data[:len(data)-footerSize], data[len(data)-footerSize:]
	cut := func(count uint64, size int) (part []byte) {
		if count > uint64(len(body)/max(size, 1)) {
			x.damaged = true
			return nil
		}
		part, body = body[:int(count)*size], body[int(count)*size:]
		return part
	}
	x.end, x.lists = readPosition(footer[8:]), data
	blocks := le.Uint64(footer[32:])
	cut(x.end.listed, x.width)
	x.terms = cut(le.Uint64(footer[24:]), 1)
	x.pages = cut((x.end.term+pageTerms-1)/pageTerms, pageSize)
	x.blocks = cut(blocks, blockSize)
	x.bitmaps = cut(blocks, 8*bitset.Words(rows))
	if x.damaged || len(body) > 0 || le.Uint64(footer) != uint64(rows) || x.end.term > uint64(len(x.terms)) {
		return ErrDamaged
	}
	return nil
}

func (x *index) atEnd() bool { return x.at.term >= x.end.term }

func (x *index) fail() { x.damaged, x.at, x.term = true, x.end, nil }

// load decodes the term at x.at from x.rest.
func (x *index) load() {
	if x.atEnd() {
		x.at, x.term = x.end, nil
		return
	}
	if len(x.rest) < 2 {
		x.fail()
		return
	}
	shared, size := int(x.rest[0]), int(x.rest[1])
	if shared > len(x.term) || shared+size > maxTerm || 2+size > len(x.rest) {
		x.fail()
		return
	}
	copy(x.buf[shared:], x.rest[2:2+size])
	listed, n := binary.Uvarint(x.rest[2+size:])
	if n <= 0 {
		x.fail()
		return
	}
	x.term, x.listed, x.rest = x.buf[:shared+size], listed, x.rest[2+size+n:]
}

func (x *index) next() {
	x.at = position{x.at.term + 1, x.at.listed + x.listed}
	x.load()
}

// pageData returns the terms from a page's first on.
func (x *index) pageData(page int) []byte {
	return x.terms[min(le.Uint64(x.pages[page*pageSize:]), uint64(len(x.terms))):]
}

func (x *index) startsAfter(page int, target []byte) bool {
	data := x.pageData(page)
	if len(data) < 2 || len(data) < 2+int(data[1]) {
		x.damaged = true
		return true
	}
	return bytes.Compare(data[2:2+int(data[1])], target) > 0
}

// jump moves to the start of the last page, from first on, that doesn't start after target, or else to first.
func (x *index) jump(first int, target []byte) {
	later := len(x.pages)/pageSize - first - 1
	page := first + sort.Search(later, func(i int) bool { return x.startsAfter(first+1+i, target) })
	x.at = position{uint64(page) * pageTerms, le.Uint64(x.pages[page*pageSize+8:])}
	x.term, x.rest = nil, x.pageData(page)
	x.load()
}

// seek moves to the first term that is not below target.
func (x *index) seek(target []byte) position {
	if len(x.pages) > 0 {
		x.jump(0, target)
	}
	return x.advance(target)
}

// advance is seek for a target that is not below the last one.
func (x *index) advance(target []byte) position {
	if next := int(x.at.term/pageTerms) + 1; next < len(x.pages)/pageSize && !x.startsAfter(next, target) {
		x.jump(next, target)
	}
	for !x.atEnd() && bytes.Compare(x.term, target) < 0 {
		x.next()
	}
	return x.at
}

// hasPrefix reports whether any term starts with prefix.
func (x *index) hasPrefix(prefix []byte) bool {
	x.seek(prefix)
	return bytes.HasPrefix(x.term, prefix)
}

// addRows adds to set the rows of the terms between two positions: by bitmap for each block that lies wholly between
// them, and from the lists for the rest.
func (x *index) addRows(set bitset.Set, from, to position) {
	if from.term >= to.term {
		return
	}
	count := len(x.blocks) / blockSize
	first := sort.Search(count, func(i int) bool { return le.Uint64(x.blocks[i*blockSize:]) >= from.term })
	i := first
	for ; i < count; i++ {
		start, end := readPosition(x.blocks[i*blockSize:]), readPosition(x.blocks[i*blockSize+positionSize:])
		if end.term > to.term {
			break
		}
		x.addListed(set, from.listed, start.listed)
		from = end
	}
	x.addListed(set, from.listed, to.listed)
	addBitmaps(set, x.bitmaps[first*8*len(set):i*8*len(set)])
}

// addBitmaps adds bitmaps that lie end to end. It takes four at a time, which spares passes over set and keeps
// more reads from memory on their way.
func addBitmaps(set bitset.Set, bitmaps []byte) {
	size := 8 * len(set)
	for ; len(bitmaps) > 0; bitmaps = bitmaps[min(4*size, len(bitmaps)):] {
		// Past the last one, it stands in again.
		words := func(i int) [][8]byte {
			return unsafe.Slice((*[8]byte)(bitmaps[min(i*size, len(bitmaps)-size):]), len(set))
		}
		a, b, c, d := words(0)[:len(set)], words(1)[:len(set)], words(2)[:len(set)], words(3)[:len(set)]
		for i := range set {
			set[i] |= le.Uint64(a[i][:]) | le.Uint64(b[i][:]) | le.Uint64(c[i][:]) | le.Uint64(d[i][:])
		}
	}
}

func (x *index) addListed(set bitset.Set, from, to uint64) {
	if from > to || to > x.end.listed || !addList(set, x.lists[int(from)*x.width:], int(to-from), x.width) {
		x.damaged = true
	}
}

// addList adds count rows to set, and reports whether they all fit. The list runs on for 8 bytes or more.
func addList(set bitset.Set, list []byte, count, width int) bool {
	shift := uint(8*width) % 64
	mask := uint64(1)<<shift - 1
	for i := 0; count > 0; i, count = i+2*width, count-2 {
		pair := le.Uint64(list[i : i+8 : i+8])
		first, second := pair&mask, pair>>shift&mask
		if count == 1 {
			second = first
		}
		if first/64 >= uint64(len(set)) || second/64 >= uint64(len(set)) {
			return false
		}
		set[first/64] |= 1 << (first % 64)
		set[second/64] |= 1 << (second % 64)
	}
	return true
}
