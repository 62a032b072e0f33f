package segivf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/writer"
)

// Backup makes dir an index that holds exactly what is visible now, while writes and searches go on.
// If dir holds an earlier backup of this index, only new files are copied, and a ReadOnly index on
// dir follows it. After an error, dir holds what it held before. A dir with another index is refused.
func (v view) Backup(ctx context.Context, dir string) error {
	_, err := v.BackupTo(ctx, Location{Path: dir}, 1)
	return err
}

// BackupTo is Backup to a directory or a bucket, which keeps so many generations, this one included. They share their
// files. It returns the new generation: that of the index, or one more than the last backup's if that is higher.
// A keep of 0 means as many as are there, so that forgetting the number costs no backup.
// In a bucket, the last step may have been taken in spite of an error.
func (v view) BackupTo(ctx context.Context, to Location, keep int) (generation uint64, err error) {
	if keep < 0 {
		return 0, errs.Invalid("cannot keep %d backups", keep)
	}
	err = v.read(ctx, func(r reader.Reader) error {
		return to.writing(ctx, r.Index, func(target iopath.Dir) error {
			manifest, err := writer.Backup(ctx, *r.State, target, keep)
			if err == nil {
				generation = manifest.Generation
			}
			return err
		})
	})
	return generation, err
}

// BackupInfo describes one generation of a backup.
type BackupInfo struct {
	Generation uint64    `json:"generation"`
	Time       time.Time `json:"time"`
	Rows       int       `json:"rows"`
	Bytes      int64     `json:"bytes"` // of its segments, which others may share
}

// Backups lists the generations that BackupTo has kept, newest first. Where there is no index, the list is empty.
func (l Location) Backups(ctx context.Context) (backups []BackupInfo, err error) {
	dir, manifests, err := l.manifests(ctx)
	for _, m := range manifests {
		stamp, err := dir.(iopath.LogDir).Stamp(m.Name)
		if err != nil {
			continue // a new backup has just dropped it
		}
		one := BackupInfo{Generation: m.Generation, Time: time.Unix(0, stamp.Modified)}
		for _, e := range m.Entries {
			one.Rows, one.Bytes = one.Rows+e.Live, one.Bytes+e.Size
		}
		backups = append(backups, one)
	}
	return backups, err
}

func (l Location) manifests(ctx context.Context) (iopath.Dir, []*segment.Manifest, error) {
	dir, err := l.reading(ctx)
	if err != nil {
		return nil, nil, err
	}
	manifests, err := segment.Manifests(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return dir, manifests, err
}

// OpenBackup opens one of the generations that Backups lists, read-only. To restore it, back it up to where it is
// wanted. Open gives the newest, and as a writer drops the others.
func (l Location) OpenBackup(ctx context.Context, generation uint64, o Options) (*Index, error) {
	o.ReadOnly = true
	if err := o.fill(); err != nil {
		return nil, err
	}
	dir, manifests, err := l.manifests(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(manifests, func(m *segment.Manifest) bool { return m.Generation == generation })
	if at < 0 {
		return nil, fmt.Errorf("%w of generation %d in %s", ErrNoIndex, generation, l)
	}
	return open(oneCommit{dir, slices.Sorted(slices.Values(manifests[at].Files()))}, o)
}

// oneCommit is a directory that lists only the files of one manifest.
type oneCommit struct {
	iopath.Dir
	names []string
}

func (d oneCommit) List() ([]string, error) { return slices.Clone(d.names), nil }

// LostSegment is a segment that Salvage could not keep, or the end of a log, whose Rows are unknown and 0.
type LostSegment struct {
	File string
	Rows int // that were live in it
	Err  error
}

// SalvageReport says what Salvage kept and what it could not.
type SalvageReport struct {
	Rows int
	Lost []LostSegment
}

// Salvage copies the undamaged segments of the index in from to a new index in to. It needs the
// manifest to be sound, and changes nothing in from. If rows are lost, so is the checkpoint.
func Salvage(ctx context.Context, from, to string) (report SalvageReport, err error) {
	if err := cmp.Or(checkPath(from), checkPath(to)); err != nil {
		return report, err
	}
	return Location{Path: from}.Salvage(ctx, Location{Path: to})
}

// Salvage is the function of that name, for directories and buckets.
func (l Location) Salvage(ctx context.Context, to Location) (report SalvageReport, err error) {
	from, err := l.reading(ctx)
	if err != nil {
		return report, err
	}
	if _, err := segment.LatestManifest(from, ""); err != nil {
		return report, err
	}
	err = to.writing(ctx, 0, func(target iopath.Dir) error {
		rows, lost, err := writer.Salvage(ctx, from, target)
		for _, one := range lost {
			report.Lost = append(report.Lost, LostSegment(one))
		}
		report.Rows = rows
		return err
	})
	return report, err
}
