package iopath

import (
	"container/list"
	"io/fs"
	"sync"
	"sync/atomic"
)

// maxCached bounds a Budget's cached results where its memory does not. At under half a byte a row
// for each filter, that holds 16 filters over 32 million rows.
const maxCached = 256 << 20

// A Budget is the memory and the descriptors that the Reads of some indexes share. It is safe for concurrent use.
type Budget struct {
	memory, descriptors int64
	copies              int64 // the part of memory for pins and cached results

	pinned, held atomic.Int64 // bytes, and descriptors
	need         int64        // of all its Reads; guarded by the governor's mu

	mu      sync.Mutex
	charges list.List // of *Charge, oldest first
	charged int64
}

// NewBudget returns a budget of so many bytes and descriptors. Zero is no limit.
func NewBudget(memory int64, descriptors int) *Budget {
	b := &Budget{memory: unlimited, descriptors: unlimited}
	if memory > 0 {
		b.memory = min(memory, unlimited)
	}
	if descriptors > 0 {
		b.descriptors = int64(descriptors)
	}
	b.copies = b.memory
	return b
}

// LimitCopies lowers the memory for pins and cached results, before the budget's first use. Zero changes nothing.
func (b *Budget) LimitCopies(memory int64) {
	if memory > 0 {
		b.copies = min(b.copies, memory)
	}
}

func (b *Budget) takeDescriptor() bool {
	if b.held.Add(1) <= b.descriptors {
		return true
	}
	b.returnDescriptor()
	return false
}

func (b *Budget) returnDescriptor() { b.held.Add(-1) }

// Keep takes over f, which was opened as name in dir and will be read mostly through a mapping, and returns
// the File to use in its place. Under a limit on descriptors, a file that is small or comes too late gives
// up its own. It is then opened for each call, which fails with fs.ErrNotExist once the file is removed.
func (r *Reads) Keep(dir Dir, name string, f File) File {
	switch {
	case r.budget.descriptors == unlimited || f.Fd() == NoFd:
		return f
	case f.Size() >= minReopen && r.budget.takeDescriptor():
		return &countedFile{f, sync.OnceFunc(r.budget.returnDescriptor)}
	}
	return Unheld(dir, name, f)
}

// Unheld is Keep for a file that gives up its descriptor in any case.
func Unheld(dir Dir, name string, f File) File {
	if f.Fd() == NoFd {
		return f
	}
	closed := &closedFile{dir, name, f.Size()}
	_ = f.Close() // it was only read
	return closed
}

type countedFile struct {
	File
	uncount func()
}

func (f *countedFile) Close() error {
	defer f.uncount()
	return f.File.Close()
}

type closedFile struct {
	dir  Dir
	name string
	size int64
}

func (f *closedFile) Size() int64  { return f.size }
func (f *closedFile) Fd() uintptr  { return NoFd }
func (f *closedFile) Close() error { return nil }

func (f *closedFile) ReadAt(p []byte, offset int64) (int, error) {
	return reopened(f, func(open File) (int, error) { return open.ReadAt(p, offset) })
}

func (f *closedFile) Map(offset, length int64) (*Mapping, error) {
	return reopened(f, func(open File) (*Mapping, error) { return open.Map(offset, length) })
}

func reopened[T any](f *closedFile, use func(File) (T, error)) (result T, err error) {
	open, err := f.dir.Open(f.name)
	if err != nil {
		return result, err
	}
	defer open.Close() //nolint:errcheck // only read
	if open.Size() != f.size {
		return result, &fs.PathError{Op: "reopen", Path: f.dir.Path(f.name), Err: fs.ErrNotExist}
	}
	return use(open)
}

// A Charge counts a cached result against a shared Budget. Its methods do nothing to a nil Charge.
type Charge struct {
	budget *Budget
	size   int64
	evict  func()
	used   atomic.Bool   // since it was last passed over for eviction
	place  *list.Element // nil once it is refunded; guarded by budget.mu
}

// Charge counts size bytes against the share of the budget that pins leave. If that overflows, the results
// that have gone longest unused are evicted, maybe this one too: each is refunded, and then its evict is
// called with no lock held. Charge returns nil if r is nil or shares no budget.
func (r *Reads) Charge(size int64, evict func()) *Charge {
	if r == nil || r.config.Shared == nil {
		return nil
	}
	b := r.budget
	c := &Charge{budget: b, size: size, evict: evict}
	b.mu.Lock()
	c.place = b.charges.PushBack(c)
	b.charged += size
	var evicted []*Charge
	for passes := b.charges.Len(); b.charged > min(b.copies-pinRoom(b.copies), maxCached); passes-- {
		oldest := b.charges.Front().Value.(*Charge)
		if (oldest == c || oldest.used.Swap(false)) && passes > 0 {
			b.charges.MoveToBack(oldest.place)
		} else {
			oldest.remove()
			evicted = append(evicted, oldest)
		}
	}
	b.mu.Unlock()
	for _, e := range evicted {
		e.evict()
	}
	return c
}

// Use notes that the result was wanted again. It takes no lock.
func (c *Charge) Use() {
	if c != nil && !c.used.Load() {
		c.used.Store(true)
	}
}

// Refund takes the result out of the budget. Later calls do nothing.
func (c *Charge) Refund() {
	if c != nil {
		c.budget.mu.Lock()
		defer c.budget.mu.Unlock()
		c.remove()
	}
}

func (c *Charge) remove() {
	if c.place != nil {
		c.budget.charges.Remove(c.place)
		c.budget.charged -= c.size
		c.place = nil
	}
}
