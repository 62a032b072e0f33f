package build

import (
	"fmt"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/segivf/segivf/lake/internal/generation"
)

func TestManyAppendsLeaveFewLayersAndRewriteLittle(t *testing.T) {
	const appends, full = 400, 1000 // each appends a shard's worth
	var (
		g         generation.Generation
		rewritten int64
	)
	held := generation.NewBitmap(roaring.Flip(roaring.New(), 0, full))
	for i := range appends {
		g.Files = append(g.Files, generation.Covered{Number: uint32(i), Shard: "fresh", Held: held})
		for _, chosen := range chooseLayers(&g, nil, nil, full) {
			name := fmt.Sprint(i)
			for _, f := range chosen.files {
				g.Files[f.Number].Shard = name
				g.Shards = append(g.Shards, generation.Shard{Layer: name, Rows: full})
			}
			g.Mask()
			rewritten += chosen.rows
		}
		if layers, fresh := len(g.Unmasked()), len(g.Files)-len(g.Shards); layers > 6 || fresh >= leastRegions {
			t.Fatalf("%d layers and %d other shards after %d appends", layers, fresh, i)
		}
	}
	if times := float64(rewritten) / (appends * full); times > 6 {
		t.Errorf("each row was rewritten %.1f times", times)
	}
}

func TestALayerIsSortedAgainOnlyOnceItHasShrunk(t *testing.T) {
	for rows, want := range map[uint64]int{8000: 0, 2000: 0, 1999: 1} {
		held := generation.NewBitmap(roaring.Flip(roaring.New(), 0, rows))
		g := generation.Generation{Shards: slices.Repeat([]generation.Shard{{Layer: "a"}}, 8),
			Files: []generation.Covered{{Shard: "a", Held: held}}}
		if got := len(chooseLayers(&g, nil, nil, 1000)); got != want {
			t.Errorf("%d rows in 8 shards: %d new layers", rows, got)
		}
	}
}
