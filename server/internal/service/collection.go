package service

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/internal/hidden"
)

// collection is an open index.
type collection struct {
	name   string
	folder *folder
	index  *segivf.Index
	term   int64 // the service's, when it was opened

	// writing is shared by writes, and held alone by one that depends on what is stored.
	writing sync.RWMutex

	// These are a follower's.
	watch     watch
	opened    time.Time // when its opening began
	following sync.Mutex
	refresh   *refresh // under way; guarded by following
	followed  moment   // when the last one began

	used    moment
	damaged atomic.Bool // a call has come upon a damaged file
	taken   atomic.Bool // by another writer
	changed atomic.Bool // since it was measured

	// These are set by measure.
	rows, pointBytes, heap atomic.Int64
	merging                atomic.Bool

	lastColumns  atomic.Pointer[map[string]segivf.Column]
	lastSettings atomic.Pointer[settings]
	lastInfo     atomic.Pointer[Info]
}

func makeCollection(ctx context.Context, path string, s *settings, columns map[string]segivf.Column) error {
	index, err := segivf.Open(path, segivf.Options{Columns: columns, Create: true})
	if err != nil {
		return err
	}
	s.stored.collection = true
	return errors.Join(s.commit(ctx, index), index.Close())
}

func (s *Service) openCollection(ctx context.Context, f *folder, name string, follow bool) (_ *collection, err error) {
	c := &collection{name: name, folder: f, term: s.term.Load()}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.close())
		}
	}()
	o := s.Engine
	o.ReadOnly = follow
	o.Logger = s.Logger.With("folder", f.base)
	o.Events.MergeStarted = func(segivf.Event) { c.merging.Store(true) }
	o.Events.Failed = func(e segivf.Event) {
		if errors.Is(e.Err, segivf.ErrCorrupt) {
			s.note(f, name, e.Err)
		}
	}
	c.opened = time.Now()
	c.followed.set(c.opened)
	c.index, c.watch, err = s.home.open(ctx, f.base, o)
	if err != nil {
		return nil, err
	}
	hidden.Of(c.index).UsePointIDs()
	if _, err := storedOf(c.index).nameIn(f.base); err != nil {
		return nil, err
	}
	if !o.ReadOnly {
		if err := c.restoreRoles(); err != nil {
			return nil, err
		}
	}
	c.loadColumns()
	c.lastInfo.Store(&Info{})
	c.used.setToNow()
	c.measure()
	return c, nil
}

// loadColumns notes the index's columns, which may have changed.
func (c *collection) loadColumns() { c.lastColumns.Store(new(c.index.Columns())) }

func (c *collection) close() (err error) {
	if c.index != nil {
		err = c.index.Close()
	}
	if c.follows() {
		err = errors.Join(err, c.watch.Close())
	}
	return err
}

// follows reports whether the index is open read-only.
func (c *collection) follows() bool { return c.watch != nil }

// What the parts of an open collection take of the heap, with the collector's headroom, in bytes.
// TestOpenCollectionsAreCounted measures them.
const (
	OpenCost      = 64 << 10 // the least that one takes
	dimensionCost = 64
	segmentCost   = 16 << 10
	cellCost      = 64
)

// measure notes the collection's size. That takes time in proportion to its cells.
func (c *collection) measure() {
	c.changed.Store(false)
	stats := c.index.Stats()
	c.rows.Store(int64(stats.Rows))
	c.pointBytes.Store(stats.Bytes / int64(max(stats.Rows+stats.Deleted, 1)))
	c.merging.Store(stats.MergesRunning > 0)

	heap := int64(OpenCost + segmentCost*len(stats.Segments))
	for _, column := range *c.lastColumns.Load() {
		heap += int64(dimensionCost * column.Dim)
	}
	for _, segment := range stats.Segments {
		for _, column := range segment.Columns {
			heap += int64(cellCost * column.Cells)
		}
		// A writer's segments in memory are in the budget for writes.
		if segment.File == "" && c.follows() {
			heap += 2 * segment.Bytes
		}
	}
	c.heap.Store(heap)
}

// wrote notes a write, whose heaviest point stands for them all until the collection is next measured.
func (c *collection) wrote(heaviest int) {
	c.changed.Store(true)
	if size := int64(heaviest / 2); size > c.pointBytes.Load() { // a weight has the collector's headroom
		c.pointBytes.Store(size)
	}
}
