package segment

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/segivf/segivf/fields/fieldindex"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
)

// A row whose time has come is marked as deleted. So nothing that reads or merges rows needs to know of expiry.

// ExpiryHorizon is how far ahead a member lists the rows that will expire. A longer one holds more of them in
// memory, and a shorter one asks the field index more often.
const ExpiryHorizon = time.Minute

// expiries is what a member knows of the rows that are about to expire. Times are in Unix nanoseconds.
type expiries struct {
	field string
	until int64
	rows  []expiring // the live ones that expire before until, the soonest first
}

type expiring struct {
	at  int64
	row uint32
}

// expiryOf returns the earliest time at a path in a row's fields, or the latest possible if there is none.
func expiryOf(path filter.Path, fields []byte) int64 {
	earliest := int64(math.MaxInt64)
	values, _ := path.Values(fields)
	for _, value := range values {
		seconds, nanoseconds := math.Inf(1), 0.0
		switch v := value.(type) {
		case int64:
			seconds = float64(v)
		case float64:
			seconds, nanoseconds = math.Floor(v), (v-math.Floor(v))*1e9
		case string:
			if t, ok := filter.ParseTime([]byte(v)); ok {
				seconds, nanoseconds = float64(t.Unix()), float64(t.Nanosecond())
			}
		}
		const most = math.MaxInt64/1_000_000_000 - 1 // seconds that fit
		if seconds < most {
			earliest = min(earliest, int64(max(seconds, -most))*1e9+int64(nanoseconds))
		}
	}
	return earliest
}

// Expired reports whether a row with these fields has expired.
func (s Schema) Expired(fields []byte, now time.Time) bool {
	if s.Expiry == "" {
		return false
	}
	path, err := filter.ParsePath(s.Expiry)
	return err == nil && expiryOf(path, fields) <= now.UnixNano()
}

// upcoming lists the live rows that have expired or will do so within the horizon.
func (m *Member) upcoming(schema Schema, now time.Time) (expiries, error) {
	until := now.Add(ExpiryHorizon)
	e := expiries{field: schema.Expiry, until: until.UnixNano()}
	path, err := filter.ParsePath(e.field)
	if err != nil {
		return e, err
	}
	soon := filter.Or(
		filter.Range(e.field, filter.Bounds{Lte: until}), filter.Range(e.field, filter.Bounds{Lte: until.Unix() + 1}))
	rows, err := fieldindex.Select(context.Background(), soon, m.Source(context.Background(), schema))
	if err != nil {
		return e, errs.Corrupt(m.path, "%w", err)
	}
	m.FetchRows(context.Background(), bitset.Set(rows).All(), Parts{Fields: true})
	for row := range bitset.Set(rows).All() {
		if !m.Deletes.Has(row) {
			e.rows = append(e.rows, expiring{expiryOf(path, m.Fields(row)), uint32(row)})
		}
	}
	slices.SortFunc(e.rows, func(a, b expiring) int { return cmp.Compare(a.at, b.at) })
	return e, nil
}

// covers reports whether every row that has expired by a time is listed or deleted.
func (e *expiries) covers(field string, now int64) bool { return e.field == field && now < e.until }

// ExpiryDue reports whether Expire has anything to do.
func (s *State) ExpiryDue(now time.Time) bool {
	at := now.UnixNano()
	for i := 0; s.Expiry != "" && i < len(s.Members); i++ {
		if e := &s.Members[i].expiries; !e.covers(s.Expiry, at) || len(e.rows) > 0 && e.rows[0].at <= at {
			return true
		}
	}
	return false
}

// Expire deletes the rows that have expired, from a state whose lists may be changed.
// It goes on past a damaged member, and returns the first error.
func (s *State) Expire(now time.Time) (err error) {
	for i := 0; s.Expiry != "" && i < len(s.Members); i++ {
		err = cmp.Or(err, s.Guard(func() error { return s.Members[i].expire(s.Schema, now) }))
	}
	return err
}

func (m *Member) expire(schema Schema, now time.Time) (err error) {
	e, at := m.expiries, now.UnixNano()
	if !e.covers(schema.Expiry, at) {
		e, err = m.upcoming(schema, now)
		if err != nil {
			return err
		}
	}
	gone := make([]uint32, sort.Search(len(e.rows), func(i int) bool { return e.rows[i].at > at }))
	for i := range gone {
		gone[i] = e.rows[i].row
	}
	e.rows = e.rows[len(gone):]
	m.Deletes, m.expiries = m.Deletes.With(gone...), e
	return nil
}

// Latest returns the set's state, without the rows that calls of At have found expired.
func (s *Set) Latest() *State { return cmp.Or(s.expired.Load(), &s.State) }

// At returns the set's state without the rows that have expired by now. It is valid as long as the set is.
// The clock, if there is one, is asked only where rows can expire.
func (s *Set) At(clock func() time.Time) (*State, error) {
	if s.Expiry == "" || clock == nil {
		return &s.State, nil
	}
	now := clock()
	if state := s.Latest(); !state.ExpiryDue(now) {
		return state, nil
	}
	s.expiring.Lock()
	defer s.expiring.Unlock()
	next := s.Latest().Clone()
	if err := next.Expire(now); err != nil {
		return nil, err
	}
	s.expired.Store(&next)
	return &next, nil
}
