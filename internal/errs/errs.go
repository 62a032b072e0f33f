// Package errs holds the errors that several layers report and the root package exports.
package errs

import (
	"errors"
	"fmt"
)

// The root package documents when each occurs.
var (
	ErrInvalid  = errors.New("invalid input")
	ErrCorrupt  = errors.New("damaged index")
	ErrNotFound = errors.New("document not found")
	ErrNoIndex  = errors.New("no index")
	ErrClosed   = errors.New("index is closed")
	ErrReadOnly = errors.New("index is read-only")
)

// classed is an error that matches its class without repeating the class in its text.
type classed struct {
	error
	class error
}

func (e classed) Unwrap() []error { return []error{e.error, e.class} }

// Invalid formats an error that matches ErrInvalid.
func Invalid(format string, args ...any) error {
	return classed{fmt.Errorf(format, args...), ErrInvalid}
}

// Corrupt formats an error about a file that matches ErrCorrupt.
func Corrupt(path, format string, args ...any) error {
	return classed{fmt.Errorf("%s is damaged: %w", path, fmt.Errorf(format, args...)), ErrCorrupt}
}

// RowError says which operation of a batch was refused.
type RowError struct {
	Row int    // counts the batch's documents, ids and other operations from 0
	ID  string // the id that the operation names, if any
	Err error
}

func (e *RowError) Error() string {
	if e.ID == "" {
		return fmt.Sprintf("row %d: %v", e.Row, e.Err)
	}
	return fmt.Sprintf("row %d (id %.64q): %v", e.Row, e.ID, e.Err)
}

func (e *RowError) Unwrap() error { return e.Err }
