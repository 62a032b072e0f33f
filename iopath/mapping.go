package iopath

import (
	"os"
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

var pageSize = os.Getpagesize()

// mapAlign is a multiple of every system's page size, and of the coarser unit
// in which Windows maps files.
const mapAlign = 64 << 10

// A Mapping is a run of bytes outside the Go heap. Reading it faults if its
// file has been truncated or the disk fails. Only Close unmaps it.
type Mapping struct {
	data    []byte
	pages   []byte // the whole pages around data; nil if the system didn't map it
	release func() error
}

// HeapMapping presents ordinary memory as a Mapping, for a Dir that has no
// files. The first Close calls release, which may be nil.
func HeapMapping(data []byte, release func() error) *Mapping {
	return &Mapping{data: data, release: release}
}

func mapFile(f *os.File, offset, length int64, protection int) (*Mapping, error) {
	if length == 0 {
		return &Mapping{}, nil
	}
	lead := offset % mapAlign
	pages, err := mmap.MapRegion(f, int(lead+length), protection, 0, offset-lead)
	if err != nil {
		return nil, &os.PathError{Op: "map", Path: f.Name(), Err: err}
	}
	return &Mapping{data: pages[lead:], pages: pages, release: pages.Unmap}, nil
}

// Bytes returns the mapped bytes, which are valid until Close.
func (m *Mapping) Bytes() []byte { return m.data }

// Advice tells the system how mapped bytes will be read.
type Advice uint8

const (
	// Random turns read-ahead off, so that a fault reads one page.
	Random Advice = iota
	// Sequential reads far ahead, and lets pages go soon after they are read.
	Sequential
	// Huge asks for huge pages. A fault then reads a whole huge page, even
	// under Random, so it doesn't suit fine records.
	Huge
)

// Advise applies a to the pages that hold part, which must lie in Bytes. It
// does nothing where the system has no such advice.
func (m *Mapping) Advise(part []byte, a Advice) {
	start := address(part) - address(m.pages)
	if len(part) == 0 || start >= uintptr(len(m.pages)) || len(part) > len(m.pages)-int(start) {
		return
	}
	advise(pagesOf(part), a)
}

// Close unmaps the bytes. Later calls do nothing.
func (m *Mapping) Close() error {
	release := m.release
	*m = Mapping{}
	if release == nil {
		return nil
	}
	return release()
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// pagesOf extends mapped bytes back to the start of their first page.
func pagesOf(b []byte) []byte {
	lead := int(address(b)) & (pageSize - 1)
	return unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), -lead)), lead+len(b))
}

// allocate returns zeroed memory that belongs to no file.
func allocate(size int) (mmap.MMap, error) {
	return mmap.MapRegion(nil, size, anonymousProtection, mmap.ANON, 0)
}

// HugeBytes returns zeroed memory of the heap, in huge pages if the system has them. It suits scattered reads.
func HugeBytes(size int) []byte {
	b := make([]byte, size)
	if lead := int(-address(b) % hugePage); size-lead >= hugePage {
		advise(b[lead:], Huge)
	}
	return b
}

// Evict takes the pages that hold part, which is mapped from offset in f, out
// of the page cache, and returns how many of them are still there. Pages stay
// if another mapping uses them. It is for benchmarks of a cold cache, and
// returns errors.ErrUnsupported off Linux or for a File with NoFd.
func Evict(f File, offset int64, part []byte) (resident int, err error) {
	return evict(f, offset, part)
}
