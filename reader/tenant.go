package reader

import (
	"slices"

	"github.com/segivf/segivf/internal/bitset"
	"github.com/segivf/segivf/segment"
)

// sampledRows is how many of a tenant's rows are tested to estimate the share that passes the rest of a filter.
const sampledRows = 512

// narrow makes a part that of one tenant. It reports false if the segment has no quick way to its rows.
func (s *search) narrow(p *part, t *segment.Tenant) (ok bool, err error) {
	share, ok, err := p.member.Share(s.ctx, s.Schema, t)
	if !ok || err != nil {
		return false, err
	}
	p.rows, p.match, p.matches = share.Rows, share.Rest, min(p.matches, len(share.Rows))
	if p.matches == 0 {
		return true, nil
	}
	if p.match != nil {
		step, passed := 1+len(p.rows)/sampledRows, 0
		for i := 0; i < len(p.rows); i += step {
			if p.match.Rows.Has(int(p.rows[i])) {
				passed += step
			}
		}
		// A sample can miss some, and the search returns no more hits than this.
		p.matches = min(p.matches, p.match.Count, max(passed, s.query.K))
	}
	p.Dense, err = p.Of(s.ctx, share)
	return true, err
}

// owns reports whether a row is of the part's tenant, if it has one.
func (p *part) owns(row uint32) bool {
	_, found := slices.BinarySearch(p.rows, row)
	return found || p.rows == nil
}

// listOwn is list for a part of one tenant. It goes on from a position in that tenant's rows.
func (p *part) listOwn(rows []ref, part int, among bitset.Set, at, n int) ([]ref, int) {
	// A bit of each row would cost a trip to memory.
	all := p.Vectors == p.member.Rows() && &among[0] == &p.Present[0]
	for ; at < len(p.rows) && len(rows) < n; at++ {
		if row := int(p.rows[at]); row < p.member.Rows() && (all || among.Has(row)) && p.admits(row) {
			rows = append(rows, refTo(uint32(part), uint32(row)))
		}
	}
	return rows, at
}
