// Package writer owns all change to an index.
//
// Writes collect in a buffer, keyed by id. A flush builds a segment from it, and then in one step
// adds that segment to the current set and deletes the buffer's ids from the others. So every set
// holds whole batches, in order. A small commit appends the rows that have changed to a log, and any
// other writes a manifest of the current set.
//
// Four parts each own their state and their lock, and a Writer puts their steps in order:
//
//	buffers    the writes that no set holds yet
//	scheduler  which merges and chores run, and when failed ones are tried again
//	sets       the current set, and its commits
//	files      which files are still needed, and which can be trusted
//
// A part may call those below it in this list, and never one above.
//
// The package may change between releases.
package writer

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/segment"
)

// Config is how a Writer runs. No field but Budget and Events may be left zero.
type Config struct {
	Dir     iopath.Dir
	Reads   *iopath.Reads
	Memory  int64   // a bound on this writer's heap
	Budget  *Budget // a bound on all the writers that share it
	Workers int
	Logger  *slog.Logger
	Events  Events
	Clock   func() time.Time // by which rows expire
}

// Writer is the one writer of an index. It is safe for concurrent use.
type Writer struct {
	Config
	Current segment.Current // sets replaces it

	lock    io.Closer
	life    *lifetime
	account *account
	meter   meter

	buffers   *buffers
	scheduler *scheduler
	sets      *sets
	files     *files

	// Where several are held, they are taken in this order, and before any part's lock.
	// The columns change only under flushing.
	compacting, committing, flushing gate

	reviews reviews

	watching    atomic.Bool // for expired rows
	expiryTimer atomic.Pointer[time.Timer]
}

// gate is a mutex whose wait can be cancelled.
type gate = *semaphore.Weighted

func newGate() gate { return semaphore.NewWeighted(1) }

// holding runs work inside the gates.
func holding(ctx context.Context, work func(context.Context) error, gates ...gate) error {
	for _, g := range gates {
		if err := g.Acquire(ctx, 1); err != nil {
			return err
		}
		defer g.Release(1)
	}
	return work(ctx)
}

// call runs one of the writer's methods inside the gates. Close interrupts it, and waits for it.
func (w *Writer) call(ctx context.Context, work func(context.Context) error, gates ...gate) error {
	return w.life.run(ctx, func(ctx context.Context) error { return holding(ctx, work, gates...) })
}

// Open locks the directory and opens its latest commit. choose is given that commit's schema, or
// nil if there is no index yet. It returns the schema to go on with, or refuses.
func Open(config Config, choose func(stored *segment.Schema) (segment.Schema, error)) (*Writer, error) {
	lock, err := config.Dir.Lock()
	if err != nil {
		return nil, err
	}
	if config.Budget == nil {
		config.Budget = privateBudget(config.Memory)
	}
	config.Memory = min(config.Memory, config.Budget.memory)
	w := &Writer{Config: config, lock: lock, life: newLifetime()}
	w.compacting, w.committing, w.flushing = newGate(), newGate(), newGate()
	w.account = w.Budget.open(w.Memory, func(ctx context.Context) error { return w.call(ctx, w.flushIfFull) })
	w.account.release = func() {
		w.sets.wantManifest()
		w.scheduler.poke()
	}
	w.files = newFiles(w.Dir, w.Logger, w.life)
	w.sets = &sets{current: &w.Current, files: w.files, reads: w.Reads, account: w.account, now: w.Clock}
	w.scheduler = newScheduler(w.life, &w.Current, w.Budget.slots, w)
	w.buffers = newBuffers(&w.Current, w.account)
	w.buffers.now = w.Clock
	if err := w.load(choose); err != nil {
		w.life.end()
		w.sets.close()
		w.account.close()
		return nil, errors.Join(err, lock.Close())
	}
	w.reviews.unseen = map[segment.ID]int{}
	w.reviews.first.Store(len(w.Current.Peek().Members) > 0)
	w.scheduler.poke() // for what the last Close cut short
	return w, nil
}

func (w *Writer) load(choose func(*segment.Schema) (segment.Schema, error)) error {
	last, err := w.sets.load(choose)
	if err != nil {
		return err
	}
	manifest := ""
	if last.Manifest != nil {
		manifest = last.Manifest.Name
	}
	if err := w.files.adoptLeftovers(w.Current.Peek().Index, manifest); err != nil {
		return err
	}
	if last.Torn > 0 {
		w.Logger.Warn("dropping the unfinished end of a log", "log", w.Dir.Path(last.Log.File), "bytes", last.Torn)
	}
	_, appends := w.Dir.(iopath.LogDir)
	if manifest == "" || last.Log.File != "" && !appends {
		return w.commitIf(w.life.ctx, pending)
	}
	// A writer that was killed may not have synced the commit that this one has opened. It must
	// be durable before the one before it goes.
	if last.Log.File != "" {
		if err := w.files.append(last.Log.File, last.Log.Size+last.Torn, nil); err != nil {
			return err
		}
	}
	if err := w.files.syncDir(nil); err != nil {
		return err
	}
	w.files.sweep()
	return nil
}

// Commit makes all that has been written visible and durable. Callers who wait together share one
// commit. After an error nothing is lost, and a later Commit writes again whatever is in doubt.
func (w *Writer) Commit(ctx context.Context) error {
	wanted := progress{w.buffers.batches.Load(), w.sets.progress().changes}
	return w.call(ctx, func(ctx context.Context) error {
		if !w.sets.committed(wanted) {
			if err := w.commit(ctx); err != nil {
				return err
			}
		}
		return w.sets.confirm(ctx, wanted.batches)
	}, w.committing)
}

// commit refreshes and commits. The caller holds committing, or is alone.
func (w *Writer) commit(ctx context.Context) error {
	var begun *attempt
	err := holding(ctx, func(ctx context.Context) error {
		if err := w.flushAnd(ctx, w.sets.logEarly); err != nil {
			w.sets.abandonEarly()
			return err
		}
		begun = w.sets.begin(pending)
		return nil
	}, w.flushing)
	if err != nil {
		return err
	}
	return w.finish(ctx, begun)
}

// commitUpkeep commits what merges and chores have done, if that makes no write durable.
func (w *Writer) commitUpkeep(ctx context.Context) error {
	return holding(ctx, func(ctx context.Context) error { return w.commitIf(ctx, onlyUpkeep) }, w.committing)
}

func (w *Writer) commitIf(ctx context.Context, wanted func(lag) bool) error {
	return w.finish(ctx, w.sets.begin(wanted))
}

func (w *Writer) finish(ctx context.Context, begun *attempt) error {
	event, err := w.sets.finish(ctx, begun)
	w.files.sweep()
	if event != nil {
		w.meter.add(func(t *Totals) { t.Commits++ })
		w.report("committed", w.Events.Committed, *event)
		if pending(w.sets.lag()) { // a merge may have ended meanwhile
			w.scheduler.poke()
		}
		w.account.freeSegments()
	}
	return err
}

// Rollback discards all that was written since the last commit. If a failed commit may have
// reached the disk, it overrules that with a new one; after an error there, only that is left to do.
func (w *Writer) Rollback(ctx context.Context) error {
	return w.call(ctx, func(ctx context.Context) error {
		if w.sets.lag().writes {
			defer w.scheduler.pause()()
			clear(w.reviews.unseen) // a centre that has moved since the commit moves back
		}
		w.buffers.discard(w.sets.rollBack)
		return w.commitIf(ctx, func(l lag) bool { return l.doubt })
	}, w.committing, w.flushing)
}

// AwaitIdle retries at once whatever has failed, and waits until no background work is running.
func (w *Writer) AwaitIdle(ctx context.Context) error {
	return w.call(ctx, func(ctx context.Context) error {
		w.files.sweep()
		w.sets.expire()
		return w.scheduler.awaitIdle(ctx)
	})
}

// Close stops the merges, commits with a manifest that has no log, and releases the lock, even if the commit fails.
func (w *Writer) Close() error {
	if !w.life.end() {
		return errs.ErrClosed
	}
	if timer := w.expiryTimer.Load(); timer != nil {
		timer.Stop()
	}
	w.sets.wantManifest()
	err := w.commit(context.Background())
	w.buffers.discard(func(uint64) { w.sets.close() })
	w.account.close()
	w.files.sweep()
	return errors.Join(err, w.lock.Close())
}
