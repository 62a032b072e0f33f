package segment

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/internal/errs"
	"github.com/segivf/segivf/iopath"
	"github.com/segivf/segivf/postings"
)

// tenantKey is a digest of a tenant's value, long enough that nobody can find two values that share one.
type tenantKey struct{ high, low uint64 }

func tenantKeyOf(key []byte) tenantKey {
	sum := sha256.Sum256(key)
	return tenantKey{binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[8:])}
}

func (k tenantKey) compare(other tenantKey) int {
	return cmp.Or(cmp.Compare(k.high, other.high), cmp.Compare(k.low, other.low))
}

type tenantEntry struct {
	key tenantKey
	end uint64 // of its rows; while entries are being sorted, one row
}

// tenants lists the rows that have each value of the tenant field.
type tenants struct {
	field   string // as it was when the segment was built
	entries []tenantEntry
	rows    []uint32
}

func (c *cutter) tenants(field string) tenants {
	return tenants{field, cut[tenantEntry](c, "tenants", anySize), cut[uint32](c, "tenantRows", anySize)}
}

// rowsOf returns nothing where the offsets are damaged, which Check reports.
func (t *tenants) rowsOf(tenant int) []uint32 {
	start, end := uint64(0), t.entries[tenant].end
	if tenant > 0 {
		start = t.entries[tenant-1].end
	}
	if start > end || end > uint64(len(t.rows)) {
		return nil
	}
	return t.rows[start:end:end]
}

// tenants writes the rows of each tenant, and keeps them for the columns.
func (w *Writer) tenants(ctx context.Context, field string) error {
	path, err := filter.ParsePath(field)
	if err != nil {
		return err
	}
	pairs, err := w.tenantPairs(ctx, path)
	if err != nil {
		return err
	}
	room, err := w.contents.Alloc(4 * int64(len(pairs)))
	if err != nil {
		return err
	}
	t := tenants{field, pairs[:0], As[uint32](room)[:0]}
	for _, pair := range pairs {
		if len(t.entries) == 0 || t.entries[len(t.entries)-1].key != pair.key {
			t.entries = append(t.entries, pair)
		} else if t.rows[len(t.rows)-1] == uint32(pair.end) {
			continue // an array has the value twice
		}
		t.rows = append(t.rows, uint32(pair.end))
		t.entries[len(t.entries)-1].end = uint64(len(t.rows))
	}
	w.meta.Tenant, w.byTenant = field, t
	w.bytes(w.meta.Sections, "tenants", bytesOf(t.entries))
	w.bytes(w.meta.Sections, "tenantRows", bytesOf(t.rows))
	return w.err
}

// tenantPairs returns an entry for each value of each row, in order. It sorts by parts, so that it can stop soon.
func (w *Writer) tenantPairs(ctx context.Context, path filter.Path) ([]tenantEntry, error) {
	each := func(visit func(part uint8, pair tenantEntry)) {
		for row := 0; row < w.contents.Rows && (row%4096 != 0 || ctx.Err() == nil); row++ {
			path.Keys(w.contents.Fields(row), func(value []byte) {
				key := tenantKeyOf(value)
				visit(uint8(key.high>>56), tenantEntry{key, uint64(row)})
			})
		}
	}
	var ends [256]int
	each(func(part uint8, _ tenantEntry) { ends[part]++ })
	count := 0
	for part, size := range ends {
		ends[part], count = count, count+size
	}
	room, err := w.contents.Alloc(int64(count) * SizeOf[tenantEntry]())
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	pairs, start := As[tenantEntry](room), 0
	each(func(part uint8, pair tenantEntry) {
		pairs[ends[part]] = pair
		ends[part]++
	})
	for _, end := range ends {
		if end-start > 1 && ctx.Err() == nil {
			slices.SortFunc(pairs[start:end], func(a, b tenantEntry) int {
				return cmp.Or(a.key.compare(b.key), cmp.Compare(a.end, b.end))
			})
		}
		start = end
	}
	return pairs, ctx.Err()
}

// Tenant is a filter that needs one value of the tenant field.
type Tenant struct {
	filter.Split

	field string
	keys  [2]tenantKey
}

// TenantOf reports false unless the index has a tenant field, and the filter needs one value there.
func (s Schema) TenantOf(f filter.Filter) (t Tenant, ok bool) {
	if s.Tenant == "" || f.IsZero() {
		return t, false
	}
	path, _ := filter.ParsePath(s.Tenant) // the schema is valid
	t.Split, ok = f.Split(path)
	if !ok {
		return t, false
	}
	t.field, t.keys[0] = s.Tenant, tenantKeyOf([]byte(t.Keys[0]))
	t.keys[1] = t.keys[0]
	if t.Keys[1] != t.Keys[0] {
		t.keys[1] = tenantKeyOf([]byte(t.Keys[1]))
	}
	return t, true
}

// Share is a tenant's rows in a segment, deleted or not.
type Share struct {
	Rows []uint32 // ascending; only damage leaves one that the segment lacks
	Rest *Match   // of the rest of the filter, in the whole segment; nil if all of Rows pass it

	tenant int // its position in the segment, or -1 once Rows are only some of its own
}

const (
	// A tenant with over one row in largeTenant is filtered like any other value. There are too few such to crowd
	// the cache, and a copy of their codes would save little.
	largeTenant = 2
	// The rest of a filter is tested row by row, and not cached, for a tenant of up to testedRows, or of one row
	// in testedShare. For a larger one, a pass over the field index costs less.
	testedRows  = 64
	testedShare = 512
)

// Share finds a tenant's rows. It reports false if the filter is better evaluated as any other is.
// Call it under Guard.
func (s *Segment) Share(ctx context.Context, schema Schema, t *Tenant) (share Share, ok bool, err error) {
	if s.tenants.field != t.field {
		return share, false, nil
	}
	share.tenant = -1
	fetch(ctx, s.extent, s.tenants.entries)
	for _, key := range t.keys {
		at, found := slices.BinarySearchFunc(s.tenants.entries, key, func(e tenantEntry, key tenantKey) int {
			return e.key.compare(key)
		})
		if found && share.tenant >= 0 && at != share.tenant { // the number is here both as an integer and as a float
			return share, false, nil
		} else if found {
			share.tenant, share.Rows = at, s.tenants.rowsOf(at)
		}
	}
	if len(share.Rows)*largeTenant > s.rows {
		return share, false, nil
	}
	switch rows := len(fetch(ctx, s.extent, share.Rows)); {
	case rows == 0 || t.Rest.IsZero():
	case rows <= max(testedRows, s.rows/testedShare) && len(t.Rest.Columns()) == 0:
		share = Share{Rows: s.passing(ctx, share.Rows, t.Rest), tenant: -1}
	default:
		share.Rest, err = s.cachedMatch(ctx, schema, t.Rest)
	}
	return share, true, err
}

// passing returns those of some rows that pass a filter that asks about no column.
func (s *Segment) passing(ctx context.Context, rows []uint32, f filter.Filter) []uint32 {
	needsID := f.Root().NeedsRow()
	var w iopath.Wants
	for more := s.extent != nil; more; more = w.Await(ctx) {
		for _, row := range rows {
			s.WantRow(&w, min(int(row), s.rows-1), Parts{ID: needsID, Fields: true})
		}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row uint32) bool {
		if int(row) >= s.rows {
			return true
		}
		r := filter.Row{Fields: s.Fields(int(row))}
		if needsID {
			r.ID = s.ID(int(row))
		}
		return !f.Matches(r)
	})
}

// Match evaluates a filter that is not zero, or recalls the answer. It doesn't remember the matches of a tenant,
// which are quick to find, and of which there may be thousands.
func (s *Segment) Match(ctx context.Context, schema Schema, f filter.Filter) (m *Match, err error) {
	if t, ok := schema.TenantOf(f); ok {
		err = s.Guard(func() error {
			share, ok, err := s.Share(ctx, schema, &t)
			if ok && err == nil {
				m = s.matchOf(share)
			}
			return err
		})
	}
	if m != nil || err != nil {
		return m, err
	}
	return s.cachedMatch(ctx, schema, f)
}

func (s *Segment) matchOf(share Share) *Match {
	m := &Match{Rows: make(bitset.Set, bitset.Words(s.rows)), masks: make([]keptMask, len(s.dense))}
	for _, row := range share.Rows {
		if int(row) < s.rows && (share.Rest == nil || share.Rest.Rows.Has(int(row))) {
			m.Rows.Add(int(row))
			m.Count++
		}
	}
	return m
}

// checkTenants verifies that each tenant has rows, and that its cells open.
func (s *Segment) checkTenants(ctx context.Context) error {
	for tenant := range s.tenants.entries {
		rows := s.tenants.rowsOf(tenant)
		if len(rows) == 0 || !slices.IsSorted(rows) || int(rows[len(rows)-1]) >= s.rows {
			return errs.Corrupt(s.path, "the rows of tenant %d are wrong", tenant)
		}
		for _, d := range s.dense {
			if _, err := d.Of(ctx, Share{tenant: tenant}); err != nil {
				return err
			}
		}
	}
	return nil
}

// LiveAmong returns the rows of a match that are not deleted. Call it under Guard.
func (m Member) LiveAmong(match *Match) *postings.Subset {
	if m.Deletes.Count() == 0 {
		return postings.Only(match.Rows)
	}
	live := slices.Clone(match.Rows)
	for row := range match.Rows.All() {
		if m.Deletes.Has(row) {
			live[row/64] &^= 1 << (row % 64)
		}
	}
	return postings.Only(live)
}
