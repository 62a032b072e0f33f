package bench

import (
	"slices"
	"testing"

	"github.com/segivf/segivf/internal/simd"
)

func TestComparisonMeasuresItsParts(t *testing.T) {
	c := must(NewComparison([]string{"batch", "precisions", "avx2", "exact", "filters"}))(t)
	unbuilt := Peer{Command: []string{"no-such-program"}, Sweeps: t.TempDir() + "/unbuilt/sweeps.json"}
	before := simd.Active()
	if err := (Runner{}).Compare(t.Context(), c, small(t), []Peer{unbuilt}); err != nil {
		t.Fatal(err)
	}
	set := c.Sets[0]
	names := []string{singleName, byHandName, batchName}
	for _, precision := range otherPrecisions {
		names = append(names, precisionName(precision))
	}
	for _, name := range names {
		if cell := set.entry(name).cell(10); cell.Recall < highRecall || cell.MS <= 0 {
			t.Errorf("%s: %+v", name, cell)
		}
	}
	if exact := set.Exact.entry("segivf, float32"); exact.Points == nil || exact.Points[0].Recall < 0.99 {
		t.Errorf("the exact batch: %+v", exact)
	}
	if simd.Active() != before || (set.AVX2.Entries != nil) != (before == simd.AVX512) {
		t.Errorf("the kernels were %s and are %s, and AVX2 has %v", before, simd.Active(), set.AVX2.Entries)
	}
}

func TestSummarySetsTheFasterOfSegivfAgainstTheFastestPeer(t *testing.T) {
	entry := func(name string, peer bool, recall, ms float64) Entry {
		return Entry{Name: name, Peer: peer, Cells: []Cell{{K: 10, Target: highestTarget, Recall: recall, MS: ms}}}
	}
	c := Comparison{Sets: []ComparedSet{
		{Data: Shape{Name: "one"}, Contest: Contest{Entries: []Entry{
			entry(singleName, false, 0.95, 4), entry(byHandName, false, 0.95, 2), entry(batchName, false, 0.95, 1),
			entry("Slow", true, 0.95, 9), entry("Quick graph", true, 0.95, 3), entry("Short", true, 0.9, 1),
		}}},
		{Data: Shape{Name: "two"}, Contest: Contest{Entries: []Entry{
			entry(singleName, false, 0.95, 4), entry("Slow", true, 0.95, 2),
		}}},
	}}
	want := [][]string{
		{"k = 10, against the fastest peer", "1.50x Quick", "0.50x Slow"},
		{"A batch against single queries, k = 10", "4.00x", ""},
	}
	if got := c.leads().Rows; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q", got)
	}
}

func TestEachQueryIsJudgedWithinItsOwnWindow(t *testing.T) {
	d := small(t)
	truths := must(Runner{}.windowTruths(t.Context(), d))(t)
	ix := must(Runner{}.build(t.Context(), d, tagged))(t)
	var err error
	defer ix.release(&err)
	for i, percent := range percents {
		c := ix.byWindows(truths[i], percent)
		s := &c.settings[0]
		found := must(s.run(t.Context(), 0.99, d.Queries, true))(t).rows
		if recall := truths[i].recall(found, s.k); recall < 0.95 {
			t.Errorf("%d%%: the recall is %g", percent, recall)
		}
		// An unfiltered search finds nearer rows, which must not count as ties.
		unfiltered := must(ix.byDefault("", truths[i]).settings[0].run(t.Context(), 0, d.Queries, true))(t).rows
		if recall := truths[i].recall(unfiltered, s.k); recall > float64(percent)/100+0.15 {
			t.Errorf("%d%%: a search with no filter has a recall of %g", percent, recall)
		}
	}
}
