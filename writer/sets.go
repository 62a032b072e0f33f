package writer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/segivf/segivf/commitlog"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// sets owns the current set and the last commit, and holds the files of both.
type sets struct {
	current *segment.Current // anyone may acquire it, and it is replaced only under mu
	files   *files
	reads   *iopath.Reads
	account *account
	now     func() time.Time

	early *earlyRecord // guarded by the writer's committing

	mu       sync.Mutex
	visible  progress
	durable  commit
	unlogged unlogged
	tried    uint64 // the highest generation that a commit has tried
	doubt    bool   // the directory may show another commit, or none, until a new one succeeds

	confirmed uint64 // the batches after which this is known to have still been the writer; under committing
}

// progress says how much of what users have written a set holds.
type progress struct {
	batches uint64 // that had been applied when its last buffer was sealed
	changes uint64 // flushes and changes of columns, unlike merges, alter what a set holds
}

// load opens the latest commit. That has no manifest if there is no index yet.
func (s *sets) load(choose func(stored *segment.Schema) (segment.Schema, error)) (commitlog.Commit, error) {
	last, err := commitlog.Load(s.files.dir, commitlog.Commit{}, s.reads)
	var stored *segment.Schema
	switch {
	case err == nil:
		stored = &last.Set.Schema
	case errors.Is(err, errs.ErrNoIndex):
		last.Set = segment.NewSet(segment.State{})
	default:
		return last, err
	}
	s.durable, s.tried, s.doubt = commit{Commit: last}, last.Set.Generation, stored == nil
	s.unlogged.manifestDue = last.Log.File != "" // its end may be torn, or lost to a failed sync
	s.files.hold(s.durable.files()...)
	if err := last.Set.Writable(); err != nil {
		return last, err
	}
	state := last.Set.Clone()
	state.Schema, err = choose(stored)
	if err != nil {
		return last, err
	}
	s.publish(state)
	return last, nil
}

func empty(m segment.Member) bool { return m.Live() == 0 }

func indexOf(members []segment.Member, name segment.ID) int {
	return slices.IndexFunc(members, func(m segment.Member) bool { return m.Name == name })
}

// heapBytes is the size of the members that have no file.
func heapBytes(members []segment.Member) (size int64) {
	for _, m := range members {
		if m.File == "" {
			size += m.Size
		}
	}
	return size
}

// publish makes a state current, without the rows that have expired and the members that have no live row left.
// The caller holds mu.
func (s *sets) publish(state segment.State) {
	_ = state.Expire(s.now()) // the searches that meet a damaged member report it
	state.Members = slices.DeleteFunc(state.Members, empty)
	s.files.hold(state.Files()...)
	s.replace(segment.NewSet(state))
	s.account.setSegments(heapBytes(state.Members))
}

func (s *sets) replace(set *segment.Set) {
	if old := s.current.Peek(); old != nil {
		s.files.drop(old.Files()...)
	}
	s.current.Replace(set)
}

// apply publishes a copy of the current state that edit has altered, unless edit fails. The caller holds mu.
func (s *sets) apply(edit func(*segment.State) error) error {
	now := s.current.Peek()
	next := now.Clone()
	_ = next.Expire(s.now()) // in case the edit names another field
	if err := now.Guard(func() error { return edit(&next) }); err != nil {
		return err
	}
	s.publish(next)
	return nil
}

// maintain publishes an edit that leaves the documents as they are, such as a merge.
// Work whose context has been cancelled is sure not to publish afterwards.
func (s *sets) maintain(ctx context.Context, edit func(*segment.State) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.apply(edit)
}

// change publishes an edit that is a user's, and so waits for a commit or a rollback.
func (s *sets) change(edit func(*segment.State) error) error { return s.flushed(nil, edit) }

// flushed is change for an edit that alters only the rows and the checkpoint of a buffer, so that a log can take it.
func (s *sets) flushed(b *buffer, edit func(*segment.State) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.apply(edit); err != nil {
		return err
	}
	s.visible.changes++
	if b == nil {
		s.unlogged = unlogged{manifestDue: true}
	} else {
		s.unlogged.add(b)
	}
	return nil
}

// reach notes that the current set holds so many batches.
func (s *sets) reach(batches uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.visible.batches = batches
}

// acquire returns the current set, with a reference for the caller, once any edit under way has
// been published. The writer is open.
func (s *sets) acquire() *segment.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Peek().Retain()
	return s.current.Peek()
}

func (s *sets) progress() progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.visible
}

// rollBack returns to the last commit, which then stands for all of so many batches.
func (s *sets) rollBack(batches uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.visible.changes != s.durable.changes {
		// What the options chose at Open is no write, so it stays.
		state, now := s.durable.Set.Clone(), s.current.Peek()
		state.Layout = now.Layout
		for i, c := range state.Columns {
			if of := now.Column(c.ID); of != nil {
				state.Columns[i].Fixed = of.Fixed
			}
		}
		s.publish(state)
	}
	s.durable.batches, s.unlogged.ids = batches, nil
	s.visible = s.durable.progress
}

// close lets go of the sets. The last commit's files stay held.
func (s *sets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replace(nil)
	s.durable.Set.Release()
	s.account.setSegments(0)
}
