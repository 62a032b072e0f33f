package iopath

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/edsrzf/mmap-go"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
)

// BlockSize is the unit in which remote bytes are fetched, checked and evicted. Stored sums depend on it.
const BlockSize = 16 << 10

// BlockSum is the checksum of a block.
func BlockSum(block []byte) uint64 { return xxhash.Sum64(block) }

// SmallExtent is the size up to which an extent is fetched whole, since a second request would take longer.
// It then stays whole while it is open, and needs no descriptor.
const SmallExtent = 256 << 10

// The state of a block is one of these, or else the cache's clock when it was last wanted.
const (
	absent    = iota
	unchecked // on the disk, from an earlier process or from Adopt
	unused    // checked, and not wanted since
)

// An Extent is a run of a remote object, mapped from a sparse file in the cache. Only the bytes that have been
// asked for, by Need or through Wants, may be read, and only while the Hold under which they were asked for lasts.
// The others read as anything. It is safe for concurrent use.
//
// Nothing on the disk is believed until it has passed its sum, so the cache needs no sync and no journal.
type Extent struct {
	cache  *Cache
	object Remote
	offset int64
	key    string // in cache.named
	serial uint64 // orders extents

	file    *os.File // nil once a small extent is whole
	mapping *Mapping
	data    []byte
	donor   string // another file of the cache that may have these bytes, from donorAt on
	donorAt int64

	blocks  []atomic.Uint64
	checked atomic.Int64 // blocks
	sums    []uint64
	opening chan struct{} // has an element while the sums are being found

	life   context.Context
	end    context.CancelFunc
	flying sync.WaitGroup

	// Guarded by cache.mu.
	name      string // of its file; empty if that has none
	users     int
	keepers   int   // no block is evicted while there are any
	stored    int64 // the bytes of the blocks that are not absent
	flights   map[int]*flight
	unfilled  int       // the blocks before the last that the filling has looked at
	notBefore time.Time // of the next filling
}

// A Describe finds an extent's sums. Of data it may read the first block, and the bytes from an offset on, none of
// which have been checked. If it needs more, it returns a lower offset. Otherwise it returns the sums of the first
// blocks, and vouches for all the bytes after those.
type Describe func(data []byte, from int64) (sums []uint64, need int64, err error)

// Extent opens length bytes at an offset. The caller closes it.
func (f *RemoteFile) Extent(ctx context.Context, offset, length int64, describe Describe) (*Extent, error) {
	if err := checkRange(f.object.URL, offset, length, f.object.Size); err != nil {
		return nil, err
	}
	e, err := f.cache.extent(f.object, offset, length)
	if err != nil {
		return nil, err
	}
	select {
	case e.opening <- struct{}{}:
		if e.sums == nil {
			err = e.open(ctx, describe)
		}
		<-e.opening
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// attach maps the extent's file, and notes which blocks it has.
func (e *Extent) attach(length int64) (err error) {
	if err := e.file.Truncate(length); err != nil {
		return err
	}
	e.mapping, err = mapFile(e.file, 0, length, mmap.RDONLY)
	if err != nil {
		return err
	}
	e.data, e.blocks = e.mapping.Bytes(), make([]atomic.Uint64, blocksIn(length))
	for from, to := range dataRuns(e.file, length) {
		e.note(int(from/BlockSize), blocksIn(to), unchecked)
	}
	return nil
}

func blocksIn(size int64) int { return int((size + BlockSize - 1) / BlockSize) }

// bounds returns where some blocks start and end.
func (e *Extent) bounds(from, to int) (start, end int64) {
	return int64(from) * BlockSize, min(int64(to)*BlockSize, int64(len(e.data)))
}

// note gives a state to blocks that are not checked. The caller holds cache.mu.
func (e *Extent) note(from, to int, state uint64) {
	for block := from; block < to; block++ {
		if e.blocks[block].Swap(state) == absent {
			start, end := e.bounds(block, block+1)
			e.stored += end - start
			e.cache.used.Add(end - start)
		}
	}
	if state >= unused {
		e.checked.Add(int64(to - from))
	}
}

// tailBytes is how much of an extent's end is fetched with its sums, in the hope that it has all the metadata.
const tailBytes = 32 << 10

// open finds the sums: from what the disk has if that proves sound, and else from the store.
func (e *Extent) open(ctx context.Context, describe Describe) (err error) {
	defer e.keep()()
	var sums []uint64
	var from int
	for try := 0; try == 0 || try < attempts && errors.Is(err, errs.ErrCorrupt); try++ {
		sums, from, err = e.describe(ctx, describe, try == 0)
	}
	if err != nil {
		return err
	}
	e.cache.mu.Lock()
	e.sums = sums
	e.cache.mu.Unlock()
	var w Wants
	w.Add(e, e.data[:1])
	w.Add(e, e.data[from*BlockSize:])
	if err := w.wait(ctx); err != nil || len(e.data) > SmallExtent {
		return err
	}
	e.flying.Wait()
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	_ = e.file.Close() // nothing in it is believed unchecked
	e.file = nil
	return nil
}

// describe loads as much of the end as the sums take, and returns all of them and the first block that it loaded.
func (e *Extent) describe(ctx context.Context, describe Describe, local bool) (sums []uint64, from int, err error) {
	need := int64(0)
	if len(e.data) > SmallExtent {
		need = int64(len(e.data) - 8*len(e.blocks) - tailBytes)
	}
	for from = len(e.blocks); need < int64(from)*BlockSize; {
		var runs []run
		if from == len(e.blocks) && need >= BlockSize {
			runs = append(runs, run{0, 1})
		}
		runs, from = appendPieces(runs, int(need/BlockSize), from), int(need/BlockSize)
		err := parallel.For(ctx, bulkRequests, len(runs), 1, func(_, i, _ int) error {
			return e.loadUnchecked(ctx, runs[i], local)
		})
		if err == nil {
			err = parallel.Guard(func() (err error) {
				sums, need, err = describe(e.data, int64(from)*BlockSize)
				return err
			})
		}
		if err != nil {
			return nil, 0, err
		}
	}
	err = parallel.Guard(func() error {
		for block := len(sums); block < len(e.blocks); block++ {
			start, end := e.bounds(block, block+1)
			sums = append(sums, BlockSum(e.data[start:end]))
		}
		return nil
	})
	return sums, from, err
}

// loadUnchecked puts some blocks in the file, before there are sums. If local, it takes what the disk has.
func (e *Extent) loadUnchecked(ctx context.Context, r run, local bool) error {
	stored := local
	for block := r.from; block < r.to; block++ {
		stored = stored && e.blocks[block].Load() != absent
	}
	if stored {
		return nil
	}
	start, end := e.bounds(r.from, r.to)
	return e.cache.withBuffer(ctx, end-start, func(p []byte) error {
		if !local || !e.readDonor(p, start) {
			if err := e.cache.download(ctx, e.object, p, e.offset+start, nil); err != nil {
				return err
			}
		}
		if _, err := e.file.WriteAt(p, start); err != nil {
			return err
		}
		e.cache.mu.Lock()
		defer e.cache.mu.Unlock()
		e.note(r.from, r.to, unchecked)
		return nil
	})
}

// readDonor reports whether there is a donor to fill p from. Its bytes may be anything.
func (e *Extent) readDonor(p []byte, start int64) bool {
	if e.donor == "" {
		return false
	}
	f, err := os.Open(e.donor)
	if err != nil {
		return false
	}
	defer f.Close() //nolint:errcheck // only read
	_, err = f.ReadAt(p, e.donorAt+start)
	return err == nil
}

// keep stops evictions from the extent until the function that it returns is called.
func (e *Extent) keep() (done func()) {
	add := func(n int) {
		e.cache.mu.Lock()
		defer e.cache.mu.Unlock()
		e.keepers += n
	}
	add(1)
	return func() {
		add(-1)
		e.cache.loosened()
	}
}

// Mapping returns all the extent's bytes, of which some may be read. Closing it closes the extent.
func (e *Extent) Mapping() *Mapping {
	return &Mapping{data: e.data, pages: e.mapping.pages, release: func() error { e.Close(); return nil }}
}

// Complete reports whether every block is on the disk and checked, as far as it is known. So is a nil extent.
func (e *Extent) Complete() bool { return e == nil || e.checked.Load() == int64(len(e.blocks)) }

// Hold takes a hold on the extent's cache. A nil extent gives the zero Hold.
func (e *Extent) Hold() Hold {
	if e == nil {
		return Hold{}
	}
	return e.cache.hold()
}

// Whole returns all of the bytes, which need no hold. Unless the cache has them, they lie in a temporary file that
// does not count against its size. The mapping outlasts Close. If fresh, they all come from the store, unchecked.
func (e *Extent) Whole(ctx context.Context, fresh bool) (*Mapping, error) {
	kept := e.keep()
	done := func() {
		kept()
		e.Close()
	}
	e.cache.mu.Lock()
	e.users++
	stored := e.stored == int64(len(e.data))
	e.cache.mu.Unlock()
	if stored && !fresh {
		var w Wants
		w.Add(e, e.data)
		if err := w.wait(ctx); err != nil {
			done()
			return nil, err
		}
		return e.mapAgain(done)
	}
	done()
	copied, err := OS(e.cache.scratchDir()).Scratch(int64(len(e.data)))
	if err != nil {
		return nil, err
	}
	runs := appendPieces(nil, 0, len(e.blocks))
	err = parallel.For(ctx, bulkRequests, len(runs), 1, func(_, i, _ int) error {
		start, end := e.bounds(runs[i].from, runs[i].to)
		return e.cache.withBuffer(ctx, end-start, func(p []byte) (err error) {
			if fresh {
				err = e.cache.download(ctx, e.object, p, e.offset+start, nil)
			} else {
				_, err = e.read(ctx, p, runs[i])
			}
			copy(copied.Bytes()[start:], p)
			return err
		})
	})
	if err != nil {
		return nil, errors.Join(err, copied.Close())
	}
	return copied, nil
}

// mapAgain returns a mapping that can take advice of its own, and calls done when it is closed.
func (e *Extent) mapAgain(done func()) (m *Mapping, err error) {
	m = HeapMapping(e.data, func() error { return nil })
	if e.file != nil {
		m, err = mapFile(e.file, 0, int64(len(e.data)), mmap.RDONLY)
	}
	if err != nil {
		done()
		return nil, err
	}
	unmap := m.release
	m.release = func() error {
		defer done()
		return unmap()
	}
	return m, nil
}

// read fills p with checked blocks: from the file, from the donor, or else from the store. It returns the blocks
// that the file lacked.
func (e *Extent) read(ctx context.Context, p []byte, all run) (lacked run, err error) {
	base, _ := e.bounds(all.from, all.to)
	part := func(r run) (bytes []byte, start int64) {
		start, end := e.bounds(r.from, r.to)
		return p[start-base : end-base], start
	}
	sound := func(block int) bool {
		bytes, _ := part(run{block, block + 1})
		return BlockSum(bytes) == e.sums[block]
	}
	bad := all
	narrow := func() (done bool) {
		for bad.from < bad.to && sound(bad.from) {
			bad.from++
		}
		for bad.from < bad.to && sound(bad.to-1) {
			bad.to--
		}
		return bad.from == bad.to
	}
	if e.blocks[all.from].Load() != absent || e.blocks[all.to-1].Load() != absent {
		if _, err := e.file.ReadAt(p, base); err == nil && narrow() {
			return run{}, nil
		}
	}
	lacked = bad
	if e.readDonor(part(bad)) && narrow() {
		return lacked, nil
	}
	asked := bad
	bytes, start := part(asked)
	return lacked, e.cache.download(ctx, e.object, bytes, e.offset+start, func() error {
		bad = asked
		if narrow() {
			return nil
		}
		return errs.Corrupt(e.object.URL, "its block at byte %d fails its checksum", e.offset+int64(bad.from)*BlockSize)
	})
}

// Close gives up the caller's use. What has been fetched stays in the cache.
func (e *Extent) Close() {
	c := e.cache
	c.trim() // while it can still lose only its colder blocks
	c.mu.Lock()
	e.users--
	last := e.users == 0
	if last && c.named[e.key] == e {
		delete(c.named, e.key)
	}
	if last {
		delete(c.open, e)
	}
	c.mu.Unlock()
	if !last {
		return
	}
	e.end()
	e.flying.Wait()
	c.mu.Lock()
	_ = e.mapping.Close()
	_ = e.file.Close() // nothing in it is believed unchecked
	c.used.Add(-e.stored)
	if e.name != "" {
		c.shelve(e.name, shelved{e.stored, c.clock.Load(), time.Now()})
	}
	idle := c.retired && len(c.open) == 0
	c.mu.Unlock()
	c.loosened()
	c.trim()
	if idle {
		c.Close()
	}
}

// AddExtent is Add for a column that lies in an extent, which the caller keeps open until Tier.Close returns.
func (r *Reads) AddExtent(e *Extent, fine, coarse []byte) *Tier {
	t := &Tier{reads: r, fd: NoFd, extent: e, fine: fine, mapped: coarse}
	if e.file != nil {
		t.fd, t.inFile, t.fineOffset = e.file.Fd(), true, int64(address(fine)-address(e.data))
	}
	return r.add(t)
}

// run is consecutive blocks.
type run struct{ from, to int }

const (
	// Bulk reads go in pieces of so many blocks, which are whole huge pages, and so many at a time. More of either
	// would fill the cache faster, and hold up the searches that wait behind them for longer.
	pieceBlocks  = 2 * hugePage / BlockSize
	bulkRequests = 8
)

// appendPieces cuts blocks into runs, at the multiples of pieceBlocks.
func appendPieces(runs []run, from, to int) []run {
	for from < to {
		end := from - from%pieceBlocks + pieceBlocks
		if end+pieceBlocks/4 > to { // the rest is not worth a request
			end = to
		}
		runs, from = append(runs, run{from, end}), end
	}
	return runs
}

func (c *Cache) scratchDir() string { return cmp.Or(c.config.Dir, os.TempDir()) }
