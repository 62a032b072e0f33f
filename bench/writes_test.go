package bench

import "testing"

func TestWritesCountsBytesAndSyncs(t *testing.T) {
	const upserts = 300
	r := must(Runner{}.Writes(t.Context(), small(t), Writes{SmallRows: 100, Rounds: 3, Upserts: upserts}))(t)
	if r.Syncs < upserts || r.Syncs > upserts*11/10 || r.WrittenBytes < r.BareBytes || r.WrittenBytes > 4*r.BareBytes {
		t.Errorf("%+v", r)
	}
}

func TestTenantsFindTheirRows(t *testing.T) {
	c := must(Runner{}.Tenants(t.Context(), small(t), []int{3}))(t).Cases[0]
	if min(c.Alone.Recall, c.Tenant.Recall, c.Filter.Recall) < highRecall {
		t.Errorf("%+v", c)
	}
}
