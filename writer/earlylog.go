package writer

import (
	"maps"
	"runtime"
	"slices"

	"github.com/segivf/segivf/commitlog"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// Building a segment of a few rows takes about as long as a fast disk's sync. So where a commit has only one buffer
// to make durable, it logs that buffer while the flush builds.

// earlyRecord is a record on its way to the log, before any set holds its rows.
type earlyRecord struct {
	tail commitlog.Tail // after it
	done chan error
}

// logEarly starts to log a buffer whose rows the jobs will build, if nothing else has changed since the last commit.
// It gives the jobs the rows as it has encoded them. The caller holds committing and flushing until it has begun the
// commit, or has called abandonEarly.
func (s *sets) logEarly(b *buffer, schema segment.Schema, jobs []segbuild.Job) {
	s.mu.Lock()
	last, generation := s.durable, s.tried+1
	serves := last.Log.File != "" && s.visible.changes == last.changes && s.logServes()
	s.mu.Unlock()
	if !serves || !sameSchema(schema, last.Set.Schema) {
		return
	}
	rows := maps.Clone(b.rows)
	for _, job := range jobs {
		if !job.EncodeBuffer() {
			return
		}
		for _, row := range job.Buffer {
			rows[row.ID] = row
		}
	}
	change := commitlog.Change{Generation: generation, Checkpoint: last.Set.Checkpoint}
	change.IDs, change.Row = slices.Sorted(maps.Keys(rows)), func(id string) *segbuild.Row { return rows[id] }
	if b.checkpoint != nil {
		change.Checkpoint = *b.checkpoint
	}
	record, tail := last.Log.Record(&last.Set.State, change)
	if record == nil {
		return
	}
	early := &earlyRecord{tail, make(chan error, 1)}
	s.early = early
	go func() { early.done <- s.files.append(last.Log.File, last.Log.Size, record) }()
	runtime.Gosched() // so that the sync starts now, and it is the build that waits for another core to wake
}

// abandonEarly follows a flush that has failed. Its record, if it has one, may have reached the disk.
func (s *sets) abandonEarly() {
	if s.early == nil {
		return
	}
	<-s.early.done
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tried++
	s.early, s.doubt = nil, true
}
