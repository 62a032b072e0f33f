package segment

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/parallel"
)

// Member is a segment with its deletes.
type Member struct {
	*Segment
	Deletes Deletes

	expiries expiries
}

// Live counts the rows that are not deleted.
func (m Member) Live() int { return m.Rows() - m.Deletes.Count() }

// State is the contents of an index at one moment. No id is live in two members.
type State struct {
	Schema
	Members    []Member
	Checkpoint []byte
	Generation uint64  // of the last commit
	Outside    Outside // nil but for a lake table's rows
}

// Clone returns a state whose lists may be changed.
func (s State) Clone() State {
	s.Columns, s.Members = slices.Clone(s.Columns), slices.Clone(s.Members)
	return s
}

// Set is an immutable State that keeps its segments open while it has references.
type Set struct {
	State
	refs atomic.Int64

	expired  atomic.Pointer[State] // a later version of State, with the same segments and files
	expiring sync.Mutex
}

// NewSet takes references of its own on the members. The caller holds one reference on the set.
func NewSet(state State) *Set {
	s := &Set{State: state}
	s.refs.Store(1)
	for _, m := range s.Members {
		m.Retain()
		m.Deletes.folded.retain()
	}
	if s.Outside != nil {
		s.Outside.Retain()
	}
	return s
}

// Retain takes a reference. It fails if the last one has gone.
func (s *Set) Retain() bool {
	for n := s.refs.Load(); n > 0; n = s.refs.Load() {
		if s.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Release gives up a reference. It does nothing to a nil set.
func (s *Set) Release() {
	if s != nil && s.refs.Add(-1) == 0 {
		s.release()
	}
}

func (s State) release() {
	for _, m := range s.Members {
		m.Deletes.folded.Release()
		m.Release()
	}
	if s.Outside != nil {
		s.Outside.Release()
	}
}

// Guard runs read, and turns a fault in a mapping into an error that names the file.
// The remote bytes that read asks for stay in the cache until it returns.
func (s *State) Guard(read func() error) error {
	hold := s.Hold()
	defer hold.Release()
	return s.GuardUnheld(read)
}

// GuardUnheld is Guard for a long read, which takes holds of its own and renews them as it goes.
func (s *State) GuardUnheld(read func() error) error {
	err := parallel.Guard(read)
	for i := 0; err != nil && i < len(s.Members); i++ {
		err = s.Members[i].Deletes.blame(s.Members[i].Blame(err))
	}
	return err
}

// Lookup finds the live row that has an id. Call it under Guard.
func (s *State) Lookup(id string) (member, row int, ok bool) {
	return s.Locate(context.Background(), id)
}

// Delete marks the live rows that have some ids, in a state whose lists may be changed. Call it under Guard.
func (s *State) Delete(ids iter.Seq[string]) {
	s.FetchIDs(context.Background(), ids)
	deleted := make([][]uint32, len(s.Members))
	for id := range ids {
		if member, row, ok := s.Lookup(id); ok {
			deleted[member] = append(deleted[member], uint32(row))
		}
	}
	for i, rows := range deleted {
		s.Members[i].Deletes = s.Members[i].Deletes.With(rows...)
	}
}

// Vectors counts the rows that have a value in a column, taking deleted rows to have had one.
func (s *State) Vectors(column int) (n int) {
	for _, m := range s.Members {
		n += max(0, m.Present(s.Columns[column].ID).Count()-m.Deletes.Count())
	}
	return n
}

// Files returns the names of the files that the state's members lie in.
func (s *State) Files() []string {
	var names []string
	for i := range s.Members {
		if m := &s.Members[i]; m.File != "" {
			names = append(names, m.File)
		}
		if name := s.Members[i].Deletes.File(); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Check reads every member through, and reports all that are damaged.
func (s *State) Check(ctx context.Context) error {
	var all error
	for _, m := range s.Members {
		all = errors.Join(all, m.Check(ctx), m.Deletes.Verify())
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return all
}

// Current holds the set that searches use. The zero value holds none.
type Current struct {
	Clock func() time.Time // for Set.At; nil in a snapshot, whose rows stay

	set atomic.Pointer[Set]
}

// Acquire returns the set with a reference for the caller, or ErrClosed if there is none.
func (c *Current) Acquire() (*Set, error) {
	for {
		s := c.set.Load()
		if s == nil {
			return nil, errs.ErrClosed
		}
		if s.Retain() {
			return s, nil
		}
	}
}

// Peek returns the set with no reference, for the one caller who may replace it.
func (c *Current) Peek() *Set { return c.set.Load() }

// Replace takes over the caller's reference on s, which may be nil, and releases the old set.
func (c *Current) Replace(s *Set) { c.set.Swap(s).Release() }
