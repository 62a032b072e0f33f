package writer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/segivf/segivf/commitlog"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/remote"
	"github.com/segivf/segivf/segment"
)

// Backup makes dir an index that holds exactly a state, and returns its manifest. dir is empty of indexes, or holds
// earlier backups of the same one, of which the newest keep-1 stay. Only the files that it lacks are copied, and
// verified on the way. Until the last step, dir holds what it held before.
func Backup(ctx context.Context, state segment.State, dir iopath.Dir, keep int) (_ *segment.Manifest, err error) {
	if err := state.Writable(); err != nil {
		return nil, err
	}
	lock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	b := backup{dir: dir}
	b.bucket, _ = dir.(*remote.Dir)
	if err := b.survey(state.Index); err != nil {
		return nil, err
	}
	if err := b.makeRoom(keep); err != nil {
		return nil, err
	}
	return b.commit(ctx, state)
}

// Replace makes a bucket that has been claimed hold exactly a state, in one commit. It reads nothing of what is there.
func Replace(ctx context.Context, state segment.State, bucket *remote.Dir) error {
	if err := state.Writable(); err != nil {
		return err
	}
	b := backup{dir: bucket, bucket: bucket, old: new(segment.Manifest)}
	_, err := b.commit(ctx, state)
	return err
}

type backup struct {
	dir           iopath.Dir
	bucket        *remote.Dir // dir, if that is one
	old           *segment.Manifest
	present, made []string
	staying       []string // the files of the earlier backups that are kept
}

func (b *backup) commit(ctx context.Context, state segment.State) (*segment.Manifest, error) {
	state = state.Clone()
	state.Generation = max(state.Generation, b.old.Generation+1)
	state.Members = slices.DeleteFunc(state.Members, func(m segment.Member) bool { return m.Live() == 0 })
	manifest := segment.NewManifest(state)
	if err := b.fill(ctx, state, manifest); err != nil {
		b.remove(b.made, nil)
		return nil, err
	}
	b.remove(b.present, append(manifest.Files(), b.staying...))
	return manifest, nil
}

// makeRoom chooses the earlier backups that stay, for a new one to make so many.
func (b *backup) makeRoom(keep int) error {
	if keep == 1 {
		return nil
	}
	manifests, err := segment.Manifests(b.dir)
	keep = cmp.Or(keep, max(len(manifests), 1))
	for _, m := range manifests[:min(keep-1, len(manifests))] {
		b.staying = append(b.staying, m.Files()...)
	}
	return err
}

// survey reads what the directory holds, and refuses another index's.
func (b *backup) survey(index segment.ID) (err error) {
	b.present, err = b.dir.List()
	if err != nil {
		return err
	}
	b.present = slices.DeleteFunc(b.present, func(name string) bool { return !segment.Owned(name) })
	if segment.Stranger(b.dir, b.present, index) != "" {
		return errs.Invalid("%s holds another index", b.dir.Path(""))
	}
	// A first backup that was cut short leaves files and no manifest.
	b.old, err = segment.LatestManifest(b.dir, "")
	if errors.Is(err, errs.ErrNoIndex) || errors.Is(err, fs.ErrNotExist) {
		b.old, err = new(segment.Manifest), nil
	}
	if err != nil {
		return err
	}
	return b.old.Schema.Writable()
}

func (b *backup) fill(ctx context.Context, state segment.State, manifest *segment.Manifest) error {
	for i, m := range state.Members {
		e := &manifest.Entries[i]
		old := b.kept(m.Name)
		e.Place = old.Place
		if old.File == "" {
			e.Place = segment.Place{Name: m.Name, File: segment.NewFileName(segment.SegmentFile), Size: m.Size}
			if err := b.put(ctx, e.File, func(w io.Writer) error { return m.CopyTo(ctx, w) }); err != nil {
				return err
			}
		}
		if e.Deletes != "" && e.Deletes != old.Deletes {
			if err := b.put(ctx, e.Deletes, m.Deletes.CopyFileTo); err != nil {
				return err
			}
		}
	}
	if b.bucket != nil {
		return b.bucket.Publish(manifest, b.staying...)
	}
	if err := b.dir.Sync(); err != nil {
		return err
	}
	if err := b.put(ctx, manifest.Name, manifest.Write); err != nil {
		return err
	}
	return b.dir.Sync()
}

// kept returns the earlier backup's entry for a segment if it still opens, and otherwise nothing.
func (b *backup) kept(name segment.ID) segment.Entry {
	for _, e := range b.old.Entries {
		if e.Name == name {
			if set, err := b.old.OpenMember(b.dir, e); err == nil {
				set.Release()
				return e
			}
		}
	}
	return segment.Entry{}
}

// put gives a file its name only once it is whole.
func (b *backup) put(ctx context.Context, name string, write func(io.Writer) error) error {
	if b.bucket != nil { // where no file is seen before the manifest
		if err := writeSynced(b.dir, name, write); err != nil {
			return err
		}
		return b.bucket.Send(ctx, name)
	}
	temp := segment.NewFileName(segment.TempFile)
	b.made = append(b.made, temp)
	if !slices.Contains(b.present, name) {
		b.made = append(b.made, name)
	}
	if err := writeSynced(b.dir, temp, write); err != nil {
		return err
	}
	return b.dir.Rename(temp, name)
}

// remove does its best, the newest file first. What stays is removed by the next backup.
func (b *backup) remove(names, except []string) {
	for _, name := range slices.Backward(names) {
		if !slices.Contains(except, name) {
			_ = b.dir.Remove(name)
		}
	}
}

// Lost is a segment that Salvage could not keep.
type Lost struct {
	File string // of the segment
	Rows int    // that were live in it
	Err  error  // what is wrong
}

// outOfReach tells a bucket that doesn't answer from one that has lost a file.
func outOfReach(dir iopath.Dir, err error) bool {
	_, bucket := dir.(*remote.Dir)
	return bucket && err != nil && !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, fs.ErrNotExist)
}

// Salvage copies the sound segments of from's latest commit to a new index, with what its log has before any
// damage. It returns the rows that it kept, and the files that it could not.
func Salvage(ctx context.Context, from, to iopath.Dir) (rows int, lost []Lost, err error) {
	manifest, err := segment.LatestManifest(from, "")
	if err != nil {
		return 0, nil, err
	}
	if names, err := to.List(); err != nil {
		return 0, nil, err
	} else if slices.ContainsFunc(names, segment.Owned) {
		return 0, nil, errs.Invalid("%s already holds an index", to.Path(""))
	}
	state := segment.State{Schema: manifest.Schema, Checkpoint: manifest.Checkpoint}
	for _, e := range manifest.Entries {
		set, err := manifest.OpenMember(from, e)
		if err == nil {
			defer set.Release()
			err = set.Check(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return 0, nil, ctx.Err()
		case outOfReach(from, err):
			return 0, nil, err
		case err != nil:
			lost = append(lost, Lost{e.File, e.Live, err})
		default:
			state.Members = append(state.Members, set.Members...)
		}
	}
	listed := commitlog.Commit{Set: segment.NewSet(state), Log: commitlog.Tail{File: manifest.Log}}
	defer listed.Set.Release()
	logged, err := listed.Replay(from, nil)
	defer logged.Set.Release()
	if err != nil {
		lost = append(lost, Lost{File: manifest.Log, Err: err})
	}
	state = logged.Set.State
	// A checkpoint would vouch for rows that are gone. That of a collection only says how its ids are spelt.
	if lost != nil && !pointid.IsCollection(state.Checkpoint) {
		state.Checkpoint = nil
	}
	_, err = Backup(ctx, state, to, 1)
	return liveRows(state.Members), lost, err
}
