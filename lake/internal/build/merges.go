package build

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/segivf/segivf/lake/internal/generation"
)

const (
	// A shard is rebuilt when more than one row in worn is a tombstone.
	worn = 5
	// Small shards merge once fanIn of them are within a factor of fanIn in
	// size, so that a row is rewritten only a few times.
	fanIn = 4
	// A shard is small if it has under tinyRows rows, or is a slight share of the index.
	tinyRows    = 1024
	slightShare = 16
)

// chooseMerges returns the sets of shards that are each to become one.
func chooseMerges(shards []generation.Shard, full int64) (merges [][]generation.Shard) {
	var total int64
	for _, s := range shards {
		total += s.Live()
	}
	small := min(max(total/slightShare, tinyRows), full/fanIn)
	var alone []generation.Shard
	tiers := map[int][]generation.Shard{}
	for _, s := range shards {
		if s.Live() >= small {
			alone = append(alone, s)
			continue
		}
		tier := (bits.Len64(uint64(s.Live()/tinyRows)) + 1) / 2
		tiers[tier] = append(tiers[tier], s)
	}
	for _, tier := range slices.Sorted(maps.Keys(tiers)) {
		rest := tiers[tier]
		for len(rest) >= fanIn {
			n := 0
			for rows := int64(0); n < len(rest) && rows+rest[n].Live() <= full; n++ {
				rows += rest[n].Live()
			}
			merges, rest = append(merges, rest[:n]), rest[n:]
		}
		alone = append(alone, rest...)
	}
	for _, s := range alone {
		if s.Tombstones.Len()*worn > s.Rows {
			merges = append(merges, []generation.Shard{s})
		}
	}
	return merges
}
