package bench

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/segivf/segivf"
	"github.com/segivf/segivf/bench/report"
)

// TenantsResult sets searches of one tenant among many against those of an index of that tenant alone.
type TenantsResult struct {
	Machine Machine      `json:"machine"`
	Data    Shape        `json:"data"`
	Cases   []TenantCase `json:"cases"`
}

// TenantCase is the rows divided evenly among some number of tenants.
type TenantCase struct {
	Tenants int         `json:"tenants"`
	Build   Build       `json:"build"`
	Alone   TenantPoint `json:"alone"`
	Tenant  TenantPoint `json:"tenant"`
	Filter  TenantPoint `json:"ordinary_filter"`
}

// TenantPoint is the mean time of a default search, in its quickest pass, and its recall against an exact one.
type TenantPoint struct {
	Microseconds float64 `json:"us"`
	Recall       float64 `json:"recall"`
}

// Tenants builds an index for each number of tenants. Each query is for another tenant than the one before it.
func (r Runner) Tenants(ctx context.Context, d *Data, counts []int) (*TenantsResult, error) {
	result := &TenantsResult{Machine: thisMachine(), Data: d.Shape}
	for _, tenants := range counts {
		if tenants < 1 || tenants > d.Rows {
			return nil, errors.New("the number of tenants must be from 1 to that of the rows")
		}
		c, err := r.tenantCase(ctx, d, tenants)
		if err != nil {
			return nil, err
		}
		result.Cases = append(result.Cases, c)
	}
	return result, nil
}

func (r Runner) tenantCase(ctx context.Context, d *Data, tenants int) (c TenantCase, err error) {
	name := func(i int) string { return "t" + strconv.Itoa(i%tenants) }
	own := slices.DeleteFunc(sequence(d.Rows), func(row int) bool { return row%tenants != 0 })
	alone, err := r.load(ctx, d, own, nil)
	if err != nil {
		return c, err
	}
	defer alone.release(&err)
	r.Options.Tenant = "tenant"
	shared, err := r.build(ctx, d, func(row int) map[string]any {
		return map[string]any{"tenant": name(row), "plain": name(row)}
	})
	if err != nil {
		return c, err
	}
	defer shared.release(&err)

	c.Tenants, c.Build = tenants, shared.built
	ways := []struct {
		ix     *index
		filter func(i int) segivf.Filter
		point  *TenantPoint
	}{
		{alone, func(int) segivf.Filter { return segivf.Filter{} }, &c.Alone},
		{shared, func(i int) segivf.Filter { return segivf.Eq("tenant", name(i)) }, &c.Tenant},
		{shared, func(i int) segivf.Filter { return segivf.Eq("plain", name(i)) }, &c.Filter},
	}
	searches := max(tenants, d.Queries)
	for pass, end := 0, time.Now().Add(r.Timing); pass < 2 || time.Now().Before(end); pass++ {
		for _, way := range ways {
			start := time.Now()
			for i := range searches {
				q := segivf.Query{Vector: d.queries[i%d.Queries], K: 10, Filter: way.filter(i)}
				if _, err := way.ix.Search(ctx, q); err != nil {
					return c, err
				}
			}
			if took := 1000 * ms(time.Since(start)) / float64(searches); pass == 0 || took < way.point.Microseconds {
				way.point.Microseconds = took
			}
		}
	}
	for _, way := range ways {
		way.point.Recall, err = way.ix.recallAgainstExact(ctx, way.filter)
		if err != nil {
			return c, err
		}
	}
	return c, nil
}

func (ix *index) recallAgainstExact(ctx context.Context, filter func(i int) segivf.Filter) (float64, error) {
	found, wanted := 0, 0
	for i, vector := range ix.data.queries {
		q := segivf.Query{Vector: vector, K: 10, Filter: filter(i)}
		exact := q
		exact.Exact = true
		hits, err := ix.SearchBatch(ctx, []segivf.Query{q, exact})
		if err != nil {
			return 0, err
		}
		for _, row := range rowsOf(hits[1]) {
			wanted++
			if slices.Contains(rowsOf(hits[0]), row) {
				found++
			}
		}
	}
	return ratio(float64(found), float64(wanted)), nil
}

// Page lays out the result.
func (r *TenantsResult) Page() report.Page {
	table := report.Table{Title: "A search of one tenant: µs (recall@10)", Head: []string{
		"tenants", "rows of each", "an index alone", "tenant field", "ratio", "ordinary field", "bytes a row",
	}}
	cell := func(p TenantPoint) string { return figure(p.Microseconds) + " (" + share(p.Recall) + ")" }
	for _, c := range r.Cases {
		table.Add(strconv.Itoa(c.Tenants), strconv.Itoa(r.Data.Rows/c.Tenants), cell(c.Alone), cell(c.Tenant),
			times(ratio(c.Tenant.Microseconds, c.Alone.Microseconds)), cell(c.Filter), figure(c.Build.BytesPerVector))
	}
	return page("segivf: tenants", r.Machine, r.Data.section(nil, table),
		"Each query of the shared index is for another tenant, and makes its filter. The index alone is one tenant's, "+
			"and stays in the CPU's caches. Recall is against an exact search of the same index.")
}
