package writer

import (
	"slices"

	"github.com/segivf/segivf/commitlog"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// A commit goes to the log until one row in staleShare of those on disk has been overwritten or deleted since the
// manifest, and those are staleRows or take staleBytes. Less gives space back sooner, and writes more manifests.
const (
	staleShare = 4
	staleRows  = 64
	staleBytes = 1 << 20
)

// The log also ends once a manifest would free one part in mergedShare of the segments' bytes on disk.
// That trades the same.
const mergedShare = 3

// unlogged is what the current set has that the last commit lacks.
type unlogged struct {
	ids         []string // that flushes have written or deleted
	manifestDue bool     // no record will do, whatever the ids
}

func (u *unlogged) add(b *buffer) {
	if len(u.ids)+len(b.rows) > commitlog.MaxIDs {
		*u = unlogged{manifestDue: true}
	}
	if u.manifestDue {
		return
	}
	for id := range b.rows {
		u.ids = append(u.ids, id)
	}
}

// wantManifest makes the next commit write a manifest. Upkeep does so too, if that changes anything.
func (s *sets) wantManifest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlogged = unlogged{manifestDue: true}
}

// logServes reports whether a record is the right way to commit the current set. The caller holds mu.
func (s *sets) logServes() bool {
	_, appends := s.files.dir.(iopath.LogDir)
	now, last := s.current.Peek(), s.durable
	if !appends || s.unlogged.manifestDue || s.doubt || !sameSchema(now.Schema, last.Set.Schema) {
		return false
	}
	// Rows that have a file needn't be written again, and a merge's file lets its inputs go.
	listed := last.Manifest.Files()
	if slices.ContainsFunc(now.Files(), func(name string) bool { return !slices.Contains(listed, name) }) {
		return false
	}
	rows, size := last.Log.IDs, last.Log.Size
	for _, e := range last.Manifest.Entries {
		rows, size = rows+e.Live, size+e.Size
	}
	// Rows that were deleted before the manifest keep their space too, even once a merge in memory has dropped them.
	var needed int64
	for _, m := range now.Members {
		needed += m.Size
	}
	if filed := size - last.Log.Size; (filed-needed)*mergedShare > filed {
		return false
	}
	stale := rows - liveRows(now.Members)
	return stale*staleShare < rows || stale < staleRows && int64(stale)*(size/int64(max(rows, 1))) < staleBytes
}

// log commits a state that differs from the last commit in some ids, with one sync. The first record after
// a manifest takes three, since another manifest must name its file. log reports false if the change is too large.
// Unless it does or fails, next holds its set and its files.
func (s *sets) log(state segment.State, ids []string, next *commit) (logged bool, err error) {
	last, tail := s.durable, s.durable.Log
	if tail.File == "" {
		tail.File = segment.NewFileName(segment.LogFile)
	}
	slices.Sort(ids)
	change := commitlog.Change{Generation: state.Generation, Checkpoint: state.Checkpoint, IDs: slices.Compact(ids)}
	change.Row = func(id string) *segbuild.Row {
		if member, row, live := state.Lookup(id); live {
			return segbuild.CopyRow(state.Members[member].Segment, state.Columns, row)
		}
		return nil
	}
	var record []byte
	err = state.Guard(func() error {
		record, tail = tail.Record(&last.Set.State, change)
		return nil
	})
	if err != nil || record == nil {
		return false, err
	}
	if last.Log.File == "" {
		if err := s.startLog(tail.File, record, state.Generation, next); err != nil {
			return false, err
		}
		defer s.files.drop(next.Manifest.Name, tail.File)
	} else {
		next.Manifest = last.Manifest
		if err := s.files.append(last.Log.File, last.Log.Size, record); err != nil {
			return false, err
		}
	}
	s.logged(state, tail, next)
	return true, nil
}

func (s *sets) logged(state segment.State, tail commitlog.Tail, next *commit) {
	next.Set, next.Log = segment.NewSet(state), tail
	s.files.hold(next.files()...)
}

// startLog writes a log with its first record, and the last manifest again with the log's name.
// Unless it fails, the caller holds both files.
func (s *sets) startLog(name string, record []byte, generation uint64, next *commit) error {
	if err := s.files.createAs(name, writing(record)); err != nil {
		return err
	}
	base := s.durable.Set.State
	base.Generation = generation
	manifest := segment.NewManifest(base)
	manifest.Log = name
	if err := s.install(manifest, next); err != nil {
		s.files.drop(name)
		return err
	}
	return nil
}
