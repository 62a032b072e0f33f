// Package probe gives benchmarks the two controls over an index that its public API leaves out.
// The root package sets them when it is initialised; ix is always a *segivf.Index.
package probe

import "context"

// EvictFine drops the index's fine records from the page cache, and returns how many of their
// pages are still resident.
var EvictFine func(ix any) (resident int, err error)

// Settle returns once the index has made its pinned copies, chosen its read path and ended its merges.
var Settle func(ctx context.Context, ix any) error
