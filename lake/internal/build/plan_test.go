package build

import (
	"fmt"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/lake/internal/generation"
)

func TestAShardIsRebuiltOnlyOverAFifthDead(t *testing.T) {
	for dead, want := range map[uint64]int{0: 0, 2000: 0, 2001: 1} {
		shard := generation.Shard{Rows: 10000, Tombstones: generation.NewBitmap(roaring.Flip(roaring.New(), 0, dead))}
		if got := len(chooseMerges([]generation.Shard{shard, {Rows: 10000}}, 1e6)); got != want {
			t.Errorf("%d tombstones: %d merges", dead, got)
		}
	}
}

func TestManySmallAppendsLeaveFewShardsAndRewriteLittle(t *testing.T) {
	const appends, rows, full = 5000, 500, 400_000
	shards := []generation.Shard{{Rows: full}}
	var rewritten int64
	gone := map[string]bool{}
	for i := range appends {
		for j, merge := range chooseMerges(shards, full) {
			merged := generation.Shard{Blob: generation.Blob{File: fmt.Sprint(i, "-", j)}}
			for _, s := range merge {
				merged.Rows, gone[s.File] = merged.Rows+s.Rows, true
			}
			rewritten += merged.Rows
			if merged.Rows > full {
				t.Fatalf("a merge of %d rows", merged.Rows)
			}
			shards = append(slices.DeleteFunc(shards,
				func(s generation.Shard) bool { return gone[s.File] }), merged)
		}
		shards = append(shards, generation.Shard{Blob: generation.Blob{File: fmt.Sprint(i)}, Rows: rows})
		if len(shards) > 40 {
			t.Fatalf("%d shards after %d appends", len(shards), i)
		}
	}
	if times := rewritten / (appends * rows); times > 5 {
		t.Errorf("each row was rewritten %d times", times)
	}
}

func TestGroupsAreEvenAndBounded(t *testing.T) {
	for _, c := range []struct {
		files      []int64
		full       int64
		tasks      int
		wantGroups []int
	}{
		{slices.Repeat([]int64{5000}, 50), 1e6, 2, []int{25, 25}},
		{slices.Repeat([]int64{5000}, 10), 20000, 1, []int{3, 4, 3}},
		{[]int64{10, 10, 0}, 1e6, 8, []int{3}},
		{[]int64{50000, 10, 50000}, 20000, 1, []int{1, 1, 1}},
	} {
		var files []generation.Covered
		for _, rows := range c.files {
			files = append(files, generation.Covered{File: generation.File{Rows: rows}})
		}
		var got []int
		for _, group := range groupFiles(files, c.full, c.tasks) {
			got = append(got, len(group))
		}
		if !slices.Equal(got, c.wantGroups) {
			t.Errorf("%v by %d: groups of %v files, want %v", c.files, c.full, got, c.wantGroups)
		}
	}
}
