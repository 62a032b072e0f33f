package segivf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// ordered returns an index of several segments, with replaced and deleted documents, and the numbers that each of
// the live ones has at n. Their tag is their id's last digit.
func ordered(t *testing.T) (*Index, map[string][]int64) {
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	ix, err := Open(t.TempDir(), Options{Dim: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ix.Close() })
	live := map[string][]int64{}
	for range 4 {
		var batch Batch
		for range 300 {
			id := fmt.Sprint(random.IntN(800))
			a, b := random.Int64N(200)-100, random.Int64N(3)
			n := []any{a, float64(a), []any{a, b, float64(b)}}[b]
			live[id] = []int64{a}
			if b == 2 && a != b {
				live[id] = []int64{a, b}
			}
			batch.Upsert(Doc{ID: id, Vector: []float32{1}, Fields: map[string]any{"n": n, "tag": id[len(id)-1:]}})
			if random.IntN(10) == 0 {
				batch.Delete(id)
				delete(live, id)
			}
		}
		if err := cmp.Or(ix.Write(t.Context(), &batch), ix.Refresh(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
	return ix, live
}

func TestScrollByGoesOnFromAnyPage(t *testing.T) {
	ix, live := ordered(t)
	for _, descending := range []bool{false, true} {
		var want, got []Sorted
		for id, numbers := range live {
			for i := 0; i < len(numbers) && !strings.HasSuffix(id, "7"); i++ {
				want = append(want, Sorted{Doc{ID: id}, numbers[i]})
			}
		}
		slices.SortFunc(want, func(a, b Sorted) int {
			order := cmp.Compare(a.Value.(int64), b.Value.(int64))
			if descending {
				order = -order
			}
			return cmp.Or(order, cmp.Compare(a.ID, b.ID))
		})
		o, s := Order{Path: "n", Descending: descending}, Scroll{Filter: Except("tag", "7")}
		for more := true; more && len(got) <= len(want); {
			more = false
			end := len(got) + 37
			for sorted, err := range ix.ScrollBy(t.Context(), o, s) {
				if err != nil {
					t.Fatal(err)
				}
				if len(got) == end {
					o.From, s.From, more = sorted.Value, sorted.ID, true
					break
				}
				got = append(got, sorted)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("descending %v:\n got %v\nwant %v", descending, got, want)
		}
	}
}

func TestFacetCountsLiveDocuments(t *testing.T) {
	ix, live := ordered(t)
	counts := map[int64]int{}
	for id, numbers := range live {
		for i := 0; i < len(numbers) && !strings.HasSuffix(id, "7"); i++ {
			counts[numbers[i]]++
		}
	}
	var want []FacetValue
	for _, n := range slices.Sorted(maps.Keys(counts)) {
		want = append(want, FacetValue{n, counts[n]})
	}
	slices.SortStableFunc(want, func(a, b FacetValue) int { return b.Count - a.Count })
	for _, limit := range []int{1, 7, 1000} {
		got, err := ix.Facet(t.Context(), Facet{Path: "n", Filter: Except("tag", "7"), Limit: limit})
		if want := want[:min(limit, len(want))]; err != nil || !slices.Equal(got, want) {
			t.Errorf("limit %d: %v\n got %v\nwant %v", limit, err, got, want)
		}
	}
}

func TestOrderOfKinds(t *testing.T) {
	ix, _ := ordered(t)
	day := time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC)
	values := []any{"2024-05-01T02:00:00+03:00", day, uint64(1<<63 + 1), -0.5, "text", true, int64(-1<<53 - 1)}
	doc := Doc{ID: "x", Vector: []float32{1}, Fields: map[string]any{"v": values}}
	if err := cmp.Or(ix.Upsert(t.Context(), doc), ix.Refresh(t.Context())); err != nil {
		t.Fatal(err)
	}
	all := []any{values[6], values[3], values[2], day.Add(-time.Hour), day}
	for o, want := range map[Order][]any{
		{Path: "v"}:                              all,
		{Path: "v", From: -0.5}:                  all[1:3],
		{Path: "v", From: day, Descending: true}: {all[4], all[3]},
		{Path: "v[3]"}:                           all[1:2],
		{Path: "v", From: "text"}:                nil,
		{Path: "v["}:                             nil,
	} {
		var got []any
		for sorted, err := range ix.ScrollBy(t.Context(), o, Scroll{}) {
			if errors.Is(err, ErrInvalid) && want == nil {
				want = []any{nil}
			}
			got = append(got, sorted.Value)
		}
		if want == nil || !slices.Equal(got, want) {
			t.Errorf("%+v: got %v, want %v", o, got, want)
		}
	}
}
