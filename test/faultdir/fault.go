package faultdir

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// The failures of a bad disk and of a full one.
const (
	EIO    = syscall.EIO
	ENOSPC = syscall.ENOSPC
)

// An Op is a kind of I/O call.
type Op string

// The calls of a directory, of a writer, and of an open file.
const (
	Create  Op = "create"
	Append  Op = "append"
	Open    Op = "open"
	Stamp   Op = "stamp"
	Rename  Op = "rename"
	Remove  Op = "remove"
	List    Op = "list"
	SyncDir Op = "syncdir"
	Lock    Op = "lock"
	Scratch Op = "scratch"

	Write Op = "write"
	Sync  Op = "sync"
	Close Op = "close"

	Read Op = "read"
	Map  Op = "map"
)

func (op Op) takesSpace() bool {
	return slices.Contains([]Op{Create, Rename, SyncDir, Scratch, Write, Sync, Close}, op)
}

// A Call is one I/O call.
type Call struct {
	N    int // counts from 1
	Op   Op
	Name string // for a handle, the name by which it was opened
	To   string // a rename's target
	Size int64  // of a write, read, mapping or scratch space
}

// String gives the call without its number and size, for a golden file.
func (c Call) String() string { return strings.TrimSpace(string(c.Op) + " " + c.Name + " " + c.To) }

type fault struct {
	from int
	err  error
	once bool
}

type pause struct {
	match            func(Call) bool
	reached, resumed chan struct{}
}

// Calls returns the number of I/O calls so far.
func (d *Dir) Calls() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.log)
}

// Log returns the I/O calls so far, failed ones too, in the order they began.
func (d *Dir) Log() []Call {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.log)
}

// FailOnce makes call number n fail with err, in place of any earlier plan. A
// failed write stores half of its bytes, a failed sync loses what was unsynced,
// and other failed calls do nothing. ENOSPC waits for a call that takes space.
func (d *Dir) FailOnce(n int, err error) { d.plan(fault{from: n, err: err, once: true}) }

// FailFrom is like FailOnce, but every later call fails too, until Heal. ENOSPC
// spares the calls that take no space, such as reads and removals.
func (d *Dir) FailFrom(n int, err error) { d.plan(fault{from: n, err: err}) }

// Heal cancels FailOnce and FailFrom.
func (d *Dir) Heal() { d.plan(fault{}) }

func (d *Dir) plan(f fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = f
}

// Faults returns how many calls have been failed by a plan or by the hook. A
// sweep is over when its workload ends with none.
func (d *Dir) Faults() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.faults
}

// SetHook has hook run before each I/O call, on the caller's goroutine. It may
// block, take a Crash copy, or return an error to fail the call. Nil removes it.
func (d *Dir) SetHook(hook func(Call) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// Pause holds the next call that matches, before it takes effect. reached is
// closed when there is one, and resume lets it go or cancels the pause. match
// must not use the directory.
func (d *Dir) Pause(match func(Call) bool) (reached <-chan struct{}, resume func()) {
	p := &pause{match: match, reached: make(chan struct{}), resumed: make(chan struct{})}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pauses = append(d.pauses, p)
	return p.reached, sync.OnceFunc(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.pauses = slices.DeleteFunc(d.pauses, func(q *pause) bool { return q == p })
		close(p.resumed)
	})
}

// do makes a call that has no effect if it fails.
func (d *Dir) do(c Call, effect func() error) error {
	return d.call(c, func(injected error) error {
		if injected != nil {
			return injected
		}
		return effect()
	})
}

// call logs c, lets the test interfere, and runs effect under the lock.
func (d *Dir) call(c Call, effect func(injected error) error) error {
	d.mu.Lock()
	c.N = len(d.log) + 1
	d.log = append(d.log, c)
	hook := d.hook
	var paused *pause
	if i := slices.IndexFunc(d.pauses, func(p *pause) bool { return p.match(c) }); i >= 0 {
		paused = d.pauses[i]
		d.pauses = slices.Delete(d.pauses, i, i+1)
	}
	d.mu.Unlock()

	if paused != nil {
		close(paused.reached)
		<-paused.resumed
	}
	var injected error
	if hook != nil {
		injected = hook(c)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.fault
	if injected == nil && f.err != nil && c.N >= f.from && (c.Op.takesSpace() || !errors.Is(f.err, ENOSPC)) {
		injected = f.err
		if f.once {
			d.fault = fault{}
		}
	}
	if injected != nil {
		d.faults++
	}
	if err := effect(injected); err != nil {
		return &fs.PathError{Op: string(c.Op), Path: d.Path(c.Name), Err: err}
	}
	return nil
}
