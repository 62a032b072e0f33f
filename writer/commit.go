package writer

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/segivf/segivf/commitlog"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/segment"
)

// commit is a set that a manifest and its log add up to.
type commit struct {
	progress
	commitlog.Commit
}

// files has the manifest first, so that a sweep removes it before what it lists. A rollback needs the
// set's files too, which may be those of later merges.
func (c commit) files() []string {
	if c.Manifest == nil {
		return nil
	}
	return append(c.Manifest.Files(), c.Set.Files()...)
}

// lag is how the last commit differs from the current set.
type lag struct {
	writes bool // by users' changes
	upkeep bool // by merges and chores, if not by writes
	doubt  bool // a failed commit may have reached the disk
}

func pending(l lag) bool { return l != lag{} }

// onlyUpkeep reports whether a commit would give space back, and make nothing durable that was not.
func onlyUpkeep(l lag) bool { return pending(l) && !l.writes }

func (s *sets) lag() lag {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lagLocked()
}

func (s *sets) lagLocked() lag {
	writes := s.visible.changes != s.durable.changes
	switch {
	case writes:
		return lag{writes: true, doubt: s.doubt}
	case s.durable.Log.File != "": // merges in memory leave nothing to be done on disk
		return lag{upkeep: !s.logServes(), doubt: s.doubt}
	}
	return lag{upkeep: !sameManifest(s.current.Peek(), s.durable.Set), doubt: s.doubt}
}

func sameSchema(a, b segment.Schema) bool {
	return a.Layout == b.Layout && a.Roles == b.Roles && a.Settings == b.Settings &&
		slices.EqualFunc(a.Columns, b.Columns, sameColumn)
}

// sameManifest reports whether two sets would have the same manifest, given the same progress.
func sameManifest(a, b *segment.Set) bool {
	member := func(a, b segment.Member) bool { return a.Place == b.Place && a.Deletes.File() == b.Deletes.File() }
	return sameSchema(a.Schema, b.Schema) && slices.EqualFunc(a.Members, b.Members, member)
}

// committed reports whether the last commit is sure to hold this much.
func (s *sets) committed(p progress) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.durable.batches >= p.batches && s.durable.changes >= p.changes && !s.doubt
}

// confirm asks a bucket whether this is still its writer, unless a commit has shown that since so many batches.
// Batches that changed nothing here may have been meant for a successor's rows. The caller holds committing.
func (s *sets) confirm(ctx context.Context, batches uint64) error {
	bucket, ok := s.files.dir.(*remote.Dir)
	if !ok || s.confirmed >= batches {
		return nil
	}
	batches = s.progress().batches
	err := bucket.Confirm(ctx)
	if err == nil {
		s.confirmed = batches
	}
	return err
}

// attempt is a commit that has its set, with a reference and a hold on its files.
type attempt struct {
	progress
	set        *segment.Set
	generation uint64
	toLog      bool
	ids        []string     // for the log
	early      *earlyRecord // which holds all that has changed, if there is one
}

// begin takes the current set for a commit if that is wanted, or else returns nil. Only one commit is
// under way at a time, and no rollback meanwhile. Other edits may go on.
func (s *sets) begin(wanted func(lag) bool) *attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	behind := s.lagLocked()
	if !behind.writes {
		s.durable.batches = s.visible.batches // they were empty
	}
	if !pending(behind) {
		s.unlogged = unlogged{}
	}
	if !wanted(behind) {
		return nil
	}
	s.tried++
	a := &attempt{progress: s.visible, set: s.current.Peek(), generation: s.tried, ids: s.unlogged.ids, early: s.early}
	a.toLog = a.early == nil && behind.writes && s.logServes()
	s.early, s.unlogged = nil, unlogged{manifestDue: a.early != nil && s.unlogged.manifestDue}
	a.set.Retain()
	s.files.hold(a.set.Files()...)
	return a
}

// finish makes a commit that has begun, if any has, and then describes it.
func (s *sets) finish(ctx context.Context, a *attempt) (*Event, error) {
	if a == nil {
		return nil, nil
	}
	defer s.files.drop(a.set.Files()...)
	defer a.set.Release()
	start, next := time.Now(), commit{progress: a.progress}
	err := s.persist(ctx, a, &next)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.doubt, s.unlogged = s.doubt || next.Manifest != nil, unlogged{manifestDue: true}
		return nil, fmt.Errorf("the commit failed, and the one before it stands: %w", err)
	}
	s.adopt(next)
	return &Event{Segments: len(a.set.Members), Rows: liveRows(a.set.Members), Duration: time.Since(start)}, nil
}

func (s *sets) persist(ctx context.Context, a *attempt, next *commit) error {
	state := a.set.State
	state.Generation = a.generation
	if a.early != nil {
		next.Manifest = s.durable.Manifest
		err := <-a.early.done
		if err == nil {
			s.logged(state, a.early.tail, next)
		}
		return err
	}
	if a.toLog {
		if logged, err := s.log(state, a.ids, next); logged || err != nil {
			return err
		}
	}
	return s.write(ctx, state.Clone(), next)
}

func liveRows(members []segment.Member) (rows int) {
	for _, m := range members {
		rows += m.Live()
	}
	return rows
}

// write commits a state with a manifest that has no log. That takes three syncs at most: one file for the
// segments that have none, the manifest, and the directory. Unless it fails, next holds its set and its files.
func (s *sets) write(ctx context.Context, state segment.State, next *commit) error {
	set, packed, err := s.pack(ctx, state)
	if err != nil {
		return err
	}
	defer s.files.drop(packed)
	if err := s.install(segment.NewManifest(set.State), next); err != nil {
		set.Release()
		return err
	}
	defer s.files.drop(next.Manifest.Name)
	next.Set = set
	s.files.hold(next.files()...)
	return nil
}

// install makes a manifest durable. It gives it to next once a reader or a crash could come upon it.
// Unless it fails, the caller holds the file.
func (s *sets) install(manifest *segment.Manifest, next *commit) error {
	if bucket, ok := s.files.dir.(*remote.Dir); ok {
		next.Manifest = manifest
		err := bucket.Publish(manifest)
		if err == nil {
			s.files.published(manifest)
		}
		return err
	}
	temp, err := s.files.create(segment.TempFile, manifest.Write)
	if err != nil {
		return err
	}
	next.Manifest = manifest
	err = s.files.rename(temp, manifest.Name)
	if err == nil {
		err = s.files.syncDir(manifest.Files())
	}
	if err != nil {
		s.files.drop(manifest.Name)
	}
	return err
}

// pack returns the state with every member in a file that can be trusted, and the one file that it
// wrote for that, if any. It also empties shared files that are mostly dead.
func (s *sets) pack(ctx context.Context, state segment.State) (*segment.Set, string, error) {
	var moving []*segment.Member
	used := map[string]int64{}
	for _, m := range state.Members {
		used[m.File] += m.Size
	}
	err := state.Guard(func() error {
		for i := range state.Members {
			m := &state.Members[i]
			if m.File == "" || s.files.suspect(m.File) || 2*used[m.File] < m.FileSize() {
				moving = append(moving, m)
			}
			if s.files.suspect(m.Deletes.File()) {
				m.Deletes = m.Deletes.Unfolded()
			}
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	} else if moving == nil {
		return segment.NewSet(state), "", nil
	}

	var offsets []int64
	name, err := s.files.create(segment.SegmentFile, func(out io.Writer) error {
		var end int64
		for _, m := range moving {
			if gap := -end & 63; gap > 0 {
				if _, err := out.Write(make([]byte, gap)); err != nil {
					return err
				}
				end += gap
			}
			if err := m.CopyTo(ctx, out); err != nil {
				return err
			}
			offsets, end = append(offsets, end), end+m.Size
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	for i, m := range moving {
		place := segment.Place{Name: m.Name, File: name, Offset: offsets[i], Size: m.Size}
		m.Segment, err = m.Reopen(s.files.dir, place, s.reads)
		if err != nil {
			s.files.drop(name)
			return nil, "", err
		}
		defer m.Release()
	}
	return segment.NewSet(state), name, nil
}

// adopt records a commit, and moves the current set's segments to the files that it gave them.
// The caller holds mu.
func (s *sets) adopt(next commit) {
	s.files.drop(s.durable.files()...)
	s.durable.Set.Release()
	s.durable, s.doubt, s.confirmed = next, false, next.batches
	s.account.logged.Store(heapBytes(next.Set.Members))
	state := s.current.Peek().Clone()
	state.Generation = next.Set.Generation
	for _, m := range next.Set.Members {
		if next.Log.File != "" { // nothing has moved
			break
		}
		at := indexOf(state.Members, m.Name)
		if at < 0 {
			continue
		}
		now := &state.Members[at]
		now.Segment = m.Segment
		if s.files.suspect(now.Deletes.File()) && now.Deletes.Count() == m.Deletes.Count() {
			now.Deletes = m.Deletes
		}
	}
	s.publish(state)
}
