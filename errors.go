package segivf

import (
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/remote"
)

// Test for these with errors.Is.
var (
	// ErrInvalid is matched by every error that refuses an option, a document, a filter or a query.
	ErrInvalid = errs.ErrInvalid
	// ErrNotFound comes from Get, Edit and SetVectors when no document has the id.
	ErrNotFound = errs.ErrNotFound
	// ErrCorrupt is matched by errors that name a damaged or missing file.
	ErrCorrupt = errs.ErrCorrupt
	// ErrNoIndex comes from Open when the directory holds no index and the options describe none.
	ErrNoIndex = errs.ErrNoIndex
	// ErrLocked comes from Open and Backup when another writer has the directory.
	ErrLocked = iopath.ErrLocked
	// ErrTakenOver comes from every commit of a writer in a bucket once another has taken its index over.
	// What it has committed before is kept. Close it.
	ErrTakenOver = remote.ErrTakenOver
	// ErrReadOnly comes from any change to an index that was opened with ReadOnly.
	ErrReadOnly = errs.ErrReadOnly
	// ErrClosed comes from any use of an Index or a Snapshot after Close, and from work that Close cut short.
	ErrClosed = errs.ErrClosed
)

// RowError says which operation made a batch fail: its Row, counted from 0, its ID, and the Err.
type RowError = errs.RowError
