package service

import (
	"context"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/server/internal/budget"
)

// Kind is a class of error, for which each protocol has a code.
type Kind int

// The kinds of error.
const (
	Internal    Kind = iota
	Invalid          // the request makes no sense
	OutOfBounds      // a value in it is too large or too small
	NotFound
	Conflict
	ReadOnly
	Forbidden // by a key, or by the server's options
	Overloaded
	Unavailable
	Canceled
)

// Error is a failure in words that a client can be given.
type Error struct {
	Kind Kind
	Text string
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an *Error of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{k, fmt.Sprintf(format, args...)}
}

// in adds to an *Error the part of the request that caused it, counted from 0.
func in(err error, part string, i int) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind.Errorf("%s (in %s %d)", e.Text, part, i)
	}
	return err
}

// ErrShutDown is the answer of a service that has been closed.
var ErrShutDown = Unavailable.Errorf("the server is shutting down")

// Describe classifies any error that arose during the call.
func (c *Call) Describe(err error) *Error {
	switch {
	case errors.Is(err, segivf.ErrClosed):
		err = ErrShutDown
	case errors.Is(err, errAbsent) && utf8.RuneCountInString(c.name) > maxName:
		err = OutOfBounds.Errorf("Validation error in path parameters: [name: must be at most %d characters]", maxName)
	case errors.Is(err, segivf.ErrTakenOver):
		err = errNotWriter
	case errors.Is(err, errAbsent):
		err = NotFound.Errorf("Not found: Collection `%.255s` doesn't exist!", c.name)
	case errors.Is(err, segivf.ErrCorrupt):
		err = c.unusable(err)
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	e := &Error{Internal, err.Error()}
	if row, ok := errors.AsType[*segivf.RowError](err); ok && row.ID != "" {
		e.Text = "point " + ID(row.ID).String() + ": " + row.Err.Error()
		if errors.Is(err, segivf.ErrNotFound) {
			e.Text = "Not found: No point with id " + ID(row.ID).String() + " found"
		}
	}
	switch {
	case errors.Is(err, budget.ErrFull):
		e.Kind, e.Text = Overloaded, budget.ErrFull.Error()
	case errors.Is(err, segivf.ErrInvalid), errors.Is(err, budget.ErrTooLarge):
		e.Kind = Invalid
	case errors.Is(err, segivf.ErrNotFound):
		e.Kind = NotFound
	case errors.Is(err, context.Canceled):
		e.Kind = Canceled
	case errors.Is(err, context.DeadlineExceeded):
		e.Kind = Unavailable
	}
	return e
}

// Violation refuses the value of a field, in the words of Qdrant's validation.
func Violation(field, format string, args ...any) error {
	return OutOfBounds.Errorf("Validation error in JSON body: [%s: %s]", field, fmt.Sprintf(format, args...))
}

// Within refuses a value outside its bounds.
func Within[T int | float32 | float64](name string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	if any(most) == math.MaxInt {
		return Violation(name, "value %v invalid, must be %v or larger", value, least)
	}
	return Violation(name, "value %v invalid, must be from %v to %v", value, least, most)
}

// AtMost refuses a list of too many entries.
func AtMost(name string, entries, most int) error {
	if entries > most {
		return OutOfBounds.Errorf("%s has %d entries, but the limit is %d", name, entries, most)
	}
	return nil
}

// Parts names what a batch is made of.
type Parts struct{ one, many string }

// The parts of batches.
var (
	Searches   = Parts{"search", "searches"}
	Operations = Parts{"operation", "operations"}
)

// Each calls do for each of n parts. If there are several, an error says which.
func (p Parts) Each(n int, do func(i int) error) error {
	err := AtMost(p.many, n, MaxBatch)
	for i := 0; i < n && err == nil; i++ {
		err = do(i)
		if n > 1 {
			err = in(err, p.one, i)
		}
	}
	return err
}
