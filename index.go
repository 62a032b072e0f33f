package segivf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/segivf/segivf/audit"
	"github.com/segivf/segivf/commitlog"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/internal/pointid"
	"github.com/segivf/segivf/internal/simd"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/reader"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/writer"
)

// Index is an open index. It is safe for concurrent use, keeps none of the caller's slices or maps,
// and hands out none of its own memory. Its reading methods see all that was written before the
// last Refresh, and never a part of a batch.
type Index struct {
	view
	hiddenOfIndex
	dir    iopath.Dir
	owner  owner
	writer *writer.Writer // nil if read-only

	stop    context.CancelFunc
	ticking sync.WaitGroup
}

// owner keeps an index's current set: a writer, or a follower of one.
type owner interface {
	Refresh(context.Context) error
	Close() error
}

// checkPath keeps an unset variable from meaning the working directory, and a URL from meaning a folder in it.
func checkPath(path string) error {
	if path == "" {
		return errs.Invalid("the directory's path is empty")
	}
	return iopath.CheckPath(path)
}

// Open opens the index in dir. If there is none and the options give a column or say Create, it
// creates one, with the directory. Files in dir that are not the index's are left alone.
// Only one Index at a time may write to a directory; any number may be ReadOnly.
func Open(dir string, o Options) (*Index, error) {
	if err := o.fill(); err != nil {
		return nil, err
	}
	if err := checkPath(dir); err != nil {
		return nil, err
	}
	d := iopath.OS(dir)
	// Look before locking, so that a mistaken path or option leaves nothing behind.
	names, err := d.List()
	if errors.Is(err, fs.ErrNotExist) || err == nil && !slices.ContainsFunc(names, segment.Owned) {
		if !o.creates() {
			return nil, fmt.Errorf("%w in %s", ErrNoIndex, dir)
		}
		if _, err := o.create(); err != nil {
			return nil, err
		}
		if err := iopath.MakeDir(dir); err != nil {
			return nil, err
		}
	}
	return open(d, o)
}

// open takes options that have been filled.
func open(dir iopath.Dir, o Options) (*Index, error) {
	if err := simd.Err(); err != nil {
		return nil, err
	}
	ix := newIndex()
	ix.dir, ix.reads = dir, o.newReads()
	attach := ix.write
	if o.ReadOnly {
		attach = ix.follow
	}
	if err := attach(dir, &o); err != nil {
		ix.reads.Close()
		return nil, err
	}
	ix.current.Clock = o.Clock
	ix.ids.padded = pointid.IsCollection(ix.Checkpoint())
	if o.ClientIDs {
		ix.ids.form = clientIDs
	}
	if err := ix.takeRoles(&o); err != nil {
		err = errors.Join(err, ix.owner.Close())
		ix.reads.Close()
		return nil, err
	}
	if o.Audit > 0 {
		ix.audit = audit.New(o.Audit, auditBudget, o.Logger)
	}
	var ctx context.Context
	ctx, ix.stop = context.WithCancel(context.Background())
	if o.RefreshInterval > 0 {
		ix.ticking.Go(func() { ix.tick(ctx, &o) })
	}
	return ix, nil
}

func (ix *Index) write(dir iopath.Dir, o *Options) (err error) {
	config := writer.Config{
		Dir: dir, Reads: ix.reads, Memory: o.MemoryBudget, Workers: o.Workers,
		Logger: o.Logger, Events: o.Events.inner(), Clock: o.Clock,
	}
	if o.Resources != nil {
		config.Budget = o.Resources.writes
	}
	ix.writer, err = writer.Open(config, func(stored *segment.Schema) (segment.Schema, error) {
		return o.choose(dir.Path(""), stored)
	})
	if err == nil {
		ix.owner, ix.current = ix.writer, &ix.writer.Current
	}
	return err
}

func (ix *Index) follow(dir iopath.Dir, o *Options) error {
	f, err := reader.Follow(dir, ix.reads)
	if err != nil {
		return err
	}
	if _, err := o.check(dir.Path(""), f.Current.Peek().Schema); err != nil {
		return errors.Join(err, f.Close())
	}
	ix.owner, ix.current = f, &f.Current
	return nil
}

func (ix *Index) tick(ctx context.Context, o *Options) {
	ticker := time.NewTicker(o.RefreshInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := ix.Refresh(ctx); err != nil && ctx.Err() == nil {
			o.Logger.Error("refresh failed", "error", err)
			if o.Events.Failed != nil {
				o.Events.Failed(Event{Err: err})
			}
		}
	}
}

// change runs a method of the writer, if there is one.
func (ix *Index) change(ctx context.Context, do func(*writer.Writer, context.Context) error) error {
	if ix.writer == nil {
		return ErrReadOnly
	}
	return do(ix.writer, ctx)
}

// Write applies a batch whole. After an error, which is a *RowError if one operation is to blame,
// none of it is applied. The batch becomes visible with the next Refresh or Commit, or sooner if
// the memory budget forces a flush. Write waits while merges have fallen far behind, and fails while
// the budget is full and the disk refuses that flush.
func (ix *Index) Write(ctx context.Context, b *Batch) error {
	return ix.change(ctx, func(w *writer.Writer, ctx context.Context) error {
		stored := b.batch
		if ix.ids.form != storedIDs {
			err := ix.read(ctx, func(r reader.Reader) (err error) {
				stored, err = ix.ids.batch(r, stored)
				return err
			})
			if err != nil {
				return err
			}
		}
		return blame(w.Write(ctx, stored), b.batch)
	})
}

// Upsert writes a batch that adds documents, or replaces those with the same ids.
func (ix *Index) Upsert(ctx context.Context, docs ...Doc) error {
	var b Batch
	b.Upsert(docs...)
	return ix.Write(ctx, &b)
}

// Delete writes a batch that deletes documents. An id that is absent is no error.
func (ix *Index) Delete(ctx context.Context, ids ...string) error {
	var b Batch
	b.Delete(ids...)
	return ix.Write(ctx, &b)
}

// Refresh makes all earlier writes visible, but not durable. A small one touches no file.
// On a ReadOnly index it moves to the latest commit.
func (ix *Index) Refresh(ctx context.Context) error { return ix.owner.Refresh(ctx) }

// Commit makes all earlier writes visible and durable. A small one takes one sync, which concurrent calls share.
// After an error the writes are still pending: Commit again, or Rollback. A crash at that point
// leaves either the last commit or the failed one, whole.
func (ix *Index) Commit(ctx context.Context) error { return ix.change(ctx, (*writer.Writer).Commit) }

// Rollback discards every write since the last commit, whichever goroutine made it. After a failed
// Commit it may have to write, so that a crash cannot bring that commit back; if it fails, call it again.
func (ix *Index) Rollback(ctx context.Context) error {
	return ix.change(ctx, (*writer.Writer).Rollback)
}

// Compact refreshes, and then merges down to at most n segments with no deleted rows. It commits
// no write: the result is durable at once if all writes were, and otherwise with the next Commit.
// Merges run by themselves, so Compact is only for the last bit of speed in an index at rest.
func (ix *Index) Compact(ctx context.Context, n int) error {
	return ix.change(ctx, func(w *writer.Writer, ctx context.Context) error { return w.Compact(ctx, n, false) })
}

// CompactOptions says what CompactWith does.
type CompactOptions struct {
	// Segments is the most segments to leave. The default is 1.
	Segments int
	// Recentre moves each learnt centre to the mean of its live vectors, unless it is nearly there, and encodes
	// them again. That rounds Int8 vectors once more. A centre that is far off moves without being asked.
	Recentre bool
}

// CompactWith is Compact, with options.
func (ix *Index) CompactWith(ctx context.Context, o CompactOptions) error {
	return ix.change(ctx, func(w *writer.Writer, ctx context.Context) error {
		return w.Compact(ctx, cmp.Or(o.Segments, 1), o.Recentre)
	})
}

// Check reads through the last commit, as Open would now find it, and every other visible segment.
// Its error names each file that is damaged or missing.
func (ix *Index) Check(ctx context.Context) error {
	return ix.inspect(func(r reader.Reader) error {
		dir, done, err := uncached(ctx, ix.dir)
		if err != nil {
			return err
		}
		defer done()
		last, err := commitlog.Load(dir, commitlog.Commit{}, nil)
		if err != nil {
			return errors.Join(err, r.Check(ctx))
		}
		stored := last.Set
		defer stored.Release()
		if last.Log.File != "" && stored.Generation < r.Generation {
			err = errs.Corrupt(ix.dir.Path(last.Log.File), "it has lost generation %d", r.Generation)
		}
		all := stored.Clone()
		for _, m := range r.Members {
			if !slices.ContainsFunc(stored.Members, func(s segment.Member) bool { return s.Place == m.Place }) {
				all.Members = append(all.Members, m)
			} else {
				err = errors.Join(err, m.Deletes.Verify())
			}
		}
		return errors.Join(err, all.Check(ctx))
	})
}

// Close stops the merges, commits, and releases the directory, even if the commit fails.
// It doesn't wait for searches or snapshots, which go on working.
func (ix *Index) Close() error {
	ix.stop()
	ix.ticking.Wait()
	if ix.audit != nil {
		ix.audit.Close()
	}
	err := ix.owner.Close()
	if !errors.Is(err, ErrClosed) {
		ix.reads.Close()
	}
	return err
}

// Snapshot is a fixed view of an index. It keeps its segments' disk space until it is closed,
// and outlives its Index. It is safe for concurrent use.
type Snapshot struct {
	view
	hiddenOfSnapshot
}

// Snapshot returns what is visible now. The caller closes it.
func (ix *Index) Snapshot() (s *Snapshot, err error) {
	err = ix.read(context.Background(), func(r reader.Reader) error {
		s = &Snapshot{view: view{current: new(segment.Current), reads: ix.reads, audit: ix.audit, ids: ix.ids}}
		*hidden.Of(s) = moreOfView{&s.view}
		s.current.Replace(segment.NewSet(*r.State))
		return nil
	})
	return s, err
}

// Close releases the snapshot. Later calls do nothing.
func (s *Snapshot) Close() error {
	s.current.Replace(nil)
	return nil
}

// Generation returns the number of the last commit that is visible, or 0 after Close. It grows with each commit, also
// across writers. So after Commit it can be given to WaitFor in another process.
func (v view) Generation() uint64 {
	set, err := v.current.Acquire()
	if err != nil {
		return 0
	}
	defer set.Release()
	return set.Generation
}

// The pause between the refreshes of WaitFor doubles from the first to the last. Shorter ones cost more requests.
const (
	firstWait = 5 * time.Millisecond
	lastWait  = 200 * time.Millisecond
)

// WaitFor returns once the commit of a generation is visible, or the context ends. A ReadOnly index refreshes until
// then, and makes no request if it has that commit already.
func (ix *Index) WaitFor(ctx context.Context, generation uint64) error {
	for pause := firstWait; ; pause = min(2*pause, lastWait) {
		if ix.writer == nil && ix.Generation() < generation {
			if err := ix.Refresh(ctx); err != nil {
				return err
			}
		}
		switch now := ix.Generation(); {
		case now == 0:
			return ErrClosed
		case now >= generation:
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
