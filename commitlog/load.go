package commitlog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segbuild"
	"github.com/segivf/segivf/segment"
)

// Commit is a manifest, with as much of its log as has been read.
type Commit struct {
	Set      *segment.Set // the logged rows are in segments that have no file
	Manifest *segment.Manifest
	Log      Tail
	Torn     int64 // bytes after the tail, which a crash has left or a writer is adding to
}

// Load opens the latest commit. It goes on from last, which is zero or came from an earlier call.
// The caller releases the new commit's set, even if that is last's own.
func Load(dir iopath.Dir, last Commit, reads *iopath.Reads) (Commit, error) {
	for missing := ""; ; {
		known := ""
		if last.Manifest != nil {
			known = last.Manifest.Name
		}
		set, manifest, err := segment.Load(dir, known, last.Set, reads)
		if err != nil {
			return Commit{}, err
		}
		c := last
		if set == nil {
			c.Set.Retain()
		} else {
			c = Commit{Set: set, Manifest: manifest, Log: Tail{File: manifest.Log}}
		}
		after, err := c.Replay(dir, reads)
		c.Set.Release()
		if err == nil {
			return after, nil
		}
		after.Set.Release()
		switch {
		case !errors.Is(err, fs.ErrNotExist):
			return Commit{}, err
		case c.Log.File == missing:
			return Commit{}, errs.Corrupt(dir.Path(""), "%w", err)
		}
		missing = c.Log.File // a writer may have replaced the manifest meanwhile
	}
}

// Replay returns the commit with the records that its log has gained, and a reference on that set. If the log
// is damaged, it returns the error with the commit before the damage.
func (c Commit) Replay(dir iopath.Dir, reads *iopath.Reads) (Commit, error) {
	added := replay{map[string]*segbuild.Row{}, c.Set.Checkpoint, c.Set.Generation}
	after := c
	data, err := c.Log.unread(dir)
	if err == nil && c.Log.File != "" {
		err = added.read(dir.Path(c.Log.File), c.Set.Schema, &after.Log, data)
		after.Torn = int64(len(data)) - (after.Log.Size - c.Log.Size)
	}
	if after.Log != c.Log {
		set, failure := added.apply(c.Set, reads)
		if failure == nil {
			after.Set = set
			return after, err
		}
		after, err = c, cmp.Or(err, failure)
	}
	after.Set.Retain()
	return after, err
}

// unread returns the bytes after the tail.
func (t Tail) unread(dir iopath.Dir) ([]byte, error) {
	if t.File == "" {
		return nil, nil
	}
	file, err := dir.Open(t.File)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	if file.Size() < t.Size || file.Size() > MaxBytes {
		return nil, errs.Corrupt(dir.Path(t.File), "it has %d bytes, and not %d to %d", file.Size(), t.Size, MaxBytes)
	}
	data := make([]byte, file.Size()-t.Size)
	_, err = io.ReadFull(io.NewSectionReader(file, t.Size, int64(len(data))), data)
	return data, err
}

// apply returns a set that has had the records.
func (c *replay) apply(to *segment.Set, reads *iopath.Reads) (set *segment.Set, err error) {
	state := to.Latest().Clone()
	state.Checkpoint, state.Generation = c.checkpoint, c.generation
	err = to.Guard(func() error {
		state.Delete(maps.Keys(c.rows))
		return nil
	})
	if err != nil {
		return nil, err
	}
	state.Members = slices.DeleteFunc(state.Members, func(m segment.Member) bool { return m.Live() == 0 })
	var rows segbuild.Buffer
	for _, row := range c.rows {
		if row != nil {
			rows = append(rows, row)
		}
	}
	keys, groups := segbuild.Apart(rows, func(row *segbuild.Row) segbuild.Nexts { return row.Nexts(state.Schema) })
	for _, key := range keys {
		job := segbuild.Job{Schema: key.Of(state.Schema), Buffer: groups[key]}
		takeSmall(&job, &state, key)
		built, err := build(job, reads)
		if err != nil {
			return nil, err
		}
		defer built.Release()
		state.Members = append(state.Members, segment.Member{Segment: built})
	}
	return segment.NewSet(state), nil
}

// takeSmall moves to a job the newest segments of earlier replays, while they are at most twice its size.
// A follower has no merges, and so keeps only a few of them.
func takeSmall(job *segbuild.Job, state *segment.State, key segbuild.Nexts) {
	rows := len(job.Buffer)
	for at := len(state.Members) - 1; at >= 0; at-- {
		m := state.Members[at]
		if m.File == "" && m.Live() <= 2*rows && segbuild.NextsOf(state.Schema, m) == key {
			job.Inputs, rows = append(job.Inputs, m), rows+m.Live()
			state.Members = slices.Delete(state.Members, at, at+1)
		}
	}
	job.Peers = state.Members
}

// buildMemory is ample for a whole log. A follower may not write, so what exceeds it is on the heap too.
const buildMemory = 16 * MaxBytes

func build(job segbuild.Job, reads *iopath.Reads) (*segment.Segment, error) {
	job.Name, job.Workers, job.Memory = segment.NewID(), 1, buildMemory
	job.Scratch = func(size int64) (*iopath.Mapping, error) { return iopath.HeapMapping(make([]byte, size), nil), nil }
	built, _, err := segbuild.InMemory(context.Background(), job, reads)
	return built, err
}
