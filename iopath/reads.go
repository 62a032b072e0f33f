package iopath

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
)

// A Path is a way to read fine records. Results never depend on it.
type Path uint8

const (
	// Auto reads through the mapping while the records are in memory, and in
	// batches when they are not, don't fit, or memory is under pressure.
	Auto Path = iota
	// Mapped always reads through the mapping, with no prefetch.
	Mapped
	// Ring always reads in batches: by io_uring, or else by prefetching.
	Ring
)

// Config sets up one index's reads. The zero value is the default.
type Config struct {
	Path Path
	// Memory is how many bytes this index's coarse and fine sections may count
	// on. The cgroup's and the host's limits apply too; 0 means only those.
	Memory int64
	// Shared, if it is not nil, takes the place of Memory.
	Shared *Budget
	// NoPin turns off the pinned copies of coarse sections.
	NoPin bool
	// Logger hears of switches, and once of a refused ring. It may be nil.
	Logger *slog.Logger
}

// Stats describes how an index is being read.
type Stats struct {
	Path        string // "mmap", "uring", or "prefetch" where the ring is refused
	Reason      string
	Switches    int64 // changes between mapped and batched reads
	PinnedBytes int64
}

// Reads chooses how one index's fine records are read, reads them in batches,
// and pins its coarse sections. It is safe for concurrent use. All Reads of a
// process share one goroutine and a few rings, which go with the last of them.
type Reads struct {
	gov    *governor
	config Config
	budget *Budget

	reason           atomic.Uint32
	switches, pinned atomic.Int64
	reads, misses    atomic.Int64 // batched records, and how many came from disk
	noticed          atomic.Bool

	// Guarded by gov.mu.
	closed  bool
	tiers   map[*Tier]struct{}
	need    int64 // fine bytes, and coarse bytes that have no pin
	chooser chooser
}

// NewReads returns a Reads with no tiers. The caller must close it.
func NewReads(config Config) *Reads { return processGovernor.newReads(config) }

func (g *governor) newReads(config Config) *Reads {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	budget := cmp.Or(config.Shared, NewBudget(config.Memory, 0))
	r := &Reads{gov: g, config: config, budget: budget, tiers: map[*Tier]struct{}{}}
	g.join(r)
	switch config.Path {
	case Mapped:
		r.reason.Store(uint32(reasonForcedMapped))
	case Ring:
		r.reason.Store(uint32(reasonForcedRing))
		r.checkRing()
	}
	return r
}

// Close ends the background work for r. The path then stays as it is, finished
// pins last until their tiers close, and every method remains safe to call.
func (r *Reads) Close() { r.gov.leave(r) }

// Direct reports whether records should simply be read through the mapping,
// without Fetch.
func (r *Reads) Direct() bool { return !reason(r.reason.Load()).batched() }

// Aside returns a Reads for background work on r's tiers, which needs no closing and has no say in r's choice of
// path. Page faults count against the whole process, so it reads in batches unless all the records are in memory.
func (r *Reads) Aside() *Reads {
	aside := &Reads{gov: r.gov, config: r.config, budget: r.budget}
	aside.noticed.Store(true)
	aside.reason.Store(r.reason.Load())
	r.gov.mu.Lock()
	defer r.gov.mu.Unlock()
	if r.config.Path == Auto && residentOf(r.tiers) < 1 {
		aside.reason.Store(uint32(reasonCold))
	}
	return aside
}

// Stats returns the current state, without waiting for anything.
func (r *Reads) Stats() Stats {
	why := reason(r.reason.Load())
	stats := Stats{Path: "mmap", Reason: why.String(), Switches: r.switches.Load(), PinnedBytes: r.pinned.Load()}
	if why.batched() {
		stats.Path = "uring"
		if err := r.gov.rings.obstacle(); err != nil {
			stats.Path, stats.Reason = "prefetch", stats.Reason+"; "+err.Error()
		}
	}
	return stats
}

// CatchUp does the governor's pending work now: it makes the pins that there is room for, decides on the page
// cache as it is, and gathers records into huge pages. It is for benchmarks and tests.
func (r *Reads) CatchUp(ctx context.Context) error {
	r.gov.review(nil, false)
	for ctx.Err() == nil && r.gov.pinSome() {
	}
	r.gov.review([]*Reads{r}, true)
	for ctx.Err() == nil && r.gov.gatherSome() {
	}
	return ctx.Err()
}

// follow takes the path that why calls for, and reports whether that is a switch.
func (r *Reads) follow(why reason) bool {
	if reason(r.reason.Swap(uint32(why))).batched() == why.batched() {
		return false
	}
	r.switches.Add(1)
	return true
}

// announce logs a switch. It calls the user's handler, so no lock may be held.
func (r *Reads) announce() {
	if !r.Direct() {
		r.checkRing()
	}
	stats := r.Stats()
	r.config.Logger.Info("read path switched", "path", stats.Path, "reason", stats.Reason)
}

// checkRing says, once, if the system refuses io_uring.
func (r *Reads) checkRing() {
	r.gov.rings.probe()
	if err := r.gov.rings.obstacle(); err != nil && !r.noticed.Swap(true) {
		r.config.Logger.Warn("batched reads will prefetch mapped pages", "error", err)
	}
}
