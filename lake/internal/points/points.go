// Package points shows a table as one of the server's collections, and follows its snapshots.
//
// The rows' ids and payloads are copied into local segments of the engine, which therefore answers filters, texts,
// scrolls and facets as it does for any index. The vectors stay where they are: the segments' state has them as its
// Outside, which the table's Searcher serves.
package points

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf/codec"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/hosted"
	"github.com/segivf/segivf/lake/internal/search"
	"github.com/segivf/segivf/segment"
)

// Snapshot is one that a searcher has loaded. It stays open until Done.
type Snapshot struct {
	*search.Searcher
	ID, IndexSnapshot string
	Warnings          []string
	Done              func()
}

// Searcher is a *lake.Searcher.
type Searcher interface {
	Refresh(context.Context) error
}

// SnapshotOf returns the one that a Searcher is at. Package lake sets it when it is initialised.
var SnapshotOf func(Searcher) (Snapshot, error)

// Options say what a collection shows of a table, and how it is kept fresh.
type Options struct {
	Name string
	// Columns are those of the payload, or nil for the default. Text names those whose words can be searched.
	Columns, Text []string
	Language      string
	Recall        float64
	// Poll is the time from one look at the table to the next.
	Poll time.Duration
	// Index, unless it is nil, builds or refreshes the index for a metric. It rests for IndexEvery after each time.
	Index      func(context.Context, codec.Metric) error
	IndexEvery time.Duration
	Log        *slog.Logger
}

// Collection is a table that is being followed.
type Collection struct {
	options  Options
	searcher Searcher
	metric   codec.Metric // the searcher's, which stays
	current  segment.Current

	asked   chan chan error // by those who wait for a poll that has yet to begin
	stale   chan struct{}   // tells the indexer of work
	life    context.Context
	stop    context.CancelFunc
	working sync.WaitGroup

	polled, pollFailures, indexFailures atomic.Int64
}

// Open reads the searcher's snapshot. The context bounds only that.
func Open(ctx context.Context, s Searcher, o Options) (*Collection, error) {
	c := &Collection{options: o, searcher: s, asked: make(chan chan error), stale: make(chan struct{}, 1)}
	c.polled.Store(time.Now().Unix())
	if err := c.move(ctx); err != nil {
		return nil, err
	}
	c.metric = c.shown().Plan().Index.Spec.Metric
	c.life, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	return c, nil
}

// Follow begins to poll the table and to refresh its index, until Close. Nothing is logged before.
func (c *Collection) Follow() {
	c.report(new(version))
	c.working.Go(c.keepPolling)
	if c.options.Index != nil {
		c.working.Go(c.keepIndexing)
	}
}

// Close abandons a build that is under way. Requests that have begun can finish.
func (c *Collection) Close() {
	c.stop()
	c.working.Wait()
	c.current.Replace(nil)
}

// Hosted returns the collection as a server takes it.
func (c *Collection) Hosted() hosted.Collection {
	return hosted.Collection{Name: c.options.Name, Current: &c.current, CatchUp: c.catchUp, Series: c.series}
}

func (c *Collection) series() []hosted.Series {
	var unindexed int64
	if set, err := c.current.Acquire(); err == nil {
		unindexed = int64(len(set.Outside.(*version).Plan().Scan))
		set.Release()
	}
	return []hosted.Series{
		{Name: "table_poll_success_timestamp_seconds", Value: c.polled.Load(),
			Help: "When the last good look at the table began."},
		{Name: "table_poll_failures_total", Value: c.pollFailures.Load(), Help: "Looks at the table that failed."},
		{Name: "table_index_failures_total", Value: c.indexFailures.Load(), Help: "Builds of the index that failed."},
		{Name: "table_scanned_files", Value: unindexed, Help: "Data files that no shard answers for."},
	}
}

// move shows the searcher's snapshot, unless that is already done. After an error the last one is still shown.
func (c *Collection) move(ctx context.Context) error {
	s, err := SnapshotOf(c.searcher)
	if err != nil {
		return err
	}
	last := c.shown()
	if s.Searcher == last.Searcher {
		s.Done()
		return nil
	}
	set, err := newVersion(ctx, s, c.options, last)
	if err != nil {
		return err
	}
	c.current.Replace(set)
	// A shard that is opened on first use fails after its snapshot has been shown.
	damaged := !s.Sound() || last.Searcher != nil && !last.Sound()
	if s.ID != s.IndexSnapshot || len(s.Warnings) > 0 || damaged {
		select {
		case c.stale <- struct{}{}:
		default:
		}
	}
	return nil
}

// shown returns the version that is shown, or an empty one. Only the goroutine that moves may call it.
func (c *Collection) shown() *version {
	if set := c.current.Peek(); set != nil {
		return set.Outside.(*version)
	}
	return new(version)
}

// report logs how the version that is shown differs from an earlier one.
func (c *Collection) report(last *version) {
	v, log := c.shown(), c.options.Log
	if v.ID != last.ID || v.IndexSnapshot != last.IndexSnapshot {
		log.Info("serving", "snapshot", v.ID, "index_snapshot", v.IndexSnapshot)
	}
	if len(v.Warnings) > 0 && !slices.Equal(v.Warnings, last.Warnings) {
		log.Warn("the snapshot is served with warnings", "warnings", v.Warnings)
	}
	if v.hidden > last.hidden {
		log.Warn("ids are repeated, and only the last row of each is a point", "hidden_rows", v.hidden)
	}
}

// keepPolling logs a failure only when it differs from the one before.
func (c *Collection) keepPolling() {
	var failure string
	for {
		var waiting []chan error
		select {
		case <-c.life.Done():
			return
		case <-time.After(c.options.Poll):
		case reply := <-c.asked:
			waiting = append(waiting, reply)
		}
		for more := true; more; {
			select {
			case reply := <-c.asked:
				waiting = append(waiting, reply)
			default:
				more = false
			}
		}
		err := c.poll()
		for _, reply := range waiting {
			reply <- err
		}
		switch {
		case c.life.Err() != nil:
		case err != nil && err.Error() != failure:
			failure = err.Error()
			c.options.Log.Error("cannot follow the table, and the last snapshot is still served", "error", err)
		case err == nil && failure != "":
			failure = ""
			c.options.Log.Info("following the table again")
		}
	}
}

func (c *Collection) poll() error {
	began, last := time.Now(), c.shown()
	err := c.searcher.Refresh(c.life)
	if err == nil {
		err = c.move(c.life)
	}
	if err != nil {
		c.pollFailures.Add(1)
		return err
	}
	c.polled.Store(began.Unix())
	c.report(last)
	return nil
}

// catchUp waits for a poll that begins after the call.
func (c *Collection) catchUp(ctx context.Context) error {
	reply := make(chan error, 1)
	for asked := c.asked; ; asked = nil {
		select {
		case asked <- reply:
		case err := <-reply:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return errs.ErrClosed
		}
	}
}

// After a build has failed, the pause before the next doubles from the first of these to the second. A shorter one
// would read a table with a bad row again and again.
const firstPause, longestPause = time.Second, 5 * time.Minute

func (c *Collection) keepIndexing() {
	for {
		select {
		case <-c.life.Done():
			return
		case <-c.stale:
		}
		for pause := firstPause; !c.index(); pause = min(2*pause, longestPause) {
			if !c.rest(max(pause, c.options.IndexEvery)) {
				return
			}
		}
		_ = c.catchUp(c.life) // A failure is logged, and the next poll tries again.
		c.rest(c.options.IndexEvery)
	}
}

// index reports whether a build has succeeded.
func (c *Collection) index() bool {
	err := c.options.Index(c.life, c.metric)
	if err != nil && c.life.Err() == nil {
		c.indexFailures.Add(1)
		c.options.Log.Error("cannot refresh the index, so searches scan the new files", "error", err)
	}
	return err == nil
}

// rest reports false if the collection closes first.
func (c *Collection) rest(pause time.Duration) bool {
	select {
	case <-c.life.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
