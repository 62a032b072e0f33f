// Package hosted lets the lake serve a table through the server, for which neither the root nor the server has a
// public API. Those two set the functions when they are initialised. This package lies below their types, so it
// cannot name them.
package hosted

import "context"

// Collection is one that another package keeps, and that a server only reads.
type Collection struct {
	Name string
	// Current is the *segment.Current that holds its rows, with a collection's ids and checkpoint.
	Current any
	// CatchUp returns once Current shows all that was written before the call.
	CatchUp func(context.Context) error
	// Series returns what its keeper adds to the server's metrics.
	Series func() []Series
}

// Series is one of the server's metrics. It is a counter if its name ends in _total, and else a gauge.
type Series struct {
	Name, Help string
	Value      int64
}

// Index returns a read-only *segivf.Index of what a *segment.Current holds at each moment, with the ids of points.
var Index func(current any) any

// Serve returns a *server.Server, with server.Options, that has just one collection.
var Serve func(ctx context.Context, c Collection, options any) (any, error)
