package service

import (
	"context"
	"errors"
	"time"

	"github.com/segivf/segivf"
)

// Limits on one call.
const (
	MaxPoints     = 100_000 // points written or fetched by id, and hits of one search for groups
	MaxBatch      = 1_000   // searches or operations
	MaxCandidates = 16_384  // of MMR
	MaxDepth      = 64      // nesting of a payload, and steps of a key
)

// Spend accounts for more bytes of memory, or says why they can't be had.
type Spend = func(bytes int) error

// Filter is a filter as a front end took it, whose meaning depends on the collection.
type Filter interface {
	// Compile returns the zero segivf.Filter only if the request had no filter.
	Compile(columns map[string]segivf.Column, indexes Indexes, spend Spend) (segivf.Filter, error)
	// Tests describes its conditions, at any depth.
	Tests() []Test
}

// Call is one request about one collection, which need not exist. It is for one goroutine and one method.
type Call struct {
	Asked Asked // is set by the front end

	service *Service
	ctx     context.Context
	asked   string // the name of a collection, or an alias
	name    string // of the collection
	spend   Spend
	since   time.Time // if it is set, the call must see the writes that were acknowledged before

	*collection // set by find
	using       bool
	writes      bool
	settings    *settings
	columns     map[string]segivf.Column
	documents   embedder
	snapshot    *segivf.Snapshot // set by read
	heaviest    int              // the weight of the largest point that has been written or sent
	walked      int              // the memory of the largest walk over a field's values
	lookups     map[string]*Call // of the collections that searches look points up in, by the names that they use
}

// Begin starts a call. The caller must End it, once it has taken the points that the call returned.
func (s *Service) Begin(ctx context.Context, collection string, spend Spend) *Call {
	return &Call{service: s, ctx: ctx, asked: collection, name: collection, spend: spend}
}

// Leave lets the collection close. The points that the call returned can still be taken, however slowly.
func (c *Call) Leave() {
	if c.using {
		c.using = false
		c.used.setToNow()
		c.service.leave(c.folder)
	}
}

// Failed tells the service of an error that the call, or the taking of its points, has met.
func (c *Call) Failed(err error) {
	if c.collection != nil && errors.Is(err, segivf.ErrCorrupt) && c.folder.open.Load() == c.collection {
		c.service.note(c.folder, c.collection.name, err)
		c.damaged.Store(true)
	}
}

// End releases what the call holds.
func (c *Call) End() {
	c.Leave()
	for _, other := range c.lookups {
		other.End()
	}
	if c.snapshot == nil {
		return
	}
	if err := c.snapshot.Close(); err != nil {
		c.service.Logger.Warn("cannot release a snapshot", "error", err)
	}
}

func (c *Call) find() (err error) {
	if c.service.Closed() {
		return ErrShutDown
	}
	err = c.resolved(func() (err error) {
		c.collection, err = c.use()
		return err
	})
	if err != nil {
		return err
	}
	c.using, c.columns = true, *c.lastColumns.Load()
	c.settings, err = c.currentSettings()
	return err
}

// findToWrite is find for a call that changes the collection.
func (c *Call) findToWrite() error {
	if err := c.service.Writable(); err != nil {
		return err
	}
	c.writes = true
	return c.find()
}

// read fixes the collection as it is now, so that all parts of the answer agree.
func (c *Call) read() (err error) {
	if err := c.find(); err != nil {
		return err
	}
	c.snapshot, err = c.index.Snapshot()
	return err
}

func (c *Call) compile(f Filter) (segivf.Filter, error) {
	if f == nil {
		return segivf.Filter{}, nil
	}
	return f.Compile(c.columns, c.settings.Indexes, c.spend)
}

// spendAtPeak spends for one of several things that are held one at a time. peak is the most that any has taken.
func (c *Call) spendAtPeak(peak *int, bytes int) error {
	if bytes <= *peak {
		return nil
	}
	more := bytes - *peak
	*peak = bytes
	return c.spend(more)
}

// inTurn runs work, which keeps the engine busy, once few enough other calls are doing so.
func (c *Call) inTurn(work func() error) error {
	if err := c.service.turns.Acquire(c.ctx, 1); err != nil {
		return err
	}
	defer c.service.turns.Release(1)
	return work()
}
