package parquetfile

import (
	"errors"
	"fmt"
	"slices"
)

// MaxValues is the most values that one row of a column may hold. Nulls take
// no room in a file, so its size is no bound on them.
const MaxValues = 1 << 24

var (
	// ErrNull is what Lists gives for a row that has no list. Later rows can still be read.
	ErrNull = errors.New("expected a list, found null")
	// ErrEmpty is what Lists gives for an empty list. Later rows can still be read.
	ErrEmpty = errors.New("the list is empty")
	// ErrNullElement is what Lists wraps for a list that holds a null. Later rows can still be read.
	ErrNullElement = errors.New("expected a number, found null")

	errTooLong = fmt.Errorf("the row has more than %d values", MaxValues)
)

// Lists reads a column that has one list of values of a fixed size in each row,
// without decoding them. It is not safe for concurrent use.
type Lists struct {
	*cursor
	list   *Column
	values []byte
}

// Lists reads a list of scalars, which may lie in structs and in lists of one
// element. A scalar that is in no list counts as a list of one.
func (f *File) Lists(c *Column, s Scan) *Lists {
	for c.Kind == List && c.Children[0].Kind == List {
		c = c.Children[0]
	}
	return &Lists{cursor: f.cursor(c.Element(), s), list: c}
}

// Read returns the little-endian values of one of the scan's rows, which are
// valid until the next call. Rows must be read in order.
func (l *Lists) Read(row int64) (_ []byte, err error) {
	defer survive(&err)
	if err := l.seek(row); err != nil {
		return nil, err
	}
	switch level, _ := l.level(); { // Having sought, it needn't load.
	case level < l.list.present:
		return nil, ErrNull
	case l.list.Kind != List:
		return l.scalar(), nil
	case level == l.list.present:
		return nil, ErrEmpty
	}
	l.values = l.values[:0]
	for depth := 1; depth > 0 && err == nil; depth, err = l.repeats() {
		n := l.run()
		if err := l.check(n, len(l.values)/l.column.Size); err != nil {
			return nil, err
		}
		l.values = l.appendValues(l.values, n)
		l.advance(n, n)
	}
	return l.values, err
}

// check holds the next n entries to being values of the list that has some before them.
func (l *Lists) check(n, before int) error {
	further := func(level byte) bool { return int(level) < l.column.Depth }
	switch {
	case before+n > MaxValues:
		return errTooLong
	case l.list.Depth > 0 && slices.ContainsFunc(l.repetition[1-min(before, 1):n], further):
		return errors.New("expected a list of numbers, found a list of lists")
	case l.count(n) < n:
		at := slices.IndexFunc(l.definition, func(level byte) bool { return level != l.column.present })
		return fmt.Errorf("position %d: %w", before+at, ErrNullElement)
	}
	return nil
}

// Close releases the buffers.
func (l *Lists) Close() { l.close() }
