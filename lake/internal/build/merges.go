package build

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/segivf/segivf/lake/internal/generation"
)

// These trade the bytes that refreshes rewrite against the shards and dead rows
// that searches pass over. plan_test.go holds both within bounds.
const (
	// A shard is rebuilt when more than one row in tombstoneShare is a tombstone.
	tombstoneShare = 5
	// Small shards merge once fanIn of them are within a factor of fanIn in
	// size, so that a row is rewritten only a few times.
	fanIn = 4
	// A shard is small if it has under tinyRows rows, or under one in smallShare of the index's.
	tinyRows   = 1024
	smallShare = 16
)

func liveInShards(shards []generation.Shard) (rows int64) {
	for _, s := range shards {
		rows += s.Live()
	}
	return rows
}

// chooseMerges returns the sets of shards that are each to become one.
func chooseMerges(shards []generation.Shard, full int64) (merges [][]generation.Shard) {
	small := min(max(liveInShards(shards)/smallShare, tinyRows), full/fanIn)
	var alone []generation.Shard
	tiers := map[int][]generation.Shard{}
	for _, s := range shards {
		if s.Live() >= small || s.Layer != "" {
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
		if s.Tombstones.Len()*tombstoneShare > s.Rows {
			merges = append(merges, []generation.Shard{s})
		}
	}
	return merges
}
