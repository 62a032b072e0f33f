package reader

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/segivf/segivf/fields/fieldindex"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/segment"
)

// valueMerge walks the distinct values at a path, among the live rows of all members that pass a filter.
type valueMerge struct {
	reader  Reader
	ctx     context.Context
	walk    fieldindex.Walk
	members []*fieldindex.Values // nil once one has ended
	current []int                // the members that have the current value
}

func (r Reader) mergeValues(ctx context.Context, walk fieldindex.Walk, f filter.Filter) (*valueMerge, error) {
	matches, err := r.matches(ctx, f)
	if err != nil {
		return nil, err
	}
	v := &valueMerge{reader: r, ctx: ctx, walk: walk}
	return v, r.Guard(func() error {
		for i, m := range r.Members {
			var wanted bitset.Set
			if matches[i] != nil {
				wanted = matches[i].Rows
			}
			values, err := fieldindex.NewValues(ctx, walk, m.Source(ctx, r.Schema), wanted, m.Deletes.Has)
			if err != nil {
				return v.blame(i, err)
			}
			v.members, v.current = append(v.members, values), append(v.current, i)
		}
		return nil
	})
}

func (v *valueMerge) blame(member int, err error) error {
	if errors.Is(err, fieldindex.ErrDamaged) {
		return errs.Corrupt(v.reader.Members[member].Path(), "%w", err)
	}
	return err
}

// next moves to the next value and returns its key, or nil at the end. Call it under Guard.
func (v *valueMerge) next() (key []byte, err error) {
	for _, i := range v.current {
		more, err := v.members[i].Next()
		if err != nil {
			return nil, v.blame(i, err)
		}
		if !more {
			v.members[i] = nil
		}
	}
	v.current = v.current[:0]
	for i, values := range v.members {
		if values == nil {
			continue
		}
		if key == nil || v.walk.Compare(values.Key, key) < 0 {
			key, v.current = values.Key, v.current[:0]
		}
		if bytes.Equal(values.Key, key) {
			v.current = append(v.current, i)
		}
	}
	return key, v.ctx.Err()
}

// Order says how to sort rows by the numbers, and then the times, at a path.
type Order struct {
	Path       string
	Descending bool
	From       any    // the first value, if it is not nil. Only values of its kind then count
	FromID     string // the least id among the rows that have that very value
}

// Sorted walks rows in the order of their values, and of their ids within one value. A row comes once for each
// distinct value that it has.
type Sorted struct {
	// Value is that of the last row: an int64, a uint64, a float64 or a time.Time.
	Value any
	// Parts is as in a Cursor.
	Parts segment.Parts

	merge           *valueMerge
	fromKey, fromID string
	rows            [][]uint32 // what is left of the value's, for each of the merge's current members
}

// Sort returns a cursor over the live rows that pass a filter.
func (r Reader) Sort(ctx context.Context, o Order, f filter.Filter) (*Sorted, error) {
	path, pathErr := filter.ParsePath(o.Path)
	spans, fromKey, err := filter.Onward(o.From, o.Descending)
	if err := cmp.Or(pathErr, err); err != nil {
		return nil, errs.Invalid("%w", err)
	}
	merge, err := r.mergeValues(ctx, fieldindex.Walk{Path: path, Spans: spans, Descending: o.Descending}, f)
	return &Sorted{merge: merge, fromKey: fromKey, fromID: o.FromID}, err
}

// Next returns the next row, if there is one. Call it under Guard.
func (s *Sorted) Next() (member, row int, ok bool, err error) {
	for !slices.ContainsFunc(s.rows, func(rows []uint32) bool { return len(rows) > 0 }) {
		if more, err := s.nextValue(); !more {
			return 0, 0, false, err
		}
	}
	s.fetchNext()
	var least []byte
	var at int
	for i, rows := range s.rows {
		if len(rows) == 0 {
			continue
		}
		if id := s.merge.reader.Members[s.merge.current[i]].ID(int(rows[0])); !ok || bytes.Compare(id, least) < 0 {
			at, least, ok = i, id, true
		}
	}
	row, s.rows[at] = int(s.rows[at][0]), s.rows[at][1:]
	return s.merge.current[at], row, true, nil
}

func (s *Sorted) nextValue() (bool, error) {
	key, err := s.merge.next()
	if key == nil || err != nil {
		return false, err
	}
	s.Value, s.rows = filter.ValueOf(key), s.rows[:0]
	for _, i := range s.merge.current {
		rows := s.merge.members[i].Rows
		if string(key) == s.fromKey {
			first, _ := slices.BinarySearch(rows, uint32(s.merge.reader.Members[i].Seek(s.merge.ctx, s.fromID)))
			rows = rows[first:]
		}
		s.rows = append(s.rows, rows)
	}
	return true, nil
}
