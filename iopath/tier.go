package iopath

import (
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edsrzf/mmap-go"
)

// A smaller file or fine section is not worth a descriptor.
const minReopen = 4 << 20

// A Tier is one column of one mapped segment, as Reads knows it.
type Tier struct {
	reads      *Reads
	file       File // referenced so that the collector can't close fd
	fd         uintptr
	inFile     bool    // the sections are mapped from a file, which may have no descriptor
	extent     *Extent // that they lie in, if they are remote
	fine       []byte
	fineOffset int64
	mapped     []byte // the coarse section
	coarse     atomic.Pointer[[]byte]
	resident   atomic.Uint64 // bits of the share of fine that was last seen cached

	reopen sync.Once
	random *os.File // the file again, without read-ahead

	// mu is held while the governor uses the mapping. It comes before gov.mu.
	mu       sync.Mutex
	closed   bool
	candid   *bool // whether the system tells what is cached, once that is known
	gathered int   // how much of fine has been moved into huge pages
	pin      *pin
	released []mmap.MMap // the addresses of earlier pins

	notBefore time.Time // of the next pin; guarded by gov.mu
}

// Add registers a column. fine is its fine section, mapped from fineOffset in f,
// and coarse is the mapped bytes that deserve pinning. The caller keeps f and
// the mapping open until Tier.Close returns. If the column is cold or doesn't
// fit, reads are batched by the time Add returns.
func (r *Reads) Add(f File, fine []byte, fineOffset int64, coarse []byte) *Tier {
	t := &Tier{reads: r, file: f, fd: f.Fd(), fine: fine, fineOffset: fineOffset, mapped: coarse}
	_, closed := f.(*closedFile)
	t.inFile = closed || t.fd != NoFd
	return r.add(t)
}

func (r *Reads) add(t *Tier) *Tier {
	t.coarse.Store(&t.mapped)
	if r.config.Path == Auto {
		t.sample()
	}
	if r.gov.add(t) {
		r.announce()
	}
	return t
}

// Coarse returns the coarse bytes: the pinned copy while there is one, and the
// mapped bytes otherwise. Either is valid until Close.
func (t *Tier) Coarse() []byte { return *t.coarse.Load() }

// Close stops any copy in progress and frees the pin. No Fetch may be using t.
// Later calls do nothing.
func (t *Tier) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.unpin()
	for _, memory := range t.released {
		_ = memory.Unmap()
	}
	t.released = nil
	r, g := t.reads, t.reads.gov
	g.mu.Lock()
	if _, ok := r.tiers[t]; ok {
		r.need -= t.need()
		delete(r.tiers, t)
		g.unpinned = slices.DeleteFunc(g.unpinned, func(u *Tier) bool { return u == t })
	}
	g.mu.Unlock()
	if t.random != nil {
		_ = t.random.Close() // it was only read
		t.random = nil
		r.budget.returnDescriptor()
	}
}

// ringFd returns the descriptor for batched reads. Records of one cell lie close
// enough to set off read-ahead, which doubles the pages read. Turning that off
// on fd would slow merges down, so a large tier opens its file a second time.
func (t *Tier) ringFd() uintptr {
	t.reopen.Do(func() {
		if len(t.fine) < minReopen || !t.reads.budget.takeDescriptor() {
			return
		}
		t.random = reopenRandom(t.fd)
		if t.random == nil {
			t.reads.budget.returnDescriptor()
		}
	})
	if t.random == nil {
		return t.fd
	}
	return t.random.Fd()
}

// need returns how much page cache t would like.
func (t *Tier) need() int64 {
	if t.isPinned() {
		return int64(len(t.fine))
	}
	return int64(len(t.fine) + len(t.mapped))
}

func (t *Tier) isPinned() bool { return t.coarse.Load() != &t.mapped }

func (t *Tier) sample() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.resident.Store(math.Float64bits(t.reads.gov.residentShare(t)))
	}
}

// residentOf returns the cached share of all the tiers' fine bytes.
func residentOf(tiers map[*Tier]struct{}) float64 {
	var missing, total float64
	for t := range tiers {
		size := float64(len(t.fine))
		missing += size * (1 - math.Float64frombits(t.resident.Load()))
		total += size
	}
	return 1 - missing/max(total, 1)
}
