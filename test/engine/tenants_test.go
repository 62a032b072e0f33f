package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/segivf/segivf"

	"github.com/segivf/segivf/fields/filter"
	"github.com/segivf/segivf/segment"
	"github.com/segivf/segivf/test/faultdir"
)

// tenantDocs has tenants of every size, and owners of every type. Some rows lack a vector, or have a zero one.
func tenantDocs(from, to int) (docs []Doc) {
	random := rand.New(rand.NewPCG(3, uint64(from)))
	for i := from; i < to; i++ {
		owner := []any{
			"large", "large", "large", "large", "large", "large", "large", "large", "middle", "middle",
			7, 8, 8.0, true, []any{"middle", 7, 7}, nil, fmt.Sprint("small", i%31), strings.Repeat("long", 50),
		}[random.IntN(18)]
		v := slices.Clone(factOf(random.IntN(poolSize)).vector("b"))
		for j := range v {
			v[j] += float32(random.NormFloat64())
		}
		d := Doc{ID: idOf(i), Vector: v, Fields: map[string]any{"owner": owner, "n": i % 100}}
		switch i % 97 {
		case 0:
			clear(d.Vector)
		case 1:
			d.Vector, d.Vectors = nil, map[string][]float32{}
		}
		docs = append(docs, d)
	}
	return docs
}

func tenantFilters() (all []Filter) {
	for _, owner := range []any{"large", "middle", 7, 8, true, "small3", strings.Repeat("long", 50), "nobody"} {
		own := Eq("owner", owner)
		all = append(all, own, And(own, Lt("n", 50)), And(Eq("n", 3), own, HasVector("")),
			And(own, Not(IDs(idOf(5), idOf(6)))))
	}
	return append(all, In("owner", "middle", 7), Not(Eq("owner", "large")), Gte("owner", 7), Filter{})
}

func openNew(t *testing.T, o Options) *Index {
	ix, err := openIn(faultdir.New(), o)
	ok(t, err)
	t.Cleanup(func() { ok(t, errors.Join(ix.Check(bg), ix.Close())) })
	return ix
}

// sameAnswers compares an index with one of the same rows that has no tenant field.
func sameAnswers(t *testing.T, ix, plain *Index, own []Doc) {
	t.Helper()
	var exact []Query
	found, wanted := 0, 0
	for i, f := range tenantFilters() {
		count, err := ix.Count(bg, f)
		if want, _ := plain.Count(bg, f); err != nil || count != want {
			t.Fatalf("filter %d counts %d rows, want %d (%v)", i, count, want, err)
		}
		// A query that is some row's own vector must not find that row in another tenant.
		q := Query{Vector: own[2+i].Vector, K: []int{10, 10, 3000}[i%3], Filter: f}
		hits, err := ix.Search(bg, q)
		ok(t, err)
		q.Exact, q.K = true, 1<<20
		all, err := plain.Search(bg, q)
		ok(t, err)
		ranks := map[string]int{}
		for rank, h := range all {
			ranks[h.ID] = 1 + rank
		}
		for _, h := range hits {
			if ranks[h.ID] == 0 {
				t.Fatalf("filter %d found %s, which doesn't match, or twice", i, h.ID)
			} else if ranks[h.ID] <= len(hits) && len(hits) <= 10 {
				found++
			}
			delete(ranks, h.ID)
		}
		q.K = []int{10, 10, 3000}[i%3]
		if len(hits) != min(q.K, len(all)) {
			t.Fatalf("filter %d found %d rows of %d", i, len(hits), len(all))
		}
		exact = append(exact, q)
		if len(hits) <= 10 {
			wanted += len(hits)
		}
	}
	got, err := ix.SearchBatch(bg, exact)
	want, _ := plain.SearchBatch(bg, exact)
	if err != nil || !reflect.DeepEqual(got, want) || 10*found < 9*wanted {
		t.Errorf("found %d of %d rows, or exact searches differ (%v)", found, wanted, err)
	}
}

func TestTenantsChangeNoAnswer(t *testing.T) {
	unraced(t)
	for _, precision := range []Precision{Int8, Int6} {
		tenantsChangeNoAnswer(t, Options{Dim: 24, NoCentre: true, Precision: precision, Layout: Layout{Spill: 1}})
	}
}

func tenantsChangeNoAnswer(t *testing.T, o Options) {
	ix, plain, docs := openNew(t, o), openNew(t, o), tenantDocs(0, 9000)
	both := func(do func(*Index) error) {
		t.Helper()
		ok(t, errors.Join(do(ix), ix.Commit(bg), do(plain), plain.Commit(bg)))
		sameAnswers(t, ix, plain, docs)
	}
	both(func(ix *Index) error { return ix.Upsert(bg, docs...) })
	ok(t, ix.SetTenant(bg, "owner"))
	sameAnswers(t, ix, plain, docs) // whether or not the segment has been rewritten yet
	r := rig{t: t, Index: ix}
	r.rest()
	sameAnswers(t, ix, plain, docs)

	// A tenant's search scans its own rows, once each unless it has several cells, and no others.
	for owner, copies := range map[any]int{7: 1, true: 1, "large": 2} {
		q := Query{Vector: docs[2].Vector, K: 10, Filter: Eq("owner", owner), Probes: 1 << 20}
		q.Explain = new(Explanation)
		_, err := ix.Search(bg, q)
		rows, _ := ix.Count(bg, q.Filter)
		if e := q.Explain; err != nil || e.Rows > copies*rows || e.Rows < rows*9/10 || e.Cells > 1+rows/32*(copies-1) {
			t.Errorf("tenant %v has %d rows: %+v, %v", owner, rows, e, err)
		}
	}

	both(func(ix *Index) error { return ix.Upsert(bg, tenantDocs(8000, 10500)...) })
	both(func(ix *Index) error {
		var b Batch
		b.DeleteWhere(And(Eq("owner", "middle"), Gt("n", 40)))
		b.EditWhere(Eq("owner", "small3"), func(fields map[string]any) error { fields["owner"] = 7; return nil })
		return ix.Write(bg, &b)
	})
	both(func(ix *Index) error { return ix.Compact(bg, 1) })
	with := ix.Stats().Bytes
	ok(t, errors.Join(ix.SetTenant(bg, ""), ix.Commit(bg)))
	if r.rest(); ix.Stats().Bytes > with*19/20 {
		t.Errorf("it took %d bytes with tenants, and %d without", with, ix.Stats().Bytes)
	}
}

func TestTenantsLeaveTheFilterCacheAlone(t *testing.T) {
	ix := openNew(t, Options{Dim: 24, Tenant: "owner"})
	docs := tenantDocs(0, 1000)
	ok(t, errors.Join(ix.Upsert(bg, docs...), ix.Refresh(bg)))
	match := func() (m *segment.Match) {
		ok(t, withState(ix, func(s *segment.State) (err error) {
			m, err = s.Members[0].Match(bg, s.Schema, filter.Exists("n"))
			return err
		}))
		return m
	}
	first := match()
	for i := range 31 {
		own := Eq("owner", fmt.Sprint("small", i))
		_, searching := ix.Search(bg, Query{Vector: docs[2].Vector, K: 1, Filter: And(own, Gt("n", i))})
		_, counting := ix.Count(bg, own)
		ok(t, errors.Join(searching, counting))
	}
	if match() != first {
		t.Error("another filter's matches were forgotten")
	}
}

func TestTextStatisticsOfATenantAndOfUnexpiredRows(t *testing.T) {
	var c clock
	o := Options{Columns: map[string]Column{"body": {Kind: TextColumn}}, Tenant: "owner", Expiry: "until"}
	c.tune(&o)
	shared, alone := openNew(t, o), openNew(t, o)
	words := strings.Fields("red green blue stone river cloud")
	for i := range 300 {
		body := strings.Join(words[i%5:][:1+i%2], " ") + strings.Repeat(" red", i%3)
		d := Doc{ID: idOf(i), Vectors: map[string][]float32{}, Fields: map[string]any{"body": body, "owner": i % 3}}
		if i%3 != 1 || i%4 == 0 {
			d.Fields["until"] = 1 + i%3%2
		} else {
			ok(t, alone.Upsert(bg, d))
		}
		ok(t, shared.Upsert(bg, d))
	}
	ok(t, errors.Join(shared.Upsert(bg, Doc{ID: "x", Vectors: map[string][]float32{},
		Fields: map[string]any{"body": "red stone", "owner": 5, "until": 3}}), shared.Refresh(bg), alone.Refresh(bg)))
	same := func(q Query) bool {
		t.Helper()
		q.K, q.Filter = 100, Eq("owner", 1)
		got, err := shared.Search(bg, q)
		q.TenantStatistics = false
		want, _ := alone.Search(bg, q)
		ok(t, err)
		return len(want) > 0 && reflect.DeepEqual(got, want)
	}
	text := Query{Text: "red stone"}
	c.Store(2e9)
	if same(text) || !same(Query{Text: text.Text, TenantStatistics: true}) ||
		!same(Query{From: []Query{text}, Fusion: WeightedSum, TenantStatistics: true}) {
		t.Error("another tenant's row counts where it shouldn't, or doesn't where it should")
	}
	if c.Store(3e9); !same(text) {
		t.Error("expired rows count")
	}
	if _, err := shared.Search(bg, Query{Text: "red", K: 1, TenantStatistics: true}); !errors.Is(err, ErrInvalid) {
		t.Errorf("with no tenant in the filter, got %v", err)
	}
}
