package fieldindex

import (
	"bytes"
	"context"
	"slices"

	"github.com/segivf/segivf/fields"
	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
)

// Scalars are the keys of all booleans, numbers and strings. A long string has that of its hash.
var Scalars = []filter.Span{filter.Classes(filter.ClassBool, filter.ClassString), longString}

// rowsPerRead says when a walk reads its rows in place of the terms: if it wants no more than one in so many. More
// would slow a first page that the terms give at once, and fewer would walk further between two wanted rows.
const rowsPerRead = 512

// Walk says which values to list.
type Walk struct {
	Path       filter.Path
	Spans      []filter.Span
	Descending bool
}

// Compare orders two keys as the walk meets them.
func (w *Walk) Compare(a, b []byte) int {
	if w.Descending {
		a, b = b, a
	}
	return bytes.Compare(a, b)
}

// Values is a cursor over the distinct values at a path, in the order of their keys. Between calls it holds none of
// the source's bytes.
type Values struct {
	Key  []byte   // canonical
	Rows []uint32 // that have the value: ascending, and not empty

	Walk
	ctx     context.Context
	source  Source
	wanted  bitset.Set
	deleted func(row int) bool
	index   index
	runs    []termRun
	read    []rowKey // in order: the values that the index can't list
}

type rowKey struct {
	key []byte
	row uint32
}

// termRun is adjacent terms of one shape, which are decoded a page at a time.
type termRun struct {
	prefix   int    // the length of the shape and its end
	from, to uint64 // the terms that are yet to be decoded
	page     []decodedTerm
	taken    int
	keys     []byte
}

type decodedTerm struct {
	key    []byte
	at     position
	listed uint64
}

// NewValues returns a cursor before the first value of the rows that are wanted and not deleted. A nil set is all.
func NewValues(
	ctx context.Context, w Walk, source Source, wanted bitset.Set, deleted func(row int) bool,
) (*Values, error) {
	v := &Values{Walk: w, ctx: ctx, source: source, wanted: wanted, deleted: deleted}
	x := &v.index
	if err := x.open(source.FieldIndex(), source.Rows()); err != nil {
		return nil, err
	}
	steps := w.Path.Elements()
	byRows := picksElements(steps) || wanted != nil && atMost(wanted, x.rows/rowsPerRead)
	if !byRows {
		x.resolve(make([]byte, 0, maxShape), steps, true, v.addRuns, func([]byte) { byRows = true })
	}
	if x.damaged {
		return nil, ErrDamaged
	}
	if byRows {
		v.runs = nil
		v.readRows()
	}
	return v, ctx.Err()
}

func (v *Values) addRuns(shape []byte, _ bool) {
	seek := func(key string) uint64 { return v.index.seek(slices.Concat(shape, []byte{shapeEnd}, []byte(key))).term }
	for _, span := range v.Spans {
		if from, to := seek(span.Lo), seek(span.Hi); from < to {
			v.runs = append(v.runs, termRun{prefix: len(shape) + 1, from: from, to: to})
		}
	}
}

func (v *Values) readRows() {
	if far, ok := v.source.(Fetcher); ok && v.wanted != nil {
		far.ExpectRows(v.wanted, false)
	}
	seen := 0
	for row := 0; row < v.index.rows; row++ {
		if v.wanted != nil {
			row = v.wanted.Next(row)
		}
		seen++
		if row >= v.index.rows || seen%checkEvery == 0 && v.ctx.Err() != nil {
			break
		}
		v.Path.Visit(v.source.Fields(row), func(value fields.Value) {
			keysOf(value, func(class byte, body []byte) {
				key := append([]byte{class}, body...)
				holds := func(s filter.Span) bool { return s.Lo <= string(key) && string(key) < s.Hi }
				if slices.ContainsFunc(v.Spans, holds) {
					v.read = append(v.read, rowKey{filter.Canonical(key), uint32(row)})
				}
			})
		})
	}
	slices.SortFunc(v.read, func(a, b rowKey) int { return v.Compare(a.key, b.key) })
}

// keysOf calls add for the keys of a value's own terms.
func keysOf(value fields.Value, add func(class byte, body []byte)) {
	class, body := indexKey(nil, value)
	add(class, body)
	if value.Kind == fields.String {
		if body, ok := filter.TimeKeyOf(nil, value.Data); ok {
			add(filter.ClassTime, body)
		}
	}
}

// Next moves to the next value, and reports whether there is one.
func (v *Values) Next() (bool, error) {
	if err := v.index.open(v.source.FieldIndex(), v.source.Rows()); err != nil {
		return false, err
	}
	v.Rows = v.Rows[:0]
	for passed := 1; len(v.Rows) == 0 && v.findKey(); passed++ {
		if passed%checkEvery == 0 && v.ctx.Err() != nil {
			return false, v.ctx.Err()
		}
		v.gatherRows()
	}
	if v.index.damaged {
		return false, ErrDamaged
	}
	return len(v.Rows) > 0, nil
}

// findKey sets Key to the first that is left, and reports whether there is one.
func (v *Values) findKey() bool {
	var first []byte
	if len(v.read) > 0 {
		first = v.read[0].key
	}
	for i := range v.runs {
		if t := v.head(&v.runs[i]); t != nil && (first == nil || v.Compare(t.key, first) < 0) {
			first = t.key
		}
	}
	v.Key = append(v.Key[:0], first...)
	return first != nil
}

// gatherRows takes all that has the key.
func (v *Values) gatherRows() {
	for ; len(v.read) > 0 && bytes.Equal(v.read[0].key, v.Key); v.read = v.read[1:] {
		v.Rows = append(v.Rows, v.read[0].row)
	}
	for i := range v.runs {
		r := &v.runs[i]
		for t := v.head(r); t != nil && bytes.Equal(t.key, v.Key); t = v.head(r) {
			v.Rows = v.index.appendRows(v.Rows, t.at, t.listed)
			r.taken++
		}
	}
	v.Rows = slices.DeleteFunc(v.Rows, func(row uint32) bool {
		return v.wanted != nil && !v.wanted.Has(int(row)) || v.deleted(int(row))
	})
	slices.Sort(v.Rows)
	v.Rows = slices.Compact(v.Rows)
}

// head returns a run's next term, or nil at its end. It is valid until that has been taken.
func (v *Values) head(r *termRun) *decodedTerm {
	if r.taken == len(r.page) && r.from < r.to {
		v.decodePage(r)
	}
	if r.taken == len(r.page) || v.index.damaged {
		return nil
	}
	return &r.page[r.taken]
}

func (v *Values) decodePage(r *termRun) {
	x, from, to := &v.index, r.from, r.to
	if v.Descending {
		from = max(from, (to-1)/pageTerms*pageTerms)
		r.to = from
	} else {
		to = min(to, (from/pageTerms+1)*pageTerms)
		r.from = to
	}
	r.page, r.keys, r.taken = r.page[:0], r.keys[:0], 0
	for x.jump(int(from/pageTerms), nil); x.at.term < to; x.next() {
		switch start := len(r.keys); {
		case x.at.term < from:
		case len(x.term) <= r.prefix:
			x.damaged = true
		default:
			r.keys = append(r.keys, x.term[r.prefix:]...)
			r.page = append(r.page, decodedTerm{filter.Canonical(r.keys[start:]), x.at, x.listed})
		}
	}
	if v.Descending {
		slices.Reverse(r.page)
	}
}

// appendRows appends the rows of one term, which has a bitmap if it lists none.
func (x *index) appendRows(rows []uint32, at position, listed uint64) []uint32 {
	start := len(rows)
	switch {
	case listed == 0:
		set := make(bitset.Set, bitset.Words(x.rows))
		x.addRows(set, at, position{at.term + 1, at.listed})
		rows = slices.Grow(rows, set.Count())
		for row := range set.All() {
			rows = append(rows, uint32(row))
		}
	case at.listed > x.end.listed || listed > x.end.listed-at.listed:
		x.damaged = true
	default:
		list, mask := x.lists[int(at.listed)*x.width:], uint64(1)<<(8*x.width)-1
		for i := range int(listed) {
			rows = append(rows, uint32(le.Uint64(list[i*x.width:])&mask))
		}
	}
	if len(rows) > start && int(slices.Max(rows[start:])) >= x.rows {
		x.damaged = true
		return rows[:start]
	}
	return rows
}

// Count tells add how many of the rows have the current value. For the hash of long strings, it reads the rows, and
// tells of each of those strings in each row. The key that add is given is valid until Next.
func (v *Values) Count(add func(key []byte, rows int)) {
	if v.Key[0] != classLong {
		add(v.Key, len(v.Rows))
		return
	}
	for _, row := range v.Rows {
		var texts []string
		v.Path.Visit(v.source.Fields(int(row)), func(value fields.Value) {
			if class, body := indexKey(nil, value); class == classLong && bytes.Equal(body, v.Key[1:]) {
				texts = append(texts, string(value.Data))
			}
		})
		slices.Sort(texts)
		for _, text := range slices.Compact(texts) {
			add(append([]byte{filter.ClassString}, text...), 1)
		}
	}
}
