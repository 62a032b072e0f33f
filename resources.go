package segivf

import (
	"cmp"
	"sync"

	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/internal/hidden"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/writer"
)

// Resources is one budget for any number of indexes, which name it in [Options.Resources]. Set its
// fields before the first of them opens, and don't copy it afterwards. It needs no closing.
type Resources struct {
	// MemoryBudget is [Options.MemoryBudget] for all the writers together, and has the same default.
	MemoryBudget int64
	// CacheBudget is [Options.CacheBudget] for all the indexes together. Pinned codes take at most
	// three quarters of it, and the cached matches of filters at most a quarter, up to 256 MiB.
	CacheBudget int64
	// Merges is how many merges may run at once. The default is 3.
	Merges int
	// OpenFiles is how many descriptors the segments may keep. Those beyond it stay mapped, and do
	// without io_uring. Each writer has one more, for its lock. The default is no limit.
	OpenFiles int

	hiddenOfResources
	once   sync.Once
	writes *writer.Budget
	reads  *iopath.Budget
}

// prepare checks the limits, and makes the budgets on the first call.
func (r *Resources) prepare() error {
	if min(r.MemoryBudget, r.CacheBudget) < 0 || min(r.Merges, r.OpenFiles) < 0 {
		return errs.Invalid("the budgets, Merges and OpenFiles of Resources cannot be negative")
	}
	r.once.Do(func() {
		r.writes = writer.NewBudget(cmp.Or(r.MemoryBudget, defaultMemory), cmp.Or(r.Merges, writer.MaxMerges))
		r.reads = iopath.NewBudget(r.CacheBudget, r.OpenFiles)
		r.reads.LimitCopies(hidden.Of(r).CopyBudget)
	})
	return nil
}

// newReads returns the reads of an index. The options have been filled.
func (o *Options) newReads() *iopath.Reads {
	config := iopath.Config{Path: o.Reads, Memory: o.CacheBudget, NoPin: o.NoPin, Logger: o.Logger}
	if o.Resources != nil {
		config.Shared = o.Resources.reads
	}
	return iopath.NewReads(config)
}
